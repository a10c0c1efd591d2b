"""The HTML that notebooks get, from lines alone."""

import re
from xml.etree import ElementTree

from test_smooth import FITTING, LOOP, SCAN, epoch, lasting, render
from test_smooth_table import with_twins

from progressbar_kit._display.streams.html import to_html


def parse(lines):
    return ElementTree.fromstring(to_html(lines))


def words(element):
    return "".join(element.itertext()).split()


def bars(page):
    return [span for span in page.iter("span") if span.get("role") == "progressbar"]


def test_each_field_has_a_box_so_that_lines_break_only_between_fields():
    (text,) = parse(render(LOOP._replace(metrics={"loss": 0.7, "acc": 0.5})))
    assert all("display:inline-block" in box.get("style") for box in text)
    boxes = [" ".join(words(box)).removesuffix(" ·") for box in text]
    assert list(filter(None, boxes)) == [
        *("resize", "53%", "158/300", "97.1 iters/sec", "ETA 0:02", "loss 0.7000", "acc 0.5000")
    ]


def test_the_bars_of_a_block_shrink_together():
    lines = render(FITTING)
    (style,) = {bar.get("style") for bar in bars(parse(lines))}
    length, others = re.search(r"width:(\d+)ch;max-width:max\(4ch,100% - (\d+)ch", style).groups()
    assert int(length) + int(others) > max(map(len, lines[:2]))


def test_the_pulse_is_a_real_bar_too():
    ((lit,),) = bars(page := parse(render(SCAN)))
    assert re.search("width:24.0%.*margin-left:60.0%", lit.get("style"))
    assert words(page)[:2] == ["scan", "12,408"]


def test_a_row_of_a_table_is_never_broken_and_so_stays_under_its_titles():
    lines = lasting(epoch(1, True, **with_twins()))
    (text,) = parse(lines)
    assert ["".join(box.itertext()) for box in text] == lines
    assert all(box.get("style").endswith("white-space:pre") for box in text)

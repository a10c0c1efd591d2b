"""The HTML that notebooks get, from lines alone."""

import re
from xml.etree import ElementTree

from test_smooth import FITTING, LOOP, SCAN, epoch, lasting, render
from test_smooth_table import with_twins

from progressbar_kit._core.events import Event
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


def test_a_folded_row_keeps_its_cells_under_their_titles():
    page = parse(lasting(epoch(1, True, **with_twins(), a_metric_with_a_long_name=0.5)))
    header, _, val, named = ([" ".join(words(cell)) for cell in row] for row in page.iter("tr"))
    assert val[header.index("loss")] == "0.6110" and (val[2], val[-1]) == ("val", "best")
    assert named == ["a_metric_with_a_long_name 0.5000"]


def test_each_table_has_the_header_once():
    rows = [epoch(number, loss=0.5) for number in range(1, 30)]
    page = parse(lasting(*rows, Event.notice(LOOP, "loss is nan"), rows[0]))
    tags = ["".join(row[0].tag[1] for row in table) for table in page.iter("table")]
    assert tags == ["h" + "d" * 29, "hd"]

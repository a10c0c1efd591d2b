"""The HTML that notebooks get, from lines alone."""

import re
from xml.etree import ElementTree

from test_smooth import FITTING, SCAN, epoch, lasting, render
from test_smooth_table import with_twins

from progressbar_kit._display.streams.html import to_html


def parse(lines):
    return ElementTree.fromstring(to_html(lines))


def words(element):
    return "".join(element.itertext()).split()


def bars(page):
    return [span for span in page.iter("span") if span.get("role") == "progressbar"]


def test_the_bars_of_a_block_shrink_together():
    lines = render(FITTING)
    (style,) = {bar.get("style") for bar in bars(parse(lines))}
    length, others = re.search(r"width:(\d+)ch;max-width:max\(4ch,100% - (\d+)ch", style).groups()
    assert int(length) + int(others) > max(map(len, lines[:2]))


def test_the_pulse_is_a_real_bar_too():
    ((lit,),) = bars(page := parse(render(SCAN)))
    assert re.search("width:24.0%.*margin-left:60.0%", lit.get("style"))
    assert words(page)[:2] == ["scan", "12,408"]


def test_lines_are_never_broken_and_so_values_stay_under_their_titles():
    lines = lasting(epoch(1, True, **with_twins()))
    (text,) = parse(lines)
    assert "".join(text.itertext()).splitlines() == lines
    assert text.get("style").endswith("white-space:pre")

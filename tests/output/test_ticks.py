"""What the background threads do as real time passes, with the default clock."""

import json

import pytest

from progressbar_kit import ProgressBar, track
from progressbar_kit._output.display import DISPLAY


def test_the_block_is_drawn_at_a_tick_and_erased_at_the_end(terminal, tick):
    screen = terminal()
    with ProgressBar(4, leave=False) as bar:
        bar.update()
        assert screen.lines == []
        tick(1)
        assert "25%" in screen.text
        bar.update()
        print("mine")
        assert screen.lines[0] == "mine" and "25%" in screen.text
        tick(1)
        assert "50%" in screen.text and "25%" not in screen.text
    assert screen.lines == ["mine"]


def test_the_block_is_away_only_while_the_display_is_suspended(terminal, tick):
    screen = terminal()
    for _ in track("a"):
        tick(1)
        with DISPLAY.suspended():
            assert screen.lines == []
            tick(1)
            assert screen.lines == []
        tick(1)
        assert "0/1" in screen.text


def test_the_eta_counts_down_between_forecasts(make_bar, steps, tick):
    steps(bar := make_bar(100), 20)
    first = bar.snapshot().eta
    assert first == pytest.approx(80)
    tick(0.25)
    assert bar.snapshot().eta == pytest.approx(first - 0.25)


def test_a_record_gets_its_lines_at_ticks(make_bar, tick, tmp_path):
    def iterations():
        return [json.loads(line)["iteration"] for line in path.read_text().splitlines()]

    bar = make_bar(10, record=(path := tmp_path / "run.jsonl"))
    tick(0.1)
    bar.update(3)
    tick(1)
    assert iterations() == [0]
    tick(1)
    assert iterations() == [0, 3]

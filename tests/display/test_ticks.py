"""What the background threads do as real time passes, with the default clock."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from progressbar_kit import ProgressBar
from progressbar_kit._display.sharing import channel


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
    with ProgressBar(1) as bar:
        tick(1)
        with bar.suspended():
            assert screen.lines == []
            tick(1)
            assert screen.lines == []
        tick(1)
        assert "0/1" in screen.text


def test_the_eta_counts_down_between_forecasts(make_bar, steps, tick, recorder):
    # The frames are looked at, since `bar.snapshot()` always makes a new forecast.
    steps(make_bar(100, mode="live", renderer=recorder), 20)
    for seconds in (0, 0.125, 0.25):
        tick(seconds)
    etas = {snapshot.elapsed: snapshot.eta for snapshot in recorder.snapshots}
    assert etas == pytest.approx({20: 80, 20.125: 79.875, 20.375: 79.625})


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


def test_a_records_lines_come_a_twentieth_of_the_elapsed_time_apart(make_bar, tick, tmp_path):
    make_bar(record=(path := tmp_path / "run.jsonl"))
    for seconds in (100, 4, 1):
        tick(seconds)
    assert [json.loads(line)["elapsed"] for line in path.read_text().splitlines()] == [0, 100, 105]


def test_a_log_tells_of_only_so_many_stalls(make_bar, steps, tick, out):
    steps(bar := make_bar(), 1000)
    tick()
    for _ in range(2):
        tick(100)
        assert bar.snapshot().stall is not None
        steps(bar, 7)
    assert out.getvalue().count("no step for 0:01:40 at iteration") == 1


def test_in_a_log_an_outer_bars_line_comes_before_an_inner_bars(make_bar, tick, out):
    make_bar(label="outer"), make_bar(label="inner")
    tick(3)
    assert re.findall("outer|inner", out.getvalue()) == ["outer", "inner"]


def test_a_log_does_not_wait_for_ever_for_the_jobs_line_to_end(
    make_bar, clock, tick, out, monkeypatch
):
    monkeypatch.setattr(channel, "monotonic", clock)
    make_bar()
    out.write("unfinished")
    tick(200)
    assert out.getvalue() == "unfinished"
    tick(100)
    assert out.getvalue().startswith("unfinished\n[0:03:20]")


def test_the_main_threads_bar_is_at_the_top_of_the_block(terminal, tick):
    screen = terminal()
    with ThreadPoolExecutor(1) as pool:
        in_thread = pool.submit(ProgressBar(label="thread").__enter__).result()
        with in_thread, ProgressBar(label="main"):
            tick(1)
            assert re.findall("main|thread", screen.text) == ["main", "thread"]


def test_the_block_leaves_a_row_for_the_cursor(terminal, tick, make_bar):
    screen = terminal(rows=4)
    for _ in range(4):
        make_bar(5, out=screen.out)
    for _ in range(3):
        tick(1)
    assert len(screen.lines) == 3 and screen.screen.scrollback == []


def test_a_workers_loop_has_an_eta(terminal, tick, clock):
    screen = terminal()
    with ProgressBar() as bar:
        for index in bar.remote().track(range(4), "shard"):
            if index == 3:
                tick()
                assert re.search(r"shard .*3/4.*ETA +0:10", screen.text)
            clock.now += 10


@pytest.mark.parametrize("value", ["0", "No", "off"])
def test_a_ci_variable_that_denies_leaves_the_block(terminal, tick, monkeypatch, value):
    monkeypatch.setenv("CI", value)
    screen = terminal()
    with ProgressBar(2):
        tick(0.1)
        assert "0/2" in screen.text

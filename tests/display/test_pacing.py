"""Which frames and epoch lines each output gets, and which bars keep their place in the block."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from progressbar_kit import ProgressBar

pytestmark = pytest.mark.usefixtures("tick")


def test_a_record_gets_at_most_one_bare_epoch_line_a_second(make_bar, steps, tmp_path):
    with make_bar(epoch_length=1, mode="off", record=tmp_path / "run.jsonl") as bar:
        steps(bar, 12, 0.25)
    events = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    assert [event["epoch"] for event in events if event["event"] == "epoch"] == [4, 8, 12]


def test_a_nested_bar_on_a_terminal_leaves_only_its_last_bare_epoch(terminal, steps):
    screen = terminal()
    with ProgressBar(), ProgressBar((3, "epoch"), epoch_length=1) as inner:
        steps(inner, 3, 5)
    assert re.findall(r"(\d) +(?:5\.00s|0:05)", screen.text) == ["3"]


def test_a_bar_with_an_interval_shows_a_stall_between_its_frames(terminal, steps, tick):
    screen = terminal()
    with ProgressBar(100, update_interval=10) as bar:
        steps(bar, 15)
        tick(0.1)
        assert "10/100" in screen.text
        tick(60)
        assert "no step for" in screen.text and "15/100" in screen.text


def test_a_stall_that_lasts_until_the_close_leaves_its_line(terminal, steps, tick):
    screen = terminal()
    with ProgressBar(100) as bar:
        steps(bar, 15)
        tick(60)
    assert "stalled for 0:01:00 at iteration 15" in screen.lines[0]


def test_a_stall_is_timed_to_its_end_and_not_to_its_last_frame(terminal, steps, tick, clock):
    screen = terminal()
    with ProgressBar(100) as bar:
        steps(bar, 15)
        tick(60)
        clock.now += 30
    assert "stalled for 0:01:30 at iteration 15" in screen.lines[0]


def test_a_log_tells_of_one_long_stall_once(make_bar, steps, tick, out):
    steps(make_bar(), 15)
    for _ in range(40):
        tick(300)
    assert out.getvalue().count("at iteration 15") == 1


def test_the_block_gets_an_epochs_values_together_with_its_line(terminal, tick):
    screen = terminal()
    with ProgressBar((2, "epoch")) as bar:
        for epoch in bar.epochs():
            if epoch:
                assert screen.text.count("0.2500") == 2
            bar.report(loss=0.5)
            tick(1)
            bar.report(loss=0.25)


def test_a_delayed_bar_appears_with_the_lines_that_it_has_held_back(terminal, tick):
    screen = terminal()
    with ProgressBar(2, delay=5) as bar:
        bar.log(seen=1)
        tick(4.5)
        assert screen.lines == []
        tick(0.5)
        assert "seen" in screen.lines[0] and "0/2" in screen.text


def test_a_crowded_block_keeps_the_main_threads_bar_and_the_newest(terminal, tick):
    screen = terminal(rows=4)
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        for index in range(4):
            pool.submit(stack.enter_context, ProgressBar(2, label=f"t{index}")).result()
        stack.enter_context(ProgressBar(2, label="main"))
        tick(1)
        assert [line.split()[0] for line in screen.lines] == ["main", "t3", "..."]


def test_the_block_comes_back_after_only_so_many_prints_between_ticks(terminal, tick):
    screen = terminal()
    with ProgressBar(2):
        tick(1)
        shown = []
        for _ in range(12):
            print("mine")
            shown.append("0/2" in screen.text)
        assert shown == [True] * 10 + [False] * 2
        tick(0.1)
        assert "0/2" in screen.text


def test_one_bars_broken_clock_does_not_stop_the_frames_of_another(make_bar, tick, out):
    readings = [0.0]
    make_bar(label="sound")
    make_bar(label="broken", clock=lambda: readings[0])
    readings.clear()
    tick(3)
    readings.append(0.0)
    assert "sound" in out.getvalue()


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("\x1b[?1049h", "\x1b[?1049l\n"),  # This is the alternate screen.
        ("\x1b[s", "\x1b[u\n"),
        ("a\nb\n\x1b[2A", "A\nB\n"),
        ("a\nb\n\x1b[2F", "\x1b[2B\n"),
        ("a\n\x1bM", "\n"),
        ("\x1b[5;5H", "\n"),
    ],
)
def test_no_frame_is_drawn_while_the_job_has_the_cursor_elsewhere(terminal, tick, away, back):
    screen = terminal()
    with ProgressBar(2):
        for codes, is_drawn in ((away, False), (back, True)):
            print(codes, end="", flush=True)
            tick(1)
            screen.read()
            assert (b"0/2" in screen.raw) == is_drawn

"""Lasting lines, stalls, deadlines, and all of those as JSON."""

import datetime
import json
import logging
import math
import re
import threading
import time

import numpy as np
import pytest
from harness import TIMEOUT, wait_until

from progressbar_kit import ProgressBar, Renderer, track


def block(bar):
    return "\n".join(Renderer().render(bar.snapshot(), 100))


@pytest.mark.slow
def test_log_leaves_a_line_each_time(make_bar, out):
    bar = make_bar(label="fit")
    bar.report(loss=1.0)
    for step in range(1, 2001):
        bar.update()
        bar.log({"val/acc": step})
    assert out.getvalue().splitlines() == [
        f"[0:00:00] fit: {step} iter | val/acc={step}" for step in range(1, 2001)
    ]


def test_on_a_terminal_lasting_lines_stay_above_the_block(terminal, tick):
    screen = terminal()
    with ProgressBar((3, "epoch")) as bar:
        for epoch in bar.epochs():
            for _ in bar.track(range(2)):
                bar.average(loss=epoch)
                tick(0.1)
            if epoch == 1:
                bar.log(val=math.inf)
        lines = screen.lines
    assert [line.split()[0] for line in lines[:8]] == [
        *("epoch", "1", "!", "iter", "4", "epoch", "epoch", "total")
    ]
    assert [line[1:8] for line in lines[5:7]] == ["epoch 2", "epoch 3"]
    assert lines[2].startswith("! val is inf at iteration 4") and lines[4].endswith(" inf")


@pytest.mark.parametrize("give", [ProgressBar.report, ProgressBar.average])
@pytest.mark.parametrize("kind", [float, np.float32])
def test_a_value_that_is_not_finite_is_told_once(make_bar, out, give, kind):
    bar = make_bar()
    for step in range(100):
        give(bar, loss=kind(math.nan if step in (40, 41, 42, 90) else 1))
        bar.update()
    assert out.getvalue() == "[0:00:00] loss is nan at iteration 40\n"


def test_a_hung_job_says_so_and_does_not_flood_the_log(make_bar, steps, tick, out):
    bar = make_bar(1000)
    steps(bar, 30, 0.3)
    with bar.stage("backward"):
        tick(1)
        assert bar.snapshot().idle == pytest.approx(1) and "no step" not in block(bar)
        tick(13)
        assert "no step for 0:00:14 (in backward)" in block(bar) and "iters/sec" not in block(bar)
        assert out.getvalue().count("no step") == 2  # These are the notice and a frame.
        for _ in range(3):
            tick(0.5)
    assert "] no step for 0:00:14 (in backward) at iteration 30\n" in out.getvalue()
    steps(bar, 1)
    tick()
    assert out.getvalue().count("no step") == 2 and bar.snapshot().idle == 0


def test_idle_after_steps_that_did_not_read_the_clock(make_bar, steps, clock):
    bar = make_bar(mode="off")
    steps(bar, 10_007, 0.001)
    clock.now += 14
    assert bar.snapshot().idle == pytest.approx(14, abs=0.2)


@pytest.mark.parametrize("epoch_length", [100, None])
def test_a_pause_that_is_due_is_no_stall(make_bar, steps, clock, epoch_length):
    bar = make_bar(1000, epoch_length=epoch_length, mode="off")
    for epoch in range(4):
        steps(bar, 100)
        clock.now += 45
        assert ("no step" in block(bar)) == (epoch == 0 and epoch_length is None)
    clock.now += 100
    assert "no step for 0:02:25" in block(bar)


def test_slow_steps_and_moving_nested_bars_are_no_stall(make_bar, clock, tick, out):
    bar = make_bar(mode="off")
    for _ in range(3):
        clock.now += 200
        assert "no step" not in block(bar)
        bar.update(200)
    outer = make_bar(mode="live")
    for _ in range(9):
        clock.now += 0.5
        outer.update()
    for _ in track(range(3), out=out, mode="live"):
        tick(20)
        assert "no step" not in block(outer)
    tick(20)
    assert "no step" in block(outer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "deadline",
    [
        lambda: 625,
        lambda: datetime.timedelta(seconds=625),
        lambda: datetime.datetime.now() + datetime.timedelta(seconds=623),
        lambda: datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=623),
        lambda: None,
    ],
)
def test_a_run_that_will_not_fit(make_bar, steps, out, monkeypatch, deadline):
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + (9999 if deadline() else 623)))
    bar = make_bar(1000, deadline=624 if deadline() == 625 else deadline())
    steps(bar, 100)
    assert "will reach 62% by the deadline" in block(bar) and "will reach 62%" in out.getvalue()
    bar.total = 600
    assert "deadline" not in block(bar)
    steps(bar, 600)
    assert not bar.stopped


@pytest.mark.parametrize("value", ["soon", "", "nan", "-5", "0", "9" * 400])
def test_a_malformed_end_time_is_ignored(make_bar, steps, monkeypatch, value):
    monkeypatch.setenv("SLURM_JOB_END_TIME", value)
    steps(bar := make_bar(1000), 10)
    assert "deadline" not in block(bar)


def test_json_lines(make_bar, clock, out, monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_MODE", "json")
    with make_bar((2, "epoch"), label="a\n学") as bar:
        for epoch in bar.epochs():
            for _ in bar.track(range(3)):
                clock.now += 1
                bar.average(loss=math.nan if epoch else 0.5)
                bar.tally(tokens=2)
            bar.log(val=-math.inf if epoch else 1)
        bar.stop("enough")
    events = [json.loads(line, parse_constant=pytest.fail) for line in out.getvalue().splitlines()]
    assert {event["event"] for event in events} == {"progress", "epoch", "log", "notice", "end"}
    fields = "event time label iteration epoch fraction elapsed speed eta metrics tallies stages"
    extras = {"end": ["outcome", "reason"], "notice": ["text"]}
    last = ["best", "ranks", "means"]
    for event in events:
        assert list(event) == fields.split() + extras.get(event["event"], []) + last
        assert event["label"] == "a\n学" and abs(event["time"] - time.time()) < TIMEOUT
    assert [(e["epoch"], e["metrics"]) for e in events if e["event"] == "epoch"] == [
        (1, {"loss": 0.5, "val": 1}),
        (2, {"loss": "nan", "val": "-inf"}),
    ]
    end = events[-1]
    assert (end["outcome"], end["reason"], end["tallies"]) == ("stopped", "enough", {"tokens": 12})


def test_a_bar_inside_a_json_one_keeps_to_json(make_bar, out):
    with make_bar(mode="json"):
        list(track("ab", "inner", out=out, leave=True))
    assert [json.loads(line)["label"] for line in out.getvalue().splitlines()] == ["inner", None]


@pytest.mark.parametrize(("mode", "line"), [("auto", "1 iter | val=2"), ("json", '"event": "log"')])
def test_to_a_logger(caplog, mode, line):
    caplog.set_level(logging.INFO)
    with ProgressBar(out=logging.getLogger("job"), mode=mode) as bar:
        bar.update()
        bar.log(val=2)
    assert line in caplog.messages[0]


@pytest.mark.slow
@pytest.mark.usefixtures("short_timeouts")
def test_lasting_lines_outlast_a_stalled_stream_up_to_a_limit(capsys):
    class Blocked:
        def __init__(self):
            self.lines, self.opened = [], threading.Event()

        def write(self, text):
            self.opened.wait(TIMEOUT)
            self.lines += text.splitlines()

    with ProgressBar(out=(out := Blocked())) as bar:
        for step in range(6000):
            bar.log(step=step)
        out.opened.set()
        wait_until(lambda: "lines were dropped" in capsys.readouterr().err)
    wait_until(lambda: "Finished" in out.lines[-1])
    logged = [int(line.rpartition("=")[2]) for line in out.lines if "] 0 iter | step=" in line]
    assert logged[-5000:] == list(range(1000, 6000)) and len(logged) < 5010


@pytest.mark.parametrize("own_bar", [True, False])
@pytest.mark.parametrize("source", [range, lambda size: (index for index in range(size))])
def test_a_line_made_in_the_body_names_the_step_in_hand(out, own_bar, source):
    with ProgressBar(out=out, leave=False) as bar:
        items = track(source(20), out=out) if own_bar else bar.track(source(20))
        for index in items:
            if index == 9:
                (items.bar if own_bar else bar).log(val=math.nan)
    assert re.findall(r"\] (.*)", out.getvalue()) == [
        "val is nan at iteration 10",
        "10 iter | val=nan",
    ]


def test_a_progress_line_between_epochs_has_the_latest_values(make_bar, tick, out):
    bar = make_bar((2, "epoch"))
    for epoch in bar.epochs():
        if epoch:
            tick(100)  # The loader is starting its workers.
        for _ in bar.track(range(3)):
            bar.average(loss=1.0)
        bar.report(val=2)
    assert re.search(r"\[0:01:40\] +50.00%.* loss=1 val=2", out.getvalue())


def test_a_stall_that_ends_leaves_a_line_on_a_terminal(make_bar, steps, tick, out):
    bar = make_bar(1000, mode="live")
    steps(bar, 30, 0.3)
    with bar.stage("backward"):
        tick(134)
        assert "no step for" in out.getvalue()
    bar.update()
    tick()
    assert "stalled for 0:02:14 (in backward) at iteration 30" in out.getvalue()
    tick(0.1)
    bar.close()
    assert out.getvalue().count("stalled for") == 1


def test_a_finished_bar_reports_no_stall(make_bar, steps, clock):
    steps(bar := make_bar(30, mode="off"), 30, 0.3)
    clock.now += 1000
    assert bar.snapshot().stall is None


@pytest.mark.parametrize("leave", [None, False])
def test_a_nested_bar_that_fails_leaves_its_line(make_bar, out, leave):
    make_bar(label="sweep")
    with pytest.raises(KeyError), make_bar(5, label="trial", leave=leave):
        raise KeyError
    assert out.getvalue().startswith("trial: Failed (KeyError)")


@pytest.mark.parametrize("leave", [None, False])
def test_a_nested_bar_with_epochs_leaves_its_last_epoch_and_its_end(make_bar, out, leave):
    make_bar(label="sweep")
    with make_bar((3, "epoch"), label="trial", leave=leave) as bar:
        for _ in bar.epochs():
            bar.update(2)
    left = re.findall(r"trial: (epoch \d|Finished)", out.getvalue())
    assert left == (["epoch 3", "Finished"] if leave is None else [])


def test_colour_codes_in_users_text_are_dropped_from_json(make_bar, out):
    with make_bar(mode="json", label="\x1b[32mtrain\x1b[0m") as bar:
        bar.report({"\x1b[1mphase": "\x1b[31mwarm\n"})
    event = json.loads(out.getvalue())
    assert (event["label"], event["metrics"]) == ("train", {"phase": "warm\n"})


def test_a_stall_is_over_with_the_first_step_that_the_display_sees(make_bar, clock):
    remote = (bar := make_bar(1000, mode="off")).remote()
    for seconds in (1, 1, 1, 1, 1, 1, 500):
        clock.now += seconds - 0.1
        stall = bar.snapshot().stall
        remote.update()
        clock.now += 0.1
        assert (stall is None) == (seconds == 1) and bar.snapshot().stall is None

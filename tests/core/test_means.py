"""Means, tallies, and the epoch that each value belongs to."""

import json
import math
import re

import numpy as np
import pytest
from pytest import approx

from progressbar_kit.callbacks import LambdaCallback


def epoch_lines(out):
    return re.findall(r"epoch (\d+) took [^|\n]*\| (.*)", out.getvalue())


def test_the_weighted_mean_of_each_epoch(make_bar):
    seen = []
    hook = LambdaCallback(on_epoch_end=lambda bar, _: seen.append(bar.snapshot().metrics["a/b"]))
    with make_bar((2, "epoch"), callbacks=[hook]) as bar:
        for epoch in bar.epochs():
            for value, weight in bar.track([(1.0, 3), (np.float32(5), 1), (math.nan, 0)] * 30):
                bar.average({"a/b": value + epoch}, weight=weight)
    assert seen == [2, 3] and bar.snapshot().metrics == {"a/b": 3}


def test_with_no_epochs_the_mean_is_of_about_100_steps(make_bar):
    bar = make_bar(mode="off")
    for step in range(1005):
        bar.average(step=float(step))
        bar.update()
    assert bar.snapshot().metrics["step"] == approx(955, abs=5)


def by_epochs(bar, step, validate):
    for epoch in bar.epochs():
        for index in bar.track(range(4)):
            step(epoch, index)
        validate(epoch)


def by_passes(bar, step, validate):
    for epoch in range(100):
        for index in bar.track(range(4)):
            step(epoch, index)
        validate(epoch)


def by_update_last(bar, step, validate):
    for epoch in range(100):
        for index in range(4):
            step(epoch, index)
            bar.update()
        validate(epoch)


def by_update_first(bar, step, validate):
    for epoch in range(100):
        for index in range(4):
            bar.update()
            step(epoch, index)
        validate(epoch)


@pytest.mark.slow
@pytest.mark.parametrize("loop", [by_epochs, by_passes, by_update_last, by_update_first])
@pytest.mark.parametrize("seconds", [30, 1e-6])
@pytest.mark.parametrize("interval", [None, (1, "epoch")])
def test_every_epoch_gets_a_line_of_its_own_values(make_bar, clock, out, loop, seconds, interval):
    def step(epoch, index):
        clock.now += seconds
        bar.average(loss=epoch + index - 1.5)

    with make_bar((100, "epoch"), epoch_length=4, update_interval=interval) as bar:
        loop(bar, step, lambda epoch: epoch % 3 == 1 or bar.report(val=epoch))
    assert epoch_lines(out) == [
        (str(e + 1), f"loss={e}" + f" val={e}" * (e % 3 != 1)) for e in range(100)
    ]
    if interval:
        assert all(a == b for a, b in re.findall(r"loss=(\S+) val=(\S+)", out.getvalue()))


@pytest.mark.slow
def test_past_1000_epochs_lines_are_thinned_but_stay_true(make_bar, clock, out):
    with make_bar((3000, "epoch"), epoch_length=1) as bar:
        for epoch in range(1, 3001):
            clock.now += 1
            bar.report(of=epoch)
            bar.update()
    lines = epoch_lines(out)
    assert [int(epoch) for epoch, _ in lines[:1000]] == list(range(1, 1001))
    assert 1000 < len(lines) < 1030 and all(values == f"of={epoch}" for epoch, values in lines)


def test_metrics_that_begin_while_epochs_fly_by(make_bar, clock, out):
    with make_bar(epoch_length=2) as bar:
        for step in range(20_006):
            clock.now += 1e-6
            step < 20_001 or bar.report(step=step)
            bar.update()
    assert epoch_lines(out) == [(str(e), f"step={2 * e - 1}") for e in (10001, 10002, 10003)]


@pytest.mark.slow
def test_means_and_tallies_survive_a_resume(make_bar):
    def train(bar, states):
        for epoch in bar.epochs():
            for index in bar.track(range(25), skip_done=True):
                bar.average(loss=float(index + 100 * epoch), bad=math.nan, weight=index + 1)
                bar.tally(tokens=3)
                states.append(json.dumps(bar.state_dict(), allow_nan=False))
        return bar.snapshot().metrics["loss"], bar.snapshot().tallies

    states = []
    assert train(make_bar((2, "epoch"), mode="off"), states) == (116, {"tokens": 150})
    for state in states:
        bar = make_bar((2, "epoch"), mode="off")
        bar.load_state_dict(json.loads(state))
        assert train(bar, []) == (116, {"tokens": 150})


def test_a_tally_shows_its_total_and_rate(make_bar, clock, out):
    with make_bar() as bar:
        for _ in range(255):
            clock.now += 1
            bar.update()
            bar.tally({"tokens": np.int64(41_200)})
    assert bar.snapshot().tallies == {"tokens": 10_506_000}
    *_, progress, closing = out.getvalue().splitlines()
    assert "(41.2K/sec)" in progress and closing.endswith("| tokens 10.5M (41.2K/sec)")


def evaluate(bar, items):
    for item in items:
        bar.average(accuracy=item < 900, constant=0.5)
        bar.update()


def test_the_closing_line_of_an_evaluation_has_the_exact_mean(make_bar, out):
    with make_bar(1000) as bar:
        evaluate(bar, range(1000))
    assert bar.snapshot().means == {"accuracy": 0.9, "constant": 0.5}
    assert out.getvalue().endswith(" accuracy=0 constant=0.5 | mean accuracy=0.9\n")


def test_exact_means_survive_a_resume_and_come_last_in_json(make_bar, out):
    evaluate(first := make_bar(1000, mode="off"), range(955))
    with make_bar(1000, mode="json") as second:
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert second.snapshot().means == first.snapshot().means
        evaluate(second, range(955, 1000))
    last = json.loads(out.getvalue().splitlines()[-1])
    assert last.popitem() == ("means", {"accuracy": 0.9, "constant": 0.5})


def test_exact_means_start_again_at_a_log_and_leave_out_reports(make_bar):
    bar = make_bar()
    bar.report(lr=0.1)
    bar.average(loss=1, weight=3)
    bar.average(loss=5)
    bar.log()
    assert bar.snapshot().means == {"loss": 2}
    bar.average(loss=7)
    assert bar.snapshot().means == {"loss": 7}


def test_exact_means_are_over_the_epoch(make_bar, out):
    with make_bar((2, "epoch"), mode="json") as bar:
        for epoch in bar.epochs():
            for item in bar.track(range(301)):
                bar.average(loss=item + 1000 * epoch)
            epoch or bar.average(val=3)
    lines = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [line["means"] for line in lines] == [
        {"loss": 150, "val": 3},
        {"loss": 1150},
        {"loss": 1150, "val": 3},
    ]


def test_an_exact_mean_of_values_on_a_device(make_bar):
    class OnADevice(np.ndarray):
        device = "gpu"

    bar = make_bar(mode="off")
    for value in range(1000):
        bar.average(loss=np.array(value, "float32").view(OnADevice))
        value % 333 or bar.snapshot()
    assert (bar.snapshot().means, bar.snapshot().metrics) == ({"loss": 499.5}, {"loss": 949.5})

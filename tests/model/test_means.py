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

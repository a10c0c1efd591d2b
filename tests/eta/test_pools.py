"""A pool's results come in bursts, which are neither a warm-up nor stalls."""

import heapq
import json
import math
import random
from itertools import accumulate, groupby

import pytest
from pytest import approx
from replay import Clock

from progressbar_kit import ProgressBar


def arrivals(workers, tasks, jitter, *, seconds=60, start_up=0, chunk=1, ordered=False, seed=0):
    """Return the time at which the parent gets each result."""
    rng, free_at, ends = random.Random(seed), [start_up] * workers, []
    for _ in range(tasks // chunk):
        took = sum(seconds * rng.uniform(1 - jitter, 1 + jitter) for _ in range(chunk))
        ends += [free_at[0] + took] * chunk
        heapq.heapreplace(free_at, ends[-1])
    in_order = accumulate(ends, max) if ordered else sorted(ends)
    return [end + 1e-5 * index for index, end in enumerate(in_order)]


def looks(ends, every):
    """Count a step at each of `ends`, and yield a snapshot every so many seconds."""
    clock, look = Clock(), every
    with ProgressBar(len(ends), mode="off", clock=clock) as bar:
        for end in ends:
            while look < end:
                clock.now, look = look, look + every
                yield bar.snapshot()
            clock.now = end
            bar.update()


def check(ends, burst, seconds, *, until_rounds_left=3):
    for now in looks(ends, seconds / 6.1):
        assert now.stall is None or not now.iteration
        left = ends[-1] - now.elapsed
        if now.iteration >= 2 * burst and left > until_rounds_left * seconds:
            assert now.eta == approx(left, rel=0.25), now.elapsed


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("jitter", [0, 1 / 60, 0.05, 0.1])
@pytest.mark.parametrize("workers", [2, 3, 8, 10, 64])
def test_from_the_second_burst_on(workers, jitter, ordered):
    check(arrivals(workers, 20 * workers + 1, jitter, ordered=ordered), workers, 60)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [8, 10])
def test_a_long_run_in_which_the_bursts_spread_out(workers):
    check(arrivals(workers, 1000, 0.05), workers, 60)


@pytest.mark.parametrize("seconds", [0.3, 8, 3600])
@pytest.mark.parametrize("start_up", [0.1, 3])
def test_workers_that_are_slow_to_start(seconds, start_up):
    check(arrivals(8, 100, 0.02, seconds=seconds, start_up=start_up * seconds), 8, seconds)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("workers", "seconds"), [(4, 1), (8, 3), (4, 60)])
def test_results_that_are_seen_only_at_the_displays_ticks(make_bar, clock, workers, seconds, seed):
    ends = arrivals(workers, 10 * workers, 0.02, seconds=seconds, start_up=seed / 100, seed=seed)
    bar = make_bar(len(ends), mode="off")
    for tick, results in groupby(ends, lambda end: math.ceil(end * 10)):
        clock.now = tick / 10
        bar.update(len(list(results)))
        now, left = bar.snapshot(), ends[-1] - clock.now
        if now.iteration >= 2 * workers and left > 3 * seconds:
            assert now.eta == approx(left, rel=0.25)


def test_chunks():
    check(arrivals(4, 2000, 0.1, seconds=2, chunk=50), 200, 100)


@pytest.mark.parametrize("tasks", [24, 25, 31])
def test_the_last_round_takes_as_long_however_few_tasks_it_has(tasks):
    check(arrivals(8, tasks, 0.001), 8, 60, until_rounds_left=0.05)


def test_the_speed_is_that_of_whole_rounds():
    speeds = [now.speed for now in looks(arrivals(8, 80, 1 / 60), 7) if now.iteration >= 16]
    assert speeds == approx([8 / 60] * len(speeds), rel=0.05)


def test_a_pool_that_hangs_is_stalled():
    ends = arrivals(8, 80, 1 / 60)
    ends[40:] = [end + 1000 for end in ends[40:]]
    stalled = [now.idle for now in looks(ends, 10) if now.stall is not None]
    assert stalled[0] == approx(300, abs=20)


def test_a_second_compilation_is_no_burst():
    ends = list(accumulate([60, 1, 1, 1, 40] + [1] * 200))
    for now in looks(ends, 1.3):
        if now.iteration > 20:
            assert now.eta == approx(ends[-1] - now.elapsed, abs=1)


@pytest.mark.parametrize("has_epochs", [True, False])
@pytest.mark.parametrize("step", [0.003, 0.02, 0.3])
@pytest.mark.parametrize("pause_factor", [2, 10])
def test_pauses_that_outlast_the_steps_are_no_pool(make_bar, clock, has_epochs, step, pause_factor):
    bar, pause = make_bar(600, mode="off", epoch_length=100 if has_epochs else None), 100 * step
    pause *= pause_factor
    ends = list(accumulate(step + (pause if i and i % 100 == 0 else 0) for i in range(600)))
    for _, results in groupby(ends, lambda end: math.ceil(end * 10)):
        *earlier, last = results
        if earlier:  # Both the display and the loop read the clock, one soon after the other.
            clock.now = earlier[-1]
            bar.update(len(earlier))
            bar.snapshot()
        clock.now = last
        bar.update()
        if (now := bar.snapshot()).iteration > 210:
            assert now.eta == approx(ends[-1] - last, abs=0.1 * pause)


def test_irregular_waits_that_keep_coming_are_no_stalls():
    ends = list(accumulate(30 if step in (201, 233, 347, 361) else 1 for step in range(400)))
    assert {now.iteration for now in looks(ends, 4) if now.stall is not None} == {201, 233}


@pytest.mark.parametrize("saved_at", [3, 8, 9, 20])
def test_a_resumed_bar_goes_on_like_an_unbroken_one(clock, make_bar, saved_at):
    bars = [make_bar(80, mode="off")]
    for done, clock.now in enumerate(arrivals(8, 80, 1 / 60)[:30], 1):
        for bar in bars:
            bar.update()
        if done == saved_at:
            bars.append(make_bar(80, mode="off"))
            bars[1].load_state_dict(json.loads(json.dumps(bars[0].state_dict())))
    assert bars[1].snapshot().eta == approx(bars[0].snapshot().eta)

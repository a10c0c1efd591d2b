"""Several threads that give values to one bar, or take items from one tracked list."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from preemption import PACKAGE, points, switch

from progressbar_kit import ProgressBar, track

pytestmark = [pytest.mark.threads, pytest.mark.slow]


def give(bar, value, times=1):
    for _ in range(times):
        with bar.stage("work"):
            bar.tally(tokens=value)
            bar.average(loss=value)
    bar.snapshot()


@pytest.mark.usefixtures("tick")
def test_the_first_values_of_two_threads_both_count():
    def new_bar():
        return ProgressBar(mode="off").__enter__()

    for point in points(lambda: partial(give, new_bar(), 1), inside=PACKAGE):
        bar = new_bar()
        switch(partial(give, bar, 1), partial(give, bar, 2), point)
        assert (bar.snapshot().tallies, bar.snapshot().means) == ({"tokens": 3}, {"loss": 1.5})


def test_four_threads_give_exact_totals(out):
    """Without the GIL there are no switches to choose, so only a short stress test can tell."""
    with ProgressBar(mode="live", out=out) as bar, ThreadPoolExecutor(4) as pool:
        list(pool.map(partial(give, bar, times=5000), [1, 2, 3, 4]))
    assert (bar.snapshot().tallies, bar.snapshot().means) == ({"tokens": 50_000}, {"loss": 2.5})


def drain(tracked, taken):
    while (item := next(tracked, None)) is not None:
        taken.append(item)


@pytest.mark.usefixtures("tick", "with_and_without_the_shortcut")
def test_next_on_a_list_gives_each_item_once_wherever_threads_switch():
    def scenario(taken):
        return partial(drain, track([1, 2, 3], mode="off"), taken)

    for point in points(lambda: scenario([]), most=150, inside=PACKAGE):
        both = scenario(taken := [])
        switch(both, both, point)
        assert sorted(taken) == [1, 2, 3], point


def test_four_threads_that_call_next_on_a_list(out):
    tracked, taken = track(items := list(range(20_000)), out=out), []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(drain, [tracked] * 4, [taken] * 4))
    assert sorted(taken) == items and "Finished 20000 iter" in out.getvalue()


@pytest.mark.usefixtures("with_and_without_the_shortcut")
@pytest.mark.parametrize("items", [range(3), [1, 2], [], "ab", {1: 2}], ids=repr)
@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_loop_that_ran_to_its_end_runs_no_finalizer(out, items, is_stopped):
    """Python would swallow a Ctrl-C that landed in one."""
    tracked, calls = track(items, out=out), []
    loop = iter(tracked)
    for _ in loop:
        is_stopped and tracked.bar.stop()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    del loop, tracked
    sys.setprofile(None)
    assert calls == []

import asyncio
import gc
import itertools
import re
import threading
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from replay import Clock

from progressbar_kit import ProgressBar


class Lying:
    def __init__(self, items, length):
        self.items, self.length = items, length

    def __iter__(self):
        return iter(range(self.items))

    def __len__(self):
        return self.length()


def test_snapshot(make_bar, steps):
    bar = make_bar((10, "epoch"), epoch_length=100)
    bar.report(loss=0.5, phase="warm")
    steps(bar, 150, 0.5)
    now = bar.snapshot()
    assert (now.iteration, now.epoch, now.epoch_detail) == (150, 1, 1.5)
    assert (now.fraction, now.epoch_fraction, now.elapsed, now.speed) == (0.15, 0.5, 75, 2)
    assert now.metrics == {"loss": 0.5, "phase": "warm"}
    with pytest.raises(AttributeError):
        now.iteration = 0


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.sampled_from([1, 1, 1, 0, 3, 0.25]), st.integers(1, 300), st.booleans()))
)
def test_the_count_is_exact_however_updates_and_looks_mix(bursts):
    clock, expected = Clock(), 0
    with ProgressBar(epoch_length=62.5, clock=clock, mode="off") as bar:
        for n, times, look in bursts:
            for _ in range(times):
                clock.now += 1e-6
                bar.update(n)
            expected += n * times
            assert not look or bar.snapshot().iteration == expected
    assert (bar.snapshot().iteration, bar.snapshot().epoch) == (expected, expected // 62.5)


def test_the_first_update_starts_the_bar_and_is_not_timed(clock, steps, out):
    bar = ProgressBar(3, clock=clock, out=out)
    clock.now += 100
    steps(bar, 3, 0.5)
    bar.close()
    bar.close()
    assert out.getvalue() == "Finished 3 iter in 0:00:01 (2 iters/sec)\n"


def test_one_update_on_the_real_clock_gives_no_speed(out):
    bar = ProgressBar(3, out=out)
    bar.update()
    assert (bar.snapshot().speed, bar.snapshot().eta) == (None, None)
    bar.close()
    assert out.getvalue().endswith("(? iters/sec)\n")


def test_closing_freezes_the_time(make_bar, steps, clock):
    bar = make_bar(3)
    steps(bar, 3)
    bar.close()
    clock.now += 50
    assert bar.snapshot().elapsed == 3


def test_a_bar_that_nobody_holds_closes(out):
    ProgressBar(5, out=out).update(2)
    assert out.getvalue().startswith("Stopped at 2 iter")


def test_how_it_ended(make_bar, steps, out):
    with make_bar((2, "epoch"), epoch_length=2, label="fit") as bar:
        bar.report(loss=0.12034)
        steps(bar, 4, 0.25)
    with make_bar(5) as bar:
        bar.stop("no gain")
    error = KeyError("mine")
    with pytest.raises(KeyError) as raised, make_bar(5):
        raise error
    assert raised.value is error and error.__context__ is None
    with make_bar(0):
        pass
    assert out.getvalue().splitlines() == [
        "fit: Finished 4 iter, 2 epoch in 0:00:01 (4 iters/sec) loss=0.1203",
        "Stopped (no gain) at 0 iter in 0:00:00 (? iters/sec)",
        "Failed (KeyError) at 0 iter in 0:00:00 (? iters/sec)",
        "Finished 0 iter in 0:00:00 (? iters/sec)",
    ]


def test_off_writes_nothing_and_starts_no_thread(make_bar, steps, out):
    before = set(threading.enumerate())
    with make_bar(5, mode="off") as bar:
        steps(bar, 5)
        assert set(threading.enumerate()) <= before
    assert (out.getvalue(), bar.snapshot().fraction) == ("", 1)


def train(bar, loader):
    return [(epoch, item) for epoch in bar.epochs() for item in bar.track(loader())]


@pytest.mark.parametrize("loader", [lambda: range(4), lambda: iter(range(4))])
@pytest.mark.parametrize(
    ("length", "items"),
    [((3, "epoch"), 12), ((2.5, "epoch"), 10), (9, 9), (0, 0), ((0, "epoch"), 0)],
)
def test_epochs_run_to_the_length(make_bar, loader, length, items):
    bar = make_bar(length)
    assert train(bar, loader) == [divmod(index, 4) for index in range(items)]
    assert (bar.snapshot().fraction, bar.snapshot().iteration) == (1, items)


@pytest.mark.slow
def test_a_fast_loop_is_cut_exactly():
    bar = ProgressBar(250_001, mode="off")
    assert len(train(bar, lambda: range(100_000))) == 250_001


def test_a_time_budget(make_bar, clock):
    bar = make_bar((10, "second"))
    for _ in bar.epochs():
        for _ in bar.track(range(4)):
            assert bar.snapshot().eta == 10 - clock.now
            clock.now += 1
    assert bar.snapshot().iteration == 10


def test_a_pass_is_an_epoch_in_a_plain_loop(make_bar):
    bar = make_bar((3, "epoch"))
    seen = [bar.snapshot().epoch_detail for _ in range(3) for _ in bar.track("ab")]
    assert seen == [0, 0.5, 1, 1.5, 2, 2.5] and bar.snapshot().fraction == 1


def test_a_long_pass_is_parted_by_a_given_epoch_length(make_bar):
    bar = make_bar((3, "epoch"), epoch_length=2)
    assert [bar.snapshot().epoch for _ in bar.track(range(6))] == [0, 0, 1, 1, 2, 2]


def test_epochs_cut_by_break_teach_their_length(make_bar):
    bar = make_bar((3, "epoch"))
    for epoch in bar.epochs():
        for index in bar.track(range(1000)):
            if index == 4:
                break
            assert epoch == 0 or bar.snapshot().epoch_detail == epoch + index / 4
    assert bar.snapshot().epoch == 3


def test_epochs_with_updates_or_with_nothing_inside(make_bar, steps, clock):
    bar = make_bar((4, "epoch"))
    for _ in bar.epochs():
        steps(bar, 5)
    assert bar.snapshot().iteration == 20
    bar, etas = make_bar((4, "epoch")), []
    for _ in bar.epochs():
        etas.append(bar.snapshot().eta)
        clock.now += 10
    assert etas == [None, 30, 20, 10]


@pytest.mark.parametrize("length", [None, 10, (60, "second")])
def test_spent_data_ends_the_epochs(make_bar, length):
    once = iter(range(3))
    assert len(train(make_bar(length), lambda: once)) == 3


@pytest.mark.parametrize("items", [0, 5])
@pytest.mark.parametrize(
    "length", [lambda: 0, lambda: 2, lambda: 2**62, lambda: 10**30, lambda: 1 / 0]
)
def test_a_bad_len_loses_no_item(make_bar, out, items, length):
    with make_bar((2, "epoch")) as bar:
        assert len(train(bar, lambda: Lying(items, length))) == 2 * items
    with make_bar() as bar:
        assert sum(1 for _ in bar.track(Lying(items, length))) == items
    assert out.getvalue().count("Finished") == 2


def test_outside_epochs_a_pass_runs_past_the_total(make_bar):
    assert len(list(make_bar(3).track(range(5)))) == 5


def test_stop_ends_both_loops_and_takes_no_further_item(make_bar):
    bar, source = make_bar((5, "epoch")), itertools.count()
    for _ in bar.epochs():
        for item in bar.track(source):
            if item == 2:
                bar.stop()
    assert (bar.snapshot().iteration, bar.snapshot().epoch, next(source)) == (3, 0, 3)


def test_an_item_counts_after_its_body_and_is_not_kept(make_bar):
    bar = make_bar()
    for item in bar.track(set() for _ in range(3)):
        gone = weakref.ref(item)
        del item
        assert gone() is None
    assert [bar.snapshot().iteration for _ in bar.track("ab")] == [3, 4]


def test_a_bar_works_in_the_finalizer_of_a_cycle_that_holds_it():
    seen = []

    class Trainer:
        def __init__(self):
            self.itself, self.bar = self, ProgressBar(mode="off")
            self.bar.close()

        def __del__(self):  # by now, weak references to the bar's parts are dead
            self.bar.tally(tokens=2)
            self.bar.average(loss=0.5)
            seen.append(self.bar.snapshot())

    Trainer()
    gc.collect()
    assert [(shot.tallies, shot.metrics) for shot in seen] == [({"tokens": 2}, {"loss": 0.5})]


def test_async_passes(make_bar):
    async def batches():
        for index in range(4):
            yield index

    async def main():
        return [item for _ in bar.epochs() async for item in bar.track(batches(), skip_done=True)]

    bar = make_bar((2.5, "epoch"), epoch_length=4, initial=3)
    assert asyncio.run(main()) == [3, 0, 1, 2, 3, 0, 1]


def test_initial_finds_its_epoch_once_the_loader_is_seen(make_bar):
    bar = make_bar((3, "epoch"), initial=6)
    assert [i for _ in bar.epochs() for i in bar.track(range(4), skip_done=True)] == [
        2,
        3,
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("step", [1, 0.001, 8192])
def test_a_fast_loop_of_update_to_is_exact_and_ends_each_epoch(make_bar, clock, out, step):
    with make_bar((3, "epoch"), epoch_length=1000 * step) as bar:
        for index in range(1, 3001):
            clock.now += 1e-5
            bar.average(loss=(index - 1) // 1000)
            bar.update_to(index * step)
            assert index % 97 or bar.snapshot().iteration == pytest.approx(index * step)
    assert re.findall(r"epoch (\d) took .* loss=(\S+)", out.getvalue()) == [
        (str(epoch + 1), str(epoch)) for epoch in range(3)
    ]

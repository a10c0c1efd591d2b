"""A tracked iterator is as safe to share, and to loop over in pieces, as the bare one."""

import queue
import sys
import threading
import time
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice

import pytest
from preemption import PACKAGE, points, switch

from progressbar_kit import ProgressBar, track
from progressbar_kit._core.counter import HAS_GIL
from progressbar_kit.callbacks import LambdaCallback

pytestmark = pytest.mark.usefixtures("with_and_without_the_shortcut")


def endings(out):
    return [line.split(" iter")[0] for line in out.getvalue().splitlines() if line[0] != "["]


@pytest.fixture
def in_four_threads():
    def run(work):
        barrier = threading.Barrier(4)
        with ThreadPoolExecutor(4) as pool:
            parts = pool.map(lambda _: (barrier.wait(), work())[1], range(4))
            return sorted(item for part in parts for item in part)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield run
    sys.setswitchinterval(interval)


class Locked:
    """An iterator that threads may share, and that lets others run while it fetches."""

    def __init__(self, size):
        self.items, self.lock = iter(range(size)), threading.Lock()

    def __iter__(self):
        return self

    def __next__(self):
        with self.lock:
            item = next(self.items)
        time.sleep(0)
        return item


def built_in_iterator(size):
    """Without the GIL, even a bare range's iterator gives two threads the same item."""
    return iter(range(size) if HAS_GIL else deque(range(size)))


WAYS_TO_SHARE = {
    "a loop each": lambda jobs: lambda: [job for job in jobs],  # noqa: C416
    "next": lambda jobs: lambda: list(iter(lambda: next(jobs, None), None)),
    "one iterator": lambda jobs: (lambda shared: lambda: list(shared))(iter(jobs)),
}


def check_every_switch(out, start):
    """`start` returns a function that takes items from three, and one that ends the bar."""

    def take_into(taken, take):
        taken += take()

    for point in points(lambda: start()[0], most=60, inside=PACKAGE):
        out.seek(0)
        out.truncate()
        (take, close), ours, theirs = start(), [], []
        switch(partial(take_into, ours, take), partial(take_into, theirs, take), point)
        close()
        assert sorted(ours + theirs) == [0, 1, 2] and endings(out) == ["Finished 3"], point


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.usefixtures("tick")
@pytest.mark.parametrize("share", WAYS_TO_SHARE.values(), ids=WAYS_TO_SHARE)
@pytest.mark.parametrize("own_bar", [True, False])
def test_every_item_arrives_once_wherever_two_threads_switch(out, share, own_bar):
    def start():
        if own_bar:
            return share(track(Locked(3), total=3, out=out)), lambda: None
        bar = ProgressBar(3, out=out)
        return share(bar.track(Locked(3))), bar.close

    check_every_switch(out, start)


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.usefixtures("tick")
@pytest.mark.parametrize("kind", [list, dict.fromkeys])
def test_the_iterator_of_a_container_wherever_two_threads_switch(out, kind):
    def start():
        return partial(list, iter(track(kind(range(3)), out=out))), lambda: None

    check_every_switch(out, start)


# Without the GIL there are no switches to choose, so two short stress tests follow.


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("share", WAYS_TO_SHARE.values(), ids=WAYS_TO_SHARE)
@pytest.mark.parametrize("source", [built_in_iterator, Locked])
@pytest.mark.parametrize("own_bar", [True, False])
def test_every_item_arrives_once_and_is_counted(in_four_threads, out, share, source, own_bar):
    for _ in range(5):
        bar = ProgressBar(200, out=out)
        jobs = track(source(200), total=200, out=out) if own_bar else bar.track(source(200))
        assert in_four_threads(share(jobs)) == list(range(200))
        own_bar or bar.close()
    assert endings(out) == ["Finished 200"] * 5


@pytest.mark.threads
@pytest.mark.parametrize("kind", [list, tuple, lambda items: items, dict.fromkeys])
def test_threads_share_the_iterator_of_a_container(in_four_threads, out, kind):
    for _ in range(5):
        shared = iter(track(kind(range(200)), out=out))
        assert in_four_threads(lambda shared=shared: list(shared)) == list(range(200))
    assert endings(out) == ["Finished 200"] * 5


def test_a_job_may_add_jobs_after_another_thread_has_found_none(out):
    class Jobs(queue.SimpleQueue):
        def __iter__(self):
            return self

        def __next__(self):
            if self.empty():
                raise StopIteration
            return self.get()

    (source := Jobs()).put("first")
    jobs, seen = track(source, out=out), []
    for job in jobs:
        seen.append(job)
        if job == "first":
            (other := threading.Thread(target=list, args=[jobs])).start()
            other.join()
            source.put("second")
    assert seen == ["first", "second"] and endings(out) == ["Finished 2"]


class Counting:
    """An iterator that notes each call of `__iter__`."""

    def __init__(self):
        self.items, self.calls = iter(range(6)), []

    def __iter__(self):
        self.calls.append("iter")
        return self

    def __next__(self):
        self.calls.append("next")
        return next(self.items)


def in_chunks(items):
    while list(islice(items, 2)):
        pass


USES = [in_chunks, list, next, iter, lambda it: list(iter(it)), lambda it: [next(it), *it]]


@pytest.mark.parametrize("use", USES)
def test_the_source_is_called_just_as_the_bare_loop_calls_it(use):
    bare, wrapped, borrowed = Counting(), Counting(), Counting()
    use(bare)
    use(track(wrapped, mode="off"))
    use(ProgressBar(mode="off").track(borrowed))
    assert wrapped.calls == borrowed.calls == bare.calls


def test_an_iterator_whose_iter_does_something_is_one_pass(out):
    in_chunks(track(Counting(), out=out))
    assert endings(out) == ["Finished 6"]


@pytest.mark.parametrize("source", [range(3), "abc", iter("abc")])
def test_asking_for_an_iterator_alone_leaves_no_line(out, source):
    iter(track(source, out=out))
    assert out.getvalue() == ""


def test_a_generators_return_value_is_passed_on(make_bar):
    def inner():
        yield 1
        return "result"

    def outer():
        yield (yield from track(inner(), mode="off"))
        yield (yield from make_bar().track(inner()))

    assert list(outer()) == [1, "result"] * 2


@pytest.mark.parametrize("own_bar", [True, False])
def test_a_loaders_iterator_is_released_after_a_break(make_bar, own_bar):
    class Loader:
        def __iter__(self):
            workers = Counting()
            self.workers = weakref.ref(workers)
            return workers

    loader = Loader()
    kept = track(loader, mode="off") if own_bar else make_bar().track(loader)
    for _ in kept:
        assert loader.workers() is not None
        break
    assert loader.workers() is None


def test_on_epoch_start_comes_before_the_loader_starts(make_bar):
    source = Counting()
    hook = LambdaCallback(on_epoch_start=lambda bar, epoch: source.calls.append("epoch"))
    next(iter(make_bar((1, "epoch"), callbacks=[hook]).track(source)))
    assert source.calls == ["epoch", "iter", "next"]


@pytest.mark.parametrize("callbacks", [[], [LambdaCallback()]])
def test_an_iterator_that_is_made_early_takes_no_epoch(make_bar, callbacks):
    bar = make_bar((3, "epoch"), callbacks=callbacks)
    batches = enumerate(bar.track(range(6)))
    assert [(epoch, next(batches)[0]) for epoch in bar.epochs()] == [(0, 0), (1, 1), (2, 2)]
    bar = make_bar((2, "epoch"), callbacks=callbacks)
    iter(batches := bar.track(range(4)))
    assert [bar.snapshot().epoch for _ in range(2) for _ in batches] == [0] * 4 + [1] * 4


def test_a_loader_that_is_left_at_its_length_has_a_bar_for_each_epoch(out):
    class Loader:
        def __len__(self):
            return 4

        def __iter__(self):
            self.items = iter(range(4))
            return self

        def __next__(self):
            return next(self.items)

    tracked = track(Loader(), out=out)
    assert [list(islice(tracked, 4)) for _ in range(3)] == [[0, 1, 2, 3]] * 3
    assert endings(out) == ["Finished 4"] * 3


def test_items_beyond_a_guessed_total_are_counted_when_taken_in_pieces(out):
    tracked = track((item for item in range(10)), total=4, out=out)
    while list(islice(tracked, 2)):
        pass
    assert endings(out) == ["Finished 4", "Finished 4", "Finished 2"]


def test_inside_with_a_job_may_skip_an_item_that_raises(out):
    with track(map(divmod, range(9), [1, 1, 0] * 3), out=out) as tracked:
        for _ in range(10):
            with suppress(ZeroDivisionError):
                next(tracked, None)
    assert endings(out) == ["Finished 6"]

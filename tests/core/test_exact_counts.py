"""Loops that overlap, are left early or resume; and wrappers that act like what they wrap."""

import asyncio
import io
import json
from collections import deque
from contextlib import suppress
from itertools import islice

import pytest

from progressbar_kit import ProgressBar, track
from progressbar_kit.callbacks import LambdaCallback

pytestmark = pytest.mark.usefixtures("with_and_without_the_shortcut")

each_path = pytest.mark.parametrize("path", [{}, {"update_interval": 999}], ids=["fast", "stepped"])


def endings(out):
    return [line.split(" iter")[0] for line in out.getvalue().splitlines() if line[0] != "["]


def numbers(how_many):
    yield from range(how_many)


class Waiting:
    def __len__(self):
        return 100

    async def __aiter__(self):
        for index in range(100):
            await asyncio.sleep(0)
            yield index


class SharedQueue:
    def __init__(self):
        self.items = deque(range(400))

    def __aiter__(self):
        return self

    async def __anext__(self):
        await asyncio.sleep(0)
        if not self.items:
            raise StopAsyncIteration
        return self.items.popleft()


@pytest.mark.slow
@pytest.mark.parametrize("length", [None, 400, (4, "epoch")])
@pytest.mark.parametrize("shared", [False, True])
def test_tasks_that_count_on_one_bar(make_bar, length, shared):
    async def work(items):
        async for _ in items:
            await asyncio.sleep(0)

    async def main():
        queue = bar.track(SharedQueue())
        await asyncio.gather(*(work(queue if shared else bar.track(Waiting())) for _ in range(4)))

    bar = make_bar(length)
    asyncio.run(main())
    assert bar.snapshot().iteration == 400 and (shared or bar.snapshot().fraction == 1)


def test_overlapping_passes_add_up_to_the_length(make_bar):
    bar = make_bar()
    assert {bar.total for _ in zip(bar.track("abc"), bar.track("abcde"), strict=False)} == {8}


def test_a_warm_up_does_not_skip_the_training(make_bar):
    bar = make_bar()
    list(bar.track(range(5)))
    seen = [
        (e, bar.snapshot().epoch_detail) for e in islice(bar.epochs(), 2) for _ in bar.track("ab")
    ]
    assert seen == [(0, 0), (0, 0.5), (1, 1), (1, 1.5)]


@pytest.mark.parametrize("loop", [lambda bar: bar.track(range(10)), ProgressBar.epochs])
def test_the_count_takes_over_after_a_break(make_bar, out, loop):
    with make_bar((5, "epoch"), epoch_length=10) as bar:
        list(islice(loop(bar), 4 if loop is not ProgressBar.epochs else 1))
        while bar.snapshot().iteration < 50:
            bar.update()
    assert (bar.snapshot().fraction, endings(out)) == (1, ["Finished 50"])


@pytest.mark.slow
@pytest.mark.parametrize("source", [range, numbers])
@pytest.mark.parametrize("at", [50, 100, 250, 300, 1000])
def test_resuming_one_long_pass(make_bar, source, at):
    first, second = (make_bar((10, "epoch"), epoch_length=100, mode="off") for _ in "12")
    for item in first.track(source(1000)):
        if item == at - 1:
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert list(second.track(source(1000), skip_done=True)) == list(range(at, 1000))
    assert second.snapshot().iteration == 1000


def test_resuming_an_epoch_of_two_passes_or_of_a_new_length(make_bar):
    def train(bar, states):
        for epoch in bar.epochs():
            for part in ("ab", iter("cd" + "e" * epoch)):
                for item in bar.track(part, skip_done=True):
                    states.append(((epoch, item), bar.state_dict()))
        return states

    whole = train(make_bar((3, "epoch")), [])
    for done in (3, 7, 8, 12, 14):  # in each epoch's second pass
        bar = make_bar((3, "epoch"))
        bar.load_state_dict(whole[done - 1][1])
        assert [step for step, _ in train(bar, [])] == [step for step, _ in whole[done:]]


def test_resuming_a_pass_at_the_length_of_the_one_before(make_bar):
    first, second = (make_bar(100, mode="off") for _ in "12")
    list(first.track(numbers(3)))
    for item in first.track(numbers(7)):
        if item == 2:
            second.load_state_dict(first.state_dict())
    assert list(second.track(numbers(7), skip_done=True)) == [3, 4, 5, 6]


def test_a_state_saved_by_a_loop_starts_the_next_epoch_at_its_count(make_bar):
    bar, resumed = (make_bar((3, "epoch"), epoch_length=4) for _ in "12")
    for _ in bar.epochs():
        bar.update(6)  # more than an epoch's length
        resumed.load_state_dict(bar.state_dict())
        break
    assert (resumed.snapshot().iteration, resumed.snapshot().epoch_detail) == (6, 1)


@each_path
def test_next_and_loops_share_a_pass(out, path):
    tracked = track(range(10), out=out, **path)
    assert (next(tracked), list(islice(tracked, 2)), next(tracked)) == (0, [1, 2], 3)
    tracked = track([0, 1, 2, 3], out=out, **path)
    assert [(a, next(tracked)) for a in tracked] == [(0, 1), (2, 3)]
    for _ in tracked:
        next(tracked)
        break
    assert list(tracked) == [0, 1, 2, 3]
    assert endings(out) == ["Stopped at 3", "Finished 4", "Stopped at 1", "Finished 4"]


@each_path
@pytest.mark.parametrize("size", [8, 9])
def test_an_iterator_taken_in_chunks(out, path, size):
    tracked, chunks = track(numbers(size), out=out, **path), []
    while chunk := list(islice(tracked, 3)):
        chunks += chunk
    assert chunks == list(range(size)) and endings(out) == [f"Finished {size}"]


def test_a_bar_that_may_go_on_does_not_silence_later_ones(out):
    kept = track(numbers(9), out=out)
    list(islice(kept, 3))
    list(track("ab", out=out))
    kept.close()
    assert endings(out) == ["Finished 2", "Stopped at 2"]


@each_path
def test_an_iterator_that_raises_and_goes_on(out, path):
    tracked, got = track(map(int, "1x3"), out=out, **path), []
    for _ in range(4):
        with suppress(ValueError, StopIteration):
            got.append(next(tracked))
    assert got == [1, 3] and endings(out) == ["Finished 2"]


def test_a_file_read_twice(out):
    tracked = track(file := io.StringIO("a\nb\n"), out=out)
    assert list(tracked) == ["a\n", "b\n"] and list(tracked) == [] and file.seek(0) == 0
    assert list(tracked) == ["a\n", "b\n"] and endings(out) == ["Finished 2"] * 2


@each_path
@pytest.mark.parametrize("source", [range(5), [0] * 5, deque("abcde"), None])
def test_the_last_item_counts_once_it_is_handed_out(out, path, source):
    for _ in zip(range(5), track(source or numbers(5), total=5, out=out, **path), strict=False):
        pass
    assert endings(out) == ["Finished 5"]


@pytest.mark.parametrize("epochs", [ProgressBar.epochs, lambda bar: range(3)])
def test_zip_in_epochs(make_bar, out, epochs):
    ends = []
    hooks = LambdaCallback(
        on_batch_end=lambda bar, *at: ends.append(at), on_epoch_end=lambda bar, e: ends.append(e)
    )
    with make_bar((3, "epoch"), callbacks=[hooks]) as bar:
        for _ in epochs(bar):
            list(zip(range(5), bar.track(range(5)), strict=False))
    assert endings(out) == ["Finished 15"]
    assert ends == [end for e in range(3) for end in [*((e, b) for b in range(5)), e]]


def test_the_last_item_does_not_count_if_the_bar_sees_it_fail(make_bar, out):
    with pytest.raises(KeyError), make_bar((1, "epoch")) as bar:
        for item in bar.track(range(5)):
            item < 4 or {}[0]
    with pytest.raises(KeyError), track(range(5), out=out) as tracked:
        for item in tracked:
            item < 4 or {}[0]
    assert endings(out) == ["Failed (KeyError) at 4"] * 2 and bar.snapshot().epoch == 0


@each_path
def test_containers_that_change(out, path):
    mapping, items = dict.fromkeys(range(100)), list(range(9))
    for key in track(mapping, out=out, **path):
        if key == 4:
            del mapping[key]
            break
    for item in track(items, out=out, **path):
        items.remove(item)
    assert endings(out) == ["Stopped at 4", "Finished 5"]


def test_what_else_an_iterable_can_do(out):
    def echo():
        heard = yield "ready"
        while heard:
            heard = yield heard * 2

    text, talk = track("abc", out=out), track(echo(), out=out)
    assert ("bc" in text, text[1], text.upper(), "".join(reversed(text))) == (
        True,
        "b",
        "ABC",
        "cba",
    )
    assert [(a, b) for a in track("xy", out=out) for b in "z"] == [("x", "z"), ("y", "z")]
    assert not hasattr(talk, "__getitem__") and not track([])
    assert [next(talk), talk.send(2), talk.send(3)] == ["ready", 4, 6]
    assert endings(out) == ["Finished 3", "Finished 2"]


def test_a_loop_inside_a_loop_over_one_wrapper(out):
    tracked = track("ab", out=out)
    assert [a + b for a in tracked for b in tracked] == ["aa", "ab", "ba", "bb"]


def test_anext(out):
    async def main():
        tracked = track(aiter(Waiting()), out=out)
        return [await anext(tracked), *[item async for item in tracked]]

    assert asyncio.run(main()) == list(range(100)) and endings(out) == ["Finished 100"]


def test_the_stride_grows_slowly(clock):
    reads = []
    with ProgressBar(mode="off", clock=lambda: reads.append(0) or clock.now) as bar:
        for _ in range(64):
            clock.now += 1e-6
            bar.update()
        reads.clear()
        for _ in range(3):  # slow steps after a burst are seen at once
            clock.now += 10
            bar.update()
        assert reads

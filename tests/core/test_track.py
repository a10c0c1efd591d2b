import asyncio
import gc
import itertools
import threading
from contextlib import suppress

import numpy as np
import pytest
from harness import run, wait_until

from progressbar_kit import track

pytestmark = pytest.mark.usefixtures("with_and_without_the_shortcut")


class Rewinding:
    """An iterator that goes back to its start whenever it is asked for one."""

    starts = 0

    def __iter__(self):
        self.starts += 1
        self.items = iter(range(5))
        return self

    def __next__(self):
        assert self.starts == 1
        return next(self.items)


class OnlyAiter:
    def __aiter__(self):
        async def items():
            for index in range(5):
                yield index

        return items()


def next_count_drawn(recorder):
    frames = len(recorder.snapshots) + 2  # the first may have been under way
    wait_until(lambda: len(recorder.snapshots) >= frames)
    return recorder.snapshots[-1].iteration


SOURCES = {
    "range": lambda: range(5),
    "list": lambda: list(range(5)),
    "dict": lambda: dict.fromkeys(range(5)),
    "array": lambda: np.arange(5),
    "generator": lambda: (index for index in range(5)),
    "map": lambda: map(int, "01234"),
    "class": Rewinding,
}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
each_path = pytest.mark.parametrize(
    "options", [{}, {"update_interval": 100}], ids=["fast", "stepped"]
)


@each_source
@each_path
def test_end_break_and_raise(source, options, out):
    assert list(track(source(), out=out, **options)) == [0, 1, 2, 3, 4]
    assert out.getvalue().startswith("Finished 5 iter")
    kept = track(source(), "kept", out=out, **options)
    for item in kept:
        if item == 3:
            break
    if source in (
        SOURCES["generator"],
        SOURCES["map"],
        Rewinding,
    ):  # A later loop may go on.
        del kept
    assert out.getvalue().splitlines()[1].startswith("kept: Stopped at 3 iter")
    with pytest.raises(ZeroDivisionError):
        for item in track(source(), out=out, **options):
            item = 1 / int(item - 2)
    assert out.getvalue().splitlines()[2].startswith("Stopped at 2 iter")


@pytest.mark.slow
@each_source
def test_the_count_is_exact_while_the_body_waits(source, out, recorder):
    for item in track(source(), out=out, mode="live", renderer=recorder):
        assert item != 3 or next_count_drawn(recorder) == 3


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [iter, enumerate])
def test_the_count_is_exact_while_the_source_waits(wrap, out, recorder):
    def slow():
        yield from range(3)
        assert next_count_drawn(recorder) == 3
        yield 3

    assert len(list(track(wrap(slow()), out=out, mode="live", renderer=recorder))) == 4


@pytest.mark.parametrize("wrap", [iter, enumerate])
@pytest.mark.parametrize("kept", [False, True])
@each_path
def test_a_source_that_raises_is_always_named(wrap, kept, options, out):
    def broken():
        yield 1
        raise OSError("mine")

    tracked = [track(wrap(broken()), out=out, **options)]
    with pytest.raises(OSError, match="mine"):
        for _ in tracked[0] if kept else tracked.pop():
            pass
    if kept and wrap is enumerate:  # It is no generator, so a later loop might have gone on.
        tracked[0].close()
    assert out.getvalue().startswith("Failed (OSError) at 1")


def test_it_does_not_read_ahead(out):
    source = itertools.count()
    assert list(itertools.islice(track(source, out=out), 3)) == [0, 1, 2]
    assert next(source) == 3


def test_len_next_and_a_second_pass(out):
    tracked = track("abc", out=out)
    assert len(tracked) == 3 and not hasattr(track(iter("abc")), "__len__")
    assert [next(tracked), *tracked, *tracked] == list("abcabc")
    assert out.getvalue().count("Finished 3 iter") == 2


def test_empty_huge_and_growing(out):
    assert list(track([], out=out)) == []
    assert next(iter(track(range(10**30), out=out))) == 0
    queue = [0]
    for item in track(queue, out=out):
        if item < 9:
            queue.append(item + 1)
    starts = [line.split(" iter")[0] for line in out.getvalue().splitlines()]
    assert starts == ["Finished 0", "Stopped at 0", "Finished 10"]


def test_async(out):
    async def main():
        assert [item async for item in track(OnlyAiter(), out=out)] == [0, 1, 2, 3, 4]
        async for item in track(OnlyAiter(), out=out):
            if item == 2:
                break
        return out.getvalue().splitlines()

    finished, stopped = asyncio.run(main())
    assert finished.startswith("Finished 5 iter") and stopped.startswith("Stopped at 2 iter")


def test_bars_of_two_tasks_are_not_nested(out):
    async def count(label, pauses):
        async for _ in track(OnlyAiter(), label, out=out):
            for _ in range(pauses):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(count("slow", 9), count("fast", 1))

    asyncio.run(main())
    assert [line[:14] for line in out.getvalue().splitlines()] == [
        "fast: Finished",
        "slow: Finished",
    ]


def test_the_thread_ends_with_the_last_bar(out):
    list(track("abc", out=out))
    wait_until(lambda: "progressbar_kit" not in [thread.name for thread in threading.enumerate()])


def test_importing_and_logging_load_nothing_heavy(tmp_path):
    source = """
        list(track("abc"))
        print({"blessed", "wcwidth", "asyncio", "numpy", "IPython", "logging"} & set(sys.modules))
    """
    assert run(tmp_path, source).stdout.endswith("\nset()\n")


def test_a_bar_closes_when_its_failed_task_is_let_go(out):
    async def job():
        items = track(aiter(OnlyAiter()), out=out)
        async for _ in items:
            raise KeyError

    async def main():
        with suppress(KeyError):
            await asyncio.create_task(job())

    asyncio.run(main())
    gc.collect()
    assert out.getvalue().startswith("Stopped at 0")

"""Which bars are nested, and how the work grows with the number of open bars."""

import asyncio
import io
import sys
import threading
import time
from unittest import mock

import pytest
from harness import TIMEOUT, wait_until

from progressbar_kit import ProgressBar, track
from progressbar_kit._display import display
from progressbar_kit._util import worker


def test_a_bar_outside_a_loop_is_nobodys_outer_bar(make_bar, out):
    (first := make_bar(label="first"))._run.outside_loop = True
    make_bar(label="free").close()
    first._run.outside_loop = False
    make_bar(label="nested").close()
    assert [line.split(":")[0] for line in out.getvalue().splitlines()] == ["free"]


def test_a_bar_that_outlives_its_outer_bar_leaves_a_line(make_bar, out):
    for bar in [make_bar(label=label) for label in "abc"]:
        bar.close()
    assert [line[0] for line in out.getvalue().splitlines()] == list("abc")


def tasks(how_many, options):
    async def work():
        for _ in track(range(2), **options):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*(work() for _ in range(how_many)))

    asyncio.run(main())


def open_bars(how_many, options):
    for bar in [ProgressBar(1, **options).__enter__() for _ in range(how_many)]:
        bar.close()


def lines_run(job, *arguments):
    """Count the lines of Python that all threads run. No tick comes, since ticks go by time."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    wait_until(lambda: "progressbar_kit" not in [thread.name for thread in threading.enumerate()])
    before = sys.gettrace()
    threading.settrace(trace)
    sys.settrace(trace)
    try:
        with mock.patch.object(worker, "_SECONDS_BETWEEN_TICKS", 3600):
            job(*arguments)
    finally:
        sys.settrace(before)
        threading.settrace(None)
        display.DISPLAY._worker.finish(TIMEOUT)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["plain", "live"])
@pytest.mark.parametrize("job", [tasks, open_bars])
def test_the_work_grows_linearly(out, job, mode):
    options = {"out": out, "mode": mode}
    job(1, options)  # This imports whatever is needed.
    assert lines_run(job, 240, options) < 5 * lines_run(job, 60, options)


@pytest.mark.slow
def test_slow_frames_do_not_come_between_every_two_lines(out, clock, monkeypatch):
    """Only the renderer moves the clock, and by more than the time between two ticks."""

    class Slow:
        def render(self, snapshot, width):
            clock.now += 0.12
            frames.append(snapshot.elapsed)
            return []

    frames = []
    clock.now = time.monotonic()
    monkeypatch.setattr(worker, "monotonic", clock)
    try:
        with ProgressBar(out=out, mode="live", renderer=Slow()):
            clock.now += 1
            wait_until(lambda: frames)
            for _ in range(40):
                with ProgressBar(out=io.StringIO()):
                    pass
            assert len(frames) < 4
    finally:
        display.DISPLAY._worker.finish(TIMEOUT)

"""The iterators that a `for` or an `async for` loop holds while it runs over a tracked iterable.

They are classes and not generators. Two threads cannot share a generator, as they can share most
iterators, and an async generator is left open for a while after a `break`.

`_next_checked` is the whole story of one item. While a pass is fast, which is most of the time,
`__next__` does the same with none of the checks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._util.locks import call_locked, current_task_or_thread
from .counter import HAS_GIL
from .passes import Pass

Start = Callable[[Any], Any] | None


class AnyLoop:
    def __init__(self, its_pass: Pass, bar: object, start: Start) -> None:
        """`start` is `iter` or `aiter`. Without it, items come from the iterable itself."""
        self._pass = its_pass
        self._bar = bar  # This keeps the bar open while the loop runs.
        self._waiting: Any = its_pass.wait_timer()
        self._source: Any = its_pass.iterable
        self._counter, self._stages = its_pass.run.meter.counter, its_pass.run.meter.stages
        try:
            its_pass.prepare()
            if start and not its_pass.run.stopped:
                with self._waiting:
                    self._source = start(its_pass.iterable)
        except BaseException as error:
            its_pass.fail(error)
            raise
        its_pass.add_loop(self, current_task_or_thread() if start else None)


class _SyncLoop(AnyLoop):
    def __iter__(self) -> _SyncLoop:
        if hasattr(type(self._source), "__iter__") and not self._pass.run.stopped:
            self._source = iter(self._source)
        return self

    def _next_checked(self, is_due: bool = False) -> Any:
        its_pass, source = self._pass, self._source
        if its_pass.begin_fetch(is_due):
            try:
                if its_pass.to_skip:
                    with its_pass.run.paused(is_skipping=True):
                        while its_pass.to_skip:
                            next(source)
                            its_pass.to_skip -= 1
                with self._waiting:
                    item = next(source) if HAS_GIL else self._next_without_the_gil()
            except BaseException as error:
                its_pass.fetch_failed(self, error)
                raise
            if its_pass.hand_out():
                return item
        raise StopIteration

    def _next_without_the_gil(self) -> Any:
        """Lock the iterator of a list or the like, which could give two threads the same item."""
        iterable = self._pass.iterable
        if iterable is not self._source and type(iterable).__module__ == "builtins":
            return call_locked(self._pass.lock, next, self._source)
        return next(self._source)


class OwnBarLoop(_SyncLoop):
    """The iterator of `for item in track(...)`. The display reads its count."""

    def __next__(self) -> Any:
        its_pass = self._pass
        if not its_pass.is_fast:
            return self._next_checked()
        its_pass.fast_steps += 1  # To ask for an item is to be through with the one before.
        try:
            return next(self._source)
        except BaseException as error:
            its_pass.fast_steps -= 1
            its_pass.fast_fetch_failed(self, error)
            raise


class BarLoop(_SyncLoop):
    """The iterator of `for item in bar.track(...)`. It adds to the counter, and times the wait."""

    def __next__(self) -> Any:
        its_pass, stages = self._pass, self._stages
        if not (its_pass.is_fast and its_pass.in_hand) or stages.open:
            return self._next_checked()
        if self._counter.finish_item(its_pass):
            return self._next_checked(is_due=True)
        clock = stages.clock
        try:
            stages.lap_start, stages.is_waiting = clock(), True
            item = next(self._source)
            stages.waited += clock() - stages.lap_start
            stages.is_waiting = False
        except BaseException as error:
            stages.end_wait()
            its_pass.fast_fetch_failed(self, error)
            raise
        its_pass.in_hand += 1
        return item


class AsyncLoop(AnyLoop):
    """The iterator of an `async for` loop."""

    def __aiter__(self) -> AsyncLoop:
        return self

    async def __anext__(self) -> Any:
        its_pass, source = self._pass, self._source
        if its_pass.begin_fetch():
            try:
                if its_pass.to_skip:
                    with its_pass.run.paused(is_skipping=True):
                        while its_pass.to_skip:
                            await anext(source)
                            its_pass.to_skip -= 1
                with self._waiting:
                    item = await anext(source)
            except BaseException as error:
                its_pass.fetch_failed(self, error)
                raise
            if its_pass.hand_out():
                return item
        raise StopAsyncIteration

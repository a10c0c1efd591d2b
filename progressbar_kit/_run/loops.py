"""The iterators that a `for` or an `async for` loop holds while it runs over a tracked iterable.

They are classes and not generators. Two threads cannot share a generator, as they can share most
iterators, and an async generator is left open for a while after a `break`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._output.panel import current_task_or_thread
from .passes import Pass


class _AnyLoop:
    def __init__(self, its_pass: Pass, bar: object, start: Callable[[Any], Any] | None) -> None:
        """`start` is `iter` or `aiter`. Without it, items come from the iterable itself."""
        self._pass = its_pass
        self._bar = bar  # A bar closes when nothing refers to it, so its loop does.
        self._waiting = its_pass.wait_timer()
        self._source: Any = its_pass.iterable
        try:
            its_pass.prepare()
            if start and not its_pass.run.stopped:
                with self._waiting:
                    self._source = start(its_pass.iterable)
        except BaseException as error:
            its_pass.fail(error)
            raise
        its_pass.add_loop(self, current_task_or_thread() if start else None)


class Loop(_AnyLoop):
    """The iterator of a `for` loop."""

    def __iter__(self) -> Loop:
        if hasattr(type(self._source), "__iter__") and not self._pass.run.stopped:
            self._source = iter(self._source)
        return self

    def __next__(self) -> Any:
        its_pass: Any = self._pass
        if not its_pass.is_unattended:
            return self._next_attended()
        # To ask for an item is to be through with the one before.
        its_pass.unattended_steps += 1
        try:
            return next(self._source)
        except BaseException as error:
            its_pass.unattended_steps -= 1
            its_pass.fetch_failed_unattended(self, error)
            raise

    def _next_attended(self) -> Any:
        its_pass, source = self._pass, self._source
        if its_pass.begin_fetch():
            try:
                with self._waiting:
                    item = next(source)
                    while its_pass.to_skip:
                        its_pass.to_skip -= 1
                        item = next(source)
            except BaseException as error:
                its_pass.fetch_failed(self, error)
                raise
            if its_pass.hand_out():
                return item
        raise StopIteration


class AsyncLoop(_AnyLoop):
    """The iterator of an `async for` loop."""

    def __aiter__(self) -> AsyncLoop:
        return self

    async def __anext__(self) -> Any:
        its_pass, source = self._pass, self._source
        if its_pass.begin_fetch():
            try:
                with self._waiting:
                    item = await anext(source)
                    while its_pass.to_skip:
                        its_pass.to_skip -= 1
                        item = await anext(source)
            except BaseException as error:
                its_pass.fetch_failed(self, error)
                raise
            if its_pass.hand_out():
                return item
        raise StopAsyncIteration

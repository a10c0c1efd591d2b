"""The loops that drive a run: over epochs, and over the items of one pass."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import nullcontext
from itertools import islice, repeat
from typing import Any

from . import checks
from .run import Run
from .stages import DATA, Stage


def check_iterable(iterable: object) -> None:
    """Without starting it, which for a DataLoader would start its workers."""
    if not any(
        getattr(type(iterable), way, None) for way in ("__iter__", "__aiter__", "__getitem__")
    ):
        raise TypeError(checks.wrong("iterable", "an iterable or an async iterable", iterable))


def size_of(iterable: Any) -> int | None:
    try:
        return len(iterable)
    except Exception:  # it has none, it is too large for Python, or it is broken
        return None


def epochs(run: Run) -> Iterator[int]:
    meter, position = run.meter, run.meter.position
    _enter_loop(run)
    run.in_epochs = True
    try:
        while not run.stopped and not _reached(run):
            position.driven, run.out_of_length = True, False
            run.begin_epoch()
            if run.stopped:
                run.end_driven_epoch(complete=False)
                break
            yield position.epoch
            cut_short = _reached(run) or run.stopped
            # With its data used up, a run that is not measured in epochs would never end.
            starved = meter.count == position.start and position.unit != "epoch"
            starved = starved and (position.pass_over or position.unit == "iteration")
            run.end_driven_epoch(complete=not cut_short)
            if starved:
                break
        position.driven = False
    finally:
        run.in_epochs = run.out_of_length = False


class Pass:
    """One loop over an iterable, sync or async."""

    def __init__(
        self, run: Run, update: Callable[[], None], iterable: Any, skip_done: bool, timed: bool
    ) -> None:
        self._run, self._update, self._iterable = run, update, iterable
        self._skip_done = skip_done
        self._waiting = Stage(run.meter.stages, DATA) if timed else nullcontext()

    def items(self) -> Iterator[Any]:
        run, waiting, update = self._run, self._waiting, self._update
        skip = self._begin()
        if run.stopped:
            return self._end(exhausted=False)
        with waiting:
            iterator = iter(self._iterable)
            # Through map, since islice would call the iterator's __iter__, which may restart it.
            next(islice(map(next, repeat(iterator)), skip, skip), None)
        hand: list[Any] = []  # not a variable, which would keep the item alive
        try:
            while not (run.stopped or run.out_of_length):
                try:
                    with waiting:
                        hand.append(next(iterator))
                except StopIteration:
                    break
                if run.call_hook and not run.begin_batch():
                    break
                run.in_hand = 1
                yield hand.pop()
                run.in_hand = 0
                update()
        finally:
            run.in_hand = 0
        self._end(exhausted=not (run.stopped or run.out_of_length))

    def _begin(self) -> int:
        """Returns how many items to discard."""
        run, meter, position = self._run, self._run.meter, self._run.meter.position
        size = size_of(self._iterable)
        if not run.in_epochs:
            _enter_loop(run)
        with meter.lock:
            meter.sample()
            if not run.in_epochs and position.unit == "epoch":
                # Given an epoch length, a long or endless pass is parted by count.
                one_epoch = size is not None and size < 2 * (position.epoch_length or 0)
                position.driven = one_epoch or not position.fixed
            if position.driven:
                position.begin_pass(size, meter.count)
            done = math.floor(meter.count - position.start)
            skip = done if self._skip_done and position.rejoined else 0
            if not position.driven:
                position.rejoined = False
                position.expect(None if size is None else meter.count + max(0, size - skip))
        run.begin_epoch()
        return skip

    def _end(self, exhausted: bool) -> None:
        run, meter, position = self._run, self._run.meter, self._run.meter.position
        with meter.lock:
            meter.sample()
            if exhausted and position.driven:
                position.end_pass(meter.count)
            elif exhausted and position.length:
                position.expect(meter.count)  # whatever len() said
        if position.driven and not run.in_epochs:
            run.end_driven_epoch(complete=exhausted)
            position.driven = False


class AsyncPass(Pass):
    """Not an async generator, which after a `break` would be left open for a while."""

    _iterator: AsyncIterator[Any] | None = None
    _over = False

    def __aiter__(self) -> AsyncPass:
        return self

    async def __anext__(self) -> Any:
        run, skip = self._run, 0
        if self._over:
            raise StopAsyncIteration
        if self._iterator is None:
            skip = self._begin()
            with self._waiting:
                self._iterator = aiter(self._iterable)
        elif run.in_hand:
            run.in_hand = 0
            self._update()
        exhausted = False
        if not (run.stopped or run.out_of_length):
            try:
                with self._waiting:
                    for _ in range(skip):
                        await anext(self._iterator)
                    item = await anext(self._iterator)
            except StopAsyncIteration:
                exhausted = True
            else:
                if not run.call_hook or run.begin_batch():
                    run.in_hand = 1
                    return item
        self._over = True
        self._end(exhausted)
        raise StopAsyncIteration

    def __del__(self) -> None:
        self._run.in_hand = 0


def _enter_loop(run: Run) -> None:
    run.start()
    if run.meter.position.driven:  # the last loop was left by `break`
        run.end_driven_epoch(complete=not run.stopped)
        run.meter.position.driven = False


def _reached(run: Run) -> bool:
    with run.meter.lock:
        run.meter.sample()
        return run.meter.reached()

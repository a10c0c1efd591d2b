"""`track`: a bar for the length of one loop."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import length_hint
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from . import loops
from .bar import ProgressBar
from .counter import Counter
from .tracked import Item, Tracked, tracked
from .triggers import parse_length

if TYPE_CHECKING:
    from .bar import AnyLength

# Their iterators never wait, and know exactly how many items they have left.
_SAMPLES: tuple[Iterable[Any], ...] = (
    [],
    (),
    range(0),
    "",
    set(),
    {},
    {}.keys(),
    {}.values(),
    {}.items(),
)
_SELF_COUNTING = {*map(type, _SAMPLES), *(type(iter(sample)) for sample in _SAMPLES), repeat}
# With none of these options, nothing has to happen between two items.
_NEED_THE_LOOP = ("callbacks", "clock", "epoch_length", "update_interval")


def track(
    iterable: Iterable[Item] | AsyncIterable[Item],
    label: str | None = None,
    *,
    total: AnyLength = None,
    **options: Any,
) -> Tracked[Item]:
    """Wrap an iterable in a bar, which closes when the loop ends, breaks or raises.

    `total` is the training length, by default ``len(iterable)``. `options` are `ProgressBar`'s.
    """
    loops.check_iterable(iterable)
    length = parse_length("total", total)
    unused = [ProgressBar(length, label=label, **options)]  # now, to check the options at once

    def next_bar() -> ProgressBar:
        return unused.pop() if unused else ProgressBar(length, label=label, **options)

    def begin() -> Iterator[Item]:
        if (length and length[1] == "epoch") or any(map(options.get, _NEED_THE_LOOP)):
            return _step_by_step(next_bar(), iterable)
        return chain.from_iterable(_watched(next_bar(), iterable))

    return tracked(iterable, begin, lambda: _ClosingAsyncPass(next_bar(), iterable))


def _watched(bar: ProgressBar, iterable: Any) -> Iterator[Iterator[Any]]:
    """Yields one iterator for `chain` to run through in C, while the display reads its count.

    This frame resumes when that iterator ends, and is closed when the loop is left.
    """
    run, meter = bar._run, bar._meter
    size = loops.size_of(iterable)
    meter.position.expect(None if size is None else meter.count + size)
    with bar:
        try:
            if type(iterable) in _SELF_COUNTING and _has_hint(iterable):
                yield from _count_by_what_is_left(meter.counter, iterable)
            elif isinstance(iterable, GeneratorType):
                yield _count_by_compress(meter.counter, iterable)
            else:
                yield _count_in_python(bar, iterable)
        except GeneratorExit:
            # Python does not tell a break from an exception in the loop body.
            source_raised = isinstance(iterable, GeneratorType) and iterable.gi_frame is None
            run.close("Failed" if source_raised else "Stopped", None)
            raise
        run.close("Finished", None)


def _has_hint(iterable: Any) -> bool:
    """False for an endless `repeat`, and for a range too long for Python to measure."""
    with suppress(OverflowError):
        return length_hint(iterable) > 0
    return False


def _count_by_what_is_left(counter: Counter, iterable: Any) -> Iterator[Any]:
    source = iter(iterable)
    size, may_grow = length_hint(source), type(iterable) is list

    def taken() -> int:
        return (len(iterable) if may_grow else size) - length_hint(source)

    counter.source = lambda: max(0, taken() - 1)  # the body still has the last one
    yield source
    total = taken()
    counter.source = lambda: total


def _count_by_compress(counter: Counter, source: GeneratorType[Any, Any, Any]) -> Iterator[Any]:
    selectors = repeat(True, sys.maxsize)

    def done() -> int:
        taken = sys.maxsize - length_hint(selectors)
        body_has_one = not source.gi_running and source.gi_frame is not None
        return max(0, taken - body_has_one)

    counter.source = done
    return compress(source, selectors)


def _count_in_python(bar: ProgressBar, iterable: Any) -> Iterator[Any]:
    """Nothing tells whether other iterators are waiting for an item or the body has one."""
    counter = bar._meter.counter
    try:
        for item in iterable:
            yield item
            del item
            counter.added += 1
    except BaseException as error:
        if not isinstance(error, GeneratorExit):
            bar._run.close_after(error)
        raise


def _step_by_step(bar: ProgressBar, iterable: Any) -> Iterator[Any]:
    with bar:
        try:
            yield from loops.Pass(bar._run, bar.update, iterable, False, False).items()
        except GeneratorExit:
            bar._run.close("Stopped", None)
            raise
        bar._run.close("Finished", None)


class _ClosingAsyncPass(loops.AsyncPass):
    def __init__(self, bar: ProgressBar, iterable: Any) -> None:
        super().__init__(bar._run, bar.update, iterable, False, False)

    async def __anext__(self) -> Any:
        try:
            return await super().__anext__()
        except StopAsyncIteration:
            self._run.close("Finished", None)
            raise
        except BaseException as error:
            self._run.close_after(error)
            raise

    def __del__(self) -> None:
        self._run.close("Stopped", None)

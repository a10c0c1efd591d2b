"""A pass with nothing to do between two items, so that C can run it while the display counts."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from operator import length_hint
from types import GeneratorType
from typing import Any

from .._events import Outcome
from .passes import CONTAINERS, Pass, State, is_one_shot

_UNCHANGING = (range, tuple, str)
# None of these ever waits for an item.
_SAMPLES: tuple[Any, ...] = ([], (), range(0), "", "é", set(), {}, {}.values(), {}.items())
_ITERATORS = {repeat, *(type(iter(sample)) for sample in _SAMPLES)}


class _Chain(chain):  # type: ignore[type-arg]
    """Unlike its base, it can be watched by a weak reference."""


class FastPass(Pass):
    """`_taken` says how many items have left the source since the pass was last opened."""

    _taken: Callable[[], int] | None = None
    _generator: GeneratorType[Any, Any, Any] | None = None

    def items(self, bar: object) -> Iterator[Any]:
        return self._watched(_Chain.from_iterable(self._legs(bar)))

    @property
    def in_hand(self) -> int:
        if (taken := self._taken) is None:
            return self._in_hand
        source = self._generator
        return int(taken() > 0 and not (source and (source.gi_running or not source.gi_frame)))

    def done(self) -> int:
        return self._counted + self._live_count()

    def leave(self, *, only_if_dropped: bool = False) -> None:
        if not (only_if_dropped and self.live_items()):
            source_raised = self._generator and not self._generator.gi_frame
            self._stop_reading()
            super().leave()
            if source_raised and self.state is State.LEFT:  # C does not tell us what
                self.run.expect_ending(Outcome.FAILED)

    def halt(self) -> None:
        source = self.source
        if self._taken and type(source) in _ITERATORS and source is not self.iterable:
            self._stop_reading()
            if type(self.iterable) in _UNCHANGING:
                source.__setstate__(self.expected())
            with suppress(RuntimeError):  # a dict that has changed: that is for the loop to meet
                deque(source, 0)

    def _legs(self, bar: object) -> Iterator[Iterator[Any]]:
        """Iterators for `chain` to run through. This frame holds the bar between them."""
        while self.state is not State.OVER:  # again, if the source raised and is asked for more
            try:
                self.open()
                if self._in_hand:
                    self._count_one()
                if self.source is None:
                    self.source = iter(self.iterable)
                leg = iter(()) if self.run.stopped else self._counted_source()
            except BaseException as error:
                self.fail(error)
                raise
            yield leg
            if self.state is State.OPEN:
                self._stop_reading(body_is_through=True)
                self.end(exhausted=not self.run.stopped)

    def _counted_source(self) -> Iterator[Any]:
        source, kind = self.source, type(self.iterable)
        # Nothing can halt another's iterator in C, so that is for when nobody can call stop().
        unreachable = self._may_wait and not self._may_wait()
        if kind in _UNCHANGING and (size := self.expected()):
            self._read_from(lambda: size - length_hint(source))
        elif kind in CONTAINERS or (unreachable and (kind is GeneratorType or kind in _ITERATORS)):
            self._generator = source if kind is GeneratorType else None
            selectors = repeat(True, sys.maxsize)
            self._read_from(lambda: sys.maxsize - length_hint(selectors))
            return compress(source, selectors)
        else:
            # `for` would call the iterator's __iter__ again, which may rewind it.
            return self._in_python(source if is_one_shot(source) else map(next, repeat(source)))
        return source  # type: ignore[no-any-return]

    def _in_python(self, source: Iterator[Any]) -> Iterator[Any]:
        """Exact while the source waits, too, and it sees the source's exceptions."""
        run, taken = self.run, 1
        self._read_from(lambda: taken)
        try:
            for item in source:
                yield item
                del item
                taken += 1
                if run.stopped:
                    break
        except GeneratorExit:
            raise
        except BaseException as error:
            self._stop_reading(in_hand=False)
            self.fail(error)
            raise
        self._stop_reading(in_hand=False)

    def _read_from(self, taken: Callable[[], int]) -> None:
        self._taken = taken
        self.run.meter.counter.attach(self, self._live_count)

    def _live_count(self) -> int:
        # In this order: an item that comes in between must not count before its body has run.
        taken = self._taken
        return 0 if taken is None else max(0, taken() - self.in_hand)

    def _stop_reading(self, *, in_hand: bool = True, body_is_through: bool = False) -> None:
        """Go back to the plain counts of a `Pass`."""
        counter = self.run.meter.counter
        with self.run.meter.lock:
            if self._taken:
                self._counted, self._in_hand = self.done(), self.in_hand * in_hand
                counter.detach(self)
                self._taken = self._generator = None
            if body_is_through:
                counter.add(self._in_hand)
                self._counted, self._in_hand = self._counted + self._in_hand, 0

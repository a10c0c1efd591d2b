"""The count, kept so that adding to it costs the loop as little as Python allows."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from operator import length_hint

from .._checks import LARGEST

HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()
_NO_TICKS: Iterator[int] = repeat(1, 0)


class Counter:
    """Counts in three ways, of which `read` gives the sum.

    - `ticks`: `update()` takes one from a long iterator, whose remainder tells the count. That
      is one step in C, with no int to allocate and no threshold to compare.
    - `added`: any other step adds here, and compares with `due`.
    - Sources: iterators and other processes that keep a count of their own.

    Python switches threads and runs signal handlers only at calls and loops. No change here
    has one in its middle, so the sum is right at every moment.
    """

    __slots__ = ("_offset", "_sources", "_supply", "added", "due", "ticks")

    def __init__(self, start: float) -> None:
        self.added: float = 0
        self.due: float = 0
        self.ticks = _NO_TICKS
        self._offset = start
        self._supply = repeat(1, sys.maxsize)
        self._sources: dict[object, Callable[[], float]] = {}

    def read(self) -> float:
        return snap(min(max(0, self._offset + self._elsewhere() + self.added), LARGEST))

    def allow(self, room: float, *, ticking: bool) -> None:
        """Let updates run free until they have counted `room` more."""
        self.interrupt()
        if room <= 1:
            return
        if ticking and HAS_GIL:
            self.ticks = islice(self._supply, math.ceil(room - 1e-6) - 1)
        else:
            due = self.added + room - 1e-6
            self.due = math.ceil(due) if type(self.added) is int else due  # like compares faster

    def interrupt(self) -> None:
        """Send the next update down the slow path."""
        self.ticks, self.due = _NO_TICKS, 0

    def move_to(self, count: float) -> None:
        self.interrupt()
        self._offset, self.added = count - self._elsewhere(), 0

    def attach(self, key: object, source: Callable[[], float]) -> None:
        self._sources[key] = source

    def detach(self, key: object) -> None:
        """Keep what a source has counted, and read it no more."""
        if source := self._sources.get(key):
            self._offset += source()
            del self._sources[key]

    def _elsewhere(self) -> float:
        total: float = sys.maxsize - length_hint(self._supply)
        if self._sources:
            total += sum([source() for source in list(self._sources.values())])
        return total


def snap(value: float) -> float:
    """Undo the error of float sums: nine ninths are 1."""
    if type(value) is int:
        return value
    nearest = round(value)
    return nearest if abs(value - nearest) <= min(1e-9 * nearest, 1e-4) else value

"""The count, kept so that adding to it costs the loop as little as Python allows."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from itertools import repeat

HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()
NO_TICKS: Iterator[int] = repeat(1, 0)


class Counter:
    """Counts in three ways, of which `read` gives the sum.

    - Ticks: `update()` takes one from an iterator that was counted in advance. That is one
      step in C, with no int to allocate and no threshold to compare.
    - `added`: any other `update(n)` adds here, and compares with `due`.
    - `source`: `track()` leaves the counting to the iterator itself.
    """

    __slots__ = ("_prepaid", "_ticks", "added", "due", "source", "ticking")

    def __init__(self, start: float) -> None:
        self.added: float = 0
        self.due: float = 0
        self.ticking = HAS_GIL  # until an update by other than 1
        self.source: Callable[[], int] | None = None
        self._prepaid = start
        self._ticks = NO_TICKS

    def read(self) -> float:
        """The exact count. Takes back unused ticks, so the next update reads the clock."""
        self.due = 0
        self._prepaid -= sum(self._ticks)
        return snap(self._prepaid + self.added + (self.source() if self.source else 0))

    def allow(self, room: float) -> Iterator[int]:
        """After a `read`, let updates run free until they have counted `room` more."""
        if not self.ticking:
            due = self.added + room - 1e-6
            self.due = math.ceil(due) if type(self.added) is int else due  # like compares faster
        else:
            ticks = max(0, math.ceil(room - 1e-6) - 1)
            self._prepaid += ticks
            self._ticks = repeat(1, ticks)
        return self._ticks

    def move_to(self, count: float) -> None:
        self.read()
        self._prepaid, self.added = count, 0


def snap(value: float) -> float:
    """Undo the error of float sums: nine ninths are 1."""
    if type(value) is int:
        return value
    nearest = round(value)
    return nearest if abs(value - nearest) <= min(1e-9 * nearest, 1e-4) else value

"""How many iterations are done.

There are two ways to count. Either the loop calls `add`, which also tells it when to take the
slow path, or the loop keeps a count of its own and attaches a function that reads it.

Python switches threads and runs signal handlers only at calls and at the ends of loops, and in
3.10 at branches too. The methods that add to the count have none of those between reading and
writing, so they need no lock while there is a GIL.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable

from .._util.checks import LARGEST
from .._util.locks import Method, locked

HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()


def atomic(method: Method) -> Method:
    """Mark a method that the GIL keeps safe from other threads. Without a GIL it takes a lock."""
    return method if HAS_GIL else locked(method)


class Holder:
    """A loop that hands out items. An item is *in hand* while the loop's body is working on it."""

    def __init__(self, in_hand: int = 0) -> None:
        self.in_hand, self.finished = in_hand, 0


class Counter:
    """The count. An item in hand is not yet in it.

    Callers hold the meter's lock, except around the methods that are marked `atomic`.
    """

    def __init__(self, start: float, lock: threading.RLock) -> None:
        self.lock = lock
        self.holders: set[Holder] = set()  # These loops are running.
        self._offset = start
        self._added: float = 0
        self._due: float = 0  # When `_added` reaches this, the loop takes the slow path.
        self._sources: dict[object, Callable[[], float]] = {}

    @atomic
    def add(self, n: float) -> bool:
        """Count `n` more, and return whether the loop should now call `Run.after_step`."""
        self._added += n
        return self._added >= self._due

    @atomic
    def try_rise_to(self, count: float) -> bool:
        """Raise the count to `count` if no sample is due by then. Return whether it did."""
        step = count - self._offset - self._added
        room = self._due - self._added - step
        if step < 0 or room <= 0 or self._sources:
            return False
        self._offset, self._added, self._due = count, 0, room
        return True

    @atomic
    def take_item(self, holder: Holder) -> None:
        holder.in_hand += 1

    @atomic
    def finish_item(self, holder: Holder) -> bool:
        """Count one of the holder's items in hand, if it has one, and return as `add` does.

        This is one step, so that a signal handler sees the item either in hand or in the count.
        """
        had_one = holder.in_hand > 0  # A branch would let another thread in, on Python 3.10.
        holder.in_hand -= had_one
        holder.finished += had_one
        self._added += had_one
        return had_one and self._added >= self._due

    def in_hand(self) -> int:
        """Return the number of items that loop bodies are working on."""
        return sum([holder.in_hand for holder in self.holders.copy()])

    def moment(self) -> tuple[float, int]:
        """Return the count and the items in hand, which tells a step from the time after it."""
        return self.read(), self.in_hand()

    def read(self) -> float:
        """Return the count, with what the attached sources have counted."""
        return snap(min(max(0, self._offset + self._attached() + self._added), LARGEST))

    def allow(self, room: float, step: float) -> None:
        """Let a loop that counts `step` at a time count `room` more before its next sample."""
        due = self._added + room - 1e-6
        # Python compares two ints faster than an int and a float.
        self._due = math.ceil(due) if type(self._added + step) is int else due

    def interrupt(self) -> None:
        """Send the next step down the slow path."""
        self._due = 0

    def move_to(self, count: float) -> None:
        """Set the count. Attached sources go on from there."""
        self._offset, self._added, self._due = count - self._attached(), 0, 0

    def attach(self, key: object, source: Callable[[], float]) -> None:
        """Count whatever `source()` gains from now on."""
        self.detach(key)
        self._offset -= source()
        self._sources[key] = source

    def detach(self, key: object) -> None:
        """Keep what a source has counted, and read it no more."""
        if source := self._sources.get(key):
            self._offset += source()
            del self._sources[key]

    def _attached(self) -> float:
        return sum([source() for source in list(self._sources.values())]) if self._sources else 0


def snap(value: float) -> float:
    """Undo the error of float sums, so that nine ninths are 1."""
    if type(value) is int:
        return value
    nearest = round(value)
    return nearest if abs(value - nearest) <= min(1e-9 * nearest, 1e-4) else value

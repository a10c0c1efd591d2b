"""The passes that are open on one bar, and the length that they add up to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .meter import Meter
from .position import Owner

if TYPE_CHECKING:
    from .passes import Pass


class OpenPasses:
    """A bar that was given no length is as long as its open passes make it.

    Thousands of tasks may each have a pass, so the sum is kept up to date rather than redone.
    Callers of `add` and `remove` hold the meter's lock.
    """

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._sizes: dict[Pass, int | None] = {}
        self._total: float = 0  # The count at which the passes of known size will end.
        self._unknown = 0  # The number of passes of unknown size.

    def __bool__(self) -> bool:
        return bool(self._sizes)

    def __iter__(self) -> Iterator[Pass]:
        return iter(list(self._sizes))

    def add(self, new: Pass) -> None:
        """Note a pass that has opened."""
        if not self._sizes:
            self._total, self._unknown = self._meter.count, 0
        self._sizes[new] = 0
        self._total -= new.done()
        self._resize(new, new.expected())
        self._infer_length()

    def remove(self, old: Pass, whole: bool) -> None:
        """Note a pass that has closed. If it is `whole`, its true size replaces the expected."""
        was_known = self._sizes.get(old) is not None
        if old in self._sizes:
            self._resize(old, old.done())
            del self._sizes[old]
        if self._sizes or (whole and was_known):
            self._infer_length()
        if not self._sizes:
            self._meter.expect(None)

    def leave_dropped(self) -> None:
        """Leave the oldest passes if their loops are gone, as when Ctrl-C hit their finalizers."""
        while self._sizes and (oldest := next(iter(self._sizes), None)):
            if not oldest.running_loop():
                oldest.leave()
            if oldest in self._sizes:
                return

    def _infer_length(self) -> None:
        if self._meter.position.owner is Owner.COUNT:
            self._meter.expect(self._length)

    def _length(self) -> float | None:
        if newest := next(reversed(self._sizes), None):  # Its list may have grown.
            self._resize(newest, newest.expected())
        return None if self._unknown else self._total

    def _resize(self, open_pass: Pass, size: int | None) -> None:
        before, self._sizes[open_pass] = self._sizes[open_pass], size
        self._total += (size or 0) - (before or 0)
        self._unknown += (size is None) - (before is None)

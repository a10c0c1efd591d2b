"""Holds a bar's metrics and tallies, and decides how often those on a device are read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from .metrics import Metrics
from .tallies import Tallies
from .warnings import Warnings

_SECONDS_BETWEEN_READS = 1.0


class Values:
    """Only the job's thread reads a device: once a second, and once after each frame."""

    def __init__(self, warnings: Warnings, now: Callable[[], float], metrics: Metrics) -> None:
        self.metrics = metrics
        self.tallies = Tallies(warnings, now, {})
        self._warnings, self._now = warnings, now
        self._read: set[str] = set()  # These were read since `allow_reading`.
        self._allowed_at = -math.inf

    @property
    def is_lazy(self) -> bool:
        """Whether a sum would grow without bound in memory if it were never read."""
        return self.metrics.is_lazy or self.tallies.is_lazy

    def restart_tallies(self, totals: Mapping[str, float]) -> None:
        """Go on from saved totals."""
        self.tallies = Tallies(self._warnings, self._now, totals)

    def allow_reading(self) -> None:
        """Let every value be read once more."""
        self._read, self._allowed_at = set(), self._now()

    def take_turn_to_read(self, name: str) -> bool:
        """Say whether `name` may be read now. If so, the caller must read it."""
        if not 0 <= self._now() - self._allowed_at < _SECONDS_BETWEEN_READS:
            self.allow_reading()
        allowed = name not in self._read
        self._read.add(name)
        return allowed

    def read(self, *, everything: bool) -> None:
        """Fetch the values that may be read now, or else `everything`."""
        wanted = (lambda name: True) if everything else self.take_turn_to_read
        self.metrics.read(wanted)
        self.tallies.read(wanted)

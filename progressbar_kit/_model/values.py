"""Metrics and tallies together, and how often those on a device are read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from .metrics import Metrics
from .tallies import Tallies
from .warnings import Warnings

_SECONDS_BETWEEN_READS = 1.0


class Values:
    """A device is read in the job's thread only: once a second, and once for each frame."""

    def __init__(
        self, warnings: Warnings, now: Callable[[], float], by_epoch: Callable[[], bool]
    ) -> None:
        self.metrics = Metrics(warnings, by_epoch)
        self.tallies = Tallies(warnings, now, {})
        self._warnings, self._now = warnings, now
        self._read: set[str] = set()  # since the last allowance
        self._allowed_at = -math.inf

    def restart_tallies(self, totals: Mapping[str, float]) -> None:
        self.tallies = Tallies(self._warnings, self._now, totals)

    def allow_reading(self) -> None:
        self._read, self._allowed_at = set(), self._now()

    def claim_read(self, name: str) -> bool:
        """Whether `name` may be read now. If so, the caller must read it."""
        if not 0 <= self._now() - self._allowed_at < _SECONDS_BETWEEN_READS:
            self.allow_reading()
        allowed = name not in self._read
        self._read.add(name)
        return allowed

    def read(self, *, everything: bool) -> None:
        wanted = (lambda name: True) if everything else self.claim_read
        if self.metrics.uses_a_device:
            self.metrics.read(wanted)
        self.tallies.read(wanted)

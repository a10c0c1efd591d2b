"""Other things that are counted, such as tokens, each with its rate."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any

from .._eta.speed import SpeedWindow
from .._util.checks import LARGEST
from .._util.locks import locked
from .counter import snap
from .scalars import is_lazy, on_host
from .warnings import Warnings


class Tallies:
    """An amount that is on a device is summed there, and joins the total when it is read."""

    def __init__(self, warnings: Warnings, now: Callable[[], float]) -> None:
        self.lock = threading.RLock()  # Only the job's threads take it.
        self._warnings, self._now = warnings, now
        self.is_lazy = False  # A sum must be read now and then, even if nobody sees it.
        self.restore({})

    def restore(self, totals: Mapping[str, float]) -> None:
        """Go on from these `totals`, which are no part of the rates."""
        self._began = self._now()
        self._windows = {name: SpeedWindow(self._began, total) for name, total in totals.items()}
        self._totals = dict(totals)
        self._on_device: dict[str, Any] = {}

    @locked
    def add(self, name: str, amount: Any) -> None:
        """Add an amount that `scalars.amount` has checked."""
        if name not in self._totals:
            name = self._warnings.bounded(name)
            if not self._warnings.has_room("tally", self._totals, name):
                return
            self._windows.setdefault(name, SpeedWindow(self._began, 0))
            self._totals.setdefault(name, 0)
        if isinstance(amount, (int, float)):
            self._totals[name] += amount
            self._windows[name].add(self._now(), self._totals[name])
        else:
            self._on_device[name] = self._on_device.get(name, 0) + amount
            self.is_lazy = self.is_lazy or is_lazy(amount)

    def read(self, wanted: Callable[[str], bool]) -> None:
        """Fetch from their devices the sums for whose names `wanted` is true."""
        for name in list(self._on_device):
            if wanted(f"tally {name}"):
                try:
                    amount = on_host(self._on_device.pop(name, 0))
                except Exception:
                    amount = math.nan
                if 0 <= amount <= LARGEST:
                    self.add(name, amount)
                else:
                    self._warnings.add("amount", f"amounts of tally {name!r} were left out")

    def totals(self) -> dict[str, float]:
        return {name: snap(min(total, LARGEST)) for name, total in self._totals.copy().items()}

    def means(self, now: float) -> dict[str, float | None]:
        return {name: total / now if now else None for name, total in self.totals().items()}

    def rates(self, now: float) -> dict[str, float | None]:
        return {name: window.speed(now) for name, window in self._windows.copy().items()}

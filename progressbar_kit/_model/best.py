"""The best value of one metric, among those on epoch lines and `log` lines."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..snapshot import Best


class BestSoFar:
    """With no `name`, nothing is ever best."""

    def __init__(self, name: str | None, is_minimized: bool) -> None:
        self.name, self.is_minimized = name, is_minimized
        self.best: Best | None = None

    def better_in(self, values: Mapping[str, object], epoch: int | None, at: float) -> Best | None:
        """Return the new best that a line with these values would set, if any."""
        if self.name is None:
            return None
        value = values.get(self.name)
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            return None
        best = self.best
        beats = best is None or (value < best.value if self.is_minimized else value > best.value)
        return Best(self.name, value, epoch, at) if beats and math.isfinite(value) else None

    def consider(self, values: Mapping[str, object], epoch: int | None, at: float) -> bool:
        """Keep the value on a line if it is the best so far, and say whether it is."""
        better = self.better_in(values, epoch, at)
        self.best = better or self.best
        return better is not None

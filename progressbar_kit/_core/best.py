"""The best value of one metric, among those on epoch lines and `log` lines."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..snapshot import Best, LoggedBest


class BestSoFar:
    """With no `name`, nothing is ever best."""

    def __init__(self, name: str | None, is_minimized: bool) -> None:
        self.name, self.is_minimized = name, is_minimized
        self.best: Best | None = None
        # This is `Counter.moment()` when the metric was last given, until a line has judged it.
        self.given_at: tuple[float, int] | None = None
        self._last_log_was_best = False

    def consider(
        self, values: Mapping[str, object], epoch: int | None, iteration: float, kind: type[Best]
    ) -> bool:
        """Keep the value on a line if it is the best so far, and say whether it is."""
        value, is_better = values.get(self.name or ""), False
        if self.name and isinstance(value, (int, float)) and self._beats_the_best(value):
            self.best, is_better = kind(self.name, value, epoch, iteration), True
        if kind is LoggedBest:
            self._last_log_was_best = is_better
        return is_better

    def was_just_set(self, iteration: float, epoch: int | None) -> bool:
        """Say whether the best is from this `iteration`, and from this `epoch` if one is given."""
        best = self.best
        if best is None or best.iteration != iteration or epoch not in (None, best.epoch):
            return False
        return self._last_log_was_best or not isinstance(best, LoggedBest)

    def _beats_the_best(self, value: float) -> bool:
        if isinstance(value, bool) or not math.isfinite(value):
            return False
        if self.best is None:
            return True
        return value < self.best.value if self.is_minimized else value > self.best.value

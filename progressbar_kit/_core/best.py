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
        self.agreed_epoch: float | None = None  # `sync_ranks` has already judged this epoch.

    def beats(self, candidate: Best | None) -> bool:
        """Say whether a value from `candidate_in` is better than the best so far."""
        if candidate is None or (best := self.best) is None:
            return candidate is not None
        return candidate.value < best.value if self.is_minimized else candidate.value > best.value

    def candidate_in(
        self, values: Mapping[str, object], epoch: int | None, at: float, kind: type[Best] = Best
    ) -> Best | None:
        """Return the value that a line with these `values` offers, if it has a finite one."""
        if self.name is None:
            return None
        value = values.get(self.name)
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            return None
        return kind(self.name, value, epoch, at) if math.isfinite(value) else None

    def consider(self, candidate: Best | None) -> bool:
        """Keep a line's value if it is the best so far, and say whether it is."""
        if type(candidate) is Best and candidate.epoch == self.agreed_epoch:
            return type(self.best) is Best and self.best.epoch == candidate.epoch
        if is_better := self.beats(candidate):
            self.best = candidate
        return is_better

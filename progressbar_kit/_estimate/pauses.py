"""The pauses of a run, and which of them will come again: the second part of the ETA."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from .. import _checks as checks

_MOST_PAUSES = 24
_SLACK = 0.05  # of the period: how far from its place a pause may come


class Pauses:
    """Pauses at positions along one axis, which is either steps or epochs."""

    def __init__(self, origin: float) -> None:
        self._origin = origin  # where the remembered stretch starts
        self._seen: list[tuple[float, float]] = []  # position, seconds
        self._guess = 0.0  # the period to assume from a lone pause, or 0
        self._width = 0.0  # of the last pause: it lay somewhere in so long a stretch
        self._period = self._last = self._seconds = self._stray_seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._seen)

    def add(self, position: float, width: float, seconds: float, guess: float) -> None:
        self._seen.append((position, seconds))
        self._guess, self._width = guess, width
        if len(self._seen) > _MOST_PAUSES:
            self._origin = self._seen.pop(0)[0]
        self._find_rhythm()

    def retract_if_crowded(self, distance: float) -> bool:
        """Forget the last pause, if it came soon after another and in no rhythm."""
        seen = self._seen
        crowded = not self._period and len(seen) > 1 and seen[-1][0] - seen[-2][0] <= distance
        if crowded:
            seen.pop()
            self._guess = 0
            self._find_rhythm()
        return crowded

    def forecast(self, position: float, end: float, step: float) -> tuple[float, float]:
        """Seconds of pause from `position` to `end`, and how many are due in the next `step`."""
        watched = position - self._origin
        strays = self._stray_seconds * (end - position) / watched if watched > 0 else 0.0
        if not self._period:
            return strays, 0.0
        slack = self._slack(self._period, step)
        missed = max(0, math.ceil((position - slack - self._last) / self._period) - 1)
        if missed >= min(len(self._seen), 2):
            return strays, 0.0
        upcoming = self._last + (missed + 1) * self._period
        ahead = max(0, math.ceil((end - upcoming) / self._period))
        due = self._seconds if ahead and position >= upcoming - slack else 0.0
        return strays + ahead * self._seconds, due

    def _slack(self, period: float, step: float) -> float:
        return min(max(period * _SLACK, step, self._width), period / 3)

    def _find_rhythm(self) -> None:
        """Split the pauses into those that keep a period, and strays."""
        positions = [position for position, _ in self._seen]
        gaps = sorted(later - earlier for earlier, later in pairwise(positions))
        period = gaps[len(gaps) // 2] if gaps else self._guess
        slack = self._slack(period, 0)
        regular = [
            pause
            for pause in self._seen
            if not gaps or any(abs(abs(pause[0] - other) - period) <= slack for other in positions)
        ]
        # Any two pauses are one gap apart, so two must also keep step with the start.
        by_chance = len(gaps) == 1 and period and abs(math.remainder(positions[0], period)) > slack
        in_step = sum(abs(gap - period) <= slack for gap in gaps)
        if not period or by_chance or (gaps and in_step * 2 <= len(gaps)):
            regular = []
        strays = [pause[1] for pause in self._seen if pause not in regular]
        self._stray_seconds = _total(strays) if len(strays) > 1 else 0.0
        self._period = period if regular else 0.0
        self._last = regular[-1][0] if regular else 0.0
        self._seconds = _total([seconds for _, seconds in regular]) / max(1, len(regular))

    def save(self) -> dict[str, Any]:
        seen = [list(pause) for pause in self._seen]
        return {"origin": self._origin, "guess": self._guess, "width": self._width, "seen": seen}

    def load(self, saved: dict[str, Any]) -> None:
        self._origin, self._guess, self._width = (
            checks.number(key, saved[key]) for key in ("origin", "guess", "width")
        )
        self._seen = [(at, seconds) for at, seconds in checks.rows("seen", saved["seen"], 2)]
        self._find_rhythm()


def _total(seconds: list[float]) -> float:
    """The sum, with one freak cut down to twice the next longest."""
    if len(seconds) < 2:
        return sum(seconds)
    *others, longest = sorted(seconds)
    return sum(others) + min(longest, 2 * others[-1])

"""Remember a run's pauses, such as validation or checkpoints, and predict those to come.

Pauses that keep a period are expected again at that period, and other pauses are spread evenly
over the rest of the run. In both cases the future gets no more pause for each step than the past
had, so a wrong guess here cannot make the ETA much longer than the plain mean's. The plain mean
is the elapsed time for each step so far, times the steps that remain.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from .._util import checks
from .curve import Point, load_points

_MOST_PAUSES = 24
_SLACK = 0.05  # A pause may miss its place by this share of the period.


class Pauses:
    """The pauses along one axis. Positions are all in steps, or all in epochs."""

    def __init__(self, origin: float) -> None:
        self._origin = origin  # The run has been watched from this position on.
        self._seen: list[Point] = []  # Each of the latest pauses is a position and its seconds.
        self._earlier = 0.0  # These are the seconds of the pauses before those.
        self._guess = self._width = 0.0
        self._period = self._last = self._seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._seen)

    def add(self, position: float, width: float, seconds: float, guess: float) -> None:
        """Record a pause that lay somewhere within `width` of `position`.

        `guess` is the period to assume while this is the only pause, or 0 for an accident.
        """
        self._seen.append((position, seconds))
        self._guess, self._width = guess, width
        if len(self._seen) > _MOST_PAUSES:
            self._earlier += self._seen.pop(0)[1]
        self._summarize()

    def forecast(self, position: float, end: float, step: float) -> tuple[float, float]:
        """Return the seconds of pause before `end`, and how many are due in the next `step`."""
        period, watched = self._period, position - self._origin
        if not period:
            recur = len(self._seen) > 1 and watched > 0
            return (self._seconds * (end - position) / watched if recur else 0.0), 0.0
        slack = self._slack(period, step)
        missed = max(0, math.ceil((position - slack - self._last) / period) - 1)
        if missed and len(self._seen) == 1:  # The guess was wrong.
            return 0.0, 0.0
        # Periods that passed without a pause count too, so a rhythm that stops fades away.
        periods = max(1, math.ceil((self._last - self._origin - slack) / period)) + missed
        each, upcoming = self._seconds / periods, self._last + (missed + 1) * period
        ahead = max(0, math.ceil((end - upcoming) / period))
        return ahead * each, each if ahead and position >= upcoming - slack else 0.0

    def seconds_at(self, place: float, position: float) -> float:
        """Return the seconds of the pause that is expected at `place`, seen from `position`."""
        before, after = (self.forecast(position, place + shift, 0)[0] for shift in (-1e-6, 1e-6))
        return after - before if self._period else 0.0

    def longest_repeated(self) -> float:
        """Return the length that two of the latest pauses have reached."""
        return sorted([0.0, 0.0, *(seconds for _, seconds in self._seen)])[-2]

    def _slack(self, period: float, step: float) -> float:
        return min(max(period * _SLACK, step, self._width), period / 3)

    def _summarize(self) -> None:
        """Find the pauses' total, their period if most gaps agree, and the last that kept it."""
        positions = [position for position, _ in self._seen]
        *others, longest = sorted(seconds for _, seconds in self._seen)
        if others and longest > 2 * others[-1]:  # A pause that dwarfs the rest was an accident.
            longest = others[-1]
        self._seconds = self._earlier + sum(others) + longest
        self._period, self._last = self._guess, positions[-1]
        if gaps := sorted(later - earlier for earlier, later in pairwise(positions)):
            period = gaps[len(gaps) // 2]
            slack = self._slack(period, 0)
            agreeing = sum(abs(gap - period) <= slack for gap in gaps)
            self._period = period if 2 * agreeing > len(gaps) else 0.0
            on_time = (a for a in positions for b in positions if abs(a - b - period) <= slack)
            self._last = max(on_time, default=0)

    def save(self) -> dict[str, Any]:
        seen = [list(pause) for pause in self._seen]
        figures = {"origin": self._origin, "guess": self._guess, "width": self._width}
        return {**figures, "seen": seen, "earlier": self._earlier}

    def load(self, saved: dict[str, Any]) -> None:
        self._origin, self._guess, self._width = (
            checks.number(key, saved[key]) for key in ("origin", "guess", "width")
        )
        self._earlier = checks.number("earlier", saved.get("earlier", 0))  # It came in version 4.
        self._seen = load_points("seen", saved["seen"])
        if self._seen:
            self._summarize()

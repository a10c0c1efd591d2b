"""Predict how long steps will take when no pause interrupts them.

The prediction starts from the mean pace of the whole run, which is hard to beat, and leaves it
only as far as the evidence for a change is strong. A pace is a number of seconds for each step.
"""

from __future__ import annotations

from itertools import pairwise

from .._util import checks
from .curve import Point, load_points, seconds_at

_MOST_POINTS = 256
_BLOCKS = 32
_FEWEST_SAMPLES = 4  # A shorter stretch says nothing by itself.
_REACH = 4  # A stretch counts in full for a future of up to this many times its length.
_SLOWEST = 2.5  # The predicted pace is at most this many times the mean.


class Pace:
    """The working seconds against the steps, in a bounded number of evenly spaced points."""

    def __init__(self) -> None:
        self._points: list[Point] = [(0, 0.0)]

    @property
    def steps(self) -> float:
        return self._points[-1][0]

    @property
    def seconds(self) -> float:
        return self._points[-1][1]

    def add(self, steps: float, seconds: float) -> None:
        points = self._points
        done, spent = points[-1]
        if len(points) > 1 and done - points[-2][0] < done / _MOST_POINTS:
            points[-1] = done + steps, spent + seconds
        else:
            points.append((done + steps, spent + seconds))
        if len(points) > _MOST_POINTS:
            self._thin()

    def forecast(self, remaining: float, sample: float) -> float:
        """Return the seconds for `remaining` more steps. `sample` is the steps in one sample."""
        total, mean = self.steps, self.seconds / self.steps
        size = min(max(sample, total / _BLOCKS), total)
        edges = [self._seconds_before(back * size) for back in range(int(total / size) + 1)]
        blocks = [(later - earlier) / size for later, earlier in pairwise(edges)]
        # The noise is how much neighbouring blocks differ. Doubling it errs toward the mean.
        noise = 2 * sum(_difference(*pair) for pair in pairwise(blocks)) / max(1, len(blocks) - 1)

        # The first candidate is the median block, which a disturbance does not move. The others
        # are ever shorter recent stretches, each with the number of its lengths still to come.
        candidates, stretch = [(_median(blocks), 1.0)], total
        while (stretch := stretch * 2 / 3) >= max(size, _FEWEST_SAMPLES * sample):
            candidates.append((self._recent_pace(stretch), remaining / stretch))

        pace = mean
        latest = self._recent_pace(min(max(2 * size, _FEWEST_SAMPLES * sample), total))
        for candidate, ahead in candidates:
            # A candidate pulls no further than the latest steps, since its change may be over.
            target = _median([pace, candidate, latest])
            # It pulls hard if it stands out from the noise and is long beside what remains.
            if signal := _difference(target, pace) ** 2:
                weight = signal / (signal + noise**2 * ahead) * _REACH / max(ahead, _REACH)
                pace += (target - pace) * weight
        # A slowdown may pass at any moment, so the ETA must not leap far above the mean's.
        return min(pace, _SLOWEST * mean) * remaining

    def seconds_in_steps_under(self, pace: float) -> float:
        """Return the working seconds that went to steps faster than `pace`."""
        parts = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(self._points.copy())]
        return sum(seconds for steps, seconds in parts if seconds < steps * pace)

    def _recent_pace(self, steps: float) -> float:
        return (self.seconds - self._seconds_before(steps)) / steps

    def _seconds_before(self, steps: float) -> float:
        """Return the working seconds that had passed `steps` steps ago."""
        return seconds_at(self._points, self.steps - steps)

    def _thin(self) -> None:
        spacing = 2 * self.steps / _MOST_POINTS
        kept = self._points[:1]
        for point in self._points[1:-1]:
            if point[0] - kept[-1][0] >= spacing:
                kept.append(point)
        self._points = [*kept, self._points[-1]]

    def save(self) -> list[list[float]]:
        return [list(point) for point in self._points]

    def load(self, saved: object) -> None:
        points = load_points("pace", saved)
        if points[:1] != [(0, 0)] or points != sorted(points):
            raise ValueError(checks.wrong("pace", "a list of points rising from [0, 0]", saved))
        self._points = points


def _difference(one: float, other: float) -> float:
    """Return the difference between two paces as a share of their mean."""
    return 2 * abs(one - other) / (one + other) if one + other > 0 else 0.0


def _median(values: list[float]) -> float:
    """Return the upper median. Importing `statistics` for this would delay the first bar."""
    return sorted(values)[len(values) // 2]

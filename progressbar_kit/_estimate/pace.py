"""How long steps take when nothing interrupts them: the first part of the ETA."""

from __future__ import annotations

from bisect import bisect_left
from itertools import pairwise

from .. import _checks as checks

_MOST_POINTS = 256
_BLOCKS = 32
_FEWEST_SAMPLES = 4  # in a stretch that is to say anything by itself
_NOISE_WEIGHT = 1.25
_REACH = 16  # a stretch speaks for at most this many times its length
_SHAPE_PARTS = 8
_SHAPE_EPOCHS = 4


class Pace:
    """A curve of working seconds against steps, thinned to a bounded number of points."""

    def __init__(self) -> None:
        self._points: list[tuple[float, float]] = [(0, 0.0)]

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

    def forecast(self, remaining: float, epoch_length: float | None, sample: float) -> float:
        """The seconds that the next `remaining` steps will take. A `sample` has that many steps."""
        if remaining <= 0:
            return 0.0
        if epoch_length and sample <= epoch_length <= self.steps and self._has_shape(epoch_length):
            pace = self._pace(remaining, epoch_length, 1)
            return pace * self._weigh_by_shape(remaining, epoch_length)
        return self._pace(remaining, min(sample, self.steps), _FEWEST_SAMPLES) * remaining

    def _pace(self, remaining: float, unit: float, fewest: int) -> float:
        """Seconds a step, from stretches of at least `fewest` times `unit` steps.

        Start from the mean of the whole run, then look at ever shorter recent stretches. Each
        pulls the estimate its way as far as its difference stands out from the run's noise,
        and a short stretch says little about a long future.
        """
        units = max(1, int(self.steps / unit))
        block = max(1, units // _BLOCKS)
        blocks = self._recent_parts(block * unit, units // block)
        changes = [_difference(*pair) for pair in pairwise(blocks)]
        noise = _NOISE_WEIGHT * sum(changes) / len(changes) if changes else 0.0
        pace = self._recent_pace(units * unit)
        while (units := units * 2 // 3) >= max(block, fewest):
            recent, ahead = self._recent_pace(units * unit), remaining / (units * unit)
            if signal := _difference(recent, pace) ** 2:
                belief = signal / (signal + noise**2 * ahead) * _REACH / max(ahead, _REACH)
                pace += (recent - pace) * belief
        return pace

    def _weigh_by_shape(self, remaining: float, length: float) -> float:
        """`remaining` in average steps: the odd part of an epoch may be a slow or a fast one."""
        part = remaining % length
        epochs = min(int(self.steps / length), _SHAPE_EPOCHS)
        starts = [self.steps - back * length for back in range(1, epochs + 1)]
        before = sum(self._at(start + part) - self._at(start) for start in starts) / epochs
        pace = self._recent_pace(epochs * length)
        return remaining - part + before / pace if pace else remaining

    def _has_shape(self, length: float) -> bool:
        """Is a stretch more like the same one an epoch ago than like the one just before it?"""
        size = length / _SHAPE_PARTS
        known = min(2 * _SHAPE_PARTS, int(self.steps / size))
        parts = self._recent_parts(size, known)
        compared = range(known - _SHAPE_PARTS)
        if len(compared) < _SHAPE_PARTS // 2:
            return True  # too early to tell, and a whole epoch is the safer guide
        by_epoch = sum(abs(parts[i] - parts[i + _SHAPE_PARTS]) for i in compared)
        return by_epoch < sum(abs(parts[i] - parts[i + 1]) for i in compared)

    def _recent_parts(self, size: float, how_many: int) -> list[float]:
        """The seconds of the latest stretches of `size` steps, newest first."""
        edges = [self._at(self.steps - back * size) for back in range(how_many + 1)]
        return [later - earlier for later, earlier in pairwise(edges)]

    def _recent_pace(self, steps: float) -> float:
        return (self.seconds - self._at(self.steps - steps)) / steps

    def _at(self, steps: float) -> float:
        after = min(bisect_left(self._points, (steps,), 1), len(self._points) - 1)
        (steps_0, seconds_0), (steps_1, seconds_1) = self._points[after - 1 : after + 1]
        if steps_1 == steps_0:
            return seconds_1
        return seconds_0 + (seconds_1 - seconds_0) * (steps - steps_0) / (steps_1 - steps_0)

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
        points = checks.rows("pace", saved, 2)
        if points[:1] != [(0, 0)] or points != sorted(points):
            raise ValueError(checks.wrong("pace", "a list of points rising from [0, 0]", saved))
        self._points = [(steps, seconds) for steps, seconds in points]


def _difference(one: float, other: float) -> float:
    return 2 * abs(one - other) / (one + other) if one + other > 0 else 0.0

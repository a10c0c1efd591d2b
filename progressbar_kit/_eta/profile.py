"""Record how a whole run went, pauses included, so that the next run of its job can use it."""

from __future__ import annotations

import math

from .curve import Point, seconds_at

MOST_POINTS = 600
_THINNED_TO = 400


class Profile:
    """A bounded list of (count, seconds) points."""

    def __init__(self, points: list[Point], epoch_length: float | None = None) -> None:
        self.points, self.epoch_length = points, epoch_length

    @property
    def start(self) -> Point:
        return self.points[0]

    @property
    def end(self) -> Point:
        return self.points[-1]

    def add(self, count: float, seconds: float) -> None:
        if count > self.end[0]:
            self.points.append((count, seconds))
            if len(self.points) > MOST_POINTS:
                self.points = _thinned(self.points)

    def at(self, count: float) -> float:
        """Return the seconds to reach `count`. Past the end, use the pace of the later half."""
        last, took = self.end
        if count > last:
            half = last / 2
            if self.epoch_length and last >= 2 * self.epoch_length:
                half -= half % self.epoch_length
            return took + (count - last) * (took - self.at(last - half)) / half
        return seconds_at(self.points, count)

    def for_epochs_of(self, length: float | None) -> Profile:
        """Rescale the counts, since with another batch size things happen at the same epochs."""
        if not length or not self.epoch_length or length == self.epoch_length:
            return self
        scale = length / self.epoch_length
        return Profile([(count * scale, seconds) for count, seconds in self.points], length)


def joined(*stretches: list[Point]) -> list[Point]:
    """Join stretches of points, so that each begins at the time when the one before it ended."""
    points: list[Point] = [(0, 0.0)]
    for stretch in filter(None, stretches):
        shift = points[-1][1] - stretch[0][1]
        points += [(count, at + shift) for count, at in stretch if count > points[-1][0]]
    return _thinned(points) if len(points) > MOST_POINTS else points


def _thinned(points: list[Point]) -> list[Point]:
    """Drop the points nearest to the line between their neighbours, so that pauses stay sharp."""
    kept = points.copy()

    def distance(index: int) -> float:
        if not 1 < index < len(kept) - 1:  # The warm-up and the end stay.
            return math.inf
        (x0, y0), (x, y), (x1, y1) = kept[index - 1 : index + 2]
        return abs(y0 + (y1 - y0) * (x - x0) / (x1 - x0) - y)

    distances = list(map(distance, range(len(kept))))
    while len(kept) > _THINNED_TO:
        index = distances.index(min(distances))
        del kept[index], distances[index]
        distances[index - 1 : index + 1] = distance(index - 1), distance(index)
    return kept

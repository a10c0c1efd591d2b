"""How a whole run went: seconds against the count, pauses and all, in a bounded list of points."""

from __future__ import annotations

import heapq
from bisect import bisect_left

MOST_POINTS = 600
_THINNED_TO = 400

Point = tuple[float, float]  # count, seconds


class Profile:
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
        """The seconds to reach `count`. Past its end, at the mean pace of its later half."""
        points, (last, took) = self.points, self.end
        if count > last:
            half = last / 2
            if self.epoch_length and last >= 2 * self.epoch_length:
                half -= half % self.epoch_length
            return took + (count - last) * (took - self.at(last - half)) / half
        after = bisect_left(points, (count,), 1)
        (count_0, seconds_0), (count_1, seconds_1) = points[after - 1], points[after]
        return seconds_0 + (seconds_1 - seconds_0) * (count - count_0) / (count_1 - count_0)

    def for_epochs_of(self, length: float | None) -> Profile:
        """With another batch size, the same things happen at the same epochs."""
        if not length or not self.epoch_length or length == self.epoch_length:
            return self
        scale = length / self.epoch_length
        return Profile([(count * scale, seconds) for count, seconds in self.points], length)


def joined(*stretches: list[Point]) -> list[Point]:
    """Each goes on in time from where the one before it ended."""
    points: list[Point] = [(0, 0.0)]
    for stretch in filter(None, stretches):
        shift = points[-1][1] - stretch[0][1]
        points += [(count, at + shift) for count, at in stretch if count > points[-1][0]]
    return _thinned(points) if len(points) > MOST_POINTS else points


def _thinned(points: list[Point]) -> list[Point]:
    """Drop the points that lie nearest to the line between their neighbours. Corners stay."""
    last = len(points) - 1
    before, after = list(range(-1, last)), list(range(1, last + 2))

    def entry(index: int) -> tuple[float, int, int, int]:
        left, right = before[index], after[index]
        (x0, y0), (x, y), (x1, y1) = points[left], points[index], points[right]
        return abs(y0 + (y1 - y0) * (x - x0) / (x1 - x0) - y), index, left, right

    waiting, dropped = sorted(map(entry, range(2, last))), set[int]()  # the first sample stays
    while len(points) - len(dropped) > _THINNED_TO:
        _, index, left, right = heapq.heappop(waiting)
        if index not in dropped and (left, right) == (before[index], after[index]):
            dropped.add(index)
            after[left], before[right] = right, left
            for neighbour in (left, right):
                if 1 < neighbour < last:
                    heapq.heappush(waiting, entry(neighbour))
    return [point for index, point in enumerate(points) if index not in dropped]

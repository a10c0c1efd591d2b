"""Read and load the lists of points in which the other modules here keep a run's history."""

from __future__ import annotations

from bisect import bisect_left

from .._util import checks

Point = tuple[float, float]
_MOST_SAVED = 1000  # No release has saved a list that is nearly this long.


def seconds_at(points: list[Point], count: float) -> float:
    """Interpolate the seconds at `count` between (count, seconds) points in rising order."""
    after = min(bisect_left(points, (count,), 1), len(points) - 1)
    (count_0, seconds_0), (count_1, seconds_1) = points[after - 1 : after + 1]
    if count_1 == count_0:
        return seconds_1
    return seconds_0 + (seconds_1 - seconds_0) * (count - count_0) / (count_1 - count_0)


def load_points(name: str, saved: object) -> list[Point]:
    """Check a saved list of pairs of numbers. A huge list is refused before it is read."""
    if isinstance(saved, (list, tuple)) and len(saved) > _MOST_SAVED:
        raise ValueError(f"{name} must have at most {_MOST_SAVED} points, not {len(saved)}")
    return [(first, second) for first, second in checks.rows(name, saved, 2)]

"""Measure the speed that is shown, over the last ten seconds. The ETA does not use this speed."""

from __future__ import annotations

from .._util import checks
from .curve import load_points

WINDOW_SECONDS = 10.0
_SPACING_SECONDS = WINDOW_SECONDS / 40
_INSTANT = 0.001
_FEWEST_POINTS = 4  # Steps that are longer than the window must still give a speed.


class SpeedWindow:
    """Recent (time, count) points. Each statement leaves them valid, in case of an interrupt."""

    def __init__(self, now: float, count: float) -> None:
        self._points = [(now, count)]

    def add(self, now: float, count: float) -> None:
        points = self._points
        # What is counted in no time says nothing about speed.
        if now - points[0][0] < _INSTANT or (now, count) < points[-1]:
            points[:] = [(now, count)]
        elif len(points) > 1 and points[-1][0] - points[-2][0] < _SPACING_SECONDS:
            points[-1] = now, count
        else:
            points.append((now, count))
        while len(points) > _FEWEST_POINTS and now - points[0][0] > WINDOW_SECONDS:
            del points[0]

    def speed(self, now: float) -> float | None:
        points = self._points.copy()  # Another thread may be adding one.
        (start, first), (end, last) = points[0], points[-1]
        if end <= start or last <= first:
            return None
        # Waiting for the next step is normal. Waiting much longer lowers the speed.
        usual_wait = (end - start) / max(1, len(points) - 1)
        return (last - first) / (max(end, now - 2 * usual_wait) - start)

    def save(self) -> list[list[float]]:
        return [list(point) for point in self._points]

    def load(self, saved: object) -> None:
        points = load_points("speed", saved)
        if not points or points != sorted(points):
            raise ValueError(checks.wrong("speed", "a list of points in order", saved))
        self._points = points

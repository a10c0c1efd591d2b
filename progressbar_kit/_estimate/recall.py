"""The ETA from an earlier run of the same job, at today's speed. See docs/eta.rst."""

from __future__ import annotations

from itertools import pairwise

from .pace import Pace
from .profile import Point, Profile, joined

_BLOCKS = 32
_TOLERANCE = 0.002  # of the whole run: a misfit below this is no evidence
_PRIOR = 0.0002  # of the whole run: so much is taken to have gone as it did before


class Recall:
    """Records today's run, and holds it against the `earlier` one."""

    def __init__(self, earlier: Profile | None, count: float, now: float) -> None:
        self._earlier = earlier
        self.restart(count, now)

    def restart(self, count: float, now: float) -> None:
        self.today = Profile([(count, now)])
        self._step: float = 1  # the largest lately

    @property
    def epoch_length(self) -> float | None:
        return self._earlier.epoch_length if self._earlier else None

    def add(self, now: float, count: float, epoch_length: float | None) -> None:
        if now == self.today.start[1]:  # counted in no time
            self.restart(count, now)
        self._step = max(count - self.today.end[0], self._step / 2)
        self.today.add(count, now)
        self.today.epoch_length = epoch_length
        self._earlier = self._earlier and self._earlier.for_epochs_of(epoch_length)

    def time_left(
        self, now: float, remaining: float, epoch_length: float | None, own: float | None
    ) -> float | None:
        """`own` is the estimate from today's run alone."""
        if self._earlier is None:
            return own
        earlier, (count, moved_at) = self._earlier.for_epochs_of(epoch_length), self.today.end
        here, end = earlier.at(count), earlier.at(count + remaining)
        if end <= here or (own is not None and count >= earlier.end[0]):
            return own
        scale, trust = self._compare(earlier, end - here, end)
        waited, due = now - moved_at, self._next_wait(earlier) * scale
        left = (end - here) * scale
        left += max(0, waited - 2 * due) - min(waited, due, left / 2)
        return left if own is None else trust * left + (1 - trust) * own

    def to_remember(self) -> Profile | None:
        """Today's run, and what is still believed of the earlier one before and after it."""
        today = Profile(self.today.points.copy(), self.today.epoch_length)
        if len(today.points) < 2 or today.end[1] <= today.start[1]:
            return None
        (first, began), (last, ended) = today.start, today.end
        head: list[Point] = [(0, 0.0), (first, first * (ended - began) / (last - first))]
        tail: list[Point] = []
        if earlier := self._earlier:
            scale, trust = self._compare(earlier, earlier.end[1], earlier.end[1])
            if trust > 0.5:
                head = [(at, seconds * scale) for at, seconds in earlier.points if at < first]
                head.append((first, earlier.at(first) * scale))
                tail = [(at, seconds * scale) for at, seconds in earlier.points if at > last]
                tail.insert(0, (last, earlier.at(last) * scale))
        return Profile(joined(head, today.points, tail), today.epoch_length or self.epoch_length)

    def _next_wait(self, earlier: Profile) -> float:
        count = self.today.end[0]
        return earlier.at(count + self._step) - earlier.at(count)

    def _compare(self, earlier: Profile, ahead: float, whole: float) -> tuple[float, float]:
        """Today's seconds for each earlier one, and how far the earlier run is to be trusted."""
        today = self.today
        if len(today.points) < 3:
            return 1.0, 1.0
        first, last = today.points[1][0], today.end[0]  # the first sample is warm-up
        blocks = min(_BLOCKS, len(today.points) - 2)
        edges = [first + (last - first) * index / blocks for index in range(blocks)] + [last]
        times = [(earlier.at(count), today.at(count)) for count in edges]
        parts = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(times)]
        then, now = times[-1][0] - times[0][0], times[-1][1] - times[0][1]
        if then <= 0 or now <= 0:
            return 1.0, 0.0
        pace = Pace()
        pace.add(whole * _PRIOR, whole * _PRIOR)
        for part in parts:
            pace.add(*part)
        scale = pace.forecast(ahead, then / blocks) / ahead
        misfit = sum(abs(took - did * now / then) for did, took in parts)
        unevenness = sum(abs(took - now / blocks) for _, took in parts)
        # A memory that fits today no better than an even pace would is of no use.
        allowed = unevenness / 2 + whole * now / then * _TOLERANCE
        return scale, 1 / (1 + (misfit / allowed) ** 4)

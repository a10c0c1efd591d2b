"""Estimate the time left from an earlier run of the same job, scaled to today's speed.

The earlier run already shows the pauses and the changes of pace that are still to come. It may
also be of another job, so its estimate gives way to today's own when the two runs do not match.
"""

from __future__ import annotations

from itertools import pairwise

from .curve import Point
from .profile import Profile, joined

_BLOCKS = 32
# Where two runs differ by more than this factor, one of them froze or passed over cached items.
_LARGEST_SCALE = 30
_TOLERANCE = 0.003  # A misfit below this share of the whole run is no evidence.


class Recall:
    """Records today's run, and compares it with the `earlier` one."""

    def __init__(self, earlier: Profile | None, count: float, now: float) -> None:
        self._earlier = earlier
        self.restart(count, now)

    def restart(self, count: float, now: float) -> None:
        self.today = Profile([(count, now)])
        self._step: float = 1  # This is the largest recent step.

    @property
    def epoch_length(self) -> float | None:
        return self._earlier.epoch_length if self._earlier else None

    def add(self, now: float, count: float, epoch_length: float | None) -> None:
        if now == self.today.start[1]:  # What is counted in no time was skipped.
            self.restart(count, now)
        self._step = max(count - self.today.end[0], self._step / 2)
        self.today.add(count, now)
        self.today.epoch_length = epoch_length
        self._earlier = self._earlier and self._earlier.for_epochs_of(epoch_length)

    def add_last_pause(self, now: float) -> None:
        """Record the time since the last step. Like any pause, it shows in a step that follows."""
        count = self.today.end[0]
        if len(self.today.points) > 1:
            self.today.add(count + 1, now + self.today.at(count) - self.today.at(count - 1))

    def pause_after(self, count: float) -> float:
        """Return the seconds for which the earlier run paused after `count` steps."""
        if (earlier := self._earlier) is None or count + 1 > earlier.end[0]:
            return 0.0
        return max(0.0, earlier.at(count + 1) - 2 * earlier.at(count) + earlier.at(count - 1))

    def time_left(
        self, now: float, remaining: float, epoch_length: float | None, own: float | None
    ) -> float | None:
        """Blend the earlier run's estimate with `own`, the estimate from today's run alone."""
        if self._earlier is None:
            return own
        earlier, (count, moved_at) = self._earlier.for_epochs_of(epoch_length), self.today.end
        here, end = earlier.at(count), earlier.at(count + remaining)
        if end <= here or (own is not None and count >= earlier.end[0]):
            return own
        scale, trust = self._compare(earlier, end)
        left, due = (end - here) * scale, (earlier.at(count + self._step) - here) * scale
        left -= min(now - moved_at, due, left / 2)  # The ETA counts down through the next step.
        return left if own is None else trust * left + (1 - trust) * own

    def to_remember(self) -> Profile | None:
        """Return today's run, with the earlier run's parts before and after it if they fit."""
        today = Profile(self.today.points.copy(), self.today.epoch_length)
        if len(today.points) < 2 or today.end[1] <= today.start[1]:
            return None
        (first, began), (last, ended) = today.start, today.end
        head: list[Point] = [(0, 0.0), (first, first * (ended - began) / (last - first))]
        tail: list[Point] = []
        if earlier := self._earlier:
            scale, trust = self._compare(earlier, earlier.end[1])
            if trust > 0.5:
                head = [(at, seconds * scale) for at, seconds in earlier.points if at < first]
                head.append((first, earlier.at(first) * scale))
                tail = [(at, seconds * scale) for at, seconds in earlier.points if at > last]
                tail.insert(0, (last, earlier.at(last) * scale))
        return Profile(joined(head, today.points, tail), today.epoch_length or self.epoch_length)

    def _compare(self, earlier: Profile, whole: float) -> tuple[float, float]:
        """Return today's seconds for each earlier second, and our trust in the earlier run.

        The trust is from 0 to 1. `whole` is how long the whole run took at the earlier speed.
        """
        today = self.today
        if len(today.points) < 3:
            return 1.0, 1.0
        first, last = today.points[1][0], today.end[0]  # The first sample is warm-up.
        blocks = min(_BLOCKS, len(today.points) - 2)
        edges = [first + (last - first) * index / blocks for index in range(blocks)] + [last]
        times = [(earlier.at(count), today.at(count)) for count in edges]
        parts = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(times)]
        parts = [part for part in parts if max(part) <= min(part) * _LARGEST_SCALE]
        if 2 * len(parts) <= blocks:  # The runs have little in common so far.
            return 1.0, 0.0
        if blocks == _BLOCKS:  # Leave out the block that fell furthest behind, as in a freeze.
            parts.remove(max(parts, key=lambda part: part[1] / (part[0] or 1)))
        then, now = map(sum, zip(*parts, strict=True))
        if then <= 0 or now <= 0:
            return 1.0, 0.0
        misfit = sum(abs(took - did * now / then) for did, took in parts)
        unevenness = sum(abs(took - now / len(parts)) for _, took in parts)
        # A memory that fits today no better than an even pace would is of no use.
        allowed = unevenness / 2 + whole * now / then * _TOLERANCE
        return now / then, 1 / (1 + (misfit / allowed) ** 4)

"""Join the results of a pool, which come in bursts, into samples of a whole round each.

Workers that begin together also finish together. The wait before such a burst is then the work of
all its steps, and the time between two of them says nothing. Taken one by one, they would look
like a warm-up, a very quick pace, and stalls.

A *round* runs from the end of one wait to the end of the next, and has the steps of one burst. The
first round shows itself when the wait at the start of the run comes again, with only quick steps
between the two.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._util import checks

_SHORTEST_WAIT = 0.25  # A steady loop's count may be read this seldom.
_SKIP_FACTOR = 30  # All the cached items together take this much less time than a wait.
_SLOW_FACTOR = 2  # A wait is at least this many times as long as a step of the burst before it.
_FIRST_ROUNDS = 4  # After these, it is settled whether the run has bursts.
_SHORTEST_ROUND = 0.85  # Rounds differ a little, so one may end at this share of the first.


class Reading(NamedTuple):
    time: float
    work: float


class Bursts:
    """Decides at which readings of the clock a sample ends. Without bursts, one ends at each."""

    def __init__(self, now: float, work: float) -> None:
        self._latest = self.sample_end = Reading(now, work)
        # This is the wait that may turn out to have come before a first burst. `_wait_end` has the
        # time at which it ended, but the work from before it.
        self._wait_end, self._wait = Reading(now, work), 0.0
        self._work_after_wait = work
        self._rounds: float = 0  # This many have ended. It is 0 in a run without bursts.
        self._steps = self._seconds = 0.0  # These are the first round's.
        self.waiting_share = 0.0  # The wait took this share of the latest round.

    def add(self, now: float, work: float, begins_epoch: bool) -> Reading | None:
        """Move `sample_end` to this reading, unless it lies within a round.

        If the samples so far were misjudged, return the reading from which to learn afresh.
        """
        before, self._latest = self._latest, Reading(now, work)
        wait, restart = now - before.time, None
        if not begins_epoch and self._is_second_wait(before):  # Validation is a pause.
            restart = self.sample_end = self._wait_end
            self._rounds, self._steps = 1, before.work - restart.work
            self._seconds = now - restart.time
        elif self._is_rest_of_second_burst(before):
            self._rounds, self.sample_end = 2, self._wait_end
            self.waiting_share = 1.0
            restart = Reading(before.time - self._seconds, self._wait_end.work - self._steps)
        elif not begins_epoch and self._is_first_wait(before):
            if not self._rounds:  # The wait before this one may have ended with a whole burst.
                follows = self._wait and before.time == self._wait_end.time
                self._steps = before.work - self._wait_end.work if follows else 0
                self._seconds = wait
            self._wait_end, self._wait = Reading(now, before.work), wait
            self._work_after_wait = work
        seconds, steps = now - self.sample_end.time, before.work - self.sample_end.work
        is_over = seconds >= _SHORTEST_ROUND * self._seconds or steps >= 2 * self._steps
        is_alike = seconds > self._seconds / 2 and steps > self._steps / 4
        if 0 < self._rounds <= _FIRST_ROUNDS and is_over and not is_alike:
            self._rounds, restart = 0, before  # It was only a warm-up, or cached items.
        if not self._rounds:
            self.sample_end, self.waiting_share = self._latest, 0.0
        elif is_over:
            self._rounds += 1
            self.sample_end = Reading(now, before.work)
            self.waiting_share = wait / seconds if wait > 0 else 0.0
        return restart

    def steps_to_wait_for(self, remaining: float) -> float:
        """Return how many steps from `sample_end` on take time, if `remaining` are not counted."""
        steps = remaining + self._latest.work - self.sample_end.work
        if not self._rounds:
            return steps
        # The last burst ends the run, and no wait follows it.
        return steps - self.waiting_share * (steps % self._steps or self._steps)

    def expected_wait(self) -> float:
        """Return the first wait, while the steps since then may still be a burst, or else 0."""
        return self._wait if self._latest.time - self._wait_end.time < self._wait else 0.0

    def _is_first_wait(self, before: Reading) -> bool:
        """No steady work comes before a pool's first wait, but only a burst or cached items."""
        wait, steps_took = self._latest.time - before.time, before.time - self._wait_end.time
        if wait < _SHORTEST_WAIT:
            return False
        if self._wait and not steps_took:  # A whole burst may have come in one reading.
            return wait > max(self._wait / 2, before.time / (_FIRST_ROUNDS + 2))
        is_no_work = steps_took < max(self._wait / 2, wait / _SKIP_FACTOR)
        return is_no_work and wait > 1.5 * before.time

    def _is_second_wait(self, before: Reading) -> bool:
        wait, ended = self._latest.time - before.time, self._latest.work - before.work
        burst = max(0.0, before.time - self._wait_end.time)
        steps = before.work - self._work_after_wait
        is_slow = steps > 0 and wait > _SLOW_FACTOR * burst * min(ended / steps, 2)
        # The first wait includes the start of the workers, so it may be far longer. Then only a
        # sharp burst is evidence.
        is_alike = burst < self._wait and math.sqrt(burst * self._wait) / 2 < wait < 2 * self._wait
        # What passed for a round may have been a gap within the first burst.
        is_slow = is_slow and wait >= _SHORTEST_WAIT
        return is_slow and is_alike and (not self._rounds or wait > 2 * self._seconds)

    def _is_rest_of_second_burst(self, before: Reading) -> bool:
        """The display reads the count only at its ticks, so a burst may or may not be split."""
        is_quick = (self._latest.time - before.time) * 2 * _SLOW_FACTOR < self._wait
        follows = not self._rounds and self._steps > 1 and before.time == self._wait_end.time
        return follows and is_quick

    def save(self) -> list[float]:
        readings = *self._latest, *self.sample_end, *self._wait_end
        rounds = self._rounds, self._steps, self._seconds, self.waiting_share
        return [*readings, self._wait, self._work_after_wait, *rounds]

    def load(self, saved: object) -> None:
        (row,) = checks.rows("bursts", [saved], 12)
        self._latest, self.sample_end = Reading(*row[0:2]), Reading(*row[2:4])
        self._wait_end, self._wait, self._work_after_wait = Reading(*row[4:6]), row[6], row[7]
        self._rounds, self._steps, self._seconds, self.waiting_share = row[8:]
        checks.number("bursts", self._steps, positive=self._rounds > 0)

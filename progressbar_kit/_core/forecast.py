"""Turns the run's length, and what `_estimate` has learned of its pace, into the time left."""

from __future__ import annotations

import math

from .._eta.recall import Recall
from .._eta.timing import Timing
from .position import Position

_SECONDS_BETWEEN_FORECASTS = 0.5


class Forecast:
    """Its methods take the meter's position, timing, count and elapsed time as of one sample."""

    def __init__(self) -> None:
        self.recall: Recall | None = None  # This knows an earlier run of the job.
        self.follows_a_framework = False  # Such a run goes on after its last step, to validate.
        self.last: tuple[Position, float, float] | None = None  # It has its time, and its result.

    def eta(self, position: Position, timing: Timing, count: float, now: float) -> float | None:
        """The ETA is the dearest part of a frame, so for a moment it is only counted down."""
        if position.is_past_length(count):
            return None
        if position.fraction(count, now) == 1:
            if position.unit == "second" or count == position.start:
                return 0.0
            return max(0.0, self._pause_after(0, position, timing, count) - (now - timing.moved_at))
        if self.last:
            made_for, made_at, time_left = self.last
            age = now - made_at
            if made_for is position and 0 <= age < min(_SECONDS_BETWEEN_FORECASTS, time_left):
                return time_left - age
        left = self._time_left(position, timing, count, now)
        self.last = None if left is None else (position, now, left)
        return left

    def _time_left(
        self, position: Position, timing: Timing, count: float, now: float
    ) -> float | None:
        if (length := position.length(count)) is None:
            return None
        total, unit = length
        if unit == "second":
            return total - now
        remaining, left = position.iterations_until(total, unit, count), None
        if remaining is not None:
            left = timing.time_left(now, remaining, position.epochs(count))
        elif self.recall and self.recall.epoch_length:
            # In a generator's first epoch, only an earlier run knows how long an epoch is.
            remaining = total * self.recall.epoch_length - count
        elif position.epoch:  # The loop over epochs() counts nothing inside them.
            each = timing.epoch_began / position.epoch
            return max(0.0, (total - position.epoch) * each - min(each, now - timing.epoch_began))
        else:
            return None
        if self.recall:
            left = self.recall.time_left(now, remaining, position.epoch_length, left)
        if left is None or not math.isfinite(left):
            return None
        return max(0.0, left) + self._pause_after(remaining, position, timing, count)

    def _pause_after(
        self, remaining: float, position: Position, timing: Timing, count: float
    ) -> float:
        """Return the seconds from the last step to the end of its body, as for validation."""
        if not (position.is_in_loop or self.follows_a_framework):
            return 0.0
        epochs = position.epochs(count)
        last_epoch = epochs[1] + remaining / epochs[0] if epochs else 0
        if position.is_in_loop:  # The body runs to its end even if its epoch is cut short.
            last_epoch = math.ceil(last_epoch - 1e-6)
        seconds = timing.estimator.pause_after(remaining, epochs, last_epoch)
        return seconds or (self.recall.pause_after(count + remaining) if self.recall else 0)

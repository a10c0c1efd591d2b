"""Turns the run's length, and what `_eta` has learned of its pace, into the time left."""

from __future__ import annotations

import math

from .._eta.recall import Recall
from .._eta.timing import Timing
from .position import Position


def time_left(
    position: Position, timing: Timing, recall: Recall | None, count: float, now: float
) -> float | None:
    """Return the ETA as of one sample, or None. `recall` knows an earlier run of the job."""
    length = position.length(count)
    if length is None or position.is_past_length(count):
        return None
    total, unit = length
    if unit == "second":
        return total - now if now <= total else None
    if position.fraction(count, now) == 1:
        pause = 0 if count == position.start else _last_pause(position, timing, recall, count, 0)
        return max(0.0, pause - (now - timing.moved_at))

    remaining, left = position.iterations_until(total, unit, count), None
    if remaining is not None:
        left = timing.time_left(now, remaining, position.epochs(count))
    elif recall and recall.epoch_length:
        # In a generator's first epoch, only an earlier run knows how long an epoch is.
        remaining = total * recall.epoch_length - count
    elif timed := position.epoch - position.first_epoch:  # The epochs have no counted steps.
        each = timing.epoch_began / timed
        return max(0.0, (total - position.epoch) * each - min(each, now - timing.epoch_began))
    else:
        return None
    if recall:
        left = recall.time_left(now, remaining, position.epoch_length, left)
    if left is None or not math.isfinite(left):
        return None
    return max(0.0, left) + _last_pause(position, timing, recall, count, remaining)


def _last_pause(
    position: Position, timing: Timing, recall: Recall | None, count: float, remaining: float
) -> float:
    """Return the seconds from the run's last step to the end of its body, as for validation."""
    if not (position.is_in_epochs_body or position.follows_a_framework):
        return 0.0
    epochs = position.epochs(count)
    last_epoch = epochs[1] + remaining / epochs[0] if epochs else 0
    if position.is_in_epochs_body:  # The body runs to its end even if its epoch is cut short.
        last_epoch = math.ceil(last_epoch - 1e-6)
    seconds = timing.estimator.pause_after(remaining, epochs, last_epoch)
    return seconds or (recall.pause_after(count + remaining) if recall else 0)

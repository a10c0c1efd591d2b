"""Follow the count through time, for the speed and the ETA, and decide how often to sample it."""

from __future__ import annotations

from typing import Any

from .._util import checks
from .bursts import Bursts
from .estimator import EpochProgress, Estimator, steps_into_epoch
from .speed import SpeedWindow

# A stride is the steps that the loop takes between two readings of the clock. It lasts about this
# long, so a slower loop reads the clock at every step.
_SAMPLE_SECONDS = 0.1
_STRIDE_SHARE = 1 / 128  # A stride grows by at most this share of the steps taken.
# The display's thread notices steps that have turned slow, so a watched loop may stride further.
_WATCHED_SAMPLE_SECONDS, _WATCHED_STRIDE_SHARE = 0.5, 1
# These are numbers of updates, whatever their size.
_LONGEST_STRIDE, _LONGEST_WATCHED_STRIDE = 4096, 65536


_JUMP_FACTOR = 6  # A jump is this many times the work that would fit into the longest wait.
_INSTANT = 0.001  # A first update of many steps within so many seconds tells of earlier work.


class Timing:
    """Passes the work done to the speed window and the estimator.

    Work is the count without its jumps, so it never goes back.
    """

    def __init__(self, elapsed: float, count: float) -> None:
        self.moved_at = elapsed
        self.epoch_began = 0.0  # This is the elapsed time at which the current epoch began.
        self.moves = 0  # This is how often the count was seen to rise in this process.
        self.window = SpeedWindow(elapsed, count)
        self.estimator = Estimator(elapsed, count)
        self._bursts = Bursts(elapsed, count)
        self._work = self._untimed = count  # What was counted before says nothing about speed.
        self._untimed_seconds = 0.0
        self._undone: float = 0  # The work less the count. A jump forward makes it negative.
        self._jumped_at_move = -1  # This is the value of `moves` just after the latest jump.
        self._resumed_at: float | None = None  # This is the time of a resume, until the next step.
        self._stride: float = 1
        self._stride_from = elapsed, count

    def advance(
        self, elapsed: float, count: float, epochs: EpochProgress | None, since: float | None
    ) -> None:
        """Record a sample. With `since`, its last step ended at some time between then and now."""
        work = min(count + self._undone, checks.LARGEST)
        if (steps := work - self._work) <= 0:
            return
        if since is not None and (speed := self.window.speed(self.moved_at)):
            self.moved_at = min(elapsed, max(since, self.moved_at + 2 * steps / speed))
        else:
            self.moved_at = elapsed
        self._work = work
        self.moves += 1
        if elapsed == 0 or (elapsed < _INSTANT and self.moves == 1 < steps):
            self._untimed = self._work
        if self._resumed_at is not None:
            self.estimator.leave_out_warm_up(elapsed - self._resumed_at, steps)
            self._resumed_at = None
        begins_epoch = bool(epochs and epochs[1] >= 1 and steps_into_epoch(epochs) <= steps)
        last_end = self._bursts.sample_end
        if restart := self._bursts.add(elapsed, work, begins_epoch):
            self.window, self.estimator = SpeedWindow(*restart), Estimator(*restart)
        if self._bursts.sample_end is not last_end:
            self.window.add(*self._bursts.sample_end)
            self.estimator.add(*self._bursts.sample_end, epochs)

    def time_left(self, now: float, remaining: float, epochs: EpochProgress | None) -> float | None:
        """Return the seconds that `remaining` more steps will take, or None before any step."""
        steps = self._bursts.steps_to_wait_for(remaining)
        return self.estimator.time_left(now, steps, epochs, self._bursts.waiting_share)

    def patience(self, epochs: EpochProgress | None) -> float | None:
        """Return how long the next step may take before it is a stall, or None before any step."""
        seconds = self.estimator.patience(epochs)
        return None if seconds is None else max(seconds, 2 * self._bursts.expected_wait())

    def note_resume(self, elapsed: float) -> None:
        """Expect a first step that is slow, since the job may compile or skip data again."""
        self.moves, self._resumed_at = 0, elapsed

    def is_jump(self, elapsed: float, step: float) -> bool:
        """Say whether a count that is set `step` higher only tells of work from another time.

        The first count that is set is a jump, since we cannot know when that work began. A later
        one is a jump if it is far more than the time allows. Two in a row would be a new pace, so
        the second is never one.
        """
        if self.moves in (0, self._jumped_at_move):
            return self._jumped_at_move != self.moves
        speed, longest_wait = self.window.speed(self.moved_at), self.patience(None)
        if not (speed and longest_wait):
            return False
        return step > _JUMP_FACTOR * speed * max(longest_wait, elapsed - self.moved_at)

    def jump(self, elapsed: float, count: float) -> None:
        """Record that the count was set to `count`, forward or back, with no work done."""
        if count + self._undone > self._work:
            self.moves = self._jumped_at_move = self.moves + 1
            if self._work == self._untimed:  # Nor is the time until now part of any work.
                start = elapsed, self._work
                self.window, self.estimator = SpeedWindow(*start), Estimator(*start)
                self._bursts, self._untimed_seconds = Bursts(*start), elapsed
        self._undone, self.moved_at = self._work - count, elapsed

    def mean_speed(self, elapsed: float) -> float | None:
        work, seconds = self._work - self._untimed, elapsed - self._untimed_seconds
        return work / seconds if work > 0 and seconds > 0 else None

    def stride(self, elapsed: float, step: float, watched: bool) -> float:
        """Return how much a loop that counts `step` at a time may count between samples."""
        since, work = self._stride_from
        if elapsed > since and self._work > work:
            seconds, share = _SAMPLE_SECONDS, _STRIDE_SHARE
            speed = (self._work - work) / (elapsed - since)
            if watched and speed * seconds >= 2 * step:
                seconds, share = _WATCHED_SAMPLE_SECONDS, _WATCHED_STRIDE_SHARE
            # It shrinks at once but grows slowly, so that a burst of cached items, wherever it
            # comes in the run, does not hide the slow steps that follow it.
            self._stride = min(speed * seconds, self._stride + (self._work - work) * share)
            self._stride_from = elapsed, self._work
        longest = _LONGEST_WATCHED_STRIDE if watched else _LONGEST_STRIDE
        return min(self._stride, longest * max(1, step))

    def save(self) -> dict[str, Any]:
        return {
            "work": self._work,
            "untimed": self._untimed,
            "untimed_seconds": self._untimed_seconds,
            "undone": max(0, self._undone),
            "jumped": max(0, -self._undone),
            "moved_at": self.moved_at,
            "speed": self.window.save(),
            "eta": self.estimator.save(),
            "bursts": self._bursts.save(),
        }

    def load(self, saved: dict[str, Any]) -> Timing:
        self._work, self._untimed, self._undone, self.moved_at = (
            checks.number(key, saved[key]) for key in ("work", "untimed", "undone", "moved_at")
        )
        self._undone -= checks.number("jumped", saved["jumped"])
        self._untimed_seconds = checks.number("untimed_seconds", saved["untimed_seconds"])
        self._stride_from = self.moved_at, self._work
        self.window.load(saved["speed"])
        self.estimator.load(saved["eta"])
        self._bursts.load(saved["bursts"])
        return self

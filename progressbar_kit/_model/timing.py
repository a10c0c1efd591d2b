"""How the count has moved in time: speed, the ETA, and how long it has stood still."""

from __future__ import annotations

from typing import Any

from .. import _checks as checks
from .._estimate.eta import Epochs, Estimator
from .._estimate.speed import SpeedWindow

# The loop reads the clock about this often; a slower loop, at every step.
_SAMPLE_SECONDS = 0.1
_STRIDE_SHARE = 1 / 32  # of the steps so far
# The display's thread notices steps that have turned slow, so under its eye the loop may run on.
_WATCHED_SAMPLE_SECONDS, _WATCHED_STRIDE_SHARE = 0.5, 1
_LONGEST_STRIDE = 4096  # updates


class Timing:
    """It measures work, which unlike the count never goes back."""

    def __init__(self, elapsed: float, count: float) -> None:
        self.moved_at = elapsed
        self.moves = 0  # how often the count was seen to rise, in this process
        self.window = SpeedWindow(elapsed, count)
        self.estimator = Estimator(elapsed, count)
        self._work = self._untimed = count  # what was counted before says nothing about speed
        self._undone: float = 0
        self._stride: float = 1
        self._stride_from = elapsed, count

    def advance(self, elapsed: float, count: float, epochs: Epochs | None, seen_late: bool) -> None:
        """`seen_late`: the steps were taken at some time since the last sample."""
        work = min(count + self._undone, checks.LARGEST)
        if (steps := work - self._work) <= 0:
            return
        speed = self.window.speed(self.moved_at) if seen_late else None
        self.moved_at = min(elapsed, self.moved_at + 2 * steps / speed) if speed else elapsed
        self._work = work
        self.moves += 1
        if elapsed == 0:
            self._untimed = self._work
        self.window.add(elapsed, self._work)
        self.estimator.add(elapsed, self._work, epochs)

    def go_back(self, elapsed: float, count: float) -> None:
        self._undone, self.moved_at = max(0, self._work - count), elapsed

    def mean_speed(self, elapsed: float) -> float | None:
        return (
            (self._work - self._untimed) / elapsed
            if self._work > self._untimed and elapsed
            else None
        )

    def stride(self, elapsed: float, step: float, watched: bool) -> float:
        """How much a loop that counts `step` at a time may count without reading the clock."""
        since, work = self._stride_from
        if elapsed > since and self._work > work:
            seconds, share = _SAMPLE_SECONDS, _STRIDE_SHARE
            speed = (self._work - work) / (elapsed - since)
            if watched and speed * seconds >= 2 * step:
                seconds, share = _WATCHED_SAMPLE_SECONDS, _WATCHED_STRIDE_SHARE
            # It grows slowly: a burst of skipped items must not hide the slow steps after it.
            self._stride = min(speed * seconds, (self._work - self._untimed) * share)
            self._stride_from = elapsed, self._work
        return min(self._stride, _LONGEST_STRIDE * max(1, step))

    def save(self) -> dict[str, Any]:
        return {
            "work": self._work,
            "untimed": self._untimed,
            "undone": self._undone,
            "moved_at": self.moved_at,
            "speed": self.window.save(),
            "eta": self.estimator.save(),
        }

    def load(self, saved: dict[str, Any]) -> Timing:
        self._work, self._untimed, self._undone, self.moved_at = (
            checks.number(key, saved[key]) for key in ("work", "untimed", "undone", "moved_at")
        )
        self._stride_from = self.moved_at, self._work
        self.window.load(saved["speed"])
        self.estimator.load(saved["eta"])
        return self

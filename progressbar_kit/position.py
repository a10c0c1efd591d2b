"""Where a count lies in the run: its epoch, its fraction, and what remains."""

from __future__ import annotations

import math

from .counter import snap
from .triggers import Length


class Position:
    """Epochs end by count, every `epoch_length` iterations, unless a loop drives them."""

    def __init__(self, length: Length | None, epoch_length: float | None) -> None:
        self.length = length
        self.length_given = length is not None
        self.epoch_length = epoch_length
        self.fixed = epoch_length is not None  # given, so never learned
        self.epoch = 0  # how many have ended
        self.start: float = 0  # the count at which the current one began
        self.driven = False
        self.pass_over = False  # the data ran out, though the loop has yet to end the epoch
        self.rejoined = False  # this epoch was begun by an earlier run
        self._announced: float | None = None  # by len(), for this epoch
        self._len_misleads = False

    @property
    def unit(self) -> str | None:
        return self.length[1] if self.length else None

    @property
    def has_epochs(self) -> bool:
        return self.driven or self.unit == "epoch" or bool(self.epoch or self.epoch_length)

    def detail(self, count: float) -> float | None:
        """Epochs done, with the fraction of the current one."""
        if self.pass_over:
            return self.epoch + 1
        if self.epoch_length is None:
            return self.epoch if self.epoch and count == self.start else None
        part = max(0, count - self.start) / self.epoch_length
        return snap(self.epoch + (min(part, 1) if self.driven else part))

    def completed(self, count: float) -> int:
        return math.floor(self.detail(count) or self.epoch)

    def progress(self, unit: str, count: float, elapsed: float) -> float | None:
        return self.detail(count) if unit == "epoch" else elapsed if unit == "second" else count

    def fraction(self, count: float, elapsed: float) -> float | None:
        if self.length is None:
            return None
        total, unit = self.length
        done = self.progress(unit, count, elapsed)
        if (done or 0) >= total or math.isclose(done or 0, total, rel_tol=1e-13):
            return 1.0
        return None if done is None else done / total

    def epoch_fraction(self, count: float, finished: bool) -> float | None:
        detail = self.detail(count)
        if detail is None or self.epoch_length is None:
            return None
        if finished or (self.driven and detail > self.epoch and detail % 1 == 0):
            return 1.0
        return float(detail % 1)

    def iterations_until(self, amount: float, unit: str, count: float) -> float | None:
        if unit == "iteration":
            return amount - count
        if unit == "epoch" and self.epoch_length:
            return (amount - (self.detail(count) or 0)) * self.epoch_length
        return None

    def end_epochs_by_count(self, count: float, most: int | None = None) -> int:
        """End the epochs that the count has passed, and say how many."""
        if self.driven or self.epoch_length is None:
            return 0
        passed = self.completed(count) - self.epoch
        ended = passed if most is None else min(passed, most)
        if ended:
            offset = self.start - self.epoch * self.epoch_length  # so that errors do not add up
            self.epoch += ended
            self.start = self.epoch * self.epoch_length + offset
        return ended

    def begin_pass(self, size: int | None, count: float) -> None:
        self.pass_over = False
        if not size or self.fixed or self._announced is not None:
            return
        self._announced = size
        if self.epoch_length is None:
            self.epoch_length = size
            if self.rejoined:
                self.place(count)
        elif not (self._len_misleads or self.rejoined):
            self.epoch_length = size

    def expect(self, total: float | None) -> None:
        """Take the length from what is tracked, unless one was given."""
        if not self.length_given:
            self.length = None if total is None else (total, "iteration")

    def end_pass(self, count: float) -> None:
        self.pass_over = True
        done = count - self.start
        if done > 0 and not self.fixed and not (self.rejoined and self.epoch_length):
            self.epoch_length = done
            self._len_misleads = self._announced not in (None, done)

    def end_driven_epoch(self, count: float) -> None:
        self.end_pass(count)
        self.epoch, self.start = self.epoch + 1, count
        self.pass_over, self.rejoined, self._announced = False, False, None

    def place(self, count: float) -> None:
        """Find the epoch of iterations done earlier, now that epochs have a length."""
        driven, self.driven = self.driven, False
        self.end_epochs_by_count(count)
        self.driven, self.rejoined = driven, count > self.start

"""Where a count lies in the run: in which epoch, how far through it, and how far from the end."""

from __future__ import annotations

import math
from enum import Enum
from typing import NamedTuple

from .._eta.estimator import EpochProgress
from ..triggers import Length
from .counter import snap


class Owner(Enum):
    """What ends the current epoch. `epochs.py` has the rules."""

    CALLER = "the end of the body of bar.epochs(), or a framework"
    PASS = "the end of the loop over bar.track()"
    COUNT = "every epoch_length iterations, if that is known"


class EpochState(Enum):
    """How far the current epoch's batches are."""

    RUNNING = "they are running, or about to"
    OUT_OF_DATA = "they are all done, but the epoch has yet to be ended"
    ABANDONED = "their loop was left early, as by a break"
    RESUMED = "a state was saved among them inside bar.epochs(), and its body has yet to go on"


class Position(NamedTuple):
    """A position is immutable, so that an interrupt cannot leave half a transition.

    It does not hold the count, which changes at every step. Each method is given the count.
    """

    given: Length | None  # The run's length, as the user gave it.
    given_epoch_length: float | None
    seen_epoch_length: float | None = None  # The length by a loader's len() or by the last epoch.
    inferred: float | None = None  # The iterations that the tracked iterables add up to.
    follows_a_framework: bool = False
    has_had_an_owner: bool = False  # A loop or a caller has divided the run into epochs.
    owner: Owner = Owner.COUNT
    state: EpochState = EpochState.RUNNING
    epoch: int = 0  # The index of the current epoch.
    first_epoch: int = 0  # The epochs before this one came from `initial`, and were never timed.
    start: float = 0  # The count at which the current epoch began.
    stated_length: float | None = None  # The current epoch's size by a len() or a framework.
    len_misleads: bool = False  # The last epoch was not as long as its len() said.
    resumed_at: float = 0  # An earlier run counted this far.

    # What follows from a count.

    @property
    def unit(self) -> str | None:
        return self.given[1] if self.given else None

    @property
    def epoch_length(self) -> float | None:
        return self.given_epoch_length or self.seen_epoch_length

    @property
    def has_epochs(self) -> bool:
        is_given = self.unit == "epoch" or bool(self.epoch or self.epoch_length)
        return is_given or self.has_had_an_owner

    @property
    def is_in_epochs_body(self) -> bool:
        """Whether the body of `bar.epochs()` is running."""
        return self.owner is Owner.CALLER and not self.follows_a_framework

    @property
    def whole_epochs(self) -> float | None:
        """The given length, if it is in whole epochs. Those end with their data, not its len()."""
        amount, unit = self.given or (0, None)
        return amount if unit == "epoch" and amount % 1 == 0 else None

    @property
    def lacks_its_epoch(self) -> bool:
        """Whether an earlier run counted iterations that we cannot yet divide into epochs."""
        return self.resumed_at > 0 and not self.epoch and self.epoch_length is None

    def has_body_to_finish(self, count: float) -> bool:
        """Say whether the count is still where a state was saved in a batch of `bar.epochs()`."""
        return self.state is EpochState.RESUMED and count == self.resumed_at

    def length(self, count: float) -> Length | None:
        """Return the length to show. A length that the count has proved wrong is unknown."""
        if self.given is None:
            known = self.inferred is not None and count <= self.inferred
            return (self.inferred or 0, "iteration") if known else None
        if self.given[0] == math.inf or (count and self.given == (0, "iteration")):
            return None
        return self.given

    def detail(self, count: float) -> float | None:
        """Return the epochs done, with the fraction of the current one."""
        if self.state is EpochState.OUT_OF_DATA:
            return self.epoch + 1
        if (length := self.epoch_length) is None:
            return self.epoch if self.epoch and count == self.start else None
        part = max(0, count - self.start) / length
        return snap(self.epoch + min(part, 1e100 if self.owner is Owner.COUNT else 1))

    def epochs(self, count: float) -> EpochProgress | None:
        """Return the epochs' length and how many are done, if their length is known."""
        return (self.epoch_length, self.detail(count) or 0) if self.epoch_length else None

    def completed(self, count: float) -> int:
        return math.floor(self.detail(count) or self.epoch)

    def has_all_steps(self, count: float) -> bool:
        """Say whether the current epoch's data has run out, or its length has been counted."""
        return self.completed(count) > self.epoch

    def epoch_of_a_value(self, count: float) -> int | None:
        """Return the epoch, counted from 1, of the loop's body or else of the latest step."""
        if self.is_in_epochs_body:
            return self.epoch + 1
        return math.ceil(self.detail(count) or self.epoch + 1) if self.has_epochs else None

    def progress(self, unit: str, count: float, elapsed: float) -> float | None:
        return self.detail(count) if unit == "epoch" else elapsed if unit == "second" else count

    def fraction(self, count: float, elapsed: float) -> float | None:
        """Return how much of the run is done, from 0 to 1, if that is known."""
        if (length := self.length(count)) is None:
            return None
        total, unit = length
        done = self.progress(unit, count, elapsed)
        if (done or 0) >= total or math.isclose(done or 0, total, rel_tol=1e-13):
            return 1.0
        return None if done is None else done / total

    def reached(self, count: float, elapsed: float) -> bool:
        """Say whether the given length is done. An inferred length never ends a loop."""
        return bool(self.given and (not self.given[0] or self.fraction(count, elapsed) == 1))

    def is_past_length(self, count: float) -> bool:
        """Say whether the count has gone beyond a length that was too small."""
        length = self.length(count)
        if length is None or (left := self.iterations_until(*length, count)) is None:
            return False
        # A length in epochs may end in the middle of a step, and that step still belongs to it.
        return snap(count + left) < count if length[1] == "iteration" else snap(-left) >= 1

    def epoch_fraction(self, count: float, finished: bool) -> float | None:
        detail = self.detail(count)
        if detail is None or self.epoch_length is None:
            return None
        full = self.owner is not Owner.COUNT and detail > self.epoch and detail % 1 == 0
        return 1.0 if finished or full else float(detail % 1)

    def iterations_until(self, amount: float, unit: str, count: float) -> float | None:
        """Return the iterations until the run has done `amount` of `unit`, if that is known."""
        if unit == "iteration":
            return amount - count
        if unit == "epoch" and self.epoch_length:
            return (amount - (self.detail(count) or 0)) * self.epoch_length
        return None

    # Transitions. Each takes the count, and returns the next position.

    def next_epoch(self, count: float) -> Position:
        """End the current epoch here."""
        return self.measured(count)._next(1, count)

    def past_full_epochs(self, count: float) -> Position:
        """End each epoch that has had all its steps. The count may have passed several."""
        passed, length = self.completed(count) - self.epoch, self.epoch_length
        if passed <= 0 or self.has_body_to_finish(count):
            return self
        if self.owner is not Owner.COUNT or self.state is EpochState.OUT_OF_DATA or not length:
            return self.next_epoch(count)
        offset = self.start - self.epoch * length  # This keeps float errors from adding up.
        return self._next(passed, min(count, (self.epoch + passed) * length + offset))

    def rejoined(self, count: float) -> Position:
        """Find the epoch in which a count from an earlier run lies, and resume there."""
        placed = self._replace(owner=Owner.COUNT).past_full_epochs(count)
        return placed._replace(owner=self.owner, resumed_at=count)

    def rewound(self, count: float) -> Position:
        """Follow a count that has gone back."""
        back = math.ceil(max(0, self.start - count) / (self.epoch_length or math.inf))
        if self.owner is not Owner.COUNT:
            back = 0
        start = max(0, min(count, self.start - back * (self.epoch_length or 0)))
        return self._replace(epoch=max(0, self.epoch - back), start=start, resumed_at=0)

    def sized_by_a_framework(self, count: float, size: float | None) -> Position:
        """Take the length of an epoch from a framework, unless such lengths have misled."""
        new = self._replace(stated_length=size)
        if not size or self.len_misleads:
            return new
        new = new._replace(seen_epoch_length=size)
        return new.rejoined(count) if self.owner is Owner.COUNT else new

    def sized_by_a_pass(self, count: float, size: int | None) -> Position:
        """Take the length of the epoch from its first pass, unless such sizes have misled."""
        if not size or self.given_epoch_length or self.stated_length is not None:
            return self
        new = self._replace(stated_length=size)
        if self.epoch_length is None:
            new = new._replace(seen_epoch_length=size)
            return new.rejoined(count) if self.lacks_its_epoch else new
        is_trusted = not self.len_misleads and self.resumed_at <= self.start
        return new._replace(seen_epoch_length=size) if is_trusted else new

    def measured(self, count: float) -> Position:
        """Learn an epoch's length from this epoch, unless a resume may have repeated items."""
        done = count - self.start
        if done <= 0 or (self.resumed_at > self.start and self.epoch_length):
            return self
        misleads = self.stated_length not in (None, done)
        return self._replace(seen_epoch_length=done, len_misleads=misleads)

    def _next(self, epochs: int, start: float) -> Position:
        return self._replace(
            epoch=self.epoch + epochs, start=start, state=EpochState.RUNNING, stated_length=None
        )


def is_about_one_epoch(size: int, epoch_length: float) -> bool:
    """Say whether a pass of `size` items is one epoch. It may be a little longer than promised."""
    return size < 2 * epoch_length

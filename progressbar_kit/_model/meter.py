"""All that a bar measures, shared between the job's threads and the display's."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from .._checks import LARGEST
from .._estimate.eta import Epochs
from ..snapshot import Snapshot
from ..triggers import Length
from .counter import Counter
from .deadline import Deadline
from .position import Owner, Position
from .stages import Stages
from .timing import Timing
from .values import Values
from .warnings import Warnings

if TYPE_CHECKING:
    from .._estimate.profile import Profile
    from .._estimate.recall import Recall

Arguments = ParamSpec("Arguments")

_SHORTEST_STALL = 5.0
_STALL_BEFORE_ANY_STEP = 300.0


class Meter:
    """The only writer of the position and the timing. Nothing waits while holding `lock`."""

    def __init__(
        self,
        position: Position,
        initial: float,
        clock: Callable[[], float],
        unit: str,
        deadline: Deadline | None,
    ) -> None:
        self.lock, self._learning = threading.RLock(), threading.Lock()
        self.clock = clock
        self.in_real_time = clock is monotonic
        self.warnings = Warnings()
        self.label: str | None = None
        self.unit = self.warnings.bounded(unit)
        self.counter = Counter(initial, self.lock)
        self.count, self.elapsed, self.epoch_began = initial, 0.0, 0.0
        self.position = position.rejoined(initial) if initial else position
        self.timing = Timing(0.0, initial)
        self.stages = Stages(clock, self.warnings)
        self._zero: float | None = None  # the clock's reading at elapsed 0, while running
        self.values = Values(self.warnings, self.now, lambda: self.position.has_epochs)
        self._recall: Recall | None = None
        self._on_progress: Callable[[], None]
        self._alive_at = 0.0
        self._deadline = deadline
        self._cut_off = math.inf  # the clock's reading at the deadline
        self._expected: Callable[[], float | None] | None = None
        self._feeds: list[Callable[[], None]] = []
        self._amendments: list[Callable[[Snapshot], Snapshot]] = []

    def renew_locks(self) -> None:
        self.lock, self._learning = threading.RLock(), threading.Lock()
        self.counter.lock = self.lock

    def now(self) -> float:
        zero = self._zero
        return self.elapsed if zero is None else max(self.elapsed, self.clock() - zero)

    def start(self) -> None:
        with self.lock:
            self._zero = None
            self.sample()  # the update that starts a bar counts work from before its start
            now = self.clock()
            self._zero = now - self.elapsed
            if self._deadline:
                self._cut_off, self._deadline = now + self._deadline(), None

    def freeze(self) -> None:
        with self.lock:
            self._pull()
            self.sample()
            self._zero, self._feeds = None, []

    def sample(self, *, seen_late: bool = False) -> None:
        """Bring `count` and `elapsed` up to date, and learn from any progress."""
        with self.lock:
            before, self.count = self.count, self.counter.read()
            self.elapsed = min(self.now(), LARGEST)
            if self._expected:
                self._infer(self._expected())
            if self.count < before:
                self.position = self.position.rewound(self.count)
                self.timing.go_back(self.elapsed, self.count)
            elif self.count > before and not self._learning.locked():  # as in a signal handler
                with self._learning:
                    self.timing.advance(self.elapsed, self.count, self._epochs(), seen_late)
                    if self._recall:
                        self._recall.add(self.elapsed, self.count, self.position.epoch_length)
                        self._on_progress()

    def move(
        self,
        transition: Callable[Concatenate[Position, float, Arguments], Position],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> None:
        """Make one of `Position`'s transitions, at the present count."""
        with self.lock:
            self.sample()
            self.position = transition(self.position, self.count, *args, **kwargs)
            self.counter.interrupt()

    def end_epochs_by_count(self) -> bool:
        """After a `sample`. Returns whether any ended."""
        with self.lock:
            before, self.position = self.position, self.position.counted(self.count)
            return self.position is not before

    def set_length(self, length: Length | None) -> None:
        self.move(lambda position, count: position._replace(given=length))

    def set_label(self, label: str | None) -> None:
        self.label = label and self.warnings.bounded(label)

    def set_unit(self, unit: str) -> None:
        self.unit = self.warnings.bounded(unit)

    def expect(self, total: Callable[[], float | None] | None) -> None:
        """Infer the length from `total`, which may change. None keeps its last answer."""
        with self.lock:
            self._expected = total
            if total:
                self._infer(total())

    def feed(self, pull: Callable[[], None]) -> None:
        """Call `pull` before each snapshot, to fetch what is kept elsewhere."""
        self._feeds.append(pull)

    def amend(self, change: Callable[[Snapshot], Snapshot]) -> None:
        """Pass each snapshot through `change`, for what only an integration knows."""
        self._amendments.append(change)

    def recall(self, recall: Recall, on_progress: Callable[[], None]) -> None:
        """Record the run from here on, and let an earlier one inform the ETA."""
        self._on_progress, self._recall = on_progress, recall

    def to_remember(self) -> Profile | None:
        with self.lock:
            return self._recall.to_remember() if self._recall else None

    def lap_epochs(self, epochs: int) -> float:
        """The seconds that each of the `epochs` took, which have ended since the last call."""
        began, self.epoch_began = self.epoch_began, self.elapsed
        return (self.elapsed - began) / epochs

    def restore(
        self, position: Position, timing: Timing, count: float, elapsed: float, epoch_began: float
    ) -> None:
        with self.lock:
            self.position, self.timing, self.epoch_began = position, timing, epoch_began
            self.count, self.elapsed = count, elapsed
            self.counter.move_to(count)
            timing.advance(elapsed, count, self._epochs(), False)  # an item that was in hand
            timing.moves = 0
            if self._recall:
                self._recall.restart(count, elapsed)
            if self._zero is not None:
                self.start()

    def schedule_checkpoint(self, step: float, limit: float, watched: bool) -> None:
        """After a `sample`, let the loop count up to `limit` more without reading the clock."""
        room = self.timing.stride(self.elapsed, step, watched)
        room = room if room >= 2 else 0
        length = self.position.epoch_length
        # Stop at an epoch's end, to time what follows it, unless epochs fly by with no metrics.
        if length and (length >= room or self.values.metrics):
            to_end = self.position.start + length - self.count
            room = min(room, to_end) if to_end > 0 else room
        self.counter.allow(min(room, limit))

    def reached(self) -> bool:
        with self.lock:
            self.sample()
            return self.position.reached(self.count, self.elapsed)

    def poll(self) -> None:
        """Sample from outside the loop, whose next update will then read the clock."""
        with self.lock:
            self.sample(seen_late=True)
            if self.elapsed > self.timing.moved_at:
                self.counter.interrupt()

    def note_life(self) -> None:
        """Something inside the step is moving, such as a validation bar. So it is no stall."""
        self._alive_at = self.now()

    def is_stalled(self) -> bool:
        """After a `sample`."""
        idle = self.elapsed - max(self.timing.moved_at, self._alive_at)
        if idle < _SHORTEST_STALL or self._zero is None:
            return False
        position = self.position
        if position.fraction(self.count, self.elapsed) == 1:
            return False
        try:
            patience = self.timing.estimator.patience(self._epochs())
        except ArithmeticError:
            return False
        if patience is None:  # a loop over epochs() may well count nothing at all
            in_steps = position.owner is not Owner.LOOP or position.epoch_length
            return bool(in_steps) and idle > _STALL_BEFORE_ANY_STEP
        return idle > patience

    def snapshot(self, **instead: Any) -> Snapshot:
        with self.lock:
            self._pull()
            self.poll()
            position, count, elapsed = self.position, self.count, self.elapsed
            fraction = position.fraction(count, elapsed)
            try:
                eta = 0.0 if fraction == 1 else self._time_left()
            except ArithmeticError:  # lengths and times at the ends of what a float holds
                eta = None
            stages, stage = self.stages.seconds(), self.stages.innermost()
            snapshot = Snapshot(
                iteration=count,
                epoch=position.completed(count) if position.has_epochs else None,
                epoch_detail=position.detail(count),
                fraction=fraction,
                epoch_fraction=position.epoch_fraction(count, fraction == 1),
                elapsed=elapsed,
                speed=self.timing.window.speed(elapsed),
                eta=eta,
                metrics=self.values.metrics.shown(),
                stages=stages,
                show_stages=self.stages.worth_showing(stages, elapsed),
                training_length=position.length(count),
                label=self.label,
                unit=self.unit,
                tallies=self.values.tallies.totals(),
                tally_rates=self.values.tallies.rates(elapsed),
                idle=max(0.0, elapsed - self.timing.moved_at),
                stall=(f"in {stage}" if stage else "") if self.is_stalled() else None,
            )
        for change in self._amendments:
            snapshot = change(snapshot)
        if (reach := self._fraction_by_deadline(snapshot.fraction, snapshot.eta)) is not None:
            instead["deadline_fraction"] = reach
        return snapshot._replace(**instead) if instead else snapshot

    def summary(self) -> Snapshot:
        """For the closing line: speeds are the means of the whole run."""
        speed = self.timing.mean_speed(self.elapsed)
        return self.snapshot(speed=speed, tally_rates=self.values.tallies.means(self.elapsed))

    def _infer(self, total: float | None) -> None:
        if total != self.position.inferred:
            self.position = self.position._replace(inferred=total)

    def _pull(self) -> None:
        for pull in self._feeds:
            pull()

    def _epochs(self) -> Epochs | None:
        length = self.position.epoch_length
        return (length, self.position.detail(self.count) or 0) if length else None

    def _time_left(self) -> float | None:
        position = self.position
        if (length := position.length(self.count)) is None:
            return None
        total, unit = length
        if unit == "second":
            return total - self.elapsed
        remaining = position.iterations_until(total, unit, self.count)
        left = None
        if remaining is not None:
            left = self.timing.estimator.time_left(self.elapsed, remaining, self._epochs())
        if (recall := self._recall) and remaining is None and recall.epoch_length:
            remaining = total * recall.epoch_length - self.count  # a generator's first epoch
        if recall and remaining is not None:
            left = recall.time_left(self.elapsed, remaining, position.epoch_length, left)
        if remaining is not None:
            return max(0.0, left) if left is not None and math.isfinite(left) else None
        if position.epoch:  # a loop over epochs() that counts nothing inside them
            each = self.epoch_began / position.epoch
            left = (total - position.epoch) * each - min(each, self.elapsed - self.epoch_began)
            return max(0.0, left)
        return None

    def _fraction_by_deadline(self, fraction: float | None, eta: float | None) -> float | None:
        if fraction is None or not eta or (zero := self._zero) is None:
            return None
        left = self._cut_off - zero - self.elapsed
        # Once it has passed and we are still here, it was not true.
        return fraction + (1 - fraction) * left / eta if 0 <= left < eta else None

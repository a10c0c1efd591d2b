"""Everything that one bar measures, and the snapshots that are made of it.

The job's threads and the display's thread share a `Meter`. Loops add to its counter without
telling it. `sample` then reads the counter and the clock, and all else follows from the samples.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from .._eta.profile import Profile
from .._eta.recall import Recall
from .._eta.timing import Timing
from .._util.checks import LARGEST
from .._util.formatting import MAX_NAMES
from .._util.locks import locked
from ..snapshot import Snapshot
from ..triggers import Length
from .best import BestSoFar
from .counter import Counter
from .means import means_of
from .metrics import Metrics
from .position import Position
from .stages import Stages
from .tallies import Tallies
from .time_left import time_left
from .warnings import Warnings

_SHORTEST_WAIT = 0.005  # Two polls for one frame are closer together than this.
_SECONDS_BETWEEN_READS = 1.0  # Reading a value on a device makes the job wait for that device.
_SECONDS_BETWEEN_ETAS = 0.5
_SHORTEST_STALL = 5.0
_STALL_BEFORE_ANY_STEP = 300.0

# A bar with the default clock reads the time through this name. Tests replace it, and so control
# the time while the same code runs as in a real job.
real_clock: Callable[[], float] = monotonic


class Meter:
    """Holds the position and the timing. Nothing waits while it holds `lock`.

    `deadline`, if given, returns the seconds until the process will be ended from outside.
    """

    def __init__(
        self,
        position: Position,
        initial: float,
        clock: Callable[[], float],
        unit: str,
        deadline: Callable[[], float] | None,
        best: BestSoFar,
    ) -> None:
        self.lock = threading.RLock()
        self.in_real_time = clock is monotonic
        # A clock of the user's may return NumPy's numbers, which JSON cannot hold.
        self.clock = real_clock if self.in_real_time else lambda: float(clock())
        self.warnings = Warnings()
        self.label: str | None = None
        self.unit = self.warnings.bounded(unit)
        self.counter = Counter(initial, self.lock)
        self.count, self.elapsed = initial, 0.0  # These are as of the latest sample.
        self.position = position
        self.timing = Timing(0.0, initial)
        self.stages = Stages(self.clock, self.warnings)
        self._zero: float | None = None  # The clock's reading at elapsed 0, while the bar runs.
        # Pauses may nest, or overlap in several threads. Each says whether it is for skipping.
        self._pauses: dict[object, bool] = {}
        self._uncounted_seconds = 0.0
        self.metrics = Metrics(self.warnings, lambda: self.position.has_epochs, self.step_in_hand)
        self.tallies = Tallies(self.warnings, self.now)
        self._read: set[str] = set()  # These values were read since `allow_reading`.
        self._reading_allowed_at = -math.inf
        self.best = best
        # These are the last metrics of the bars that were nested in this one and have ended.
        self.inner_metrics: dict[str, object] = {}
        self.has_all_ranks_figures = False  # A loaded state had every rank's means and tallies.
        self._recall: Recall | None = None  # This knows an earlier run of the job.
        # This has the position and the time for which the ETA was last worked out, and that ETA.
        self._last_eta: tuple[Position, float, float] | None = None
        self.rank: tuple[int, int] | None = None  # Ours and the number of ranks, if several.
        self._on_progress: Callable[[], None]
        self._is_learning = False
        self._alive_at = 0.0
        self._deadline = deadline
        self._cut_off = math.inf  # The clock's reading at the deadline.
        self._expected: Callable[[], float | None] | None = None
        self._feeds: list[Callable[[], None]] = []
        self._amendments: list[Callable[[Snapshot], Snapshot]] = []

    def renew_locks(self) -> None:
        """Replace the locks in a forked child, where a thread that held one is gone."""
        self.lock = self.counter.lock = threading.RLock()
        for part in (self.stages, self.metrics, self.tallies):
            part.lock = threading.RLock()

    # The clock and the count.

    def now(self) -> float:
        """Return the elapsed time, without taking a sample."""
        zero = self._zero
        if zero is None or self._pauses:
            return self.elapsed
        return max(self.elapsed, self.clock() - zero)

    def time_open(self) -> float:
        """After a `sample`, return the time by which lines are paced. It never stops or resets."""
        return self.elapsed + self._uncounted_seconds + self._paused_now()

    @property
    def is_paused(self) -> bool:
        return bool(self._pauses) and self._zero is not None

    @locked
    def pause(self, token: object, is_skipping: bool) -> None:
        """Stop the elapsed time and the stages, until `unpause` is given the same `token`."""
        self.sample()
        self._pauses[token] = is_skipping
        self.stages.pause()

    @locked
    def unpause(self, token: object) -> None:
        if self._pauses.keys() == {token} and self._zero is not None:
            seconds = self._paused_now()
            self._zero += seconds
            self._uncounted_seconds += seconds
        if self._pauses.pop(token, None) is not None and not self._pauses:
            self.stages.resume()

    def _paused_now(self) -> float:
        """Return how long the present pause has lasted, or 0."""
        zero = self._zero
        return self.clock() - zero - self.elapsed if self._pauses and zero is not None else 0.0

    def step_in_hand(self) -> float:
        """Return the count as it will be once the loop bodies that are running are through."""
        return self.counter.read() + self.counter.in_hand()

    @locked
    def start(self) -> None:
        """Let the elapsed time run on from where it stands."""
        self._zero = None
        self.sample()  # The update that starts a bar counts work from before the start.
        now = self.clock()
        self._zero = now - self.elapsed
        if self._deadline:
            self._cut_off, self._deadline = now + self._deadline(), None

    @locked
    def freeze(self) -> None:
        """Take a last sample, and stop the elapsed time."""
        self._pull()
        self.sample()
        self._zero, self._feeds = None, []

    @locked
    def sample(self, seen_late: bool = False) -> None:
        """Bring `count` and `elapsed` up to date, and learn from any progress.

        `seen_late` says that the caller is not the loop, so any steps were taken a while ago.
        """
        before, self.count = self.count, self.counter.read()
        last_sample, self.elapsed = self.elapsed, min(self.now(), LARGEST)
        if self._expected:
            self._infer(self._expected())
        if self.count < before:
            self.position = self.position.rewound(self.count)
            self.timing.jump(self.elapsed, self.count)
        elif self.count > before and not self._is_learning:  # A signal handler may come in here.
            try:
                self._is_learning = True
                since, epochs = last_sample if seen_late else None, self.position.epochs(self.count)
                self.timing.advance(self.elapsed, self.count, epochs, since)
                if self._recall:
                    self._recall.add(self.elapsed, self.count, self.position.epoch_length)
                    self._on_progress()
            finally:
                self._is_learning = False

    @locked
    def poll(self) -> None:
        """Sample from outside the loop. If the loop has slowed, its next step reads the clock."""
        self.sample(True)
        if self.elapsed > self.timing.moved_at + _SHORTEST_WAIT:
            self.counter.interrupt()

    @locked
    def move_count_to(self, count: float) -> float:
        """Set the count, and return by how much it has changed."""
        step = count - self.counter.read()
        self.counter.move_to(count)
        return step

    @locked
    def jump_to(self, count: float) -> float:
        """Like `move_count_to`, for a move that is no work, such as a seek in a file."""
        self.sample()
        if (step := self.move_count_to(count)) > 0:
            self.count = count
            self.timing.jump(self.elapsed, count)
        return step

    def schedule_sample(self, step: float, limit: float, watched: bool) -> None:
        """After a `sample`, let the loop count up to `limit` more without reading the clock."""
        room = self.timing.stride(self.elapsed, step, watched)
        room = room if room >= 2 * min(step, 1) else 0
        length = self.position.epoch_length
        # Stop at an epoch's end, to time what follows it, unless epochs fly by with no metrics.
        if length and (length >= room or self.metrics):
            to_end = self.position.start + length - self.count
            room = min(room, to_end) if to_end > 0 else room
        self.counter.allow(min(room, limit), step)

    # The position.

    @locked
    def move(self, transition: Callable[..., Position], *args: Any) -> None:
        """Replace the position by ``transition(position, count, *args)``, at the present count."""
        self.sample()
        self.set_position(transition(self.position, self.count, *args))

    @locked
    def set_position(self, position: Position) -> None:
        """Replace the position by one that was worked out from the latest sample."""
        before, self.position = self.position, position
        if position.first_epoch and position.epoch_length and not before.epoch_length:
            # Only now do we know how many iterations the epochs of `initial` had.
            earlier = position.first_epoch * position.epoch_length
            self.position = position._replace(start=position.start + earlier, resumed_at=earlier)
            self.jump_to(self.count + earlier)
            if self._recall:
                self._recall.restart(self.count, self.elapsed)
        self.counter.interrupt()

    @locked
    def reached(self) -> bool:
        """Say whether the given length is done."""
        self.sample()
        return self.position.reached(self.count, self.elapsed)

    @locked
    def restore(self, position: Position, timing: Timing, count: float, elapsed: float) -> None:
        """Go on from a saved state."""
        self.position, self.timing = position, timing
        self.count, self.elapsed, self._alive_at = count, elapsed, 0.0
        self.counter.move_to(count)
        timing.advance(elapsed, count, position.epochs(count), None)  # This counts an item in hand.
        timing.note_resume(elapsed)
        if self._recall:
            self._recall.restart(count, elapsed)
        if self._zero is not None:
            self.start()

    @locked
    def reset(self) -> None:
        """Start the elapsed time, the speed and the ETA afresh from the present count."""
        self._uncounted_seconds += self.now()
        count = self.counter.read()
        self.restore(self.position, Timing(0.0, count), count, 0.0)

    # What the user and the integrations set.

    def set_length(self, length: Length | None) -> None:
        self.move(lambda position, count: position._replace(given=length))

    def set_label(self, label: str | None) -> None:
        self.label = label and self.warnings.bounded(label)

    def set_unit(self, unit: str) -> None:
        self.unit = self.warnings.bounded(unit)

    @locked
    def expect(self, total: Callable[[], float | None] | None) -> None:
        """Infer the length from `total()`, which may change. None keeps its last answer."""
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

    def note_end_of_body(self) -> None:
        """After a `sample`, note that an epoch's body has ended. The last one is remembered."""
        if self._recall and self.position.reached(self.count, self.elapsed):
            self._recall.add_last_pause(self.elapsed)

    @locked
    def to_remember(self) -> Profile | None:
        """Return what the `remember` file should hold now."""
        return self._recall.to_remember() if self._recall else None

    # Values on a device. Only the job's thread reads them: once a second, and after each frame.

    @property
    def has_lazy_sums(self) -> bool:
        """Whether a sum would grow without bound in memory if it were never read."""
        return self.metrics.is_lazy or self.tallies.is_lazy

    def allow_reading(self) -> None:
        """Let every value be read once more."""
        self._read, self._reading_allowed_at = set(), self.now()

    def take_turn_to_read(self, name: str) -> bool:
        """Say whether `name` may be read now. If so, the caller must read it."""
        if not 0 <= self.now() - self._reading_allowed_at < _SECONDS_BETWEEN_READS:
            self.allow_reading()
        allowed = name not in self._read
        self._read.add(name)
        return allowed

    def read_devices(self, *, everything: bool) -> None:
        """Fetch the values that may be read now, or else `everything`."""
        wanted = (lambda name: True) if everything else self.take_turn_to_read
        self.metrics.read(wanted)
        self.tallies.read(wanted)

    # Stalls.

    def note_life(self) -> None:
        """Note that something inside the step is moving, such as a validation bar."""
        self._alive_at = self.now()

    def note_inner_end(self, inner: Meter) -> None:
        """Keep the last metrics of a bar that was nested in ours, for our closing line."""
        latest = {**inner.inner_metrics, **inner.metrics.shown()}
        latest.update(means_of(inner.metrics.sums().exact))
        if len(self.inner_metrics) < MAX_NAMES or latest.keys() <= self.inner_metrics.keys():
            self.inner_metrics.update(latest)

    def is_stalled(self) -> bool:
        """After a `sample`, say whether the next step is long overdue."""
        idle = self.elapsed - max(self.timing.moved_at, self._alive_at)
        if idle < _SHORTEST_STALL or self._zero is None or self._pauses:
            return False
        position = self.position
        if position.fraction(self.count, self.elapsed) == 1:
            return False
        try:
            patience = self.timing.patience(self.position.epochs(self.count))
        except ArithmeticError:
            return False
        if patience is None:  # A loop over epochs() may well count nothing at all.
            in_steps = not position.is_in_epochs_body or position.epoch_length
            return bool(in_steps) and idle > _STALL_BEFORE_ANY_STEP
        return idle > (patience if self.timing.moves else max(patience, _STALL_BEFORE_ANY_STEP))

    # Snapshots.

    def snapshot(self, *, with_items_in_hand: bool = False) -> Snapshot:
        """Return the state of the run now. Values on a device are as they were last read."""
        snapshot = self._own_snapshot(with_items_in_hand)
        for change in self._amendments:
            snapshot = change(snapshot)
        reach = self._fraction_by_deadline(snapshot.fraction, snapshot.eta)
        return snapshot if reach is None else snapshot._replace(deadline_fraction=reach)

    def forget_eta(self) -> None:
        """Have the next snapshot work the ETA out afresh."""
        self._last_eta = None

    def summary(self) -> Snapshot:
        """Return the snapshot for the closing line, whose speeds are means of the whole run."""
        speed, rates = self.timing.mean_speed(self.elapsed), self.tallies.means(self.elapsed)
        snapshot = self.snapshot()
        metrics = dict(snapshot.metrics)
        for name, value in self.inner_metrics.copy().items():
            metrics.setdefault(name, value)
        return snapshot._replace(speed=speed, tally_rates=rates, metrics=metrics)

    @locked
    def _own_snapshot(self, with_items_in_hand: bool) -> Snapshot:
        self._pull()
        self.poll()
        position, elapsed = self.position, self.elapsed
        count = self.count + (self.counter.in_hand() if with_items_in_hand else 0)
        fraction = position.fraction(count, elapsed)
        eta = self._eta(count if fraction == 1 else self.count)  # It allows for an item in hand.
        if self._zero is None and fraction == 1:  # The run is over, with its last validation.
            eta = eta and 0.0
        stages, stage = self.stages.seconds(), self.stages.innermost()
        is_skipping = self.is_paused and any(list(self._pauses.values()))
        return Snapshot(
            iteration=count,
            epoch=position.completed(count) if position.has_epochs else None,
            epoch_detail=position.detail(count),
            fraction=fraction,
            epoch_fraction=position.epoch_fraction(count, fraction == 1),
            elapsed=elapsed,
            speed=self.timing.window.speed(elapsed),
            eta=eta,
            metrics=self.metrics.shown(),
            stages=stages,
            show_stages=self.stages.worth_showing(stages, elapsed),
            training_length=position.length(count),
            label=self.label,
            unit=self.unit,
            tallies=self.tallies.totals(),
            tally_rates=self.tallies.rates(elapsed),
            idle=max(0.0, elapsed - self.timing.moved_at),
            stall=(f"in {stage}" if stage else "") if self.is_stalled() else None,
            best=self.best.best,
            ranks=self._whose_figures(),
            means=means_of(self.metrics.sums().exact),
            paused=self.is_paused and not is_skipping,
            epoch_length=position.epoch_length,
            step_speed=self.timing.estimator.step_speed(),
            skipping=is_skipping,
        )

    def _eta(self, count: float) -> float | None:
        """Return the ETA. It is costly, so for half a second the last one is only counted down."""
        position, now = self.position, self.elapsed
        if self._last_eta and position.fraction(count, now) != 1:
            made_for, made_at, eta = self._last_eta
            if made_for is position and 0 <= now - made_at < min(_SECONDS_BETWEEN_ETAS, eta):
                return eta - (now - made_at)
        try:
            left = time_left(position, self.timing, self._recall, count, now)
        except ArithmeticError:  # Lengths and times may lie at the ends of what a float holds.
            left = None
        self._last_eta = None if left is None else (position, now, left)
        return left

    def _whose_figures(self) -> str | None:
        # Ranks take their steps together, so a bare count of iterations is true of them all.
        has_own = self.metrics or self.tallies.totals() or self.unit != "iter"
        return "rank {} of {}".format(*self.rank) if self.rank and has_own else None

    def _infer(self, total: float | None) -> None:
        if total != self.position.inferred:
            self.position = self.position._replace(inferred=total)

    def _pull(self) -> None:
        for pull in self._feeds:
            pull()

    def _fraction_by_deadline(self, fraction: float | None, eta: float | None) -> float | None:
        if fraction is None or fraction == 1 or not eta or self._zero is None:
            return None
        left = self._cut_off - self.clock()
        # If the deadline has passed and we are still here, it was not true.
        return fraction + (1 - fraction) * left / eta if 0 <= left < eta else None

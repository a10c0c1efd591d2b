"""All that a bar measures, shared between the job's threads and the display's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from threading import RLock

from .counter import Counter
from .eta import Epochs, Estimator
from .metrics import Metrics
from .position import Position
from .snapshot import Snapshot
from .speed import SpeedWindow
from .stages import Stages

# The loop reads the clock about this often; a slower loop, at every step.
_SAMPLE_SECONDS = 0.1
_LONGEST_STRIDE = 4096


class Meter:
    """Hold `lock` for any use of the count or the position. Nothing waits while holding it."""

    def __init__(
        self,
        position: Position,
        initial: float,
        clock: Callable[[], float],
        label: str | None,
        unit: str,
    ) -> None:
        self.lock = RLock()
        self.clock = clock
        self.position = position
        self.notices: dict[str, str] = {}  # for the display to say, one of each kind
        self.metrics = Metrics(self.notify)
        self.stages = Stages(clock)
        self.label = label and self.metrics.bounded(label)
        self.unit = self.metrics.bounded(unit)
        self.counter = Counter(initial)
        self._zero: float | None = None  # the clock's reading at elapsed 0, while running
        self.restart(0.0, initial)
        position.place(initial)

    def restart(self, elapsed: float, count: float) -> None:
        """Measure on from here. What was counted before says nothing about speed."""
        self.elapsed, self.count, self.untimed = elapsed, count, count
        self.window = SpeedWindow(elapsed, count)
        self.estimator = Estimator(elapsed, count)
        self.epoch_began = elapsed
        self._stride: float = 1
        self._stride_from = elapsed, count
        self.counter.move_to(count)
        if self._zero is not None:
            self.start()

    def start(self) -> None:
        with self.lock:
            self._zero = None
            self.sample()  # the update that starts a bar counts work from before its start
            self._zero = self.clock() - self.elapsed

    def freeze(self) -> None:
        with self.lock:
            self.sample()
            self._zero = None

    def notify(self, kind: str, message: str) -> None:
        self.notices.setdefault(kind, message)

    def sample(self) -> None:
        """Bring `count` and `elapsed` up to date, and learn from any progress."""
        before, self.count = self.count, self.counter.read()
        if self._zero is not None:
            self.elapsed = max(self.elapsed, self.clock() - self._zero)
        if self.count > before:
            self.learn()

    def learn(self) -> None:
        if self.elapsed == 0:
            self.untimed = self.count
        self.window.add(self.elapsed, self.count)
        self.estimator.add(self.elapsed, self.count, self._epochs())

    def let_run(self, limit: float) -> Iterator[int]:
        """After a `sample`, let the loop count up to `limit` more without reading the clock."""
        since, counted = self._stride_from
        if self.elapsed > since and self.count > counted:
            fits = _SAMPLE_SECONDS * (self.count - counted) / (self.elapsed - since)
            # It grows slowly: a burst of skipped items must not hide the slow steps after it.
            self._stride = min(fits, (self.count - self.untimed) / 32)
            self._stride_from = self.elapsed, self.count
        room = min(self._stride, _LONGEST_STRIDE) if self.counter.ticking else self._stride
        position = self.position
        # Stop at an epoch's end, to time what follows it, unless epochs fly by.
        if position.epoch_length and position.epoch_length >= self._stride:
            to_end = position.start + position.epoch_length - self.count
            room = min(room, to_end) if to_end > 0 else room
        return self.counter.allow(min(room, limit) if room >= 2 else 0)

    def reached(self) -> bool:
        return self.position.fraction(self.count, self.elapsed) == 1

    def mean_speed(self) -> float | None:
        timed = self.count - self.untimed
        return timed / self.elapsed if timed and self.elapsed else None

    def snapshot(self) -> Snapshot:
        with self.lock:
            self.sample()
            position, count = self.position, self.count
            fraction = position.fraction(count, self.elapsed)
            stages = self.stages.seconds()
            return Snapshot(
                iteration=count,
                epoch=position.completed(count) if position.has_epochs else None,
                epoch_detail=position.detail(count),
                fraction=fraction,
                epoch_fraction=position.epoch_fraction(count, fraction == 1),
                elapsed=self.elapsed,
                speed=self.window.speed(self.elapsed),
                eta=0.0 if fraction == 1 else self._time_left(),
                metrics=self.metrics.shown(),
                stages=stages,
                show_stages=self.stages.worth_showing(stages, self.elapsed),
                training_length=position.length,
                label=self.label,
                unit=self.unit,
            )

    def _epochs(self) -> Epochs | None:
        length = self.position.epoch_length
        return (length, self.position.detail(self.count) or 0) if length else None

    def _time_left(self) -> float | None:
        position = self.position
        if position.length is None:
            return None
        total, unit = position.length
        if unit == "second":
            return total - self.elapsed
        remaining = position.iterations_until(total, unit, self.count)
        if remaining is not None:
            left = self.estimator.time_left(self.elapsed, remaining, self._epochs())
            return left if left is not None and math.isfinite(left) else None
        if position.epoch:  # a loop over epochs() that counts nothing inside them
            each = self.epoch_began / position.epoch
            return (total - position.epoch) * each - min(each, self.elapsed - self.epoch_began)
        return None

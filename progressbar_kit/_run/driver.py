"""What integrations and callbacks may do with a bar, beyond its public API."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from .._events import Outcome
from .._locks import call_locked
from .._model.position import Position
from .._output.display import DISPLAY
from .._output.environment import is_first_rank
from ..snapshot import Snapshot
from .run import Phase, Run, ending_by


class Driven:
    """The base of `ProgressBar`."""

    _run: Run


def run_of(bar: Driven) -> Run:
    return bar._run


class Driver:
    """Follows a loop that someone else runs. It does not keep the bar open."""

    def __init__(self, bar: Driven) -> None:
        self._run = run_of(bar)
        self._meter = self._run.meter

    @property
    def clock(self) -> Callable[[], float]:
        return self._meter.clock

    @property
    def stopped_at(self) -> tuple[int, int]:
        return self._run.stopped_at

    @property
    def is_closed(self) -> bool:
        return self._run.phase in (Phase.CLOSED, Phase.FORKED)

    @property
    def has_callbacks(self) -> bool:
        return self._run.has_callbacks

    @property
    def count(self) -> float:
        return self._meter.counter.read()

    @property
    def stage(self) -> str | None:
        return self._meter.stages.innermost()

    def begin_epoch(self, index: int, size: float | None, done: float) -> None:
        """`done` of this epoch's iterations were counted before a resume."""
        self._meter.move(Position.epoch_begun, index, size, done)
        self._run.begin_epoch()

    def end_epoch(self, *, complete: bool) -> None:
        self._run.end_epoch(complete)

    def set_epoch_length(self, size: float) -> None:
        self._meter.move(Position.sized, size)

    def reach(self, count: float) -> None:
        """The count never goes back, since Keras may call from several threads, out of order."""

        def move_forward() -> None:
            if count > self.count:
                self._run.count_to(count)

        call_locked(self._run.lock, move_forward)

    def wants_metrics(self, count: float) -> bool:
        """Should metrics that are dear to fetch be reported before reaching `count`?"""
        run, meter = self._run, self._meter
        if run.has_callbacks or run.announcer.panel is None:  # Callbacks may read them any time.
            return run.has_callbacks
        to_frame = call_locked(meter.lock, run.announcer.iterations_to_frame)
        if to_frame < math.inf:
            return count - meter.count >= to_frame - 1e-6
        return meter.values.claim_read("the framework's own")

    def follow(self, count: Callable[[], float], pull: Callable[[], None]) -> None:
        """Read the count from elsewhere, and call `pull` before each snapshot."""
        self._meter.counter.attach(self, count)
        self._meter.move_count_to(count())
        self._meter.feed(pull)

    def replace_metrics(self, values: Mapping[str, object]) -> None:
        self._meter.values.metrics.replace(values)

    def set_unit(self, unit: str) -> None:
        self._meter.set_unit(unit)

    def amend(self, change: Callable[[Snapshot], Snapshot]) -> None:
        self._meter.amend(change)

    def notice(self, text: str) -> None:
        self._run.announcer.notice(text)

    def on_close(self, release: Callable[[], object]) -> None:
        self._run.on_close(release)

    def close(self, outcome: Outcome | None, error: BaseException | None = None) -> None:
        """With neither, the progress decides."""
        self._run.close(ending_by(error) if error else outcome and (outcome, None))


def warn(message: str) -> None:
    DISPLAY.warn_once(message, message)


def say(stream: Any, line: str) -> None:
    """Print on rank 0, in a way that can neither raise nor block for long."""
    if is_first_rank():
        DISPLAY.say(stream, line)

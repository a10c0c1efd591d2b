"""What integrations and callbacks may do with a bar, beyond its public API.

An integration does not run the loop. It hears from a framework what has happened, and tells the
bar through a `Driver`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from .._events import Ending, Outcome, ending_by
from .._locks import call_locked
from .._model.position import Position
from .._options import Mode
from .._output.choice import resolve_mode
from .._output.display import DISPLAY
from .._output.environment import is_first_rank
from ..snapshot import Snapshot
from .run import Phase, Run


class Driven(Protocol):
    """A `ProgressBar`, which this module cannot import without a circle."""

    _run: Run


def run_of(bar: Driven) -> Run:
    return bar._run


class _Steps:
    """The steps of a framework that are in hand while their values are reported."""

    def __init__(self, in_hand: int) -> None:
        self.in_hand, self.finished = in_hand, 0


class Driver:
    """Moves a bar along with a loop that other code runs. It does not keep the bar open."""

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

    @property
    def is_live(self) -> bool:
        """Whether the bar is redrawn in place, on a terminal or in a notebook."""
        panel = self._run.announcer.panel
        return panel is not None and panel.stream.live

    @property
    def idle(self) -> float:
        """The seconds since the count last moved, as of the latest sample."""
        return self._meter.elapsed - self._meter.timing.moved_at

    def error_at_hand(self) -> BaseException | None:
        """Return the exception for which a `finally` or `except` clause is closing the bar."""
        return self._run.error_at_hand()

    def follow_framework(self) -> None:
        """Have the ETA count what a framework does after the last step, such as validation."""
        self._meter.forecast.follows_a_framework = True

    def begin_epoch(self, index: int, size: float | None, done: float) -> None:
        """Open an epoch of `size` iterations, of which `done` were counted before a resume."""
        self._run.tell(lambda: self._run.epochs.framework_begins(index, size, done))

    def end_epoch(self, *, complete: bool) -> None:
        self._run.end_body(complete=complete)

    def set_epoch_length(self, size: float) -> None:
        self._meter.move(Position.sized_by_a_framework, size)

    def reach(self, count: float, report: Callable[[], None] | None = None) -> None:
        """Move the count up to `count`. Keras may call from several threads, out of order.

        `report` gives the bar the step's values. It is called while the step is in hand, so that
        a notice of a NaN names that step.
        """
        counter = self._meter.counter

        def move_forward() -> None:
            if report:
                steps = _Steps(max(0, math.ceil(count - self.count)))
                try:
                    counter.holders.add(steps)
                    report()
                finally:
                    counter.holders.discard(steps)
            if count > self.count:
                self._run.count_to(count)

        call_locked(self._run.lock, move_forward)

    def wants_metrics(self, count: float) -> bool:
        """Say whether metrics that are costly to fetch should be reported before `count`."""
        run, meter = self._run, self._meter
        if run.has_callbacks or not run.announcer.has_output:  # Callbacks may read them any time.
            return run.has_callbacks
        to_frame = call_locked(meter.lock, run.announcer.iterations_to_frame)
        if to_frame < math.inf:
            return count - meter.count >= to_frame - 1e-6
        return meter.values.take_turn_to_read("the framework's own")

    def follow(self, count: Callable[[], float], pull: Callable[[], None]) -> None:
        """Read the count from `count()`, and call `pull` before each snapshot."""
        self._meter.counter.attach(self, count)
        self._meter.move_count_to(count())
        self._meter.feed(pull)

    def rest(self, resting: bool) -> None:
        """Say whether no loop is running over the bar, so that later bars are not nested in it."""
        self._run.announcer.rest(resting)

    def hide(self, hidden: bool) -> None:
        """Say whether the bar goes without frames. It still writes its closing line."""
        if panel := self._run.announcer.panel:
            panel.is_hidden = hidden

    def set_leave(self, leave: bool | None) -> None:
        if panel := self._run.announcer.panel:
            panel.leave = leave

    def replace_metrics(self, values: Mapping[str, object]) -> None:
        self._meter.values.metrics.replace(values)

    def leave_out_of_epoch(self, names: Iterable[str]) -> None:
        self._meter.values.metrics.leave_out_of_epoch(names)

    def set_unit(self, unit: str) -> None:
        self._meter.set_unit(unit)

    def amend(self, change: Callable[[Snapshot], Snapshot]) -> None:
        self._meter.amend(change)

    def notice(self, text: str) -> None:
        self._run.announcer.notice(text)

    def on_close(self, release: Callable[[], object]) -> None:
        self._run.on_close(release)

    def close(self, outcome: Outcome | None, error: BaseException | None = None) -> None:
        """Close as failed by `error`, or else with `outcome`. With neither, the count decides."""
        self._run.close(ending_by(error) if error else outcome and Ending(outcome))


def mode_on_every_rank() -> Mode:
    """Return the mode for a bar that has a file to itself, and so writes on any rank."""
    return "plain" if resolve_mode("auto") == "auto" and not is_first_rank() else "auto"


def warn(message: str) -> None:
    DISPLAY.warn_once(message, message)


def say(stream: Any, line: str) -> None:
    """Print on rank 0, in a way that can neither raise nor block for long."""
    if is_first_rank():
        DISPLAY.say(stream, line)

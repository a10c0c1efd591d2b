"""How integrations and callbacks reach a bar, beyond its public API.

An integration does not run the loop. It hears from a framework what has happened, and tells the
bar's `Run`, or a `Driver` where that takes several steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

from .._display.choice import resolve_mode
from .._display.environment import is_first_rank
from .._util.locks import call_locked
from .._util.options import Mode
from .events import Ending, Outcome, ending_by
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
    def count(self) -> float:
        return self._meter.counter.read()

    @property
    def is_live(self) -> bool:
        """Whether the bar is redrawn in place, on a terminal or in a notebook."""
        panel = self._run.announcer.panel
        return panel is not None and panel.stream.live

    @property
    def is_closed(self) -> bool:
        return self._run.phase in (Phase.CLOSED, Phase.FORKED)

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

    def close(self, outcome: Outcome | None, error: BaseException | None = None) -> None:
        """Close as failed by `error`, or else with `outcome`. With neither, the count decides."""
        self._run.close(ending_by(error) if error else outcome and Ending(outcome))


def mode_on_every_rank() -> Mode:
    """Return the mode for a bar that has a file to itself, and so writes on any rank."""
    return "plain" if resolve_mode("auto") == "auto" and not is_first_rank() else "auto"

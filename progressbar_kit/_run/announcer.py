"""Turns what the meter has measured into events for the display."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from .._events import Event, Outcome
from .._model.meter import Meter
from .._model.position import Position
from .._output.display import DISPLAY
from .._output.panel import Panel


class _Ended(NamedTuple):
    position: Position
    iteration: float
    seconds: float


class Announcer:
    """An epoch's line waits for the next step, since its validation may be reported till then."""

    def __init__(self, meter: Meter) -> None:
        self.panel: Panel | None = None
        self._meter = meter
        self._ended: _Ended | None = None

    @property
    def awaits_a_step(self) -> bool:
        return self._ended is not None

    @property
    def is_watching(self) -> bool:
        """Does the display's thread keep up with the run by itself?"""
        panel = self.panel
        return panel is not None and not panel.loop_paced and self._meter.in_real_time

    def epochs_ended(self, how_many: int) -> None:
        meter = self._meter
        self.seal_epoch()
        meter.values.metrics.end_epoch()
        self._ended = _Ended(meter.position, meter.count, meter.lap_epochs(how_many))

    def seal_epoch(self, *, only_if_moved: bool = False) -> None:
        """Give the epoch that ended its line."""
        meter, ended = self._meter, self._ended
        if ended is None or (only_if_moved and meter.count == ended.iteration):
            return
        self._ended, metrics, epoch = None, meter.values.metrics, ended.position.epoch
        try:
            if panel := self.panel:
                with meter.lock:
                    due = panel.claim_epoch_line(epoch, ended.seconds, bool(metrics.of_epoch()))
                if due:
                    self.read_devices(everything=True)
                    snapshot = meter.snapshot(
                        iteration=ended.iteration,
                        epoch=epoch,
                        epoch_detail=epoch,
                        fraction=ended.position.fraction(ended.iteration, meter.elapsed),
                        metrics=metrics.of_epoch(),
                    )
                    DISPLAY.show(panel, [Event.epoch(snapshot, ended.seconds)])
        finally:
            metrics.seal_epoch()

    def frame_if_due(self) -> None:
        if (panel := self.panel) is None:
            return
        with self._meter.lock:
            due = panel.loop_paced and panel.claim_frame(by_loop=True)
        self.read_devices(everything=due)
        if due:
            DISPLAY.show(panel, [panel.frame()])

    def iterations_to_frame(self) -> float:
        return panel.iterations_to_frame() if (panel := self.panel) else math.inf

    def read_devices(self, *, everything: bool = False) -> None:
        """And tell of any value that is not finite."""
        meter = self._meter
        if panel := self.panel:
            meter.values.read(everything=everything)
            if notices := panel.claim_notices(stalls=False):
                DISPLAY.show(panel, notices)

    def log(self, names: Collection[str]) -> None:
        if panel := self.panel:
            self.read_devices(everything=True)
            DISPLAY.show(panel, [Event.log(self._meter.snapshot(), names)])

    def notice(self, text: str) -> None:
        if panel := self.panel:
            DISPLAY.show(panel, [Event.notice(self._meter.snapshot(), text)])

    def resume(self) -> None:
        self._ended = None
        if panel := self.panel:
            panel.restart()

    def rest(self, resting: bool) -> None:
        if (panel := self.panel) and panel.resting != resting:
            panel.resting = resting
            DISPLAY.update_nesting(panel)

    def end(self, outcome: Outcome, reason: str | None, is_unused: bool) -> None:
        meter, events = self._meter, []
        try:
            self.seal_epoch()
            wanted = outcome is Outcome.FAILED or not is_unused
            if wanted and (panel := self.panel) and panel.leaves_a_line(outcome):
                self.read_devices(everything=True)
                events = [Event.end(meter.summary(), outcome, reason)]
        finally:
            panel, self.panel = self.panel, None
            if panel:
                DISPLAY.close(panel, events)

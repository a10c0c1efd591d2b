"""Turns what the meter has measured into events, and hands them to the display."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from .._events import Event, Outcome
from .._locks import call_locked
from .._model.meter import Meter
from .._output.display import DISPLAY
from .._output.panel import DisplayOptions, Panel
from .._output.streams.base import Stream


class Announcer:
    """Works in the job's thread. A bar that shows nothing has no `panel`."""

    def __init__(
        self, meter: Meter, choose_stream: Callable[[], Stream | None], options: DisplayOptions
    ) -> None:
        self.panel: Panel | None = None
        self.has_interval = options.interval is not None
        self._meter, self._choose_stream, self._options = meter, choose_stream, options

    @property
    def is_watching(self) -> bool:
        """Whether the display's thread keeps up with the run by itself."""
        panel = self.panel
        return panel is not None and not panel.loop_paced and self._meter.in_real_time

    def open_display(self, bar_is_alive: Callable[[], bool]) -> None:
        """Choose a stream and begin to show the bar on it. A fault is only a warning."""

        def is_open(panel: Panel) -> bool:
            return panel is self.panel and bar_is_alive()

        try:
            if stream := self._choose_stream():
                self.panel = Panel(self._meter, stream, self._options, is_open)
                DISPLAY.open(self.panel)
        except Exception as error:
            self.panel = None
            DISPLAY.warn_once("stream", f"cannot show progress: {error!r}")

    def forget_display(self) -> None:
        """Show nothing more, not even a closing line."""
        self.panel = None

    def epoch_line(self) -> None:
        """Give the epoch that has ended its line, if one is due. It takes no more values."""
        meter, metrics = self._meter, self._meter.values.metrics
        if (ended := meter.take_ended_epoch()) is None:
            return
        try:
            panel, has_metrics = self.panel, bool(metrics.of_epoch())
            if panel and call_locked(meter.lock, panel.claim_epoch_line, ended, has_metrics):
                self.read_devices(everything=True)
                snapshot = meter.snapshot()._replace(
                    iteration=ended.iteration,
                    epoch=ended.number,
                    epoch_detail=ended.number,
                    fraction=ended.fraction,
                    metrics=metrics.of_epoch(),
                )
                DISPLAY.show(panel, [Event.epoch(snapshot, ended.seconds)])
        finally:
            metrics.seal_epoch()

    def frame_if_due(self) -> None:
        """Draw a frame, if the loop sets the pace and has come to one."""
        panel = self.panel
        due = panel and panel.loop_paced and call_locked(self._meter.lock, panel.claim_loop_frame)
        self.read_devices(everything=bool(due))
        if panel and due:
            DISPLAY.show(panel, [panel.frame()])

    def iterations_to_frame(self) -> float:
        """Return how far the loop may count before it owes a frame."""
        return panel.iterations_to_frame() if (panel := self.panel) else math.inf

    def read_devices(self, *, everything: bool = False) -> None:
        """Fetch the values on devices that are due to be read, and tell of any not finite."""
        if panel := self.panel:
            self._meter.values.read(everything=everything)
            if notices := panel.claim_notices(stalls=False):
                DISPLAY.show(panel, notices)

    def log(self, names: Collection[str]) -> None:
        """Leave a line with the metrics of these `names`."""
        if panel := self.panel:
            self.read_devices(everything=True)
            DISPLAY.show(panel, [Event.log(self._meter.snapshot(), names)])

    def notice(self, text: str) -> None:
        """Leave a line that says `text`."""
        if panel := self.panel:
            DISPLAY.show(panel, [Event.notice(self._meter.snapshot(), text)])

    def resume(self) -> None:
        """Pace the lines from the state that was just loaded."""
        if panel := self.panel:
            panel.restart()

    def rest(self, resting: bool) -> None:
        """Say whether the bar is open with no loop running, so that later bars are not in it."""
        if (panel := self.panel) and panel.resting != resting:
            panel.resting = resting
            DISPLAY.update_nesting(panel)

    def end(self, outcome: Outcome, reason: str | None, is_unused: bool) -> None:
        """Take the bar off the display, and write its closing line if it leaves one."""
        events, wanted = [], outcome is Outcome.FAILED or not is_unused
        try:
            if wanted and (panel := self.panel) and panel.leaves_a_line(outcome):
                self.read_devices(everything=True)
                events = [Event.end(self._meter.summary(), outcome, reason)]
        finally:
            panel, self.panel = self.panel, None
            if panel:
                DISPLAY.close(panel, events)

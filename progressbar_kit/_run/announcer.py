"""Turns what the meter has measured into events, and hands them to the display."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._events import Event, Kind, Outcome
from .._locks import call_locked
from .._model.means import Sums
from .._model.meter import Meter
from .._output.display import DISPLAY
from .._output.panel import DisplayOptions, Panel
from .._output.streams.base import Stream


class Line(NamedTuple):
    """An epoch line, a `log` line or the closing line, on its way to the display."""

    event: Event
    sums: dict[str, Sums]  # These are the sums behind the means on the line.
    is_shown: bool  # A line that is not shown may still set a new best.


class Combiner(Protocol):
    """Holds lines back until the other ranks' figures have joined them. See `ranks.py`."""

    def submit(self, line: Line) -> None:
        """Pass the line to `Announcer.deliver` later, in order."""

    def finish(self, closing: Line) -> Event:
        """Deliver the lines that are waiting, and return the event of the closing line."""


class Announcer:
    """Works in the job's thread. A bar that shows nothing has no `panel`."""

    def __init__(
        self,
        meter: Meter,
        choose_stream: Callable[[], Stream | None],
        options: DisplayOptions,
        record: str | None,
    ) -> None:
        self.panel: Panel | None = None
        self.combiner: Combiner | None = None
        self._record = record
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
        self.panel = self.combiner = None

    def epoch_line(self) -> None:
        """Give the epoch that has ended its line, if one is due. It takes no more values."""
        meter, metrics = self._meter, self._meter.values.metrics
        if (ended := meter.take_ended_epoch()) is None:
            return
        try:
            panel, has_metrics = self.panel, bool(metrics.of_epoch())
            is_new = ended.saved_values is None or ended.saved_values != metrics.fingerprint()
            due = False
            if panel and is_new:
                due = call_locked(meter.lock, panel.claim_epoch_line, ended, has_metrics)
            if due or self.combiner or (has_metrics and meter.best.name):
                self._read(everything=True)
                snapshot = meter.snapshot()._replace(
                    iteration=ended.iteration,
                    epoch=ended.number,
                    epoch_detail=ended.number,
                    fraction=ended.fraction,
                    metrics=metrics.of_epoch(),
                )
                event = Event.epoch(snapshot, ended.seconds)
                self._submit(Line(event, metrics.sums(of_epoch=True), due))
        finally:
            metrics.seal_epoch()

    def log(self, names: list[str]) -> None:
        """Leave a line with these metrics. Without epochs it also has the means, and ends them."""
        meter, metrics = self._meter, self._meter.values.metrics
        if not meter.position.has_epochs:
            names = [*metrics.end_means(), *names]
        if self.panel or self.combiner or meter.best.name in names:
            self._read(everything=True)
            event = Event.log(meter.snapshot(with_items_in_hand=True), names)
            self._submit(Line(event, metrics.sums(), True))

    def deliver(self, line: Line) -> None:
        """See whether an epoch line or a `log` line sets a new best, and show it."""
        event, snapshot, best = line.event, line.event.snapshot, self._meter.best
        values, epoch = snapshot.metrics, snapshot.epoch
        if event.kind is Kind.LOG:
            values = {name: values[name] for name in event.logged if name in values}
            if epoch is not None:  # The line belongs to the epoch of its latest step.
                epoch = max(1, math.ceil(snapshot.epoch_detail or epoch + 1))
        is_best = best.consider(values, epoch, snapshot.iteration)
        if line.is_shown and (panel := self.panel):
            event = event._replace(snapshot=snapshot._replace(best=best.best), is_best=is_best)
            DISPLAY.show(panel, [event])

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
        """Fetch the values on devices that are due to be read, if anything needs them."""
        if self.panel or self.combiner or self._meter.values.is_lazy:
            self._read(everything=everything)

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
        meter, failed, events = self._meter, outcome is Outcome.FAILED, []
        try:
            panel = self.panel
            shown = bool(panel and (failed or not is_unused) and panel.leaves_a_line(outcome))
            if shown or self.combiner:
                self._read(everything=True)
                event = Event.end(meter.summary(), outcome, reason)
                if self.combiner:
                    event = self.combiner.finish(Line(event, meter.values.metrics.sums(), shown))
                    event = event._replace(snapshot=event.snapshot._replace(best=meter.best.best))
                events = [event] if shown else []
            if panel:
                events = call_locked(meter.lock, panel.claim_ended_stall) + events
        finally:
            panel, self.panel, self.combiner = self.panel, None, None
            if panel:
                DISPLAY.close(panel, events)
        if panel and meter.best.name and not (meter.best.best or failed or is_unused):
            names = ", ".join(meter.values.metrics.shown()) or "none"
            DISPLAY.warn(
                f"there is no best {meter.best.name!r}, since no epoch line or log line had a "
                f"finite value for it; the metrics were: {names}"
            )

    def _read(self, *, everything: bool) -> None:
        """Fetch values from their devices, and tell of any that is not finite."""
        self._meter.values.read(everything=everything)
        if (panel := self.panel) and (notices := panel.claim_notices(stalls=False)):
            DISPLAY.show(panel, notices)

    def _submit(self, line: Line) -> None:
        (self.combiner.submit if self.combiner else self.deliver)(line)

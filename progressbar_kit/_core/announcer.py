"""Turns what the meter has measured into events, and hands them to the display and the record."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from .._display.display import DISPLAY
from .._display.environment import is_first_rank
from .._display.epoch_lines import EpochLines
from .._display.panel import DisplayOptions, Panel
from .._display.streams.base import Stream
from .._look import phrases
from .._stored.record.recorder import Recorder
from .._util.locks import call_locked
from ..snapshot import Best, LoggedBest
from .best import BestSoFar
from .events import EndedEpoch, Ending, Event, Kind, Outcome
from .means import MeanSums, means_of
from .meter import Meter


class LastingLine(NamedTuple):
    """An epoch line, a `log` line or the closing line, on its way to the display."""

    event: Event
    sums: MeanSums  # These are the sums behind the means on the line.
    is_shown: bool = True  # A line that is not shown may still set a new best.
    is_recorded: bool = True
    epoch: int | None = None  # A best value on the line belongs to this epoch, counted from 1.

    def candidate(self, best: BestSoFar, means: Mapping[str, float]) -> Best | None:
        """Return what the line offers for the best value, with `means` in place of its own."""
        event, iteration = self.event, self.event.snapshot.iteration
        values = {**event.snapshot.metrics, **means}
        if event.kind is Kind.EPOCH:
            return best.candidate_in(values, self.epoch, iteration)
        is_on_line = best.name in event.logged
        return best.candidate_in(values, self.epoch, iteration, LoggedBest) if is_on_line else None


class Combiner(Protocol):
    """Holds lines back until the other ranks' figures have joined them. See `ranks.py`."""

    def submit(self, line: LastingLine) -> None:
        """Pass the line to `Announcer.deliver` later, in order."""

    def wait_for_best(self) -> None:
        """Wait until no line that may set a new best is held back."""

    def finish(self, closing: LastingLine) -> Event:
        """Deliver the lines that are waiting, and return the event of the closing line."""


class Announcer:
    """Works in the job's thread. A bar that shows nothing has no `panel`.

    `record` is the absolute path of the bar's record, if it has one.
    """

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
        self._recorder: Recorder | None = None
        self._epoch_lines = EpochLines(0.0)

    @property
    def has_output(self) -> bool:
        """Whether the bar is being shown or recorded."""
        return bool(self.panel or self._recorder)

    @property
    def is_watching(self) -> bool:
        """Whether the display's thread keeps up with the run by itself."""
        panel = self.panel
        return panel is not None and not panel.loop_paced and self._meter.in_real_time

    def open_display(self, bar_is_alive: Callable[[], bool]) -> None:
        """Choose a stream and begin to show and record the bar. A fault is only a warning."""

        def is_open(output: Panel | Recorder) -> bool:
            return output in (self.panel, self._recorder) and bar_is_alive()

        meter, options = self._meter, self._options
        first = meter.count  # The next sample may include the step that starts the bar.
        try:
            if self._record and is_first_rank():
                self._recorder = Recorder(meter, self._record, options.renderer, is_open)
                self._recorder.open(first)
        except Exception as error:
            self._recorder = None
            DISPLAY.warn_once("record", f"cannot record in {self._record}: {error!r}")
        try:
            if stream := self._choose_stream():
                self.panel = Panel(meter, stream, options, is_open, self._take_not_finite, first)
                DISPLAY.open(self.panel)
        except Exception as error:
            self.panel = None
            DISPLAY.warn_once("stream", f"cannot show progress: {error!r}")

    def forget_display(self) -> None:
        """Show and record nothing more, not even a closing line."""
        self.panel = self.combiner = self._recorder = None

    def epoch_line(self, ended: EndedEpoch) -> None:
        """Judge an epoch that has ended for the best value, and write its line if it gets one."""
        meter, metrics = self._meter, self._meter.values.metrics
        has_metrics = bool(metrics.of_epoch())
        is_new = ended.saved_values is None or ended.saved_values != metrics.fingerprint()
        shown = recorded = False
        if is_new and self.has_output:
            shown, recorded = self._epoch_lines.choose(ended, has_metrics, self.panel)
        if shown or recorded or self.combiner or (has_metrics and meter.best.name):
            self._submit(self.line_of(ended)._replace(is_shown=shown, is_recorded=recorded))

    def line_of(self, ended: EndedEpoch) -> LastingLine:
        """Make the line of the epoch at hand. This waits for its values on a device."""
        self._read(everything=True)
        metrics = self._meter.values.metrics
        sums = metrics.sums(of_epoch=True)
        snapshot = self._meter.snapshot()._replace(
            iteration=ended.iteration,
            epoch=ended.number,
            epoch_detail=ended.number,
            fraction=ended.fraction,
            metrics=metrics.of_epoch(),
            means=means_of(sums.exact),
        )
        return LastingLine(Event.epoch(snapshot, ended.seconds), sums, epoch=ended.number)

    def log(self, names: list[str]) -> None:
        """Leave a line with these metrics. Without epochs it also has the means, and ends them."""
        meter, metrics = self._meter, self._meter.values.metrics
        if not meter.position.has_epochs:
            names = [*metrics.end_means(), *names]
        if self.has_output or self.combiner or meter.best.name in names:
            self._read(everything=True)
            event = Event.log(meter.snapshot(with_items_in_hand=True), names)
            epoch = meter.position.epoch_of_a_value(event.snapshot.iteration)
            self._submit(LastingLine(event, metrics.sums(), epoch=epoch))

    def deliver(self, line: LastingLine) -> None:
        """See whether an epoch line or a `log` line sets a new best, and show it."""
        event, snapshot, best = line.event, line.event.snapshot, self._meter.best
        is_best = best.consider(line.candidate(best, {}))
        event = event._replace(snapshot=snapshot._replace(best=best.best), is_best=is_best)
        if line.is_recorded:
            self._add_to_record(event)
        if line.is_shown and (panel := self.panel):
            DISPLAY.show(panel, [event])

    def wait_for_best(self) -> None:
        """Wait until every line so far has been compared with the best value."""
        if combiner := self.combiner:
            combiner.wait_for_best()

    def frame_if_due(self) -> None:
        """Draw a frame, if the loop sets the pace and has come to one."""
        panel = self.panel
        due = panel and panel.loop_paced and call_locked(self._meter.lock, panel.start_frame_if_due)
        self.read_devices(everything=bool(due))
        if (recorder := self._recorder) and not self._meter.in_real_time:
            recorder.add_frame_if_due()  # Its thread can only keep up with real time.
        if panel and due:
            DISPLAY.show(panel, [panel.frame()])

    def iterations_to_frame(self) -> float:
        """Return how far the loop may count before it owes a frame."""
        return panel.iterations_to_frame() if (panel := self.panel) else math.inf

    def read_devices(self, *, everything: bool = False) -> None:
        """Fetch the values on devices that are due to be read, if anything needs them."""
        if self.has_output or self.combiner or self._meter.values.is_lazy:
            self._read(everything=everything)

    def notice(self, text: str) -> None:
        """Leave a line that says `text`."""
        if self.has_output:
            self._add_to_record(event := Event.notice(self._meter.snapshot(), text))
            if panel := self.panel:
                DISPLAY.show(panel, [event])

    def resume(self) -> None:
        """Pace the lines from the state that was just loaded."""
        self._epoch_lines = EpochLines(self._meter.elapsed)
        if panel := self.panel:
            panel.restart(self._meter.count)
        if recorder := self._recorder:
            recorder.restart(self._meter.count)

    def set_outside_loop(self, outside_loop: bool) -> None:
        """Say whether the bar is open with no loop running, so that later bars are not in it."""
        if recorder := self._recorder:
            recorder.outside_loop = outside_loop
        if (panel := self.panel) and panel.outside_loop != outside_loop:
            panel.outside_loop = outside_loop
            DISPLAY.update_nesting(panel)

    def end(self, ending: Ending, is_unused: bool) -> None:
        """Take the bar off the display, and write its closing line if it leaves one."""
        meter, panel, failed = self._meter, self.panel, ending.outcome is Outcome.FAILED
        event, events = None, []
        try:
            shown = panel and (failed or not is_unused) and panel.leaves_a_line(ending.outcome)
            if shown or self.combiner or self._recorder:
                event = self._closing_event(ending)
                events = [event] if shown else []
            if panel:
                events = call_locked(meter.lock, panel.take_ended_stall) + events
        finally:
            self._close_outputs(events, event)
        if panel and meter.best.name and not (meter.best.best or failed or is_unused):
            names = ", ".join(meter.values.metrics.shown()) or "none"
            DISPLAY.warn(
                f"there is no best {meter.best.name!r}, since it had no finite value at the end of "
                f"an epoch or in a call of bar.log(); the metrics were: {names}"
            )

    def _closing_event(self, ending: Ending) -> Event:
        self._read(everything=True)
        event = Event.end(self._meter.summary(), *ending)
        if self.combiner:
            event = self.combiner.finish(LastingLine(event, self._meter.values.metrics.sums()))
        return event._replace(snapshot=event.snapshot._replace(best=self._meter.best.best))

    def _read(self, *, everything: bool) -> None:
        """Fetch values from their devices, and tell of any that is not finite."""
        self._meter.values.read(everything=everything)
        if self.has_output and (notices := self._take_not_finite()) and (panel := self.panel):
            DISPLAY.show(panel, notices)

    def _take_not_finite(self) -> list[Event]:
        """Record the notices that are due of values that are not finite, and return them to show.

        The display's thread calls this too, for the values that worker processes report.
        """
        meter, notices = self._meter, []
        for name, value, iteration in meter.values.metrics.take_not_finite():
            where = f" on rank {meter.rank[0]}" if meter.rank else ""
            snapshot = meter.snapshot(with_items_in_hand=True)._replace(iteration=iteration)
            text = phrases.at_iteration(f"{name} is {value}{where}", snapshot)
            notices.append(Event.notice(snapshot, text))
            self._add_to_record(notices[-1])
        return notices

    def _add_to_record(self, event: Event) -> None:
        if recorder := self._recorder:
            recorder.add(event)

    def _close_outputs(self, to_show: list[Event], to_record: Event | None) -> None:
        """Give both outputs their last lines before waiting for either."""
        panel, recorder = self.panel, self._recorder
        self.forget_display()
        try:
            if recorder and to_record:
                recorder.add(to_record)
            if panel:
                DISPLAY.close(panel, to_show)
        finally:
            if recorder:
                recorder.close()

    def _submit(self, line: LastingLine) -> None:
        (self.combiner.submit if self.combiner else self.deliver)(line)

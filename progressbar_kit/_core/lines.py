"""Makes the lines that stay: an epoch's line, a `log` line, a notice and the closing line.

Epoch lines and `log` lines are also where a value is judged for the best.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Protocol

from .._util.formatting import count
from ..snapshot import Best, LoggedBest, Snapshot
from .best import BestSoFar
from .events import EndedEpoch, Ending, Event, Kind, Outcome
from .means import MeanSums, Sums, means_of
from .meter import Meter
from .output import Output

_EPOCHS_NEVER_THINNED = 1000


class Line(NamedTuple):
    """An epoch line, a `log` line or the closing line, on its way to the `outputs`."""

    event: Event
    sums: MeanSums  # These are the sums behind the means on the line.
    outputs: Sequence[Output] = ()  # A line that no output takes may still set a new best.
    epoch: int | None = None  # A best value on the line belongs to this epoch, counted from 1.

    def judge(self, best: BestSoFar, means: Mapping[str, float]) -> bool:
        """Offer the line's value to `best`, with `means` in place of its own. Say if it won."""
        snapshot = self.event.snapshot
        values = {**snapshot.metrics, **means}
        if self.event.kind is Kind.EPOCH:
            return best.consider(values, self.epoch, snapshot.iteration, Best)
        is_on_line = best.name in self.event.logged
        return is_on_line and best.consider(values, self.epoch, snapshot.iteration, LoggedBest)


class Ranks(Protocol):
    """The other ranks of a distributed job. `_processes/rank_figures.py` explains each method."""

    combines: bool

    def note_reported(self, names: Collection[str]) -> None: ...
    def note_sums(self) -> None: ...
    def note_loaded(self) -> None: ...
    def submit(self, line: Line) -> None: ...
    def held_lines(self) -> list[Line]: ...
    def means_so_far(self, line: Line) -> dict[str, float]: ...
    def sync(self) -> tuple[Snapshot, bool]: ...
    def figures_to_save(self) -> list[tuple[dict[str, Sums], dict[str, float]]]: ...
    def finish(self, closing: Line) -> Event: ...


class Lines:
    """Hands one run's lines to its `outputs`, of which a bar that is off has none."""

    def __init__(self, meter: Meter) -> None:
        self.outputs: list[Output] = []
        self.ranks: Ranks | None = None
        self.writes_empty_epochs = True  # An epoch without metrics may get a line for its time.
        self._meter = meter
        self._epochs_with_metrics = 0

    def epoch(self, ended: EndedEpoch) -> None:
        """Judge an epoch that has ended for the best value, and write its line if it gets one."""
        metrics, self._meter.best.given_at = self._meter.metrics, None
        has_metrics = bool(metrics.of_epoch())
        always = has_metrics and self._epochs_with_metrics < _EPOCHS_NEVER_THINNED
        self._epochs_with_metrics += always
        is_new = ended.saved_values is None or ended.saved_values != metrics.fingerprint()
        is_new &= has_metrics or self.writes_empty_epochs
        takers = [
            output
            for output in self.outputs
            if is_new and output.takes_epoch(ended, has_metrics=has_metrics, always=always)
        ]
        if takers or self.ranks or (has_metrics and self._meter.best.name):
            self._submit(self.line_of(ended)._replace(outputs=takers))

    def line_of(self, ended: EndedEpoch) -> Line:
        """Make the line of an epoch whose steps are over. This waits for its values on a device."""
        self.read_devices(everything=True)
        metrics = self._meter.metrics
        sums = metrics.sums(of_epoch=True)
        snapshot = self._meter.snapshot()._replace(
            iteration=ended.iteration,
            epoch=ended.number,
            epoch_detail=ended.number,
            fraction=ended.fraction,
            metrics=metrics.of_epoch(),
            means=means_of(sums.exact),
        )
        return Line(Event.epoch(snapshot, ended.seconds), sums, epoch=ended.number)

    def log(self, names: list[str], *, ends_means: bool = True) -> None:
        """Leave a line with these metrics. Without epochs it also has the means, and ends them."""
        meter = self._meter
        if ends_means and not meter.position.has_epochs:
            names = [*meter.metrics.end_means(), *names]
        if meter.best.name in names:
            meter.best.given_at = None
        if self.outputs or self.ranks or meter.best.name in names:
            self.read_devices(everything=True)
            event = Event.log(meter.snapshot(with_items_in_hand=True), names)
            epoch = meter.position.epoch_of_a_value(event.snapshot.iteration)
            self._submit(Line(event, meter.metrics.sums(), self.outputs, epoch))

    def deliver(self, line: Line) -> None:
        """See whether an epoch line or a `log` line sets a new best, and write it."""
        best = self._meter.best
        is_best = line.judge(best, {})
        snapshot = line.event.snapshot._replace(best=best.best)
        for output in line.outputs:
            output.add(line.event._replace(snapshot=snapshot, is_best=is_best))

    def best_with(self, awaiting: EndedEpoch | None) -> BestSoFar:
        """Return the best as it will be after the lines that are held back, and this epoch's."""
        lines = self.ranks.held_lines() if self.ranks else []
        if awaiting and self._meter.best.name in self._meter.metrics.of_epoch():
            lines.append(self.line_of(awaiting))
        best = copy(self._meter.best)
        for line in lines:
            line.judge(best, self.ranks.means_so_far(line) if self.ranks else {})
        return best

    def notice(self, text: str, iteration: float | None = None) -> None:
        """Leave a line that says `text`, and at which `iteration` that happened, if it is given."""
        snapshot = self._meter.snapshot()
        if iteration is not None:
            text = f"{text} at iteration {count(iteration)}"
            snapshot = snapshot._replace(iteration=iteration)
        for output in self.outputs:
            output.add(Event.notice(snapshot, text))

    def read_devices(self, *, everything: bool = False) -> None:
        """Fetch the values on devices that are due to be read and needed, or else `everything`."""
        meter = self._meter
        if everything or self.outputs or self.ranks or meter.has_lazy_sums:
            meter.read_devices(everything=everything)
            self.tell_of_not_finite()

    def tell_of_not_finite(self) -> None:
        """Leave a notice for each metric that has newly become NaN or infinite."""
        meter = self._meter
        for name, value, iteration in meter.metrics.take_not_finite():
            where = f" on rank {meter.rank[0]}" if meter.rank else ""
            self.notice(f"{name} is {value}{where}", iteration)

    def close(self, ending: Ending) -> None:
        """Write the closing line where it is wanted, and let go of the outputs."""
        end, takers = None, []
        try:
            takers = [output for output in self.outputs if output.takes_end(ending.outcome)]
            if takers or self.ranks:
                end = self._closing_event(ending)
            if takers and ending.outcome is not Outcome.FAILED:
                self._warn_if_no_best()
        finally:
            outputs = self.outputs
            self.forget_outputs()
            for output in outputs:
                output.close(end if output in takers else None)

    def forget_outputs(self) -> None:
        """Write nothing more, not even a closing line."""
        self.outputs, self.ranks = [], None

    def _closing_event(self, ending: Ending) -> Event:
        self.read_devices(everything=True)
        event = Event.end(self._meter.summary(), *ending)
        if self.ranks:
            event = self.ranks.finish(Line(event, self._meter.metrics.sums()))
            event = event._replace(snapshot=event.snapshot._replace(best=self._meter.best.best))
        return event

    def _warn_if_no_best(self) -> None:
        meter = self._meter
        if meter.best.name and not meter.best.best:
            names = ", ".join(meter.metrics.shown()) or "none"
            meter.warnings.add(
                "best",
                f"there is no best {meter.best.name!r}, since it had no finite value at the end of "
                f"an epoch or in a call of bar.log(); the metrics were: {names}",
            )

    def _submit(self, line: Line) -> None:
        if self.ranks:
            self.ranks.submit(line)
        else:
            self.deliver(line)

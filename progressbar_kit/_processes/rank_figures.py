"""A bar's figures as they travel between the ranks of a distributed job, and how they combine.

Every rank offers its means and tallies twice: now and then for the live block, and exactly for
each line that stays. Rank 0 holds such a line back until the others' parts have come. This module
sends nothing itself; the thread in `integrations/_ranks.py` does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import monotonic, sleep
from typing import Any, NamedTuple
from zlib import crc32

from .._core.events import Event, Kind
from .._core.lines import Line
from .._core.means import MeanSums, Sums, means_of
from .._core.run import HasRun, run_of
from .._util.formatting import count as format_count
from ..snapshot import Best, Snapshot

LINE_TIMEOUT = 1.8  # Rank 0 holds a line back no longer, so that it is out within two seconds.
_SECONDS_TO_DELIVER = 0.2
_MOST_UNSYNCED = 1000

# One rank's figures in JSON types, with the keys that `RankFigures._part` gives.
Part = dict[str, Any]


class WaitingLine(NamedTuple):
    key: str  # Every rank has the same key for the same line.
    part: Part
    line: Line
    due: float  # At this time by `monotonic`, rank 0 gives up on the ranks that are missing.
    needs_others: bool


class RankFigures:
    """Becomes the bar's `Combiner`. Without `combine`, only values that are not finite are shared.

    `end_exchange` is called when the bar closes. It sends what is waiting, and returns in time.
    """

    def __init__(
        self, bar: HasRun, rank: int, world: int, combine: bool, end_exchange: Callable[[], None]
    ) -> None:
        self.waiting: deque[WaitingLine] = deque()
        self._run = run_of(bar)
        self._lines, self._meter = self._run.lines, self._run.meter
        self._rank, self._world, self.combines = rank, world, combine
        self._end_exchange = end_exchange
        self._is_connected = True
        self._others: Sequence[Part] = ()  # These are the latest live figures of the other ranks.
        self._told_of: set[str] = set()
        self._last_log: tuple[str, int] = "", 0
        # A `log` line ends the means and starts them again. These are the iterations of the last
        # two such lines, so ranks that have the same pair have means over the same steps.
        self._mean_span: tuple[float, float] = 0, 0
        self._closing: Event | None = None
        # `sync` judges these lines again with every rank's part. Each has the best before it.
        self._unsynced: deque[tuple[str, Line, Best | None]] = deque(maxlen=_MOST_UNSYNCED)

    def attach(self) -> None:
        """Have the bar's lines come through here from now on."""
        self._lines.ranks = self
        if self.combines and self._rank == 0:
            self._meter.amend(self._amend)

    # What the job's thread calls, through the announcer.

    def submit(self, line: Line) -> None:
        event = line.event
        ended_means = (
            sorted(line.sums.shown.keys() & event.logged) if event.kind is Kind.LOG else []
        )
        if ended_means:
            self._mean_span = self._mean_span[1], event.snapshot.iteration
        part = self._part(line.sums)
        has_figures = self.combines and bool(part["sums"] or part["tallies"])
        needs_others = has_figures or event.kind is Kind.END
        waiting = WaitingLine(
            self._key(event, ended_means), part, line, monotonic() + LINE_TIMEOUT, needs_others
        )
        if self._meter.best.name in event.snapshot.metrics:
            self._unsynced.append((waiting.key, line, self._meter.best.best))
        # A line that needs nobody still waits behind earlier ones, so that lines keep their order.
        is_held = self._rank == 0 and (needs_others or bool(self.waiting))
        if not is_held:
            self._deliver(line)
        if is_held or needs_others:
            self.waiting.append(waiting)
        if not self._is_connected:
            self.disconnect()

    def wait_for_best(self) -> None:
        name = self._meter.best.name
        for waiting in self.waiting.copy():
            if self._rank == 0 and name in waiting.line.event.snapshot.metrics:
                give_up_at = waiting.due + _SECONDS_TO_DELIVER
                while waiting in self.waiting.copy() and monotonic() < give_up_at:
                    sleep(0.01)

    def finish(self, closing: Line) -> Event:
        self.submit(closing)
        self._end_exchange()
        self.disconnect()
        return self._closing or closing.event

    def sync(self, from_every_rank: Callable[[Any], list[Any]]) -> Snapshot:
        """Return one snapshot on every rank. `from_every_rank` is a collective that gathers."""
        snapshot, best = self._run.snapshot(), self._meter.best
        start_from = self._unsynced[0][2] if self._unsynced else best.best
        lines = {key: line for key, line, _ in self._unsynced}
        self._unsynced.clear()
        if at_hand := self._run.epochs.at_hand():
            line = self._lines.line_of(at_hand)
            lines[self._key(line.event, [])] = line
        sums = {key: line.sums.shown for key, line in lines.items()}
        parts, sums_by_rank = zip(*from_every_rank((self.live_part(), sums)), strict=True)
        self.wait_for_best()
        best.best = start_from
        for key, line in lines.items():
            means = _mean_over(its_sums.get(key, {}) for its_sums in sums_by_rank)
            best.consider(candidate := line.candidate(best, means))
            if candidate and line.event.kind is Kind.EPOCH:
                best.agreed_epoch = line.epoch
        combined = self._combined(snapshot, parts[0], parts[1:])._replace(best=best.best)
        # Reported values are rank 0's, so its answer is everyone's.
        answer: Snapshot = from_every_rank(combined)[0]
        best.best = answer.best
        return answer

    # What the exchanging thread calls.

    def live_part(self) -> Part:
        """Return this rank's figures as they stand. Values on a device are as last read."""
        return self._part(self._meter.metrics.sums())

    def hear(self, others: Sequence[Part]) -> None:
        """Take in the other ranks' live figures, and tell of their values that are not finite."""
        self._others = others
        for part in others:
            for name, value, iteration in part["not_finite"]:
                if name not in self._told_of:  # Under DDP a NaN soon reaches every rank.
                    self._told_of.add(name)
                    where = f"on rank {part['rank']} at iteration {format_count(iteration)}"
                    self._lines.notice(f"{name} is {value} {where}")

    def complete(self, waiting: WaitingLine, others: Sequence[Part]) -> None:
        """Finish with the first waiting line. On rank 0, `others` are the parts that have come."""
        if not (self.waiting and self.waiting[0] is waiting):  # `disconnect` came first.
            return
        if self._rank == 0:
            line, event = waiting.line, waiting.line.event
            if event.kind is Kind.END:
                self.hear(others)
            if self.combines and waiting.needs_others:
                # After a `log` on some ranks only, the others' means are over other steps.
                alike = [part for part in others if part["span"] == waiting.part["span"]]
                snapshot = self._combined(event.snapshot, waiting.part, alike)
                if event.kind is Kind.END and snapshot.elapsed:  # Its rates are of the whole run.
                    rates = {name: n / snapshot.elapsed for name, n in snapshot.tallies.items()}
                    snapshot = snapshot._replace(tally_rates=rates)
                line = line._replace(event=event._replace(snapshot=snapshot))
            self._deliver(line)
        if self.waiting:
            self.waiting.popleft()

    def disconnect(self) -> None:
        """Wait for no other rank any more. Lines then have this rank's figures alone."""
        self._is_connected = False
        for waiting in self.waiting.copy():
            self.complete(waiting, ())

    def _deliver(self, line: Line) -> None:
        if line.event.kind is Kind.END:
            self._closing = line.event
        else:
            self._lines.deliver(line)

    def _key(self, event: Event, ended_means: list[str]) -> str:
        if event.kind is not Kind.LOG:
            return f"epoch {event.snapshot.epoch}" if event.kind is Kind.EPOCH else "end"
        # A job may log some lines on rank 0 alone, so lines are not matched by their number.
        names = crc32(repr(ended_means).encode())
        key, (last_key, repeats) = f"log {event.snapshot.iteration} {names}", self._last_log
        self._last_log = key, repeats + 1 if key == last_key else 0
        return "{} {}".format(*self._last_log)

    def _part(self, sums: MeanSums) -> Part:
        meter, tallies = self._meter, self._meter.tallies
        rates = tallies.rates(meter.now())
        totals = {name: (total, rates.get(name)) for name, total in tallies.totals().items()}
        return {
            "rank": self._rank,
            "epoch": meter.position.epoch,
            "span": list(self._mean_span),
            "sums": sums.shown if self.combines else {},
            "exact": sums.exact if self.combines else {},
            "tallies": totals if self.combines else {},
            "not_finite": meter.metrics.not_finite[:],
        }

    def _amend(self, snapshot: Snapshot) -> Snapshot:
        own = self.live_part()
        # A rank's last report may still be of the epoch before, whose means do not belong here.
        no_means: Part = {"sums": {}, "exact": {}}
        others = [
            part if part["epoch"] == own["epoch"] else part | no_means for part in self._others
        ]
        return self._combined(snapshot, own, others)

    def _combined(self, snapshot: Snapshot, own: Part, others: Sequence[Part]) -> Snapshot:
        """Replace the snapshot's means and tallies by those of all the parts together."""
        parts = own, *others
        totals: dict[str, float] = {}
        rates: dict[str, float | None] = {}
        for part in parts:
            for name, (total, rate) in part["tallies"].items():
                totals[name] = totals.get(name, 0) + total
                rates[name] = (rates.get(name) or 0) + (rate or 0) or None
        if not (totals or any(part["sums"] for part in parts)):
            return snapshot
        heard = 1 + len(others)
        return snapshot._replace(
            metrics={**snapshot.metrics, **_mean_over(part["sums"] for part in parts)},
            means=_mean_over(part["exact"] for part in parts),
            tallies=totals,
            tally_rates=rates,
            ranks=f"{heard} ranks" if heard == self._world else f"{heard} of {self._world} ranks",
        )


def _mean_over(sums_by_rank: Iterable[Mapping[str, Sums]]) -> dict[str, float]:
    """Return the mean of each metric over all these ranks."""
    combined: dict[str, Sums] = {}
    for sums in sums_by_rank:
        for name, (total, weight) in sums.items():
            before = combined.get(name, (0.0, 0.0))
            combined[name] = before[0] + total, before[1] + weight
    return means_of(combined)

"""A bar's figures as they travel between the ranks of a distributed job, and how they combine.

Every rank offers its means and tallies as a *part*: now and then for the live block, exactly for
each line that stays, and exactly when rank 0 saves a state. Rank 0 holds a line back until the
others' parts have come. This module sends nothing itself; the thread in `rank_watcher.py` does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from time import monotonic, sleep
from typing import Any, NamedTuple
from zlib import crc32

from .._core.events import Event, Kind
from .._core.lines import Line
from .._core.means import MeanSums, Sums, added, means_of
from .._core.run import Run
from .._util.formatting import count as format_count
from ..snapshot import Best, Snapshot

LINE_TIMEOUT = 1.8  # Rank 0 holds a line back no longer, so that it is out within two seconds.
_SECONDS_TO_DELIVER = 0.2
_MOST_UNSYNCED = 1000
_MOST_EARLIER_PARTS = 2000

# One rank's figures in JSON types, with the keys that `RankFigures._part` gives.
Part = dict[str, Any]
# The count, and the calls of `average` and `tally` at that count. Ranks that run the same code
# pass through the same moments, though not at the same time.
Moment = list[float]


class WaitingLine(NamedTuple):
    key: str  # Every rank has the same key for the same line.
    part: Part
    line: Line
    due: float  # At this time by `monotonic`, rank 0 gives up on the ranks that are missing.
    needs_others: bool


class Question(NamedTuple):
    """Rank 0 is saving a state, and wants the parts that the others had at this `moment`."""

    moment: Moment
    due: float
    answer: list[Part]


class RankFigures:
    """Becomes the bar's `Lines.ranks`. Without `combine`, it shares only what is not finite.

    `gather` is a collective that returns what every rank has passed to it. `end_exchange` is called
    when the bar closes. It sends what is waiting, and returns in time.
    """

    def __init__(
        self,
        run: Run,
        rank_and_world: tuple[int, int],
        combine: bool,
        gather: Callable[[Any], list[Any]],
        end_exchange: Callable[[], None],
    ) -> None:
        self.waiting: deque[WaitingLine] = deque()
        self.question: Question | None = None
        self.combines = combine
        self._run, self._meter, self._lines = run, run.meter, run.lines
        self._rank, self._world = rank_and_world
        self._gather, self._end_exchange = gather, end_exchange
        self._is_connected = True
        self._closing: Event | None = None
        self._last_log: tuple[str, int] = "", 0
        # A `log` line ends the means and starts them again. These are the iterations of the last
        # two such lines, so ranks that have the same pair have means over the same steps.
        self._mean_span: tuple[float, float] = 0, 0
        self._last_call: Moment = [0, 0]
        self._first_reported: dict[str, str] = {}
        self._earlier_parts: deque[Part] = deque(maxlen=_MOST_EARLIER_PARTS)
        # `sync` judges these lines again with every rank's part. Each has the best before it.
        self._unsynced: deque[tuple[str, Line, Best | None]] = deque(maxlen=_MOST_UNSYNCED)
        # This is what we know of the other ranks.
        self._live_parts: Sequence[Part] = ()
        self._synced: tuple[Moment, Sequence[Part]] = [], ()
        self._differing: set[str] = set()  # They have reported other values under these names.
        self._told_of: set[str] = set()

    def attach(self) -> None:
        """Have the bar's lines come through here from now on."""
        self._lines.ranks = self
        if self.combines and self._rank == 0:
            self._meter.amend(self._amend)
        self.note_loaded()

    # What the job's thread calls, through the run.

    def note_loaded(self) -> None:
        """If a loaded state has the figures of all ranks, leave them to rank 0."""
        if self._rank and self.combines and self._meter.has_all_ranks_figures:
            self._meter.metrics.forget_means()
            self._meter.tallies.restore({})

    def note_reported(self, names: Collection[str]) -> None:
        """Keep each name's first value. The latest ones would differ just by their age."""
        if new := set(names) - self._first_reported.keys():
            shown = self._meter.metrics.shown()
            self._first_reported.update({name: repr(shown.get(name)) for name in new})

    def note_sums(self) -> None:
        """Note a call of `average` or `tally`. Rank 0 may ask for its result when we are past."""
        count, calls = self._moment()
        self._last_call = [count, calls + 1]
        if self._rank and self.combines:
            self._earlier_parts.append(self.live_part())

    def submit(self, line: Line) -> None:
        """Pass the line to `Lines.deliver` once the other ranks' figures have joined it."""
        event = line.event
        ended_means = sorted(line.sums.shown.keys() & event.logged)
        if ended_means:
            self._mean_span = self._mean_span[1], event.snapshot.iteration
        part = self._part(line.sums, _reported(event.snapshot.metrics, line.sums))
        needs_others = bool(part["sums"] or part["tallies"]) or event.kind is Kind.END
        key, due = self._key(event, ended_means), monotonic() + LINE_TIMEOUT
        if self._meter.best.name in event.snapshot.metrics:
            self._unsynced.append((key, line, self._meter.best.best))
        # A line that needs nobody still waits behind earlier ones, so that lines keep their order.
        is_held = self._rank == 0 and (needs_others or bool(self.waiting))
        if not is_held:
            metrics = {**event.snapshot.metrics, **self.means_so_far(line)}
            self._deliver(line, event.snapshot._replace(metrics=metrics))
        if is_held or needs_others:
            self.waiting.append(WaitingLine(key, part, line, due, needs_others))
        if not self._is_connected:
            self.disconnect()

    def held_lines(self) -> list[Line]:
        """Return the lines that have not been judged yet, since they wait for other ranks."""
        return [waiting.line for waiting in self.waiting.copy()] if self._rank == 0 else []

    def means_so_far(self, line: Line) -> dict[str, float]:
        """Return the means of a line, over the parts of other ranks that have already come."""
        if line.event.kind is not Kind.EPOCH:
            return {}
        known = sorted([*self._live_parts, *self._synced[1]], key=lambda part: part["moment"])
        parts = {part["rank"]: part for part in known if part["epoch"] == line.epoch}.values()
        theirs = [{name: part["sums"][name] for name in part["of_epoch"]} for part in parts]
        means = means_of(added([line.sums.shown, *theirs]))
        return {name: mean for name, mean in means.items() if name in line.sums.shown}

    def sync(self) -> tuple[Snapshot, bool]:
        """With every rank, return a snapshot of them all, and whether a best has just been set."""
        meter, best = self._meter, self._meter.best
        meter.read_devices(everything=True)
        unsynced, sums = list(self._unsynced), meter.metrics.sums()
        self._unsynced.clear()
        own = self._part(sums, _reported(meter.metrics.shown(), sums))
        gathered = self._gather((own, {key: line.sums.shown for key, line, _ in unsynced}))
        others = [part for rank, (part, _) in enumerate(gathered) if rank != self._rank]
        self._synced = own["moment"], others
        self._compare(own, others)
        self._wait_for_best()
        if unsynced:
            best.best = unsynced[0][2]
        for key, line, _ in unsynced:
            line.judge(best, means_of(added(lines.get(key, {}) for _, lines in gathered)))
        # Reported values are rank 0's, so its answer is everyone's.
        answer = self._run.snapshot(), self._run.has_new_best(), best.best
        snapshot, is_best, best.best = self._gather(answer)[0]
        return snapshot, is_best

    def figures_to_save(self) -> list[tuple[dict[str, Sums], dict[str, float]]]:
        """On rank 0, wait for the sums and the tallies that each other rank had at this moment."""
        self._wait_for_best()
        if self._rank or not self.combines:
            return []
        parts = self._other_parts()
        if self._synced[0] != self._moment():
            self.question = asked = Question(self._moment(), monotonic() + LINE_TIMEOUT, [])
            self._wait_until(lambda: self.question is None, asked.due)
            # A rank that does not answer may have closed its bar, so its last part stands in.
            parts = list({p["rank"]: p for p in (*self._live_parts, *asked.answer)}.values())
        return [(p["exact"], {name: n for name, (n, _) in p["tallies"].items()}) for p in parts]

    def finish(self, closing: Line) -> Event:
        """Deliver the lines that are waiting, and return the event of the closing line."""
        self.submit(closing)
        self._end_exchange()
        self.disconnect()
        return self._closing or closing.event

    # What the exchanging thread calls.

    def live_part(self) -> Part:
        """Return this rank's figures as they stand. Values on a device are as last read."""
        return self._part(self._meter.metrics.sums(), self._first_reported.copy())

    def part_at(self, moment: Moment, *, is_last_chance: bool) -> Part | None:
        """Return the part that this rank had at `moment`, or None if it has yet to get there."""
        if self._moment() < moment and not is_last_chance:
            return None
        parts = [part for part in self._earlier_parts.copy() if part["moment"] <= moment]
        return parts[-1] if parts else self._part(MeanSums({}, {}), {}) | {"tallies": {}}

    def hear(self, others: Sequence[Part]) -> None:
        """Take in the other ranks' live figures, and tell of their values that are not finite."""
        self._live_parts = others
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
            event, snapshot = waiting.line.event, waiting.line.event.snapshot
            if event.kind is Kind.END:
                self.hear(others)
            if self.combines and waiting.needs_others:
                # After a `log` on some ranks only, the others' means are over other steps.
                alike = [part for part in others if part["span"] == waiting.part["span"]]
                self._compare(waiting.part, alike)
                snapshot = self._combined(snapshot, waiting.part, alike)
                if event.kind is Kind.END and snapshot.elapsed:  # Its rates are of the whole run.
                    rates = {name: n / snapshot.elapsed for name, n in snapshot.tallies.items()}
                    snapshot = snapshot._replace(tally_rates=rates)
            self._deliver(waiting.line, snapshot)
        if self.waiting:
            self.waiting.popleft()

    def disconnect(self) -> None:
        """Wait for no other rank any more. Lines then have this rank's figures alone."""
        self._is_connected = False
        for waiting in self.waiting.copy():
            self.complete(waiting, ())

    def _deliver(self, line: Line, snapshot: Snapshot) -> None:
        event = line.event._replace(snapshot=snapshot)
        if event.kind is Kind.END:
            self._closing = event
        else:
            self._lines.deliver(line._replace(event=event))

    def _wait_for_best(self) -> None:
        """Wait until no line that may set a new best is held back."""
        name = self._meter.best.name

        def is_judged() -> bool:
            return not any(name in line.event.snapshot.metrics for line in self.held_lines())

        self._wait_until(is_judged, monotonic() + LINE_TIMEOUT)

    def _wait_until(self, is_done: Callable[[], bool], due: float) -> None:
        while self._is_connected and not is_done() and monotonic() < due + _SECONDS_TO_DELIVER:
            sleep(0.005)

    def _key(self, event: Event, ended_means: list[str]) -> str:
        if event.kind is Kind.END:
            return "end"
        if event.kind is Kind.EPOCH:
            return f"epoch {event.snapshot.epoch}"
        # A job may log some lines on rank 0 alone, so lines are not matched by their number.
        names = crc32(repr(ended_means).encode())
        key, (last_key, repeats) = f"log {event.snapshot.iteration} {names}", self._last_log
        self._last_log = key, repeats + 1 if key == last_key else 0
        return "{} {}".format(*self._last_log)

    def _moment(self) -> Moment:
        count, last_call = self._meter.counter.read(), self._last_call
        return last_call if last_call[0] == count else [count, 0]

    def _other_parts(self) -> Sequence[Part]:
        moment, parts = self._synced
        return parts if moment == self._moment() else self._live_parts

    def _part(self, sums: MeanSums, reported: dict[str, str]) -> Part:
        meter, waiting = self._meter, self._run.epochs.waiting
        rates = meter.tallies.rates(meter.now())
        totals = {name: (total, rates.get(name)) for name, total in meter.tallies.totals().items()}
        if not self.combines:
            sums, totals, reported = MeanSums({}, {}), {}, {}
        return {
            "rank": self._rank,
            "moment": self._moment(),
            "epoch": waiting.number if waiting else meter.position.epoch + 1,
            "of_epoch": list(sums.shown.keys() & meter.metrics.of_epoch()),
            "span": list(self._mean_span),
            "sums": sums.shown,
            "exact": sums.exact,
            "tallies": totals,
            "reported": reported,
            "not_finite": meter.metrics.not_finite[:],
        }

    def _compare(self, own: Part, others: Sequence[Part]) -> None:
        for name, value in own["reported"].items():
            if any(part["reported"].get(name, value) != value for part in others):
                self._differing.add(name)

    def _amend(self, snapshot: Snapshot) -> Snapshot:
        own = self.live_part()
        self._compare(own, self._live_parts)
        others = [_without_stale_means(part, own) for part in self._other_parts()]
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
        heard = len(parts)
        return snapshot._replace(
            metrics={**snapshot.metrics, **means_of(added(part["sums"] for part in parts))},
            means=means_of(added(part["exact"] for part in parts)),
            tallies=totals,
            tally_rates=rates,
            ranks=f"{heard} ranks" if heard == self._world else f"{heard} of {self._world} ranks",
            own_metrics=tuple(name for name in snapshot.metrics if name in self._differing),
        )


def _reported(metrics: Mapping[str, object], sums: MeanSums) -> dict[str, str]:
    return {name: repr(value) for name, value in metrics.items() if name not in sums.shown}


def _without_stale_means(part: Part, own: Part) -> Part:
    """Keep those of another rank's means that are of the same epoch as ours. Its part may lag."""
    is_same_epoch = part["epoch"] == own["epoch"]
    differing = {*part["of_epoch"]} ^ {*own["of_epoch"]} if is_same_epoch else part["sums"]
    stale = own["sums"].keys() & differing
    sums = {name: each for name, each in part["sums"].items() if name not in stale}
    exact = {name: each for name, each in part["exact"].items() if name not in stale}
    return part | {"sums": sums, "exact": exact}

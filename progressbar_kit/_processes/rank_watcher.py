"""`watch_ranks`: a thread on each rank that shares what its loop is doing, through the job's store.

Every rank publishes a report about once a second, and its part of each line as that is made. Rank
0 reads them. `_blame.py` judges the reports, and `_run/ranks.py` combines the figures.
"""

from __future__ import annotations

import json
import os
import random
import sys
import threading
from collections import Counter, deque
from contextlib import closing, suppress
from time import monotonic, sleep
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from .._core.run import run_of
from .._core.stages import DATA, OTHER
from .._util import checks
from ..bar import ProgressBar
from ..snapshot import Snapshot
from .rank_blame import Report, hung_rank, slow_rank
from .rank_figures import LINE_TIMEOUT, Part, RankFigures, WaitingLine
from .rank_store import Connection, next_prefix

_SECONDS_BETWEEN_SAMPLES = 0.05
_SAMPLES_KEPT = 200
_SECONDS_BETWEEN_TRIES = 0.01  # A closing bar looks this often for the other ranks' parts.
_REPORTS_A_SECOND = 200  # This is for all ranks together. Each reports at most once a second.
_MISSED_REPORTS = 3
_STAGES_REPORTED = 4
_MOST_NOTICES = 8
_CLOSING_TIMEOUT = LINE_TIMEOUT + 0.1

_combined: WeakKeyDictionary[ProgressBar, RankFigures] = WeakKeyDictionary()


def _in_torch(*paths: str) -> tuple[str, ...]:
    return tuple(os.path.normpath(f"/torch/{path}") for path in paths)


_COLLECTIVES = _in_torch("distributed", "nn/parallel", "autograd", "cuda")
# These are for loops that name no stages. The innermost frame that matches decides.
_STAGES = dict(
    zip(
        _in_torch("utils/data", "autograd", "nn/modules", "optim"),
        (DATA, "backward", "forward", "optimizer"),
        strict=True,
    )
)


def watch_ranks(bar: ProgressBar, *, combine: bool = False) -> None:
    """Have rank 0's bar name a rank that is slow or hung, or that has a value that is not finite.

    Call it on every rank, in the loop's thread, after ``init_process_group``. It watches until the
    bar closes. It uses no collective, so the loop never waits for it. Outside a distributed job
    it does nothing. A rank counts as slow if it is busy while the others wait in a collective for
    about a third of the time.

    Example::

        with ProgressBar((10, "epoch")) as bar:
            watch_ranks(bar, combine=True)

    Args:
        bar: This rank's bar.
        combine: Whether rank 0 shows the means of `average` and the totals of `tally` over all
            ranks, and says "4 ranks". Otherwise it shows its own, and says "rank 0 of 4". The
            values of `report` are always rank 0's. Rank 0 holds a line back for up to two seconds
            for the other ranks' parts, and a `log` line needs them at the same iteration. So the
            best value in ``bar.snapshot()`` lags behind. To save or stop by it, use `sync_ranks`.
    """
    _check_bar(bar)
    checks.flag("combine", combine)
    if (distributed := _distributed()) and not run_of(bar).is_closed:
        _Watcher(bar, distributed, combine).start()


def sync_ranks(bar: ProgressBar) -> Snapshot:
    """Return a `Snapshot` whose means, tallies and best value cover all ranks.

    Every rank must call this at the same point, as it would a collective, and all get the same
    answer. The best value includes the epoch at hand. The bar needs
    ``watch_ranks(bar, combine=True)``. Outside a distributed job this returns ``bar.snapshot()``.

    Example::

        for epoch in bar.epochs():
            train_and_validate()
            if sync_ranks(bar).best.epoch == epoch + 1:
                save_the_model()
    """
    _check_bar(bar)
    if (distributed := _distributed()) is None:
        return bar.snapshot()
    if bar not in _combined:
        raise ValueError("sync_ranks(bar) needs watch_ranks(bar, combine=True) before it")

    def from_every_rank(ours: object) -> list[Any]:
        gathered = [None] * distributed.get_world_size()
        distributed.all_gather_object(gathered, ours)
        return gathered

    return _combined[bar].sync(from_every_rank)


def _check_bar(bar: object) -> None:
    if not isinstance(bar, ProgressBar):
        raise TypeError(checks.wrong("bar", "a progressbar_kit.ProgressBar", bar))


def _distributed() -> Any:
    """Return `torch.distributed` if this is one of several ranks, and otherwise None."""
    distributed: Any = sys.modules.get("torch.distributed")
    in_group = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if in_group and distributed.get_world_size() > 1 else None


def seconds_between_reports(world: int) -> float:
    return max(1.0, world / _REPORTS_A_SECOND)


def publish(connection: Connection, rank: int, report: Report | None, part: Part) -> None:
    """Replace a rank's entry in the store. A rank whose bar has closed has no report."""
    connection.store.set(f"rank {rank}", json.dumps([report, part]))


class Judge:
    """Rank 0's part: one request for all the reports, and a verdict on them."""

    def __init__(self, connection: Connection, world: int) -> None:
        self.slow: tuple[int, str] | None = None
        self.hung: str | None = None
        self._connection, self._keys = connection, [f"rank {rank}" for rank in range(world)]
        self._beats: dict[int, tuple[int, int]] = {}  # The last beat, and how often it was seen.
        for key in self._keys:
            connection.store.append(key, "")  # Reading a key that does not exist would wait for it.

    def look(self) -> list[Part]:
        """Bring `slow` and `hung` up to date, and return the figures of the other ranks."""
        reports, silent, parts = {}, [], []
        for rank, text in enumerate(self._connection.store.multi_get(self._keys)):
            fields, part = json.loads(text) if text else (None, None)
            if rank and part:
                parts.append(part)
            if fields:
                report = Report(*fields)
                beat, repeats = self._beats.get(rank, (None, 0))
                repeats = repeats + 1 if report.beat == beat else 0
                self._beats[rank] = report.beat, repeats
                if repeats < _MISSED_REPORTS:
                    reports[rank] = report
                else:
                    silent.append(rank)
        self.slow, self.hung = slow_rank(reports), hung_rank(reports, silent)
        return parts


class _Watcher:
    def __init__(self, bar: ProgressBar, distributed: Any, combine: bool) -> None:
        self._run, self._meter = run_of(bar), run_of(bar).meter
        self._distributed, self._prefix = distributed, next_prefix()
        self._rank, self._world = distributed.get_rank(), distributed.get_world_size()
        self._figures = RankFigures(bar, self._rank, self._world, combine, self._stop)
        if combine:
            _combined[bar] = self._figures
        self._loop_thread = threading.get_ident()
        # Each sample has the loop's stage, and whether the loop was waiting in a collective.
        self._samples: deque[tuple[str, bool]] = deque(maxlen=_SAMPLES_KEPT)
        self._judge: Judge | None = None
        self._named: set[int] = set()
        self._count = self._meter.counter.read()
        self._open = threading.Lock()  # It is released when the bar closes.
        self._thread = threading.Thread(None, self._work, "progressbar_kit ranks", daemon=True)

    def start(self) -> None:
        self._open.acquire()
        with suppress(RuntimeError):  # No thread is to be had.
            self._thread.start()
            self._run.on_close(self._stop)
            self._meter.amend(self._amend)
            self._figures.attach()

    def _stop(self) -> None:
        with suppress(RuntimeError):  # We have been stopped before.
            self._open.release()
            # A thread that came back from C++ after Python's exit would abort the process.
            self._thread.join(_CLOSING_TIMEOUT)

    def _amend(self, snapshot: Snapshot) -> Snapshot:
        if (judge := self._judge) is None:
            return snapshot
        if snapshot.stall is not None:
            return snapshot._replace(stall=judge.hung or snapshot.stall)
        return snapshot._replace(slow_rank=judge.slow and judge.slow[1])

    def _work(self) -> None:
        try:
            default = self._distributed.distributed_c10d._get_default_store()
            with closing(Connection(default, self._prefix)) as connection:
                self._judge = Judge(connection, self._world) if self._rank == 0 else None
                self._watch(connection)
                self._say_goodbye(connection)
        except Exception:  # The store is gone, which is for the job to find out.
            pass
        finally:
            self._judge = None
            self._figures.disconnect()

    def _watch(self, connection: Connection) -> None:
        period, rng = seconds_between_reports(self._world), random.Random()
        due, beat, since = monotonic() + period * rng.random(), 0, 0
        # The moments are random, so that the samples do not keep step with the loop.
        while self._is_open_after(_SECONDS_BETWEEN_SAMPLES * rng.uniform(0.5, 1.5)):
            self._samples.append(self._sample())
            since += 1
            self._exchange_lines(connection)
            if monotonic() >= due:
                due, beat = monotonic() + period, beat + 1
                report = self._report(beat, since)
                publish(connection, self._rank, report, self._figures.live_part())
                since = 0
                if self._judge:
                    self._figures.hear(self._judge.look())
                    self._tell(self._judge)

    def _is_open_after(self, seconds: float) -> bool:
        if self._open.acquire(timeout=seconds):
            self._open.release()
            return False
        return bool(self._distributed.is_initialized())

    def _say_goodbye(self, connection: Connection) -> None:
        # Rank 0 may end as soon as it has our last line, so that line goes last.
        publish(connection, self._rank, None, self._figures.live_part())
        self._exchange_lines(connection)
        while self._figures.waiting:
            sleep(_SECONDS_BETWEEN_TRIES)
            self._exchange_lines(connection)

    def _exchange_lines(self, connection: Connection) -> None:
        """Send this rank's parts of lines, or on rank 0, show the lines that are complete."""
        for waiting in self._figures.waiting.copy():
            others: list[Part] | None = []
            if self._rank:
                connection.store.append(waiting.key, json.dumps(waiting.part) + "\n")
            elif waiting.needs_others:
                others = self._collect(connection, waiting)
            if others is None:
                return
            self._figures.complete(waiting, others)

    def _collect(self, connection: Connection, waiting: WaitingLine) -> list[Part] | None:
        """Return the other ranks' parts of a line, or None if some may still come."""
        connection.store.append(waiting.key, "")
        texts = connection.store.multi_get([waiting.key])[0].splitlines()
        if len(texts) < self._world - 1 and monotonic() < waiting.due:
            return None
        connection.store.delete_key(waiting.key)
        by_rank = {part["rank"]: part for part in map(json.loads, texts)}
        return [by_rank[rank] for rank in sorted(by_rank)]

    def _sample(self) -> tuple[str, bool]:
        frame: FrameType | None = sys._current_frames().get(self._loop_thread)
        waiting = frame is not None and any(p in frame.f_code.co_filename for p in _COLLECTIVES)
        stage = self._meter.stages.innermost()
        while frame and stage is None:
            path, frame = frame.f_code.co_filename, frame.f_back
            stage = next((name for part, name in _STAGES.items() if part in path), None)
        return (stage or OTHER)[:40], waiting

    def _report(self, beat: int, since: int) -> Report:
        samples = list(self._samples)
        counts = Counter(stage for stage, waiting in samples if not waiting)
        busy = {k: round(n / len(samples), 3) for k, n in counts.most_common(_STAGES_REPORTED)}
        latest = [waiting for _, waiting in samples[-since:]]
        waiting = round(sum(latest) / len(latest), 2)
        return Report(beat, self._meter.counter.read(), samples[-1][0], waiting, len(samples), busy)

    def _tell(self, judge: Judge) -> None:
        """Leave a line the first time that a rank is slow while the run moves."""
        count, self._count = self._count, self._meter.counter.read()
        if judge.slow and count != self._count and len(self._named) < _MOST_NOTICES:
            rank, text = judge.slow
            if rank not in self._named:
                self._named.add(rank)
                self._run.lines.notice(text)

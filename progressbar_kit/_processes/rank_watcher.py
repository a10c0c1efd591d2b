"""`watch_ranks`: a thread on each rank that shares what its loop is doing, through the job's store.

Every rank publishes a report about once a second, and its part of each line as that is made. Rank
0 reads them. `rank_blame.py` judges the reports, and `rank_figures.py` combines the figures.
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

from .._core.run import Run
from .._core.stages import DATA, OTHER
from ..snapshot import Snapshot
from .rank_blame import Report, hung_rank, slow_rank
from .rank_figures import LINE_TIMEOUT, Part, RankFigures
from .rank_store import Connection, next_prefix

_SECONDS_BETWEEN_SAMPLES = 0.05
_SAMPLES_KEPT = 200
_SAMPLES_OF_A_WAIT = 10
_SECONDS_BETWEEN_TRIES = 0.01  # A closing bar looks this often for the other ranks' parts.
_REPORTS_A_SECOND = 200  # This is for all ranks together. Each reports at most once a second.
_QUESTIONS_A_SECOND = 2000  # All ranks together look this often whether rank 0 is saving.
_MISSED_REPORTS = 3
_STAGES_REPORTED = 4
_MOST_NOTICES = 8
_CLOSING_TIMEOUT = LINE_TIMEOUT + 0.1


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


class Watcher:
    """One rank's thread. `distributed` is the module `torch.distributed`."""

    def __init__(self, run: Run, distributed: Any, combine: bool) -> None:
        self._run, self._meter = run, run.meter
        self._distributed, self._prefix = distributed, next_prefix()
        self._rank, self._world = both = distributed.get_rank(), distributed.get_world_size()
        self.figures = RankFigures(run, both, combine, self._gather, self._stop)
        # When rank 0 saves a state, it asks the others for their figures. This is the last such
        # question that this rank has asked or answered, and the time to look for the next.
        self._question, self._next_look = b"", 0.0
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
            self.figures.attach()

    def _gather(self, ours: object) -> list[Any]:
        gathered = [None] * self._world
        self._distributed.all_gather_object(gathered, ours)
        return gathered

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
            self.figures.disconnect()

    def _watch(self, connection: Connection) -> None:
        period, rng = seconds_between_reports(self._world), random.Random()
        due, beat, since = monotonic() + period * rng.random(), 0, 0
        # The moments are random, so that the samples do not keep step with the loop.
        while self._is_open_after(_SECONDS_BETWEEN_SAMPLES * rng.uniform(0.5, 1.5)):
            self._samples.append(self._sample())
            since += 1
            self._exchange_lines(connection)
            if self.figures.combines:
                self._exchange_state(connection, is_due=monotonic() >= due)
            if monotonic() >= due:
                due, beat = monotonic() + period, beat + 1
                report = self._report(beat, since)
                publish(connection, self._rank, report, self.figures.live_part())
                since = 0
                if self._judge:
                    self.figures.hear(self._judge.look())
                    self._tell(self._judge)

    def _is_open_after(self, seconds: float) -> bool:
        if self._open.acquire(timeout=seconds):
            self._open.release()
            return False
        return bool(self._distributed.is_initialized())

    def _say_goodbye(self, connection: Connection) -> None:
        # Rank 0 may end as soon as it has our last line, so that line goes last.
        publish(connection, self._rank, None, self.figures.live_part())
        self._exchange_lines(connection)
        while self.figures.waiting:
            sleep(_SECONDS_BETWEEN_TRIES)
            self._exchange_lines(connection)

    def _exchange_lines(self, connection: Connection) -> None:
        """Send this rank's parts of lines, or on rank 0, show the lines that are complete."""
        for waiting in self.figures.waiting.copy():
            others: list[Part] | None = []
            if self._rank:
                connection.store.append(waiting.key, json.dumps(waiting.part) + "\n")
            elif waiting.needs_others:
                others = self._collect(connection, waiting.key, waiting.due)
            if others is None:
                return
            self.figures.complete(waiting, others)

    def _exchange_state(self, connection: Connection, *, is_due: bool) -> None:
        """Look for a question with each report, and more often in a job that is known to save."""
        if self._rank == 0:
            self._ask(connection)
        elif is_due or (self._question and monotonic() >= self._next_look):
            self._next_look = monotonic() + self._world / _QUESTIONS_A_SECOND
            self._answer(connection)

    def _ask(self, connection: Connection) -> None:
        """If rank 0 is saving a state, ask the others for their parts of it."""
        if question := self.figures.question:
            key = f"state {question.due}"
            if (text := json.dumps([key, question.moment]).encode()) != self._question:
                connection.store.set("question", text)
                self._question = text
            if (parts := self._collect(connection, key, question.due)) is not None:
                question.answer.extend(parts)
                self.figures.question = None

    def _answer(self, connection: Connection) -> None:
        if (text := connection.read("question")) != self._question:
            key, moment = json.loads(text)
            # A rank that makes fewer calls than rank 0 never reaches that moment. It then waits
            # for rank 0 in a collective, and so must answer with what it has.
            is_waiting = all(waiting for _, waiting in list(self._samples)[-_SAMPLES_OF_A_WAIT:])
            if part := self.figures.part_at(moment, is_last_chance=is_waiting):
                connection.store.append(key, json.dumps(part) + "\n")
                self._question = text
            else:
                self._question = b"unanswered"

    def _collect(self, connection: Connection, key: str, due: float) -> list[Part] | None:
        """Return the other ranks' parts under `key`, or None if some may still come."""
        texts = connection.read(key).splitlines()
        if len(texts) < self._world - 1 and monotonic() < due:
            return None
        connection.store.delete_key(key)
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

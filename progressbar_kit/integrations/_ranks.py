"""`watch_ranks`: a thread on each rank that says where its loop is, through the job's own store."""

from __future__ import annotations

import json
import os
import random
import sys
import threading
from collections import Counter, deque
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from types import FrameType
from typing import Any

from .. import _checks as checks
from .._model.stages import DATA, OTHER
from .._run.driver import Driver
from ..bar import ProgressBar
from ..snapshot import Snapshot
from ._blame import Report, hung_rank, slow_rank

_SECONDS_BETWEEN_SAMPLES = 0.05
_SAMPLES_KEPT = 200
_REPORTS_A_SECOND = 200  # from all ranks together; each reports at most once a second
_MISSED_REPORTS = 3
_STAGES_REPORTED = 4
_MOST_NOTICES = 8
_CLOSING_TIMEOUT = 1.0


def _in_torch(*paths: str) -> tuple[str, ...]:
    return tuple(os.path.normpath(f"/torch/{path}") for path in paths)


_COLLECTIVES = _in_torch("distributed", "nn/parallel", "autograd", "cuda")
# For loops that name no stages. The innermost frame that matches decides.
_STAGES = dict(
    zip(
        _in_torch("utils/data", "autograd", "nn/modules", "optim"),
        (DATA, "backward", "forward", "optimizer"),
        strict=True,
    )
)


def watch_ranks(bar: ProgressBar) -> None:
    """Call it on every rank, in the loop's thread. Rank 0's bar names a rank that is slow or hung.

    It watches until the bar closes. Outside a distributed run it does nothing.
    """
    if not isinstance(bar, ProgressBar):
        raise TypeError(checks.wrong("bar", "a progressbar_kit.ProgressBar", bar))
    distributed: Any = sys.modules.get("torch.distributed")
    in_group = distributed and distributed.is_available() and distributed.is_initialized()
    if in_group and distributed.get_world_size() > 1 and not Driver(bar).is_closed:
        _Watcher(Driver(bar), distributed).start()


def seconds_between_reports(world: int) -> float:
    return max(1.0, world / _REPORTS_A_SECOND)


def key_of(rank: int) -> str:
    return f"progressbar_kit/{rank}"


class Judge:
    """Rank 0's part: one request for all the reports, and a verdict on them."""

    def __init__(self, store: Any, world: int) -> None:
        self.slow: tuple[int, str] | None = None
        self.hung: str | None = None
        self._store, self._keys = store, [key_of(rank) for rank in range(world)]
        self._beats: dict[int, tuple[int, int]] = {}  # the last seen, and how often since
        for key in self._keys:
            store.append(key, "")  # makes it if need be, so that reading never waits

    def look(self) -> None:
        reports, silent = {}, []
        for rank, text in enumerate(self._store.multi_get(self._keys)):
            if text:
                report = Report(*json.loads(text))
                beat, repeats = self._beats.get(rank, (None, 0))
                repeats = repeats + 1 if report.beat == beat else 0
                self._beats[rank] = report.beat, repeats
                if repeats < _MISSED_REPORTS:
                    reports[rank] = report
                else:
                    silent.append(rank)
        self.slow, self.hung = slow_rank(reports), hung_rank(reports, silent)


class _Watcher:
    def __init__(self, driver: Driver, distributed: Any) -> None:
        self._driver, self._distributed = driver, distributed
        self._rank, self._world = distributed.get_rank(), distributed.get_world_size()
        self._loop_thread = threading.get_ident()
        self._samples: deque[tuple[str, bool]] = deque(maxlen=_SAMPLES_KEPT)  # stage, waiting
        self._judge: Judge | None = None
        self._named: set[int] = set()
        self._count = driver.count
        self._open = threading.Lock()  # released when the bar closes
        self._thread = threading.Thread(target=self._run, name="progressbar_kit ranks", daemon=True)

    def start(self) -> None:
        self._open.acquire()
        with suppress(RuntimeError):  # no thread is to be had
            self._thread.start()
            self._driver.on_close(self._stop)
            self._driver.amend(self._amend)

    def _stop(self) -> None:
        self._open.release()
        if self._thread is not threading.current_thread():
            self._thread.join(_CLOSING_TIMEOUT)  # back from C++ after exit, it would abort

    def _amend(self, snapshot: Snapshot) -> Snapshot:
        if (judge := self._judge) is None:
            return snapshot
        if snapshot.stall is not None:
            return snapshot._replace(stall=judge.hung or snapshot.stall)
        return snapshot._replace(slow_rank=judge.slow and judge.slow[1])

    def _run(self) -> None:
        try:
            store = self._distributed.distributed_c10d._get_default_store()
            if hasattr(store, "clone"):  # a connection of our own, which the job never waits for
                store = store.clone()
                store.set_timeout(timedelta(seconds=10))
            self._judge = Judge(store, self._world) if self._rank == 0 else None
            self._watch(store)
        except Exception:  # the store is gone, which is for the job to find out
            pass
        finally:
            self._judge = None

    def _watch(self, store: Any) -> None:
        period, rng = seconds_between_reports(self._world), random.Random()
        due, beat, since = monotonic() + period * rng.random(), 0, 0
        # At random moments, lest the samples keep step with the loop.
        while not self._open.acquire(timeout=_SECONDS_BETWEEN_SAMPLES * rng.uniform(0.5, 1.5)):
            if not self._distributed.is_initialized():
                return
            self._samples.append(self._sample())
            since += 1
            if monotonic() >= due:
                due, beat = monotonic() + period, beat + 1
                store.set(key_of(self._rank), json.dumps(self._report(beat, since)))
                since = 0
                if self._judge:
                    self._judge.look()
                    self._tell(self._judge)

    def _sample(self) -> tuple[str, bool]:
        frame: FrameType | None = sys._current_frames().get(self._loop_thread)
        waiting = frame is not None and any(p in frame.f_code.co_filename for p in _COLLECTIVES)
        stage = self._driver.stage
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
        return Report(beat, self._driver.count, samples[-1][0], waiting, len(samples), busy)

    def _tell(self, judge: Judge) -> None:
        """Leave a line the first time that a rank is slow while the run moves."""
        count, self._count = self._count, self._driver.count
        if judge.slow and count != self._count and len(self._named) < _MOST_NOTICES:
            rank, text = judge.slow
            if rank not in self._named:
                self._named.add(rank)
                self._driver.notice(text)

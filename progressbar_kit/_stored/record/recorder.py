"""Decides which lines one bar adds to its record, and when."""

from __future__ import annotations

import math
from functools import partial
from itertools import count
from time import monotonic

from ..._core.events import EndedEpoch, Event, Kind
from ..._core.output import SECONDS_BETWEEN_EPOCH_LINES, Output
from ..._core.run import Run
from ..._display.display import DISPLAY
from ..._look.layout import AnyRenderer
from ..._util.locks import call_locked, current_task_or_thread
from ...snapshot import Snapshot
from . import lines
from .fields import to_keys
from .file import record_file
from .uncaught import note_end

_SECONDS_BETWEEN_FRAMES = 2.0, 20.0  # The gap is a twentieth of the elapsed time, within these.
# The start line waits this long, since a loop gives its length, and a job loads its saved state,
# just after the bar starts.
_START_DELAY = 0.05
_START_DELAY_IF_THINNED = 2.0

_bar_numbers = count()


class Recorder(Output):
    """One open bar's side of a record. Bars that are open on a file together form one run.

    The job's thread and the file's thread both add lines, and take the meter's lock to do so.
    """

    def __init__(self, run: Run, path: str, renderer: AnyRenderer) -> None:
        self._run, self._meter, self._file = run, run.meter, record_file(path)
        self.owner = current_task_or_thread()
        self._path, self._renderer = path, renderer
        self._start: Event | None = None  # It is None once the start line has been added.
        self._is_thinned = not self._file.thinning.admits_bar()
        # `status` reads only the end of a record, so each line repeats these.
        self._last_epoch_seconds: float | None = None
        self._not_finite_since: dict[str, int] = {}

    def open(self, first: float) -> None:
        """Begin to record a run that starts at the iteration `first`."""
        self.restart(first)
        self._file.open(self, self._is_thinned)
        is_main = self._names["launched"] and not (self._names["nested"] or self._is_thinned)
        if is_main and self._meter.position.length(first):
            # If the process is killed in its first step, only this line tells `run` so.
            call_locked(self._meter.lock, self._add_start)
            self._file.flush()

    def join(self, run: str, is_nested: bool) -> None:
        """Learn which run this bar is part of. The file calls this before any line is added."""
        names = {"run": run, "bar": next(_bar_numbers), "nested": is_nested}
        self._names = {**names, **lines.process_extras(self._path)}

    def restart(self, first: float) -> None:
        """Record a start at the iteration `first`, in place of any that is not yet written."""
        # A bar that is thinned will probably never need its snapshot.
        snapshot = Snapshot() if self._is_thinned else self._meter.snapshot()
        delay = _START_DELAY_IF_THINNED if self._is_thinned else _START_DELAY
        self._last_frame, self._start_due = self._meter.time_open(), monotonic() + delay
        self._last_frame_at, self._last_epoch_at = monotonic(), self._meter.elapsed
        self._start = Event.frame(snapshot._replace(iteration=first))

    def add(self, event: Event) -> None:
        """Have `event` written soon. This never waits for the disk."""
        call_locked(self._meter.lock, self._add, event)

    def takes_epoch(self, ended: EndedEpoch, *, has_metrics: bool, always: bool) -> bool:
        if is_taken := always or ended.at - self._last_epoch_at >= SECONDS_BETWEEN_EPOCH_LINES:
            self._last_epoch_at = ended.at
        return is_taken

    def after_step(self) -> None:
        if not self._meter.in_real_time:  # The file's thread can only keep up with real time.
            self.add_frame_if_due()

    def add_start(self) -> None:
        """Add the start line now, unless it has been added."""
        self._meter.poll()  # The steps so far must not seem to come after a bar that opens now.
        call_locked(self._meter.lock, self._add_start)

    def add_frame_if_due(self) -> None:
        """After the meter has been sampled, add a progress line if it is time for one."""
        call_locked(self._meter.lock, self._add_frame_if_due)

    def poll(self) -> None:
        """Keep up with the run, also during a stall. The file's thread calls this."""
        if not self._run.writes_to(self):
            self._file.remove(self)
        elif monotonic() >= self._start_due:
            self.add_start()
            self.add_frame_if_due()

    def close(self, end: Event | None) -> None:
        """Leave the file, and wait a moment for the last lines to reach it."""
        self._file.remove(self)
        if end:
            matters = self._file.thinning.note_end(end) and not self._names["nested"]
            note_end(self._path, end, self._extras())
            if self._is_thinned and self._start:
                key = (end.snapshot.label, end.outcome) if matters else self._names["nested"]
                self._file.thinning.hold(key, partial(lines.line, end, self._extras()))
                return
            self.add(end)
        self._file.flush()

    def _add(self, event: Event) -> None:
        self._add_start()
        snapshot = event.snapshot
        if event.kind is Kind.EPOCH and event.epoch_took:
            self._last_epoch_seconds = event.epoch_took[1]
        for name, value in snapshot.metrics.items():
            if not isinstance(value, float) or math.isfinite(value):
                self._not_finite_since.pop(name, None)
            elif snapshot.epoch is not None:
                is_over = event.kind is Kind.EPOCH or snapshot.epoch_fraction == 1
                self._not_finite_since.setdefault(name, snapshot.epoch + (not is_over))
        extras = self._extras()
        if (
            event.kind is Kind.FRAME
            and not self._names["nested"]
            and (rows := DISPLAY.worker_rows())
        ):
            extras["workers"] = [to_keys(row) for row in rows[: lines.MOST_WORKERS]]
        self._file.add(partial(lines.line, event, extras))

    def _extras(self) -> dict[str, object]:
        return {
            **self._names,
            "outside_loop": self._run.outside_loop,
            "last_epoch_seconds": self._last_epoch_seconds,
            "not_finite_since": dict(self._not_finite_since),
        }

    def _add_start(self) -> None:
        start, self._start = self._start, None
        if start:
            start = Event.frame(self._meter.snapshot()) if self._is_thinned else start
            position, snapshot = self._meter.position, start.snapshot
            snapshot = snapshot._replace(
                training_length=position.length(self._meter.count),
                fraction=position.fraction(snapshot.iteration, snapshot.elapsed),
            )
            start = start._replace(snapshot=snapshot)
            extras = {**lines.start_extras(self._renderer), **self._extras()}
            self._file.add(partial(lines.line, start, extras))

    def _add_frame_if_due(self) -> None:
        elapsed, (least, most) = self._meter.time_open(), _SECONDS_BETWEEN_FRAMES
        gap = min(max(self._last_frame / 20, least), most)
        is_due = elapsed - self._last_frame >= gap
        # The user's clock may run slow, and `watch` judges by real time whether the job lives.
        if (is_due or monotonic() - self._last_frame_at >= most) and self._run.writes_to(self):
            self._last_frame, self._last_frame_at = elapsed, monotonic()
            self._add(Event.frame(self._meter.snapshot()))

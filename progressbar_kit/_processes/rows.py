"""Shows the bars of worker processes as rows in their parent's block.

The parent says in shared memory whether it has a bar open, and how that is shown. While it has, a
worker's bars count as nested. The worker puts their snapshots in its slot, and writes their lasting
lines itself, so the parent's work does not depend on how many bars come and go.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from enum import IntEnum
from itertools import islice
from time import time

from .._display import environment
from .._display.sharing import files
from .._stored.record import fields
from ..snapshot import Snapshot
from . import shared_memory
from .shared_memory import SharedMemory

_NAME = "rows"
# The header says how the parent is shown, the gap of its log, and when a worker's bar last moved.
_SHOWN_AS, _GAP, _MOVED_AT = range(3)
_MOST_ROWS, _MOST_METRICS = 16, 12  # These hold for each worker, and for each row.


class Shown(IntEnum):
    NOT = 0
    LIVE = 1
    PLAIN = 2
    JSON = 3


class Workers:
    """The parent's side. The memory is made only once the process may have workers."""

    def __init__(self) -> None:
        self.rows: list[Snapshot] = []
        self.are_expected = False  # The process has forked, or has made a `Remote`.
        self._memory: SharedMemory | None = None
        self._moved_at = 0.0

    def are_possible(self) -> bool:
        return self.are_expected or "multiprocessing" in sys.modules

    def tell(self, shown: Shown, gap: float) -> None:
        """Say how this process's bars are shown. A worker's own workers join its parent."""
        if shown and not self._memory and not environment.is_worker():
            with suppress(OSError):  # The workers then write plain lines.
                self._memory = shared_memory.create(_NAME)
        if self._memory:
            self._memory.header[_GAP], self._memory.header[_SHOWN_AS] = gap, shown

    def read(self) -> bool:
        """Bring `rows` up to date, and return whether a worker's bar has moved since last time."""
        if (memory := self._memory) is None or not memory.header[_SHOWN_AS]:
            self.rows = []
            return False
        notes = [memory.read(slot) for slot in memory.slots() if memory.is_held(slot)]
        rows = [row for note in notes if isinstance(note, list) for row in note[:_MOST_ROWS]]
        self.rows = [fields.to_snapshot(row) for row in rows if isinstance(row, dict)]
        before, self._moved_at = self._moved_at, memory.header[_MOVED_AT]
        return self._moved_at > before


class Parent:
    """The worker's side. It may find its parent late, since a pool can be older than the bar."""

    def __init__(self) -> None:
        self.pid: int | None = None  # A `Remote` can name a process that did not start this one.
        self._memory: SharedMemory | None = None
        self._has_rows = False
        # A worker that sends its output elsewhere wants its bars there.
        self.places = {files.destination(sys.stdout), files.destination(sys.stderr)}

    def look_for(self) -> None:
        if not self._memory and (pid := self.pid or environment.parent_pid()):
            with suppress(OSError):
                self._memory = shared_memory.attach((pid, _NAME))

    @property
    def shown(self) -> float:
        """One of `Shown`. It is false unless the parent lives and has a bar open."""
        memory = self._memory
        return memory.header[_SHOWN_AS] if memory and memory.is_held() else Shown.NOT

    @property
    def gap(self) -> float:
        return self._memory.header[_GAP] if self._memory else 0

    def note_life(self) -> None:
        if self._memory:
            self._memory.header[_MOVED_AT] = time()

    def show(self, snapshots: list[Snapshot]) -> None:
        """Replace this worker's rows."""
        if self._memory and (snapshots or self._has_rows):
            self._has_rows = bool(snapshots)
            rows = [fields.to_keys(_trimmed(snapshot)) for snapshot in snapshots[:_MOST_ROWS]]
            while not self._memory.write(rows):
                rows.pop()


def _trimmed(snapshot: Snapshot) -> Snapshot:
    metrics = dict(islice(snapshot.metrics.items(), _MOST_METRICS))
    return snapshot._replace(metrics=metrics, means={}, stages={}, show_stages=False)

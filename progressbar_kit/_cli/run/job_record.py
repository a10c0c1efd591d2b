"""Writes the lines that `run` adds to a record: the job's start, its signs of life, and its end."""

from __future__ import annotations

import signal
import threading
from contextlib import suppress
from time import monotonic

from ..._stored.record import lines
from ..._stored.record.file import append, prepare
from ..._stored.record.reading import is_ours
from ..._stored.record.tail import Tail, UnusableFile
from ..watch.summary import Summary

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 15.0
# This many signs of life take far less room than `status` reads of the end of a file.
_SIGNS_OF_LIFE_FOR_EACH_SUMMARY = 100
_TIMEOUT = 2.0  # We wait this many seconds for the disk, before the job and after it.
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class JobRecord:
    """Only its thread touches the file, so a hung disk cannot hold up the job or its signals.

    The thread also reads how the job's bars end, and repeats the lines that matter in its own last
    line. That spares `status` from searching a long record for them.
    """

    def __init__(self, path: str) -> None:
        """Record the job's start. A path that cannot be opened raises OSError."""
        self._path, self._name = path, lines.new_name()
        self._began = monotonic()
        self._summary = Summary()
        self._error: OSError | None = None
        self._ending: dict[str, object] = {}
        self._has_started, self._has_ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()
        self._has_started.wait(_TIMEOUT)
        if self._error:
            raise self._error

    def end(self, status: int) -> None:
        """Record the job's exit status. A negative one is minus the signal that killed the job."""
        name = _SIGNAL_NAMES.get(-status, f"signal {-status}") if status < 0 else None
        self._ending = {"exit_status": None if name else status, "signal": name}
        self._ending["seconds"] = monotonic() - self._began
        self._has_ended.set()
        self._thread.join(_TIMEOUT)

    def _record(self) -> None:
        try:
            tail = Tail(self._path, start=prepare(self._path))
            self._write(lines.JOB_START, **lines.origin())
        except OSError as error:
            self._error = error
            return
        finally:
            self._has_started.set()
        signs = 0
        while not self._has_ended.wait(_SECONDS_BETWEEN_SIGNS_OF_LIFE):
            signs += 1
            summary = self._summarize(tail)
            is_due = signs % _SIGNS_OF_LIFE_FOR_EACH_SUMMARY == 0
            self._write(lines.JOB_ALIVE, summary=summary if is_due else [])
        self._write(lines.JOB_END, **self._ending, summary=self._summarize(tail))

    def _summarize(self, tail: Tail) -> list[dict[str, object]]:
        with suppress(OSError, UnusableFile):
            for line in filter(is_ours, tail.new_objects(containing=b'"outcome"')):
                self._summary.add(line)
        return self._summary.lines

    def _write(self, event: str, **keys: object) -> None:
        with suppress(OSError):  # A full disk may be cleared, so later lines are still tried.
            append(self._path, lines.job_line(event, self._name, keys) + "\n")

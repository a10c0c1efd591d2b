"""Writes the lines that `run` adds to a record: the job's start, its signs of life, and its end."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

from ..._stored.record import lines
from ..._stored.record.file import append, prepare
from ..._stored.record.tail import UnusableFile
from ..watch.reader import Reader
from .signals import name_of

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 15.0
# This many signs of life take far less room than `status` reads of the end of a file.
_SIGNS_OF_LIFE_FOR_EACH_SUMMARY = 100
_TIMEOUT = 2.0  # We wait this many seconds for the disk, before the job and after it.


class JobRecord:
    """Only its thread touches the file, so a hung disk cannot hold up the job or its signals.

    The thread also reads how the job's bars end, and repeats the lines that matter in its own last
    line. That spares `status` from searching a long record for them.
    """

    def __init__(self, path: str) -> None:
        """Record the job's start. A path that cannot be opened raises OSError."""
        self._path, self._name = path, lines.new_name()
        self._began = monotonic()
        self._error: OSError | None = None
        self._ending: dict[str, object] = {}
        self._has_started, self._has_ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()
        self._has_started.wait(_TIMEOUT)
        if self._error:
            raise self._error

    def end(self, status: int, signals: Mapping[str, float]) -> None:
        """Record the job's exit status, and when each signal reached `run`.

        A negative status is minus the signal that killed the job.
        """
        self._ending = {
            "exit_status": None if status < 0 else status,
            "signal": name_of(-status) if status < 0 else None,
            "seconds": monotonic() - self._began,
            "signals": dict(signals),
            "pid": os.getpid(),
        }
        self._has_ended.set()
        self._thread.join(_TIMEOUT)

    def _record(self) -> None:
        try:
            # A job may log faster than we could read at its end.
            reader = Reader(self._path, prepare(self._path), skips_logs=True)
            self._write(lines.JOB_START, **lines.origin())
        except OSError as error:
            self._error = error
            return
        finally:
            self._has_started.set()
        signs = 0
        while not self._has_ended.wait(_SECONDS_BETWEEN_SIGNS_OF_LIFE):
            signs += 1
            summary = _summarize(reader)
            is_due = signs % _SIGNS_OF_LIFE_FOR_EACH_SUMMARY == 0
            self._write(lines.JOB_ALIVE, summary=summary if is_due else [])
        self._write(lines.JOB_END, **self._ending, summary=_summarize(reader))

    def _write(self, event: str, **keys: object) -> None:
        with suppress(OSError):  # A full disk may be cleared, so later lines are still tried.
            append(self._path, lines.job_line(event, self._name, keys) + "\n")


def _summarize(reader: Reader) -> list[dict[str, object]]:
    with suppress(OSError, UnusableFile):
        reader.read()
    return reader.job.summary.lines if reader.job else []

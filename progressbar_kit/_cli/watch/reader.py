"""Keeps up with the last job in a file, and with the age of that job's last line."""

from __future__ import annotations

import os
from time import monotonic, time

from ..._stored.record.reading import Line, check_version, is_job_line, is_ours
from ..._stored.record.tail import OUR_LINE, Tail, UnusableFile
from .jobs import Job, job_after

_BYTES_AT_THE_END = 1 << 15  # That is about 40 lines of a bar.
_BYTES_TO_SEARCH = 1 << 22  # A job may print a lot around the lines of its JSON log.

NO_JOB = 'it has no lines from a bar with record= or mode="json"'


class Reader:
    """Reads a file from the byte `start`, and then whatever the file gains."""

    def __init__(self, path: str, start: int = 0, *, skips_logs: bool = False) -> None:
        self.job: Job | None = None
        self._tail = Tail(path, start, b'{"event": "log"' if skips_logs else None)
        self._written_at = 0.0  # This is on our monotonic clock.

    @property
    def age(self) -> float:
        return monotonic() - self._written_at

    def read(self) -> None:
        before = self.job.last if self.job else None
        # Other programs also log a start with a version. So a line that has no iteration counts
        # as a newer format of ours only if the file has no job that we can read.
        doubtful: Line = {}
        for line in self._tail.new_objects():
            if "iteration" in line or is_job_line(line):
                check_version(line)
            elif "version" in line:
                doubtful = line
            if is_ours(line) or is_job_line(line):
                self.job = job_after(self.job, line)
        if self.job is None:
            check_version(doubtful)
        if self.job is None or self.job.last is before:
            return
        # The job's clock may differ from ours. We saw the line arrive if it follows an earlier one
        # in the same file, and otherwise it is at least as old as the file's last change.
        written = min(self.job.last["time"], self._tail.modified)
        saw_it_arrive = before is not None and self.job.last["time"] >= before["time"]
        self._written_at = monotonic() - (0 if saw_it_arrive else max(0, time() - written))


def read_the_end(path: str) -> Reader:
    """Return a reader that has read only as much of the file as tells the state of its last job."""
    refuse_large_other_file(path)
    size, wanted = os.path.getsize(path), _BYTES_AT_THE_END
    while True:
        reader = Reader(path, max(0, size - wanted))
        reader.read()
        if wanted >= size or (reader.job and not reader.job.needs_earlier_lines):
            return reader
        wanted *= 4


def refuse_large_other_file(path: str) -> None:
    """Raise UnusableFile for a large file with no line of ours at either end."""
    if os.path.isfile(path) and os.path.getsize(path) > 2 * _BYTES_TO_SEARCH:
        with open(path, "rb") as file:
            if not OUR_LINE.search(file.read(_BYTES_TO_SEARCH)):
                file.seek(-_BYTES_TO_SEARCH, os.SEEK_END)
                if not OUR_LINE.search(file.read()):
                    raise UnusableFile(NO_JOB)

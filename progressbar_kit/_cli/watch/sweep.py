"""Finds the records that some paths name, and keeps up with the job in each."""

from __future__ import annotations

import os
from collections.abc import Sequence
from glob import escape, glob
from typing import NamedTuple

from ..._stored.record.tail import UnusableFile, cause_of
from .jobs import Job, State
from .reader import NO_JOB, Reader, read_the_end

_SUFFIX = ".jsonl"


class Entry(NamedTuple):
    """One file at one moment. It has a job, or else a `problem` that says why not."""

    name: str
    path: str
    job: Job | None = None
    age: float = 0.0
    problem: str | None = None
    is_awaited: bool = False  # The file is missing or has no job, but a job may yet write to it.

    @property
    def state(self) -> State:
        return self.job.state(self.age) if self.job else State.UNUSABLE


class Sweep:
    """The jobs in some records and folders.

    Attributes:
        entries: What `read` found in each file, sorted by name.
        empty_folders: The folders in which it found no record.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.entries: list[Entry] = []
        self.empty_folders: list[str] = []
        self._paths = paths
        self._readers: dict[str, Reader] = {}

    def read(self) -> None:
        found = {path: _records_in(path) for path in self._paths}
        self.empty_folders = [path for path, records in found.items() if not records]
        paths = {os.path.abspath(path): path for records in found.values() for path in records}
        # A name has only what tells the files apart, as in "lr-1e-3/run". `commonpath` would raise
        # for paths on two drives.
        shared = os.path.dirname(os.path.commonprefix(list(paths)))  # noqa: RUF071
        names = {
            whole.removeprefix(shared).lstrip(os.sep).removesuffix(_SUFFIX): path
            for whole, path in paths.items()
        }
        self.entries = [self._entry(name, names[name]) for name in sorted(names)]

    def _entry(self, name: str, path: str) -> Entry:
        try:
            if reader := self._readers.pop(path, None):  # After an error, we start afresh.
                reader.read()
            reader = self._readers[path] = reader or read_the_end(path)
        except (OSError, UnusableFile) as error:
            return Entry(
                name, path, problem=cause_of(error), is_awaited=isinstance(error, FileNotFoundError)
            )
        if reader.job is None:
            return Entry(name, path, problem=NO_JOB, is_awaited=True)
        reader.job.lasting.take()  # A row does not show them, so they need not fill the memory.
        return Entry(name, path, reader.job, reader.age)


def _records_in(path: str) -> list[str]:
    """Return the records in a folder. Any other path stands for itself."""
    return glob(os.path.join(escape(path), f"*{_SUFFIX}")) if os.path.isdir(path) else [path]

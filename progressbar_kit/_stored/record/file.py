"""Appends lines to a record, from a thread that serves that file alone.

A hung disk therefore holds up neither the job nor its other output, and a stalled terminal does
not silence the record.
"""

from __future__ import annotations

import os
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Protocol

from ..._display.display import DISPLAY
from ..._display.environment import is_first_rank
from ..._util import checks
from ..._util.locks import locked, register_at_fork
from ..._util.worker import Worker
from .lines import LAUNCHED_VARIABLE, new_name
from .tail import OUR_LINE
from .thinning import Thinning

RECORD_VARIABLE = "PROGRESSBAR_KIT_RECORD"

_TIMEOUT = 1.0  # The job waits this many seconds for the disk, once for each time that it hangs.
_FORK_TIMEOUT = 0.05
_MOST_WAITING_LINES = 10_000
_BYTES_TO_RECOGNISE = 1 << 16

checked_paths: set[str] = set()  # This process has found that it may append to these.


class NotARecord(OSError):
    """The file holds something else, which our lines would spoil."""


class Source(Protocol):
    """What the file needs to know of a bar that records to it."""

    owner: object

    def join(self, run: str, is_nested: bool) -> None: ...
    def add_start(self) -> None: ...
    def poll(self) -> None: ...


class RecordFile:
    """One path, shared by all the bars of this process that record to it. See `record_file`."""

    def __init__(self, path: str) -> None:
        self.lock = threading.RLock()  # It guards the open bars, and the worker's queue.
        self._sources: dict[Source, None] = {}  # These are the open bars, in the order of opening.
        self._bars_by_owner: Counter[int] = Counter()
        self._run = ""
        self.thinning = Thinning()
        self._path = path
        self._worker = Worker(self.lock, self._tick, lambda: len(self._sources))
        self._waiting: deque[Callable[[], str]] = deque(maxlen=_MOST_WAITING_LINES)
        self._has_dropped_lines = False

    def check(self) -> None:
        """Call `prepare`, and raise what it raises. A hung disk is not waited for."""
        errors: list[OSError] = []

        def try_to_prepare() -> None:
            try:
                prepare(self._path)
            except OSError as error:
                errors.append(error)

        self._worker.submit(try_to_prepare, _TIMEOUT)
        for error in errors:
            if isinstance(error, NotARecord):
                raise ValueError(f"record cannot be {self._path}: {error.strerror}")
            raise OSError(error.errno, f"record cannot be opened: {error.strerror}", self._path)

    def open(self, source: Source, is_thinned: bool) -> None:
        """Add `source` to the run, and poll it ten times a second until it is removed."""
        if (before := self._add_source(source)) and not is_thinned:
            before.add_start()  # An outer bar's start line must come before an inner bar's.
        self._worker.start()

    @locked
    def remove(self, source: Source) -> None:
        if source in self._sources:
            del self._sources[source]
            self._bars_by_owner[owner := id(source.owner)] -= 1
            if self._bars_by_owner[owner] <= 0:
                del self._bars_by_owner[owner]

    def add(self, make_line: Callable[[], str]) -> None:
        """Have the thread make a line and write it, within a tenth of a second."""
        self._has_dropped_lines |= len(self._waiting) == _MOST_WAITING_LINES
        self._waiting.extend([*self.thinning.take(), make_line])

    def flush(self) -> None:
        """Write the waiting lines now, so that the job may read the file or exit."""
        self._waiting.extend(self.thinning.take())
        self._worker.submit(self._write, _TIMEOUT)

    def end_idle_thread(self) -> None:
        if not self._sources:
            self._worker.finish(_FORK_TIMEOUT)

    @locked
    def _add_source(self, source: Source) -> Source | None:
        """Return the newest of the bars that were open before."""
        if (before := next(reversed(self._sources), None)) is None:
            self._run = new_name()
        source.join(self._run, id(source.owner) in self._bars_by_owner)
        self._sources[source] = None
        self._bars_by_owner[id(source.owner)] += 1
        return before

    def _tick(self) -> None:
        for source in self._sources.copy():
            with suppress(Exception):  # One bar's broken clock must not stop the other bars.
                source.poll()
        self._write()

    def _write(self) -> None:
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if waiting:
                if self._path not in checked_paths:  # The path came from the environment.
                    prepare(self._path)
                append(self._path, "".join(f"{make_line()}\n" for make_line in waiting))
        except OSError as error:  # Later lines are still tried, since a full disk may be cleared.
            self._warn(error.strerror or repr(error))
        if self._has_dropped_lines:
            self._warn("the disk did not keep up")

    def _warn(self, cause: str) -> None:
        DISPLAY.warn_once(f"record {self._path}", f"lines are missing from {self._path}: {cause}")


def prepare(path: str) -> int:
    """Create a record and its folder if need be, and return its size. This may raise OSError."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            first, _, rest = file.read(_BYTES_TO_RECOGNISE).lstrip().partition(b"\n")
        # A kill, a full disk or log rotation may have cut the first line.
        is_cut_short = not rest and b'{"event": "'.startswith(first[:11]) and b"}" not in first
        if not (is_cut_short or OUR_LINE.search(first) or OUR_LINE.match(rest.lstrip())):
            raise NotARecord(None, "it holds something other than a record")
    with suppress(FileExistsError):  # A file is in the way, which `append` reports more clearly.
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    size = append(path, "")
    checked_paths.add(path)
    return size


def append(path: str, text: str) -> int:
    """Add `text` in one write, so that the lines of two processes do not mix. Return the new size.

    The file is closed each time, since NFS may not show the lines to other machines until then.
    """
    with open(path, "a+b", buffering=0) as file:
        if text and file.seekable() and file.tell():
            file.seek(-1, os.SEEK_END)
            # A kill or a full disk may have cut the last line short. If another process is just
            # writing that line, this leaves an empty one, which readers skip.
            if file.read(1) != b"\n":
                text = "\n" + text
        data = text.encode()
        while data:
            data = data[file.write(data) :]
        return os.fstat(file.fileno()).st_size


_files: dict[str, RecordFile] = {}


def record_paths(record: object = None, disable: bool = False) -> list[str]:
    """Return the absolute paths of the records of a bar that has these options.

    Only a path that the program itself has asked for raises, if it cannot be used.
    """
    if record is None:
        own = None if disable else _absolute(os.environ.get(RECORD_VARIABLE, ""))
    else:
        own = checks.path("record", record)
        if is_first_rank():
            record_file(own).check()
    of_run = None if disable else os.environ.get(LAUNCHED_VARIABLE)
    if own and of_run and (own == of_run or os.path.realpath(own) == os.path.realpath(of_run)):
        return [of_run]
    return [path for path in (own, of_run) if path]


@cache
def _absolute(path: str) -> str | None:
    """Resolve each path only once, so that it stays the same if the job changes its directory."""
    try:
        return os.path.abspath(os.path.expanduser(path)) if path else None
    except OSError:  # The current directory has been removed.
        return path


record_paths()  # The job may change its directory before it makes its first bar.


def record_file(path: str) -> RecordFile:
    """Return this process's one `RecordFile` for an absolute path."""
    return _files.get(path) or _files.setdefault(path, RecordFile(path))


def _before_fork() -> None:
    # Python warns of a fork while another thread is alive.
    for file in list(_files.values()):
        file.end_idle_thread()


register_at_fork(before=_before_fork, after_in_child=_files.clear)
register_at_fork(after_in_child=checked_paths.clear)

"""The `watch` command: its arguments, its loop and its exit status."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic, sleep, time

from .._formatting import clean
from .lines import Line, check_version, is_ours
from .runs import Run, run_after
from .tail import Tail, UnusableFile
from .view import View

_SECONDS_BETWEEN_READS = 0.2
_SECONDS_FOR_ANOTHER_RUN = 1.0  # A job's next loop may start a new run as soon as one has ended.

_DESCRIPTION = """Show the last run in a file that a bar writes with record=FILE or mode="json", and
follow it until it ends."""
_EPILOG = """The exit status is 0 for a run that is going, finished or stopped; 1 for one that
failed, or with --once has no news; and 2 for a file that cannot be used."""


class Reader:
    """Keeps up with the last run in a file, and with the age of that run's last line."""

    def __init__(self, path: str) -> None:
        self.run: Run | None = None
        self._tail = Tail(path)
        self._written_at = 0.0  # This is on our monotonic clock.

    @property
    def age(self) -> float:
        return monotonic() - self._written_at

    def read(self) -> None:
        before = self.run.last if self.run else None
        # Other programs also log a start with a version. So a line that has no iteration counts
        # as a newer format of ours only if the file has no run that we can read.
        doubtful: Line = {}
        for line in self._tail.new_objects():
            if "iteration" in line:
                check_version(line)
            elif "version" in line:
                doubtful = line
            if is_ours(line):
                self.run = run_after(self.run, line)
        if self.run is None:
            check_version(doubtful)
        if self.run is None or self.run.last is before:
            return
        # The job's clock may differ from ours. We saw the line arrive if it follows an earlier one
        # in the same file, and otherwise it is at least as old as the file's last change.
        written = min(self.run.last["time"], self._tail.modified)
        saw_it_arrive = before is not None and self.run.last["time"] >= before["time"]
        self._written_at = monotonic() - (0 if saw_it_arrive else max(0, time() - written))


def main(arguments: Sequence[str], program: str) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog=program, description=_DESCRIPTION, epilog=_EPILOG)
    parser.add_argument("file", metavar="FILE", help="the record or the log")
    parser.add_argument("--once", action="store_true", help="print the present state and return")
    options = parser.parse_args(arguments)
    path = clean(options.file)
    try:
        reader, view = Reader(options.file), View(sys.stdout)
        try:
            return _show_once(reader, view) if options.once else _follow(reader, view, path)
        finally:
            view.close()
    except (KeyboardInterrupt, BrokenPipeError):
        return 0
    except UnusableFile as error:
        print(f"progressbar_kit: cannot watch {path}: {error}", file=sys.stderr)
    except OSError as error:
        print(f"progressbar_kit: cannot watch {path}: {error.strerror}", file=sys.stderr)
    return 2


def _show_once(reader: Reader, view: View) -> int:
    reader.read()
    if (run := reader.run) is None:
        raise UnusableFile('it has no lines from a bar with record= or mode="json"')
    age = reader.age
    view.show(run, age)
    return int(age > run.overdue_after if run.bars else run.has_failed)


def _follow(reader: Reader, view: View, path: str) -> int:
    _read_if_there(reader)
    if reader.run is None:
        print(f"Waiting for a run to start in {path}", file=sys.stderr)
    while True:
        if run := reader.run:
            view.show(run, reader.age)
            if not run.bars and reader.age > _SECONDS_FOR_ANOTHER_RUN:
                return int(run.has_failed)
        sleep(_SECONDS_BETWEEN_READS)
        _read_if_there(reader)


def _read_if_there(reader: Reader) -> None:
    with suppress(FileNotFoundError):
        reader.read()

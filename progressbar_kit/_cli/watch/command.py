"""The `watch` and `status` commands: their arguments, their loops and their exit statuses."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from time import sleep

from ..._stored.record.tail import UnusableFile, cause_of
from ..._util.formatting import clean
from .jobs import Job, State
from .reader import NO_JOB, Reader, refuse_large_other_file
from .row import Row
from .sweep import Sweep
from .table import TableView
from .view import View, complain, open_stream

_SECONDS_BETWEEN_READS = 0.2
_SECONDS_BETWEEN_SWEEPS = 1.0
_SECONDS_FOR_ANOTHER_RUN = 1.0  # A job's next loop may start a new run as soon as one has ended.

_PATH_HELP = 'a record, a log of mode="json", or a folder whose *.jsonl files are records'
_WATCH = """Show the last job in a record, and follow it until it ends. With several records or a
folder, show a row for each job until none is running."""
_WATCH_EPILOG = """The exit status is 0 for a job that is going, finished or stopped; 1 for one that
failed, was interrupted, or with --once or among several has no news; and 2 for a path that cannot
be used."""
_STATUS = "Print a row for each job, with its state and its progress."
_STATUS_EPILOG = """The exit status is the first of these that holds: 2 if a path cannot be used; 1
if a job is failed, interrupted or lost; 3 if one is running or stalled; 4 if one was stopped;
else 0."""

_EXIT_STATUSES = dict(zip(State, (2, 1, 1, 1, 3, 3, 4, 0), strict=True))


def main(arguments: Sequence[str], program: str) -> int:
    """Run `watch`, and return its exit status."""
    parser = argparse.ArgumentParser(prog=program, description=_WATCH, epilog=_WATCH_EPILOG)
    parser.add_argument("paths", nargs="+", metavar="PATH", help=_PATH_HELP)
    parser.add_argument("--once", action="store_true", help="print the present state and return")
    options = parser.parse_intermixed_args(arguments)
    path, *others = options.paths
    try:
        verdict = None if others else _watch_one(path, options.once)
        verdict = _watch_many(options.paths, options.once) if verdict is None else verdict
        return verdict if verdict in (1, 2) else 0
    except (KeyboardInterrupt, BrokenPipeError):
        return 0
    except (OSError, UnusableFile) as error:
        complain(f"cannot watch {path}: {cause_of(error)}")
        return 2


def status(arguments: Sequence[str], program: str) -> int:
    """Run `status`, and return its exit status."""
    parser = argparse.ArgumentParser(prog=program, description=_STATUS, epilog=_STATUS_EPILOG)
    parser.add_argument("paths", nargs="+", metavar="PATH", help=_PATH_HELP)
    parser.add_argument("--json", action="store_true", help="write a JSON object for each job")
    options = parser.parse_intermixed_args(arguments)
    sweep = Sweep(options.paths)
    try:
        sweep.read()
        if options.json:
            objects = [Row(entry).as_json() for entry in sweep.entries]
            open_stream(sys.stdout).write(objects, [], closing=True)
        else:
            with closing(TableView(sys.stdout)) as view:
                view.show(sweep.entries)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        pass  # The reader has seen enough, and the verdict still holds.
    except OSError as error:
        complain(f"cannot write the status: {cause_of(error)}")
        return 2
    return _verdict(sweep)


def _watch_one(path: str, once: bool) -> int | None:
    """Show one job in full. Return None if the path is a folder, or turns out to be one."""
    refuse_large_other_file(path)
    reader, has_waited = Reader(path), False
    with closing(View(sys.stdout)) as view:
        while not os.path.isdir(path):
            with nullcontext() if once else suppress(FileNotFoundError):
                reader.read()
            if job := reader.job:
                view.show(job, age := reader.age)
                if once or _is_over(job, age):
                    return _EXIT_STATUSES[job.state(age)]
            elif once:
                raise UnusableFile(NO_JOB)
            elif not has_waited:
                has_waited = True
                print(f"Waiting for a run to start in {clean(path)}", file=sys.stderr)
            sleep(_SECONDS_BETWEEN_READS)
    return None


def _watch_many(paths: Sequence[str], once: bool) -> int:
    sweep = Sweep(paths)
    sweep.read()
    for folder in [] if once else sweep.empty_folders:
        print(f"Waiting for a record in {clean(folder)}", file=sys.stderr)
    with closing(TableView(sys.stdout)) as view:
        view.show(sweep.entries)
        while not once and _has_more_to_come(sweep):
            sleep(_SECONDS_BETWEEN_SWEEPS)
            sweep.read()
            view.show(sweep.entries)
    return _verdict(sweep)


def _is_over(job: Job, age: float) -> bool:
    return job.has_ended and (job.is_launched or age > _SECONDS_FOR_ANOTHER_RUN)


def _has_more_to_come(sweep: Sweep) -> bool:
    jobs = [
        (each.job, each.age) for each in sweep.entries if each.job and each.state is not State.LOST
    ]
    is_early = bool(sweep.empty_folders) or all(entry.is_awaited for entry in sweep.entries)
    return is_early or not all(_is_over(*job) for job in jobs)


def _verdict(sweep: Sweep) -> int:
    """Return the exit status of `status`. Say which folders are empty, since they have no row."""
    for folder in sweep.empty_folders:
        complain(f"{folder} has no record, which is a file named *.jsonl")
    if sweep.empty_folders:
        return 2
    return _EXIT_STATUSES[min((entry.state for entry in sweep.entries), key=list(State).index)]

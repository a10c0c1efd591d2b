"""The `run` command: it starts the job, passes signals on to it, and ends as the job did."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from time import sleep

from ..._display.environment import is_first_rank
from ..._stored.record.file import RECORD_VARIABLE
from ..._stored.record.lines import LAUNCHED_VARIABLE
from ..watch.view import complain
from .job_record import JobRecord

_DESCRIPTION = """Run any command with its tqdm bars drawn as ours, and end with its exit status or
signal."""
_RECORD_HELP = "append the job's bars, its signs of life and its end to this file"

_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_TERMINAL = ("SIGINT", "SIGQUIT", "SIGBREAK")  # The terminal sends these to the job too.
_SECONDS_BETWEEN_POLLS = 0.05


def main(arguments: Sequence[str], program: str) -> int:
    """Run the command, and return its exit status. If a signal killed the job, it kills us too."""
    usage = "%(prog)s [-h] [--record FILE] [--] COMMAND..."
    parser = argparse.ArgumentParser(prog=program, usage=usage, description=_DESCRIPTION)
    parser.add_argument("--record", metavar="FILE", help=_RECORD_HELP)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job, with its arguments")
    options = parser.parse_args(arguments)
    if not (command := options.command[1:] if options.command[:1] == ["--"] else options.command):
        parser.error("give a command to run, as in: python train.py")
    path = None if options.record is None else os.path.abspath(os.path.expanduser(options.record))
    try:
        record = JobRecord(path) if path and is_first_rank() else None
    except OSError as error:
        complain(f"cannot record in {options.record}: {error.strerror}")
        return 2
    try:
        status = _run(command, _environment(path))
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        cause = "command not found" if is_missing else error.strerror
        complain(f"cannot run {command[0]}: {cause}")
        status = 127 if is_missing else 126  # A shell uses these statuses.
    if record:
        record.end(status)
    return status if status >= 0 else _die_of(-status)


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Return the job's exit status, or minus the number of the signal that killed it."""
    received: deque[int] = deque()
    passed_on = _numbers(_PASSED_ON)

    def receive(number: int, frame: object) -> None:
        received.append(number)

    for number in passed_on + _numbers(_FROM_THE_TERMINAL):
        if signal.getsignal(number) != signal.SIG_IGN:  # The job is to inherit what nohup ignores.
            signal.signal(number, receive)
    if sys.platform != "win32":  # If SIGCHLD were ignored, every status would read as 0.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    process = subprocess.Popen(command, env=environment, close_fds=False)
    for number in passed_on:  # The job may yet handle a signal that it found ignored.
        signal.signal(number, receive)
    # We poll, because a signal that the record's thread takes would not end a blocking wait.
    while process.poll() is None:
        if not received:
            sleep(_SECONDS_BETWEEN_POLLS)
        elif (number := received.popleft()) in passed_on:
            process.send_signal(number)
    return process.returncode


def _environment(record: str | None) -> dict[str, str]:
    folders = os.path.join(os.path.dirname(__file__), "startup"), os.environ.get("PYTHONPATH")
    added = {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    if record:
        added[RECORD_VARIABLE] = added[LAUNCHED_VARIABLE] = record
    return {**os.environ, **added}


def _die_of(number: int) -> int:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core must not replace the job's.
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return 128 + number  # The first process of a container cannot be killed in that way.


def _numbers(names: Sequence[str]) -> list[int]:
    """Return the numbers of those signals that this platform has."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]

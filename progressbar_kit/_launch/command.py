"""The `run` command: it starts the job, passes signals on to it, and ends as the job did."""

from __future__ import annotations

import argparse
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from .._formatting import clean
from .._output.environment import is_first_rank
from .._output.record.file import RECORD_VARIABLE
from .._output.record.lines import LAUNCHED_VARIABLE
from .job_record import JobRecord

_DESCRIPTION = """Run any command with its tqdm bars drawn as ours, and end with its exit status or
signal."""
_RECORD_HELP = "append the job's bars, its signs of life and its end to this file"

_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_TERMINAL = ("SIGINT", "SIGQUIT", "SIGBREAK")  # The terminal sends these to the job too.
_SECONDS_TO_NOTICE_A_SIGNAL = 0.5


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
        _complain(f"cannot record in {options.record}: {error.strerror}")
        return 2
    try:
        status = _run(command, _environment(path))
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        _complain(
            f"cannot run {command[0]}: {'command not found' if is_missing else error.strerror}"
        )
        status = 127 if is_missing else 126  # A shell uses these statuses.
    if record:
        record.end(status)
    return status if status >= 0 else _die_of(-status)


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Return the job's exit status, or minus the number of the signal that killed it."""
    received: SimpleQueue[int | None] = SimpleQueue()  # It gets None when the job has ended.
    passed_on = _numbers(_PASSED_ON)

    def receive(number: int, frame: object) -> None:
        if number in passed_on:
            received.put(number)

    def wait() -> None:
        process.wait()
        received.put(None)

    # What is ignored, as under nohup, stays so until the job has inherited that. The exception
    # is SIGCHLD, since we would not learn the job's status.
    for number in _numbers([*_PASSED_ON, *_FROM_THE_TERMINAL]):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, receive)
    for number in _numbers(["SIGCHLD"]):
        signal.signal(number, signal.SIG_DFL)
    process = _start(command, environment)
    for number in passed_on:  # The job may yet handle a signal that it found ignored.
        signal.signal(number, receive)
    threading.Thread(target=wait).start()
    while process.returncode is None:
        # A signal that another thread takes does not end this wait, so it has a timeout.
        with suppress(Empty):
            if next_signal := received.get(timeout=_SECONDS_TO_NOTICE_A_SIGNAL):
                process.send_signal(next_signal)
    return process.returncode


def _start(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        if error.errno != errno.ENOEXEC or sys.platform == "win32":
            raise
    # A shell also runs a script that has no "#!" line.
    return _start(["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment)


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


def _complain(message: str) -> None:
    print(f"progressbar_kit: {clean(message)}", file=sys.stderr)

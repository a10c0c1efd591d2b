"""The `run` command: it starts the job as `env` would, and ends as the job did."""

from __future__ import annotations

import argparse
import errno
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from ..._display.environment import rank_and_world
from ..._stored.record.file import RECORD_VARIABLE
from ..._stored.record.lines import LAUNCHED_VARIABLE
from ..watch.view import complain
from .job_record import JobRecord
from .signals import Relay, die_of

_DESCRIPTION = """Run any command with the bars of tqdm, Lightning, Hugging Face and Keras drawn as
ours, and end with its exit status or signal."""
_RECORD_HELP = "append the job's bars, its signs of life and its end to this file"
_EPOCHS_HELP = "the job's repeated tqdm bars are this many epochs"


def main(arguments: Sequence[str], program: str) -> int:
    """Run the command, and return its exit status. If a signal killed the job, it kills us too."""
    usage = "%(prog)s [-h] [--record FILE] [--epochs N] [--] COMMAND..."
    parser = argparse.ArgumentParser(prog=program, usage=usage, description=_DESCRIPTION)
    parser.add_argument("--record", metavar="FILE", help=_RECORD_HELP)
    parser.add_argument("--epochs", metavar="N", type=int, help=_EPOCHS_HELP)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job, with its arguments")
    options = parser.parse_args(arguments)
    if not (command := options.command[1:] if options.command[:1] == ["--"] else options.command):
        parser.error("give a command to run, as in: python train.py")
    if options.epochs is not None and options.epochs < 1:
        parser.error("--epochs must be at least 1")
    path = None if options.record is None else os.path.abspath(os.path.expanduser(options.record))
    if path and (rank := rank_and_world()[0]):
        complain(f"this is rank {rank}, and only rank 0 records in {options.record}")
    try:
        record = JobRecord(path) if path and not rank else None
    except OSError as error:
        complain(f"cannot record in {options.record}: {error.strerror}")
        return 2
    relay = Relay()
    try:
        job = _start(command, _environment(path, options.epochs))
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        complain(
            f"cannot run {command[0]}: {'command not found' if is_missing else error.strerror}"
        )
        status = 127 if is_missing else 126  # A shell uses these statuses.
    else:
        status = relay.wait(job, command)
    if record:
        record.end(status, relay.received)
    return status if status >= 0 else die_of(-status)


def _start(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        if error.errno != errno.ENOEXEC or os.name != "posix":
            raise
    # It is a script without a "#!" line.
    return _start(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]], environment)


def _environment(record: str | None, epochs: int | None) -> dict[str, str]:
    environment = dict(os.environ)
    # In the C locale, Python has set LC_CTYPE for itself. Linux still knows what we were given.
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(each.partition("=")[::2] for each in os.fsdecode(file.read()).split("\0"))
        environment.pop("LC_CTYPE", None)
        if "LC_CTYPE" in given:
            environment["LC_CTYPE"] = given["LC_CTYPE"]
    startup = os.path.join(os.path.dirname(__file__), "startup")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))
    environment["_PROGRESSBAR_KIT_STARTUP"] = startup  # This is for progressbar_kit.pth.
    if record:
        environment[RECORD_VARIABLE] = environment[LAUNCHED_VARIABLE] = record
    if epochs:
        environment["_PROGRESSBAR_KIT_EPOCHS"] = str(epochs)
    return environment

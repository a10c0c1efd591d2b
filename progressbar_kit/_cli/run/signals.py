"""Has each signal that reaches `run` reach its job exactly once.

A terminal or a scheduler signals the job as well, whereas `kill` signals `run` alone, and nothing
in a signal says which it was. So an idle process stands beside the job as a witness, and we pass on
only what that one did not get.
"""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from time import monotonic, sleep, time

_SECONDS_BETWEEN_POLLS = 0.05
_SECONDS_TO_REACH_ALL = 0.2  # A sender gets round to every process in this time.

# These control a process or report its own fault. Any other signal may warn or end a job.
_NOT_FOR_THE_JOB = (
    *("SIGKILL", "SIGSTOP", "SIGCONT", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGCHLD", "SIGWINCH"),
    *("SIGPIPE", "SIGXFSZ", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS"),
)
_SIGNALS = set(map(int, signal.valid_signals())) - {
    getattr(signal, name, 0) for name in _NOT_FOR_THE_JOB
}
_NAMES = {each.value: each.name for each in signal.Signals}

# It starts with the signals blocked, and answers each line with those that have come. The line is
# the job's process group: if the job has left ours, a signal to our group must miss both of them.
_WITNESS = """
import os, signal, sys
for group in sys.stdin:
    if int(group) != os.getpgrp():
        os.setpgid(0, 0)
    print(*(int(signal.sigwait([each])) for each in signal.sigpending()), flush=True)
"""


def name_of(number: int) -> str:
    return _NAMES.get(number, f"signal {number}")


class Relay:
    """Catches signals from now on. Make it before the job starts.

    Attributes:
        received: For the name of each signal that has come, the Unix time at which it first did.
    """

    def __init__(self) -> None:
        self.received: dict[str, float] = {}
        self._waiting: deque[tuple[int, float]] = deque()
        # The job is to inherit what `nohup` ignores, and is not interrupted by that.
        self._ignored = {each for each in _SIGNALS if signal.getsignal(each) == signal.SIG_IGN}
        for number in _SIGNALS - self._ignored:
            signal.signal(number, self._receive)
        if sys.platform != "win32":  # If SIGCHLD were ignored, every status would read as 0.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def wait(self, job: subprocess.Popen[bytes], command: list[str]) -> int:
        """Return the job's exit status, or minus the number of the signal that killed it."""
        if sys.platform == "win32":  # The console signals all its processes.
            return job.wait()
        for number in self._ignored:  # The job may yet handle a signal that it found ignored.
            signal.signal(number, self._receive)
        witnessed: dict[int, float] = {}
        with suppress(OSError), _start_witness(command) as witness:
            # We poll, because a signal that the record's thread takes would not end a wait.
            while job.poll() is None:
                now = monotonic()
                witnessed.update(dict.fromkeys(_ask(witness, job), monotonic()))
                while self._waiting and now - self._waiting[0][1] > _SECONDS_TO_REACH_ALL:
                    number, at = self._waiting.popleft()
                    if witnessed.get(number, -math.inf) < at - _SECONDS_TO_REACH_ALL:
                        job.send_signal(number)
                sleep(_SECONDS_BETWEEN_POLLS)
        return job.wait()

    def _receive(self, number: int, frame: object) -> None:
        self._waiting.append((number, monotonic()))
        if number not in self._ignored:
            self.received.setdefault(name_of(number), time())


def _start_witness(command: list[str]) -> subprocess.Popen[bytes]:
    # Its command line has the job's words and not our name, so `pkill -f` treats the two alike.
    arguments = [os.path.realpath(sys.executable), "-I", "-S", "-c", _WITNESS, *command]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(arguments, bufsize=0, stdin=pipe, stdout=pipe, stderr=nowhere)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _ask(witness: subprocess.Popen[bytes], job: subprocess.Popen[bytes]) -> list[int]:
    """Return the signals that the witness has had since it was last asked."""
    assert witness.stdin and witness.stdout
    with suppress(OSError):  # Someone has killed it, or the job has just ended.
        witness.stdin.write(b"%d\n" % os.getpgid(job.pid))
        return [int(word) for word in witness.stdout.readline().split()]
    return []


def die_of(number: int) -> int:
    """End this process by a signal. If that fails, return the status that a shell would give."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core must not replace the job's.
        with suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    return 128 + number  # The first process of a container cannot be killed in that way.

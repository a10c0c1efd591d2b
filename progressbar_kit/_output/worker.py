"""The one background thread. Output that can block happens in it, so the job can stop waiting.

The job's side uses only bare locks and a deque. Each operation on those is one step in C,
whereas an interrupt can leave an Event or a Condition locked for good.
"""

from __future__ import annotations

import _thread
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

_SECONDS_BETWEEN_TICKS = 0.1
_MOST_SECONDS_WITHOUT_TICK = 1.0
_MOST_JOBS = 5000


def _taken() -> threading.Lock:
    """A lock for one thread to wait on, and another to release."""
    lock = threading.Lock()
    lock.acquire()
    return lock


class _Shift:
    """One thread's life. Made late, so that its locks suit any monkey-patching."""

    def __init__(self) -> None:
        self.busy = threading.RLock()  # held while a job or a tick runs
        self.wake, self.over = _taken(), _taken()
        self.ident: int | None = None
        self.started_by = threading.get_native_id()
        self.next_tick = monotonic() + _SECONDS_BETWEEN_TICKS
        self.stuck_since: float | None = None

    def rouse(self) -> None:
        with suppress(RuntimeError):
            self.wake.release()

    def wait(self, lock: threading.Lock | threading.RLock, patience: float) -> bool:
        """All waits for one stall share their patience, so that they cannot add up."""
        since = self.stuck_since or monotonic()
        if lock.acquire(timeout=max(0.0, since + patience - monotonic())):
            return True
        self.stuck_since = since
        return False


class Worker:
    """Runs submitted jobs in order, and `tick` up to ten times a second.

    The thread ends after a tick that finds nothing `wanted`, so a series of short bars shares one.
    """

    def __init__(self, tick: Callable[[], None], wanted: Callable[[], bool]) -> None:
        self.dropped = 0  # jobs that a stall pushed out
        self._tick, self._wanted = tick, wanted
        self._jobs: deque[tuple[Callable[[], None], threading.Lock]] = deque(maxlen=_MOST_JOBS)
        self._lock = threading.RLock()  # reentrant: a collected bar closes at any moment
        self._shift: _Shift | None = None
        self._retired = False

    @property
    def backlog(self) -> int:
        return len(self._jobs)

    def start(self) -> None:
        with self._lock:
            if self._shift is None and not self._retired:
                shift = _Shift()
                try:
                    self._shift = shift
                    # Thread.start() waits on an Event, so that is left to a thread of its own.
                    _thread.start_new_thread(self._launch, (shift,))
                except RuntimeError:  # at shutdown, or out of threads: jobs run in the caller
                    self._shift = None

    def is_here(self) -> bool:
        shift = self._shift
        return shift is not None and shift.ident == threading.get_ident()

    def submit(self, job: Callable[[], None], patience: float) -> None:
        """Run `job` in the thread, and wait for it for at most `patience` seconds."""
        done = _taken()
        with self._lock:
            self.start()
            if shift := self._shift:
                self.dropped += len(self._jobs) == _MOST_JOBS
                self._jobs.append((job, done))
        if shift is None:
            with suppress(Exception):
                job()
        elif not self.is_here():
            shift.rouse()
            shift.wait(done, patience)

    def finish(self, patience: float, *, for_good: bool = False) -> bool:
        """Have the thread end now, unless it is wanted. Returns whether it did."""
        self._retired |= for_good
        if (shift := self._shift) is None:
            return True
        shift.next_tick = 0
        shift.rouse()
        return shift.wait(shift.over, patience)

    def hold(self, patience: float) -> None:
        """Keep the thread from writing, until `let_go`."""
        if shift := self._shift:
            shift.wait(shift.busy, patience)

    def let_go(self) -> None:
        if shift := self._shift:
            with suppress(RuntimeError):  # it was not to be had
                shift.busy.release()

    def _launch(self, shift: _Shift) -> None:
        try:
            threading.Thread(None, self._run, "progressbar_kit", (shift,), daemon=True).start()
        except RuntimeError:
            self._run(shift)

    def _run(self, shift: _Shift) -> None:
        shift.ident = threading.get_ident()
        # Our writes must not kill or stop the job, however it has set these up. But under
        # gevent this is the job's own thread, whose mask is not ours to change.
        if hasattr(signal, "pthread_sigmask") and threading.get_native_id() != shift.started_by:
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGPIPE, signal.SIGTTOU))
        while self._work(shift):
            shift.wake.acquire(timeout=max(0.0, shift.next_tick - monotonic()))
        shift.over.release()

    def _work(self, shift: _Shift) -> bool:
        while self._jobs:
            with shift.busy:
                job, done = self._jobs.popleft()
                _do(job)
            if not self._jobs:
                shift.stuck_since = None
            done.release()
            if monotonic() > shift.next_tick + _MOST_SECONDS_WITHOUT_TICK:
                break  # a stream of jobs must not starve the ticks
        if monotonic() >= shift.next_tick:
            shift.next_tick = monotonic() + _SECONDS_BETWEEN_TICKS
            with shift.busy:
                _do(self._tick)
            with shift.busy, self._lock:
                if not self._jobs:
                    shift.stuck_since = None
                    if self._retired or not self._wanted():
                        self._shift = None
                        return False
        if self._jobs:
            shift.next_tick = 0 if self._retired else shift.next_tick
            shift.rouse()
        return True


def _do(job: Callable[[], None]) -> None:
    with suppress(BaseException):
        job()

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


class ThreadState:
    """One thread's life. Made late, so that its locks suit any monkey-patching."""

    def __init__(self) -> None:
        self.busy = threading.RLock()  # held while a job or a tick runs
        self.wake, self.over = _taken(), _taken()
        self.ident: int | None = None
        self.started_by = threading.get_native_id()
        self.next_tick = monotonic() + _SECONDS_BETWEEN_TICKS
        self.stuck_since: float | None = None

    def wake_up(self) -> None:
        with suppress(RuntimeError):
            self.wake.release()

    def wait(self, lock: threading.Lock | threading.RLock, timeout: float) -> bool:
        """All waits for one stall share their timeout, so that they cannot add up."""
        since = self.stuck_since or monotonic()
        if lock.acquire(timeout=max(0.0, since + timeout - monotonic())):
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
        self._thread_state: ThreadState | None = None
        self._retired = False

    @property
    def backlog(self) -> int:
        return len(self._jobs)

    def start(self) -> None:
        with self._lock:
            if self._thread_state is None and not self._retired:
                state = ThreadState()
                try:
                    self._thread_state = state
                    # Thread.start() waits on an Event, so that is left to a thread of its own.
                    _thread.start_new_thread(self._launch, (state,))
                except RuntimeError:  # at shutdown, or out of threads: jobs run in the caller
                    self._thread_state = None

    def is_here(self) -> bool:
        state = self._thread_state
        return state is not None and state.ident == threading.get_ident()

    def submit(self, job: Callable[[], None], timeout: float) -> None:
        """Run `job` in the thread, and wait for it for at most `timeout` seconds."""
        done = _taken()
        with self._lock:
            self.start()
            if state := self._thread_state:
                self.dropped += len(self._jobs) == _MOST_JOBS
                self._jobs.append((job, done))
        if state is None:
            with suppress(Exception):
                job()
        elif not self.is_here():
            state.wake_up()
            state.wait(done, timeout)

    def finish(self, timeout: float, *, for_good: bool = False) -> bool:
        """Have the thread end now, unless it is wanted. Returns whether it did."""
        self._retired |= for_good
        if (state := self._thread_state) is None:
            return True
        state.next_tick = 0
        state.wake_up()
        return state.wait(state.over, timeout)

    def hold(self, timeout: float) -> None:
        """Keep the thread from writing, until `let_go`."""
        if state := self._thread_state:
            state.wait(state.busy, timeout)

    def let_go(self) -> None:
        if state := self._thread_state:
            with suppress(RuntimeError):  # it was not to be had
                state.busy.release()

    def _launch(self, state: ThreadState) -> None:
        try:
            threading.Thread(None, self._run, "progressbar_kit", (state,), daemon=True).start()
        except RuntimeError:
            self._run(state)

    def _run(self, state: ThreadState) -> None:
        state.ident = threading.get_ident()
        # Our writes must not kill or stop the job, however it has set these up. But under
        # gevent this is the job's own thread, whose mask is not ours to change.
        if hasattr(signal, "pthread_sigmask") and threading.get_native_id() != state.started_by:
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGPIPE, signal.SIGTTOU))
        while self._work(state):
            state.wake.acquire(timeout=max(0.0, state.next_tick - monotonic()))
        state.over.release()

    def _work(self, state: ThreadState) -> bool:
        while self._jobs:
            with state.busy:
                job, done = self._jobs.popleft()
                _do(job)
            if not self._jobs:
                state.stuck_since = None
            done.release()
            if monotonic() > state.next_tick + _MOST_SECONDS_WITHOUT_TICK:
                break  # a stream of jobs must not starve the ticks
        if monotonic() >= state.next_tick:
            state.next_tick = monotonic() + _SECONDS_BETWEEN_TICKS
            with state.busy:
                _do(self._tick)
            with state.busy, self._lock:
                if not self._jobs:
                    state.stuck_since = None
                    if self._retired or not self._wanted():
                        self._thread_state = None
                        return False
        if self._jobs:
            state.next_tick = 0 if self._retired else state.next_tick
            state.wake_up()
        return True


def _do(job: Callable[[], None]) -> None:
    with suppress(BaseException):
        job()

"""The one background thread. All output happens in it, so the job can always stop waiting."""

from __future__ import annotations

import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_SHORTEST_REST, _LONGEST_REST = 0.1, 1.0
_SHARE_OF_A_CORE = 0.004  # dearer frames come less often
_MOST_JOBS = 1000


class Worker:
    """Runs submitted jobs in order, and `tick` up to ten times a second while it is wanted."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self.busy = threading.Lock()  # held while a job or a tick runs
        self._tick = tick
        self._jobs: deque[tuple[Callable[[], None], threading.Event]] = deque(maxlen=_MOST_JOBS)
        self._wake = threading.Event()
        self._lock = threading.RLock()  # reentrant: a collected bar closes at any moment
        self._thread: threading.Thread | None = None
        self._wanted = False
        self._stuck_since: float | None = None

    def start(self) -> None:
        with self._lock:
            self._wanted = True
            if self._thread is None:
                self._stuck_since = None
                self._thread = threading.Thread(
                    target=self._run, name="progressbar_kit", daemon=True
                )
                try:
                    self._thread.start()
                except RuntimeError:  # at shutdown, or out of threads: jobs run in the caller
                    self._thread = None

    def release(self) -> None:
        """Let the thread end, once its jobs are done."""
        self._wanted = False
        self._wake.set()

    def join(self, patience: float) -> bool:
        thread = self._thread
        if thread is None or not thread.is_alive() or thread is threading.current_thread():
            return True

        def ends_within(seconds: float) -> bool:
            thread.join(seconds)
            return not thread.is_alive()

        return self.wait(ends_within, patience)

    def submit(self, job: Callable[[], None], patience: float) -> None:
        """Run `job` in the thread, and wait for it for at most `patience` seconds."""
        done = threading.Event()
        with self._lock:
            thread = self._thread
            if thread:
                self._jobs.append((job, done))
                self._wake.set()
        if thread is None:
            job()
        elif thread is not threading.current_thread():
            self.wait(done.wait, patience)

    def wait(self, until: Callable[[float], bool], patience: float) -> bool:
        """All waits for one stall share their patience, so that they cannot add up."""
        since = self._stuck_since or time.monotonic()
        if until(max(0.0, since + patience - time.monotonic())):
            return True
        self._stuck_since = since
        return False

    def _run(self) -> None:
        if hasattr(signal, "pthread_sigmask"):
            # Our writes must not kill or stop the job, however it has set these up.
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGPIPE, signal.SIGTTOU))
        next_tick = time.monotonic() + _SHORTEST_REST
        while True:
            with self._lock:
                if not self._jobs:
                    self._stuck_since = None
                    if not self._wanted:
                        self._thread = None
                        return
            if self._jobs:
                job, done = self._jobs.popleft()
                self._do(job)
                done.set()
            else:
                self._wake.wait(next_tick - time.monotonic())
                self._wake.clear()
            if not self._jobs and time.monotonic() >= next_tick:
                began = time.thread_time()
                self._do(self._tick)
                rest = (time.thread_time() - began) / _SHARE_OF_A_CORE
                next_tick = time.monotonic() + min(max(rest, _SHORTEST_REST), _LONGEST_REST)

    def _do(self, job: Callable[[], None]) -> None:
        with self.busy, suppress(BaseException):
            job()

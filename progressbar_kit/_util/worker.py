"""A background thread. The display has one, and so has each `record` or `remember` file.

All output that can block happens in this thread, so the job can always stop waiting for it. The
job's side uses only bare locks and a deque. Each operation on those is one step in C, whereas an
interrupt can leave a `threading.Event` or `Condition` locked for good.
"""

from __future__ import annotations

import _thread
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from .locks import call_locked, locked, wait_for_import

_SECONDS_BETWEEN_TICKS = 0.1
_SECONDS_A_BAR = 0.001  # A tick visits every bar, so with hundreds of bars ticks come less often.
_MOST_TICK_DELAY = 1.0
_MOST_TASKS = 5000

Task = Callable[[], object]


class Worker:
    """Runs the submitted tasks in order, and calls `tick` up to ten times a second.

    The thread starts when it is needed. It ends after a tick at which `count_bars` returns zero,
    so a series of short bars shares one thread. `lock` guards the queue.
    """

    def __init__(self, lock: threading.RLock, tick: Task, count_bars: Callable[[], int]) -> None:
        self.lock = lock
        self.dropped = 0  # This many tasks were pushed out of the queue during stalls.
        self._tick, self._count_bars = tick, count_bars
        self._tasks: deque[tuple[Task, threading.Lock]] = deque(maxlen=_MOST_TASKS)
        self._thread: threading.Thread | None = None
        self._stuck_since: float | None = None
        self._has_shut_down = False

    @property
    def backlog(self) -> int:
        return len(self._tasks)

    @locked
    def start(self) -> None:
        if self._thread or self._has_shut_down:
            return
        # The locks are made late, so that gevent's patches apply to them.
        self._busy, self._woken = threading.RLock(), threading.Lock()
        arguments = threading.get_native_id(), monotonic() + _SECONDS_BETWEEN_TICKS
        thread = threading.Thread(None, self._run, "progressbar_kit", arguments, daemon=True)
        try:
            self._thread = thread
            # Thread.start() waits on an Event, so a bare thread calls it for us.
            _thread.start_new_thread(_start_or_run, (thread,))
        except RuntimeError:  # Python is shutting down, or the system is out of threads.
            self._thread = None

    def is_current_thread(self) -> bool:
        return self._thread is threading.current_thread()

    def submit(self, task: Task, timeout: float) -> bool:
        """Run `task` in the thread, and return whether it was done within `timeout` seconds.

        If no thread can be started, the task runs in the caller's thread.
        """
        done = threading.Lock()
        done.acquire()
        if not self._enqueue(task, done):
            with suppress(Exception):
                task()
            return True
        with suppress(RuntimeError):  # The thread has been woken already.
            self._woken.release()
        return not self.is_current_thread() and self._wait_for(done, timeout)

    def finish(self, timeout: float, *, for_good: bool = False) -> bool:
        """Have the thread tick now, and so end if no bar is open. Return as `submit` does."""
        self._has_shut_down |= for_good
        return not self._thread or self.submit(self._tick_and_end_if_idle, timeout)

    def pause(self, timeout: float) -> None:
        """Keep the thread from writing until `resume` is called."""
        if self._thread:
            self._wait_for(self._busy, timeout)

    def resume(self) -> None:
        if self._thread:
            with suppress(RuntimeError):  # The wait in `pause` timed out.
                self._busy.release()

    @locked
    def _enqueue(self, task: Task, done: threading.Lock) -> bool:
        self.start()
        if self._thread:
            self.dropped += len(self._tasks) == _MOST_TASKS
            self._tasks.append((task, done))
        return bool(self._thread)

    def _wait_for(self, lock: threading.Lock | threading.RLock, timeout: float) -> bool:
        """All the waits during one stall share their timeout, so that they cannot add up."""
        since = self._stuck_since or monotonic()
        if lock.acquire(timeout=max(0.0, since + timeout - monotonic())):
            return True
        # A thread that is importing blessed is not stuck, and its lines should stay in order.
        if timeout and not self._stuck_since and wait_for_import() and lock.acquire(True, timeout):
            return True
        self._stuck_since = since
        return False

    def _run(self, starter: int, next_tick: float) -> None:
        # Our writes must not kill or stop the job, whatever it has done about these signals. But
        # under gevent this is the job's own thread, whose mask is not ours to change.
        if hasattr(signal, "pthread_sigmask") and threading.get_native_id() != starter:
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGPIPE, signal.SIGTTOU))
        thread = self._thread
        while self._thread is thread:
            seconds_left = next_tick - monotonic()
            if self._tasks and seconds_left > -_MOST_TICK_DELAY:  # A flood must not stop ticks.
                self._run_task(*self._tasks.popleft())
            elif seconds_left > 0:
                self._woken.acquire(timeout=seconds_left)
            else:
                self._run_task(self._tick_and_end_if_idle, None)
                pause = max(_SECONDS_BETWEEN_TICKS, _SECONDS_A_BAR * self._count_bars())
                next_tick = monotonic() + pause

    def _run_task(self, task: Task, done: threading.Lock | None) -> None:
        with suppress(BaseException):
            call_locked(self._busy, task)
        if not self._tasks:
            self._stuck_since = None
        if done:
            done.release()

    def _tick_and_end_if_idle(self) -> None:
        try:
            self._tick()
        finally:
            self._end_if_idle()

    @locked
    def _end_if_idle(self) -> None:
        if not self._tasks and (self._has_shut_down or not self._count_bars()):
            self._thread = None


def _start_or_run(thread: threading.Thread) -> None:
    try:
        thread.start()
    except RuntimeError:  # The system has no second thread to spare.
        thread.run()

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

Task = Callable[[], None]


def _new_signal() -> threading.Lock:
    """Return a held lock, for one thread to wait on and another to release."""
    lock = threading.Lock()
    lock.acquire()
    return lock


class ThreadState:
    """What belongs to one run of the thread. It is made late, so that gevent's patches apply."""

    def __init__(self) -> None:
        self.busy = threading.RLock()  # The thread holds this while it runs a task or a tick.
        self.woken, self.ended = _new_signal(), _new_signal()
        self.ident: int | None = None
        self.started_by = threading.get_native_id()
        self.next_tick = monotonic() + _SECONDS_BETWEEN_TICKS
        self.stuck_since: float | None = None

    def wake(self) -> None:
        with suppress(RuntimeError):  # It has been woken already.
            self.woken.release()

    def wait_for(self, lock: threading.Lock | threading.RLock, timeout: float) -> bool:
        """Wait for the thread to release `lock`, and return whether it did in time.

        All the waits during one stall share their timeout, so that they cannot add up.
        """
        since = self.stuck_since or monotonic()
        if lock.acquire(timeout=max(0.0, since + timeout - monotonic())):
            return True
        # A thread that is importing blessed is not stuck, and its lines should stay in order.
        may_wait = timeout and self.stuck_since is None
        if may_wait and wait_for_import() and lock.acquire(timeout=timeout):
            return True
        self.stuck_since = since
        return False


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
        self._state: ThreadState | None = None
        self._has_shut_down = False

    @property
    def backlog(self) -> int:
        return len(self._tasks)

    @locked
    def start(self) -> None:
        if self._state is None and not self._has_shut_down:
            state = ThreadState()
            try:
                self._state = state
                # Thread.start() waits on an Event, so a bare thread calls it for us.
                _thread.start_new_thread(self._launch, (state,))
            except RuntimeError:  # Python is shutting down, or the system is out of threads.
                self._state = None

    def is_current_thread(self) -> bool:
        state = self._state
        return state is not None and state.ident == threading.get_ident()

    def submit(self, task: Task, timeout: float) -> None:
        """Run `task` in the thread, and wait for it for at most `timeout` seconds.

        If no thread can be started, the task runs in the caller's thread.
        """
        done = _new_signal()
        state = self._enqueue(task, done)
        if state is None:
            with suppress(Exception):
                task()
        elif not self.is_current_thread():
            state.wake()
            state.wait_for(done, timeout)

    def finish(self, timeout: float, *, for_good: bool = False) -> bool:
        """Ask the thread to tick now, and so to end if no bar is open. Return whether it ended."""
        self._has_shut_down |= for_good
        if (state := self._state) is None:
            return True
        state.next_tick = 0
        state.wake()
        return state.wait_for(state.ended, timeout)

    def pause(self, timeout: float) -> None:
        """Keep the thread from writing until `resume` is called."""
        if state := self._state:
            state.wait_for(state.busy, timeout)

    def resume(self) -> None:
        if state := self._state:
            with suppress(RuntimeError):  # The wait in `pause` timed out.
                state.busy.release()

    @locked
    def _enqueue(self, task: Task, done: threading.Lock) -> ThreadState | None:
        self.start()
        if self._state:
            self.dropped += len(self._tasks) == _MOST_TASKS
            self._tasks.append((task, done))
        return self._state

    def _launch(self, state: ThreadState) -> None:
        try:
            threading.Thread(None, self._run, "progressbar_kit", (state,), daemon=True).start()
        except RuntimeError:
            self._run(state)

    def _run(self, state: ThreadState) -> None:
        state.ident = threading.get_ident()
        # Our writes must not kill or stop the job, whatever it has done about these signals. But
        # under gevent this is the job's own thread, whose mask is not ours to change.
        if hasattr(signal, "pthread_sigmask") and threading.get_native_id() != state.started_by:
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGPIPE, signal.SIGTTOU))
        while True:
            self._run_tasks(state)
            if monotonic() >= state.next_tick:
                pause = max(_SECONDS_BETWEEN_TICKS, _SECONDS_A_BAR * self._count_bars())
                state.next_tick = monotonic() + pause
                call_locked(state.busy, _run_quietly, self._tick)
                if state.next_tick:  # Slow ticks must not run back to back and starve the tasks.
                    state.next_tick = max(state.next_tick, monotonic() + pause / 2)
                if call_locked(state.busy, self._end_if_idle, state):
                    break
            if not self._tasks:
                state.woken.acquire(timeout=max(0.0, state.next_tick - monotonic()))
            elif self._has_shut_down:
                state.next_tick = 0
        state.ended.release()

    def _run_tasks(self, state: ThreadState) -> None:
        while self._tasks:
            task, done = self._tasks.popleft()
            call_locked(state.busy, _run_quietly, task)
            if not self._tasks:
                state.stuck_since = None
            done.release()
            if monotonic() > state.next_tick + _MOST_TICK_DELAY:
                break  # A flood of tasks must not stop the ticks.

    @locked
    def _end_if_idle(self, state: ThreadState) -> bool:
        if self._tasks:
            return False
        state.stuck_since = None
        if self._has_shut_down or not self._count_bars():
            self._state = None
        return self._state is None


def _run_quietly(task: Task) -> None:
    with suppress(BaseException):
        task()

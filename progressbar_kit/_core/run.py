"""The life of one bar on the job's side: how it starts, what it does between steps, how it ends.

Loops only count and move the position, which they may do at any moment, even in a finalizer. The
callbacks and the display hear of it afterwards, from the `Run`. The end of this file closes the
runs that are still open at exit, and disowns them in a forked child.
"""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum
from time import monotonic
from weakref import ref

from .._display.display import CLOSING_TIMEOUT, DISPLAY
from .._display.environment import rank_and_world, watch_cell
from .._stored.remember import Memory
from .._util.locks import call_locked, locked, register_at_fork, within
from ..snapshot import Snapshot
from .announcer import Announcer
from .counter import Holder
from .epochs import Epochs
from .events import Ending, Outcome, ending_by
from .hooks import Hooks
from .meter import Meter
from .open_passes import OpenPasses
from .position import Position

OTHER_PROCESS = (
    "a progress bar counts only in the process that made it; give workers bar.remote(), or count "
    "the results as they come back, as in track(as_completed(futures), total=len(futures))"
)

Phase = Enum("Phase", "NEW RUNNING CLOSED FORKED")

_running: dict[Run, None] = {}  # In the order in which they started.


class Run:
    """Owns the bar's phase. `lock` is held while callbacks run; the display never takes it."""

    def __init__(
        self,
        bar: object,
        meter: Meter,
        announcer: Announcer,
        callbacks: Sequence[object],
        remember: str | None,
    ) -> None:
        self.meter, self.announcer = meter, announcer
        self.phase = Phase.NEW
        self.lock = threading.RLock()
        self.passes = OpenPasses(meter)
        self.has_callbacks = bool(callbacks)
        self.creator = threading.get_ident()  # The thread that made the bar.
        self.stopped = False
        self.stopped_at = 0, 0  # The epoch and the batch.
        self.has_reached_length = False  # `epochs()` must cut its pass short. See `check_length`.
        self.is_unused = False  # No loop took an item, so there is no closing line to write.
        self._hooks = Hooks(callbacks)
        self.epochs = Epochs(meter, self._hooks, announcer.epoch_line, lambda: self.stopped)
        self._bar = ref(bar)
        self._pid = os.getpid()
        self._remember = remember
        self._stop_reason: str | None = None
        # The run ends so if `close` is given no ending. Without it, the run's progress decides.
        self.expected_ending: Ending | None = None
        # A bar that was made inside an `except` clause has not failed by that exception.
        self._earlier_error = id(sys.exc_info()[1])
        # `count_last_item` has counted an item from each of these. A failure would undo that.
        self._before_last_items: list[Position] = []
        self._on_close: list[Callable[[], object]] = []

    # Starting and stopping.

    def start(self) -> None:
        """Start the clock, the display and the callbacks, unless they have been started."""
        if self.phase is Phase.NEW:
            self._start()

    def stop(self, reason: str | None) -> None:
        """Have the bar's loops end after their present item."""
        if not self.stopped:
            self.stopped, self._stop_reason, self.stopped_at = True, reason, self._hooks.last_at
            for open_pass in self.passes:
                open_pass.halt()

    def resume(self) -> None:
        """Follow the meter to the state that was just loaded into it."""
        self._before_last_items = []
        self.announcer.resume()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the meter's time for the length of a `with` statement."""
        self.start()
        token = object()
        try:
            self.meter.pause(token)
            yield
        finally:
            self.meter.unpause(token)

    def on_close(self, release: Callable[[], object]) -> None:
        """Call `release` once the closing line is written."""
        self._on_close.append(release)

    def close(self, ending: Ending | None = None) -> None:
        """Call the end hooks and write the closing line. A second call does nothing."""
        # The wait is bounded, since another thread may be stuck in a callback.
        within(self.lock, CLOSING_TIMEOUT, lambda has_lock: self._close(ending))

    def close_after(self, error: BaseException | None) -> None:
        """Close at the end of a `with` block, which `error` may have ended."""
        self.close(ending_by(error))

    def error_at_hand(self) -> BaseException | None:
        """Return the exception for which a `finally` or `except` clause is closing the bar."""
        error = sys.exc_info()[1]
        # A loop that calls `next` itself ends with StopIteration, which is no failure.
        is_end_of_data = isinstance(error, (StopIteration, StopAsyncIteration))
        return None if is_end_of_data or id(error) == self._earlier_error else error

    # Steps.

    @locked
    def after_step(self, n: float) -> None:
        """Do what a step of `n` has made due. A fast loop comes here only now and then."""
        meter = self.meter
        self.start()
        if self.phase is not Phase.RUNNING:
            if self.phase is Phase.FORKED:
                DISPLAY.warn_once("fork", OTHER_PROCESS)
            return
        meter.sample()
        self._confirm_last_item()
        self.epochs.step_is_counted(n)
        self.announcer.frame_if_due()
        call_locked(meter.lock, self._schedule_sample, n)

    @locked
    def count_to(self, count: float) -> None:
        """Set the count, which may go back."""
        if (step := self.meter.move_count_to(count)) >= 0:
            self.after_step(step)
        else:
            self.start()
            self.meter.sample()
            self.announcer.frame_if_due()

    def begin_step(self) -> bool:
        """Call the hooks that come before a tracked item, and say whether the loop may have it."""
        self.tell(self.epochs.next_begins)
        self.epochs.begin()
        if self.stopped and self.has_callbacks:
            return False
        self._hooks.begin_batch()
        return True

    def needs_every_step(self) -> bool:
        """Say whether there is work between two items that the display's thread cannot do."""
        meter = self.meter
        own_pace = self.announcer.has_interval or not meter.in_real_time
        return self.has_callbacks or own_pace or meter.position.has_epochs

    def check_length(self) -> float:
        """Note whether `epochs()` must cut its pass, and return the iterations until it may."""
        meter, position = self.meter, self.meter.position
        length = position.given if position.is_in_loop else None
        if length is None or length[0] == math.inf or position.whole_epochs is not None:
            self.has_reached_length = False
            return math.inf
        self.has_reached_length = position.reached(meter.count, meter.elapsed)
        return position.iterations_until(*length, meter.count) or 0

    def snapshot(self) -> Snapshot:
        """Return the state of the run for the job, which may wait for values on a device."""
        meter = self.meter
        meter.values.read(everything=True)
        meter.forecast.last = None  # The job gets an ETA that is worked out afresh.
        snapshot = meter.snapshot()
        if meter.best.name is None or getattr(self.announcer.combiner, "combines", False):
            return snapshot  # Combined figures are judged only when the other ranks' have come.
        # An `on_epoch_end` hook may want to know whether its epoch is the best.
        return snapshot._replace(best=self.epochs.best())

    def count_last_item(self, holder: Holder) -> None:
        """Count the last item after a break. The count is undone if the run then fails."""
        self._before_last_items.append(self.meter.position)
        self.meter.counter.finish_item(holder)

    # Epochs.

    def settle_passes(self) -> None:
        """Deal with what earlier loops have left, before a loop begins or ends an epoch."""
        self.start()
        self.passes.leave_dropped()
        self.tell(self.epochs.catch_up)

    @locked
    def tell(self, event: Callable[[], None]) -> None:
        """Call one of the methods of `epochs` that may run hooks, if the bar is running."""
        if self.phase is Phase.RUNNING:
            self._confirm_last_item()
            event()

    def end_body(self, *, complete: bool) -> None:
        """End the epoch for its loop or framework, and show where the run then stands."""
        self.tell(lambda: self.epochs.body_ends(complete=complete))
        self.announcer.frame_if_due()

    # The fork and the exit of the process.

    def close_at_exit(self, error: BaseException | None, until: float) -> None:
        """Close, waiting for a thread that is in a callback no longer than `until`."""

        def close(has_lock: bool) -> None:
            if not has_lock:  # The hooks would get stuck here as well.
                self._hooks.disable()
            self._close(ending_by(error))

        within(self.lock, max(0.0, until - monotonic()), close)

    def disown(self) -> None:
        """Give the run up in a forked child, which lacks the threads that may hold its locks."""
        self.meter.renew_locks()
        self.phase, self.lock = Phase.FORKED, threading.RLock()
        self._hooks.disable()
        self.announcer.forget_display()
        self.meter.counter.interrupt()

    @locked
    def _start(self) -> None:
        if self.phase is Phase.NEW and self._pid != os.getpid():
            self.phase = Phase.FORKED
        if self.phase is not Phase.NEW or (bar := self._bar()) is None:
            return
        try:
            self.phase, _running[self] = Phase.RUNNING, None
            self._bar = ref(bar, lambda _: self.close())
            rank, world = rank_and_world()
            self.meter.rank = (rank, world) if world and world > 1 else None
            self.announcer.open_display(lambda: self._bar() is not None)
            self.on_close(watch_cell(self.close_after))
            if self._remember:
                self.on_close(Memory(self._remember, self.meter).close)
            self.meter.start()
        except BaseException:  # After an interrupt, the next use of the bar starts afresh.
            self.phase = Phase.NEW
            self.announcer.forget_display()
            _running.pop(self, None)
            DISPLAY.sync_hooks()
            raise
        self._hooks.start(bar, self.meter.position.epoch)

    def _schedule_sample(self, step: float) -> None:
        meter = self.meter
        limit = min(self.announcer.iterations_to_frame(), self.check_length())
        if self.has_callbacks or (self.epochs.waiting and meter.values.metrics):
            limit = 0  # The very next step has a hook to call, or an epoch's line to write.
        meter.schedule_sample(step, limit, self.announcer.is_watching)

    def _confirm_last_item(self) -> None:
        """The run has gone on, so an item that `count_last_item` counted stays counted."""
        counted, self._before_last_items = self._before_last_items, []
        if counted:
            self._hooks.end_batch()
            self.announcer.frame_if_due()

    def _close(self, ending: Ending | None) -> None:
        if self.phase is Phase.FORKED:
            return
        try:
            if self.phase is Phase.RUNNING:
                self._end_loops_and_hooks(failed=_is_failure(ending or self.expected_ending))
        except BaseException as error:
            ending = ending_by(error)
            raise
        finally:
            # All of this may be repeated, by a hook that closes the bar or after an interrupt.
            self.phase = Phase.CLOSED
            try:
                self.meter.freeze()
                self.epochs.run_is_closed()
            finally:
                self._write_closing_line_and_release(ending or self.expected_ending)

    def _end_loops_and_hooks(self, failed: bool) -> None:
        meter = self.meter
        try:
            for open_pass in self.passes:
                open_pass.leave()
            if failed and (before := self._before_last_items):
                self._before_last_items = []
                meter.counter.add(-len(before))
                meter.move(lambda position, count: before[0])
            if not failed:
                self._confirm_last_item()
                self.epochs.run_ends_well()
        finally:
            self._hooks.end()

    def _write_closing_line_and_release(self, ending: Ending | None) -> None:
        try:
            self.announcer.end(self._final_ending(ending), self.is_unused)
        finally:
            self.announcer.forget_display()
            _running.pop(self, None)
            # The new reference has no callback, since a Ctrl-C that lands in a finalizer is lost.
            self._bar = ref(bar) if (bar := self._bar()) else self._bar
            while self._on_close:
                self._on_close.pop()()

    def _final_ending(self, ending: Ending | None) -> Ending:
        if self.stopped and not _is_failure(ending):
            return Ending(Outcome.STOPPED, self._stop_reason)
        meter = self.meter
        known = meter.position.length(meter.count) is not None
        short = known and meter.position.fraction(meter.count, meter.elapsed) != 1
        return ending or Ending(Outcome.STOPPED if short else Outcome.FINISHED)


def _is_failure(ending: Ending | None) -> bool:
    return ending is not None and ending.outcome is Outcome.FAILED


@atexit.register
def _close_all() -> None:
    # At a prompt, the last exception may be long past.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    until = monotonic() + CLOSING_TIMEOUT
    with ExitStack() as closing:  # It closes inner bars first, whatever a callback raises.
        closing.callback(DISPLAY.shut_down)
        for run in list(_running):
            closing.callback(run.close_at_exit, error, until)


def _disown_all() -> None:
    while _running:
        _running.popitem()[0].disown()


register_at_fork(after_in_child=_disown_all)

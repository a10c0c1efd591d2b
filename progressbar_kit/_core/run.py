"""The life of one bar on the job's side: how it starts, what it does between steps, how it ends.

Loops only count and move the position, which they may do at any moment, even in a finalizer. The
callbacks and the display hear of it afterwards, from the `Run`.
"""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from time import monotonic
from typing import Protocol
from weakref import ref

from .._util.locks import call_locked, locked, within
from ..snapshot import Snapshot
from .best import BestSoFar
from .counter import Holder
from .epochs import Epochs
from .events import Ending, Outcome, ending_by
from .hooks import Hooks
from .lines import Lines
from .meter import Meter
from .open_passes import OpenPasses
from .output import Output
from .position import EpochState, Position

OTHER_PROCESS = (
    "a progress bar counts only in the process that made it; let a worker make a bar of its own, "
    "give it bar.remote(), or count the results, as in track(as_completed(futures), total=n)"
)

Phase = Enum("Phase", "NEW RUNNING CLOSED FORKED")

CLOSING_TIMEOUT = 2.0  # A bar that closes waits this many seconds for another thread's callback.


class Run:
    """Owns the bar's phase. `lock` is held while callbacks run; the display never takes it.

    `open_outputs` is called when the run starts. `warn_once` takes a kind and a message.
    """

    def __init__(
        self,
        bar: object,
        meter: Meter,
        callbacks: Sequence[object],
        has_interval: bool,
        open_outputs: Callable[[Run], None],
        warn_once: Callable[[str, str], None],
    ) -> None:
        self.meter, self.lines = meter, Lines(meter)
        self.phase = Phase.NEW
        self.lock = threading.RLock()
        self.passes = OpenPasses(meter)
        self.has_callbacks = bool(callbacks)
        self.creator = threading.get_ident()  # The thread that made the bar.
        self.stopped = False
        self.stopped_at = 0, 0  # The epoch and the batch.
        self.has_reached_length = False  # `epochs()` must cut its pass short. See `check_length`.
        self.is_unused = False  # Until an item is taken, the bar neither starts nor leaves a line.
        self.outside_loop = False  # No loop runs over the bar, so later bars are not nested in it.
        self.hooks = Hooks(callbacks)
        self.epochs = Epochs(self)
        self._bar = ref(bar)
        self._pid = os.getpid()
        self._has_interval = has_interval
        self._open_outputs, self._warn_once = open_outputs, warn_once
        self._stop_reason: str | None = None
        # An `OwnBarPass` sets the ending for a `close` that is given none. Else progress decides.
        self.expected_ending: Ending | None = None
        # A bar that was made inside an `except` clause has not failed by that exception.
        self._earlier_error = id(sys.exc_info()[1])
        # `count_last_item` has counted an item from each of these. A failure would undo that.
        self._before_last_items: list[Position] = []
        self._on_close: list[Callable[[], object]] = []

    # Starting and stopping.

    @property
    def is_closed(self) -> bool:
        return self.phase in (Phase.CLOSED, Phase.FORKED)

    def writes_to(self, output: Output) -> bool:
        """Say whether `output` is still open. It is not if an interrupt hit the bar's finalizer."""
        return output in self.lines.outputs and self._bar() is not None

    def start(self) -> None:
        """Start the clock, the display and the callbacks, unless they have been started."""
        if self.phase is Phase.NEW:
            self._start()

    def stop(self, reason: str | None) -> None:
        """Have the bar's loops end after their present item."""
        if not self.stopped:
            self.stopped, self._stop_reason, self.stopped_at = True, reason, self.hooks.last_at
            for open_pass in self.passes:
                open_pass.halt()

    def after_load(self) -> None:
        """Follow the meter to the state that was just loaded into it."""
        self._before_last_items = []
        if self.lines.ranks:
            self.lines.ranks.note_loaded()
        for output in self.lines.outputs:
            output.restart(self.meter.count)

    @contextmanager
    def paused(self, *, is_skipping: bool = False) -> Iterator[None]:
        """Stop the meter's time for the length of a `with` statement."""
        self.start()
        token = object()
        try:
            self.meter.pause(token, is_skipping)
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
        """Return the exception for which a `finally` or `except` clause is closing the bar.

        Once all the work is done, an ordinary exception is how the job has learnt of that, as with
        `queue.Empty`.
        """
        error = sys.exc_info()[1]
        # A loop that calls `next` itself ends with StopIteration, which is no failure.
        is_end_of_data = isinstance(error, (StopIteration, StopAsyncIteration))
        if error is None or is_end_of_data or id(error) == self._earlier_error:
            return None
        return None if isinstance(error, Exception) and self._has_done_all() else error

    def _has_done_all(self) -> bool:
        meter = self.meter
        meter.sample()
        position = meter.position
        # A loop that was left may have raised in its last item, or in its last validation.
        was_left = self._before_last_items or position.state is not EpochState.RUNNING
        is_counted = position.unit != "second" and position.fraction(meter.count, 0) == 1
        return is_counted and not was_left

    # Steps.

    @locked
    def after_step(self, n: float) -> None:
        """Do what a step of `n` has made due. A fast loop comes here only now and then."""
        meter = self.meter
        self.start()
        if self.phase is not Phase.RUNNING:
            if self.phase is Phase.FORKED:
                self._warn_once("fork", OTHER_PROCESS)
            return
        meter.sample()
        self._confirm_last_item()
        self.epochs.step_is_counted(n)
        self.frame_if_due()
        call_locked(meter.lock, self._schedule_sample, n)

    @locked
    def count_to(self, count: float, *, may_jump: bool = False) -> None:
        """Set the count, which may go back. With `may_jump`, a rise need not be work."""
        meter = self.meter
        is_jump = may_jump and meter.timing.is_jump(meter.now(), count - meter.counter.read())
        if (step := meter.jump_to(count) if is_jump else meter.move_count_to(count)) >= 0:
            self.after_step(step)
        else:
            self.start()
            self.meter.sample()
            self.frame_if_due()

    @locked
    def reach(self, count: float, report: Callable[[], None] | None = None) -> None:
        """Move the count up to a framework's. Keras may call from several threads, out of order.

        `report` gives the bar the step's values. It is called while the step is in hand, so that
        a notice of a NaN names that step.
        """
        counter = self.meter.counter
        if report:
            steps = Holder(max(0, math.ceil(count - counter.read())))
            try:
                counter.holders.add(steps)
                report()
            finally:
                counter.holders.discard(steps)
        if count > counter.read():
            self.count_to(count)

    def begin_step(self) -> bool:
        """Call the hooks that come before a tracked item, and say whether the loop may have it."""
        self.call_if_running(self.epochs.step_begins)
        if self.stopped and self.has_callbacks:
            return False
        self.hooks.begin_batch()
        return True

    def frame_if_due(self) -> None:
        """Read the devices, and make any frame that the loop must make itself."""
        self.lines.read_devices()
        for output in self.lines.outputs:
            output.after_step()

    def iterations_to_frame(self) -> float:
        """Return how far the loop may count before it owes a frame."""
        return min([each.iterations_to_frame() for each in self.lines.outputs], default=math.inf)

    def needs_every_step(self) -> bool:
        """Say whether there is work between two items that the display's thread cannot do."""
        meter = self.meter
        own_pace = self._has_interval or not meter.in_real_time
        return self.has_callbacks or own_pace or meter.position.has_epochs

    def check_length(self) -> float:
        """Note whether `epochs()` must cut its pass, and return the iterations until it may."""
        meter, position = self.meter, self.meter.position
        length = position.given if position.is_in_epochs_body else None
        if length is None or length[0] == math.inf or position.whole_epochs is not None:
            self.has_reached_length = False
            return math.inf
        self.has_reached_length = position.reached(meter.count, meter.elapsed)
        return position.iterations_until(*length, meter.count) or 0

    def snapshot(self) -> Snapshot:
        """Return the state of the run for the job, which may wait for values on a device."""
        meter = self.meter
        meter.read_devices(everything=True)
        meter.forget_eta()
        snapshot = meter.snapshot()
        return snapshot._replace(best=self.best().best) if meter.best.name else snapshot

    def is_best(self) -> bool:
        """Answer `ProgressBar.is_best`."""
        meter, name = self.meter, self.meter.best.name or ""
        meter.sample()
        # Values are judged only on lines. So one that was just given, and that no epoch's line is
        # about to have, gets a `log` line now.
        if meter.best.given_at == meter.counter.moment() and not self.epochs.awaiting_line():
            is_a_mean = name in meter.metrics.running_means()
            if not (is_a_mean and meter.position.has_epochs):  # Such a mean is not final yet.
                self.lines.log([name], ends_means=is_a_mean)
        ranks = self.lines.ranks
        return ranks.sync()[1] if ranks and ranks.combines else self.has_new_best()

    def has_new_best(self) -> bool:
        """Say whether the best value has just been set, by the figures that this rank has."""
        meter = self.meter
        meter.sample()
        epoch = meter.position.epoch + 1 if meter.position.is_in_epochs_body else None
        return self.best().was_just_set(meter.step_in_hand(), epoch)

    def best(self) -> BestSoFar:
        """After a `sample`, return the best value, counting the epoch that awaits its line."""
        is_a_baseline = self.meter.best.name in self.epochs.baselines()
        return self.lines.best_with(None if is_a_baseline else self.epochs.awaiting_line())

    def count_last_item(self, holder: Holder) -> None:
        """Count the last item after a break. The count is undone if the run then fails."""
        self._before_last_items.append(self.meter.position)
        self.meter.counter.finish_item(holder)

    # Epochs.

    def settle_passes(self) -> None:
        """Deal with what earlier loops have left, before a loop begins or ends an epoch."""
        self.start()
        self.passes.leave_dropped()
        self.meter.sample()
        self.call_if_running(self.epochs.end_full_epochs)

    @locked
    def call_if_running(self, event: Callable[..., None], *args: object) -> None:
        """Call one of the methods of `epochs` that may run hooks, if the bar is running."""
        if self.phase is Phase.RUNNING:
            self._confirm_last_item()
            event(*args)

    # The fork and the exit of the process.

    def close_at_exit(self, error: BaseException | None, until: float) -> None:
        """Close, waiting for a thread that is in a callback no longer than `until`."""

        def close(has_lock: bool) -> None:
            if not has_lock:  # The hooks would get stuck here as well.
                self.hooks.disable()
            self._close(ending_by(error))

        within(self.lock, max(0.0, until - monotonic()), close)

    def disown(self) -> None:
        """Give the run up in a forked child, which lacks the threads that may hold its locks."""
        self.meter.renew_locks()
        self.phase, self.lock = Phase.FORKED, threading.RLock()
        self.hooks.disable()
        self.lines.forget_outputs()
        self.meter.counter.interrupt()

    @locked
    def _start(self) -> None:
        if self.phase is Phase.NEW and self._pid != os.getpid():
            self.phase = Phase.FORKED
        if self.phase is not Phase.NEW or (bar := self._bar()) is None:
            return
        try:
            self.phase = Phase.RUNNING
            self._bar = ref(bar, lambda _: self.close())
            self._open_outputs(self)
            self.meter.start()
        except BaseException:  # After an interrupt, the next use of the bar starts afresh.
            self.phase = Phase.NEW
            self.lines.forget_outputs()
            raise
        self.hooks.start(bar, self.meter.position.epoch)

    def _schedule_sample(self, step: float) -> None:
        meter = self.meter
        limit = min(self.iterations_to_frame(), self.check_length())
        if self.has_callbacks or (self.epochs.waiting and meter.metrics):
            limit = 0  # The very next step has a hook to call, or an epoch's line to write.
        meter.schedule_sample(step, limit, any(each.keeps_up for each in self.lines.outputs))

    def _confirm_last_item(self) -> None:
        """The run has gone on, so an item that `count_last_item` counted stays counted."""
        counted, self._before_last_items = self._before_last_items, []
        if counted:
            self.hooks.end_batch()
            self.frame_if_due()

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
                self.epochs.end_last_epoch()
        finally:
            self.hooks.end()

    def _write_closing_line_and_release(self, ending: Ending | None) -> None:
        try:
            self.lines.close(self._final_ending(ending))
        finally:
            self.lines.forget_outputs()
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


class HasRun(Protocol):
    """A `ProgressBar`, which this module cannot import without a circle."""

    _run: Run


def run_of(bar: HasRun) -> Run:
    """Return a bar's run. This is how the rest of the package gets beyond the public API."""
    return bar._run

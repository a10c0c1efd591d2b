"""The phases of a run, and what happens between its steps."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from enum import Enum
from time import monotonic
from weakref import ref

from .._events import Outcome
from .._locks import within
from .._model.meter import Meter
from .._model.position import Owner, Position
from .._output.display import CLOSING_TIMEOUT, DISPLAY
from .._output.environment import watch_cell
from .._output.panel import DisplayOptions, Panel
from .._output.streams.base import Stream
from .announcer import Announcer
from .hooks import Hooks
from .memory import Memory
from .open_passes import OpenPasses
from .process import running

OTHER_PROCESS = (
    "a progress bar counts only in the process that made it; give workers bar.remote(), or count "
    "the results as they come back, as in track(as_completed(futures), total=len(futures))"
)

Phase = Enum("Phase", "NEW RUNNING CLOSED FORKED")
Ending = tuple[Outcome, str | None]


class Run:
    """On the job's side; the display never takes `lock`.

    Loops only move the position, which they may do at any moment, even in a finalizer. The
    callbacks and the display hear of it afterwards, in `dispatch_epoch_events`.
    """

    def __init__(
        self,
        bar: object,
        meter: Meter,
        choose_stream: Callable[[], Stream | None],
        options: DisplayOptions,
        callbacks: Sequence[object],
        remember: str | None,
    ) -> None:
        self.meter = meter
        self.phase = Phase.NEW
        self.lock = threading.RLock()
        self.hooks = Hooks(callbacks) if callbacks else None
        self.announcer = Announcer(meter)
        self.passes = OpenPasses(meter)
        self.has_callbacks = bool(callbacks)
        self.creator = threading.get_ident()
        self.is_unused = False
        self.stopped = False
        self.stopped_at = 0, 0  # epoch, batch
        self.cut = False  # the length was reached in the middle of an epoch of `epochs()`
        self._bar = ref(bar)
        self._pid = os.getpid()
        self._choose_stream, self._options, self._remember = choose_stream, options, remember
        self._stop_reason: str | None = None
        self._ending: Ending | None = None
        self._epochs_told = 0
        self._before_last_item: tuple[Position, int] | None = None
        self._on_close: list[Callable[[], object]] = []

    # Phases

    def start(self) -> None:
        if self.phase is not Phase.NEW:
            return
        with self.lock:
            if self.phase is Phase.NEW and self._pid != os.getpid():
                self.phase = Phase.FORKED
            if self.phase is not Phase.NEW or (bar := self._bar()) is None:
                return
            try:
                self.phase, running[self] = Phase.RUNNING, None
                self._bar = ref(bar, lambda _: self.close())
                self._open_display()
                self.on_close(watch_cell(self.close_after))
                if self._remember:
                    self.on_close(Memory(self._remember, self.meter).close)
                self.meter.start()
            except BaseException:  # an interrupt: the next use starts afresh
                self.phase, self.announcer.panel = Phase.NEW, None
                running.pop(self, None)
                DISPLAY.sync_hooks()
                raise
            if self.hooks:
                self.hooks.start(bar, self.meter.position.epoch)

    def stop(self, reason: str | None) -> None:
        if not self.stopped:
            self.stopped, self._stop_reason = True, reason
            self.stopped_at = self.hooks.last_at if self.hooks else (0, 0)
            for open_pass in self.passes:
                open_pass.halt()

    def on_close(self, release: Callable[[], object]) -> None:
        self._on_close.append(release)

    def expect_ending(self, outcome: Outcome, reason: str | None = None) -> None:
        """How a close with no outcome of its own is to end. Else the progress decides."""
        self._ending = outcome, reason

    def close(self, ending: Ending | None = None) -> None:
        # Bounded, since another thread may be stuck in a callback.
        within(self.lock, CLOSING_TIMEOUT, lambda has_lock: self._close(ending))

    def close_after(self, error: BaseException | None) -> None:
        self.close(ending_by(error))

    def close_at_exit(self, error: BaseException | None, until: float) -> None:
        def close(has_lock: bool) -> None:
            self.hooks = self.hooks if has_lock else None  # they would get stuck as well
            self._close(ending_by(error))

        within(self.lock, max(0.0, until - monotonic()), close)

    def disown(self) -> None:
        """In a forked child: the run is the parent's, and so were the threads with its locks."""
        self.meter.renew_locks()
        self.phase, self.lock = Phase.FORKED, threading.RLock()
        self.announcer.panel = self.hooks = None
        self.meter.counter.interrupt()

    # Steps

    def checkpoint(self, n: float) -> None:
        """The slow path of a step, once the counter has its `n`."""
        meter, announcer = self.meter, self.announcer
        with self.lock:
            self.start()
            if self.phase is not Phase.RUNNING:
                if self.phase is Phase.FORKED:
                    DISPLAY.warn_once("fork", OTHER_PROCESS)
                return
            meter.sample()
            self._confirm_last_item()
            self._tell_ended_epochs()
            announcer.seal_epoch(only_if_moved=True)
            if self.hooks:
                self.begin_epoch(done=n)
                self.hooks.end_batch()
            self.dispatch_epoch_events()
            announcer.frame_if_due()
            with meter.lock:
                room = min(announcer.iterations_to_frame(), self.check_length())
                if self.hooks or (announcer.awaits_a_step and meter.values.metrics):
                    room = 0
                meter.schedule_checkpoint(n, room, announcer.is_watching)

    def unsettled(self) -> tuple[int, bool]:
        """The items that loop bodies have in hand, and whether their passes may have more."""
        more = not all(open_pass.has_handed_out_all() for open_pass in self.passes)
        return self.meter.counter.in_hand, more

    @property
    def watches_steps(self) -> bool:
        return self.has_callbacks or self.announcer.awaits_a_step

    def begin_step(self) -> bool:
        self.announcer.seal_epoch()
        if self.hooks:
            self.begin_epoch()
            if self.stopped:
                return False
            self.hooks.begin_batch()
        return True

    def count_to(self, count: float) -> None:
        meter = self.meter
        with self.lock:
            with meter.lock:
                step = count - meter.counter.read()
                meter.counter.move_to(count)
            if step >= 0:
                self.checkpoint(step)
            else:
                self.start()
                meter.sample()
                self.announcer.frame_if_due()

    def needs_every_step(self) -> bool:
        """Is there anything to do between two items, that the display's thread cannot do?"""
        position, paced = self.meter.position, self._options.interval is not None
        return bool(self.hooks or paced or position.has_epochs or not self.meter.in_real_time)

    def dispatch_epoch_events(self, final: bool = False) -> None:
        """Tell the callbacks and the display of all that the position has come to."""
        with self.lock:
            if self.phase is Phase.RUNNING:
                self._confirm_last_item()
                by_count = self.meter.end_epochs_by_count()
                self._tell_ended_epochs()
                if by_count and self.hooks and self._is_sure_to_go_on():
                    self.begin_epoch()  # so that it comes before the epoch's first step
                if final:
                    self.announcer.seal_epoch()

    def begin_epoch(self, done: float = 0) -> None:
        """Unless one is open. `done` was counted for it already."""
        if self.hooks and not self.stopped:
            position = self.meter.position
            batch = max(0, math.floor(self.meter.count - done - position.start))
            self.hooks.begin_epoch(position.epoch, batch)

    def end_epoch(self, *, complete: bool) -> None:
        """By its loop or framework. One that is cut short ends only for the callbacks."""
        meter = self.meter
        with self.lock:
            meter.sample()
            if complete or meter.position.completed(meter.count) > meter.position.epoch:
                meter.move(Position.epoch_ended)
            self.dispatch_epoch_events()
            if self.hooks:
                self.hooks.end_epoch()
            self.announcer.seal_epoch()
            self.announcer.frame_if_due()

    def check_length(self) -> float:
        """Note whether `epochs()` must cut its pass, and return the iterations until it may."""
        meter, position = self.meter, self.meter.position
        length = position.given if position.owner is Owner.LOOP else None
        # Whole epochs end when their data does, whatever its len() said.
        if length is None or length[0] == math.inf or (length[1] == "epoch" and length[0] % 1 == 0):
            self.cut = False
            return math.inf
        self.cut = position.reached(meter.count, meter.elapsed)
        return position.iterations_until(*length, meter.count) or 0

    def count_last_item(self) -> None:
        """Of a loop that was left. It is taken back if the run now turns out to have failed."""
        with self.meter.lock:
            position, items = self._before_last_item or (self.meter.position, 0)
            self._before_last_item = position, items + 1
            self.meter.counter.finish_item()

    def settle_passes(self) -> None:
        """Before a loop begins or ends an epoch."""
        self.start()
        self.passes.leave_dropped()
        self.dispatch_epoch_events()

    def resume(self) -> None:
        """Follow the meter to a loaded state."""
        self._before_last_item = None
        self.announcer.resume()
        if self.hooks:
            self.hooks.forget_epoch()

    def _open_display(self) -> None:
        try:
            if stream := self._choose_stream():
                self.announcer.panel = Panel(self.meter, stream, self._options, self._shows)
                DISPLAY.open(self.announcer.panel)
        except Exception as error:
            self.announcer.panel = None
            DISPLAY.warn_once("stream", f"cannot show progress: {error!r}")

    def _shows(self, panel: Panel) -> bool:
        return panel is self.announcer.panel and self._bar() is not None

    def _is_sure_to_go_on(self) -> bool:
        meter = self.meter
        return (meter.position.fraction(meter.count, meter.elapsed) or 1) < 1

    def _confirm_last_item(self) -> None:
        counted, self._before_last_item = self._before_last_item, None
        if counted:
            if self.hooks:
                self.hooks.end_batch()
            self.announcer.frame_if_due()

    def _tell_ended_epochs(self) -> None:
        position = self.meter.position
        ended, self._epochs_told = position.ended - self._epochs_told, position.ended
        if ended <= 0:
            return
        try:
            if hooks := self.hooks:  # they hear of every epoch, also of those passed in one jump
                hooks.end_epoch()
                for epoch in range(position.epoch - ended + 1, position.epoch):
                    if not self.stopped:
                        hooks.begin_epoch(epoch, 0)
                        hooks.end_epoch()
        finally:
            self.announcer.epochs_ended(ended)

    def _close(self, ending: Ending | None) -> None:
        if self.phase is Phase.FORKED:
            return
        try:
            if self.phase is Phase.RUNNING:
                known = ending or self._ending
                self._wind_up(failed=known is not None and known[0] is Outcome.FAILED)
        except BaseException as error:
            ending = ending_by(error)
            raise
        finally:
            # All of this may be repeated: by a hook that closes the bar, or after an interrupt.
            self.phase = Phase.CLOSED
            try:
                self.meter.freeze()
                self.announcer.end(*self._final(ending or self._ending), self.is_unused)
            finally:
                self.announcer.panel = None
                running.pop(self, None)
                # Without its callback: a Ctrl-C that lands in a finalizer is lost.
                self._bar = ref(bar) if (bar := self._bar()) else self._bar
                while self._on_close:
                    self._on_close.pop()()

    def _wind_up(self, failed: bool) -> None:
        meter = self.meter
        try:
            for open_pass in list(self.passes):
                open_pass.leave()
            if failed and (before := self._before_last_item):
                self._before_last_item = None
                meter.counter.add(-before[1])
                meter.move(lambda position, count: before[0])
            if not failed:
                if meter.position.owner is not Owner.COUNT:
                    meter.move(Position.given_up)
                self._confirm_last_item()
                if meter.position.has_epochs:
                    meter.sample()
                    meter.end_epochs_by_count()
                self._tell_ended_epochs()
                if self.hooks:
                    self.hooks.end_epoch()
        finally:
            if self.hooks:
                self.hooks.end()

    def _final(self, ending: Ending | None) -> Ending:
        if self.stopped and not (ending and ending[0] is Outcome.FAILED):
            return Outcome.STOPPED, self._stop_reason
        meter = self.meter
        known = meter.position.length(meter.count) is not None
        short = known and meter.position.fraction(meter.count, meter.elapsed) != 1
        return ending or (Outcome.STOPPED if short else Outcome.FINISHED, None)


def ending_by(error: BaseException | None) -> Ending | None:
    asked_to_exit = isinstance(error, SystemExit) and not error.code
    if error is None or asked_to_exit or isinstance(error, GeneratorExit):
        return None
    return Outcome.FAILED, type(error).__name__

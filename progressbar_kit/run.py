"""The course of a run: its start, epochs, batches and end, told to callbacks and the display."""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from weakref import WeakValueDictionary

from .counter import NO_TICKS
from .display import DISPLAY
from .ipython import watch_cell
from .meter import Meter
from .panel import Panel

OTHER_PROCESS = (
    "a progress bar counts only in the process that made it; count the results as they "
    "come back instead, as in track(as_completed(futures), total=len(futures))"
)

# A run that nobody holds closes itself. One with callbacks is kept until exit instead, since
# the garbage collector would run them in any thread.
_runs: WeakValueDictionary[int, Run] = WeakValueDictionary()
_kept: set[Run] = set()


class Run:
    """What happens between updates, on the job's side. The display never takes `turn`."""

    def __init__(
        self,
        meter: Meter,
        make_panel: Callable[[], Panel | None],
        call_hook: Callable[..., None] | None,
    ) -> None:
        self.meter = meter
        self.panel: Panel | None = None
        self.call_hook = call_hook
        self.started = self.closed = self.stopped = self.in_child = False
        self.stop_reason: str | None = None
        self.stopped_at = self._last_hook_at = 0, 0  # epoch, batch
        self.in_epochs = False  # inside a loop over epochs()
        self.out_of_length = False  # and in the middle of an epoch, so the pass must end
        self.in_hand = 0  # 1 while the loop body works on a tracked item
        self._make_panel = make_panel
        self.turn = threading.RLock()
        self._open_epoch: int | None = None
        self._batch = 0
        self._unwatch_cell: Callable[[], None] = lambda: None
        _runs[id(self)] = self

    def start(self) -> None:
        with self.turn:
            if self.started or self.closed:
                return
            self.started = True
            _runs[id(self)] = _runs.pop(id(self))  # in order of starting
            if self.call_hook:
                _kept.add(self)
            try:
                if panel := self._make_panel():
                    DISPLAY.open(panel)
                    self.panel, self.meter.metrics.wanted = panel, True
            except Exception as error:
                DISPLAY.say_once("stream", f"cannot show progress: {error!r}")
            self._unwatch_cell = watch_cell(self.close_after)
            self.meter.start()
            self._last_hook_at = self.meter.position.epoch, 0
            self._hook("on_train_start")

    def stop(self, reason: str | None) -> None:
        if not self.stopped:
            self.stopped, self.stop_reason, self.stopped_at = True, reason, self._last_hook_at

    def checkpoint(self, n: float) -> Iterator[int]:
        """The slow path of `update(n)`. Returns ticks for the updates that may skip it."""
        meter, position = self.meter, self.meter.position
        if self.in_child:
            DISPLAY.say_once("fork", OTHER_PROCESS)
        with self.turn:
            if not self.started:
                self.start()
            if self.closed:
                return NO_TICKS
            if n != 1:
                meter.counter.ticking = False
            with meter.lock:
                meter.sample()
            if self.call_hook:
                self.begin_epoch(done=n)
                self._batch_hook("on_batch_end")
                self._batch += 1
            if position.epoch_length and not position.driven:
                self._end_epochs_by_count()
            self._draw_if_due()
            with meter.lock:
                room = self.panel.iterations_to_frame() if self.panel else math.inf
                if self.in_epochs:
                    room = min(room, self._check_length())
                return NO_TICKS if self.call_hook else meter.let_run(room)

    def begin_epoch(self, done: float = 0) -> None:
        """Open an epoch, unless one is open. `done` was counted for it already."""
        if self._open_epoch is None and not self.stopped:
            position = self.meter.position
            self._open_epoch = position.epoch
            self._batch = max(0, math.floor(self.meter.count - done - position.start))
            self._last_hook_at = position.epoch, self._batch
            self._hook("on_epoch_start", position.epoch)

    def begin_batch(self) -> bool:
        self.begin_epoch()
        if self.stopped:
            return False
        self._batch_hook("on_batch_start")
        return True

    def end_driven_epoch(self, *, complete: bool) -> None:
        """A loop has left its epoch. One that it cut short ends only for the callbacks."""
        meter, position = self.meter, self.meter.position
        with self.turn:
            with meter.lock:
                meter.sample()
                if complete := complete or position.completed(meter.count) > position.epoch:
                    position.end_driven_epoch(meter.count)
            self._close_epoch(int(complete))
            self._draw_if_due()

    def resume(self) -> None:
        """Follow the meter to a loaded state."""
        self._open_epoch = None
        if self.panel:
            self.panel.restart()

    def close(self, outcome: str | None, why: str | None) -> None:
        """End the run. With no `outcome`, its progress decides."""
        with self.turn:
            if self.closed or not self.started:
                self.closed = True
                return
            try:
                self._closing_hooks(failed=outcome == "Failed")
            except BaseException as error:
                outcome, why = "Failed", type(error).__name__
                raise
            finally:
                if not self.closed:  # a hook may have closed the bar
                    self.closed = True
                    _kept.discard(self)
                    self._unwatch_cell()
                    self._close_display(outcome, why)

    def close_after(self, error: BaseException | None) -> None:
        asked_to_exit = isinstance(error, SystemExit) and not error.code
        if error is None or asked_to_exit or isinstance(error, GeneratorExit):
            self.close(None, None)
        else:
            self.close("Failed", type(error).__name__)

    def disown(self) -> None:
        """In a forked child: the run is the parent's, and so were the threads with its locks."""
        self.meter.lock, self.turn = threading.RLock(), threading.RLock()
        self.in_child, self.closed = self.in_child or not self.closed, True
        self.panel = self.call_hook = None
        self.meter.metrics.wanted = False
        self.meter.counter.read()

    def __del__(self) -> None:
        self.close(None, None)

    def _check_length(self) -> float:
        """Note whether the length is reached, and return the iterations until it may be."""
        position = self.meter.position
        # Whole epochs end when their data does, whatever its len() said.
        if position.length is None or (position.unit == "epoch" and position.length[0] % 1 == 0):
            return math.inf
        self.out_of_length = self.meter.reached()
        return position.iterations_until(*position.length, self.meter.count) or 0

    def _closing_hooks(self, failed: bool) -> None:
        try:
            if not failed and self.meter.position.driven:
                self.end_driven_epoch(complete=False)
            elif not failed:
                self._close_epoch(0)
        finally:
            call_hook, self.call_hook = self.call_hook, None
            if call_hook:
                call_hook("on_train_end")

    def _close_display(self, outcome: str | None, why: str | None) -> None:
        meter = self.meter
        meter.freeze()
        if outcome != "Failed" and self.stopped:
            outcome, why = "Stopped", self.stop_reason
        elif outcome is None:
            outcome = "Finished" if meter.reached() or not meter.position.length else "Stopped"
        panel, self.panel, meter.metrics.wanted = self.panel, None, False
        if panel:
            DISPLAY.close(panel, outcome, why)

    def _end_epochs_by_count(self) -> None:
        meter = self.meter
        while True:
            with meter.lock:  # callbacks hear of every epoch, also those passed in one jump
                ended = meter.position.end_epochs_by_count(
                    meter.count, most=1 if self.call_hook else None
                )
            if not ended:
                return
            self._close_epoch(ended)
            more_passed = meter.position.completed(meter.count) > meter.position.epoch
            # Begin the next before its first step, if it is sure to come.
            if more_passed or (meter.position.length and not meter.reached()):
                self.begin_epoch(done=meter.count)

    def _close_epoch(self, completed: int) -> None:
        epoch, self._open_epoch = self._open_epoch, None
        if epoch is not None:
            self._hook("on_epoch_end", epoch)
        if completed:
            meter = self.meter
            seconds = (meter.elapsed - meter.epoch_began) / completed
            meter.epoch_began = meter.elapsed
            if self.panel and self.panel.claim_epoch_line(seconds):
                meter.metrics.convert()
                DISPLAY.end_epoch(self.panel, seconds)

    def _draw_if_due(self) -> None:
        panel, meter = self.panel, self.meter
        if panel is None:
            return
        with meter.lock:
            due = panel.loop_paced and panel.claim_frame(by_loop=True)
        meter.metrics.convert(only_if_asked=True)
        if due:
            DISPLAY.draw(panel)

    def _batch_hook(self, name: str) -> None:
        if self._open_epoch is not None:
            self._last_hook_at = self._open_epoch, self._batch
            self._hook(name, *self._last_hook_at)

    def _hook(self, name: str, *indexes: int) -> None:
        if self.call_hook:
            self.call_hook(name, *indexes)


@atexit.register
def _close_all() -> None:
    # At a prompt, the last exception may be long past.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    with ExitStack() as closing:  # inner bars first, and all of them whatever a callback raises
        closing.callback(DISPLAY.shut_down)
        for run in list(_runs.values()):
            closing.callback(run.close_after, error)


def _disown_all() -> None:
    for run in list(_runs.values()):
        run.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)

"""For Keras: ``model.fit(..., callbacks=[ProgressBar()])``."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import Any

from .._events import Outcome
from ..bar import ProgressBar as Bar
from ._common import Follower, needs_extra, on_any_rank

with needs_extra("keras"):
    from keras.callbacks import CallbackList, ProgbarLogger

__all__ = ["ProgressBar"]

Logs = Mapping[str, object] | None


# Keras adds its own bar only when no ProgbarLogger is among the callbacks.
class ProgressBar(ProgbarLogger):  # type: ignore[misc]
    """Replaces Keras's bar. Takes the options of `progressbar_kit.ProgressBar`."""

    _cut_short = False

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._follower = Follower(options)
        # Else Keras waits for the device at each step, to call us in the training thread.
        self.async_safe = not options.get("callbacks")
        self._steps: int | None = None
        self._epochs = self._first_step = self._done = 0

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def on_train_begin(self, logs: Logs = None) -> None:
        self._follower.end(Outcome.FAILED)  # if the last fit raised
        # Keras runs its own bar last, to show what other callbacks add to the logs.
        if self in getattr(callers := _callback_list(), "callbacks", ()):
            callers.callbacks = [*(other for other in callers.callbacks if other is not self), self]
        self._steps, self._epochs = self.params["steps"], self.params["epochs"]

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        follower = self._follower
        if follower.bar is None:  # only now is `initial_epoch` known
            self._done = epoch * (self._steps or 0)
            follower.begin((self._epochs, "epoch"), self._done)
            self._fail_with_caller(follower.bar)
        self._first_step = self._done
        follower.begin_epoch(epoch, self._steps)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._done = max(self._done, self._first_step + _batches_done(batch, self._steps))
        self._follower.report(logs)
        self._follower.reach(self._done)
        self._pass_on_stop()
        self._cut_short = self.model.stop_training

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._follower.report(logs)
        self._follower.end_epoch(complete=not self._cut_short)
        self._pass_on_stop()

    def on_train_end(self, logs: Logs = None) -> None:
        self._follower.end(None if self.model.stop_training else Outcome.FINISHED)

    def on_test_begin(self, logs: Logs = None) -> None:
        if self._follower.bar:
            validation = getattr(self.model, "_eval_epoch_iterator", None)
            self._follower.begin_side("validate", getattr(validation, "num_batches", None))
        else:
            self._follower.begin_side("evaluate", self.params["steps"])
            self._fail_with_caller(self._follower.side)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._follower.begin_side("predict", self.params["steps"])
        self._fail_with_caller(self._follower.side)

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        follower = self._follower
        follower.step_side(max(0, _batches_done(batch, follower.side_total) - follower.side_done))

    def on_test_end(self, logs: Logs = None) -> None:
        if self._follower.bar is None:
            self._follower.report(logs)
        self._follower.end_side()

    on_test_batch_end = on_predict_batch_end
    on_predict_end = on_test_end

    def _pass_on_stop(self) -> None:
        stopped = self._follower.stopped
        if self._follower.has_callbacks and (parallel := getattr(self.model, "ddp_model", None)):
            stopped = on_any_rank(stopped, parallel.device)
        if stopped:
            self.model.stop_training = True

    def _fail_with_caller(self, bar: Bar | None) -> None:
        """No hook tells of an exception. But the list that calls us dies with its `fit`."""
        weakref.finalize(_callback_list() or self, _fail, self._follower, bar).atexit = False


def _callback_list() -> Any:
    """The `CallbackList` that has called a hook, which Keras gives us no other way."""
    frame: Any = sys._getframe(1)
    while frame and not isinstance(frame.f_locals.get("self"), CallbackList):
        frame = frame.f_back  # a subclass's hook may stand between
    return frame and frame.f_locals["self"]


def _fail(follower: Follower, bar: Bar | None) -> None:
    if bar is follower.bar or bar is follower.side:  # still open
        follower.end(Outcome.FAILED, sys.exc_info()[1])


def _batches_done(batch: int, steps: float | None) -> int:
    """With `steps_per_execution`, the index jumps, also past the end."""
    return min(batch + 1, int(steps or batch + 1))

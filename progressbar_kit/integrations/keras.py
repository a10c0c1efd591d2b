"""Our bar in place of Keras's own."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._core.events import Outcome
from .._core.run import run_of
from .._options import FrameworkOptions, Unpack
from ..bar import ProgressBar as Bar
from ._follower import Follower, needs_extra, no_improvement, on_any_rank
from ._options import takes_bar_options

with needs_extra("keras"):
    from keras import ops
    from keras.callbacks import CallbackList, EarlyStopping, ProgbarLogger, TerminateOnNaN

__all__ = ["ProgressBar"]

_Logs = Mapping[str, object] | None


# Keras adds its own bar only when no ProgbarLogger is among the callbacks.
class ProgressBar(ProgbarLogger):  # type: ignore[misc]
    """A callback that replaces Keras's bar in ``fit``, ``evaluate`` and ``predict``.

    The options are those of `progressbar_kit.ProgressBar`. The length comes from Keras, and an
    iteration is one batch.

    Example::

        model.fit(x, y, epochs=10, callbacks=[ProgressBar(minimize="loss")])
    """

    @takes_bar_options
    def __init__(self, **options: Unpack[FrameworkOptions]) -> None:
        super().__init__()
        self._follower = Follower(options)
        # Without this, Keras waits for the device at each step to call us in the training thread.
        # A subclass's own hooks may not be safe in other threads.
        self.async_safe = not self._follower.has_callbacks and not _has_own_batch_hooks(type(self))
        self._steps: int | None = None
        self._epochs, self._cut_short = 0, False
        self._first_step: float = 0

    def set_params(self, params: dict[str, Any]) -> None:
        """Take the numbers of epochs and steps from Keras."""
        self.params = params

    def on_train_begin(self, logs: _Logs = None) -> None:
        """Prepare for a fit. The bar opens with the first epoch."""
        self._follower.end(Outcome.FAILED)  # A bar is still open if the last fit raised.
        # Keras runs its own bar last, to show what other callbacks add to the logs.
        if self in getattr(callers := _callback_list(), "callbacks", ()):
            callers.callbacks = [*(other for other in callers.callbacks if other is not self), self]
        self._steps, self._epochs = self.params["steps"], self.params["epochs"]
        # On JAX, each use of `self.model` copies the training's state back into the model. That is
        # slow at every step, and from another thread it hands the next step buffers that are gone.
        self._trained = self.model

    def on_epoch_begin(self, epoch: int, logs: _Logs = None) -> None:
        """Begin an epoch, and open the training bar if this is the first."""
        follower = self._follower
        if follower.bar is None:  # Only now is `initial_epoch` known.
            follower.begin((self._epochs, "epoch"), epoch * (self._steps or 0))
            self._fail_with_caller(follower.bar)
        self._first_step = follower.count
        follower.begin_epoch(epoch, self._steps)

    def on_train_batch_end(self, batch: int, logs: _Logs = None) -> None:
        """Count the batch and show its metrics."""
        done = self._first_step + _batches_done(batch, self._steps)
        self._follower.reach(done, lambda: self._follower.report(_as_scalars(logs)))
        self._pass_on_stop()
        self._cut_short = self._trained.stop_training

    def on_epoch_end(self, epoch: int, logs: _Logs = None) -> None:
        """End the epoch with its metrics."""
        self._follower.report(_as_scalars(logs))
        self._follower.end_epoch(complete=not self._cut_short)
        self._pass_on_stop()

    def on_train_end(self, logs: _Logs = None) -> None:
        """Write the closing line."""
        if self.model.stop_training:
            self._follower.end_early(_reason_for_stop(_callback_list(), logs))
        else:
            self._follower.end(Outcome.FINISHED)

    def on_test_begin(self, logs: _Logs = None) -> None:
        """Open the bar for validation or evaluation."""
        if self._follower.bar:
            validation = getattr(self.model, "_eval_epoch_iterator", None)
            self._follower.begin_side("validate", getattr(validation, "num_batches", None))
        else:
            self._follower.begin_side("evaluate", self.params["steps"])
            self._fail_with_caller(self._follower.side)

    def on_predict_begin(self, logs: _Logs = None) -> None:
        """Open the prediction bar."""
        self._follower.begin_side("predict", self.params["steps"])
        self._fail_with_caller(self._follower.side)

    def on_predict_batch_end(self, batch: int, logs: _Logs = None) -> None:
        """Count a batch of validation, evaluation or prediction."""
        if side := self._follower.side:
            run_of(side).reach(_batches_done(batch, self._follower.side_total))

    def on_test_end(self, logs: _Logs = None) -> None:
        """Close the bar for validation, evaluation or prediction."""
        if self._follower.bar is None:
            self._follower.report(_as_scalars(logs))
        self._follower.end_side()

    on_test_batch_end = on_predict_batch_end
    on_predict_end = on_test_end

    def _pass_on_stop(self) -> None:
        stopped = self._follower.stopped
        if self._follower.has_callbacks and (parallel := getattr(self._trained, "ddp_model", None)):
            stopped = on_any_rank(stopped, parallel.device)
        if stopped:
            self._trained.stop_training = True

    def _fail_with_caller(self, bar: Bar | None) -> None:
        """Fail `bar` if it outlives the call's `CallbackList`, since no hook tells of an error."""
        weakref.finalize(_callback_list() or self, _fail, self._follower, bar).atexit = False


def _has_own_batch_hooks(kind: type) -> bool:
    hooks = [name for name in dir(ProgressBar) if name.endswith("batch_end")]
    return any(getattr(kind, name) is not getattr(ProgressBar, name) for name in hooks)


def _callback_list() -> Any:
    """Find the `CallbackList` that has called our hook. Keras does not pass it to us."""
    frame: Any = sys._getframe(1)
    while frame and not isinstance(frame.f_locals.get("self"), CallbackList):
        frame = frame.f_back  # A subclass's hook may stand between.
    return frame and frame.f_locals["self"]


def _as_scalars(logs: _Logs) -> dict[str, object]:
    """Replace each vector, such as a score for every class, by its mean, as Keras's bar does."""
    values = dict(logs or {})
    for name, value in values.items():
        with suppress(Exception):  # The bar warns about a value that it cannot show.
            if isinstance(value, (list, tuple)) or math.prod(getattr(value, "shape", ())) > 1:
                values[name] = ops.mean(ops.cast(ops.convert_to_tensor(value), "float32"))
    return values


def _reason_for_stop(callers: Any, logs: Any) -> str | None:
    """Return why one of Keras's own callbacks has stopped the training, if one has."""
    for callback in getattr(callers, "callbacks", ()):
        if isinstance(callback, EarlyStopping) and callback.stopped_epoch:
            return no_improvement(callback.monitor, callback.wait, "epoch")
        if isinstance(callback, TerminateOnNaN) and not math.isfinite((logs or {}).get("loss", 0)):
            return "loss is not finite"
    return None


def _fail(follower: Follower, bar: Bar | None) -> None:
    if bar is follower.bar or bar is follower.side:  # It is still open.
        follower.end(Outcome.FAILED, sys.exc_info()[1])


def _batches_done(batch: int, steps: float | None) -> int:
    """Return the count after `batch`. With `steps_per_execution`, it may jump past the end."""
    return min(batch + 1, int(steps or batch + 1))

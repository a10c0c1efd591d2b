"""For Hugging Face's Trainer: ``attach(trainer)``."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import checks
from ..loops import size_of
from ._common import Follower, needs_extra

with needs_extra("transformers"):
    from transformers import PrinterCallback, ProgressCallback, TrainerCallback
    from transformers.trainer import DEFAULT_PROGRESS_CALLBACK
    from transformers.utils import logging

__all__ = ["attach"]

# Logged by the trainer, but on the bar already, or no metric at all.
_NOT_METRICS = ("epoch", "total_flos", "_runtime", "_per_second", "_preparation_time")
# Since version 5, saving a checkpoint draws a bar of its own.
_set_tqdm_hook = getattr(logging, "set_tqdm_hook", lambda hook: None)


def attach(trainer: Any, **options: Any) -> None:
    """Replace the trainer's progress output. Takes the options of `progressbar_kit.ProgressBar`."""
    checks.has_method("trainer", trainer, "add_callback", "a transformers.Trainer")
    callback = _Callback(options)
    built_in = (ProgressCallback, PrinterCallback, DEFAULT_PROGRESS_CALLBACK, _Callback)
    for other in list(trainer.callback_handler.callbacks):
        if isinstance(other, built_in):
            trainer.remove_callback(other)
    trainer.add_callback(callback)
    # No hook tells of an exception, so stand around the calls themselves.
    for name in ("train", "evaluate", "predict"):
        method = getattr(trainer, name)
        if isinstance(method, partial) and method.func is _guarded:  # attached before
            method = method.args[-1]
        setattr(trainer, name, partial(_guarded, callback, name, method))


def _guarded(
    callback: _Callback, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    previous, callback.task = callback.task, name
    users_hook = _set_tqdm_hook(_silenced)
    try:
        return method(*args, **kwargs)
    except BaseException as error:
        if previous is None:
            callback.follower.end(None, error)
        raise
    finally:
        callback.task = previous
        _set_tqdm_hook(users_hook)


def _silenced(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


class _Callback(TrainerCallback):  # type: ignore[misc]
    def __init__(self, options: dict[str, Any]) -> None:
        self.follower = Follower(options)
        self.task: str | None = None
        self._epoch_size: int | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # With a stream, the trainer's epochs mean nothing.
        batches = size_of(kwargs.get("train_dataloader"))
        self._epoch_size = batches and math.ceil(batches / args.gradient_accumulation_steps)
        by_epochs = self._epoch_size and args.max_steps <= 0
        length = (args.num_train_epochs, "epoch") if by_epochs else (state.max_steps, "iteration")
        self.follower.begin(length, state.global_step)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # This also ends the epoch before, whose evaluation comes after its on_epoch_end.
        if self._epoch_size:
            index, done = divmod(state.global_step, self._epoch_size)
            self.follower.begin_epoch(index, self._epoch_size, done)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.follower.reach(state.global_step)
        control.should_training_stop |= self.follower.stopped

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs.get("logs") or {}
        self.follower.report({k: v for k, v in logs.items() if not k.endswith(_NOT_METRICS)})

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.follower.side is None:
            label = "predict" if self.task == "predict" else "evaluate"
            self.follower.begin_side(label, size_of(kwargs.get("eval_dataloader")))
        self.follower.step_side()

    def on_evaluate(self, *args: Any, **kwargs: Any) -> None:
        self.follower.end_side()

    on_predict = on_evaluate

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.follower.end("Finished" if state.global_step >= state.max_steps else "Stopped")

"""For Hugging Face's Trainer: ``attach(trainer)``."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .. import _checks as checks
from .._events import Outcome
from ._common import Follower, needs_extra, on_any_rank

with needs_extra("transformers"):
    from transformers import PrinterCallback, ProgressCallback, TrainerCallback
    from transformers.trainer import DEFAULT_PROGRESS_CALLBACK
    from transformers.utils import logging

__all__ = ["attach"]

# Logged by the trainer, but on the bar already, or no metric at all.
_NOT_METRICS = ("epoch", "total_flos", "_runtime", "_preparation_time")
# Since version 5, saving a checkpoint draws a bar of its own.
_set_tqdm_hook = getattr(logging, "set_tqdm_hook", lambda hook: None)
_running: ContextVar[_Callback] = ContextVar("callback")


def attach(trainer: Any, *, watch_ranks: bool = False, **options: Any) -> None:
    """Replace the trainer's progress output. Takes the options of `progressbar_kit.ProgressBar`."""
    checks.has_method("trainer", trainer, "add_callback", "a transformers.Trainer")
    callback = _Callback(Follower(options, watch_ranks))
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
    users_hook, token = _set_tqdm_hook(_silenced), _running.set(callback)
    try:
        result = method(*args, **kwargs)
        callback.follower.end_side()  # an override may call no hook at its end
        if (previous, name) == ("train", "evaluate"):
            callback.end_epoch_after("evaluate")
        return result
    except BaseException as error:
        if previous is None:
            callback.follower.end(None, error)
        raise
    finally:
        callback.task = previous
        _running.reset(token)
        _set_tqdm_hook(users_hook)


def _silenced(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


class _Callback(TrainerCallback):  # type: ignore[misc]
    # What an ended epoch waits for, and how to end it then.
    _ending: tuple[str, Callable[[], None]] | None = None

    def __init__(self, follower: Follower | None = None) -> None:
        if follower is None:  # restore_callback_states_from_checkpoint makes us anew
            self.__dict__ = _running.get().__dict__
        else:
            self.follower = follower
            self.task: str | None = None

    def end_epoch_after(self, event: str) -> None:
        if self._ending and self._ending[0] == event:
            (_, end), self._ending = self._ending, None
            end()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # With a stream, the trainer's epochs mean nothing.
        batches = checks.size_of(kwargs.get("train_dataloader"))
        size = batches and math.ceil(batches / args.gradient_accumulation_steps)
        length = state.max_steps, "iteration"
        # Older versions round an epoch's steps down, and so end short of the last epoch's end.
        if size and args.max_steps <= 0 and state.max_steps >= size * args.num_train_epochs:
            length = args.num_train_epochs, "epoch"
        self._epoch_size, self._next_epoch, self._ending = size, None, None
        self._tokens, self._logged_at = state.num_input_tokens_seen, state.global_step
        self.follower.end(Outcome.STOPPED)
        self.follower.load(state.stateful_callbacks.get(type(self).__name__, {}).get("progress"))
        self.follower.begin(length, state.global_step)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.end_epoch_after("evaluate")  # if an override went round us
        if self._epoch_size:
            index, done = divmod(state.global_step, self._epoch_size)
            if self._next_epoch is not None:
                index, done = self._next_epoch, 0
            self._next_epoch, self._ending = index + 1, None
            self.follower.begin_epoch(index, self._epoch_size, done)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if (bar := self.follower.bar) and state.num_input_tokens_seen > self._tokens:
            bar.tally(tokens=state.num_input_tokens_seen - self._tokens)
            self._tokens = state.num_input_tokens_seen
        self.follower.reach(state.global_step)
        self._pass_on_stop(args, control)
        if control.should_save:
            self._save(state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        last = args.max_steps <= 0 and args.num_train_epochs % 1 == 0
        complete = not control.should_training_stop or (
            last and state.global_step >= state.max_steps
        )

        def end() -> None:
            self.follower.end_epoch(complete=complete)
            self._pass_on_stop(args, control)
            self._save(state)

        # The epoch's own log and evaluation come after this hook, and its checkpoint after them.
        if control.should_evaluate:
            self._ending = "evaluate", end
        elif control.should_log and state.global_step > self._logged_at:
            self._ending = "log", end
        else:
            end()

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs.get("logs") or {}
        metrics = {name: value for name, value in logs.items() if not name.endswith(_NOT_METRICS)}
        on_epoch_line = self._ending and self.follower.epoch is not None
        (self.follower.report if on_epoch_line else self.follower.log)(metrics)
        if "loss" in logs:
            self._logged_at = state.global_step
        self.end_epoch_after("log")

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.follower.side is None:
            label = "predict" if self.task == "predict" else "evaluate"
            self.follower.begin_side(label, checks.size_of(kwargs.get("eval_dataloader")))
        self.follower.step_side()

    def on_evaluate(self, args: Any, state: Any, *rest: Any, **kwargs: Any) -> None:
        self.follower.end_side()
        self._save(state)  # a new best model may be saved now

    on_predict = on_evaluate

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        finished, self._ending = state.global_step >= state.max_steps, None
        self.follower.end(Outcome.FINISHED if finished else Outcome.STOPPED)

    def _save(self, state: Any) -> None:
        if self.follower.bar:
            state.stateful_callbacks[type(self).__name__] = {"progress": self.follower.save()}

    def _pass_on_stop(self, args: Any, control: Any) -> None:
        stopped = self.follower.stopped
        if self.follower.has_callbacks and args.world_size > 1:
            stopped = on_any_rank(stopped, args.device)
        control.should_training_stop |= stopped

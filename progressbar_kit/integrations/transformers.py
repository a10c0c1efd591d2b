"""Our bar in place of the progress output of Hugging Face's Trainer."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from .._core.events import Outcome
from .._core.run import run_of
from .._options import FrameworkOptions, Unpack
from .._util import checks
from ..snapshot import Snapshot
from ._follower import Follower, needs_extra, no_improvement, on_any_rank
from ._options import takes_bar_options

with needs_extra("transformers"):
    from transformers import (
        EarlyStoppingCallback,
        PrinterCallback,
        ProgressCallback,
        TrainerCallback,
    )
    from transformers.trainer import DEFAULT_PROGRESS_CALLBACK
    from transformers.utils import logging

__all__ = ["attach"]

# The trainer logs names with these endings, but they are no metrics, or the bar has its own.
_NOT_METRICS = (
    *("epoch", "total_flos", "_runtime", "_preparation_time"),
    *("_steps_per_second", "train_tokens_per_second"),
)
_TOKENS_SEEN = "num_input_tokens_seen"
# These belong on the line that logs them. Any later, they are stale beside the bar's own figures.
_ONLY_ON_THEIR_LINE = (_TOKENS_SEEN, "_samples_per_second")

_running: ContextVar[_Callback] = ContextVar("callback")
_is_logging = ContextVar("is_logging", default=False)


@takes_bar_options
def attach(trainer: Any, *, watch_ranks: bool = False, **options: Unpack[FrameworkOptions]) -> None:
    """Replace the bars and the printed logs of a `transformers.Trainer`.

    With `watch_ranks`, the bar names a rank that holds the others up. The other options are
    those of `progressbar_kit.ProgressBar`. The length comes from the trainer, and an iteration is
    one step of the optimizer. Attaching again replaces the earlier options.

    By default the bar keeps the best value of the trainer's ``metric_for_best_model``. A name that
    is given to `minimize` or `maximize` may leave out ``eval_``.

    Example::

        attach(trainer, maximize="accuracy")
        trainer.train()
    """
    checks.has_method("trainer", trainer, "add_callback", "a transformers.Trainer")
    callback = _Callback(Follower(options, watch_ranks))
    built_in = (ProgressCallback, PrinterCallback, DEFAULT_PROGRESS_CALLBACK, _Callback)
    for other in list(trainer.callback_handler.callbacks):
        if isinstance(other, built_in):
            trainer.remove_callback(other)
    trainer.add_callback(callback)
    callback.handler = trainer.callback_handler
    # No hook tells of an exception, so we wrap the calls themselves.
    for name in ("train", "evaluate", "predict"):
        _wrap(trainer, name, guarded, callback, name)
    # The hooks of other callbacks come before ours, and are already part of the step.
    _wrap(callback.handler, "on_step_begin", _begin_step, callback)
    quieten_saving(trainer, callback)


def quieten_saving(trainer: Any, callback: _Callback) -> None:
    if hasattr(logging, "set_tqdm_hook"):  # Since version 5, saving a model draws a bar.
        _wrap(trainer, "save_model", _save_quietly, callback)


def _wrap(trainer: Any, name: str, wrapper: Callable[..., Any], *args: object) -> None:
    """Replace a method by ``wrapper(*args, method, ...)``, in place of an earlier `attach`'s."""
    method = getattr(trainer, name)
    if isinstance(method, partial) and method.func is wrapper:
        method = method.args[-1]
    setattr(trainer, name, partial(wrapper, *args, method))


def guarded(
    callback: _Callback, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    previous, callback.task = callback.task, name
    token = _running.set(callback)
    try:
        result = method(*args, **kwargs)
        callback.follower.end_side()  # An override may call no hook at its end.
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


def _begin_step(callback: _Callback, hooks: Callable[..., Any], /, *args: Any) -> Any:
    callback.end_skipping()
    return hooks(*args)


def _save_quietly(
    callback: _Callback, save: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Save a model. During training, that draws no bar, or each checkpoint would leave one."""
    if callback.task is None:
        return save(*args, **kwargs)
    saver = threading.get_ident()

    def disabling(factory: Any, bar_args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if threading.get_ident() == saver:
            options = {**options, "disable": True}
        if users_hook is None:
            return factory(*bar_args, **options)
        return users_hook(factory, bar_args, options)

    users_hook = logging.set_tqdm_hook(disabling)
    try:
        return save(*args, **kwargs)
    finally:
        logging.set_tqdm_hook(users_hook)


def _without_stale_figures(snapshot: Snapshot) -> Snapshot:
    if _is_logging.get():
        return snapshot
    kept = {
        name: value
        for name, value in snapshot.metrics.items()
        if not name.endswith(_ONLY_ON_THEIR_LINE) and name not in snapshot.tallies
    }
    return snapshot._replace(metrics=kept)


def _for_a_table(metrics: dict[str, object]) -> dict[str, object]:
    """Shorten a log, so that the rows of training and evaluation fit under one header."""
    short_names = {} if "tokens" in metrics else {_TOKENS_SEEN: "tokens"}
    return {
        short_names.get(name, name): value
        for name, value in metrics.items()
        if name.startswith("train_") or not name.endswith("_samples_per_second")
    }


def _with_prefix(metric: str) -> str:
    return "eval_" + metric.removeprefix("eval_")


def _best_evaluation(args: Any, state: Any) -> dict[str, object]:
    """Return the results of the evaluation whose model the trainer has loaded at the end."""
    name = _with_prefix(args.metric_for_best_model)
    logs = [log for log in state.log_history if log.get(name) == state.best_metric]
    at_its_step = [log for log in state.log_history if logs and log["step"] == logs[0]["step"]]
    return {k: v for log in at_its_step for k, v in log.items() if k.startswith("eval_")}


class _Callback(TrainerCallback):  # type: ignore[misc]
    # This holds the event that an ended epoch waits for, and the function that ends it then.
    _ending: tuple[str, Callable[[], None]] | None = None
    _epoch_has_a_line = _must_skip = False
    handler: Any = None  # It lists the trainer's other callbacks.

    def __init__(self, follower: Follower | None = None) -> None:
        if follower is None:  # `restore_callback_states_from_checkpoint` makes a new callback.
            self.__dict__ = _running.get().__dict__
        else:
            self.follower = follower
            self.task: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "handler": None}  # The handler holds the model.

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
        saved = state.stateful_callbacks.get(type(self).__name__, {}).get("progress")
        self._choose_best(args, saved)
        self.follower.load(saved)
        self._must_skip = state.global_step > 0 and not args.ignore_data_skip
        self.follower.begin(length, state.global_step)
        if bar := self.follower.bar:
            run_of(bar).meter.amend(_without_stale_figures)
            if args.logging_strategy == "steps" and self.follower.is_live:
                run_of(bar).lines.writes_empty_epochs = False  # The table counts steps.

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.end_epoch_after("evaluate")  # An override may have bypassed our wrapper.
        if self._epoch_size:
            index, done = divmod(state.global_step, self._epoch_size)
            if self._next_epoch is not None:
                index, done = self._next_epoch, 0
            self._next_epoch, self._ending = index + 1, None
            self.follower.begin_epoch(index, self._epoch_size, done)
        self.follower.set_skipping(self._must_skip)

    def end_skipping(self) -> None:
        if self._must_skip:
            self._must_skip = False
            self.follower.set_skipping(False)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if (bar := self.follower.bar) and state.num_input_tokens_seen > self._tokens:
            bar.tally(tokens=state.num_input_tokens_seen - self._tokens)
            self._tokens = state.num_input_tokens_seen
        self.follower.reach(state.global_step)
        self._pass_on_stop(args, control)
        if control.should_save:
            self.save(state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        last = args.max_steps <= 0 and args.num_train_epochs % 1 == 0
        complete = not control.should_training_stop or (
            last and state.global_step >= state.max_steps
        )

        is_at_the_limit = state.global_step >= state.max_steps
        self._epoch_has_a_line = bool(self._epoch_size and (complete or is_at_the_limit))

        def end() -> None:
            self._update_tokens(state)
            self.follower.end_epoch(complete=complete)
            self._pass_on_stop(args, control)
            self.save(state)

        # The epoch's own log and evaluation come after this hook, and its checkpoint after them.
        if control.should_evaluate:
            self._ending = "evaluate", end
        elif control.should_log and state.global_step > self._logged_at:
            self._ending = "log", end
        else:
            end()

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs.get("logs") or {}
        metrics, best = self._to_show(logs), self.follower.best_metric
        if (
            (bar := self.follower.bar)
            and f"eval_{best}" in logs
            and best not in bar.snapshot().metrics
        ):
            self._keep_best_of_evaluations()  # Training logs nothing under the short name.
        if self._ending and self._epoch_has_a_line:  # That line will have them.
            self.follower.report(metrics)
        else:
            token = _is_logging.set(True)
            try:
                self.follower.log(metrics)
            finally:
                _is_logging.reset(token)
            if (bar := self.follower.bar) and self.follower.is_live:
                # The table has them in the row above.
                run_of(bar).meter.metrics.leave_out_of_epoch(metrics)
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
        self.save(state)  # A new best model may be saved now.

    on_predict = on_evaluate

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._ending = None
        if args.load_best_model_at_end and state.best_model_checkpoint:
            self.follower.report(self._to_show(_best_evaluation(args, state)))
        # Data that is shorter than its stated length ends the last epoch before the last step.
        if state.global_step >= state.max_steps or not control.should_training_stop:
            self.follower.end(Outcome.FINISHED)
        else:
            self.follower.end_early(self._reason_for_stop(args))

    def _choose_best(self, args: Any, saved: Any) -> None:
        """Default to the trainer's own metric, and find the full name of one that is known."""
        follower, trainers = self.follower, args.metric_for_best_model
        if trainers and not follower.best_metric and args.eval_strategy != "no":
            follower.keep_best(trainers, is_minimized=not args.greater_is_better)
        saved_best = (
            isinstance(saved, dict) and isinstance(saved.get("best"), dict) and saved["best"]
        )
        known = [trainers and _with_prefix(trainers), saved_best and saved_best.get("name")]
        if f"eval_{follower.best_metric}" in known:
            self._keep_best_of_evaluations()

    def _keep_best_of_evaluations(self) -> None:
        is_minimized = bool(self.follower.options.get("minimize"))
        self.follower.keep_best(f"eval_{self.follower.best_metric}", is_minimized=is_minimized)

    def _to_show(self, logs: dict[str, object]) -> dict[str, object]:
        metrics = {name: value for name, value in logs.items() if not name.endswith(_NOT_METRICS)}
        return _for_a_table(metrics) if self.follower.is_live else metrics

    def _update_tokens(self, state: Any) -> None:
        """Give an epoch's line the tokens at its end, not those of a log or a checkpoint."""
        if (bar := self.follower.bar) and state.num_input_tokens_seen:
            run_of(bar).meter.metrics.leave_out_of_epoch([_TOKENS_SEEN, "tokens"])
            bar.report(self._to_show({_TOKENS_SEEN: state.num_input_tokens_seen}))

    def _reason_for_stop(self, args: Any) -> str | None:
        for other in getattr(self.handler, "callbacks", ()):
            if isinstance(other, EarlyStoppingCallback):
                waited = other.early_stopping_patience_counter
                if waited >= max(1, other.early_stopping_patience):
                    metric = _with_prefix(args.metric_for_best_model)
                    return no_improvement(metric, waited, "evaluation")
        return None

    def save(self, state: Any) -> None:
        if self.follower.bar:
            state.stateful_callbacks[type(self).__name__] = {"progress": self.follower.save()}

    def _pass_on_stop(self, args: Any, control: Any) -> None:
        stopped = self.follower.stopped
        if self.follower.has_callbacks and args.world_size > 1:
            stopped = on_any_rank(stopped, args.device)
        control.should_training_stop |= stopped


# The class cannot be renamed, since checkpoints store the bar's state under its name. `run`
# subclasses it by this name.
TrainerBar = _Callback

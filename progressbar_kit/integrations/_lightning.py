"""The hooks of Lightning's progress bar, which the integrations for its two packages share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._core.events import Outcome
from .._core.run import run_of
from .._options import FrameworkOptions, Unpack
from ..snapshot import Snapshot
from ..triggers import Length
from ._follower import Follower, no_improvement
from ._options import takes_bar_options

_REASONS = {
    "NON_FINITE_METRIC": "{monitor} is not finite",
    "STOPPING_THRESHOLD": "{monitor} reached {stopping_threshold}",
    "DIVERGENCE_THRESHOLD": "{monitor} diverged past {divergence_threshold}",
}


class LightningBar:
    """The methods of both packages' `ProgressBar`, mixed into that package's own base class."""

    trainer: Any
    get_metrics: Callable[[Any, Any], dict[str, Any]]

    @takes_bar_options
    def __init__(self, *, watch_ranks: bool = False, **options: Unpack[FrameworkOptions]) -> None:
        """With `watch_ranks`, the bar names a rank that holds the others up.

        The other options are those of `progressbar_kit.ProgressBar`. The length comes from the
        trainer, and an iteration is one step of the optimizer.
        """
        super().__init__()
        self._follower = Follower(options, watch_ranks)
        self._first_step = 0  # This is the step at which the present epoch began.
        self._fetched: Mapping[str, object] = {}
        self._logs_loss = self._past_first_batch = False

    @property
    def is_enabled(self) -> bool:
        """Whether the bar is shown. Lightning disables it on ranks other than 0."""
        return not self._follower.muted

    @property
    def is_disabled(self) -> bool:
        """Whether the bar is hidden."""
        return self._follower.muted

    def enable(self) -> None:
        """Show the bars that open from now on."""
        self._follower.muted = False

    def disable(self) -> None:
        """Hide the bars that open from now on."""
        self._follower.muted = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        """Print above the bar, unless the bar is disabled. It takes the arguments of `print`."""
        if self.is_enabled:
            print(*args, **kwargs)

    def state_dict(self) -> dict[str, Any]:
        """Return the elapsed time and the bar's other state, for Lightning's checkpoint."""
        if self._follower.bar and (name := self._follower.best_metric):
            # A checkpoint comes before we have fetched the epoch's values. Asking Lightning for
            # them could start a collective, so we take what it has already worked out.
            value = self.trainer._logger_connector._callback_metrics.get(name)
            # Lightning also keeps values from earlier epochs, which we have already fetched.
            if value is not None and value != self._fetched.get(name):
                self._follower.report({name: value})
        return self._follower.save()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the state from a checkpoint, to go on from it when training starts."""
        self._follower.load(state_dict)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        """Open the training bar."""
        self._logs_loss = self._past_first_batch = False
        # Values may be left from the sanity check or from an earlier fit.
        self._fetched = {**self._best_metric(trainer), **trainer.progress_bar_metrics}
        self._follower.begin(_length(trainer), trainer.global_step)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        """Begin an epoch, unless one is open."""
        follower = self._follower
        # The epoch begins here, because a mid-epoch resume skips on_train_epoch_start.
        if follower.epoch is None:
            done = batch_idx // trainer.accumulate_grad_batches
            self._first_step = trainer.global_step - done
            follower.begin_epoch(trainer.current_epoch, _steps_in_epoch(trainer), done)
        # Only now is the timer sure to have started.
        if not self._past_first_batch and follower.bar and (timer := _timer(trainer)):
            offset = timer.time_elapsed() - follower.bar.snapshot().elapsed
            budget = round(timer.time_elapsed() + timer.time_remaining(), 2)
            run_of(follower.bar).meter.amend(partial(_within, budget, offset))

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Count the step, and fetch the metrics if a frame is due."""
        follower = self._follower
        batches = trainer.num_training_batches
        if not module.automatic_optimization and batches < math.inf:
            # Each optimizer's step counts, so see how many a batch takes.
            steps = trainer.global_step - self._first_step
            follower.set_epoch_length(round(steps * batches / (batch_idx + 1)))
        follower.reach(trainer.global_step, lambda: self._report_step(trainer, module, outputs))
        self._pass_on_stop(trainer)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        """End the epoch, as soon as its metrics are complete."""
        # The module's own hook, and the reduction of the epoch's values, come after this one.
        # No hook follows them, so follow the call that sends those values to the loggers.
        connector = trainer._logger_connector
        # A stream may run out before its stated length, and then no batch is marked as the last.
        complete = trainer.is_last_batch or trainer.fit_loop._data_fetcher.done

        def send_and_end_epoch() -> None:
            del connector.update_train_epoch_metrics
            connector.update_train_epoch_metrics()
            self._follower.report(self._fetch(trainer, module))
            self._follower.end_epoch(complete=complete)
            self._pass_on_stop(trainer)

        connector.update_train_epoch_metrics = send_and_end_epoch

    def on_train_end(self, trainer: Any, module: Any) -> None:
        """Write the closing line."""
        timer = _timer(trainer)
        if trainer.should_stop and (timer is None or timer.time_remaining() > 0):
            self._follower.end_early(_reason_for_stop(trainer))
        else:
            self._follower.end(Outcome.FINISHED)

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        """Close the bars as failed."""
        vars(trainer._logger_connector).pop("update_train_epoch_metrics", None)
        self._follower.end(None, exception)

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        """Open the validation bar."""
        if not trainer.sanity_checking:  # That check comes before there is a bar to nest in.
            if self._follower.bar:  # Then only the validation's values will be new at its end.
                self._follower.report(self._fetch(trainer, module))
            self._follower.begin_side("validate", _sum(trainer.num_val_batches))

    def on_test_start(self, trainer: Any, module: Any) -> None:
        """Open the test bar."""
        self._follower.begin_side("test", _sum(trainer.num_test_batches))

    def on_predict_start(self, trainer: Any, module: Any) -> None:
        """Open the prediction bar."""
        self._follower.begin_side("predict", _sum(trainer.num_predict_batches))

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        """Count a batch of validation, testing or prediction."""
        self._follower.step_side()

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        """Show the results of validation or testing, and close that bar."""
        if not trainer.sanity_checking:
            # At an epoch's end, that epoch's line will have them.
            tell = self._follower.report if trainer.is_last_batch else self._follower.log
            tell(self._fetch(trainer, module))
            self._follower.end_side()

    def on_predict_end(self, trainer: Any, module: Any) -> None:
        """Close the prediction bar."""
        self._follower.end_side()

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_end = on_validation_end

    def _report_step(self, trainer: Any, module: Any, outputs: Any) -> None:
        if self._follower.wants_metrics(trainer.global_step) or not self._past_first_batch:
            self._past_first_batch = True
            metrics = self._fetch(trainer, module)
            self._logs_loss |= any("loss" in name and "val" not in name for name in metrics)
            self._follower.report(metrics)
        self._average_loss(trainer, module, outputs)

    def _fetch(self, trainer: Any, module: Any) -> dict[str, object]:
        """Return the values logged since the last call. This waits for the device, so it is rare.

        Lightning keeps old values among the new. Those are still the very same objects.
        """
        if self.is_disabled and not self._follower.has_callbacks:
            return {}
        before, metrics = self._fetched, dict(self.get_metrics(trainer, module))
        for name, value in self._best_metric(trainer).items():
            metrics.setdefault(name, value)
        self._fetched = metrics
        return {k: v for k, v in metrics.items() if k != "v_num" and v is not before.get(k)}

    def _best_metric(self, trainer: Any) -> dict[str, object]:
        """Return the metric to minimize or maximize, which need not have ``prog_bar=True``."""
        name = self._follower.best_metric
        logged = trainer.callback_metrics if name else {}
        return {name: logged[name]} if name and name in logged else {}

    def _average_loss(self, trainer: Any, module: Any, outputs: Any) -> None:
        """Show the mean loss of the epoch, unless the module logs a loss at each step."""
        follower = self._follower
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else None
        # A rank that shows nothing still needs its loss, for callbacks or to tell of a NaN.
        wanted = self.is_enabled or follower.has_callbacks or follower.watches_ranks
        bar = follower.bar
        if bar and wanted and not self._logs_loss and getattr(loss, "numel", int)() == 1:
            # Lightning has divided it by the accumulation.
            bar.average(loss=loss * trainer.accumulate_grad_batches)

    def _pass_on_stop(self, trainer: Any) -> None:
        if self._follower.has_callbacks:  # This is a collective, so all ranks stop at one step.
            stopped = self._follower.stopped
            trainer.should_stop |= trainer.strategy.reduce_boolean_decision(stopped, all=False)


def _within(budget: float, offset: float, snapshot: Snapshot) -> Snapshot:
    """Show the time limit as the length, while that comes first."""
    left = max(0.0, budget - offset - snapshot.elapsed)
    if snapshot.eta is not None and snapshot.eta <= left:
        return snapshot
    fraction = 1 - left / budget if left else 1.0
    return snapshot._replace(training_length=(budget, "second"), fraction=fraction, eta=left)


def _callbacks_of_class(trainer: Any, name: str) -> list[Any]:
    """Find the trainer's callbacks by the name of a class, which both packages define."""
    return [c for c in trainer.callbacks if any(k.__name__ == name for k in type(c).__mro__)]


def _timer(trainer: Any) -> Any:
    """Return the callback that `max_time` adds, or None."""
    for callback in _callbacks_of_class(trainer, "Timer"):
        if getattr(callback, "time_remaining", type(None))() is not None:
            return callback
    return None


def _reason_for_stop(trainer: Any) -> str | None:
    """Return why an `EarlyStopping` has stopped the training, if one has."""
    for stopper in _callbacks_of_class(trainer, "EarlyStopping"):
        # Lightning 2.5.0 keeps no reason, and tells only how long it has waited.
        if words := _REASONS.get(getattr(getattr(stopper, "stopping_reason", None), "name", "")):
            return words.format_map(vars(stopper))
        if getattr(stopper, "wait_count", 0) >= max(1, getattr(stopper, "patience", 1)):
            return no_improvement(stopper.monitor, stopper.wait_count, "check")
    return None


def _steps_in_epoch(trainer: Any) -> int | None:
    batches = trainer.num_training_batches
    return math.ceil(batches / trainer.accumulate_grad_batches) if batches < math.inf else None


def _length(trainer: Any) -> Length | None:
    """Return the limit of epochs or of steps, whichever comes first. An unset limit is -1."""
    epochs, steps, size = trainer.max_epochs, trainer.max_steps, _steps_in_epoch(trainer)
    by_epochs = epochs is not None and epochs >= 0
    if steps >= 0 and not (by_epochs and size and epochs * size <= steps):
        return steps, "iteration"
    return (epochs, "epoch") if by_epochs else None


def _sum(batches: float | list[float]) -> float:
    return sum(batches) if isinstance(batches, list) else batches

"""For Lightning: ``Trainer(callbacks=[ProgressBar()])``."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..triggers import Length
from ._common import Follower, needs_extra

with needs_extra("lightning"):
    from lightning.pytorch.callbacks import ProgressBar as LightningProgressBar

__all__ = ["ProgressBar"]


class ProgressBar(LightningProgressBar):  # type: ignore[misc]
    """Replaces Lightning's bar. Takes the options of `progressbar_kit.ProgressBar`."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._follower = Follower(options)
        self._loss: Any = None
        self._first_step = 0  # of this epoch

    @property
    def is_enabled(self) -> bool:
        return not self._follower.muted

    @property
    def is_disabled(self) -> bool:
        return self._follower.muted

    def enable(self) -> None:
        self._follower.muted = False

    def disable(self) -> None:
        self._follower.muted = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        if self.is_enabled:
            print(*args, **kwargs)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._loss = None
        self._follower.begin(_length(trainer), trainer.global_step)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        # Not in on_train_epoch_start, which a mid-epoch resume skips.
        if self._follower.epoch is None:
            done = batch_idx // trainer.accumulate_grad_batches
            self._first_step = trainer.global_step - done
            self._follower.begin_epoch(trainer.current_epoch, _steps_in_epoch(trainer), done)

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        follower = self._follower
        self._loss = outputs.get("loss") if isinstance(outputs, Mapping) else None
        batches = trainer.num_training_batches
        if not module.automatic_optimization and batches < math.inf:
            # Each optimizer's step counts, so see how many a batch takes.
            steps = trainer.global_step - self._first_step
            follower.set_epoch_length(round(steps * batches / (batch_idx + 1)))
        if follower.wants_metrics(trainer.global_step):
            self._report(trainer, module)
        follower.reach(trainer.global_step)
        trainer.should_stop |= follower.stopped

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._report(trainer, module)
        self._follower.end_epoch(complete=trainer.is_last_batch)
        trainer.should_stop |= self._follower.stopped

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._follower.end(None if trainer.should_stop else "Finished")
        self._loss = None

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._follower.end(None, exception)

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        if not trainer.sanity_checking:  # two batches, before there is a bar to nest in
            self._follower.begin_side("validate", _sum(trainer.num_val_batches))

    def on_test_start(self, trainer: Any, module: Any) -> None:
        self._follower.begin_side("test", _sum(trainer.num_test_batches))

    def on_predict_start(self, trainer: Any, module: Any) -> None:
        self._follower.begin_side("predict", _sum(trainer.num_predict_batches))

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._follower.step_side()

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if not trainer.sanity_checking:
            self._report(trainer, module)
            self._follower.end_side()

    def on_predict_end(self, trainer: Any, module: Any) -> None:
        self._follower.end_side()

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_end = on_validation_end

    def _report(self, trainer: Any, module: Any) -> None:
        """`get_metrics` calls ``.item()``, so this must not run at every step."""
        if self.is_disabled and not self._follower.options.get("callbacks"):
            return
        metrics = self.get_metrics(trainer, module)
        metrics.pop("v_num", None)
        logs_loss = any("loss" in name and "val" not in name for name in metrics)
        if self._loss is not None and not logs_loss:
            # Lightning has divided it by the accumulation.
            metrics = {"loss": self._loss * trainer.accumulate_grad_batches, **metrics}
        self._follower.report(metrics)


def _steps_in_epoch(trainer: Any) -> int | None:
    batches = trainer.num_training_batches
    return math.ceil(batches / trainer.accumulate_grad_batches) if batches < math.inf else None


def _length(trainer: Any) -> Length | None:
    """Whichever limit comes first. Either is -1 when it is not set."""
    epochs, steps, size = trainer.max_epochs, trainer.max_steps, _steps_in_epoch(trainer)
    by_epochs = epochs is not None and epochs >= 0
    if steps >= 0 and not (by_epochs and size and epochs * size <= steps):
        return steps, "iteration"
    return (epochs, "epoch") if by_epochs else None


def _sum(batches: float | list[float]) -> float:
    return sum(batches) if isinstance(batches, list) else batches

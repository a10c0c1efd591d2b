"""Code to run at the start and end of the run, of each epoch and of each batch."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from . import _checks as checks
from . import _formatting as formatting
from ._locks import import_late
from ._run.driver import Driver, say

if TYPE_CHECKING:
    from .bar import ProgressBar

__all__ = ["Callback", "LambdaCallback", "TrainingTimer"]


class Callback:
    """Override any hook. Hooks run in the loop's thread, and what they raise reaches it."""

    def on_train_start(self, bar: ProgressBar) -> None:
        pass

    def on_epoch_start(self, bar: ProgressBar, epoch: int) -> None:
        pass

    def on_batch_start(self, bar: ProgressBar, epoch: int, batch: int) -> None:
        pass

    def on_batch_end(self, bar: ProgressBar, epoch: int, batch: int) -> None:
        pass

    def on_epoch_end(self, bar: ProgressBar, epoch: int) -> None:
        pass

    def on_train_end(self, bar: ProgressBar) -> None:
        pass


class LambdaCallback(Callback):
    """A callback made of one function for each hook."""

    def __init__(
        self,
        on_train_start: Callable[[ProgressBar], object] | None = None,
        on_epoch_start: Callable[[ProgressBar, int], object] | None = None,
        on_batch_start: Callable[[ProgressBar, int, int], object] | None = None,
        on_batch_end: Callable[[ProgressBar, int, int], object] | None = None,
        on_epoch_end: Callable[[ProgressBar, int], object] | None = None,
        on_train_end: Callable[[ProgressBar], object] | None = None,
    ) -> None:
        self._adopt("on_train_start", on_train_start, "bar")
        self._adopt("on_epoch_start", on_epoch_start, "bar", "epoch")
        self._adopt("on_batch_start", on_batch_start, "bar", "epoch", "batch")
        self._adopt("on_batch_end", on_batch_end, "bar", "epoch", "batch")
        self._adopt("on_epoch_end", on_epoch_end, "bar", "epoch")
        self._adopt("on_train_end", on_train_end, "bar")

    def _adopt(self, hook: str, function: Callable[..., object] | None, *arguments: str) -> None:
        if function is None:
            return
        try:
            with suppress(ValueError):  # some built-ins have no signature
                import_late("inspect").signature(function).bind(*arguments)
        except TypeError:
            number = f"{len(arguments)} argument{'s' * (len(arguments) > 1)}"
            takes = f"a function of {number} ({', '.join(arguments)})"
            raise ValueError(checks.wrong(hook, takes, function)) from None
        setattr(self, hook, function)


class TrainingTimer(Callback):
    """Times the run by the bar's clock. When verbose, prints how long it took."""

    def __init__(self, verbose: bool = True) -> None:
        self.verbose = verbose
        self.start_time: float | None = None
        self.end_time: float | None = None
        self.training_time: float | None = None

    def on_train_start(self, bar: ProgressBar) -> None:
        self.start_time = Driver(bar).clock()
        self.end_time = self.training_time = None

    def on_train_end(self, bar: ProgressBar) -> None:
        if self.start_time is None:  # an earlier callback's on_train_start raised
            return
        self.end_time = Driver(bar).clock()
        self.training_time = self.end_time - self.start_time
        if not self.verbose:
            return
        if bar.stopped:
            epoch, batch = Driver(bar).stopped_at
            say(sys.stdout, f"Training stopped at epoch {epoch}, batch {batch}")
        say(sys.stdout, f"Total training time: {formatting.duration(self.training_time)}")

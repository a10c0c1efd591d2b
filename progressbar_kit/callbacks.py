"""Code to run at the start and end of the run, of each epoch and of each batch."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ._core.run import run_of
from ._display.display import DISPLAY
from ._display.environment import is_first_rank
from ._util import checks, formatting
from ._util.locks import import_late

# The hooks' annotations name the bar through the package, since `bar.py` imports this module.
if TYPE_CHECKING:
    import progressbar_kit
else:  # Under `run`, a Python that lacks this package has it by another name.
    progressbar_kit = sys.modules[__package__]

__all__ = ["Callback", "LambdaCallback", "TrainingTimer"]


class Callback:
    """The base class of callbacks. Override any of its hooks.

    Hooks run in the loop's thread, and what they raise reaches the loop. Each is given the bar.
    The indexes `epoch` and `batch` count from 0, and a run without epochs is one epoch.

    Example::

        class StopAtThree(Callback):
            def on_epoch_end(self, bar, epoch):
                if epoch == 3:
                    bar.stop("enough")

        bar = ProgressBar((10, "epoch"), callbacks=[StopAtThree()])
    """

    def on_train_start(self, bar: progressbar_kit.ProgressBar) -> None:
        """Called once, when `bar` starts."""

    def on_epoch_start(self, bar: progressbar_kit.ProgressBar, epoch: int) -> None:
        """Called before the first batch of each `epoch`."""

    def on_batch_start(self, bar: progressbar_kit.ProgressBar, epoch: int, batch: int) -> None:
        """Called before a tracked loop gets each `batch`. A loop of `update` calls has none."""

    def on_batch_end(self, bar: progressbar_kit.ProgressBar, epoch: int, batch: int) -> None:
        """Called when each `batch` of an `epoch` has been counted."""

    def on_epoch_end(self, bar: progressbar_kit.ProgressBar, epoch: int) -> None:
        """Called when each `epoch` ends. ``bar.snapshot().metrics`` has that epoch's means."""

    def on_train_end(self, bar: progressbar_kit.ProgressBar) -> None:
        """Called once, when `bar` closes, even after an exception."""


class LambdaCallback(Callback):
    """A callback made of one function for each hook that you need.

    Each argument is named for a hook of `Callback`, and takes that hook's arguments without
    ``self``. A function that does not fit its hook raises ValueError.

    Example::

        LambdaCallback(on_epoch_end=lambda bar, epoch: print("done with", epoch))
    """

    def __init__(
        self,
        on_train_start: Callable[[progressbar_kit.ProgressBar], object] | None = None,
        on_epoch_start: Callable[[progressbar_kit.ProgressBar, int], object] | None = None,
        on_batch_start: Callable[[progressbar_kit.ProgressBar, int, int], object] | None = None,
        on_batch_end: Callable[[progressbar_kit.ProgressBar, int, int], object] | None = None,
        on_epoch_end: Callable[[progressbar_kit.ProgressBar, int], object] | None = None,
        on_train_end: Callable[[progressbar_kit.ProgressBar], object] | None = None,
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
            with suppress(ValueError):  # Some built-ins have no signature.
                import_late("inspect").signature(function).bind(*arguments)
        except TypeError:
            number = f"{len(arguments)} argument{'s' * (len(arguments) > 1)}"
            takes = f"a function of {number} ({', '.join(arguments)})"
            raise ValueError(checks.wrong(hook, takes, function)) from None
        setattr(self, hook, function)


class TrainingTimer(Callback):
    """A callback that times the run by the bar's clock.

    Args:
        verbose: Whether rank 0 prints the total time at the end, and where any stop came.

    Attributes:
        start_time, end_time: The clock's readings, or None until they are taken.
        training_time: The seconds between those two.
    """

    def __init__(self, verbose: bool = True) -> None:
        self.verbose = verbose
        self.start_time: float | None = None
        self.end_time: float | None = None
        self.training_time: float | None = None

    def on_train_start(self, bar: progressbar_kit.ProgressBar) -> None:
        """Note the time at which `bar` starts."""
        self.start_time = run_of(bar).meter.clock()
        self.end_time = self.training_time = None

    def on_train_end(self, bar: progressbar_kit.ProgressBar) -> None:
        """Note the time at which `bar` ends, and print the total if verbose."""
        if self.start_time is None:  # An earlier callback's on_train_start raised.
            return
        self.end_time = run_of(bar).meter.clock()
        self.training_time = self.end_time - self.start_time
        if not (self.verbose and is_first_rank()):
            return
        if bar.stopped:
            epoch, batch = run_of(bar).stopped_at
            DISPLAY.say(sys.stdout, f"Training stopped at epoch {epoch}, batch {batch}")
        DISPLAY.say(sys.stdout, f"Total training time: {formatting.duration(self.training_time)}")

"""A bar as a trainer's extension. The Chainer and pytorch-pfn-extras integrations share it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .._core.counter import snap
from .._options import ExtensionOptions, Unpack
from .._util.options import AnyLength, Out
from ..renderer import Renderer
from ..triggers import Length, parse_length
from ._follower import Follower
from ._options import takes_bar_options


class BarExtension:
    """The methods of both frameworks' `ProgressBar`, mixed into that framework's `Extension`."""

    @takes_bar_options
    def __init__(
        self,
        training_length: AnyLength = None,
        update_interval: AnyLength = 100,
        bar_length: int = 50,
        out: Out = None,
        **options: Unpack[ExtensionOptions],
    ) -> None:
        """The options are those of `progressbar_kit.ProgressBar`, with other defaults.

        The `training_length` is that of the stop trigger, and the bar is drawn every 100
        iterations. With ``update_interval=None``, it is paced by time instead.
        """
        self._length = parse_length("training_length", training_length)
        shown: dict[str, Any] = {
            "update_interval": update_interval,
            "bar_length": bar_length,
            "out": out,
        }
        # We stand in for Chainer's bar, so we look like it.
        shown["renderer"] = options.get("renderer") or Renderer(bar_length)
        self._follower = Follower({**options, **shown})
        self._knows_epochs = False
        self._undo: list[Callable[[], None]] = []

    def on_error(self, trainer: Any, error: BaseException, traceback: Any) -> None:
        """Close the bar as failed."""
        self._end(error)

    def finalize(self, manager: Any = None) -> None:
        """Write the closing line, and give the evaluators their own functions back."""
        self._end(sys.exc_info()[1] if manager is None else None)

    def _begin(self, stop_trigger: Any, progress: Any) -> None:
        """Open the bar. `progress` has the attributes `iteration` and `epoch_detail`."""
        self._end(None)
        self._follower.begin(self._length or _length_of(stop_trigger), progress.iteration)
        self._knows_epochs = False
        self._learn_epochs(progress)

    def _follow(self, evaluator: Any, batches: int | None) -> None:
        """Show an evaluator's progress. It has no hooks, so we count its calls of the model."""
        function = evaluator.eval_func or evaluator.get_target("main")
        self._replace(evaluator, "eval_func", partial(self._evaluate_batch, batches, function))
        self._replace(evaluator, "_progress_bar", False)

    def _replace(self, owner: Any, name: str, value: object) -> None:
        """Set an attribute until training ends."""
        if name in vars(owner):
            self._undo.append(partial(setattr, owner, name, getattr(owner, name)))
        else:
            self._undo.append(partial(delattr, owner, name))
        setattr(owner, name, value)

    def _step(self, progress: Any, observation: dict[str, Any]) -> None:
        self._follower.end_side()
        self._learn_epochs(progress)
        values = {name: getattr(value, "array", value) for name, value in observation.items()}
        scalars = {name: value for name, value in values.items() if _is_scalar(value)}
        self._follower.reach(progress.iteration, lambda: self._follower.report(scalars))

    def _end(self, error: BaseException | None) -> None:
        while self._undo:
            self._undo.pop()()
        self._follower.end(None, error)

    def _learn_epochs(self, progress: Any) -> None:
        if not self._knows_epochs and getattr(progress, "epoch_detail", None):
            self._knows_epochs = True
            self._follower.set_epoch_length(snap(progress.iteration / progress.epoch_detail))

    def _evaluate_batch(
        self, batches: int | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        follower = self._follower
        # A side bar that is full belongs to the evaluator before this one.
        if follower.side is None or (batches and follower.side.snapshot().fraction == 1):
            follower.begin_side("validate", batches)
        result = function(*args, **kwargs)
        follower.step_side()
        return result


def _length_of(stop_trigger: Any) -> Length | None:
    length = getattr(stop_trigger, "get_training_length", lambda: None)()
    return length if length and 0 <= length[0] < math.inf else None


def _is_scalar(value: Any) -> bool:
    """Observations also hold whole arrays."""
    return all(size == 1 for size in getattr(value, "shape", ()))

"""Our bar in place of pytorch-pfn-extras' own."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._util.checks import size_of
from ._extension import BarExtension
from ._follower import needs_extra

with needs_extra("pytorch-pfn-extras"):
    from pytorch_pfn_extras.training import Extension
    from pytorch_pfn_extras.training.extensions import Evaluator

__all__ = ["ProgressBar"]


class ProgressBar(BarExtension, Extension):  # type: ignore[misc]
    """An extension that stands in for the built-in ``ProgressBar``, and also shows metrics.

    Example::

        manager.extend(ProgressBar(update_interval=10))
    """

    def initialize(self, manager: Any) -> None:
        """Open the bar, and begin to follow the evaluators."""
        self._begin(manager._stop_trigger, manager)
        for entry in manager._extensions.values():
            extension = getattr(entry.extension, "_ext", entry.extension)
            if isinstance(extension, Evaluator):
                self._follow(extension, size_of(extension.get_iterator("main")))
            elif engine := getattr(extension, "_evaluator", None):  # It is from create_trainer.
                step = partial(self._evaluate_batch, extension._eval_len, engine.handler.eval_step)
                self._replace(engine.handler, "eval_step", step)
                self._replace(engine, "_progress_bar", False)

    def state_dict(self) -> dict[str, Any]:
        """Return the elapsed time and the bar's other state, for a snapshot."""
        return self._follower.save()

    def load_state_dict(self, to_load: dict[str, Any]) -> None:
        """Go on from the state in a snapshot."""
        self._follower.load(to_load)

    def __call__(self, manager: Any) -> None:
        """Count the iteration and show its scalar observations."""
        self._step(manager, manager.observation)

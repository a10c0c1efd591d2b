"""For pytorch-pfn-extras: ``manager.extend(ProgressBar())``."""

from __future__ import annotations

from functools import partial
from typing import Any

from .._checks import size_of
from ._common import needs_extra
from ._extension import BarExtension

with needs_extra("pytorch-pfn-extras"):
    from pytorch_pfn_extras.training import Extension
    from pytorch_pfn_extras.training.extensions import Evaluator

__all__ = ["ProgressBar"]


class ProgressBar(BarExtension, Extension):  # type: ignore[misc]
    """A drop-in for the built-in one. Also takes the options of `progressbar_kit.ProgressBar`."""

    def initialize(self, manager: Any) -> None:
        self._begin(manager._stop_trigger, manager)
        for entry in manager._extensions.values():
            extension = getattr(entry.extension, "_ext", entry.extension)
            if isinstance(extension, Evaluator):
                self._follow(extension, size_of(extension.get_iterator("main")))
            elif engine := getattr(extension, "_evaluator", None):  # from engine.create_trainer
                step = partial(self._evaluate_batch, extension._eval_len, engine.handler.eval_step)
                self._replace(engine.handler, "eval_step", step)
                self._replace(engine, "_progress_bar", False)

    def state_dict(self) -> dict[str, Any]:
        return self._follower.save()

    def load_state_dict(self, to_load: dict[str, Any]) -> None:
        self._follower.load(to_load)

    def __call__(self, manager: Any) -> None:
        self._step(manager, manager.observation)

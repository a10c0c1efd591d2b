"""Follows a Lightning trainer as a plain callback, beside its own bar, which is turned off.

That bar stays, since scripts reach into ``trainer.progress_bar_callback``.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from ..._stored.record.file import record_paths
from .._lightning import LightningBar
from .common import has_integration, only_recording, restore_best, with_harmless_hooks


class _Bar(LightningBar):
    draws = False
    package = ""

    def get_metrics(self, trainer: Any, module: Any) -> dict[str, Any]:
        return dict(trainer.progress_bar_metrics)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_bar, (self.package, self.draws)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if not trainer.is_global_zero:
            self.disable()
        if not self.draws:
            only_recording.add(self)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        only_recording.discard(self)

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        only_recording.discard(self)
        super().on_exception(trainer, module, exception)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        judges = [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]
        # A checkpoint may monitor "step" or "epoch", to keep the latest.
        named = [each for each in judges if getattr(each, "monitor", None) not in _NO_METRICS]
        if named:
            self._follower.keep_best(named[0].monitor, is_minimized=named[0].mode == "min")
        super().on_train_start(trainer, module)
        if named:
            score = getattr(named[0], "best_model_score", getattr(named[0], "best_score", None))
            restore_best(self._follower, score)


_NO_METRICS = (None, "step", "global_step", "epoch")


def add_bar(trainer: Any, callbacks: ModuleType, can_draw: bool) -> None:
    """Give a trainer our bar. `callbacks` is that module of the trainer's own package."""
    earlier = [each for each in trainer.callbacks if isinstance(each, _Bar)]
    others = [each for each in trainer.callbacks if each not in earlier]
    theirs = trainer.progress_bar_callback
    is_built_in = type(theirs) in (callbacks.TQDMProgressBar, callbacks.RichProgressBar)
    draws = can_draw and is_built_in and (theirs.is_enabled or any(each.draws for each in earlier))
    if not has_integration(others) and (draws or record_paths()):
        first_checkpoint = len(others) - len(trainer.checkpoint_callbacks)
        others.insert(first_checkpoint, _new_bar(callbacks.__name__, draws))
        if draws:
            theirs.disable()
    trainer.callbacks = others


def _new_bar(package: str, draws: bool) -> _Bar:
    bar: _Bar = _class_for(package)(mode="auto" if draws else "off")
    bar.package, bar.draws = package, draws
    return bar


@cache
def _class_for(package: str) -> type:
    base = import_module(package).Callback
    return with_harmless_hooks(type("ProgressBarOfRun", (_Bar, base), {}))

"""Gives Hugging Face's Trainer our callback for the length of one call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from transformers import ProgressCallback

from ..._stored.record.file import record_paths
from .._follower import Follower
from ..transformers import TrainerBar, guarded, quieten_saving
from .common import has_integration, only_recording, restore_best, with_harmless_hooks


@with_harmless_hooks
class _Bar(TrainerBar):
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        super().on_train_begin(args, state, control, **kwargs)
        restore_best(self.follower, state.best_metric)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.end_skipping()

    def save(self, state: Any) -> None:
        """Leave the job's checkpoints as they are."""


def with_bar(trainer: Any, name: str, method: Callable[..., Any], can_draw: bool) -> Any:
    """Return what to call in place of the trainer's `method`, which has this `name`."""
    handler = trainer.callback_handler
    if ours := next((each for each in handler.callbacks if isinstance(each, _Bar)), None):
        return partial(guarded, ours, name, method)  # It is an evaluation during training.
    theirs = [each for each in handler.callbacks if can_draw and type(each) is ProgressCallback]
    if has_integration(handler.callbacks) or not (theirs or record_paths()):
        return method
    # The trainer's own bars are on stderr, and a script may keep stdout for its results.
    bar = _Bar(Follower({"out": sys.stderr} if theirs else {"mode": "off"}))
    bar.handler = handler

    def call(*args: Any, **kwargs: Any) -> Any:
        handler.callbacks = [*(each for each in handler.callbacks if each not in theirs), bar]
        own_save = vars(trainer).get("save_model")
        if theirs:
            quieten_saving(trainer, bar)
        else:
            only_recording.add(bar)
        try:
            return guarded(bar, name, method, *args, **kwargs)
        finally:
            only_recording.discard(bar)
            handler.callbacks = [*(each for each in handler.callbacks if each is not bar), *theirs]
            vars(trainer).pop("save_model", None)
            if own_save:
                trainer.save_model = own_save

    return call

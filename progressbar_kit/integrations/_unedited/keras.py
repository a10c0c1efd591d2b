"""Adds our callback to a call of Keras's ``fit``, ``evaluate`` or ``predict``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from keras import tree
from keras.callbacks import ProgbarLogger

from ..._stored.record.file import record_paths
from ..keras import ProgressBar
from .common import has_integration, only_recording, with_harmless_hooks


@with_harmless_hooks
class _Bar(ProgressBar):
    def __init__(self, draws: bool, best: dict[str, Any]) -> None:
        super().__init__(mode="auto" if draws else "off", **best)
        self.async_safe = True  # Its hooks are those of the base class.
        if not draws:
            only_recording.add(self)

    def on_train_end(self, logs: Any = None) -> None:
        only_recording.discard(self)
        super().on_train_end(logs)


def with_bar(callbacks: Any, options: Mapping[str, Any], can_draw: bool) -> Any:
    """Return the callbacks for a `CallbackList` that is made with these options."""
    given = tree.flatten(callbacks) if callbacks else []
    if has_integration(given) or not {"verbose", "epochs", "steps"} <= options.keys():
        return callbacks
    has_own = any(isinstance(each, ProgbarLogger) for each in given)
    is_default = bool(options.get("add_progbar")) and not has_own
    if can_draw and is_default and options["verbose"] in ("auto", 1):
        return [*given, _Bar(True, _best_of(given))]
    # Only `fit` has a history. A silent `predict` may be called at every step of some other loop.
    if not (options.get("add_history") and record_paths()):
        return callbacks
    # Keras would take our callback for its own bar, and so add none.
    return [*given, _Bar(False, _best_of(given)), *([ProgbarLogger()] if is_default else [])]


def _best_of(callbacks: list[Any]) -> dict[str, str]:
    """Return our option for the metric by which a callback stops early or saves the best model."""
    for callback in callbacks:
        name, mode = getattr(callback, "monitor", None), getattr(callback, "mode", "auto")
        if isinstance(name, str) and getattr(callback, "save_best_only", True):
            if mode == "min" or (mode == "auto" and name.endswith(("loss", "error"))):
                return {"minimize": name}
            if mode == "max" or name.endswith(("acc", "accuracy", "auc")):
                return {"maximize": name}
    return {}

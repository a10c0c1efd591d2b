"""Our bar in place of Chainer's own."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from typing import Any

from .._util.checks import size_of
from ._extension import BarExtension
from ._follower import needs_extra

with needs_extra("chainer"):
    from chainer import Serializer
    from chainer.training import Extension
    from chainer.training.extensions import Evaluator

__all__ = ["ProgressBar"]


class ProgressBar(BarExtension, Extension):  # type: ignore[misc]
    """An extension that stands in for the built-in ``ProgressBar``, and also shows metrics.

    Example::

        trainer.extend(ProgressBar(update_interval=10))
    """

    def initialize(self, trainer: Any) -> None:
        """Open the bar, and begin to follow the evaluators."""
        self._begin(trainer.stop_trigger, trainer.updater)
        for entry in trainer._extensions.values():
            if isinstance(entry.extension, Evaluator):
                self._follow(entry.extension, _batches_in(entry.extension.get_iterator("main")))

    def serialize(self, serializer: Any) -> None:
        """Save the bar's state in a snapshot, or load it from one."""
        if isinstance(serializer, Serializer):
            serializer("progress", json.dumps(self._follower.save()))
        else:
            with suppress(KeyError):  # The snapshot may have been made without this extension.
                self._follower.load(json.loads(serializer("progress", "") or "{}"))

    def __call__(self, trainer: Any) -> None:
        """Count the iteration and show its scalar observations."""
        self._step(trainer.updater, trainer.observation)


def _batches_in(iterator: Any) -> int | None:
    examples = size_of(getattr(iterator, "dataset", None))
    return examples and math.ceil(examples / getattr(iterator, "batch_size", 1))

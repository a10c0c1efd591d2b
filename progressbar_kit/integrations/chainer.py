"""For Chainer: ``trainer.extend(ProgressBar())``."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from typing import Any

from .._checks import size_of
from ._common import needs_extra
from ._extension import BarExtension

with needs_extra("chainer"):
    from chainer import Serializer
    from chainer.training import Extension
    from chainer.training.extensions import Evaluator

__all__ = ["ProgressBar"]


class ProgressBar(BarExtension, Extension):  # type: ignore[misc]
    """A drop-in for Chainer's own. Also takes the options of `progressbar_kit.ProgressBar`."""

    def initialize(self, trainer: Any) -> None:
        self._begin(trainer.stop_trigger, trainer.updater)
        for entry in trainer._extensions.values():
            if isinstance(entry.extension, Evaluator):
                self._follow(entry.extension, _batches_in(entry.extension.get_iterator("main")))

    def serialize(self, serializer: Any) -> None:
        if isinstance(serializer, Serializer):
            serializer("progress", json.dumps(self._follower.save()))
        else:
            with suppress(KeyError):  # a snapshot made without it
                self._follower.load(json.loads(serializer("progress", "") or "{}"))

    def __call__(self, trainer: Any) -> None:
        self._step(trainer.updater, trainer.observation)


def _batches_in(iterator: Any) -> int | None:
    examples = size_of(getattr(iterator, "dataset", None))
    return examples and math.ceil(examples / getattr(iterator, "batch_size", 1))

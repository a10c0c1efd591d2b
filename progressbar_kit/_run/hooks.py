"""Calls the user's callbacks, and keeps each start paired with its end."""

from __future__ import annotations

from collections.abc import Sequence


class Hooks:
    def __init__(self, callbacks: Sequence[object]) -> None:
        self.last_at = 0, 0  # the epoch and the batch of the latest hook
        self._callbacks = callbacks
        self._bar: object = None  # held while it runs: the collector would run hooks anywhere
        self._epoch: int | None = None  # the open one
        self._batch = 0

    def start(self, bar: object, epoch: int) -> None:
        self._bar, self.last_at = bar, (epoch, 0)
        self._call("on_train_start")

    def begin_epoch(self, epoch: int, batch: int) -> None:
        """Unless one is open."""
        if self._epoch is None:
            self._epoch, self._batch = self.last_at = epoch, batch
            self._call("on_epoch_start", epoch)

    def begin_batch(self) -> None:
        self._call_for_batch("on_batch_start")

    def end_batch(self) -> None:
        self._call_for_batch("on_batch_end")
        self._batch += 1

    def end_epoch(self) -> None:
        epoch, self._epoch = self._epoch, None
        if epoch is not None:
            self._call("on_epoch_end", epoch)

    def forget_epoch(self) -> None:
        self._epoch = None

    def end(self) -> None:
        """Nothing is called after this, even if a hook closes the bar again."""
        bar, self._bar = self._bar, None
        if bar is not None:
            for callback in self._callbacks:
                callback.on_train_end(bar)  # type: ignore[attr-defined]

    def _call_for_batch(self, name: str) -> None:
        if self._epoch is not None:
            self.last_at = self._epoch, self._batch
            self._call(name, *self.last_at)

    def _call(self, name: str, *indexes: int) -> None:
        if (bar := self._bar) is not None:
            for callback in self._callbacks:
                getattr(callback, name)(bar, *indexes)

"""Calls the user's callbacks, and keeps each start hook paired with its end hook."""

from __future__ import annotations

from collections.abc import Callable, Sequence


class Hooks:
    """Calls no callback before `start` or after `end`."""

    def __init__(self, callbacks: Sequence[object]) -> None:
        self.last_at = 0, 0  # The epoch and the batch of the latest hook.
        self._callbacks = callbacks
        # The bar is held while it runs. Else the garbage collector could run hooks anywhere.
        self._bar: object = None
        self._epoch: int | None = None  # The epoch that is open.
        self._batch = 0

    @property
    def has_open_epoch(self) -> bool:
        """Whether an epoch has begun and not ended. This holds with or without callbacks."""
        return self._epoch is not None

    def start(self, bar: object, epoch: int) -> None:
        """Call on_train_start."""
        if self._callbacks:  # Without any, the bar should close when the user lets go of it.
            self._bar, self.last_at = bar, (epoch, 0)
            self._call("on_train_start")

    def disable(self) -> None:
        """Call no more hooks, not even on_train_end."""
        self._bar = None

    def begin_epoch(self, epoch: int, batch: int) -> None:
        """Call on_epoch_start."""
        self._epoch, self._batch = self.last_at = epoch, batch
        self._call("on_epoch_start", epoch)

    def begin_batch(self) -> None:
        """Call on_batch_start, if an epoch is open."""
        self._call_for_batch("on_batch_start")

    def end_batch(self) -> None:
        """Call on_batch_end, if an epoch is open."""
        self._call_for_batch("on_batch_end")
        self._batch += 1

    def end_epoch(self) -> None:
        """Call on_epoch_end, if an epoch is open."""
        epoch, self._epoch = self._epoch, None
        if epoch is not None:
            self._call("on_epoch_end", epoch)

    def pass_over(self, epochs: range, is_stopped: Callable[[], bool]) -> None:
        """Start and end each of the `epochs`, which the count has passed in one jump."""
        if self._bar is None:  # A fast loop with no callbacks may pass millions of epochs at once.
            return
        for epoch in epochs:
            if not is_stopped():
                self.begin_epoch(epoch, 0)
                self.end_epoch()

    def forget_epoch(self) -> None:
        """Drop the open epoch without its end hook, as when a saved state is loaded."""
        self._epoch = None

    def end(self) -> None:
        """Call on_train_end. Nothing is called after it, even if a hook closes the bar again."""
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

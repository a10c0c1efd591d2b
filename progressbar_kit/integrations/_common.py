"""What the integrations share: following a loop that a framework runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..bar import ProgressBar
from ..triggers import Length

_FROM_THE_FRAMEWORK = ("training_length", "epoch_length", "initial")
_FOR_SIDE_BARS = ("bar_length", "out", "mode", "unit", "renderer", "clock")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This integration needs the extra progressbar_kit[{extra}]", name=error.name
        ) from error


class Follower:
    """A bar for training, and a side bar for evaluation, which is nested while training is on."""

    def __init__(self, options: dict[str, Any]) -> None:
        for name in _FROM_THE_FRAMEWORK:
            if name in options:
                raise TypeError(f"{name} is not an option here: it comes from the framework")
        checked = ProgressBar(**options)  # so that wrong options raise at once
        self.options = {**options, "callbacks": checked._callbacks}  # they may be an iterator
        self.muted = False
        self.bar: ProgressBar | None = None
        self.side: ProgressBar | None = None
        self.side_done = 0
        self.side_total: float | None = None
        self.epoch: int | None = None  # the open one
        self._count: float = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "bar": None, "side": None, "epoch": None}

    @property
    def stopped(self) -> bool:
        """Has one of the bar's own callbacks asked to stop?"""
        return bool(self.bar and self.bar.stopped)

    def begin(self, length: Length | None, done: float) -> None:
        self.end("Stopped")
        self._count = done
        self.bar = self._open(length, {**self.options, "initial": done})

    def begin_epoch(self, index: int, size: float | None, done: float = 0) -> None:
        """`done` of this epoch's iterations were counted before a resume."""
        self.end_epoch()
        if self.bar:
            meter, position = self.bar._meter, self.bar._meter.position
            with meter.lock:
                position.driven, position.rejoined = True, done > 0
                position.epoch, position.start = index, self._count - done
                position.epoch_length = size or position.epoch_length
            self.epoch = index
            self.bar._run.begin_epoch()

    def set_epoch_length(self, size: float) -> None:
        if self.bar and size > 0:
            position = self.bar._meter.position
            with self.bar._meter.lock:
                position.epoch_length = size
                if not position.driven:
                    position.place(self._count)

    def reach(self, count: float) -> None:
        if bar := self.bar:
            with bar._run.turn:  # Keras may call from several threads, out of order
                if count > self._count:
                    more, self._count = count - self._count, count
                    bar.update(more)

    def wants_metrics(self, count: float) -> bool:
        """Should metrics that are dear to fetch be reported before reaching `count`?"""
        bar = self.bar
        if bar is None or bar._callbacks:  # callbacks may read them at any step
            return bar is not None
        with bar._meter.lock:
            to_frame = bar._run.panel.iterations_to_frame() if bar._run.panel else math.inf
            if to_frame < math.inf:
                return count - bar._meter.count >= to_frame - 1e-6
        return bar._meter.metrics.claim_fetch()

    def report(self, metrics: Mapping[str, object] | None) -> None:
        if metrics and (bar := self.bar or self.side):
            bar.report(**{str(name): value for name, value in metrics.items()})

    def end_epoch(self, *, complete: bool = True) -> None:
        if self.bar and self.epoch is not None:
            self.epoch = None
            self.bar._run.end_driven_epoch(complete=complete)

    def begin_side(self, label: str, total: float | None) -> None:
        self.end_side()
        options = {name: self.options[name] for name in _FOR_SIDE_BARS if name in self.options}
        known = total is not None and total < math.inf
        self.side_done, self.side_total = 0, total if known else None
        self.side = self._open(self.side_total, {**options, "label": label})

    def step_side(self, steps: int = 1) -> None:
        if self.side:
            self.side_done += steps
            self.side.update(steps)

    def end_side(self) -> None:
        side, self.side = self.side, None
        if side:
            side._run.close("Finished", None)

    def end(self, outcome: str | None, error: BaseException | None = None) -> None:
        """Close both bars. With no `outcome`, their progress decides."""
        bars, self.side, self.bar, self.epoch = (self.side, self.bar), None, None, None
        for bar in filter(None, bars):
            if error:
                bar._run.close_after(error)
            else:
                bar._run.close(outcome, None)

    def _open(self, length: Length | float | None, options: dict[str, Any]) -> ProgressBar:
        if self.muted:
            options["mode"] = "off"
        return ProgressBar(length, **options).__enter__()

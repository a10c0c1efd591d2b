"""What the integrations share: `Follower`, which moves bars along with a framework's loops."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._core.best import BestSoFar
from .._core.events import Ending, Outcome, ending_by
from .._core.position import Position
from .._core.run import run_of
from .._options import reusable
from .._util import checks
from ..bar import ProgressBar
from ..triggers import Length
from ._options import FROM_THE_FRAMEWORK
from ._ranks import watch_ranks as start_watching_ranks

_FOR_SIDE_BARS = ("bar_length", "out", "mode", "unit", "renderer", "clock", "delay", "disable")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Name the extra to install, if an import inside the ``with`` statement fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This integration needs the extra progressbar_kit[{extra}]", name=error.name
        ) from error


def on_any_rank(true_here: bool, device: object) -> bool:
    """Say whether any rank passes True. Every rank must call this, since it is a collective."""
    torch = sys.modules["torch"]
    if not torch.distributed.is_initialized():
        return true_here
    votes = torch.tensor(int(true_here), device=device)
    torch.distributed.all_reduce(votes)
    return bool(votes)


def no_improvement(metric: str, count: int, check: str) -> str:
    """Word the usual reason for early stopping, as in ``val_loss did not improve in 3 epochs``."""
    return f"{metric} did not improve in {count} {check}{'s' * (count != 1)}"


class Follower:
    """A bar for training, and a side bar for evaluation, which is nested while training is on."""

    def __init__(self, options: Mapping[str, Any], watch_ranks: bool = False) -> None:
        for name in FROM_THE_FRAMEWORK:
            if name in options:
                raise TypeError(f"{name} is not an option here: it comes from the framework")
        checks.flag("watch_ranks", watch_ranks)
        self.options = reusable(options)
        ProgressBar(**self.options)  # Wrong options raise now. This bar never starts.
        self.muted = False
        self.bar: ProgressBar | None = None
        self.side: ProgressBar | None = None
        self.side_total: float | None = None
        self.epoch: int | None = None  # This is the index of the epoch that is open.
        self.watches_ranks = watch_ranks
        self._saved: Mapping[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "bar": None, "side": None, "epoch": None}

    @property
    def has_callbacks(self) -> bool:
        """Whether the bar can be stopped. Only callbacks are given the bar."""
        return bool(self.options.get("callbacks"))

    @property
    def count(self) -> float:
        """The iterations that the training bar has counted."""
        return run_of(self.bar).meter.counter.read() if self.bar else 0

    @property
    def is_live(self) -> bool:
        """Whether the training bar is redrawn in place, on a terminal or in a notebook."""
        return bool(self.bar and any(each.is_live for each in run_of(self.bar).lines.outputs))

    @property
    def best_metric(self) -> str | None:
        """The name of the metric whose best value the bar keeps."""
        return self.options.get("minimize") or self.options.get("maximize")

    @property
    def stopped(self) -> bool:
        return bool(self.bar and self.bar.stopped)

    def keep_best(self, name: str, *, is_minimized: bool) -> None:
        """Look for the best value of `name` from now on, in place of what the options say."""
        self.options.update(minimize=None, maximize=None)
        self.options["minimize" if is_minimized else "maximize"] = name
        if self.bar:
            run_of(self.bar).meter.best = BestSoFar(name, is_minimized)

    def set_skipping(self, is_skipping: bool) -> None:
        """Say whether the framework is passing over the batches that an earlier run had done."""
        if self.bar and is_skipping:
            run_of(self.bar).meter.pause(self, is_skipping=True)
        elif self.bar:
            run_of(self.bar).meter.unpause(self)

    def save(self) -> dict[str, Any]:
        """Return the bar's state, for the framework's checkpoint."""
        return self.bar.state_dict() if self.bar else dict(self._saved or {})

    def load(self, state: Mapping[str, Any] | None) -> None:
        """Take a saved state, which is used only if training goes on from the same count."""
        self._saved = state or None
        # pytorch-pfn-extras loads it only after the start.
        if state and self.bar and self.count in (0, state.get("iteration")):
            self._resume(self.bar, state)

    def begin(self, length: Length | None, done: float) -> None:
        self.end(Outcome.STOPPED)
        bar = self._new(length, {**self.options, "initial": done})
        if done and isinstance(self._saved, Mapping) and self._saved.get("iteration") == done:
            self._resume(bar, self._saved)
        run_of(bar).meter.move(lambda position, _: position._replace(follows_a_framework=True))
        self.bar = bar.__enter__()
        if self.watches_ranks:
            start_watching_ranks(bar, combine=False)  # A framework reduces its own figures.

    def adopt(self, bar: ProgressBar, length: Length | None, skipped: float) -> None:
        """Take a running bar as the training bar. An earlier run did `skipped` more iterations."""
        self.bar, bar.total, meter = bar, length, run_of(bar).meter
        if skipped:
            meter.move_count_to(self.count + skipped)
            meter.reset()

    def begin_epoch(self, index: int, size: float | None, done: float = 0) -> None:
        """Open an epoch of `size` iterations, of which `done` were counted before a resume."""
        self.end_epoch()
        if self.bar:
            self.epoch, run = index, run_of(self.bar)
            run.call_if_running(run.epochs.framework_begins, index, size, done)

    def set_epoch_length(self, size: float) -> None:
        if self.bar and size > 0:
            run_of(self.bar).meter.move(Position.sized_by_a_framework, size)

    def reach(self, count: float, report: Callable[[], None] | None = None) -> None:
        """Count up to `count`. Before that, `report` gives the bar the step's values."""
        if bar := self.bar:
            run_of(bar).reach(count, report)

    def wants_metrics(self, count: float) -> bool:
        """Say whether metrics that are costly to fetch should be reported before `count`."""
        run = self.bar and run_of(self.bar)
        if not run or run.has_callbacks or not run.lines.outputs:
            return self.has_callbacks  # Callbacks may read the metrics at any time.
        if (to_frame := run.iterations_to_frame()) < math.inf:
            return count - run.meter.count >= to_frame - 1e-6
        return run.meter.take_turn_to_read("the framework's own")

    def report(self, metrics: Mapping[str, object] | None) -> None:
        if metrics and (bar := self.bar or self.side):
            bar.report({str(name): value for name, value in metrics.items()})

    def log(self, metrics: Mapping[str, object]) -> None:
        """Leave a line with `metrics`. Outside training, the side bar's closing line has them."""
        if metrics and self.bar:
            self.bar.log({str(name): value for name, value in metrics.items()})
        else:
            self.report(metrics)

    def end_epoch(self, *, complete: bool = True) -> None:
        if self.bar and self.epoch is not None:
            self.epoch = None
            run = run_of(self.bar)
            run.call_if_running(run.epochs.end_body, complete)

    def begin_side(self, label: str, total: float | None) -> None:
        self.end_side()
        options = {name: self.options[name] for name in _FOR_SIDE_BARS if name in self.options}
        if self.bar is None:
            options["leave"] = self.options.get("leave")
        self.side_total = total
        self.side = self._new(total, {**options, "label": label}).__enter__()

    def step_side(self) -> None:
        if self.side:
            self.side.update()

    def end_side(self) -> None:
        side, self.side = self.side, None
        if side:
            run_of(side).close(Ending(Outcome.FINISHED))

    def end(self, outcome: Outcome | None, error: BaseException | None = None) -> None:
        """Close both bars. With no `outcome`, their progress decides."""
        side, bar, self.side, self.bar, self.epoch = self.side, self.bar, None, None, None
        for closing in filter(None, (side, bar)):
            run_of(closing).close(ending_by(error, outcome))
        if bar and not error:
            self._saved = bar.state_dict()

    def end_early(self, reason: str | None) -> None:
        """Close after the framework was asked to stop, giving `reason` if that cut it short."""
        if reason and self.bar and self.bar.snapshot().fraction != 1:
            self.bar.stop(reason)
        self.end(None)

    def _new(self, length: Length | float | None, options: dict[str, Any]) -> ProgressBar:
        if self.muted:
            options["mode"] = "off"
        return ProgressBar(length, **options)

    def _resume(self, bar: ProgressBar, state: Mapping[str, Any]) -> None:
        try:
            bar.load_state_dict(state)
        except (TypeError, ValueError) as error:  # The job can resume without the bar's state.
            run_of(bar).meter.warnings.add("resume", f"the elapsed time starts afresh: {error}")

"""`ProgressBar`, which checks its arguments and hands each call to the part that does the work."""

from __future__ import annotations

import math
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import Any, NoReturn

from ._core import reporting
from ._core.best import BestSoFar
from ._core.epoch_loop import epochs
from ._core.meter import Meter
from ._core.position import Position
from ._core.run import OTHER_PROCESS, Run
from ._core.scalars import is_being_compiled
from ._core.wrapper import Item, Tracked, wrap
from ._display import choice
from ._display.display import DISPLAY
from ._display.panel import DisplayOptions
from ._look.layout import AnyRenderer
from ._outputs import Outputs
from ._processes.remote import Remote, open_remote
from ._stored import state as saved
from ._stored.record.file import record_paths
from ._util import checks, tqdm_names
from ._util.formatting import strip_colours
from ._util.locks import call_locked
from ._util.options import AnyLength, Clock, Deadline, Mode, Out, Path
from .callbacks import Callback
from .renderer import SmoothRenderer
from .snapshot import Snapshot
from .triggers import Length, parse_length

__all__ = ["ProgressBar"]

_ONE = 1  # `update` recognises its default by identity, which is the quickest check there is.
_ONLY_SKIP_DONE = (
    "bar.track() counts on this bar, and takes only an iterable and skip_done=; for a bar with a "
    'label or options of its own, use the function progressbar_kit.track(items, "label")'
)


class ProgressBar:
    """Shows how far a run is, when it will end, and where its time goes.

    The bar starts at ``with`` or at its first use, and writes a closing line when it closes. A
    wrong argument raises TypeError or ValueError at once. After that, no fault of the display
    reaches the job.

    Example::

        with ProgressBar(1000) as bar:
            for step in range(1000):
                bar.report(loss=1 / (step + 1))
                bar.update()

        with ProgressBar((10, "epoch"), minimize="loss") as bar:
            for epoch in bar.epochs():
                for batch in bar.track(range(100)):
                    bar.average(loss=1 / (epoch + 1))

    Args:
        training_length: How long the run is. Give a number of iterations, or ``(n, unit)``
            with the unit "iteration" (or "step"), "epoch", "second", "minute" or "hour", or an
            object with a ``get_training_length()`` method such as `IntervalTrigger`. With None,
            the length is that of the iterable given to `bar.track`, or else unknown. Infinity
            and -1 also mean unknown.
        total: Another name for `training_length`.
        epoch_length: The iterations in an epoch, which may be fractional. By default it is
            learned from the iterable given to `bar.track`.
        update_interval: By default, frames are paced by time. Given a length in the same forms
            as `training_length`, the bar draws whenever the run crosses a multiple of it, and
            the loop waits for that frame.
        bar_length: The most columns that the bar itself takes. A `renderer` has its own.
        out: A text stream, or a `logging.Logger`, which gets lines at level INFO. By default
            it is `sys.stdout` as of when the bar starts.
        mode: "live" redraws in place, "plain" writes lines for a log, "json" writes JSON
            lines, and "off" shows nothing while counts, callbacks and `snapshot` still work.
            "auto" obeys the variable PROGRESSBAR_KIT_MODE. Without that, it is live on a
            terminal, plain elsewhere, and off on ranks other than 0.
        label: Text to show before the bar.
        unit: The name of what is counted. With "B", counts are bytes, shown as in "133 MB".
        initial: What was done earlier, as a number of iterations or as ``(n, "epoch")``. It
            counts as progress but not as speed.
        leave: Whether the closing line stays. By default it stays, except for a bar without
            epochs that runs inside another bar. A bar that ends as Failed always leaves its line.
        delay: Show nothing unless the bar lives this many seconds, or fails.
        deadline: When the process will be ended from outside, as seconds from the bar's start,
            a `timedelta` or a `datetime`. By default it is SLURM_JOB_END_TIME, if that is set.
            A run that will not finish in time says how far it will get. It is never stopped.
        remember: The path of a file in which the bar keeps how the run went, so that the next
            run of the same job has a good ETA from its first step.
        record: The path of a file to which the bar appends JSON lines, whatever else it shows.
            ``progressbar-kit watch FILE`` shows that file from another shell. By default it is
            the variable PROGRESSBAR_KIT_RECORD, if that is set.
        minimize: The name of a metric whose lowest value is kept and shown as the best. The
            candidates are its finite values on epoch lines and `log` lines.
        maximize: Like `minimize`, for the highest value. Give only one of the two.
        callbacks: `progressbar_kit.callbacks.Callback` objects, whose hooks are called at the
            start and the end of the run, of each epoch and of each batch.
        renderer: A `SmoothRenderer` (the default), a `Renderer`, or any object with a
            ``render(snapshot, width)`` method that returns a list of lines.
        clock: A function that returns seconds. Every duration that is shown comes from it.
        disable: With True the bar shows nothing, as with ``mode="off"``, and it ignores
            PROGRESSBAR_KIT_RECORD.
    """

    def __init__(
        self,
        training_length: AnyLength = None,
        *,
        total: AnyLength = None,
        epoch_length: float | None = None,
        update_interval: AnyLength = None,
        bar_length: int = 50,
        out: Out = None,
        mode: Mode = "auto",
        label: str | None = None,
        unit: str = "iter",
        initial: float | tuple[float, str] = 0,
        leave: bool | None = None,
        delay: float = 0,
        deadline: Deadline = None,
        remember: Path = None,
        record: Path = None,
        minimize: str | None = None,
        maximize: str | None = None,
        callbacks: Iterable[Callback] = (),
        renderer: AnyRenderer | None = None,
        clock: Clock = monotonic,
        disable: bool = False,
        **unknown: NoReturn,
    ) -> None:
        for name in unknown:
            tqdm_names.refuse_argument(name, ProgressBar.__init__.__annotations__)
        checks.clock("clock", clock)
        position, done = _start(_position(training_length, total, epoch_length), initial)
        self._meter = meter = Meter(
            position,
            done,
            clock,
            checks.string("unit", unit),
            checks.deadline(deadline),
            _best_so_far(minimize, maximize),
        )
        meter.set_label(None if label is None else checks.string("label", label))
        options = _display_options(renderer, bar_length, update_interval, leave, delay)
        choice.check_out(out)
        shown_as = _mode(mode, disable)
        remember = None if remember is None else checks.path("remember", remember)
        callbacks = _check_callbacks(callbacks)
        outputs = Outputs(out, shown_as, options, record_paths(record, disable), remember)
        has_interval = options.interval is not None
        self._run = Run(self, meter, callbacks, has_interval, outputs.open, DISPLAY.warn_once)
        self._counter = meter.counter
        self._remote: Remote | None = None

    # Counting.

    def update(self, n: float = 1) -> None:
        """Count `n` more iterations. `n` may be fractional, and any thread may call this."""
        # Every step of the user's loop runs this, so the usual amounts skip the full check.
        if n is not _ONE and not (
            0 <= n <= 1_000_000_000 if type(n) is int else type(n) is float and 0.0 <= n <= 1e9
        ):
            n = checks.number("n", n)
        if self._counter.add(n):
            self._run.after_step(n)

    def update_to(self, count: float) -> None:
        """Set the number of iterations done to `count`. It may go back, as after a retry.

        The first count, and a later one that is far ahead of the pace, as when a download resumes,
        show as progress but are no part of the speed.
        """
        if type(count) not in (int, float) or not 0 <= count <= checks.LARGEST:
            count = checks.number("count", count)
        if not self._counter.try_rise_to(count):
            self._run.count_to(count, may_jump=True)

    def track(
        self,
        iterable: Iterable[Item] | AsyncIterable[Item],
        *label: NoReturn,
        skip_done: bool | None = None,
        **options: NoReturn,
    ) -> Tracked[Item, ProgressBar]:
        """Return `iterable` wrapped so that each item counts as one iteration of this bar.

        An item is counted once the loop's body is through with it, and the wait for each item
        is timed as the stage "data". The loop ends early after `stop`, and inside `epochs` when
        the run's length is reached.

        Args:
            iterable: Any iterable or async iterable, such as a data loader.
            skip_done: What to do after `load_state_dict` or with `initial`. True fetches and
                discards the items that the earlier run had counted. False takes every item, as
                suits a loader that resumes by itself. None is like False, but if the state was
                saved inside this loop, and ``len(iterable)`` is not just what was left, it raises
                ValueError before the first item.
            label, options: These only raise. They belong to the function `track`.
        """
        if label or options:
            raise TypeError(_ONLY_SKIP_DONE)
        checks.iterable("iterable", iterable)
        if skip_done is not None:
            checks.flag("skip_done", skip_done)
        return wrap(iterable, self, None, skip_done)

    def epochs(self, *, finish_epoch: bool = True) -> Iterator[int]:
        """Yield the index of each epoch, until the run's length is reached or it is stopped.

        The indexes count from 0, or from where a loaded state left off, while the display counts
        from 1. An epoch ends with the loop's body, so its time and its line include validation.

        Args:
            finish_epoch: What to do after loading a state that was saved in the last batch of an
                epoch's `track` loop. With True, that epoch is resumed like any other, so the rest
                of its body runs, and ``skip_done`` leaves it no batches. With False, the run goes
                on with the next epoch.
        """
        checks.flag("finish_epoch", finish_epoch)
        amount, unit = self._meter.position.given or (0, None)
        if unit == "iteration" and self._meter.unit.strip().lower() in ("epoch", "epochs"):
            raise ValueError(
                f'unit="epoch" only names what is counted, so this run would end after {amount} '
                f'batches; for that many epochs, write ProgressBar(({amount}, "epoch"))'
            )
        return epochs(self, self._run, finish_epoch)

    def remote(self) -> Remote:
        """Return a handle through which worker processes on this machine count and report.

        The handle can be pickled. It has the methods `update`, `report` and `track`.
        """
        return call_locked(self._run.lock, self._open_remote)

    # Metrics.

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Show the latest value of each metric, as in ``bar.report(loss=loss, phase="warm")``.

        Args:
            values: A mapping, for names that cannot be keywords, such as "train/loss".
            **metrics: Numbers, text, or NumPy, torch, JAX or MLX scalars. There is no need to
                call ``.item()``: a value on a GPU is only read when it is to be shown.
        """
        reporting.report(self._run, values, metrics)

    def average(
        self, values: Mapping[str, Any] | None = None, /, *, weight: Any = 1, **metrics: Any
    ) -> None:
        """Show the mean of each metric, as in ``bar.average(loss=loss, weight=len(batch))``.

        In a run with epochs, the mean is over the current epoch. Otherwise the bar shows the
        mean of about the last 100 values, and `log` gives the exact mean since the last `log`.
        `Snapshot.means` and the closing line always have the exact mean.

        Args:
            values: A mapping, for names that cannot be keywords.
            weight: The weight of these values in their means.
            **metrics: Numbers, or scalars as for `report`.
        """
        reporting.average(self._run, values, metrics, weight)

    def tally(self, values: Mapping[str, Any] | None = None, /, **amounts: Any) -> None:
        """Add to other counts, as in ``bar.tally(tokens=4096)``. Each shows its total and rate.

        Args:
            values: A mapping, for names that cannot be keywords.
            **amounts: Numbers that are not negative, or scalars as for `report`.
        """
        reporting.tally(self._run, values, amounts)

    def log(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Report `values` and `metrics` as `report` does, and write a line with them that stays.

        In a run without epochs, the line also has the exact mean of everything that was given to
        `average` since the last `log`, and those means then start again.
        """
        reporting.log(self._run, values, metrics)

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Return a context manager that times a part of the step, under the given `name`.

        The bar then shows each stage's share of the time::

            with bar.stage("forward"):
                loss = model(batch)
        """
        if is_being_compiled():
            return nullcontext()
        checks.string("name", name)
        self._run.start()
        return self._meter.stages.named_stage(name)

    # What the bar is and knows.

    @property
    def label(self) -> str | None:
        """The text before the bar, or None. It can be set at any time."""
        return self._meter.label

    @label.setter
    def label(self, label: str | None) -> None:
        self._meter.set_label(None if label is None else checks.string("label", label))

    @property
    def total(self) -> float | Length | None:
        """The run's length: a number of iterations, ``(n, unit)``, or None if it is unknown.

        It can be set at any time, in any form that `training_length` takes.
        """
        meter = self._meter
        meter.sample()
        length = meter.position.given or meter.position.length(meter.count)
        if length is None or length[0] == math.inf:
            return None
        return length[0] if length[1] == "iteration" else length

    @total.setter
    def total(self, total: AnyLength) -> None:
        self._meter.set_length(parse_length("total", total))
        self._run.check_length()

    def snapshot(self) -> Snapshot:
        """Return a `Snapshot` of the run as it is now. This waits for any values on a GPU."""
        return self._run.snapshot()

    def is_best(self) -> bool:
        """Say whether the metric of `minimize` or `maximize` has just set a new best.

        It has if the best value is that of the epoch at hand, whose steps are over, or that of the
        latest `log` line, with nothing counted since. A value that was just given, and that no
        epoch's line is about to have, gets a `log` line now. So ask right after validation::

            bar.report(val_loss=validate())
            if bar.is_best():
                save_the_model()

        After `watch_ranks`, every rank must call this, as it would a collective. All get the same
        answer, which is by the mean over all of them if the metric was given to `average`.
        """
        if self._meter.best.name is None:
            raise ValueError(
                'is_best() needs a metric, as in ProgressBar(..., minimize="val_loss")'
            )
        return self._run.is_best()

    def state_dict(self) -> dict[str, Any]:
        """Return what a later bar needs to resume this run, as a dict of JSON types.

        It holds the position, the elapsed time, the metrics, the best value, the tallies, the
        stages and what the ETA has learned. Inside a `track` loop, the current item counts as done.

        After `watch_ranks`, rank 0's state has the means and tallies of all ranks. It waits for
        them for a moment, and for two seconds at most.
        """
        return saved.save(self._run)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state`, which `state_dict` returned in this or any earlier release.

        The run's length stays this bar's own. A damaged state, or one from a newer release,
        raises ValueError and changes nothing.
        """
        saved.load(self._run, state)

    # Stopping and closing.

    def stop(self, reason: str | None = None) -> None:
        """End the loops of `track` and `epochs` early. The closing line gives the `reason`."""
        if reason is not None:
            reason = self._meter.warnings.bounded(checks.string("reason", reason))
        self._run.stop(reason)

    @property
    def stopped(self) -> bool:
        """Whether `stop` has been called. A loop of `update` calls should check this."""
        return self._run.stopped

    def paused(self) -> AbstractContextManager[None]:
        """Return a context manager inside which time does not count, as while waiting for a user.

        That time is left out of the elapsed time, the speed, the ETA, the stages and a time budget,
        and it is no stall. A deadline still comes closer. The bar says "paused"::

            with bar.paused():
                wait_for_a_free_gpu()
        """
        return self._run.paused()

    def suspended(self) -> AbstractContextManager[None]:
        """Return a context manager that takes the bars off the screen, as for a child process."""
        return DISPLAY.suspended()

    def close(self) -> None:
        """Write the closing line. The end of ``with`` does this, and a second call does nothing.

        While an exception is being handled, as in a ``finally`` clause, the run counts as failed,
        unless the count has reached its total.
        """
        self._run.start()
        self._run.close_after(self._run.error_at_hand())

    def __enter__(self) -> ProgressBar:
        try:
            self._run.start()
        except BaseException as error:  # A callback raised, and `with` will not call __exit__.
            self._run.close_after(error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._run.close_after(error)

    __dir__ = tqdm_names.names_that_work

    def __repr__(self) -> str:
        if "_run" not in vars(self):  # A debugger may ask while __init__ is raising.
            return super().__repr__()
        label = "" if self.label is None else f"label={self.label!r} "
        figures = f"{label}iteration={self._counter.read()!r} total={self.total!r}"
        return f"<{type(self).__name__} {figures} {self._run.phase.name.lower()}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle or copy it: {OTHER_PROCESS}. To save it, use state_dict()")

    def _open_remote(self) -> Remote:
        self._remote = self._remote or open_remote(self._run, ProgressBar)
        return self._remote


tqdm_names.add_errors_for_methods(ProgressBar)


def _position(training_length: object, total: object, epoch_length: object) -> Position:
    if total is not None and training_length is not None:
        raise TypeError("total is another name for training_length; give only one")
    length = parse_length("training_length", training_length) or parse_length("total", total)
    if epoch_length is None:
        return Position(length, None)
    return Position(length, checks.number("epoch_length", epoch_length, positive=True))


def _start(position: Position, initial: object) -> tuple[Position, float]:
    """Return the position and the count after what `initial` says was done."""
    match parse_length("initial", initial) if isinstance(initial, (tuple, list)) else None:
        case None:
            count = checks.number("initial", initial)
        case amount, "iteration":
            count = checks.number("initial", amount)
        case amount, "epoch":
            epoch = checks.whole("the epochs of initial", amount)
            count = epoch * (position.epoch_length or 0)
            position = position._replace(epoch=epoch, first_epoch=epoch, start=count)
        case _:
            raise ValueError(checks.wrong("initial", 'iterations, or (n, "epoch")', initial))
    return position.rejoined(count) if count else position, count


def _mode(mode: object, disable: object) -> str:
    resolved = choice.resolve_mode(mode)
    return "off" if checks.flag("disable", disable) else resolved


def _display_options(
    renderer: AnyRenderer | None, bar_length: int, interval: object, leave: object, delay: object
) -> DisplayOptions:
    default = SmoothRenderer(bar_length)  # This checks `bar_length`, even if it goes unused.
    if renderer is not None:
        checks.has_method("renderer", renderer, "render", "an object with a render() method")
    if leave is not None and not isinstance(leave, bool):
        raise TypeError(checks.wrong("leave", "True, False or None", leave))
    return DisplayOptions(
        default if renderer is None else renderer,
        parse_length("update_interval", interval, interval=True),
        leave,
        checks.number("delay", delay),
    )


def _check_callbacks(callbacks: Iterable[Callback]) -> tuple[Callback, ...]:
    if isinstance(callbacks, Iterable):
        listed = tuple(callbacks)
        if all(isinstance(callback, Callback) for callback in listed):
            return listed
    raise TypeError(checks.wrong("callbacks", "a list of Callback objects", callbacks))


def _best_so_far(minimize: str | None, maximize: str | None) -> BestSoFar:
    if minimize is not None and maximize is not None:
        raise TypeError("minimize and maximize each name the one metric to keep; give only one")
    option, name = ("maximize", maximize) if minimize is None else ("minimize", minimize)
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(checks.wrong(option, "the name of a metric", name))
    return BestSoFar(name and strip_colours(name), minimize is not None)

"""`ProgressBar`: checks the arguments and ties the parts together."""

from __future__ import annotations

import math
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn

from . import _checks as checks
from ._formatting import strip_colours
from ._layout import default_renderer
from ._locks import call_locked
from ._model import saved
from ._model.best import BestSoFar
from ._model.meter import Meter
from ._model.position import Position
from ._model.scalars import is_being_compiled
from ._output import choice
from ._output.display import DISPLAY
from ._output.panel import DisplayOptions
from ._run import reporting
from ._run.announcer import Announcer
from ._run.driver import Driven
from ._run.epochs import epochs
from ._run.remote import Remote, open_remote
from ._run.run import OTHER_PROCESS, Run
from ._run.wrapper import Item, Tracked, wrap
from .callbacks import Callback
from .snapshot import Snapshot
from .triggers import Length, parse_length

if TYPE_CHECKING:
    from datetime import datetime, timedelta
    from logging import Logger
    from os import PathLike
    from typing import Protocol, TextIO

    from ._layout import AnyRenderer

    class HasLength(Protocol):
        def get_training_length(self) -> tuple[float, str]: ...

    AnyLength = float | tuple[float, str] | HasLength | None

__all__ = ["ProgressBar"]

_ONE = 1
_FROM_TQDM = {
    "desc": "label=",
    "description": "label=",
    "disable": 'mode="off"',
    "file": "out=",
    "miniters": "update_interval=",
    "mininterval": 'update_interval=(n, "second")',
    "postfix": "bar.report()",
    "bar_format": "renderer=",
    "ascii": "renderer=",
    "ncols": "bar_length=",
    "unit_scale": 'unit="B" for bytes; other large counts are scaled unasked',
    "iterable": "track(iterable)",
}


class ProgressBar(Driven):
    """Shows how far a run is, when it will end, and where its time goes.

    The arguments are described in docs/reference.rst.
    """

    def __init__(
        self,
        training_length: AnyLength = None,
        *,
        total: AnyLength = None,
        epoch_length: float | None = None,
        update_interval: AnyLength = None,
        bar_length: int = 50,
        out: TextIO | Logger | None = None,
        mode: str = "auto",
        label: str | None = None,
        unit: str = "iter",
        initial: float = 0,
        leave: bool | None = None,
        delay: float = 0,
        deadline: float | timedelta | datetime | None = None,
        remember: str | PathLike[str] | None = None,
        minimize: str | None = None,
        maximize: str | None = None,
        callbacks: Iterable[Callback] = (),
        renderer: AnyRenderer | None = None,
        clock: Callable[[], float] = monotonic,
        **unknown: NoReturn,
    ) -> None:
        for name in unknown:
            hint = f"; use {_FROM_TQDM[name]}" if name in _FROM_TQDM else ""
            raise TypeError(f"unexpected keyword argument {name!r}{hint}")
        if total is not None and training_length is not None:
            raise TypeError("total is another name for training_length; give only one")
        length = parse_length("training_length", training_length) or parse_length("total", total)
        if epoch_length is not None:
            epoch_length = checks.number("epoch_length", epoch_length, positive=True)
        default = default_renderer(bar_length)
        if renderer is not None:
            checks.has_method("renderer", renderer, "render", "an object with a render() method")
        if leave is not None and not isinstance(leave, bool):
            raise TypeError(checks.wrong("leave", "True, False or None", leave))
        options = DisplayOptions(
            default if renderer is None else renderer,
            parse_length("update_interval", update_interval, interval=True),
            leave,
            checks.number("delay", delay),
        )
        choice.check_out(out)
        choose_stream = partial(choice.choose, out, choice.resolve_mode(mode))
        checks.clock("clock", clock)
        self._meter = meter = Meter(
            Position(length, epoch_length),
            checks.number("initial", initial),
            clock,
            checks.string("unit", unit),
            checks.deadline(deadline),
            _best_so_far(minimize, maximize),
        )
        meter.set_label(None if label is None else checks.string("label", label))
        path = None if remember is None else checks.path("remember", remember)
        announcer = Announcer(meter, choose_stream, options)
        self._run = Run(self, meter, announcer, _check_callbacks(callbacks), path)
        self._counter = meter.counter
        self._remote: Remote | None = None

    def update(self, n: float = 1) -> None:
        """Count `n` more iterations."""
        # Every step of the user's loop runs this, so the usual amounts skip the full check.
        if n is not _ONE and (type(n) is not int or not 0 <= n <= 1_000_000_000):
            n = checks.number("n", n)
        if self._counter.add(n):
            self._run.checkpoint(n)

    def update_to(self, count: float) -> None:
        """The count is now `count`. It may go back."""
        self._run.count_to(checks.number("count", count))

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Set the latest values to show: numbers, text, NumPy or torch scalars."""
        reporting.report(self._run, values, metrics)

    def average(
        self, values: Mapping[str, Any] | None = None, /, *, weight: Any = 1, **metrics: Any
    ) -> None:
        """Show weighted means: over the epoch, or with no epochs over about 100 steps."""
        reporting.average(self._run, values, metrics, weight)

    def tally(self, values: Mapping[str, Any] | None = None, /, **amounts: Any) -> None:
        """Add to other counts, such as tokens. Each shows its total and its rate."""
        reporting.tally(self._run, values, amounts)

    def log(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """`report`, and leave a lasting line with the iteration and these values."""
        reporting.log(self._run, values, metrics)

    def track(
        self, iterable: Iterable[Item] | AsyncIterable[Item], *, skip_done: bool = False
    ) -> Tracked[Item, ProgressBar]:
        """Yield the items, counting each once the loop body is through with it.

        The wait for each is charged to the stage ``data``. With `skip_done`, discard the items
        that an earlier run had counted.
        """
        checks.iterable("iterable", iterable)
        return wrap(iterable, self, None, skip_done)

    def epochs(self) -> Iterator[int]:
        """Yield epoch indexes until the length is reached or the bar is stopped."""
        yield from epochs(self._run)  # a generator of our own, so that it holds the bar

    def stage(self, name: str) -> AbstractContextManager[None]:
        """A context manager that charges the time inside it to `name`."""
        if is_being_compiled():
            return nullcontext()
        checks.string("name", name)
        self._run.start()
        return self._meter.stages.named_stage(name)

    def suspended(self) -> AbstractContextManager[None]:
        """A context manager inside which the block is off the screen."""
        return DISPLAY.suspended()

    def remote(self) -> Remote:
        """A handle, which can be pickled, for worker processes to count and report through."""
        return call_locked(self._run.lock, self._open_remote)

    def _open_remote(self) -> Remote:
        self._remote = self._remote or open_remote(self._run)
        return self._remote

    @property
    def label(self) -> str | None:
        return self._meter.label

    @label.setter
    def label(self, label: str | None) -> None:
        self._meter.set_label(None if label is None else checks.string("label", label))

    @property
    def total(self) -> float | Length | None:
        """The length: a number of iterations, ``(n, unit)``, or None if it is not known."""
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

    def stop(self, reason: str | None = None) -> None:
        """End `track` and `epochs` early. A loop of your own should check `stopped`."""
        if reason is not None:
            reason = self._meter.warnings.bounded(checks.string("reason", reason))
        self._run.stop(reason)

    @property
    def stopped(self) -> bool:
        return self._run.stopped

    def snapshot(self) -> Snapshot:
        """The state of the run now. Waits for any values that are on a GPU."""
        return self._run.snapshot()

    def state_dict(self) -> dict[str, Any]:
        """Position, elapsed time, means, tallies and what the ETA has learned, in JSON types."""
        return saved.save(self._meter, self._run.may_have_more_items())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()`. The training length stays this bar's own."""
        saved.load(self._meter, state)
        self._run.resume()

    def close(self) -> None:
        """Write the closing line. Closing again does nothing."""
        self._run.start()
        self._run.close()

    def __enter__(self) -> ProgressBar:
        try:
            self._run.start()
        except BaseException as error:  # from a callback; `with` would not call __exit__
            self._run.close_after(error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._run.close_after(error)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle or copy it: {OTHER_PROCESS}. To save it, use state_dict()")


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

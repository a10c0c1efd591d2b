"""`ProgressBar`: checks the arguments and ties the parts together."""

from __future__ import annotations

import time
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from . import checks, loops, streams
from . import state as saved
from .callbacks import Callback
from .counter import HAS_GIL, NO_TICKS
from .formatting import MAX_NAMES
from .meter import Meter
from .panel import Panel
from .position import Position
from .renderer import Renderer
from .run import OTHER_PROCESS, Run
from .snapshot import Snapshot
from .stages import Stage
from .tracked import Item, Tracked, tracked
from .triggers import parse_length

if TYPE_CHECKING:
    from logging import Logger
    from typing import Protocol, TextIO

    from .panel import AnyRenderer

    class HasLength(Protocol):
        def get_training_length(self) -> tuple[float, str]: ...

    AnyLength = float | tuple[float, str] | HasLength | None

_ONE = 1


class ProgressBar:
    """Shows how far a run is, when it will end, and where its time goes.

    The arguments are described in docs/reference.rst.
    """

    def __init__(
        self,
        training_length: AnyLength = None,
        *,
        epoch_length: float | None = None,
        update_interval: AnyLength = None,
        bar_length: int = 50,
        out: TextIO | Logger | None = None,
        mode: str = "auto",
        label: str | None = None,
        unit: str = "iter",
        initial: float = 0,
        callbacks: Iterable[Callback] = (),
        renderer: AnyRenderer | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        length = parse_length("training_length", training_length)
        interval = parse_length("update_interval", update_interval, positive=True)
        if epoch_length is not None:
            epoch_length = checks.number("epoch_length", epoch_length, positive=True)
        default_renderer = Renderer(bar_length)
        if renderer is not None:
            checks.has_method("renderer", renderer, "render", "an object with a render() method")
        streams.check_out(out)
        mode = streams.resolve_mode(mode)
        checks.function("clock", clock)
        self._callbacks = _check_callbacks(callbacks)
        self._meter = meter = Meter(
            Position(length, epoch_length),
            checks.number("initial", initial),
            clock,
            None if label is None else checks.string("label", label),
            checks.string("unit", unit),
        )

        def make_panel() -> Panel | None:
            stream = streams.choose(out, mode)
            chosen = default_renderer if renderer is None else renderer
            return Panel(meter, stream, chosen, interval) if stream else None

        self._run = Run(meter, make_panel, self._call_hook if self._callbacks else None)
        self._ticks = NO_TICKS
        self._counter = meter.counter
        self._latest = meter.metrics.latest

    def update(self, n: float = 1) -> None:
        """Count `n` more iterations."""
        # Every step of the user's loop runs this. See `Counter` for why it looks so.
        if n is _ONE:
            for _ in self._ticks:
                return
        elif type(n) is not int or n < 0:
            n = checks.number("n", n)
        counter = self._counter
        counter.added += n  # no call on this line, so no other thread can come between
        if counter.added >= counter.due:
            self._ticks = self._run.checkpoint(n)

    if not HAS_GIL:
        _update = update

        def update(self, n: float = 1) -> None:
            with self._run.turn:
                self._update(n)

    def report(self, /, **metrics: object) -> None:
        """Set the latest values to show: numbers, text, NumPy or torch scalars."""
        latest = self._latest
        for name in metrics:
            value = metrics[name]
            if type(value) is float and name in latest:
                latest[name] = value
            else:
                if not self._run.started:
                    self._run.start()
                self._meter.metrics.set(name, value)

    def track(
        self, iterable: Iterable[Item] | AsyncIterable[Item], *, skip_done: bool = False
    ) -> Tracked[Item]:
        """Yield the items, counting each once the loop body is through with it.

        The wait for each is charged to the stage ``data``. With `skip_done`, discard the items
        that a resumed epoch had already counted.
        """
        loops.check_iterable(iterable)
        parts = self._run, self.update, iterable, skip_done, True
        return tracked(
            iterable, lambda: loops.Pass(*parts).items(), partial(loops.AsyncPass, *parts)
        )

    def epochs(self) -> Iterator[int]:
        """Yield epoch indexes until the length is reached or the bar is stopped."""
        return loops.epochs(self._run)

    def stage(self, name: str) -> Stage:
        """A context manager that charges the time inside it to `name`."""
        meter = self._meter
        name = meter.metrics.bounded(checks.string("name", name))
        if not self._run.started:
            self._run.start()
        meter.stages.named = True
        if not meter.stages.admits(name):
            meter.notify("stages", f"stage names past the first {MAX_NAMES} count as 'other'")
            name = "other"
        return Stage(meter.stages, name)

    def stop(self, reason: str | None = None) -> None:
        """End `track` and `epochs` early. A loop of your own should check `stopped`."""
        if reason is not None:
            reason = self._meter.metrics.bounded(checks.string("reason", reason))
        self._run.stop(reason)

    @property
    def stopped(self) -> bool:
        return self._run.stopped

    def snapshot(self) -> Snapshot:
        """The state of the run now. Converts any tensors that were reported."""
        self._meter.metrics.convert()
        return self._meter.snapshot()

    def state_dict(self) -> dict[str, Any]:
        """Position, elapsed time and what the ETA has learned, in JSON types."""
        return saved.save(self._meter, self._run.in_hand)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()`. The training length stays this bar's own."""
        saved.load(self._meter, state)
        self._run.resume()

    def close(self) -> None:
        """Write the closing line. Closing again does nothing."""
        self._run.start()
        self._run.close(None, None)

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

    def _call_hook(self, name: str, *indexes: int) -> None:
        for callback in self._callbacks:
            getattr(callback, name)(self, *indexes)


def _check_callbacks(callbacks: Iterable[Callback]) -> tuple[Callback, ...]:
    if isinstance(callbacks, Iterable):
        listed = tuple(callbacks)
        if all(isinstance(callback, Callback) for callback in listed):
            return listed
    raise TypeError(checks.wrong("callbacks", "a list of Callback objects", callbacks))

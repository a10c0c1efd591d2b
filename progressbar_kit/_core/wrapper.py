"""What `track` and `bar.track` return: an iterable that behaves like the one that it wraps.

The wrapper decides which pass each loop belongs to, and which bar each pass counts on.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import lru_cache
from operator import length_hint
from typing import Any, Generic, TypeVar
from weakref import ref

from .._util import tqdm_names
from .._util.checks import size_of
from .._util.locks import call_locked
from .._util.options import AnyLength
from ..snapshot import Snapshot
from . import shortcut
from .loops import AnyLoop, AsyncLoop, BarLoop, OwnBarLoop
from .passes import OwnBarPass, Pass, PassState
from .run import Phase, run_of

Item = TypeVar("Item")
Bar = TypeVar("Bar", bound=Any)  # It is `ProgressBar`, whose module imports this one.


class Tracked(Generic[Item, Bar]):
    """An iterable that counts its items on a progress bar.

    It serves ``for``, ``async for``, ``next`` and ``anext``, and it has the ``len()``, indexing
    and attributes of the iterable that it wraps. Each loop over a container starts afresh. Loops
    over an iterator go on where the last one stopped, and threads may share it.
    """

    def __init__(
        self, iterable: Any, bar: Bar, new_bar: Callable[[], Bar] | None, skip_done: bool | None
    ) -> None:
        # With `new_bar`, each pass has a bar of its own, of which `bar` is the first.
        self._iterable, self._bar, self._new_bar = iterable, bar, new_bar
        self._skip_done = skip_done
        self._sync_loop = OwnBarLoop if new_bar else BarLoop
        kind = type(iterable)
        self._is_iterator = hasattr(kind, "__next__") or hasattr(kind, "__anext__")
        self._lock = run_of(bar).lock  # Two threads must not both begin a pass.
        if new_bar:
            run_of(bar).is_unused = True
        self._pass: Pass | None = None
        self._stepped: Any = None  # The loop that `next` began, which nobody else holds.
        self._in_with = False
        self._set_by_user: dict[str, object] = {}  # A label or a total, for later loops too.

    @property
    def bar(self) -> Bar:
        """The `ProgressBar` of the latest loop, until another loop begins."""
        return self._bar

    @property
    def label(self) -> Any:
        """The bar's label, which can be set. If the iterable has a `label`, that one is read."""
        return getattr(self._iterable, "label", self._bar.label)

    @label.setter
    def label(self, label: str | None) -> None:
        self.bar.label = self._set_by_user["label"] = label

    @property
    def total(self) -> Any:
        """The bar's length, which can be set. If the iterable has a `total`, that one is read."""
        return getattr(self._iterable, "total", self._bar.total or size_of(self._iterable))

    @total.setter
    def total(self, total: AnyLength) -> None:
        self.bar.total = self._set_by_user["total"] = total

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Show the latest `values` and `metrics`, as in ``items.report(loss=0.5)``."""
        self._bar.report(values, **metrics)

    def average(
        self, values: Mapping[str, Any] | None = None, /, *, weight: Any = 1, **metrics: Any
    ) -> None:
        """Show the means of `values` and `metrics` by `weight`, as `ProgressBar.average` does."""
        self._bar.average(values, weight=weight, **metrics)

    def tally(self, values: Mapping[str, Any] | None = None, /, **amounts: Any) -> None:
        """Add `values` and `amounts` to other counts, as `ProgressBar.tally` does."""
        self._bar.tally(values, **amounts)

    def log(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Write a line with `values` and `metrics` that stays, as `ProgressBar.log` does."""
        self._bar.log(values, **metrics)

    def snapshot(self) -> Snapshot:
        """Return a `Snapshot` of the latest loop's bar."""
        return run_of(self._bar).snapshot()

    def close(self) -> None:
        """End the current loop, and close its bar if `track` made it. The iterable stays open."""
        self.__exit__(None, run_of(self._bar).error_at_hand(), None)

    def __enter__(self) -> Tracked[Item, Bar]:
        self._in_with = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._in_with = False
        if self._pass:
            self._pass.leave()
            if self._new_bar:
                self._pass.run.close_after(error)

    def __iter__(self) -> Iterator[Item]:
        return self._loop(self._sync_loop, iter)  # type: ignore[no-any-return]

    def __aiter__(self) -> AsyncIterator[Item]:
        return self._loop(AsyncLoop, aiter)  # type: ignore[no-any-return]

    def __next__(self) -> Item:
        return next(self._loop_to_step(self._sync_loop, iter))  # type: ignore[no-any-return]

    async def __anext__(self) -> Item:
        return await anext(self._loop_to_step(AsyncLoop, aiter))  # type: ignore[no-any-return]

    def __length_hint__(self) -> int:
        return length_hint(self._iterable)

    def __getattr__(self, name: str) -> Any:
        """Pass on the iterable's own attributes, such as a loader's `dataset`."""
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return getattr(self._iterable, name)
        except AttributeError as error:
            if hasattr(self._bar, name):
                error.args = (f"a tracked iterable has no attribute {name!r}; use .bar.{name}",)
            raise (
                tqdm_names.missing_attribute("a tracked iterable", name, ".bar") or error
            ) from None

    __dir__ = tqdm_names.names_that_work

    def __repr__(self) -> str:
        return f"<tracked {type(self._iterable).__name__} on {self._bar!r}>"

    def _make_bar(self) -> Bar:
        bar = self._new_bar() if self._new_bar else self._bar
        for name, value in self._set_by_user.items():
            setattr(bar, name, value)
        return bar

    def _loop(self, kind: type[AnyLoop], start: Callable[[Any], Any] | None) -> Any:
        """Return a new loop's iterator. We do not keep it, so that we notice when it is dropped."""
        current = self._pass
        if self._stepped and not self._is_iterator and current and current.state is PassState.OPEN:
            return self._stepped  # The loop goes on after the items that `next` has taken.
        its_pass, bar = call_locked(self._lock, self._pass_for_a_loop, kind)
        if isinstance(its_pass, shortcut.SequencePass):
            return its_pass.loop(bar)
        return kind(its_pass, bar, start)

    def _loop_to_step(self, kind: type[AnyLoop], start: Callable[[Any], Any]) -> Any:
        """Return the iterator that serves `next(wrapper)`."""
        return self._loop_in_use() or call_locked(self._lock, self._begin_stepping, kind, start)

    def _loop_in_use(self) -> Any:
        """An iterator may go on after its end, in a new loop. A container stays at its end."""
        current = self._pass
        is_over = self._is_iterator and current and current.state is PassState.OVER
        return None if is_over else self._stepped

    def _begin_stepping(self, kind: type[AnyLoop], start: Callable[[Any], Any]) -> Any:
        if loop := self._loop_in_use():  # Another thread came first, and may have ended it too.
            return loop
        current = self._pass
        if current and current.state is not PassState.OVER and (loop := current.running_loop()):
            return loop
        # As on the bare iterator, `next` does not call `__iter__`.
        self._stepped = loop = self._loop(kind, None if self._is_iterator else start)
        return loop

    def _pass_for_a_loop(self, kind: type[AnyLoop]) -> tuple[Pass, Bar]:
        last = self._pass
        if last and self._is_iterator and last.state is not PassState.OVER:
            has_lost_its_bar = self._new_bar and last.run.phase is Phase.CLOSED
            if not has_lost_its_bar:
                return last, self._bar
        self._stepped = None
        state = PassState.DOUBTFUL if last and self._is_iterator else PassState.NEW
        if self._new_bar is None:
            self._pass = Pass(run_of(self._bar), self._iterable, state, self._skip_done)
            return self._pass, self._bar
        run = run_of(self._bar)
        if last and not last.running_loop():
            run.close()  # It may have been waiting for the end of `with`.
        if last or run.phase is Phase.CLOSED:
            self._bar = self._make_bar()
            run = run_of(self._bar)
        fast = kind is OwnBarLoop and shortcut.applies_to(self._iterable, run)
        make = shortcut.SequencePass if fast else OwnBarPass
        self._pass = make(run, self._iterable, state, _may_wait(ref(self)))
        return self._pass, self._bar

    def _may_go_on(self) -> bool:
        """Say whether a later loop may take the pass up, or `with` may yet see an exception."""
        unfinished = self._pass is not None and self._pass.state is not PassState.OVER
        return self._in_with or (self._is_iterator and unfinished)

    def _reversed(self) -> Iterator[Item]:
        items = reversed(self._iterable)
        return iter(wrap(items, self._make_bar(), self._new_bar, self._skip_done))


tqdm_names.add_error_for_n(Tracked)


def _may_wait(wrapper: ref[Tracked[Any, Any]]) -> Callable[[], bool]:
    return lambda: (alive := wrapper()) is not None and alive._may_go_on()


def wrap(
    iterable: Any, bar: Bar, new_bar: Callable[[], Bar] | None, skip_done: bool | None
) -> Tracked[Any, Bar]:
    """Return a `Tracked` that has just the special methods that `iterable` has."""
    kind = _class_for(type(iterable), size_of(iterable) is not None)  # type: ignore[arg-type]
    return kind(iterable, bar, new_bar, skip_done)


@lru_cache(maxsize=64)
def _class_for(wrapped: type, sized: bool) -> type[Tracked[Any, Any]]:
    """Python looks special methods up on the class, so each kind of iterable needs a subclass."""
    methods: dict[str, Any] = {"__doc__": Tracked.__doc__, "__module__": __name__}
    if sized:
        methods["__len__"] = lambda self: len(self._iterable)
    if hasattr(wrapped, "__getitem__"):
        methods["__getitem__"] = lambda self, key: self._iterable[key]
    if hasattr(wrapped, "__contains__"):
        methods["__contains__"] = lambda self, item: item in self._iterable
    if hasattr(wrapped, "__reversed__") or hasattr(wrapped, "__getitem__"):
        methods["__reversed__"] = Tracked._reversed
    name = wrapped.__name__.lstrip("_")
    return type(f"Tracked{name[:1].upper()}{name[1:]}", (Tracked,), methods)

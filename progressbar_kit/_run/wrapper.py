"""What `track` returns: an iterable that behaves like the one it wraps."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import lru_cache
from operator import length_hint
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from weakref import ref

from .._checks import size_of
from . import reporting
from .driver import run_of
from .fast_pass import FastPass
from .passes import Pass, State, is_one_shot
from .run import Phase

if TYPE_CHECKING:
    from ..bar import ProgressBar

Item = TypeVar("Item")


class Tracked(Generic[Item]):
    """Each loop over a container is a pass of its own. Loops over an iterator share one.

    With `new_bar`, each pass has a bar of its own, of which `bar` is the first.
    """

    def __init__(
        self,
        iterable: Any,
        bar: ProgressBar,
        new_bar: Callable[[], ProgressBar] | None,
        skip_done: bool,
    ) -> None:
        self._iterable, self._one_shot = iterable, is_one_shot(iterable)
        self._bar, self._new_bar, self._skip_done = bar, new_bar, skip_done
        self._pass: Pass | None = None
        self._stepped: Any = None  # the iterator, if `next` began the pass and no loop holds it
        self._in_with = False

    @property
    def bar(self) -> ProgressBar:
        """The bar of the current loop, or of the next."""
        if self._new_bar and run_of(self._bar).phase is Phase.CLOSED:
            self._bar = self._new_bar()
        return self._bar

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        if (run := run_of(self.bar)).phase is Phase.NEW and self._new_bar:
            reporting.report(run, values, metrics, start=False)  # there may be no next loop
        else:
            self._bar.report(values, **metrics)

    def average(
        self, values: Mapping[str, Any] | None = None, /, *, weight: Any = 1, **metrics: Any
    ) -> None:
        if (run := run_of(self.bar)).phase is Phase.NEW and self._new_bar:
            reporting.average(run, values, metrics, weight, start=False)
        else:
            self._bar.average(values, weight=weight, **metrics)

    def close(self) -> None:
        """End the current loop's pass, and a bar that is its own. The iterable is left alone."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Tracked[Item]:
        self._in_with = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._in_with = False
        if self._pass:
            self._pass.leave()
            if self._new_bar:
                self._pass.run.close_after(error)

    def __iter__(self) -> Iterator[Item]:
        return self._for_a_loop(asynchronous=False)  # type: ignore[no-any-return]

    def __aiter__(self) -> AsyncIterator[Item]:
        return self._for_a_loop(asynchronous=True)  # type: ignore[no-any-return]

    def __next__(self) -> Item:
        return next(self._for_a_step(asynchronous=False))  # type: ignore[no-any-return]

    async def __anext__(self) -> Item:
        return await anext(self._for_a_step(asynchronous=True))  # type: ignore[no-any-return]

    def __length_hint__(self) -> int:
        return length_hint(self._iterable)

    def __getattr__(self, name: str) -> Any:
        """Such as a loader's `dataset`."""
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._iterable, name)
        if name in ("send", "throw") and self._one_shot:
            return lambda *args: next(self) if args == (None,) else self._resume(found, *args)
        return found

    def _resume(self, method: Callable[..., Item], *args: object) -> Item:
        """Get a generator's next item by other means than `next`."""
        try:
            item = method(*args)
        except StopIteration:
            next(self, None)  # to let the pass see the end
            raise
        self.bar.update()
        return item

    def _for_a_loop(self, asynchronous: bool) -> Any:
        # A loop's iterator is not kept here, so that the end of the loop is the end of the pass.
        current = self._pass
        if current and current.state is not State.OVER and (self._one_shot or self._stepped):
            if not self._one_shot and current.state is State.SPENT:
                return self._begin(asynchronous)
            return current.live_items() or self._items_of(current, asynchronous)
        return self._begin(asynchronous)

    def _for_a_step(self, asynchronous: bool) -> Any:
        current = self._pass
        if self._stepped is None and current and (items := current.live_items()):
            return items
        if self._stepped is None or (self._one_shot and current and current.state is State.OVER):
            self._stepped = self._for_a_loop(asynchronous)
        return self._stepped

    def _begin(self, asynchronous: bool) -> Any:
        last, self._stepped = self._pass, None
        state = State.SPENT if last and self._one_shot else State.NEW
        if self._new_bar is None:
            self._pass = Pass(run_of(self._bar), self._iterable, state, skip_done=self._skip_done)
            return self._items_of(self._pass, asynchronous)
        if last and last.run is run_of(self.bar):
            if last.live_items():  # a loop inside a loop
                self._bar = self._new_bar()
            elif last.run.phase is Phase.RUNNING:  # it was waiting for the end of `with`
                last.run.close()
        run = run_of(self.bar)
        stepwise = asynchronous or state is State.SPENT or run.needs_every_step()
        kind = Pass if stepwise else FastPass
        self._pass = kind(run, self._iterable, state, may_wait=_may_wait(ref(self)))
        return self._items_of(self._pass, asynchronous)

    def _items_of(self, its_pass: Pass, asynchronous: bool) -> Any:
        return its_pass.async_items(self._bar) if asynchronous else its_pass.items(self._bar)

    def _may_go_on(self) -> bool:
        """After a loop is left: may it be taken up again, or may `with` yet see an exception?"""
        current, source = self._pass, self._iterable
        dead = getattr(source, "gi_frame", getattr(source, "ag_frame", True)) is None
        unfinished = current is not None and current.state is not State.SPENT
        return self._in_with or (self._one_shot and unfinished and not dead)

    def _reversed(self) -> Iterator[Item]:
        reversed(self._iterable)  # to raise at once if it cannot be
        bar = self._new_bar() if self._new_bar else self._bar
        return iter(wrap(_Backwards(self._iterable), bar, self._new_bar, self._skip_done))


class _Backwards:
    def __init__(self, sequence: Any) -> None:
        self._sequence = sequence

    def __iter__(self) -> Iterator[Any]:
        yield from reversed(self._sequence)

    def __len__(self) -> int:
        return len(self._sequence)


def _may_wait(wrapper: ref[Tracked[Any]]) -> Callable[[], bool]:
    return lambda: (alive := wrapper()) is not None and alive._may_go_on()


def wrap(
    iterable: Any, bar: ProgressBar, new_bar: Callable[[], ProgressBar] | None, skip_done: bool
) -> Tracked[Any]:
    kind = _class_for(type(iterable), size_of(iterable) is not None)  # type: ignore[arg-type]
    return kind(iterable, bar, new_bar, skip_done)


@lru_cache(maxsize=64)
def _class_for(wrapped: type, sized: bool) -> type[Tracked[Any]]:
    """Python asks the class for these, and code asks whether they are there."""
    methods: dict[str, Callable[..., Any]] = {}
    if sized:
        methods["__len__"] = lambda self: len(self._iterable)
    if hasattr(wrapped, "__getitem__"):
        methods["__getitem__"] = lambda self, key: self._iterable[key]
    if hasattr(wrapped, "__contains__"):
        methods["__contains__"] = lambda self, item: item in self._iterable
    if hasattr(wrapped, "__reversed__") or hasattr(wrapped, "__getitem__"):
        methods["__reversed__"] = Tracked._reversed
    return type("Tracked", (Tracked,), methods)

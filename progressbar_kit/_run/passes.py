"""One loop over a tracked iterable, sync or async."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import nullcontext
from enum import Enum
from typing import Any, TypeVar
from weakref import ref

from .._checks import size_of
from .._events import Outcome
from .._model.position import Owner, Position
from .._model.stages import DATA, Stage
from .run import Run, ending_by

# LEFT: its loop ended early, though it may go on. SPENT: it is not expected to have more items,
# so it opens only if one comes.
State = Enum("State", "NEW OPEN LEFT SPENT OVER")

_Iterator = TypeVar("_Iterator")
_OPEN = State.OPEN  # looking up a member is slow, and each item asks
_END = object()
CONTAINERS: tuple[type, ...] = (
    list,
    dict,
    set,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)


class Pass:
    """Counts each item once the loop body is through with it.

    `may_wait` is given if the bar is this pass's own. It says whether the bar should stay open
    when the loop is left.
    """

    def __init__(
        self,
        run: Run,
        iterable: Any,
        state: State,
        *,
        skip_done: bool = False,
        may_wait: Callable[[], bool] | None = None,
    ) -> None:
        self.run, self.iterable, self.state = run, iterable, state
        self.source: Any = None  # the iterable's iterator
        self.to_skip = 0
        self.waiting = nullcontext() if may_wait else Stage(run.meter.stages, DATA)
        self._skip_done, self._may_wait = skip_done, may_wait
        self._size: int | None = None
        self._skipped = self._counted = self._in_hand = 0
        self._items: ref[Any] | None = None

    def items(self, bar: object) -> Iterator[Any]:
        return self._watched(_Items(self, bar))

    def async_items(self, bar: object) -> AsyncIterator[Any]:
        return self._watched(_AsyncItems(self, bar))

    def live_items(self) -> Any:
        """The iterator that a loop holds now, or None."""
        return self._items and self._items()

    # For the run

    @property
    def in_hand(self) -> int:
        return self._in_hand

    def done(self) -> int:
        return self._counted

    def expected(self) -> int | None:
        """How many items it will count in all."""
        size = len(self.iterable) if type(self.iterable) in CONTAINERS else self._size
        return None if size is None else max(0, size - self._skipped)

    def may_have_more(self) -> bool:
        return not self._has_handed_out_all()

    def count_if_last(self) -> bool:
        """Python does not tell us when `zip` or `islice` is through with the last item."""
        if not (self._in_hand and self._has_handed_out_all()):
            return False
        self._counted, self._in_hand = self._counted + 1, self._in_hand - 1
        self.run.count_last_item()
        return True

    def leave(self, *, only_if_dropped: bool = False) -> None:
        """May run in a finalizer, so it calls no hook."""
        if self.state is State.OPEN and not (only_if_dropped and self.live_items()):
            whole = self.count_if_last()
            self._withdraw(State.SPENT if whole else State.LEFT, whole)
            if self._may_wait:
                self.run.announcer.rest(True)

    def halt(self) -> None:
        """The bar was stopped. This kind of pass asks for itself."""

    # For its iterators

    def wants_item(self) -> bool:
        """Count the item that the body is through with, and say whether to fetch another."""
        run = self.run
        if self.state is not _OPEN:
            if self.state is State.OVER:
                return False
            if self.state is State.SPENT and run.meter.position.owner is not Owner.LOOP:
                return not run.stopped
            self.open()
        if self._in_hand:
            self._count_one()
        if run.stopped or run.cut:
            self.end(exhausted=False)
        return self.state is _OPEN

    def hands_out(self) -> bool:
        """An item has come. Returns whether the loop gets it."""
        run = self.run
        if self.state is not _OPEN:
            self.open()
        if run.announcer.awaits_a_step:
            run.announcer.seal_epoch()
        if run.hooks:
            run.begin_epoch()
            if run.stopped:
                self.end(exhausted=False)
                return False
            run.hooks.begin_batch()
        self._in_hand += 1
        return True

    def open(self) -> None:
        run, meter = self.run, self.run.meter
        if run.hooks or not self._may_wait:  # else start below, when the length is known
            run.settle_passes()
        anew = self.state is not State.LEFT
        with meter.lock:
            if anew:
                self._size, self._skipped, self._counted = size_of(self.iterable), 0, 0
            meter.move(self._placed, anew)
            self.state, run.passes[self] = State.OPEN, None
            self._expect()
        if self._may_wait:
            run.expect_ending(Outcome.STOPPED)
            run.start()
            run.announcer.rest(False)
        run.dispatch_epoch_events()  # it may have ended an epoch that an earlier loop left
        if anew:
            run.announcer.seal_epoch()
        run.begin_epoch()

    def end(self, *, exhausted: bool) -> None:
        if self.state is not State.OPEN:
            self.state = State.OVER
            return
        while self._in_hand:  # of other tasks that share this pass
            self._count_one()
        self._withdraw(State.OVER, exhausted)
        self.source = self._items = None
        if self._may_wait:
            self.run.close()
        else:
            self.run.dispatch_epoch_events()
            self.run.announcer.frame_if_due()

    def fail(self, error: BaseException) -> None:
        """The source or a callback has raised."""
        self.leave()
        if self._may_wait:
            self.run.expect_ending(*ending_by(error) or (Outcome.STOPPED, None))
            self._close_unless_waiting()

    def _placed(self, position: Position, count: float, anew: bool) -> Position:
        """The position once this pass has opened. Also sets how many items it skips."""
        if not self.run.stopped:
            position = position.pass_begun(count, self._size, alone=not self.run.passes, anew=anew)
        if anew and self._skip_done:
            self._skipped = self.to_skip = position.items_done(count, self._size)
        return position.skipped(count, self._skipped) if anew else position

    def _count_one(self) -> None:
        meter = self.run.meter
        counter = meter.counter
        with meter.lock:  # and no call, so that a signal handler sees it in hand or counted
            self._counted, self._in_hand = self._counted + 1, self._in_hand - 1
            is_due = counter.add(1)
        if is_due:
            self.run.checkpoint(1)

    def _has_handed_out_all(self) -> bool:
        meter, handed = self.run.meter, self.done() + self.in_hand
        if (expected := self.expected()) is not None:
            if handed == expected or (handed > expected and type(self.iterable) in CONTAINERS):
                return True
            if not self._may_wait:
                return False
        # With no len(), or on a bar of its own, a length that was given tells.
        meter.sample()
        position, count = meter.position, meter.count + self.in_hand
        if position.owner is Owner.LOOP and count - position.start == position.given_epoch_length:
            return True
        if expected is None and handed + self._skipped == position.given_epoch_length:
            return not self._may_wait
        return position.reached(count, 0) and not position.reached(meter.count, 0)

    def _withdraw(self, state: State, whole: bool) -> None:
        run, meter = self.run, self.run.meter
        with meter.lock:
            if whole:
                meter.move(Position.pass_ended, self._skipped - self.to_skip + self._counted)
            elif meter.position.owner is Owner.PASS:
                meter.move(Position.given_up)
            else:
                meter.sample()
            self.state = state
            run.passes.pop(self, None)
            if whole and self.expected() is None and not run.passes:
                meter.expect(None)
            elif whole or run.passes:
                self._expect()  # without this pass, whatever its len() said
            if not run.passes:
                meter.expect(None)
        if whole and self._may_wait:
            run.expect_ending(Outcome.FINISHED)

    def _expect(self) -> None:
        """With no length given, the run is as long as the open passes make it."""
        meter, passes = self.run.meter, list(self.run.passes)
        if meter.position.owner is not Owner.COUNT:
            return
        before = meter.count - sum([open_pass.done() for open_pass in passes])

        def total() -> float | None:
            sizes = [open_pass.expected() for open_pass in passes]
            return None if None in sizes else before + sum(filter(None, sizes))

        meter.expect(total)

    def _watched(self, items: _Iterator) -> _Iterator:
        self._items = ref(items, self._dropped)
        return items

    def _dropped(self, items: object) -> None:
        self.leave()
        if self.source is not self.iterable:  # let go of a loader's workers
            self.source = None
        self._items = None
        if self._may_wait:
            self._close_unless_waiting()

    def _close_unless_waiting(self) -> None:
        if self.state is not State.NEW and self._may_wait and not self._may_wait():
            self.run.close()


class _Items:
    def __init__(self, its_pass: Pass, bar: object) -> None:
        self._pass, self._bar = its_pass, bar  # the bar stays open while its loop runs

    def __iter__(self) -> _Items:
        return self

    def __next__(self) -> Any:
        loop = self._pass
        try:
            if loop.wants_item():
                with loop.waiting:
                    if loop.source is None:
                        loop.source = iter(loop.iterable)
                    while (item := next(loop.source, _END)) is not _END and loop.to_skip:
                        loop.to_skip -= 1
                if item is _END:
                    loop.end(exhausted=True)
                elif loop.hands_out():
                    return item
        except BaseException as error:
            loop.fail(error)
            raise
        raise StopIteration


class _AsyncItems:
    """Not an async generator, which after a `break` would be left open for a while."""

    def __init__(self, its_pass: Pass, bar: object) -> None:
        self._pass, self._bar = its_pass, bar

    def __aiter__(self) -> _AsyncItems:
        return self

    async def __anext__(self) -> Any:
        loop = self._pass
        try:
            if loop.wants_item():
                with loop.waiting:
                    if loop.source is None:
                        loop.source = aiter(loop.iterable)
                    while (item := await anext(loop.source, _END)) is not _END and loop.to_skip:
                        loop.to_skip -= 1
                if item is _END:
                    loop.end(exhausted=True)
                elif loop.hands_out():
                    return item
        except BaseException as error:
            loop.fail(error)
            raise
        raise StopAsyncIteration


def is_one_shot(iterable: Any) -> bool:
    """Does a second loop over it go on where the first stopped?

    Some iterators rewind in `__iter__`. One that only returns itself uses no names there.
    """
    kind = type(iterable)
    for start, step in (("__iter__", "__next__"), ("__aiter__", "__anext__")):
        if hasattr(kind, start):
            code = getattr(getattr(kind, start), "__code__", None)
            return hasattr(kind, step) and not (code and code.co_names)
    return False

"""A pass: one trip through a tracked iterable, from its first item to its last.

A pass knows what each item means for the bar. The iterators in `loops.py` fetch the items and
tell their pass about each. Several loops share one pass when they share one iterator, whether
they run one after another or in several threads.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from threading import RLock, get_ident
from types import AsyncGeneratorType, GeneratorType
from typing import Any, TypeVar
from weakref import ref

from .._util.checks import size_of
from .._util.locks import call_locked, locked
from .counter import HAS_GIL, Holder, atomic
from .events import Ending, Outcome, ending_by
from .lengths import find_length
from .run import Phase, Run
from .stages import DATA, Stage

AnyIterator = TypeVar("AnyIterator")


class PassState(Enum):
    NEW = "no item has been asked for"
    OPEN = "a loop is running"
    LEFT = "its loop ended early, though a later loop may go on"
    DOUBTFUL = "an earlier pass used the iterator up, so this one opens only if an item comes"
    OVER = "it has had all its items, or the bar ended the loop"


_OPEN = PassState.OPEN  # Looking up a member of an Enum is slow, and every item needs this one.
# These may change their size while a loop runs over them.
_CONTAINERS: tuple[type, ...] = (
    list,
    dict,
    set,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)


class Pass(Holder):
    """Counts each item once the loop's body is through with it.

    An item that the body is still working on is "in hand". A pass is "fast" while one thread
    takes item after item and nothing else needs doing. Its loop then counts by itself, and does
    not call `begin_fetch` or `hand_out`.

    This is the pass of `bar.track`, on the user's bar. `OwnBarPass` is that of `track`.
    """

    def __init__(self, run: Run, iterable: Any, state: PassState, skip_done: bool | None) -> None:
        super().__init__()
        self._skip_done = skip_done
        self.run, self.iterable, self.state = run, iterable, state
        self.to_skip = 0  # Items that an earlier run counted, and that are yet to be discarded.
        self.is_fast = False
        self.fast_steps = 0
        # The one thread that may make the pass fast. The first sign of another clears this.
        self._sole_thread = run.creator if HAS_GIL and not run.has_callbacks else None
        self._counter = run.meter.counter
        self._size: int | None = None
        self._skipped = 0
        self._fetching = 0  # The threads and tasks that are waiting for the source.
        self._ran_out = False
        self._loops: dict[ref[Any], object] = {}  # The loops that are running, and who runs each.

    @property
    def lock(self) -> RLock:
        """The run's lock, which a fork replaces."""
        return self.run.lock

    # What the wrapper calls.

    def prepare(self) -> None:
        """Get ready for a loop, just before the source's own `__iter__` is called."""
        self.run.start()
        # `on_epoch_start` may set a sampler's epoch, so it must come before the loader starts.
        # So must the error for a resumed loop that does not say whether to skip.
        is_early = self.run.has_callbacks or self.run.meter.position.resumed_at
        if is_early and self.state is not PassState.DOUBTFUL:
            self.open()

    def wait_timer(self) -> AbstractContextManager[None]:
        """Return a context manager for a loop to hold while it waits for the source."""
        return Stage(self.run.meter.stages, DATA)

    def add_loop(self, loop: AnyIterator, runner: object) -> AnyIterator:
        """Watch a loop's iterator, since its being dropped is how we learn of a `break`.

        `runner` is the thread or task that runs the loop, or None if nobody in particular does.
        """
        if self._loops or runner is None:
            self.check_every_item()
        self._loops[ref(loop, self._loop_dropped)] = runner
        return loop

    def check_every_item(self) -> None:
        """Keep the pass from being fast from now on."""
        self._sole_thread, self.is_fast = None, False

    def running_loop(self) -> Any:
        """Return an iterator that some loop still holds, or None."""
        return next(filter(None, (loop() for loop in list(self._loops))), None)

    # What the run calls.

    def done(self) -> int:
        """Return the number of items that this pass has counted."""
        return self.finished + self._read_fast_steps()

    def expected(self) -> int | None:
        """Return the number of items that this pass will have counted at its end, if known."""
        size = len(self.iterable) if type(self.iterable) in _CONTAINERS else self._size
        return None if size is None else max(0, size - self._skipped)

    def has_handed_out_all(self) -> bool:
        """Say whether the item in hand is the last, as far as any known length tells."""
        handed, expected = self.done() + self.in_hand, self.expected()
        if expected is not None:
            return handed >= expected if type(self.iterable) in _CONTAINERS else handed == expected
        is_one_epoch = self._skipped + handed == self.run.meter.position.given_epoch_length
        return is_one_epoch or self._reaches_given_length()

    def count_if_last(self) -> bool:
        """Count the last item now, since `zip` and `islice` never come back for another."""
        if not (self.in_hand and self.has_handed_out_all()):
            return False
        self.run.count_last_item(self)
        return True

    def leave(self) -> None:
        """Note that the loop has ended early. A finalizer may call this, so it calls no hook."""
        if self.state is PassState.OPEN:
            whole = self._ran_out = self.count_if_last() or self._ran_out
            self._withdraw(PassState.OVER if whole else PassState.LEFT, whole)

    def halt(self) -> None:
        """Make the loop notice, at its next item, that the bar was stopped."""
        self.check_every_item()

    # What the loops call.

    def begin_fetch(self, is_due: bool = False) -> bool:
        """Count the item that the body is through with, and say whether to fetch another.

        `is_due` says that the loop has counted that item itself, and that a sample is due.
        """
        run, will_fetch = self.run, False
        self._add_fetching(1)  # This comes first, so that no other thread ends the pass under us.
        try:
            if self.state is not _OPEN:
                if self.state is not PassState.DOUBTFUL or run.meter.position.is_in_epochs_body:
                    self.open()
                if self.state is PassState.OVER and not self._ran_out:
                    return False
            if is_due or self._counter.finish_item(self):
                run.after_step(1)
            if run.stopped or run.has_reached_length:
                self.end(exhausted=False)
            else:
                will_fetch = True
            return will_fetch
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            if not will_fetch:
                self._add_fetching(-1)

    def hand_out(self) -> bool:
        """Take the item that has come, and say whether the loop gets it."""
        try:
            if self.state is not _OPEN:
                self.open()
                if self.state is not _OPEN:  # The source has come back to life after its end.
                    return True
            run = self.run
            if (run.has_callbacks or run.epochs.waiting) and not run.begin_step():
                self.end(exhausted=False)
                return False
            self._counter.take_item(self)
            self.is_fast = get_ident() == self._sole_thread and self.state is _OPEN
            return True
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            self._add_fetching(-1)

    def fetch_failed(self, loop: object, error: BaseException) -> None:
        """Handle the end of the source, or its exception."""
        self._add_fetching(-1)
        if not isinstance(error, (StopIteration, StopAsyncIteration)):
            self.fail(error)
            return
        # Whoever else is still at work will come to the end too, and the last one ends the pass.
        self._ran_out = True
        runner = self._loops.pop(ref(loop), None)
        if self._fetching or any(other not in (runner, None) for other in [*self._loops.values()]):
            return
        try:
            self.end(exhausted=True)
        except BaseException as from_a_callback:
            self.fail(from_a_callback)
            raise

    def fast_fetch_failed(self, loop: object, error: BaseException) -> None:
        """Like `fetch_failed`, for a fetch that no `begin_fetch` came before."""
        self.is_fast = False
        self._counter.finish_item(self)
        self._add_fetching(1)
        self.fetch_failed(loop, error)

    def fail(self, error: BaseException) -> None:
        """Note that the source or a callback has raised."""
        self.leave()

    @locked
    def open(self) -> None:
        """Begin the pass, or go on with one that was left."""
        if self.state in (PassState.OPEN, PassState.OVER):
            return
        run, anew = self.run, self.state is not PassState.LEFT
        self._before_opening()
        if anew:
            # A doubtful pass opens only after its first item has been fetched. By then the
            # iterator's `__length_hint__` would be one too small, so only `len` is asked.
            measure = size_of if self.state is PassState.DOUBTFUL else find_length
            self._size, self._skipped, self.finished = measure(self.iterable), 0, 0
            self.fast_steps = 0
            self._ran_out = False
            run.call_if_running(run.epochs.before_pass, self._size, not run.passes)
        call_locked(run.meter.lock, self._join_run, anew)
        run.start()
        run.call_if_running(run.epochs.begin)

    @locked
    def end(self, *, exhausted: bool) -> None:
        """End the pass, because the source is `exhausted` or because the bar cuts it short."""
        self._loops.clear()  # Their finalizers have nothing left to do, and would swallow Ctrl-C.
        if self.state is not PassState.OPEN:
            self.state = PassState.OVER
            return
        for _ in range(self.in_hand):  # Other threads and tasks may have items in hand.
            if self._counter.finish_item(self):
                self.run.after_step(1)
        self._ran_out = exhausted
        self._withdraw(PassState.OVER, exhausted)
        self._after_end()

    def _before_opening(self) -> None:
        """Do what must come before the position changes."""
        self.run.settle_passes()

    def _after_end(self) -> None:
        self.run.call_if_running(self.run.epochs.end_full_epochs)
        self.run.frame_if_due()

    def _read_fast_steps(self) -> int:
        return self.fast_steps

    @atomic
    def _add_fetching(self, change: int) -> None:
        self._fetching += change

    def _join_run(self, anew: bool) -> None:
        run = self.run
        to_skip = run.epochs.pass_opens(self._size, self._skip_done, not run.passes, anew)
        if anew:
            self._skipped = self.to_skip = to_skip
        self._counter.holders.add(self)
        self.state = PassState.OPEN
        run.passes.add(self)

    def _withdraw(self, state: PassState, whole: bool) -> None:
        """Give the epoch back. The pass is `whole` if it has had all of its items."""
        call_locked(self.run.meter.lock, self._leave_run, state, whole)

    def _leave_run(self, state: PassState, whole: bool) -> None:
        if self.state is not PassState.OPEN:  # Another thread came first.
            return
        if whole:
            self.run.epochs.pass_runs_out(self._skipped - self.to_skip + self.done())
        else:
            self.run.epochs.pass_is_left(was_used=bool(self.done() or self.in_hand))
        self.state, self.is_fast = state, False
        self._counter.holders.discard(self)
        self.run.passes.remove(self, whole)

    def _loop_dropped(self, loop: ref[Any]) -> None:
        self._loops.pop(loop, None)
        if not self._loops:
            self._last_loop_dropped()

    def _last_loop_dropped(self) -> None:
        self.leave()

    def _reaches_given_length(self) -> bool:
        """Say whether the items in hand complete the epoch or the run, by the bar's own lengths."""
        meter = self.run.meter
        meter.sample()
        position, count = meter.position, meter.count + self.in_hand
        if position.is_in_epochs_body and count - position.start == position.given_epoch_length:
            return True
        return position.reached(count, 0) and not position.reached(meter.count, 0)


class OwnBarPass(Pass):
    """A pass of `track`, which opens its bar and closes it.

    After a loop ends early, `may_wait()` says whether the bar should stay open for a later loop,
    or for the end of a `with` block.
    """

    def __init__(
        self, run: Run, iterable: Any, state: PassState, may_wait: Callable[[], bool]
    ) -> None:
        super().__init__(run, iterable, state, skip_done=False)
        self._may_wait = may_wait
        if run.needs_every_step():  # A fast loop of this kind never calls `Run.after_step`.
            self.check_every_item()

    def prepare(self) -> None:
        if self.state is not PassState.DOUBTFUL:
            self.open()

    def wait_timer(self) -> AbstractContextManager[None]:
        return nullcontext()

    def has_handed_out_all(self) -> bool:
        is_last_by_its_size = self.expected() is not None and super().has_handed_out_all()
        return is_last_by_its_size or self._reaches_given_length()

    def leave(self) -> None:
        if self.state is PassState.OPEN:
            super().leave()
            # Code calls iter() just to see whether it can, and that is no loop to report.
            self.run.is_unused = not (self.done() or self.in_hand)
            self.run.outside_loop = True

    def fail(self, error: BaseException) -> None:
        self.leave()
        self.run.expected_ending = ending_by(error) or Ending(Outcome.STOPPED)
        cannot_go_on = isinstance(self.iterable, (GeneratorType, AsyncGeneratorType))
        if cannot_go_on or not self._may_wait():
            self.run.close()

    def _before_opening(self) -> None:
        self.run.is_unused = False
        self.run.expected_ending = Ending(Outcome.STOPPED)
        self.run.outside_loop = False
        if self.run.has_callbacks or self.run.phase is Phase.RUNNING:
            # Otherwise the bar starts afterwards, when its length is known.
            self.run.settle_passes()

    def _join_run(self, anew: bool) -> None:
        self._counter.attach(self, self._read_fast_steps)
        super()._join_run(anew)

    def _leave_run(self, state: PassState, whole: bool) -> None:
        self._counter.detach(self)
        super()._leave_run(state, whole)
        if whole:
            self.run.expected_ending = Ending(Outcome.FINISHED)

    def _after_end(self) -> None:
        self.run.close()

    def _last_loop_dropped(self) -> None:
        self.leave()
        if not self._may_wait():
            self.run.close()

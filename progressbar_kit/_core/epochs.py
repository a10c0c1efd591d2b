"""The life of an epoch. Loops, frameworks and the count tell `Epochs` what has happened.

An epoch passes through these states. Apart from loading a saved state and setting the count back,
only this module moves it from one to the next.

    state        it is entered when                  and then
    RUNNING      the epoch before it has ended       on_epoch_start comes before its first step
    OUT_OF_DATA  its `bar.track` pass has run out    the rest of the loop's body runs
    LEFT         its owner's loop is left early      it ends when another loop begins
    ended        its owner ends it                   on_epoch_end is called; its means and its
                                                     time are final; it still takes values
    written      something of the next one begins    it is judged for the best value, and gets a
                 or the bar closes                   line if `_output/epoch_lines.py` agrees

The first three are kept in the `Position`, and an ended epoch in `Epochs.waiting`. An epoch that
has had all its steps ends even if its loop is left, or if the bar closes.

    owner      it ends the epoch                             and the line is written
    COUNT      every `epoch_length` iterations               at the next step
    PASS       when a `bar.track` pass runs out              at the next step
    LOOP       at the end of the body of `bar.epochs()`      at once
    FRAMEWORK  when an integration says so                   at once

The first two owners wait for the next step, since validation may be reported until then.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ..snapshot import Best
from .events import EndedEpoch
from .hooks import Hooks
from .meter import Meter
from .position import EpochState, Owner, Position, is_about_one_epoch


class LastBatch(NamedTuple):
    """The epoch in whose last batch a state was saved, with the rest of its body still to run."""

    epoch: int
    start: float  # This is the count at which the epoch began.
    began: float  # This is the elapsed time then.


class SavedEpoch(NamedTuple):
    """What a saved state holds of the epochs."""

    position: Position
    is_unfinished: bool  # The epoch goes on after a resume, even if its length is used up.
    waiting: EndedEpoch | None
    has_just_ended: bool  # The means of `waiting` have yet to be closed.
    last_batch: LastBatch | None


class Epochs:
    """Takes the epochs of one bar through their states.

    `write_line` is given each ended epoch once. `is_stopped` says whether `stop` has been called.
    """

    def __init__(
        self,
        meter: Meter,
        hooks: Hooks,
        write_line: Callable[[EndedEpoch], None],
        is_stopped: Callable[[], bool],
    ) -> None:
        self.waiting: EndedEpoch | None = None  # It has ended, and its line is not yet written.
        self._meter, self._hooks = meter, hooks
        self._write_line, self._is_stopped = write_line, is_stopped
        self._is_in_end_hook = False
        # This comes from a loaded state, and stays until the run moves on.
        self._last_batch: LastBatch | None = None
        self._loop: object = None  # This stands for the latest loop over `epochs()`.

    # What loops report. These only move the position, so a finalizer may call them.

    def loop_begins(self) -> object:
        """Give the epoch to a loop over `epochs()`, and return a token for `loop_is_left`."""
        meter = self._meter
        if meter.position.owner is Owner.PASS and meter.step_in_hand() == meter.position.start:
            meter.move(_released)  # A pass has opened, but its items are for our epochs.
        elif meter.position.owner is not Owner.COUNT:  # An earlier loop was left, but is held.
            meter.move(_given_up)
        meter.expect(None)
        if not self._is_stopped():
            meter.move(_taken, Owner.LOOP)
        self._loop = token = object()
        return token

    def resume_rest_of_body(self) -> bool:
        """Go back into the epoch in whose last batch the loaded state was saved, if it was.

        A state has that epoch as ended, since only `bar.epochs()` can run the rest of its body.
        """
        meter, last = self._meter, self._last_batch
        if last and last.epoch != meter.position.epoch:
            self.waiting, meter.timing.epoch_began = None, last.began
            meter.metrics.reopen_epoch()
            meter.move(_reopened, last)
        return last is not None

    def skip_rest_of_body(self) -> int | None:
        """Decide against `resume_rest_of_body`, and return the index of that epoch, if any."""
        last, self._last_batch = self._last_batch, None
        return None if last is None else last.epoch

    def loop_is_left(self, token: object) -> None:
        """Take the epoch back after a `break` or an exception, unless a later loop has it."""
        if token is self._loop and self._meter.position.owner is Owner.LOOP:
            self._meter.move(_given_up)

    def loop_ends(self) -> None:
        self._meter.move(_released)

    def pass_opens(self, size: int | None, *, alone: bool, anew: bool) -> None:
        """Note a pass of `size` items. Unless it begins `anew`, it goes on after a break.

        `alone` says that no other pass is open.
        """
        if not self._is_stopped():
            self._meter.move(_pass_opened, size, alone, anew)

    def pass_runs_out(self, items: int) -> None:
        """Note that a pass ran out after so many `items`, counting those that it discarded."""
        self._last_batch = None
        self._meter.move(_pass_ran_out, items)

    def pass_is_left(self, *, was_used: bool) -> None:
        """Note that a pass has ended early. Unless it `was_used`, it leaves no trace."""
        self._last_batch = None
        if self._meter.position.owner is Owner.PASS:
            self._meter.move(_given_up if was_used else _released)
        else:
            self._meter.sample()

    # What follows from that. These call hooks and write lines, so the run's lock must be held.

    def framework_begins(self, index: int, size: float | None, done: float) -> None:
        """Begin a framework's epoch, `done` of whose iterations came before a resume."""
        self._meter.move(_begun_by_framework, index, size, done)
        self.begin()

    def begin(self, done: float = 0) -> None:
        """Call on_epoch_start once for this epoch. `done` of the count is the present step."""
        if not self._is_stopped():
            position = self._meter.position
            batch = max(0, math.floor(self._meter.count - done - position.start))
            self._hooks.begin_epoch(position.epoch, batch)

    def step_is_counted(self, n: float) -> None:
        """Follow a step of `n`, which may both begin an epoch and end one."""
        if n:
            self._last_batch = None
        self._handle_ended()  # These ended before this step.
        self.begin(n)
        self._hooks.end_batch()
        self.catch_up()

    def catch_up(self) -> None:
        """End the epochs that the count has passed, and call the hooks of all that have ended."""
        meter = self._meter
        by_count = meter.adjust(Position.counted)
        self._handle_ended()
        goes_on = by_count and (meter.position.fraction(meter.count, meter.elapsed) or 1) < 1
        if goes_on:
            self.begin()  # The hook must come before the epoch's first step.

    def next_begins(self) -> None:
        """Write the line of the epoch that has ended, since values now belong to the next."""
        self._meter.adjust(Position.counted)
        self._handle_ended()
        self._write_waiting()

    def body_ends(self, *, complete: bool) -> None:
        """End the epoch for its loop or framework.

        If it is not known to be `complete`, and lacks steps, it ends only for the callbacks.
        """
        meter, self._last_batch = self._meter, None
        meter.sample()
        if complete or meter.position.has_all_steps(meter.count):
            meter.move(Position.next_epoch)
        self.next_begins()
        self._hooks.end_epoch()
        meter.note_end_of_body()

    def run_ends_well(self) -> None:
        """End the last epoch, for the callbacks even if it was cut short."""
        meter = self._meter
        if meter.position.owner is not Owner.COUNT:
            meter.move(_given_up)
        meter.sample()
        meter.adjust(Position.counted)
        self._handle_ended()
        self._hooks.end_epoch()

    def run_is_closed(self) -> None:
        """Write the line of the last epoch that has ended, however the run has ended."""
        self._handle_ended()
        self._write_waiting()

    # The epoch at hand, as the job and a saved state see it.

    def at_hand(self) -> EndedEpoch | None:
        """After a `sample`, describe the epoch whose steps are done but which has no line yet."""
        meter, position = self._meter, self._meter.position
        if self._is_after_its_steps():
            position = position.next_epoch(meter.count)
        return self._newly_ended(position, meter.count) or self.waiting

    def best(self) -> Best | None:
        """After a `sample`, return the best value, counting the epoch at hand."""
        best, values = self._meter.best, self._meter.metrics.of_epoch()
        ended = self.at_hand()
        candidate = ended and best.candidate_in(values, ended.number, ended.iteration)
        return candidate if best.beats(candidate) else best.best

    def save(self, count: float, passes_done: list[bool]) -> SavedEpoch:
        """Describe the epochs as of `count`.

        `passes_done` says of each open pass whether it is known to have no more items.
        """
        meter, position, last_batch = self._meter, self._meter.position, self._last_batch
        in_batches = position.is_in_loop and position.state is EpochState.RUNNING and passes_done
        unfinished = bool(in_batches) and not all(passes_done)
        if in_batches and (not unfinished or position.reached(count, meter.elapsed)):
            last_batch = LastBatch(position.epoch, position.start, meter.timing.epoch_began)
        if position.owner is Owner.COUNT:
            position = position.counted(count)
            # The count has passed the epoch's end only if a state was loaded that way.
            unfinished = position.has_all_steps(count)
        elif position.has_all_steps(count) and not unfinished:
            position = position.next_epoch(count)
        ended = self._newly_ended(position, count)
        return SavedEpoch(position, unfinished, ended or self.waiting, bool(ended), last_batch)

    def restore(self, waiting: EndedEpoch | None, last_batch: LastBatch | None) -> None:
        """Go on from a state that has been loaded into the meter."""
        self.waiting, self._last_batch = waiting, last_batch
        self._hooks.forget_epoch()

    def _is_after_its_steps(self) -> bool:
        """Say whether only the rest of the running epoch's body is to come, as far as we know."""
        meter, position = self._meter, self._meter.position
        if position.state is EpochState.OUT_OF_DATA:
            return True
        if not position.is_in_loop or meter.counter.holders:
            return False
        if position.has_all_steps(meter.count):
            return True
        # The body has left its pass with `break`, or it counts by itself with no known length.
        is_open_ended = position.stated_length is not None or position.epoch_length is None
        return is_open_ended and not (self._is_stopped() or meter.reached())

    def _handle_ended(self) -> None:
        """Take each epoch that the position has moved past to the state "ended"."""
        meter, position = self._meter, self._meter.position
        if self._is_in_end_hook:
            return
        if self.waiting and (position.newly_ended or meter.count != self.waiting.iteration):
            self._write_waiting()
        if not position.newly_ended:
            return
        try:
            self._is_in_end_hook = True
            self._hooks.end_epoch()
            jumped = range(position.epoch - position.newly_ended + 1, position.epoch)
            self._hooks.pass_over(jumped, self._is_stopped)
        finally:
            self._is_in_end_hook = False
            # The hooks came first, since they may validate. That belongs to the epoch.
            if ended := self._newly_ended(meter.position, meter.count):
                meter.metrics.end_epoch()
                self.waiting, meter.timing.epoch_began = ended, ended.at
                meter.adjust(lambda position, count: position._replace(newly_ended=0))

    def _write_waiting(self) -> None:
        ended, self.waiting = self.waiting, None
        if ended:
            try:
                self._write_line(ended)
            finally:
                self._meter.metrics.forget_ended_epoch()

    def _newly_ended(self, position: Position, count: float) -> EndedEpoch | None:
        """Describe the last epoch that `position` has moved past, unless it is already waiting."""
        if not position.newly_ended:
            return None
        now = self._meter.elapsed
        seconds = (now - self._meter.timing.epoch_began) / position.newly_ended
        return EndedEpoch(position.epoch, count, position.fraction(count, now), seconds, now)


# The changes of owner and state. Each takes a position and the count, and returns a position.


def _taken(position: Position, count: float, owner: Owner) -> Position:
    """Give the epoch to a loop, or the next epoch if the last loop left this one early."""
    if position.state is EpochState.LEFT:
        position = position.next_epoch(count)
    warm_up = not position.has_epochs and position.done_before_resume is None
    return position._replace(owner=owner, start=count if warm_up else position.start, inferred=None)


def _given_up(position: Position, count: float) -> Position:
    """Take the epoch back from a loop that was left early."""
    if position.has_all_steps(count):
        return position.next_epoch(count)._replace(owner=Owner.COUNT)
    return position._replace(owner=Owner.COUNT, state=EpochState.LEFT)


def _released(position: Position, count: float) -> Position:
    """Take the epoch back from a loop that has ended between two epochs."""
    return position._replace(owner=Owner.COUNT)


def _reopened(position: Position, count: float, last: LastBatch) -> Position:
    return position._replace(epoch=last.epoch, start=last.start).resumed(count)


def _pass_opened(
    position: Position, count: float, size: int | None, alone: bool, anew: bool
) -> Position:
    if not anew and position.state is EpochState.LEFT:
        position = position._replace(state=EpochState.RUNNING)
    if position.owner in (Owner.COUNT, Owner.PASS) and position.unit == "epoch":
        # The count divides long or endless passes into epochs, and overlapping passes too.
        given = position.given_epoch_length
        is_one_epoch = not given or (size is not None and is_about_one_epoch(size, given))
        owns = is_one_epoch and (alone or not position.epoch_length)
        position = _taken(position, count, Owner.PASS) if owns else _released(position, count)
    if position.owner is Owner.COUNT:
        return position
    return position._replace(state=EpochState.RUNNING).sized_by_a_pass(count, size)


def _pass_ran_out(position: Position, count: float, items: int) -> Position:
    position = position._replace(pass_length=items)
    if position.owner is Owner.PASS:
        skipped_all = items and count == position.start and position.reached(count, 0)
        return _released(position if skipped_all else position.next_epoch(count), count)
    if position.owner is Owner.COUNT:
        return position
    earlier = max(0, (position.done_before_resume or 0) - items)  # A later pass skips the rest.
    position = position.measured(count)
    return position._replace(state=EpochState.OUT_OF_DATA, done_before_resume=earlier)


def _begun_by_framework(
    position: Position, count: float, index: int, size: float | None, done: float
) -> Position:
    return position._replace(
        owner=Owner.FRAMEWORK,
        state=EpochState.RUNNING,
        epoch=index,
        start=max(0, count - done),
        resumed_mid_epoch=done > 0,
    ).sized_by_a_framework(count, size)

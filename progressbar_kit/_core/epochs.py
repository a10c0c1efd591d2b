"""Where an epoch begins and ends.

`bar.epochs()` and the frameworks say so themselves. For other loops there are two rules:

1. If the run's length is in epochs, one pass over `bar.track` is one epoch.
2. Otherwise a known `epoch_length` ends an epoch at its last step.

A whole epoch ends in `Epochs._end`, which calls on_epoch_end, moves the position on and starts new
means. Its line follows at once if a caller ended it. Under the two rules the line *waits* for the
next step, since the job may yet report its validation. `placement.py` sorts what comes meanwhile.

An epoch that is cut short gets on_epoch_end too, but the position stays in it, so that a resumed
run can go on there. It gets a line if the run's length cut it, or if it was validated.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import owners
from .events import EndedEpoch
from .position import EpochState, Owner, Position
from .resume import LastPass, Resume

if TYPE_CHECKING:
    from .run import Run


class Epochs:
    """Moves one run from epoch to epoch."""

    def __init__(self, run: Run) -> None:
        self.waiting: EndedEpoch | None = None  # It has ended, and its line is not yet written.
        self.resume = Resume(LastPass())
        self._run, self._meter, self._hooks = run, run.meter, run.hooks
        self._is_ending = False
        # This is a token of the latest loop over `epochs()`. When an older loop is collected, it
        # must not give up an epoch that the latest one owns.
        self.latest_loop: object = None

    # What a pass reports. A finalizer may call the last two, so they call no hook.

    def before_pass(self, size: int | None, alone: bool) -> None:
        """End what is left of the epoch before, if a new pass of `size` items is an epoch."""
        self.write_waiting()
        if owners.is_one_epoch(self._meter.position, size, alone):
            if self._meter.position.has_all_steps(self._meter.count):
                self._meter.move(owners.without_rest_of_body)
            self.end_abandoned_epoch()

    def pass_opens(self, size: int | None, skip_done: bool | None, alone: bool, anew: bool) -> int:
        """Return how many items the pass must discard, since an earlier run has done them.

        `alone` says that no other pass is open. `anew` is False if the pass goes on after a break.
        """
        meter = self._meter
        if self._run.stopped:
            return 0
        meter.sample()
        position = meter.position
        if owners.is_one_epoch(position, size, alone):
            position = owners.taken(position, meter.count, Owner.PASS)
        elif position.owner is Owner.PASS:
            position = owners.released(position, meter.count)
        if position.owner is not Owner.COUNT:
            position = position._replace(state=EpochState.RUNNING)
            position = position.sized_by_a_pass(meter.count, size)
        meter.set_position(position)
        if position.has_epochs:
            meter.metrics.placement.note_step()
        return self.resume.pass_opens(meter.position, meter.count, size, skip_done) if anew else 0

    def pass_runs_out(self, items: int) -> None:
        """Note that a pass ran out after so many `items`, counting those that it discarded."""
        self.resume.pass_runs_out(items)
        self._meter.metrics.placement.settled.clear()  # The next value may have to end the epoch.
        self._meter.move(owners.ran_out, items)

    def pass_is_left(self, *, was_used: bool) -> None:
        """Note that a pass has ended early. Unless it `was_used`, it leaves no trace."""
        self._meter.metrics.placement.settled.clear()
        self._meter.move(owners.pass_left, was_used)

    # What calls hooks and writes lines. These are called through `Run.call_if_running`.

    def framework_begins(self, index: int, size: float | None, done: float) -> None:
        """Begin a framework's epoch, `done` of whose iterations came before a resume."""
        self.write_waiting()
        self._meter.move(owners.begun_by_framework, index, size, done)
        self.begin()

    def begin(self, done: float = 0) -> None:
        """Call on_epoch_start once for this epoch. `done` of the count is the present step."""
        if not (self._run.stopped or self._hooks.has_open_epoch):
            position = self._meter.position
            batch = max(0, math.floor(self._meter.count - done - position.start))
            self._hooks.begin_epoch(position.epoch, batch)

    def step_begins(self) -> None:
        """Follow an item that is about to be handed out."""
        self.end_full_epochs()
        self.write_waiting()
        self.begin()

    def step_is_counted(self, n: float) -> None:
        """Follow a step of `n`, which may both begin an epoch and end one."""
        meter = self._meter
        if n and self.has_run_out():  # That was before this step.
            self._end(lambda position, count: position.next_epoch(count - n))
        if n:
            self.write_waiting()
        self.begin(n)
        self._hooks.end_batch()
        if meter.position.owner is Owner.COUNT and meter.position.has_all_steps(meter.count):
            meter.metrics.placement.note_step()
            self.end_full_epochs()

    def end_full_epochs(self) -> None:
        """End the epochs that have had all their steps, unless a loop or a caller will do that."""
        meter, position = self._meter, self._meter.position
        if position.owner is not Owner.COUNT or position.past_full_epochs(meter.count) is position:
            return
        self._end(Position.past_full_epochs)
        is_by_count = position.state is not EpochState.OUT_OF_DATA
        if is_by_count and (meter.position.fraction(meter.count, meter.elapsed) or 1) < 1:
            self.begin()  # The hook must come before the epoch's first step.

    def end_body(self, is_complete: bool) -> None:
        """End the epoch for its loop or framework. One that lacks steps may be cut short."""
        meter = self._meter
        meter.sample()
        if is_complete or meter.position.has_all_steps(meter.count):
            meter.move(lambda position, _: position._replace(state=EpochState.OUT_OF_DATA))
            self._end(Position.next_epoch)
            self.write_waiting()
        else:
            self._end_cut_short()
        meter.note_end_of_body()
        self._run.frame_if_due()

    def end_last_epoch(self) -> None:
        """End the last epoch, even if it was cut short."""
        meter = self._meter
        meter.sample()
        if meter.position.past_full_epochs(meter.count) is not meter.position:
            self._end(Position.past_full_epochs)
        self._end_cut_short()

    def run_is_closed(self) -> None:
        """Write the line of the last epoch that has had its steps, however the run has ended."""
        meter, unconfirmed = self._meter, self._meter.metrics.placement.unconfirmed
        if self.has_run_out():
            self._end(Position.past_full_epochs)
        # No next epoch will show which of the values from before the first step were a baseline.
        # They stay on the last line, except the best's metric, which must not win by a baseline.
        for name in unconfirmed.keys() - {meter.best.name}:
            del unconfirmed[name]
        self.write_waiting()

    def _end(self, move: Callable[[Position, float], Position]) -> None:
        """End the current epoch, and any more that `move` passes."""
        meter, hooks = self._meter, self._hooks
        if self._is_ending:  # A hook has counted a step, or closed the bar.
            return
        self.write_waiting()
        before = meter.position.epoch
        try:
            self._is_ending = True
            hooks.end_epoch()
            jumped = range(before + 1, move(meter.position, meter.count).epoch)
            hooks.pass_over(jumped, lambda: self._run.stopped)
        finally:
            self._is_ending = False
            # The hooks came first, since they may validate. That belongs to the epoch.
            after = move(meter.position, meter.count)
            ended = self._describe(after.epoch, meter.count)
            meter.set_position(after)
            meter.metrics.end_epoch()
            self.waiting, meter.timing.epoch_began = ended, ended.at

    def end_abandoned_epoch(self) -> None:
        """End the epoch of an earlier loop, since another loop begins one."""
        position, count = self._meter.position, self._meter.count
        if position.state is EpochState.ABANDONED:
            self._meter.move(lambda position, _: position._replace(state=EpochState.OUT_OF_DATA))
        if self._meter.position.past_full_epochs(count) is not self._meter.position:
            self._end(Position.past_full_epochs)
            self.write_waiting()

    def _end_cut_short(self) -> None:
        if self._hooks.has_open_epoch:
            self._hooks.end_epoch()
            if (ended := self.awaiting_line()) and ended is not self.waiting:
                self.write_waiting()
                self._run.lines.epoch(ended)

    def write_waiting(self) -> None:
        """Write the line of the epoch that has ended, since values now belong to the next."""
        ended, self.waiting = self.waiting, None
        if ended:
            try:
                self._meter.metrics.drop_baselines(self.baselines())
                self._run.lines.epoch(ended)
            finally:
                self._meter.metrics.forget_ended_epoch()

    def has_run_out(self) -> bool:
        """Say whether a loop that was an epoch is over, and nothing has ended that epoch yet."""
        position = self._meter.position
        return position.owner is Owner.COUNT and position.state is EpochState.OUT_OF_DATA

    # The epoch that awaits its line, as the job and a saved state see it.

    def baselines(self) -> list[str]:
        """Return the names that came before any step, and that later steps have not repeated."""
        meter = self._meter
        is_known = meter.timing.moves > 1 and meter.position.has_epochs
        return list(meter.metrics.placement.unconfirmed) if is_known else []

    def awaiting_line(self) -> EndedEpoch | None:
        """After a `sample`, describe the epoch whose steps are over but which has no line yet."""
        meter, position, count = self._meter, self._meter.position, self._meter.step_in_hand()
        if position.has_all_steps(count):
            return self._describe(position.completed(count), count)
        # An epoch that was left early is over if the best's metric came after its last step.
        is_left = position.state is EpochState.ABANDONED or self._run.stopped
        is_over = (is_left and meter.best.given_at == (count, 0)) or (
            count > position.start and position.reached(count, meter.elapsed)
        )
        # A body that has left its batches, or counts none of a known number, may be at its end.
        if position.is_in_epochs_body and not (
            is_over or meter.counter.holders or self._run.stopped
        ):
            is_over = position.state is EpochState.ABANDONED or position.epoch_length is None
        if is_over and position.has_epochs:
            return self._describe(position.epoch + 1, count)
        return self.waiting

    def _describe(self, number: int, count: float) -> EndedEpoch:
        """Describe the epochs from the current one up to `number`, as if they ended now."""
        meter, position, now = self._meter, self._meter.position, self._meter.elapsed
        seconds = (now - meter.timing.epoch_began) / max(1, number - position.epoch)
        return EndedEpoch(number, count, position.fraction(count, now), seconds, now)

    def restore(self, waiting: EndedEpoch | None, last_pass: LastPass) -> None:
        """Go on from a state that has been loaded into the meter."""
        self.waiting, self.resume = waiting, Resume(last_pass)
        self._hooks.forget_epoch()

"""Where an epoch begins and ends.

`bar.epochs()` and the frameworks say so themselves. For other loops there are two rules:

1. If the run's length is in epochs, one pass over `bar.track` is one epoch.
2. Otherwise a known `epoch_length` ends an epoch at its last step.

Every epoch ends in `Epochs._end`, which calls on_epoch_end and starts new means. Its line follows
at once if a caller ended it. Under the two rules the line *waits* for the next step, since the job
may yet report its validation. `placement.py` sorts the values that come meanwhile.

An epoch that is cut short does not end, so that a resumed run can go on with it. It still gets a
line if the run's length cut it, or if it was validated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from .events import EndedEpoch
from .position import EpochState, Owner, Position, is_about_one_epoch
from .resume import LastPass, Resume

if TYPE_CHECKING:
    from .run import Run

_UNKNOWN_EPOCH = (
    "epochs() could not know which epoch the earlier run had reached, so its indexes began at 0; "
    'give the bar an epoch_length, or initial=(n, "epoch")'
)


class Epochs:
    """Moves one run from epoch to epoch."""

    def __init__(self, run: Run) -> None:
        self.waiting: EndedEpoch | None = None  # It has ended, and its line is not yet written.
        self.resume = Resume(LastPass())
        self._run, self._meter, self._hooks = run, run.meter, run.hooks
        self._is_ending = False
        self._validated_at: float | None = None  # The best's metric last came at this count.
        self._loop: object = None  # This stands for the latest loop over `epochs()`.

    # The loop of `ProgressBar.epochs`.

    def loop(self, bar: object, finish_epoch: bool) -> Iterator[int]:
        """Yield the index of each epoch, and end the epoch when the next is asked for.

        The generator holds `bar`, which keeps that open while the loop runs.
        """
        run, meter = self._run, self._meter
        run.settle_passes()
        self._loop = token = object()
        run.tell(self._take_for_loop, finish_epoch)
        must_finish = meter.position.has_body_to_finish(meter.count)
        index = meter.position.epoch
        try:
            while not run.stopped and (must_finish or not self._is_done()):
                must_finish = False
                if index != meter.position.epoch:  # The first pass has shown the epoch's length.
                    meter.warnings.add("epochs", _UNKNOWN_EPOCH)
                run.check_length()
                run.tell(self.begin)
                if not run.stopped:
                    yield index
                index += 1
                if not self._end_body_of_loop():
                    break
            meter.move(_released)
        except GeneratorExit:
            if token is self._loop and meter.position.owner is Owner.CALLER:
                meter.move(_given_up)
            raise
        finally:
            run.check_length()

    def _take_for_loop(self, finish_epoch: bool) -> None:
        meter, position = self._meter, self._meter.position
        if position.owner is Owner.PASS and meter.step_in_hand() == position.start:
            meter.move(_released)  # A pass has opened, but its items are for our epochs.
        elif position.owner is not Owner.COUNT:  # An earlier loop was left, but is still held.
            meter.move(_given_up)
        if not finish_epoch and (self.resume.last_pass.end == meter.count or meter.reached()):
            meter.move(_without_rest_of_body)
        self._write_waiting()
        self._leave_out(list(meter.metrics.placement.unconfirmed))
        meter.expect(None)
        if not self._run.stopped:
            self._end_what_was_left()
            meter.move(_taken, Owner.CALLER)

    def _is_done(self) -> bool:
        epochs = self._meter.position.whole_epochs
        return self._meter.reached() if epochs is None else self._meter.position.epoch >= epochs

    def _end_body_of_loop(self) -> bool:
        """End the epoch, and return whether another may follow."""
        run, meter = self._run, self._meter
        for open_pass in run.passes:
            open_pass.count_if_last()
        run.settle_passes()
        is_cut_short = meter.reached() or run.stopped
        position = meter.position
        # With its data used up, a run that is not measured in epochs would never end.
        expected_steps = position.state is EpochState.OUT_OF_DATA or position.unit == "iteration"
        was_empty = expected_steps and meter.count == position.start and position.unit != "epoch"
        run.tell(self.end_body, not is_cut_short)
        return not was_empty

    # What a pass reports. A finalizer may call the last two, so they call no hook.

    def before_pass(self, size: int | None, alone: bool) -> None:
        """End what is left of the epoch before, if a new pass of `size` items is an epoch."""
        self._write_waiting()
        if self._is_one_epoch(size, alone):
            if self._meter.position.has_all_steps(self._meter.count):
                self._meter.move(_without_rest_of_body)
            self._end_what_was_left()

    def pass_opens(self, size: int | None, skip_done: bool | None, alone: bool, anew: bool) -> int:
        """Return how many items the pass must discard. Unless it is `anew`, it had a break.

        `alone` says that no other pass is open.
        """
        meter = self._meter
        if self._run.stopped:
            return 0
        meter.sample()
        position = meter.position
        if self._is_one_epoch(size, alone):
            position = _taken(position, meter.count, Owner.PASS)
        elif position.owner is Owner.PASS:
            position = _released(position, meter.count)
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
        self._meter.metrics.placement.settled.clear()
        self._meter.move(_ran_out, items)

    def pass_is_left(self, *, was_used: bool) -> None:
        """Note that a pass has ended early. Unless it `was_used`, it leaves no trace."""
        self._meter.metrics.placement.settled.clear()
        self._meter.move(_pass_left, was_used)

    def _is_one_epoch(self, size: int | None, alone: bool) -> bool:
        """Apply the first rule. The count divides long or endless passes, and overlapping ones."""
        position = self._meter.position
        if position.owner is Owner.CALLER or not (position.unit == "epoch" or position.first_epoch):
            return False
        given = position.given_epoch_length
        fits = not given or (size is not None and is_about_one_epoch(size, given))
        return fits and (alone or not position.epoch_length)

    # What calls hooks and writes lines. `Run.tell` calls these, with the run's lock held.

    def framework_begins(self, index: int, size: float | None, done: float) -> None:
        """Begin a framework's epoch, `done` of whose iterations came before a resume."""
        self._write_waiting()
        self._meter.move(_begun_by_framework, index, size, done)
        self.begin()

    def begin(self, done: float = 0) -> None:
        """Call on_epoch_start once for this epoch. `done` of the count is the present step."""
        if not (self._run.stopped or self._hooks.has_open_epoch):
            position = self._meter.position
            batch = max(0, math.floor(self._meter.count - done - position.start))
            self._hooks.begin_epoch(position.epoch, batch)

    def step_begins(self) -> None:
        """Follow an item that is about to be handed out."""
        self.catch_up()
        self._write_waiting()
        self.begin()

    def step_is_counted(self, n: float) -> None:
        """Follow a step of `n`, which may both begin an epoch and end one."""
        meter = self._meter
        if n and self._has_run_out():  # That was before this step.
            self._end(lambda position, count: position.next_epoch(count - n))
        if n:
            self._write_waiting()
        self.begin(n)
        self._hooks.end_batch()
        if meter.position.owner is Owner.COUNT and meter.position.has_all_steps(meter.count):
            meter.metrics.placement.note_step()
            self.catch_up()

    def catch_up(self) -> None:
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
            self._write_waiting()
        else:
            self._end_cut_short()
        meter.note_end_of_body()
        self._run.frame_if_due()

    def run_ends_well(self) -> None:
        """End the last epoch, even if it was cut short."""
        meter = self._meter
        meter.sample()
        if meter.position.past_full_epochs(meter.count) is not meter.position:
            self._end(Position.past_full_epochs)
        self._end_cut_short()

    def run_is_closed(self) -> None:
        """Write the line of the last epoch that has had its steps, however the run has ended."""
        meter, unconfirmed = self._meter, self._meter.metrics.placement.unconfirmed
        if self._has_run_out():
            self._end(Position.past_full_epochs)
        # With no further epoch, a learning rate looks like a baseline. Only a best must be sure.
        for name in unconfirmed.keys() - {meter.best.name}:
            del unconfirmed[name]
        self._write_waiting()

    def _end(self, move: Callable[[Position, float], Position]) -> None:
        """End the current epoch, and any more that `move` passes."""
        meter, hooks = self._meter, self._hooks
        if self._is_ending:  # A hook has counted a step, or closed the bar.
            return
        self._write_waiting()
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
            self._validated_at = None

    def _end_what_was_left(self) -> None:
        """End the epoch of an earlier loop, since another loop begins one."""
        position, count = self._meter.position, self._meter.count
        if position.state is EpochState.LEFT:
            self._meter.move(lambda position, _: position._replace(state=EpochState.OUT_OF_DATA))
        if self._meter.position.past_full_epochs(count) is not self._meter.position:
            self._end(Position.past_full_epochs)
            self._write_waiting()

    def _end_cut_short(self) -> None:
        if self._hooks.has_open_epoch:
            self._hooks.end_epoch()
            if (ended := self.at_hand()) and ended is not self.waiting:
                self._write_waiting()
                self._run.lines.epoch(ended)

    def _write_waiting(self) -> None:
        ended, self.waiting = self.waiting, None
        if ended:
            try:
                self._leave_out(self.baselines())
                self._run.lines.epoch(ended)
            finally:
                self._meter.metrics.forget_ended_epoch()

    def _has_run_out(self) -> bool:
        """Say whether a loop that was an epoch is over, and nothing has ended that epoch yet."""
        position = self._meter.position
        return position.owner is Owner.COUNT and position.state is EpochState.OUT_OF_DATA

    # Values, and the epoch that they belong to.

    def place(self, names: Collection[str], *, are_the_first: bool) -> None:
        """Prepare the metrics for values of these `names`, which the job is about to give."""
        meter, placement = self._meter, self._meter.metrics.placement
        meter.sample()
        # Until there are metrics or callbacks, epochs may fly by unseen.
        may_be_behind = are_the_first and not self._run.has_callbacks
        if may_be_behind or self._has_run_out():
            self._run.tell(self.catch_up)
        if may_be_behind and meter.count != meter.position.start:
            self._run.tell(self._write_waiting)
        meter.counter.interrupt()
        is_in_step = bool(meter.counter.holders) or meter.position.owner is not Owner.COUNT
        has_stepped = is_in_step or meter.timing.moves > 0
        for name in names:
            if has_stepped and placement.was_a_baseline(name) and meter.position.has_epochs:
                meter.metrics.leave_out_of_epoch([name])
            is_of_next = placement.between_epochs(name) if self.waiting else True
            if not has_stepped and is_of_next:
                placement.before_any_step(name, is_in_epoch=meter.metrics.is_in_epoch(name))
            elif not self.waiting:
                placement.among_steps(name)
        if meter.best.name in names and not (self.waiting or meter.counter.in_hand()):
            self._validated_at = meter.count

    def baselines(self) -> list[str]:
        """Return the names that came before any step, and that later steps have not repeated."""
        meter = self._meter
        is_known = meter.timing.moves > 1 and meter.position.has_epochs
        return list(meter.metrics.placement.unconfirmed) if is_known else []

    def _leave_out(self, baselines: list[str]) -> None:
        self._meter.metrics.leave_out_of_epoch(baselines)
        for name in baselines:
            self._meter.metrics.placement.unconfirmed.pop(name, None)

    def at_hand(self) -> EndedEpoch | None:
        """After a `sample`, describe the epoch whose steps are over but which has no line yet."""
        meter, position, count = self._meter, self._meter.position, self._meter.step_in_hand()
        if position.has_all_steps(count):
            return self._describe(position.completed(count), count)
        is_left = position.state is EpochState.LEFT or self._run.stopped
        is_over = (is_left and self._validated_at == count) or (
            count > position.start and position.reached(count, meter.elapsed)
        )
        # A body that has left its batches, or counts none of a known number, may be at its end.
        if position.is_in_loop and not (is_over or meter.counter.holders or self._run.stopped):
            is_over = position.state is EpochState.LEFT or position.epoch_length is None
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


# The changes of owner and state. Each takes a position and the count, and returns a position.


def _taken(position: Position, count: float, owner: Owner) -> Position:
    was_a_warm_up = not (position.has_epochs or position.resumed_at)
    start = count if was_a_warm_up else position.start
    return position._replace(owner=owner, has_had_an_owner=True, start=start, inferred=None)


def _released(position: Position, count: float) -> Position:
    return position._replace(owner=Owner.COUNT)


def _given_up(position: Position, count: float) -> Position:
    """Take the epoch back from a loop that was left early."""
    if position.has_body_to_finish(count):
        return _released(position, count)
    state = EpochState.OUT_OF_DATA if position.has_all_steps(count) else EpochState.LEFT
    return position._replace(owner=Owner.COUNT, state=state)


def _without_rest_of_body(position: Position, count: float) -> Position:
    if not position.has_body_to_finish(count):
        return position
    is_full = position.has_all_steps(count)
    return position._replace(state=EpochState.OUT_OF_DATA if is_full else EpochState.RUNNING)


def _ran_out(position: Position, count: float, items: int) -> Position:
    if position.owner is Owner.COUNT:
        return position
    if position.owner is Owner.PASS:
        position = _released(position, count)
        if items and count == position.start and position.reached(count, 0):
            return position  # The run was over, and the pass has only discarded its items.
    return position.measured(count)._replace(state=EpochState.OUT_OF_DATA)


def _pass_left(position: Position, count: float, was_used: bool) -> Position:
    if position.owner is Owner.PASS:
        return _given_up(position, count) if was_used else _released(position, count)
    is_in_body = position.owner is Owner.CALLER and was_used
    return position._replace(state=EpochState.LEFT) if is_in_body else position


def _begun_by_framework(
    position: Position, count: float, index: int, size: float | None, done: float
) -> Position:
    return position._replace(
        follows_a_framework=True,
        has_had_an_owner=True,
        owner=Owner.CALLER,
        state=EpochState.RUNNING,
        epoch=index,
        start=max(0, count - done),
        resumed_at=count if done else 0,
    ).sized_by_a_framework(count, size)

"""How an epoch passes between its owners as loops begin and end.

The owner is what will end the epoch. Each change takes a position and the count, and returns the
next position. None of them ends an epoch, so a finalizer may make one.
"""

from __future__ import annotations

from .position import EpochState, Owner, Position, is_about_one_epoch


def is_one_epoch(position: Position, size: int | None, alone: bool) -> bool:
    """Say whether a pass owns its epoch. The count divides endless or overlapping passes."""
    if position.owner is Owner.CALLER or not (position.unit == "epoch" or position.first_epoch):
        return False
    given = position.given_epoch_length
    fits = not given or (size is not None and is_about_one_epoch(size, given))
    return fits and (alone or not position.epoch_length)


def taken(position: Position, count: float, owner: Owner) -> Position:
    """Give the epoch to a loop. Steps from before there were epochs belong to none."""
    was_a_warm_up = not (position.has_epochs or position.resumed_at)
    start = count if was_a_warm_up else position.start
    return position._replace(owner=owner, has_had_an_owner=True, start=start, inferred=None)


def released(position: Position, count: float) -> Position:
    """Leave the epoch to the count, between two loops."""
    return position._replace(owner=Owner.COUNT)


def given_up(position: Position, count: float) -> Position:
    """Take the epoch back from a loop that was left early."""
    if position.has_body_to_finish(count):
        return released(position, count)
    state = EpochState.OUT_OF_DATA if position.has_all_steps(count) else EpochState.ABANDONED
    return position._replace(owner=Owner.COUNT, state=state)


def without_rest_of_body(position: Position, count: float) -> Position:
    """Give up on the rest of the body in which a loaded state was saved."""
    if not position.has_body_to_finish(count):
        return position
    is_full = position.has_all_steps(count)
    return position._replace(state=EpochState.OUT_OF_DATA if is_full else EpochState.RUNNING)


def ran_out(position: Position, count: float, items: int) -> Position:
    """Note that a pass has had all its items. If it owned the epoch, `Epochs` ends that later."""
    if position.owner is Owner.COUNT:
        return position
    if position.owner is Owner.PASS:
        position = released(position, count)
        if items and count == position.start and position.reached(count, 0):
            return position  # The run was over, and the pass has only discarded its items.
    return position.measured(count)._replace(state=EpochState.OUT_OF_DATA)


def pass_left(position: Position, count: float, was_used: bool) -> Position:
    """Note that a pass was left early. One that never took an item leaves no trace."""
    if position.owner is Owner.PASS:
        return given_up(position, count) if was_used else released(position, count)
    is_in_body = position.owner is Owner.CALLER and was_used
    return position._replace(state=EpochState.ABANDONED) if is_in_body else position


def begun_by_framework(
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

"""The loop of `ProgressBar.epochs`, which owns each epoch until the loop's body is through."""

from __future__ import annotations

from collections.abc import Iterator

from .._model.meter import Meter
from .._model.position import EpochState, Owner, Position
from .run import Run

_UNKNOWN_EPOCH = (
    "epochs() could not know which epoch the earlier run had reached, so its indexes began at 0; "
    "give the bar an epoch_length"
)


def epochs(run: Run) -> Iterator[int]:
    """Yield the index of each epoch, and end the epoch when the next is asked for."""
    meter = run.meter
    run.settle_passes()
    if meter.position.owner is Owner.PASS and meter.step_in_hand() == meter.position.start:
        meter.move(Position.released)  # A pass has opened, but its items are for our epochs.
    elif meter.position.owner is not Owner.COUNT:  # An earlier loop was left, but is still held.
        meter.move(Position.given_up)
    meter.expect(None)
    if not run.stopped:
        meter.move(Position.taken, Owner.LOOP)
    run.dispatch_epoch_events(final=True)
    offset = 0
    try:
        while not run.stopped and not _is_done(meter):
            ended, lacked_its_epoch = meter.position.epochs_ended, meter.position.lacks_its_epoch
            run.check_length()
            run.begin_epoch()
            if not run.stopped:
                yield meter.position.epoch - offset
            if not _end_epoch(run):
                break
            if lacked_its_epoch and (offset := max(0, meter.position.epoch - 1)):
                # The first pass has shown the count to lie in a later epoch than the one that
                # we yielded. The indexes stay consecutive all the same.
                meter.warnings.add("epochs", _UNKNOWN_EPOCH)
    except GeneratorExit:
        if meter.position.epochs_ended == ended:  # Otherwise a later loop has the epoch by now.
            meter.move(Position.given_up)
        run.check_length()
        raise
    meter.move(Position.released)
    run.check_length()


def _is_done(meter: Meter) -> bool:
    """Whole epochs are done when they have ended, even if the last outruns its length."""
    length = meter.position.given
    if length and length[1] == "epoch" and length[0] % 1 == 0:
        return meter.position.epoch >= length[0]
    return meter.reached()


def _end_epoch(run: Run) -> bool:
    """End the epoch, and return whether another may follow."""
    for open_pass in run.passes:
        open_pass.count_if_last()
    run.settle_passes()
    cut_short = run.meter.reached() or run.stopped
    position = run.meter.position
    # With its data used up, a run that is not measured in epochs would never end.
    was_empty = run.meter.count == position.start and position.unit != "epoch"
    was_empty = was_empty and (
        position.state is EpochState.OUT_OF_DATA or position.unit == "iteration"
    )
    run.end_epoch(complete=not cut_short)
    return not was_empty

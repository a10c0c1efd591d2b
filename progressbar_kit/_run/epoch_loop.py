"""The loop of `ProgressBar.epochs`. It decides whether another epoch follows."""

from __future__ import annotations

from collections.abc import Iterator

from .._model.meter import Meter
from .._model.position import EpochState
from .run import Run

_UNKNOWN_EPOCH = (
    "epochs() could not know which epoch the earlier run had reached, so its indexes began at 0; "
    "give the bar an epoch_length"
)


def epochs(run: Run) -> Iterator[int]:
    """Yield the index of each epoch, and end the epoch when the next is asked for."""
    meter = run.meter
    run.settle_passes()
    token, offset = run.epochs.loop_begins(), 0
    run.tell(run.epochs.next_begins)
    try:
        while not run.stopped and not _is_done(meter):
            lacked_its_epoch = meter.position.lacks_its_epoch
            run.check_length()
            run.tell(run.epochs.begin)
            if not run.stopped:
                yield meter.position.epoch - offset
            if not _end_body(run):
                break
            if lacked_its_epoch and (offset := max(0, meter.position.epoch - 1)):
                # The first pass has shown the count to lie in a later epoch than the one that
                # we yielded. The indexes stay consecutive all the same.
                meter.warnings.add("epochs", _UNKNOWN_EPOCH)
    except GeneratorExit:
        run.epochs.loop_is_left(token)
        run.check_length()
        raise
    run.epochs.loop_ends()
    run.check_length()


def _is_done(meter: Meter) -> bool:
    epochs = meter.position.whole_epochs
    return meter.reached() if epochs is None else meter.position.epoch >= epochs


def _end_body(run: Run) -> bool:
    """End the epoch, and return whether another may follow."""
    for open_pass in run.passes:
        open_pass.count_if_last()
    run.settle_passes()
    cut_short = run.meter.reached() or run.stopped
    position = run.meter.position
    # With its data used up, a run that is not measured in epochs would never end.
    expected_steps = position.state is EpochState.OUT_OF_DATA or position.unit == "iteration"
    was_empty = expected_steps and run.meter.count == position.start and position.unit != "epoch"
    run.end_body(complete=not cut_short)
    return not was_empty

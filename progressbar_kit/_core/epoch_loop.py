"""The loop of `ProgressBar.epochs`. It decides whether another epoch follows."""

from __future__ import annotations

from collections.abc import Iterator

from .._display.display import DISPLAY
from .._display.environment import is_first_rank
from .meter import Meter
from .position import EpochState
from .run import Run

_UNKNOWN_EPOCH = (
    "epochs() could not know which epoch the earlier run had reached, so its indexes began at 0; "
    "give the bar an epoch_length"
)
_SKIPPED_BODY = (
    "the state was saved in the last batch of epoch {}, so the rest of that epoch's body, such as "
    "validation, is skipped; use bar.epochs(finish_epoch=True) to run it, or finish_epoch=False "
    "to skip it without this warning"
)


def epochs(bar: object, run: Run, finish_epoch: bool | None) -> Iterator[int]:
    """Yield the index of each epoch, and end the epoch when the next is asked for.

    The generator holds `bar`, which keeps that open while the loop runs.
    """
    meter = run.meter
    run.settle_passes()
    must_finish = bool(finish_epoch) and run.epochs.resume_rest_of_body()
    token, offset = run.epochs.loop_begins(), 0
    run.tell(run.epochs.next_begins)
    if not finish_epoch and (saved_in := run.epochs.skip_rest_of_body()) is not None:
        # An epoch that is not full goes on by itself, unless the run's length ends in it.
        is_skipped = saved_in != meter.position.epoch or _is_done(meter)
        if is_skipped and finish_epoch is None and is_first_rank():
            DISPLAY.warn(_SKIPPED_BODY.format(saved_in + 1))
    try:
        while not run.stopped and (must_finish or not _is_done(meter)):
            must_finish = False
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

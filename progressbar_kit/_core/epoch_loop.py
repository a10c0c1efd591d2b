"""The loop of `ProgressBar.epochs`. It owns each epoch, and decides whether another follows."""

from __future__ import annotations

from collections.abc import Iterator

from . import owners
from .meter import Meter
from .position import EpochState, Owner
from .run import Run

_UNKNOWN_EPOCH = (
    "epochs() could not know which epoch the earlier run had reached, so its indexes began at 0; "
    'give the bar an epoch_length, or initial=(n, "epoch")'
)


def epochs(bar: object, run: Run, finish_epoch: bool) -> Iterator[int]:
    """Yield the index of each epoch, and end the epoch when the next is asked for.

    The generator holds `bar`, which keeps that open while the loop runs.
    """
    meter = run.meter
    run.settle_passes()
    run.epochs.latest_loop = token = object()
    run.call_if_running(_take_epoch, run, finish_epoch)
    must_finish = meter.position.has_body_to_finish(meter.count)
    index = meter.position.epoch
    try:
        while not run.stopped and (must_finish or not _is_done(meter)):
            must_finish = False
            if index != meter.position.epoch:  # The first pass has shown the epoch's length.
                meter.warnings.add("epochs", _UNKNOWN_EPOCH)
            run.check_length()
            run.call_if_running(run.epochs.begin)
            if not run.stopped:
                yield index
            index += 1
            if not _end_body(run):
                break
        meter.move(owners.released)
    except GeneratorExit:
        if token is run.epochs.latest_loop and meter.position.owner is Owner.CALLER:
            meter.move(owners.given_up)
        raise
    finally:
        run.check_length()


def _take_epoch(run: Run, finish_epoch: bool) -> None:
    meter, position = run.meter, run.meter.position
    if position.owner is Owner.PASS and meter.step_in_hand() == position.start:
        meter.move(owners.released)  # A pass has opened, but its items are for our epochs.
    elif position.owner is not Owner.COUNT:  # An earlier loop was left, but is still held.
        meter.move(owners.given_up)
    if not finish_epoch and (run.epochs.resume.last_pass.end == meter.count or meter.reached()):
        meter.move(owners.without_rest_of_body)
    run.epochs.write_waiting()
    meter.metrics.drop_baselines(list(meter.metrics.placement.unconfirmed))
    meter.expect(None)
    if not run.stopped:
        run.epochs.end_abandoned_epoch()
        meter.move(owners.taken, Owner.CALLER)


def _is_done(meter: Meter) -> bool:
    epochs = meter.position.whole_epochs
    return meter.reached() if epochs is None else meter.position.epoch >= epochs


def _end_body(run: Run) -> bool:
    """End the epoch, and return whether another may follow."""
    meter = run.meter
    for open_pass in run.passes:
        open_pass.count_if_last()
    run.settle_passes()
    is_cut_short = meter.reached() or run.stopped
    position = meter.position
    # With its data used up, a run that is not measured in epochs would never end.
    expected_steps = position.state is EpochState.OUT_OF_DATA or position.unit == "iteration"
    was_empty = expected_steps and meter.count == position.start and position.unit != "epoch"
    run.call_if_running(run.epochs.end_body, not is_cut_short)
    return not was_empty

"""What `report`, `average`, `tally` and `log` do. Under torch.compile they do nothing.

Each checks all of its values before it keeps any, so that a wrong call changes nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._util import checks
from . import scalars
from .position import Owner
from .run import Run


def report(run: Run, values: object, keywords: dict[str, Any]) -> Collection[str]:
    """Keep the latest values, and return the names that they are kept under."""
    if scalars.is_being_compiled():
        return ()
    metrics = run.meter.metrics
    given = keywords if values is None else checks.named(values, keywords)
    if not given.keys() <= metrics.placement.settled:
        given = _admit(run, given)
    for name in given:
        metrics.set(name, given[name])
    if (best := run.meter.best).name in given:
        best.given_at = run.meter.counter.moment()
    if metrics.needs_reading:
        run.lines.read_devices()
    if ranks := run.lines.ranks:
        ranks.note_reported(given)
    return given


def average(run: Run, values: object, keywords: dict[str, Any], weight: object) -> None:
    """Add the values to their means."""
    if scalars.is_being_compiled():
        return
    metrics = run.meter.metrics
    given = keywords if values is None else checks.named(values, keywords)
    if type(weight) is not int or not 0 <= weight <= 1_000_000_000:
        weight = scalars.amount("weight", weight)
    for name in given:
        if type(given[name]) is not float:
            given[name] = scalars.summand(name, given[name])
    if not given.keys() <= metrics.placement.settled:
        given = _admit(run, given)
    for name in given:
        metrics.add(name, given[name], weight)
    if (best := run.meter.best).name in given:
        best.given_at = run.meter.counter.moment()
    if metrics.needs_reading:
        run.lines.read_devices()
    if ranks := run.lines.ranks:
        ranks.note_sums()


def tally(run: Run, values: object, keywords: dict[str, Any]) -> None:
    """Add the amounts to their totals."""
    if scalars.is_being_compiled():
        return
    given = checks.named(values, keywords)
    amounts = {name: scalars.amount(name, value) for name, value in given.items()}
    _start(run)
    for name, amount in amounts.items():
        run.meter.tallies.add(name, amount)
    run.lines.read_devices()
    if ranks := run.lines.ranks:
        ranks.note_sums()


def log(run: Run, values: object, keywords: dict[str, Any]) -> None:
    """Keep the values, and leave a line with them."""
    if not scalars.is_being_compiled():
        metrics = run.meter.metrics
        means = metrics.running_means() if run.meter.position.has_epochs else {}
        names = list(report(run, values, keywords))
        run.start()
        run.lines.log(names)
        metrics.go_on_with(means)  # A step's loss on this line must not end the epoch's mean loss.


def _admit(run: Run, values: dict[str, Any]) -> dict[str, Any]:
    """Return the values that there is room for, under the names that they will be kept by."""
    _start(run)
    metrics, are_the_first = run.meter.metrics, not run.meter.metrics
    admitted = {metrics.admit(name): value for name, value in values.items()}
    kept = {name: value for name, value in admitted.items() if name is not None}
    _catch_up(run, are_the_first)
    for name in kept:
        _place(run, name)
    return kept


def _catch_up(run: Run, are_the_first: bool) -> None:
    """End any epoch that is over unnoticed, before a value comes."""
    meter = run.meter
    meter.sample()
    # Until there are metrics or callbacks, epochs may fly by unseen.
    may_be_behind = are_the_first and not run.has_callbacks
    if may_be_behind or run.epochs.has_run_out():
        run.call_if_running(run.epochs.end_full_epochs)
    if may_be_behind and meter.count != meter.position.start:
        run.call_if_running(run.epochs.write_waiting)
    meter.counter.interrupt()


def _place(run: Run, name: str) -> None:
    """Tell `Placement` when this value comes, so that it goes to the right epoch."""
    meter, placement = run.meter, run.meter.metrics.placement
    is_in_a_loop = bool(meter.counter.holders) or meter.position.owner is not Owner.COUNT
    has_stepped = is_in_a_loop or meter.timing.moves > 0
    if has_stepped and placement.was_a_baseline(name) and meter.position.has_epochs:
        meter.metrics.leave_out_of_epoch([name])
    is_of_current_epoch = placement.between_epochs(name) if run.epochs.waiting else True
    if not has_stepped and is_of_current_epoch:
        placement.before_any_step(name, is_in_epoch=meter.metrics.is_in_epoch(name))
    elif not run.epochs.waiting:
        placement.among_steps(name)


def _start(run: Run) -> None:
    if not run.is_unused:  # A bar of `track` waits for its loop, which may never come.
        run.start()

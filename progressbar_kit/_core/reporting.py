"""What `report`, `average`, `tally` and `log` do. Under torch.compile they do nothing.

Each checks all of its values before it keeps any, so that a wrong call changes nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._util import checks
from . import scalars
from .run import Phase, Run

_NEW = Phase.NEW  # Looking up a member of an Enum is slow, and every call needs this one.


def report(
    run: Run, values: object, keywords: dict[str, Any], start: bool = True
) -> Collection[str]:
    """Keep the latest values, and return the names that they are kept under."""
    if scalars.is_being_compiled():
        return ()
    metrics = run.meter.metrics
    given = keywords if values is None else checks.named(values, keywords)
    if run.phase is _NEW or not metrics.knows(given):
        given = _admit(run, given, start)
    for name in given:
        metrics.set(name, given[name])
    if metrics.needs_reading:
        run.lines.read_devices()
    return given


def average(
    run: Run, values: object, keywords: dict[str, Any], weight: object, start: bool = True
) -> None:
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
    if run.phase is _NEW or not metrics.knows(given):
        given = _admit(run, given, start)
    for name in given:
        metrics.add(name, given[name], weight)
    if metrics.needs_reading:
        run.lines.read_devices()


def tally(run: Run, values: object, keywords: dict[str, Any]) -> None:
    """Add the amounts to their totals."""
    if scalars.is_being_compiled():
        return
    given = checks.named(values, keywords)
    amounts = {name: scalars.amount(name, value) for name, value in given.items()}
    run.start()
    for name, amount in amounts.items():
        run.meter.tallies.add(name, amount)
    run.lines.read_devices()


def log(run: Run, values: object, keywords: dict[str, Any]) -> None:
    """Keep the values, and leave a line with them."""
    if not scalars.is_being_compiled():
        run.lines.log(list(report(run, values, keywords)))


def _admit(run: Run, values: dict[str, Any], start: bool) -> dict[str, Any]:
    """Return the values that there is room for, under the names that they will be kept by."""
    meter, metrics = run.meter, run.meter.metrics
    if start:
        run.start()
    meter.sample()
    if not metrics and not run.has_callbacks:  # Until now, epochs could fly by unseen.
        run.tell(run.epochs.catch_up)
        if meter.count != meter.position.start:  # The last epoch ended some steps ago.
            run.tell(run.epochs.next_begins)
        meter.counter.interrupt()
    # A pass tells us when its next step begins, so its values always count as following a step.
    steps = 1 if run.passes else meter.timing.moves
    admitted = ((metrics.admit(name, steps), value) for name, value in values.items())
    return {name: value for name, value in admitted if name is not None}

"""What `report`, `average`, `tally` and `log` do. Under torch.compile they do nothing.

Each checks all of its values before it keeps any, so that a wrong call changes nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._util import checks
from . import scalars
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
        names = list(report(run, values, keywords))
        run.start()
        run.lines.log(names)


def _admit(run: Run, values: dict[str, Any]) -> dict[str, Any]:
    """Return the values that there is room for, under the names that they will be kept by."""
    _start(run)
    metrics, are_the_first = run.meter.metrics, not run.meter.metrics
    admitted = {metrics.admit(name): value for name, value in values.items()}
    kept = {name: value for name, value in admitted.items() if name is not None}
    run.epochs.place(kept, are_the_first=are_the_first)
    return kept


def _start(run: Run) -> None:
    if not run.is_unused:  # A bar of `track` waits for its loop, which may never come.
        run.start()

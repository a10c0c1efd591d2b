"""The slow paths of `report`, `average`, `tally` and `log`. Under torch.compile they do nothing."""

from __future__ import annotations

from typing import Any

from .. import _checks as checks
from .._model import scalars
from .run import Phase, Run


def report(run: Run, values: object, keywords: dict[str, Any], *, start: bool = True) -> list[str]:
    """Returns the names that were taken."""
    if scalars.is_being_compiled():
        return []
    admitted = _admit(run, checks.named(values, keywords), start)
    for name, value in admitted.items():
        run.meter.values.metrics.set(name, value)
    run.announcer.read_devices()
    return list(admitted)


def average(
    run: Run, values: object, keywords: dict[str, Any], weight: object, *, start: bool = True
) -> None:
    if scalars.is_being_compiled():
        return
    weight = scalars.summand("weight", weight, amount=True)
    numbers = {k: scalars.summand(k, v) for k, v in checks.named(values, keywords).items()}
    for name, value in _admit(run, numbers, start).items():
        run.meter.values.metrics.add(name, value, weight)
    run.announcer.read_devices()


def tally(run: Run, values: object, keywords: dict[str, Any]) -> None:
    if scalars.is_being_compiled():
        return
    given = checks.named(values, keywords)
    amounts = {name: scalars.summand(name, value, amount=True) for name, value in given.items()}
    run.start()
    for name, amount in amounts.items():
        run.meter.values.tallies.add(name, amount)
    run.announcer.read_devices()


def log(run: Run, values: object, keywords: dict[str, Any]) -> None:
    if not scalars.is_being_compiled():
        run.announcer.log(report(run, values, keywords))


def _admit(run: Run, values: dict[str, Any], start: bool) -> dict[str, Any]:
    meter, metrics = run.meter, run.meter.values.metrics
    if metrics.knows(values):
        if start and run.phase is Phase.NEW:
            run.start()
        return values
    if start:
        run.start()
    meter.sample()
    if not metrics and not run.has_callbacks:  # Until now, epochs could fly by unseen.
        ended = meter.position.ended
        run.dispatch_epoch_events()
        if meter.position.ended != ended and meter.count != meter.position.start:
            run.dispatch_epoch_events(True)  # That epoch ended some steps ago.
        meter.counter.interrupt()
    # A pass says itself when its next step begins, so what comes before that is the last one's.
    steps = 1 if run.passes else meter.timing.moves
    admitted = ((metrics.admit(name, steps), value) for name, value in values.items())
    return {name: value for name, value in admitted if name is not None}

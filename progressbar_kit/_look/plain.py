"""The lines of a plain log. Scripts read them, so a new field goes at the end of its line."""

from __future__ import annotations

from .._core.events import Event, Kind, Outcome
from .._util import formatting
from .._util.formatting import clean
from . import phrases
from .styled import Piece, join


def line(event: Event) -> str:
    """Word an event as a line that stands alone, in a log or above the block of `Renderer`."""
    snapshot, heading = event.snapshot, phrases.heading(event.snapshot)
    if event.outcome:
        word = Piece(event.outcome.value.capitalize(), phrases.OUTCOME_COLOURS[event.outcome])
        return join([Piece(heading), word, Piece(" | ".join(filter(None, _ending(event))))])
    if event.kind is Kind.FRAME:
        fields = _progress(event)
    elif event.kind is Kind.NOTICE:
        fields = [clean(event.text or "")]
    else:
        fields = _epoch_or_log(event)
    # The stamp keeps one form all through a log, for those who parse it.
    return f"[{formatting.hours(snapshot.elapsed)}] {heading}" + " | ".join(filter(None, fields))


def _progress(event: Event) -> list[str]:
    snapshot = event.snapshot
    return [
        f"{formatting.percent(snapshot.fraction):>7}" if snapshot.training_length else "",
        " ".join(phrases.status(snapshot)),
        phrases.pace(snapshot),
        ", ".join(filter(None, (phrases.eta(snapshot), phrases.ends(snapshot)))),
        *phrases.troubles(snapshot),
        _epoch_took(*event.epoch_took) if event.epoch_took else "",
        " ".join(phrases.metrics(snapshot)),
        *phrases.tallies(snapshot),
        *phrases.stages(snapshot),
        *phrases.about_values(snapshot),
        phrases.started(*event.started) if event.started else "",
        *phrases.pauses(snapshot),
        phrases.own_metrics(snapshot),
    ]


def _epoch_or_log(event: Event) -> list[str]:
    snapshot = event.snapshot
    if event.kind is Kind.EPOCH:
        when = _epoch_took(*event.epoch_took) if event.epoch_took else ""
    else:
        when = " ".join(phrases.counts(snapshot))
    names = event.logged if event.kind is Kind.LOG else None
    fields = [when, " ".join(phrases.metrics(snapshot, names)), phrases.ranks(snapshot)]
    return [*fields, "best" if event.is_best else "", phrases.own_metrics(snapshot, names)]


def _ending(event: Event) -> list[str]:
    """Return the fields of the closing line, from after its first word."""
    snapshot = event.snapshot
    at = phrases.after_outcome(event.text, event.outcome is Outcome.FINISHED)
    took = f"in {formatting.duration(snapshot.elapsed)} ({phrases.pace(snapshot)})"
    fields = [" ".join([at, *phrases.counts(snapshot), took, *phrases.metrics(snapshot)])]
    fields += phrases.tallies(snapshot) + phrases.stages(snapshot)
    fields += phrases.best(snapshot), phrases.ranks(snapshot)
    for name, mean in snapshot.means.items():  # An exact mean is given if it reads differently.
        if formatting.metric(mean) != formatting.metric(snapshot.metrics.get(name)):
            fields.append(f"mean {clean(name)}={formatting.metric(mean)}")
    return [*fields, phrases.own_metrics(snapshot)]


def _epoch_took(epoch: int, seconds: float) -> str:
    took = f"{seconds:.2g}s" if seconds < 9.95 else formatting.duration(seconds)
    return f"epoch {epoch} took {took}"

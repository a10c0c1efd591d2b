"""The lines of a plain log. Scripts read them, so a new field goes at the end of its line."""

from __future__ import annotations

from .._core.events import Event, Kind, Outcome
from .._util import formatting
from .._util.formatting import clean
from . import phrases
from .styled import Piece, join


def line(event: Event) -> str:
    """Word an event as a line that stands alone, in a log or above the block of `Renderer`."""
    snapshot = event.snapshot
    label = f"{clean(snapshot.label)}: " if snapshot.label else ""
    if event.outcome:
        word, colour = event.outcome.value.capitalize(), phrases.OUTCOME_COLOURS[event.outcome]
        return join([Piece(label), Piece(word, colour), Piece(_how_it_ended(event))])
    took = phrases.epoch_took(*event.epoch_took) if event.epoch_took else ""
    if event.kind is Kind.FRAME:
        fields = [
            f"{formatting.percent(snapshot.fraction):>7}" if snapshot.training_length else "",
            " ".join(phrases.status(snapshot)),
            phrases.pace(snapshot),
            ", ".join(filter(None, (phrases.eta(snapshot), phrases.ends(snapshot)))),
            *phrases.troubles(snapshot),
            took,
            " ".join(phrases.metrics(snapshot)),
            *phrases.tallies(snapshot),
            *phrases.stages(snapshot),
            *phrases.about_values(snapshot),
            phrases.started(*event.started) if event.started else "",
            *phrases.paused(snapshot),
        ]
    elif event.kind is Kind.EPOCH:
        fields = [took, " ".join(phrases.metrics(snapshot))]
    elif event.kind is Kind.LOG:
        done = " ".join(phrases.counts(snapshot))
        fields = [done, " ".join(phrases.metrics(snapshot, event.logged))]
    else:
        fields = [clean(event.text or "")]
    if event.kind in (Kind.EPOCH, Kind.LOG):
        fields += [phrases.ranks(snapshot), "best" if event.is_best else ""]
    # The stamp keeps one form all through a log, for those who parse it.
    return f"[{formatting.hours(snapshot.elapsed)}] {label}" + " | ".join(filter(None, fields))


def _how_it_ended(event: Event) -> str:
    snapshot, why = event.snapshot, event.text
    words = [
        f" ({clean(why)}) at" if why else "" if event.outcome is Outcome.FINISHED else " at",
        *phrases.counts(snapshot),
        f"in {formatting.duration(snapshot.elapsed)}",
        f"({phrases.pace(snapshot)})",
        *phrases.metrics(snapshot),
    ]
    fields = [" ".join(words), *phrases.tallies(snapshot), *phrases.stages(snapshot)]
    fields += [phrases.best(snapshot), phrases.ranks(snapshot), *phrases.exact_means(snapshot)]
    return " | ".join(filter(None, fields))

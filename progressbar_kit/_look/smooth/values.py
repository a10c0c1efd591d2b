"""Chooses the values that a running bar shows: its metrics, tallies, best value and stages."""

from __future__ import annotations

from . import fields, rows
from .fields import Bar, Field
from .grid import TRAIN, folded_place


def extras(bar: Bar, width: int) -> dict[str, list[Field]]:
    """Return the fields of ``"metrics"`` and ``"stages"``, as far as the options ask for them."""
    found = {"metrics": metrics(bar, None, width) + fields.best(bar.snapshot)}
    found["stages"] = fields.stages(bar.snapshot)
    return {name: found[name] for name in bar.options.fields or found if name in found}


def metrics(bar: Bar, inner: Bar | None, width: int) -> list[Field]:
    """Return the metrics and tallies of a bar, and the values of one that is nested in it.

    They keep their order. The metrics that the steps change decide how many rows of `width` columns
    there are, and the other metrics only fill those rows up. While a nested bar validates, its
    values and the validation metrics have the first claim to the rows.
    """
    snapshot, room = bar.snapshot, bar.room
    names = fields.chosen_metrics(bar.options.metrics, snapshot.metrics)
    shown = {name: fields.metric(snapshot, name) for name in names}
    nested = [each for group in extras(inner, width).values() for each in group] if inner else []
    everything = [*shown.values(), *fields.tallies(snapshot), *nested]
    everything = fields.ranks(snapshot) + everything if everything else []

    # In the middle of an epoch, only its label tells validation from the loop that trains.
    is_validating = inner is not None and any(w in inner.label.lower() for w in ("val", "test"))
    is_validating |= snapshot.iteration > 0 and snapshot.epoch_fraction in (0, 1)
    changed = [name for name in shown if name not in bar.unchanged]
    scores = [name for name in changed if is_validating and folded_place(name).split != TRAIN]
    if not (is_validating and room.metrics):
        room.metrics = {*changed} - {*scores}
    optional = {shown[name] for name in shown.keys() - room.metrics}
    first = nested + [shown[name] for name in scores] if inner and is_validating else []
    if not (optional or first):
        return everything

    steady = [each for each in everything if each not in optional and each not in first]
    height = max(1, len(rows.flow(steady, width, 0, 0)), len(rows.flow(nested, width, 0, 0)))
    kept, needed = _first_rows(everything, width, height), first or steady
    return kept if {*needed} <= {*kept} else _first_rows(needed, width, height)


def _first_rows(chosen: list[Field], width: int, height: int) -> list[Field]:
    return [each for row in rows.flow(chosen, width, 0, 0)[:height] for each in row.fields]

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

    They always keep their order. The metrics that the steps change decide how many rows of `width`
    columns there are, and the other metrics only fill up the last row. While a nested bar
    validates, its values and the validation metrics have the first claim to those rows.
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
    if not is_validating:
        room.metrics = set(shown)
    if not (is_validating or bar.unchanged) or rows.width(everything) <= width:
        return everything

    changed = [name for name in shown if name not in bar.unchanged]
    late = [name for name in changed if is_validating and folded_place(name).split != TRAIN]
    steady = room.metrics if is_validating and room.metrics else {*changed} - {*late}
    first = nested + [shown[name] for name in late] if inner and is_validating else []
    optional = {shown[name] for name in shown.keys() - steady}
    needed = [each for each in everything if each not in optional and each not in first]
    height = max(1, len(_flow(needed, width)), len(_flow(nested, width)))

    # The fields that rank first are kept, as many as fit once they are back in their own order.
    ranked = list(dict.fromkeys([*first, *needed, *(shown[name] for name in [*changed, *shown])]))
    kept = set(ranked[: sum(len(row.fields) for row in _flow(ranked, width)[:height])])
    while len(_flow(in_order := [each for each in everything if each in kept], width)) > height:
        kept.remove(ranked[len(kept) - 1])
    if not is_validating:
        room.metrics = {name for name in shown if shown[name] in kept}
    return in_order


def _flow(chosen: list[Field], width: int) -> list[rows.Row]:
    return rows.flow(chosen, width, 0, 0)

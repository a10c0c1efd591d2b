"""Chooses the values that a running bar shows: its metrics, tallies, best value and stages."""

from __future__ import annotations

from collections.abc import Sequence

from . import fields, rows
from .fields import Bar, Field
from .grid import TRAIN, folded_place


def extras(name: str, bar: Bar, width: int) -> list[Field]:
    """Return the fields that ``"metrics"`` or ``"stages"`` stands for."""
    if name == "metrics":
        return metrics(bar, width) + fields.best(bar.snapshot)
    return fields.stages(bar.snapshot)


def metrics(
    bar: Bar, width: int, nested: Sequence[Field] = (), is_validating: bool = False
) -> list[Field]:
    """Return the metrics and the tallies that are worth showing in rows of `width` columns.

    A value that the table has already shown only fills up the last row. `nested` has the values
    of a nested bar. While validation runs, they and this bar's validation metrics take the rows
    of the others, so that the block keeps its height.
    """
    snapshot = bar.snapshot
    if not (snapshot.metrics or snapshot.tallies or nested):
        return []
    names = fields.chosen_metrics(bar.options, snapshot.metrics)
    shown = {name: fields.metric(name, snapshot.metrics[name]) for name in names}
    everything = [*shown.values(), *fields.tallies(snapshot), *nested]
    everything = fields.ranks(snapshot) + everything if everything else []
    if not (is_validating or bar.unchanged) or rows.width(everything) <= width:
        return everything

    def flow(chosen: Sequence[Field]) -> list[rows.Row]:
        return rows.flow(chosen, width, 0, 0)

    old = [shown.pop(name) for name in names if name in bar.unchanged]
    first = []
    if is_validating:
        late = [name for name in shown if name in bar.late or folded_place(name).split != TRAIN]
        first = [*nested, *map(shown.__getitem__, late)]
    taken = {*old, *first}
    others = [each for each in everything if each not in taken]
    height = max(1, len(flow(nested)), len(flow(others)))
    if len(needed := flow(first + others)) > height:
        return [each for row in rows.cut(needed, height, width) for each in row.fields]
    kept = [each for row in flow(first + others + old)[:height] for each in row.fields]
    in_order = list(filter(set(kept).__contains__, everything))
    return in_order if len(in_order) == len(kept) and len(flow(in_order)) <= height else kept

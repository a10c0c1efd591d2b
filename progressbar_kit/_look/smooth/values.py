"""Chooses the values that a running bar shows: its metrics, tallies, best value and stages."""

from __future__ import annotations

from collections.abc import Sequence

from . import fields, rows
from .fields import Bar, Field
from .grid import TRAIN, folded_place


def extras(bar: Bar, width: int) -> dict[str, list[Field]]:
    """Return the fields of ``"metrics"`` and ``"stages"``, as far as the options ask for them."""
    found = {"metrics": _metrics(bar, width) + fields.best(bar.snapshot)}
    found["stages"] = fields.stages(bar.snapshot)
    return {name: found[name] for name in bar.options.fields or found if name in found}


def in_training(bar: Bar, inner: Bar | None, width: int) -> list[Field]:
    """Return the metrics of a run with epochs, and the values of the bar that is nested in it."""
    nested = [each for group in extras(inner, width).values() for each in group] if inner else []
    # In the middle of an epoch, only its label tells validation from the loop that trains.
    label = str(inner and inner.snapshot.label).lower()
    is_validating = fields.is_between_epochs(bar.snapshot) or "val" in label or "test" in label
    return _metrics(bar, width, nested, is_validating)


def _metrics(
    bar: Bar, width: int, nested: Sequence[Field] = (), is_validating: bool = False
) -> list[Field]:
    """Return the metrics and the tallies that are worth showing in rows of `width` columns.

    A value that the table has already shown only fills up the last row. `nested` has the values
    of a nested bar. While validation runs, they and this bar's validation metrics take the rows
    of the others, so that the block keeps its height.
    """
    snapshot = bar.snapshot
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
    kept_rows = flow(first + others + old)[:height]
    if len(needed := flow(first + others)) > height:
        kept_rows = rows.cut(needed, height, width)
    kept = [each for row in kept_rows for each in row.fields]
    places = {each: index for index, each in enumerate(everything)}
    in_order = sorted(kept, key=lambda each: places.get(each, len(places)))
    return in_order if len(flow(in_order)) <= height else kept

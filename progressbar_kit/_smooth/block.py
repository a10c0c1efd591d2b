"""The rows of one bar that has the block to itself."""

from __future__ import annotations

from itertools import groupby, takewhile

from .._styled import BOLD, Piece
from ..snapshot import Snapshot
from . import fields, rows
from .columns import aligned, extras
from .fields import Field, Options, field
from .rows import GOOD_BAR, SHORT_LABEL, SHORTEST_BAR, Row

_EXTRAS = ("metrics", "stages")
_WITH_A_LENGTH = ("label", "bar", "percent", "count", "speed", "eta", *_EXTRAS)
_WITHOUT_A_LENGTH = ("label", "bar", "count", "speed", "elapsed", *_EXTRAS)
_WITH_EPOCHS = ("label", "bar", "percent", "count", "elapsed", "speed", "eta", *_EXTRAS)
# In a run with epochs, these fields share a row with the one that they name.
_SHARES_A_ROW = {"percent": "bar", "elapsed": "count", "eta": "speed"}

_INDENT = 2
_GUTTER = len("this epoch ")
_NARROWEST_WITH_A_GUTTER = 48


def lines(options: Options, snapshot: Snapshot, width: int, most: int | None = None) -> list[str]:
    """Lay a bar out in `width` columns, and in at most `most` lines if that is given."""
    if most == 1:
        return aligned([(options, snapshot)], width)
    if snapshot.epoch is not None:
        laid_out = _with_epochs(options, snapshot, width)
        # Only the metrics and the stages may be cut off. Otherwise the form in one row says more.
        if most is None or len(laid_out) <= most or all(map(_is_extra, laid_out[most - 1 :])):
            return _finish(laid_out, width, most)
    return _in_one_row(options, snapshot, width, most)


def _is_extra(row: Row) -> bool:
    return all(each.name in (*_EXTRAS, "best", "ranks") for each in row.fields)


def _finish(laid_out: list[Row], width: int, most: int | None) -> list[str]:
    kept = laid_out if most is None else rows.cut(laid_out, most, width)
    return [rows.to_line(row, width) for row in kept]


def _in_one_row(options: Options, snapshot: Snapshot, width: int, most: int | None) -> list[str]:
    """Put the figures in one row. What does not fit beside them goes in further rows."""
    has_length = snapshot.training_length is not None
    names = options.fields or (_WITH_A_LENGTH if has_length else _WITHOUT_A_LENGTH)
    leading = list(takewhile(lambda name: name not in _EXTRAS, names))

    def fields_of(name: str) -> list[Field]:
        if name in _EXTRAS:
            return extras(name, options, snapshot)
        if name == "bar":  # An empty field keeps the bar's place until its length is known.
            return [field(name) if has_length else fields.spinner(options, snapshot)]
        return [found] if (found := fields.figure(name, snapshot)) else []

    first = [each for name in leading for each in fields_of(name)]
    groups = [group for name in names[len(leading) :] if (group := fields_of(name))]
    longest_bar = options.bar_length if has_length and "bar" in names else 0

    above: list[Row] = []
    is_tight = rows.room(first) + min(SHORTEST_BAR, longest_bar) > width
    if is_tight and first and first[0].name == "label" and first[0].width > SHORT_LABEL:
        above = rows.flow([first.pop(0)], width, 0, 0)
    together = first + [each for group in groups for each in group]
    if groups and rows.room(together) + min(GOOD_BAR, longest_bar) <= width:
        first, groups = together, []
    spare = width - rows.room(first)
    if has_length and options.fields is None:  # A wide terminal has room for the elapsed time.
        elapsed = fields.elapsed(snapshot)
        if spare - longest_bar >= len(fields.SEPARATOR) + elapsed.room:
            first.insert([each.name for each in first].index("eta"), elapsed)

    def completed(group: list[Field]) -> list[Field]:
        length = min(max(spare, SHORTEST_BAR), longest_bar, width)
        return [
            fields.bar(options, snapshot, snapshot.fraction, length)
            if each.name == "bar" and has_length
            else each
            for each in group
            if each.name != "speed" or snapshot.stall is None  # The speed is stale in a stall.
        ]

    first, groups = completed(first), list(map(completed, groups))
    alerts = fields.alerts(snapshot)
    if not groups and not alerts and spare < SHORTEST_BAR and rows.width(first) > width:
        rest = snapshot._replace(label=None) if above else snapshot
        above = above if most is None else rows.cut(above, most - 1, width)
        return _finish(above, width, None) + aligned([(options, rest)], width, alone=True)
    if alerts and rows.width(first + alerts) <= width:
        first += alerts
    elif alerts:
        groups.insert(0, alerts)
    below = rows.flow_groups(groups, width, _INDENT if first else 0)
    laid_out = above + rows.flow(first, width, _INDENT, 0) + below
    # The time of day at the end is welcome, but is not worth a row.
    if options.fields is None and laid_out and (ends := fields.ends(snapshot)):
        indent, last = laid_out[-1]
        if indent + rows.room([*last, *ends]) <= width:
            laid_out[-1] = Row(indent, [*last, *ends])
    if above and most is not None and len(above) >= most - 1 and len(laid_out) > most:
        return aligned([(options, snapshot)], width)  # The label must not crowd out the figures.
    return _finish(laid_out, width, most)


def _with_epochs(options: Options, snapshot: Snapshot, width: int) -> list[Row]:
    names = options.fields or _WITH_EPOCHS
    has_bars = "bar" in names or "percent" in names
    indent = _GUTTER if has_bars and width >= _NARROWEST_WITH_A_GUTTER else 0
    laid_out: list[Row] = []
    alerts_at = None
    for kind, group in groupby(names, lambda name: _SHARES_A_ROW.get(name, name)):
        if kind in _EXTRAS and alerts_at is None:
            alerts_at = len(laid_out)
        if kind == "bar":
            laid_out += _two_bars(options, snapshot, list(group), width)
        else:
            shown = [each for name in group for each in _in_a_block(name, options, snapshot)]
            start = 0 if kind == "label" else indent
            laid_out += rows.flow(shown, width, start, start)
    at = len(laid_out) if alerts_at is None else alerts_at
    laid_out[at:at] = rows.flow(fields.alerts(snapshot), width, indent, indent)
    return laid_out


def _in_a_block(name: str, options: Options, snapshot: Snapshot) -> list[Field]:
    if name in _EXTRAS:
        return extras(name, options, snapshot)
    if name == "count":
        return [fields.epoch(snapshot), fields.iteration(snapshot)]
    if name == "speed":
        return [fields.speed(snapshot, str.ljust)] if snapshot.stall is None else []
    if name == "eta" and snapshot.training_length:
        return [fields.eta(snapshot, BOLD), *fields.ends(snapshot)]
    return [found] if (found := fields.figure(name, snapshot)) else []


def _two_bars(options: Options, snapshot: Snapshot, names: list[str], width: int) -> list[Row]:
    """Return the rows of the whole run and of this epoch. `names` has "bar", "percent" or both."""
    length = min(options.bar_length, width - _GUTTER - len(" 100%") * ("percent" in names))

    def row(title: str, fraction: float | None, has_length: bool) -> Row:
        shown = [field("label", Piece(title.rjust(_GUTTER - 1)))]
        for name in names:
            if name == "percent" and (has_length or "bar" not in names):
                shown.append(fields.percent(fraction))
            elif name == "bar" and not has_length:
                shown.append(fields.spinner(options, snapshot))
            elif name == "bar" and length > 0:
                shown.append(fields.bar(options, snapshot, fraction, length))
        return Row(0, shown)

    this_epoch = row("this epoch", snapshot.epoch_fraction, snapshot.epoch_fraction is not None)
    if snapshot.training_length is None:
        return [this_epoch]
    return [row("total", snapshot.fraction, True), this_epoch]

"""The rows of a run with epochs: its two bars, a row that says where it is, and the metrics.

This form has a fixed order, so it is used only if the renderer lists no `fields`.
"""

from __future__ import annotations

from ..._util.formatting import shorten, text_width
from ...snapshot import Snapshot
from ..styled import Piece
from . import fields, rows, values
from .columns import Columns, Entry
from .fields import Bar, Room, field
from .rows import INDENT, Row

_WIDTH_WORTH_AN_INDENT = 70  # From this width on, the text starts under the bars.
_THIS_EPOCH = "this epoch"
_SHARED_WITH_THE_RUN = ("unit", "scaled", "elapsed", "idle", "stall", "paused", "skipping")


def lay_out(bar: Bar, inner: Bar | None, width: int) -> list[Row]:
    """Return the rows. A bar that is nested in this one, `inner`, stands in for this epoch's."""
    snapshot, ends = bar.snapshot, fields.ends(bar.snapshot)
    lower = inner or this_epoch(bar)
    lower = lower._replace(snapshot=lower.snapshot._replace(paused=snapshot.paused))
    gutter = max(len(_THIS_EPOCH), min(lower.room.widest_label, width // 4))
    entries = [
        _entry(bar, "total", gutter, "elapsed", "eta"),
        _entry(lower, shorten(lower.label, gutter), gutter, "count", "speed"),
    ]
    columns = Columns(entries, width, [ends])
    first, second = (list(columns.cells(entry).values()) for entry in entries)
    alerts = fields.alerts(snapshot) or fields.alerts(lower.snapshot)
    if alerts and rows.width(second + alerts) <= width:
        second, alerts = second + alerts, []

    indent = len(_THIS_EPOCH) + 1 if width >= _WIDTH_WORTH_AN_INDENT else INDENT
    text = _text(bar, inner, columns, width, indent)
    laid_out = [Row(0, first), Row(0, second), *rows.flow(alerts, width, indent, indent), *text]
    return rows.add_if_room(laid_out, ends, width)


def this_epoch(bar: Bar) -> Bar:
    """Return the epoch in progress as a bar of its own, which has no times and no values."""
    run = bar.snapshot
    fraction, size = run.epoch_fraction, run.epoch_length
    epoch = Snapshot(
        iteration=round((size or 1) * (fraction or 0), 2),
        training_length=None if fraction is None else (size or 1, "iteration"),
        fraction=fraction,
        eta=0,
        label=_THIS_EPOCH,
        speed=run.step_speed or run.speed,
        **{name: getattr(run, name) for name in _SHARED_WITH_THE_RUN},
    )
    lacks = ("elapsed", "eta") if size and size == int(size) else ("elapsed", "eta", "count")
    return Bar(bar.options, epoch, Room(_THIS_EPOCH), is_nested=True, lacks=lacks)


def _entry(bar: Bar, title: str, gutter: int, left: str, right: str) -> Entry:
    """Put the figures `left` and `right` in the columns that a loop has for its count and ETA."""
    label = field("label", Piece(" " * (gutter - text_width(title)) + title))
    figures = {"bar": "bar", "percent": "percent", "count": left, "eta": right}
    cells = {column: fields.figure(name, bar) for column, name in figures.items()}
    return Entry(bar, {"label": label, **cells}, {})


def _text(bar: Bar, inner: Bar | None, columns: Columns, width: int, indent: int) -> list[Row]:
    """Lay out what is not beside the bars: where the run is, its metrics, and its stages."""
    snapshot, room = bar.snapshot, bar.room
    left_out = [] if columns.size("count") else ["elapsed"]
    left_out += [] if columns.size("eta") else ["eta", "speed"]
    status = [each for name in left_out if (each := fields.figure(name, bar))]
    start = indent
    if size := max(text_width(room.first_label), min(room.widest_label, width // 3)):
        # A label at the start stands under the titles of the bars.
        start = indent if status else max(0, indent - size - 1)
        status.append(fields.label(bar.label, size))
    status += fields.epoch(snapshot), fields.iteration(snapshot), *fields.best(snapshot)
    laid_out = rows.flow(status, width, indent, start)
    laid_out += rows.flow(values.metrics(bar, inner, width - indent), width, indent, indent)
    return laid_out + rows.flow(fields.stages(snapshot), width, indent, indent)

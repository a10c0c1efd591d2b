"""The rows of a run with epochs: its two bars, a row that says where it is, and the metrics."""

from __future__ import annotations

from itertools import groupby, takewhile

from ..._util.formatting import clean, shorten, text_width
from ...snapshot import Snapshot
from ..styled import Piece
from . import fields, rows, values
from .columns import Columns, Entry
from .fields import EXTRAS, Bar, Field, field
from .rows import INDENT, Row

BARS = ("bar", "percent")
_USUAL = (*BARS, "elapsed", "eta", "speed", "label", "count", *EXTRAS)
_COLUMN_OF = {"elapsed": "count", "eta": "eta", "speed": "eta"}  # These stand beside the bars.


def lay_out(bar: Bar, inner: Bar | None, width: int) -> list[Row]:
    """Return the rows. A bar that is nested in this one, `inner`, stands in for this epoch's."""
    snapshot, names = bar.snapshot, bar.options.fields or _USUAL
    before = list(takewhile(lambda name: name not in BARS, names))
    after = [name for name in names[len(before) :] if name not in BARS]
    beside = list(takewhile(_COLUMN_OF.__contains__, after))
    ends = fields.ends(snapshot) if "eta" in names else []
    entries = _two_bars(bar, inner, beside, width)
    columns = Columns(entries, width, [ends])
    after = [name for name in after if not (name in beside and columns.size(_COLUMN_OF[name]))]
    first, second = (list(columns.cells(entry).values()) for entry in entries)
    alerts = fields.alerts(snapshot) or fields.alerts(entries[1].bar.snapshot)
    if alerts and rows.width(second + alerts) <= width:
        second, alerts = second + alerts, []

    # The text starts under the bars, unless it takes fewer rows from further left.
    indent = columns.size("label") + 1
    below = _text(bar, inner, after, width, indent)
    if len(below) > 2 + snapshot.show_stages:
        below = min(below, _text(bar, inner, after, width, INDENT), key=len)
    below = rows.flow(alerts, width, indent, indent) + below
    laid_out = [*_text(bar, inner, before, width, 0), Row(0, first), Row(0, second), *below]
    return rows.add_if_room(laid_out, ends, width)


def _two_bars(bar: Bar, inner: Bar | None, beside: list[str], width: int) -> list[Entry]:
    """Return the entry of the whole run, with its times, and that of this epoch, with its pace."""
    snapshot = bar.snapshot
    second = inner or bar._replace(snapshot=_this_epoch(snapshot))
    second = second._replace(snapshot=second.snapshot._replace(paused=snapshot.paused))
    has_count = fields.is_chosen(bar.options, "count") and (inner or fields.epoch_length(snapshot))
    wanted = [*beside, *["count"] * bool(has_count)]
    title = shorten(clean(second.snapshot.label or ""), max(len("this epoch"), width // 4))
    gutter = max(len("this epoch"), text_width(title))

    def entry(shown: Bar, title: str, figures: dict[str, str]) -> Entry:
        label = field("label", Piece(" " * (gutter - text_width(title)) + title))
        drawn = {name: name for name in bar.options.fields or BARS if name in BARS}
        cells = {
            column: fields.figure(name, shown.snapshot) if name in (*drawn, *wanted) else None
            for column, name in {**drawn, **figures}.items()
        }
        return Entry(shown, {"label": label, **cells}, {})

    total = entry(bar, "total", {"count": "elapsed", "eta": "eta"})
    return [total, entry(second, title, {"count": "count", "eta": "speed"})]


def _this_epoch(snapshot: Snapshot) -> Snapshot:
    """Return the epoch in progress as a run of its own."""
    fraction, size = snapshot.epoch_fraction, fields.epoch_length(snapshot) or 1
    length = None if fraction is None else (size, "iteration")
    done = round(size * (fraction or 0), 2)
    return snapshot._replace(
        label="this epoch",
        epoch=None,
        iteration=done,
        training_length=length,
        fraction=fraction,
        eta=0,
    )


def _text(bar: Bar, inner: Bar | None, names: list[str], width: int, indent: int) -> list[Row]:
    """Lay out what is not beside the bars. The best value follows the count, if that is shown."""
    snapshot, laid_out = bar.snapshot, []
    best = fields.best(snapshot) if names and fields.is_chosen(bar.options, "metrics") else []
    for _, group in groupby(names, lambda name: name in EXTRAS and name):
        shown: list[Field] = []
        for name in group:
            if name == "count":
                shown += fields.epoch(snapshot), fields.iteration(snapshot), *best
            elif name == "metrics":
                shown += values.in_training(bar, inner, width - indent)
                shown += [] if fields.is_chosen(bar.options, "count") else best
            elif name == "stages":
                shown += fields.stages(snapshot)
            elif found := fields.figure(name, snapshot):
                shown.append(found)
        # A label at the start stands under the titles of the bars.
        overhang = shown[0].width + 1 if shown and shown[0].name == "label" else 0
        laid_out += rows.flow(shown, width, indent, max(0, indent - overhang))
    return laid_out

"""The rows of a run with epochs: its two bars, a row that says where it is, and the metrics."""

from __future__ import annotations

from itertools import groupby, takewhile

from .._formatting import clean, shorten, text_width
from .._styled import Piece
from ..snapshot import Snapshot
from . import fields, rows, values
from .fields import EXTRAS, Bar, Field, field
from .rows import INDENT, SHORTEST_BAR, Row

_USUAL = ("bar", "percent", "elapsed", "eta", "speed", "label", "count", *EXTRAS)
_BARS = ("bar", "percent")
_BESIDE_THE_BARS = ("elapsed", "eta", "speed")
_GUTTER = len("this epoch ")
_ROOM_FOR_A_COUNT = len("1,200/1,200")
_ROOM_FOR_THE_END = len(" · ends 14:32")
_SECONDS_OF_A_LONG_RUN = 600


def lay_out(bar: Bar, inner: Bar | None, width: int) -> list[Row]:
    """Return the rows. A bar that is nested in this one, `inner`, stands in for this epoch's."""
    snapshot, names = bar.snapshot, bar.options.fields or _USUAL
    before = list(takewhile(lambda name: name not in _BARS, names))
    after = [name for name in names[len(before) :] if name not in _BARS]
    alerts = fields.alerts(snapshot)
    nested: list[Field] = []
    is_validating = fields.is_between_epochs(snapshot)
    if inner:
        alerts += [] if fields.is_still(snapshot) else fields.alerts(inner.snapshot)
        chosen = [name for name in EXTRAS if fields.is_chosen(inner.options, name)]
        nested = [each for name in chosen for each in values.extras(name, inner, width)]
        # In the middle of an epoch, only its label tells validation from the loop that trains.
        is_validating |= any(word in str(inner.snapshot.label).lower() for word in ("val", "test"))
    bars: list[Row] = []
    if has_bars(bar):
        wanted = list(takewhile(_BESIDE_THE_BARS.__contains__, after))
        beside, length = _share_out(bar, wanted, width)
        after = [name for name in after if name not in beside]
        first, second = _two_bars(bar, inner, beside, length, width)
        if alerts and rows.width(second + alerts) <= width:
            second, alerts = second + alerts, []
        bars = [Row(0, first), Row(0, second)]

    def text(names: list[str], indent: int) -> list[Row]:
        laid_out: list[Row] = []
        for kind, group in groupby(names, lambda name: name if name in EXTRAS else "status"):
            if kind == "status":
                laid_out += _status(bar, list(group), width, indent)
                continue
            shown = fields.stages(snapshot)
            if kind == "metrics":
                shown = values.metrics(bar, width - indent, nested, is_validating)
                shown += [] if fields.is_chosen(bar.options, "count") else fields.best(snapshot)
            laid_out += rows.flow(shown, width, indent, indent)
        return laid_out

    # The text starts under the bars, unless it takes fewer rows from further left.
    indent = _GUTTER if bars else 0
    below = text(after, indent)
    if bars and len(below) > 2 + snapshot.show_stages:
        indent, below = min((indent, below), (INDENT, text(after, INDENT)), key=lambda t: len(t[1]))
    laid_out = text(before, 0) + bars + rows.flow(alerts, width, indent, indent) + below
    return rows.add_if_room(laid_out, fields.ends(snapshot) if "eta" in names else [], width)


def has_bars(bar: Bar) -> bool:
    return any(fields.is_chosen(bar.options, name) for name in _BARS)


def _share_out(bar: Bar, beside: list[str], width: int) -> tuple[list[str], int]:
    """Return those of the figures `beside` that there is room for, and the length of the bars."""
    snapshot = bar.snapshot
    columns = width - _GUTTER - len(" 100%") * fields.is_chosen(bar.options, "percent")
    count = max(
        _ROOM_FOR_A_COUNT, 2 * len(fields.number(snapshot, fields.epoch_length(snapshot) or 0)) + 1
    )
    times = {"elapsed": fields.elapsed(snapshot), "eta": fields.eta(snapshot)}
    is_long = snapshot.elapsed + (snapshot.eta or -snapshot.elapsed) > _SECONDS_OF_A_LONG_RUN
    for kept in filter(None, (beside, [name for name in beside if name == "eta"])):
        first = rows.room([times[name] for name in kept if name in times])
        speed = len(fields.SEPARATOR) + fields.speed(snapshot).room if "speed" in kept else 0
        if (length := columns - len("  ") - max(first, count + speed)) >= SHORTEST_BAR:
            if is_long and length - _ROOM_FOR_THE_END >= SHORTEST_BAR:
                length -= _ROOM_FOR_THE_END
            return kept, min(length, bar.options.bar_length)
    return [], min(max(0, columns), bar.options.bar_length)


def _two_bars(
    bar: Bar, inner: Bar | None, beside: list[str], length: int, width: int
) -> tuple[list[Field], list[Field]]:
    snapshot = bar.snapshot
    drawn = [name for name in bar.options.fields or _BARS if name in _BARS]
    times = [name for name in beside if name != "speed"]
    first = _row(bar._replace(snapshot=snapshot._replace(label="total")), drawn + times, length)
    if inner:
        figures = ["count"] if fields.is_still(snapshot) else ["count", "speed", "eta"]
    else:
        inner = bar._replace(snapshot=_this_epoch(snapshot))
        figures = ["count"] * bool(beside and fields.epoch_length(snapshot))
        figures += ["speed"] * ("speed" in beside)
    second = _row(inner, drawn + [n for n in figures if fields.is_chosen(inner.options, n)], length)
    for name, measure in (("eta", rows.room), ("speed", rows.width), ("count", rows.width)):
        if second[-1].name == name and measure(second) > width:
            second.pop()
    return first, second


def _this_epoch(snapshot: Snapshot) -> Snapshot:
    """Return the epoch in progress as a run of its own."""
    fraction, size = snapshot.epoch_fraction, fields.epoch_length(snapshot) or 1
    return snapshot._replace(
        label="this epoch",
        epoch=None,
        iteration=round(size * (fraction or 0), 2),
        training_length=None if fraction is None else (size, "iteration"),
        fraction=fraction,
        eta=0,
    )


def _row(bar: Bar, names: list[str], length: int) -> list[Field]:
    """A long label takes columns from the bar, so that the figures of both rows still line up."""
    snapshot = bar.snapshot
    title = shorten(clean(snapshot.label or ""), _GUTTER - 1 + max(0, length - SHORTEST_BAR))
    excess = text_width(title) + 1 - _GUTTER
    shown = [field("label", Piece(" " * -excess + title))]
    for name in names:
        if name == "bar":
            shown.append(fields.whole_bar(bar.options, snapshot, length - max(0, excess)))
        elif name == "percent":
            shown.append(fields.figure(name, snapshot) or field(name, Piece("    ")))
        elif (found := fields.figure(name, snapshot)) and not _is_stale(name, snapshot):
            shown.append(found)
    return shown


def _is_stale(name: str, snapshot: Snapshot) -> bool:
    return name == "speed" and fields.is_still(snapshot)


def _status(bar: Bar, names: list[str], width: int, indent: int) -> list[Row]:
    """Lay out the figures that are not beside the bars. The best value follows the count."""
    snapshot = bar.snapshot
    shown: list[Field] = []
    for name in names:
        if name == "count":
            shown += fields.epoch(snapshot), fields.iteration(snapshot)
            shown += fields.best(snapshot) if fields.is_chosen(bar.options, "metrics") else []
        elif (found := fields.figure(name, snapshot)) and not _is_stale(name, snapshot):
            shown.append(found)
    # A label at the start stands under the titles of the bars.
    overhang = shown[0].width + 1 if shown and shown[0].name == "label" else 0
    return rows.flow(shown, width, indent, max(0, indent - overhang))

"""Bars whose figures take one row each, lined up in columns, with their metrics beside or below."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._util.formatting import text_width
from ..styled import Piece, join
from . import fields, rows, values
from .fields import EXTRAS, SEPARATOR, Bar, Field, field
from .rows import INDENT, SHORTEST_BAR, Row

_GOOD_BAR = 15  # A bar gives up columns to the metrics only down to this length.
_SHORT_LABEL = 12  # A label up to this wide is cut only on a very narrow terminal.
_ROOM_FOR_A_METRIC = len(" · loss 0.0912 · +2 more")


class Entry(NamedTuple):
    """What one bar has to show."""

    bar: Bar
    cells: dict[str, Field | None]  # These are its figures, by column and in order.
    extras: dict[str, list[Field]]  # These are its "metrics" and its "stages".


def aligned(bars: Sequence[Bar], width: int, most: int) -> list[Row]:
    """Return the rows of `bars`: one for each, and more as long as there are at most `most`."""
    has_title = bars[0].room.widest_label and not bars[0].is_nested
    entries = [_entry(bar, width, INDENT if bar.is_nested and has_title else 0) for bar in bars]
    beside = [[each for group in entry.extras.values() for each in group] for entry in entries]
    is_crowded = len(bars) + sum(map(bool, beside)) > max(most, len(bars))
    columns = Columns(entries, width, beside, is_crowded)
    blocks = [_rows(*each, columns, width) for each in zip(entries, beside, strict=True)]
    heights = list(map(len, blocks))
    for _ in range(sum(heights) - max(most, len(bars))):
        # The highest bar gives up a row, and of equally high bars the last one does.
        heights[max(reversed(range(len(bars))), key=heights.__getitem__)] -= 1
    return [row for each in zip(blocks, heights, strict=True) for row in rows.cut(*each, width)]


def _entry(bar: Bar, width: int, indent: int) -> Entry:
    names = bar.options.fields or fields.NAMES
    cells = {name: fields.figure(name, bar) for name in names if name not in EXTRAS}
    if bar.options.fields is None and not fields.has_end(bar.snapshot):
        cells["elapsed"], cells["eta"] = None, cells["elapsed"]
    if "label" in cells:
        first, widest = text_width(bar.room.first_label), bar.room.widest_label
        # A label has a claim to the width that it began with, and grows only into spare room.
        label = Field("label", (Piece(" " * indent + bar.label),), indent + first, indent + widest)
        cells["label"] = label if widest else None
    return Entry(bar, cells, values.extras(bar, width - INDENT))


def _rows(entry: Entry, extras: list[Field], columns: Columns, width: int) -> list[Row]:
    """Show all that a bar has. What does not fit beside its figures goes in further rows."""
    options, snapshot = entry.bar.options, entry.bar.snapshot
    cells, alerts = columns.cells(entry), fields.alerts(snapshot)
    first, groups = list(cells.values()), list(entry.extras.values())
    if extras and columns.has_room_for(alerts + extras):
        parts = {**entry.extras, **{name: [cell] for name, cell in cells.items()}}
        first = [each for name in options.fields or fields.NAMES for each in parts.get(name, ())]
        groups = []
    if alerts and rows.width(first + alerts) <= width:
        first, alerts = first + alerts, []
    laid_out = [Row(0, first)] if first else []
    # Further rows start under the bar, unless a long label would leave them little room.
    indent = columns.size("label") + 1 if 0 < columns.size("label") <= width // 4 else INDENT
    laid_out += rows.flow_groups([alerts, *groups], width, indent if first else 0)
    return rows.add_if_room(laid_out, [] if options.fields else fields.ends(snapshot), width)


class Columns:
    """Decides which columns there is room for, and how wide each is.

    The bars shrink a little where that lets a group of fields in `beside` stand at the right. In a
    block that `is_crowded`, the speed too gives way to them.
    """

    def __init__(
        self, entries: list[Entry], width: int, beside: list[list[Field]], is_crowded: bool = False
    ) -> None:
        self._width = width
        # A field stands for each column, with the size of the column's largest cell.
        self._sizes: dict[str, Field] = {}
        for name in {name: None for entry in entries for name in entry.cells}:
            for cell in filter(None, [entry.cells.get(name) for entry in entries]):
                if (size := self._sizes.setdefault(name, cell)) is not cell:
                    widest, roomiest = max(size.width, cell.width), max(size.room, cell.room)
                    self._sizes[name] = Field(name, (), widest, roomiest)
        longest = min(entry.bar.options.bar_length for entry in entries)
        self._resize("bar", min(SHORTEST_BAR, longest, width // 6))
        sizes, is_usual = self._sizes.copy(), not any(e.bar.options.fields for e in entries)
        elapsed = self._sizes.pop("elapsed", None) if is_usual else None

        at_right = _ROOM_FOR_A_METRIC if is_crowded else 0
        self._give_way(at_right, all(fields.has_end(entry.bar.snapshot) for entry in entries))
        free = self._spare() + self.size("bar")
        needs = [len(SEPARATOR) + rows.room(group) for group in beside if group]
        free -= max([at_right, *(n for n in needs if free - n >= min(_GOOD_BAR, longest))])
        if elapsed and free - longest >= len(SEPARATOR) + elapsed.room:
            self._sizes = {**sizes, **self._sizes}  # A wide terminal has room for it too.
        self._resize("bar", min(max(free, self.size("bar")), longest))

    def _give_way(self, at_right: int, has_ends: bool) -> None:
        """A label's growth gives way first, then the speed, a long label, and the other columns."""
        sizes, width = self._sizes, self._width
        least = max(width // 4, min(_SHORT_LABEL, width // 3))
        self._cut_label(max(least, self.size("label")), at_right)
        if self._spare() >= at_right:
            return
        if len(sizes) > 2 and rows.width(list(sizes.values())) + at_right > width:
            sizes.pop("speed", None)
        self._cut_label(least, at_right)
        # With no end in sight, the count is all that there is to tell.
        for name in ("elapsed", "count", "eta", "bar") if has_ends else ("elapsed", "eta", "bar"):
            if len(sizes) > 1 and rows.width(list(sizes.values())) > width:
                sizes.pop(name, None)

    def _cut_label(self, least: int, at_right: int) -> None:
        if label := self._sizes.get("label"):
            fits = label.room + self._spare() - at_right
            self._resize("label", min(label.room, max(fits, least)))

    def _spare(self) -> int:
        return self._width - rows.room(list(self._sizes.values()))

    def _resize(self, name: str, width: int) -> None:
        if name in self._sizes:
            self._sizes[name] = Field(name, (), width, width)

    def size(self, name: str) -> int:
        """Return the width of a column, which is 0 if it is not shown."""
        return self._sizes[name].width if name in self._sizes else 0

    def has_room_for(self, extras: list[Field]) -> bool:
        return len(SEPARATOR) + rows.room(extras) <= self._spare()

    def cells(self, entry: Entry) -> dict[str, Field]:
        """Return an entry's cells, each as wide as its column."""
        entry.bar.room.drawn = {name: size.width for name, size in self._sizes.items()}
        # While the count stands still these two are stale, and the alert takes their place.
        stale = ("speed", "eta") if fields.is_still(entry.bar.snapshot) else ()
        names = [name for name in entry.cells if name in self._sizes and name not in stale]
        while names and entry.cells[names[-1]] is None:
            names.pop()
        return {name: self._cell(entry, name) for name in names}

    def _cell(self, entry: Entry, name: str) -> Field:
        size, cell = self.size(name), entry.cells[name] or field(name)
        if name == "bar":
            return fields.whole_bar(entry.bar.snapshot, size, entry.bar.options.colour)
        if name == "label":
            return fields.label(join(cell.pieces), size)
        if cell.width == size or (name == "eta" and name == next(reversed(entry.cells))):
            return cell
        return Field(name, (Piece(" " * (size - cell.width)), *cell.pieces), size, size)

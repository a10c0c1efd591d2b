"""Bars whose figures take one row each, lined up in columns, with their metrics beside or below."""

from __future__ import annotations

from collections.abc import Sequence

from .._formatting import shorten
from .._styled import Piece, join
from . import fields, rows, values
from .fields import EXTRAS, SEPARATOR, Bar, Field, field
from .rows import GOOD_BAR, INDENT, SHORT_LABEL, SHORTEST_BAR, Row

_MOST_WANTED_FIRST = ("label", "percent", "bar", "eta", "count", "elapsed", "speed")
_ROOM_FOR_A_MARK = len(" · +2 more")
_ROOM_FOR_A_METRIC = len(" · loss 0.0912") + _ROOM_FOR_A_MARK
_SHORTEST_ALERT = 12
_MOST_BARS_WITH_LABEL_ROWS = 2


class _Entry:
    """What one bar has to show: a cell for each of its columns, its alerts and its extras."""

    def __init__(self, bar: Bar, width: int, is_indented: bool) -> None:
        self.options, self.snapshot = options, snapshot = bar.options, bar.snapshot
        self.names = options.fields or fields.NAMES
        figures = {name: fields.figure(name, snapshot) for name in self.names}
        if options.fields is None and not fields.has_end(snapshot):
            figures["eta"] = figures.pop("elapsed")
        if is_indented and (label := figures.get("label")):
            figures["label"] = field("label", Piece(" " * INDENT), *label.pieces)
        self.cells = {name: cell for name, cell in figures.items() if cell}
        extras = filter(EXTRAS.__contains__, self.names)
        self.groups = {name: values.extras(name, bar, width - INDENT) for name in extras}
        self.extras = [each for group in self.groups.values() for each in group]
        self.alerts = fields.alerts(snapshot)

    def take_long_label(self, width: int) -> list[Row]:
        """Move a long label out of the cells, into rows of its own."""
        is_long = "label" in self.cells and self.cells["label"].width > SHORT_LABEL
        return rows.flow([self.cells.pop("label")], width, 0, 0) if is_long else []


def aligned(bars: Sequence[Bar], width: int, most: int) -> list[str]:
    """Return the lines of `bars`: one for each, and more as long as there are at most `most`."""
    has_title = bool(bars[0].snapshot.label) and not bars[0].is_nested
    entries = [_Entry(bar, width, bar.is_nested and has_title) for bar in bars]
    columns, labels = _Columns(entries, width), [list[Row]() for _ in bars]
    if columns.is_tight and len(bars) <= min(_MOST_BARS_WITH_LABEL_ROWS, most // 3):
        labels = [entry.take_long_label(width)[: most // 3] for entry in entries]
        columns, most = _Columns(entries, width), most - sum(map(len, labels))
    blocks = list(map(columns.rows, entries))
    heights = list(map(len, blocks))
    for _ in range(sum(heights) - max(most, len(bars))):
        # The highest bar gives up a row, and of equally high bars the last one does.
        heights[max(reversed(range(len(bars))), key=heights.__getitem__)] -= 1
    if any(height == 1 < len(block) for block, height in zip(blocks, heights, strict=True)):
        columns = _Columns(entries, width, _ROOM_FOR_A_METRIC * any(e.extras for e in entries))
        blocks = list(map(columns.rows, entries))
    laid_out = []
    for entry, label, block, height in zip(entries, labels, blocks, heights, strict=True):
        is_crowded = height <= 1 < len(block)
        laid_out += label + ([columns.row(entry)] if is_crowded else rows.cut(block, height, width))
    return [rows.to_line(row, width) for row in laid_out]


class _Columns:
    """Decides which columns there is room for. It tries to leave `for_extras` at the right."""

    def __init__(self, entries: list[_Entry], width: int, for_extras: int = 0) -> None:
        self._width = width
        # A field stands for each column, with the size of the column's largest cell.
        self._sizes: dict[str, Field] = {}
        for entry in entries:
            for name, cell in entry.cells.items():
                if (size := self._sizes.setdefault(name, cell)) is not cell:
                    widest, roomiest = max(size.width, cell.width), max(size.room, cell.room)
                    self._sizes[name] = Field(name, (), widest, roomiest)
        longest_bar = min(entry.options.bar_length for entry in entries) * ("bar" in self._sizes)
        self._resize("bar", min(SHORTEST_BAR, longest_bar))
        sizes, is_usual = self._sizes.copy(), all(e.options.fields is None for e in entries)
        elapsed = self._sizes.pop("elapsed", None) if is_usual else None
        spare = self._spare()
        self.is_tight = spare < for_extras
        if self.is_tight:
            has_ends = all(fields.has_end(entry.snapshot) for entry in entries)
            self._give_way(for_extras, has_ends)
            spare = self._spare()
        elif not for_extras:  # The bar stays short where that lets some extras stand beside it.
            most = spare - min(GOOD_BAR, longest_bar) + self._size("bar")
            needs = [len(SEPARATOR) + rows.room(entry.extras) for entry in entries if entry.extras]
            for_extras = max((need for need in needs if need <= most), default=0)
        length = self._size("bar") + max(0, spare - for_extras)
        if elapsed and not self.is_tight and length - longest_bar >= len(SEPARATOR) + elapsed.room:
            self._sizes = sizes  # A wide terminal has room for the elapsed time too.
        self._resize("bar", min(length, longest_bar))

    def _give_way(self, for_extras: int, has_ends: bool) -> None:
        """The speed gives way first, then a long label, then the bar, then the other columns."""
        sizes, width = self._sizes, self._width
        if len(sizes) > 2 and rows.width(list(sizes.values())) + for_extras > width:
            sizes.pop("speed", None)
        label, least_label = self._size("label"), max(width // 4, min(SHORT_LABEL, width // 3))
        self._resize("label", min(label, max(label + self._spare() - for_extras, least_label)))
        self._resize("bar", min(self._size("bar"), width // 6))
        kept: set[str] = set()
        # With no end in sight, the count is all that there is to tell.
        for name in _MOST_WANTED_FIRST if has_ends else ("count", *_MOST_WANTED_FIRST):
            trial = [size for size in sizes.values() if size.name in kept or size.name == name]
            if rows.width(trial) + min(for_extras, _ROOM_FOR_A_MARK) <= width or len(trial) == 1:
                kept.add(name)
        for name in sizes.keys() - kept:
            del sizes[name]

    def _spare(self) -> int:
        return self._width - rows.room(list(self._sizes.values()))

    def _size(self, name: str) -> int:
        return self._sizes[name].width if name in self._sizes else 0

    def _resize(self, name: str, width: int) -> None:
        if name in self._sizes:
            self._sizes[name] = Field(name, (), width, width)

    def rows(self, entry: _Entry) -> list[Row]:
        """Show all that a bar has. What does not fit beside its figures goes in further rows."""
        cells, width = self._cells(entry), self._width
        first, groups = list(cells.values()), list(entry.groups.values())
        if entry.extras and len(SEPARATOR) + rows.room(entry.extras) <= self._spare():
            in_order = ([cells[n]] if n in cells else entry.groups.get(n, []) for n in entry.names)
            first, groups = [each for group in in_order for each in group], []
        if not entry.alerts or rows.width(first + entry.alerts) <= width:
            first += entry.alerts
        else:
            groups.insert(0, entry.alerts)
        # The further rows start under the bar, unless they are fewer from further left.
        below = rows.flow_groups(groups, width, max(self._size("label") + 1, INDENT) * bool(first))
        if len(below) > 1:
            below = min(below, rows.flow_groups(groups, width, INDENT), key=len)
        laid_out = [Row(0, first)] * bool(first) + below
        ends = fields.ends(entry.snapshot) if entry.options.fields is None else []
        return rows.add_if_room(laid_out, ends, width)

    def row(self, entry: _Entry) -> Row:
        """Show as much of a bar as fits in one row."""
        cells, after = list(self._cells(entry).values()), entry.alerts + entry.extras
        if entry.alerts:
            mark = _ROOM_FOR_A_MARK if len(after) > 1 else 0
            left = self._width - rows.width(cells) - len(SEPARATOR) - mark
            text = shorten(join(after[0].pieces), max(left, _SHORTEST_ALERT))
            after[0] = field("alert", Piece(text, fields.WARNING))
        return Row(0, rows.fit(cells + after, self._width))

    def _cells(self, entry: _Entry) -> dict[str, Field]:
        # While the count stands still these two are stale, and the alert takes their place.
        stale = ("speed", "eta") if fields.is_still(entry.snapshot) else ()
        names = [name for name in entry.names if name in self._sizes and name not in stale]
        while names and names[-1] not in entry.cells:
            names.pop()
        return {name: self._cell(entry, name) for name in names}

    def _cell(self, entry: _Entry, name: str) -> Field:
        size = self._size(name)
        if name == "bar":
            return fields.whole_bar(entry.options, entry.snapshot, size)
        cell = entry.cells.get(name) or field(name)
        if cell.width == size:
            return cell
        if name == "label":
            cell = field(name, Piece(shorten(join(cell.pieces), size)))
        padding = Piece(" " * (size - cell.width))
        if name == "label":
            pieces = (*cell.pieces, padding)
        elif cell.name == "eta":  # The word stays in its column, and so does the end of the time.
            pieces = (*cell.pieces[:1], padding, *cell.pieces[1:])
        else:
            pieces = (padding, *cell.pieces)
        return Field(name, pieces, size, size)

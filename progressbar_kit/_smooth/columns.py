"""Bars that take one row each, with their figures lined up in columns."""

from __future__ import annotations

from collections.abc import Sequence

from .._formatting import shorten
from .._styled import Piece, join
from ..snapshot import Snapshot
from . import fields, rows
from .fields import Field, Options, field
from .rows import GOOD_BAR, SHORT_LABEL, SHORTEST_BAR, Row

_USUAL_COLUMNS = ("label", "bar", "percent", "count", "speed", "eta")
_MOST_WANTED_FIRST = ("label", "percent", "bar", "eta", "count", "elapsed", "speed")
_ROOM_FOR_EXTRAS = len(" · loss 0.0912 · +2")
_ROOM_FOR_A_MARK = len(" · +2")
_ROOM_FOR_HOURS = len("47:")  # The ETA of a nested bar seldom needs these columns.
_SHORTEST_ALERT = 12


class _Entry:
    """What one bar has to show: a cell for each of its columns, and the extras after them."""

    def __init__(self, options: Options, snapshot: Snapshot) -> None:
        self.options, self.snapshot = options, snapshot
        chosen = options.fields or (*_USUAL_COLUMNS, "metrics", "stages")
        self.names = [name for name in chosen if name not in ("metrics", "stages")]
        figures = {name: fields.figure(name, snapshot) for name in self.names if name != "bar"}
        if options.fields is None and snapshot.training_length is None:
            figures["eta"] = fields.elapsed(snapshot)
        self.cells = {name: cell for name, cell in figures.items() if cell}
        self.extras = [each for name in chosen for each in extras(name, options, snapshot)]


def extras(name: str, options: Options, snapshot: Snapshot) -> list[Field]:
    """Return the fields that ``"metrics"`` or ``"stages"`` stands for."""
    if name == "metrics":
        return fields.values(options, snapshot) + fields.best(snapshot)
    return fields.stages(snapshot) if name == "stages" else []


def aligned(
    bars: Sequence[tuple[Options, Snapshot]],
    width: int,
    *,
    under: tuple[int, int] | None = None,
    alone: bool = False,
) -> list[str]:
    """Return one line for each bar.

    `under` gives the columns of a bar above, to line up with. Unless the bar is `alone`, its
    speed is shown only where there is room to spare, and does not count as hidden.
    """
    entries = [_Entry(*bar) for bar in bars]
    columns = _Columns(entries, width, under)
    return [rows.to_line(columns.row(entry, alone), width) for entry in entries]


def nested(
    options: Options, snapshot: Snapshot, width: int, under: tuple[int, int] | None
) -> list[str]:
    """Return the line of a nested bar. A long label goes above it if it would be cut."""
    lines = aligned([(options, snapshot)], width, under=under)
    label = fields.figure("label", snapshot) if fields.is_chosen(options, "label") else None
    if label is None or label.width <= SHORT_LABEL or join(label.pieces) in lines[0]:
        return lines
    above = [rows.to_line(row, width) for row in rows.flow([label], width, 0, 0)]
    return above + aligned([(options, snapshot._replace(label=None))], width, under=under)


class _Columns:
    """Decides which columns there is room for, and how wide each is."""

    def __init__(self, entries: list[_Entry], width: int, under: tuple[int, int] | None) -> None:
        self._width, self._is_nested = width, under is not None
        # An empty field stands for each column, with the size of the column's largest cell.
        self._sizes: dict[str, Field] = {}
        for entry in entries:
            for name in entry.names:
                if cell := entry.cells.get(name) or (name == "bar" and field(name)):
                    size = self._sizes.get(name, cell)
                    widest, roomiest = max(size.width, cell.width), max(size.room, cell.room)
                    self._sizes[name] = Field(name, (), widest, roomiest)
        order = list(dict.fromkeys(name for entry in entries for name in entry.names))
        if under and under[0] > 1 and "label" in order:
            self._sizes.setdefault("label", field("label"))
            self._resize("label", max(under[0] - 1, self._size("label")))
        self._sizes = {name: self._sizes[name] for name in order if name in self._sizes}

        has_length = any(entry.snapshot.training_length for entry in entries)
        longest = min(entry.options.bar_length for entry in entries) if has_length else 1
        self._share_out(longest, any(entry.extras for entry in entries), has_length)
        if under:
            self._end_bar_at(under[1], longest)

    def _end_bar_at(self, column: int, longest_bar: int) -> None:
        """Make the bar end where the bar above does, if that is nearly the length that it has."""
        length = column - (self._size("label") + 1 if "label" in self._sizes else 0)
        unused = self._width - rows.width(list(self._sizes.values()))
        most = self._size("bar") + min(_ROOM_FOR_HOURS, unused)
        if SHORTEST_BAR <= length <= min(most, longest_bar):
            self._resize("bar", length)

    def _share_out(self, longest_bar: int, has_extras: bool, has_length: bool) -> None:
        """The speed gives way first, then a long label, then the bar, then the other columns."""
        sizes, width = self._sizes, self._width
        for_extras = has_extras * _ROOM_FOR_EXTRAS

        def spare() -> int:
            return width - for_extras - rows.room(list(sizes.values()))

        self._resize("bar", min(GOOD_BAR, longest_bar))
        if spare() >= 0:
            self._resize("bar", min(self._size("bar") + spare(), longest_bar))
            return
        if len(sizes) > 2:
            sizes.pop("speed", None)
        for_extras = max(for_extras, _ROOM_FOR_A_MARK)
        label, least_label = self._size("label"), max(width // 4, min(SHORT_LABEL, width // 3))
        self._resize("label", min(label, max(label + spare(), least_label)))

        shortest_bar = min(SHORTEST_BAR, width // 6, longest_bar)
        self._resize("bar", shortest_bar)
        kept: set[str] = set()
        # With no length, the count is all that there is to tell.
        for name in _MOST_WANTED_FIRST if has_length else ("count", *_MOST_WANTED_FIRST):
            trial = [size for size in sizes.values() if size.name in kept or size.name == name]
            if rows.width(trial) + _ROOM_FOR_A_MARK <= width or len(trial) == 1:
                kept.add(name)
        for name in sizes.keys() - kept:
            del sizes[name]
        self._resize("bar", min(shortest_bar + max(0, spare()), longest_bar))

    def _size(self, name: str) -> int:
        return self._sizes[name].width if name in self._sizes else 0

    def _resize(self, name: str, width: int) -> None:
        if name in self._sizes:
            self._sizes[name] = Field(name, (), width, width)

    def row(self, entry: _Entry, alone: bool) -> Row:
        snapshot = entry.snapshot
        # During a stall these two are stale, and the alert takes their place.
        stale = ("speed", "eta") if snapshot.stall is not None else ()
        names = [name for name in entry.names if name in self._sizes and name not in stale]
        while names and names[-1] != "bar" and names[-1] not in entry.cells:
            names.pop()
        cells = [self._cell(entry, name) for name in names]
        if not snapshot.training_length and "count" in entry.cells.keys() - names:
            # The count matters more than lining up, since it is all that such a bar can tell.
            names = [name for name in names if name in ("label", "bar")] + ["count"]
            cells = [cell for cell in cells if cell.name == "label"]
            cells += [fields.spinner(entry.options, snapshot)] * ("bar" in names)
            cells.append(entry.cells["count"])
        optional = ("speed",) if entry.options.fields is None and not alone else ()
        hidden = sum(name not in (*names, *stale, *optional) for name in entry.cells)

        after = fields.alerts(snapshot) + entry.extras
        if after and after[0].name == "alert":
            mark = _ROOM_FOR_A_MARK if hidden or len(after) > 1 else 0
            left = self._width - rows.width(cells) - len(fields.SEPARATOR) - mark
            text = shorten(join(after[0].pieces), max(left, _SHORTEST_ALERT))
            after[0] = field("alert", Piece(text, fields.WARNING))
        return Row(0, rows.fit(cells + after, self._width, hidden))

    def _cell(self, entry: _Entry, name: str) -> Field:
        size, snapshot = self._size(name), entry.snapshot
        cell = entry.cells.get(name) or field(name)
        if name == "bar" and snapshot.training_length:
            return fields.bar(entry.options, snapshot, snapshot.fraction, size)
        if name == "bar":
            cell = fields.spinner(entry.options, snapshot)
        elif name == "label":
            cell = field(name, Piece(shorten(join(cell.pieces), size)))
        padding = Piece(" " * (size - cell.width))
        if name == "bar" or (name == "label" and not self._is_nested):
            pieces = (*cell.pieces, padding)
        elif cell.name == "eta":  # The word stays in its column, and so does the end of the time.
            pieces = (*cell.pieces[:1], padding, *cell.pieces[1:])
        else:
            pieces = (padding, *cell.pieces)
        return Field(name, pieces, size, size)

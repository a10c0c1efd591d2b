"""Lays the rows of a sweep out as a table that fits, and keeps it up to date."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from ..._look.layout import encodable
from ..._look.smooth import fields
from ..._look.styled import DIM, WARNING, Piece, clip_line, join, width_of
from ..._util.formatting import clean, clip, shorten, text_width
from ...renderer import SmoothRenderer
from .jobs import State
from .row import Row
from .sweep import Entry
from .view import STATE_COLOURS, open_stream

Cell = list[Piece]

_FIGURES = ("done", "epoch", "count", "loss")  # These are attributes of a `Row`.
_GAP = 2
_BAR_LENGTH = 10
_LEAST_NAME, _LEAST_NOTE = 12, len("no news for 10:41:10")
_WIDEST_FIGURE = 20
_WIDTH_OF_A_LOG = 80


class TableView:
    """Redraws the table on a terminal. Otherwise it writes a row whenever its state changes."""

    def __init__(self, out: TextIO) -> None:
        self._stream = open_stream(out)
        self._entries: Sequence[Entry] = []
        self._told: dict[str, State] = {}  # These are the states on the last plain rows.

    def show(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        if entries and self._stream.live:
            self._write([], _fit(entries, *self._stream.size()))
        elif entries:
            header, *rows = _rows(entries, _WIDTH_OF_A_LOG)
            told, self._told = self._told, {entry.path: entry.state for entry in entries}
            pairs = zip(self._told.items(), rows, strict=True)
            changed = [row for state, row in pairs if state not in told.items()]
            self._write(changed if told else [header, *changed], [])

    def close(self) -> None:
        """Leave the whole table on a terminal, as ordinary lines."""
        if self._entries and self._stream.live:
            self._write(_rows(self._entries, self._stream.size()[0]), [])

    def _write(self, lines: list[str], block: list[str]) -> None:
        encoding = self._stream.encoding
        self._stream.write(encodable(lines, encoding), encodable(block, encoding), closing=False)


def _rows(entries: Sequence[Entry], width: int) -> list[str]:
    """Return a header, and a line for each entry."""
    rows = [Row(entry) for entry in entries]
    names, notes = [clean(entry.name) for entry in entries], [clean(row.note) for row in rows]
    widest_name, widest_note = max(map(text_width, ["job", *names])), max(map(text_width, notes))
    states = _column("state", [[Piece(row.state.value, _colour(row))] for row in rows])
    # The count goes if the room is short, unless it is all that some job has to show.
    is_needed = any(row.count and row.snapshot.fraction is None for row in rows)
    for headers in (_FIGURES, [name for name in _FIGURES if name != "count" or is_needed]):
        wanted = {header: [getattr(row, header) for row in rows] for header in headers}
        figures = [_figures(header, texts) for header, texts in wanted.items() if any(texts)]
        columns = [states, *figures, *_best(rows)]
        room = width - sum(width_of(column[0]) + _GAP for column in columns) - _GAP
        if widest_name + min(widest_note, _LEAST_NOTE) <= room:
            break
    # The bars are drawn only where they cut no name and no note.
    has_room = widest_name + widest_note + _BAR_LENGTH + _GAP <= room
    if has_room and any(row.snapshot.fraction is not None for row in rows):
        columns.insert(1, _column("", [_bar(row) for row in rows]))
    for_names = max(_LEAST_NAME, room - min(widest_note, _LEAST_NOTE))
    columns.insert(0, _column("job", [[Piece(_cut(name, for_names))] for name in names]))
    lines = []
    for note, *cells in zip(["", *notes], *columns, strict=True):
        if not join([piece for cell in cells[2:] for piece in cell]).strip():
            del cells[2:]  # With no figures, there is more room to say why.
        pieces = [piece for cell in cells for piece in (*cell, Piece(" " * _GAP))]
        line = join([*pieces, Piece(shorten(note, width - width_of(pieces)))])
        lines.append(clip_line(line, min(width, text_width(line.rstrip()))))
    return lines


def _fit(entries: Sequence[Entry], width: int, height: int) -> list[str]:
    """Return the table in at most `height` rows. The jobs in trouble are the last to be hidden."""
    header, *lines = _rows(entries, width)
    if len(entries) < height:
        return [header, *lines]
    order = list(State)
    ranked = sorted(range(len(entries)), key=lambda index: order.index(entries[index].state))
    kept = max(1, height - 2)
    hidden = Counter(entries[index].state.value for index in ranked[kept:])
    rest = ", ".join(f"{count} {word}" for word, count in hidden.items())
    last_row = join([Piece(shorten(f"... and {rest}", width), DIM)])
    return [header, *(lines[index] for index in sorted(ranked[:kept])), last_row][:height]


def _colour(row: Row) -> str:
    is_well = row.state in (State.RUNNING, State.FINISHED)
    return WARNING if is_well and row.alerts else STATE_COLOURS[row.state]


def _bar(row: Row) -> Cell:
    if row.snapshot.fraction is None:
        return []
    colour = _colour(row) or SmoothRenderer().colour
    return list(fields.filled_bar(row.snapshot.fraction, _BAR_LENGTH, colour).pieces)


def _figures(header: str, texts: list[str]) -> list[Cell]:
    cells = [[Piece(shorten(text, _WIDEST_FIGURE))] for text in texts]
    return _column(header, cells, to_the_right=True)


def _best(rows: Sequence[Row]) -> list[list[Cell]]:
    """Return the column of best values, if any job has one. Names that differ go in the cells."""
    bests = [row.snapshot.best for row in rows]
    names = {best.name for best in bests if best}
    if not names:
        return []
    header = _cut(clean(f"best {min(names)}"), _WIDEST_FIGURE) if len(names) == 1 else "best"
    cells: list[Cell] = []
    for best in bests:
        name = f"{shorten(clean(best.name), _LEAST_NAME)} " if best and len(names) > 1 else ""
        cells.append([Piece(name, DIM), Piece(fields.value(best.value))] if best else [])
    return [_column(header, cells, to_the_right=True)]


def _column(header: str, cells: list[Cell], to_the_right: bool = False) -> list[Cell]:
    """Put a header above the cells, and pad them all to one width."""
    cells = [[Piece(header, DIM)], *cells]
    width = max(map(width_of, cells))
    pads = [Piece(" " * (width - width_of(cell))) for cell in cells]
    return [[p, *c] if to_the_right else [*c, p] for p, c in zip(pads, cells, strict=True)]


def _cut(name: str, width: int) -> str:
    """Shorten a name. Those of a sweep often begin alike, so the end stays too."""
    if text_width(name) <= width:
        return name
    end = clip(name[::-1], width // 2)[::-1]
    return shorten(name, width - text_width(end)) + end

"""The table that one bar's epochs and `log` lines form above the block.

A value stands under its own name if `grid` finds a column for it, and otherwise after its name.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._core.events import Event, Kind
from ..._util.formatting import clean, text_width
from ...snapshot import Snapshot
from .. import phrases
from ..styled import DIM, GOOD, WARNING, Line, Piece, TableRow, join, width_of, wrap_pieces
from . import fields, grid, rows
from .fields import Options, field
from .grid import GAP, Grid, Place

_ROWS_BETWEEN_HEADERS = 20
_SECONDS_OF_A_SHORT_EPOCH = 10
_ROOM_FOR_AN_ITERATION = len("epoch 99")
_BEST, _EMPTY = Piece("  best", GOOD), Piece("")


class Table:
    """Writes one bar's epochs and `log` lines as rows. It remembers the header that is in force."""

    def __init__(self, options: Options) -> None:
        self.has_logs = False
        self._options = options
        self._written: dict[str, str] = {}  # This holds the `repr` of each metric's last value.
        self._widest: dict[str, int] = {}
        self._scientific: set[str] = set()
        self._epochs_are_short: bool | None = None
        self._subject: object = None  # It holds what the header depends on, besides the columns.
        self._leading = [0, 0]  # These are the widths of the epoch or step, and of the time.
        self._grid = Grid({}, {})
        self._ranks: str | None = None
        self._rows = 0

    def unchanged(self, snapshot: Snapshot) -> set[str]:
        """Return the names of the metrics that still have the value which the table gave them."""
        metrics, written = snapshot.metrics, self._written
        return {name for name in written.keys() & metrics if repr(metrics[name]) == written[name]}

    def add(self, event: Event, width: int, *, interrupted: bool = False) -> list[str]:
        """Return the lines for `event`. After another bar's rows, pass `interrupted`."""
        snapshot = event.snapshot
        self.has_logs |= event.kind is Kind.LOG
        names = snapshot.metrics if event.kind is Kind.EPOCH else event.logged
        chosen = fields.chosen_metrics(self._options, filter(snapshot.metrics.__contains__, names))
        metrics = {name: snapshot.metrics[name] for name in chosen}
        self._written.update({name: repr(value) for name, value in metrics.items()})
        self._scientific.update(name for name in metrics if fields.needs_exponent(metrics[name]))

        titles, leading = self._leading_cells(event)
        texts = {name: value.text for name, value in self._values(metrics).items()}
        is_new = self._make_room(event, titles, leading, texts, width)
        lines = []
        if is_new or interrupted or self._rows >= _ROWS_BETWEEN_HEADERS:
            self._ranks, self._rows = snapshot.ranks, 0
            lines = self._header(snapshot, titles, width)
        self._rows += 1
        return lines + self._row(event, leading, metrics, width)

    def _values(self, metrics: Mapping[str, object]) -> dict[str, Piece]:
        """Write the values. A column that has once needed scientific notation keeps it."""
        columns = {name: place.column for name, place in self._grid.places.items()}
        scientific = {columns.get(name, name) for name in self._scientific}
        return {
            name: fields.styled_value(value, scientific=columns.get(name, name) in scientific)
            for name, value in metrics.items()
        }

    def _leading_cells(self, event: Event) -> tuple[list[str], list[str]]:
        """Return the titles and the cells of the first two columns."""
        snapshot = event.snapshot
        if event.epoch_took and not self.has_logs:
            epoch, seconds = event.epoch_took
            if self._epochs_are_short is None:  # The first epoch sets one form for the column.
                self._epochs_are_short = seconds < _SECONDS_OF_A_SHORT_EPOCH
            took = f"{seconds:.2f}s" if self._epochs_are_short else fields.clock(seconds + 0.5)
            return ["epoch", "time"], [f"{epoch:,}", took]
        first = fields.number(snapshot, snapshot.iteration)
        if event.epoch_took:  # Among the rows of `log`, an epoch's row says that it is one.
            first = f"epoch {event.epoch_took[0]:,}"
        return [clean(snapshot.unit), "elapsed"], [first, fields.clock(snapshot.elapsed)]

    def _make_room(
        self, event: Event, titles: list[str], leading: list[str], texts: dict[str, str], width: int
    ) -> bool:
        """Lay the columns out afresh if this row needs that, and say whether they have changed."""
        snapshot, (places, widths, _) = event.snapshot, self._grid
        has_new_names = not texts.keys() <= self._widest.keys()
        holds = (titles, snapshot.label, width) == self._subject
        holds &= len(leading[0]) <= self._leading[0] and len(leading[1]) < self._leading[1]
        for name, text in texts.items():
            self._widest[name] = max(self._widest.get(name, 0), text_width(text))
            holds &= name not in places or text_width(text) < widths[places[name].column]
        if holds and not has_new_names:
            return False

        label = text_width(phrases.heading(snapshot) + titles[0])
        first = max(text_width(titles[0]), len(leading[0]), label * (label <= width // 4))
        first = max(first, self.has_logs * _ROOM_FOR_AN_ITERATION)
        second = GAP + max(len(titles[1]), len(leading[1]))
        room = width - first - second - len(_BEST.text) * bool(snapshot.best or event.is_best)
        names = fields.chosen_metrics(self._options, self._widest)
        planned = grid.plan({name: self._widest[name] for name in names}, room)
        if holds and planned.places == places:
            return False
        self._subject = titles, snapshot.label, width
        self._leading, self._grid = [first, second], planned
        return True

    def _header(self, snapshot: Snapshot, titles: list[str], width: int) -> list[str]:
        label, above = phrases.heading(snapshot), []
        if text_width(label + titles[0]) > self._leading[0]:
            label, above = "", rows.to_lines([field("label", Piece(label.rstrip()))], width)
        texts = [label + titles[0], titles[1], *[""] * bool(self._grid.split_width)]
        cells = [Piece(clean(text), DIM) for text in [*texts, *self._grid.widths]]
        drafts = [TableRow(cells, [], is_header=True)]
        if snapshot.ranks:
            self._add_note(drafts, 0, Piece(f"  ({clean(snapshot.ranks)})", DIM), width)
        return above + self._lines(drafts, width)

    def _row(
        self, event: Event, leading: list[str], metrics: Mapping[str, object], width: int
    ) -> list[str]:
        snapshot, (places, widths, split_width) = event.snapshot, self._grid
        values = self._values(metrics)
        if event.is_best and snapshot.best and (winner := snapshot.best.name) in values:
            values[winner] = Piece(values[winner].text, GOOD)
        cells = {place: values[name] for name, place in places.items() if name in values}
        drafts = []
        for split in sorted(dict.fromkeys(place.split for place in cells), key=grid.TRAIN.__ne__):
            line = [_EMPTY, _EMPTY, *[Piece(split.ljust(split_width - GAP), DIM)] * bool(split)]
            line += [cells.get(Place(split, column), _EMPTY) for column in widths]
            drafts.append(TableRow(line, []))
        drafts = drafts or [TableRow([], [])]
        drafts[0].cells[:2] = map(Piece, leading)
        named = [fields.named("value", name, values[name]) for name in values if name not in places]
        indent = self._leading[0] + GAP
        drafts += [TableRow([], rows.to_pieces(r)) for r in rows.flow(named, width, indent, indent)]

        if event.is_best:
            has_winner = [any(p.style == GOOD for p in self._pieces(each)) for each in drafts]
            self._add_note(drafts, has_winner.index(True) if any(has_winner) else 0, _BEST, width)
        if snapshot.ranks and snapshot.ranks != self._ranks:
            self._add_note(drafts, 0, Piece(f"  ({clean(snapshot.ranks)})", WARNING), width)
        return self._lines(drafts, width)

    def _add_note(self, drafts: list[TableRow], wanted: int, note: Piece, width: int) -> None:
        """Put `note` at the end of the line `wanted`, or else of the first line that has room."""
        for draft in [drafts[wanted], *drafts]:
            if width_of([*self._pieces(draft), note]) <= width:
                return draft.rest.append(note)
        drafts.append(TableRow([_EMPTY], [note]))

    def _pieces(self, draft: TableRow) -> list[Piece]:
        """Line the cells up on the right."""
        _, widths, split_width = self._grid
        pieces: list[Piece] = []
        sizes = [*self._leading, *[split_width] * bool(split_width), *widths.values()]
        for cell, size in zip(draft.cells, sizes, strict=False):
            pieces += Piece(" " * (size - text_width(cell.text))), cell
        return pieces + draft.rest

    def _lines(self, drafts: Sequence[TableRow], width: int) -> list[str]:
        lines: list[str] = []
        for draft in drafts:
            pieces = self._pieces(draft)
            while pieces and not pieces[-1].text.strip():
                pieces.pop()
            if width_of(pieces) > width:  # Not even the first columns fit.
                lines += map(join, wrap_pieces(pieces, width))
            else:
                lines.append(join(pieces, draft))
        return lines


def without_best(line: str) -> str:
    """Return a line of the table as it would be if it had set no best value."""

    def unmarked(pieces: Sequence[Piece]) -> list[Piece]:
        return [Piece(p.text) if p.style == GOOD else p for p in pieces if p != _BEST]

    if not isinstance(line, Line) or not (row := line.table_row):
        return line
    row = row._replace(cells=unmarked(row.cells), rest=unmarked(row.rest))
    return join(unmarked(line.pieces), row)

"""The table that one bar's epochs and `log` lines form above the block.

A value stands under its own name if `grid` finds a column for it, and otherwise after its name.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.events import Event, Kind
from ..._util.formatting import clean, text_width
from ...snapshot import Snapshot
from .. import phrases
from ..styled import DIM, GOOD, Piece, clip_line, join, pieces_of, width_of
from . import fields, grid, rows
from .fields import field
from .grid import GAP, SPLIT, TRAIN, Grid, Place

_ROWS_BETWEEN_HEADERS = 20
_SECONDS_OF_A_SHORT_EPOCH = 10
_ITERATION_ROOM = len("epoch 99")
_BEST, _EMPTY = Piece("  best", GOOD), Piece("")


class Table:
    """Writes one bar's epochs and `log` lines as rows. It remembers the header that is in force."""

    def __init__(self, patterns: Sequence[str] | None) -> None:
        """`patterns` is the `metrics` option of the renderer."""
        self.has_logs = False
        self._patterns = patterns
        self._written: dict[str, str] = {}  # This holds the `repr` of each metric's last value.
        self._scientific: set[str] = set()
        self._epochs_are_short: bool | None = None
        # Widths never shrink, so the columns soon settle.
        self._widest: dict[str, int] = {}
        self._leading = [0, 0]  # These are the widths of the epoch or step, and of the time.
        self._header: list[str] = []
        self._rows_to_header = 0

    def unchanged(self, snapshot: Snapshot) -> set[str]:
        """Return the names of the metrics that still have the value which the table gave them."""
        metrics, written = snapshot.metrics, self._written
        return {name for name in written.keys() & metrics if repr(metrics[name]) == written[name]}

    def add(self, event: Event, width: int, *, interrupted: bool = False) -> list[str]:
        """Return the lines for `event`. After another bar's rows, pass `interrupted`."""
        self.has_logs |= event.kind is Kind.LOG
        if interrupted:
            self._rows_to_header = 0
        values = self._take_values(event)
        if self.has_logs and not values:
            return []
        titles, leading = self._leading_cells(event)
        columns = self._plan(event, titles, leading, width)
        header, lines = self._header_lines(event.snapshot, titles, columns, width), []
        if header != self._header or not self._rows_to_header:
            lines = self._header = header
            self._rows_to_header = _ROWS_BETWEEN_HEADERS
        self._rows_to_header -= 1
        return lines + self._row(event, leading, values, columns, width)

    def _take_values(self, event: Event) -> dict[str, Piece]:
        """Write the values. A metric that has once needed scientific notation keeps it."""
        snapshot, metrics, values = event.snapshot, event.snapshot.metrics, {}
        given = metrics if event.kind is Kind.EPOCH else [n for n in event.logged if n in metrics]
        for name in fields.chosen_metrics(self._patterns, given):
            if fields.needs_exponent(metrics[name]):
                self._scientific.add(name)
            values[name] = fields.styled_value(snapshot, name, scientific=name in self._scientific)
            self._written[name] = repr(metrics[name])
            self._widest[name] = max(self._widest.get(name, 0), text_width(values[name].text))
        return values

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

    def _plan(self, event: Event, titles: list[str], leading: list[str], width: int) -> Grid:
        """Widen the first two columns for this row, and share the rest out among the metrics."""
        label = text_width(phrases.heading(event.snapshot) + titles[0])
        first = max(self._leading[0], text_width(titles[0]), len(leading[0]))
        first = max(
            first, label if label <= width // 4 else 0, _ITERATION_ROOM if self.has_logs else 0
        )
        second = max(self._leading[1], GAP + len(titles[1]), GAP + len(leading[1]))
        self._leading = [first, second]
        mark = len(_BEST.text) if event.snapshot.best or event.is_best else 0
        names = fields.chosen_metrics(self._patterns, self._widest)
        return grid.plan(
            {name: self._widest[name] for name in names}, width - first - second - mark
        )

    def _header_lines(
        self, snapshot: Snapshot, titles: list[str], columns: Grid, width: int
    ) -> list[str]:
        """The label and the ranks go above the titles if there is no room beside them."""
        label, above = phrases.heading(snapshot), []
        if text_width(label + titles[0]) > self._leading[0]:
            label, above = "", [field("label", Piece(label.rstrip()))]
        cells = [
            Piece(clean(text), DIM) for text in [label + titles[0], titles[1], *columns.widths]
        ]
        ranks = [Piece(f"  ({phrases.ranks(snapshot)})", DIM)] if snapshot.ranks else []
        if ranks and sum([*self._leading, *columns.widths.values()]) + width_of(ranks) > width:
            above, ranks = above + fields.ranks(snapshot), []
        return [*rows.to_lines(above, width), self._line(cells, ranks, columns, width)]

    def _row(
        self, event: Event, leading: list[str], values: dict[str, Piece], columns: Grid, width: int
    ) -> list[str]:
        """Return a line for each data split, and lines for the values that have no column."""
        best, places = event.snapshot.best, columns.places
        winner = best.name if event.is_best and best and best.name in values else None
        if winner is not None:
            values[winner] = Piece(values[winner].text, GOOD)
        cells = {place: values[name] for name, place in places.items() if name in values}
        splits = sorted(dict.fromkeys(place.split for place in cells), key=TRAIN.__ne__) or [""]
        marked = places[winner].split if winner in places else splits[0]
        lines, start = [], list(map(Piece, leading))
        for split in splits:
            cells[Place(split, SPLIT)] = Piece(split.ljust(columns.widths.get(SPLIT, 0) - GAP), DIM)
            line = start + [cells.get(Place(split, column), _EMPTY) for column in columns.widths]
            mark = [_BEST] if event.is_best and split == marked else []
            lines.append(self._line(line, mark, columns, width))
            start = [_EMPTY, _EMPTY]
        named = [fields.named("value", name, values[name]) for name in values if name not in places]
        indent = self._leading[0] + GAP
        return lines + rows.to_lines(named, width, indent, indent)

    def _line(self, cells: list[Piece], after: list[Piece], columns: Grid, width: int) -> str:
        """Line the cells up on the right."""
        pieces: list[Piece] = []
        for cell, size in zip(cells, [*self._leading, *columns.widths.values()], strict=True):
            pieces += Piece(" " * (size - text_width(cell.text))), cell
        pieces += after
        while pieces and not pieces[-1].text.strip():
            pieces.pop()
        return clip_line(join(pieces), width)


def without_best(line: str) -> str:
    """Return a line of the table as it would be if it had set no best value."""
    kept = [piece for piece in pieces_of(line) if piece != _BEST]
    return join([Piece(piece.text) if piece.style == GOOD else piece for piece in kept])

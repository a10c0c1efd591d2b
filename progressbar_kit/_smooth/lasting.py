"""The lines that stay above the block: tables of epochs and logs, notices and the closing line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._events import Event, Kind, Outcome
from .._formatting import clean, text_width
from .._styled import DIM, Line, Piece, join, width_of, wrap_pieces
from ..snapshot import Snapshot
from . import fields, rows, values
from .fields import BAD, GOOD, WARNING, Bar, Options, field

OUTCOME_COLOURS = {Outcome.FINISHED: GOOD, Outcome.STOPPED: WARNING, Outcome.FAILED: BAD}

_INDENT = 2
_ROWS_BETWEEN_HEADERS = 20
_COLUMN_GAP = 3  # A value may grow into all but one of these before its column has to widen.
_BEST = "best"
_SECONDS_OF_A_SHORT_EPOCH = 2


def closing(options: Options, event: Event, outcome: Outcome, width: int) -> list[str]:
    """Say how the run ended. What does not fit beside that goes in further rows."""
    snapshot = event.snapshot
    done, before = fields.amount(snapshot), "at "
    if epochs := snapshot.epoch:
        done, before = f"{epochs:,} epoch{'s' * (epochs != 1)} ({done})", "after "
    why = f"({clean(event.text)}) " if event.text else ""
    if outcome is Outcome.FINISHED and not why:
        before = ""
    word = Piece(outcome.value.capitalize(), OUTCOME_COLOURS[outcome])
    rest = Piece(f" {why}{before}{done} in {fields.took(snapshot.elapsed)}")
    first = [field("label", Piece(label.rstrip()))] if (label := _label(snapshot)) else []
    first.append(field("outcome", word, rest))
    if snapshot.speed is not None and fields.is_chosen(options, "speed"):
        first.append(fields.speed(snapshot))

    groups = []
    for name in options.fields or fields.NAMES:
        if name == "metrics":
            shown = values.metrics(Bar(options, snapshot), width)
            shown = [f._replace(name="value") if f.name == "metrics" else f for f in shown]
            groups += [shown, fields.best(snapshot)]
        elif name == "stages":
            groups.append(fields.stages(snapshot))
    after = [each for group in groups for each in group]
    if not any(each.name == "ranks" for each in after):
        first += fields.ranks(snapshot)
    if rows.width(first + after) <= width:
        first, groups = first + after, []
    laid_out = rows.flow(first, width, _INDENT, 0)
    laid_out += [row for group in groups for row in rows.flow(group, width, _INDENT, _INDENT)]
    return [rows.to_line(row, width) for row in laid_out]


def notice(event: Event, width: int) -> list[str]:
    """The mark at the start sets a notice apart where there is no colour."""
    text = f"! {_label(event.snapshot)}{clean(event.text or '')}"
    shown = [field("alert", Piece(text, WARNING)), fields.elapsed(event.snapshot)]
    return [rows.to_line(row, width) for row in rows.flow(shown, width, _INDENT, 0)]


def _label(snapshot: Snapshot) -> str:
    return f"{label}: " if (label := clean(snapshot.label or "")) else ""


class Table:
    """Writes one bar's epochs and `log` lines as rows. It remembers the header that is in force."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._subject: object = None  # It holds what the header depends on, besides the columns.
        self._leading: list[int] = []  # These are the widths of the epoch or step, and the time.
        self._columns: dict[str, int] = {}  # Each metric's width includes the gap before it.
        self._wrap_at = 0  # Columns beyond this go on in a further line, to leave room for a mark.
        self._ranks: str | None = None
        self._rows = 0
        self._written: dict[str, str] = {}
        self._epochs_are_short: bool | None = None

    def unchanged(self, snapshot: Snapshot) -> set[str]:
        """Return the names of the metrics that still have the value which the table gave them."""
        metrics, written = snapshot.metrics, self._written
        return {name for name in written.keys() & metrics if repr(metrics[name]) == written[name]}

    def add(self, event: Event, width: int, *, interrupted: bool = False) -> list[str]:
        """Return the lines for `event`. After another bar's rows, pass `interrupted`."""
        snapshot = event.snapshot
        titles, leading, first_room = self._leading_cells(event)
        names = snapshot.metrics if event.kind is Kind.EPOCH else event.logged
        chosen = fields.chosen_metrics(self._options, filter(snapshot.metrics.__contains__, names))
        values = {name: fields.value(snapshot.metrics[name]) for name in chosen}
        self._written.update({name: repr(snapshot.metrics[name]) for name in chosen})
        mark_room = len(f"  {_BEST}") if snapshot.best or event.is_best else 0

        lines: list[str] = []
        subject = titles, snapshot.label, width
        is_same_table = subject == self._subject
        holds = is_same_table and self._holds(leading, values, width - mark_room)
        if not holds or interrupted or self._rows >= _ROWS_BETWEEN_HEADERS:
            label = _label(snapshot)
            if text_width(label) > width // 3:
                lines += map(join, wrap_pieces([Piece(label.rstrip())], width))
                label = ""
            if not holds:
                first = max(text_width(label + titles[0]), first_room, len(leading[0]))
                self._leading = [first, _COLUMN_GAP + max(len(titles[1]), len(leading[1]))]
                earlier = self._columns if is_same_table else {}
                self._columns = _columns(earlier, values, width - mark_room - sum(self._leading))
            self._subject, self._ranks, self._rows = subject, snapshot.ranks, 0
            self._wrap_at = width - mark_room
            header = [label + titles[0], titles[1], *map(clean, self._columns)]
            whose = [Piece(f"({clean(snapshot.ranks)})", DIM)] if snapshot.ranks else []
            lines += self._lines([Piece(text, DIM) for text in header], whose, width, True)

        self._rows += 1
        marks = [Piece(_BEST, GOOD)] if event.is_best else []
        if snapshot.ranks and snapshot.ranks != self._ranks:
            marks.append(Piece(f"({clean(snapshot.ranks)})", WARNING))
        cells = [*leading, *(values.get(name, "") for name in self._columns)]
        return lines + self._lines(list(map(Piece, cells)), marks, width, False)

    def _leading_cells(self, event: Event) -> tuple[list[str], list[str], int]:
        """Return the titles and the cells of the first two columns, and the room for the first."""
        snapshot = event.snapshot
        if event.epoch_took and event.kind is Kind.EPOCH:
            epoch, seconds = event.epoch_took
            if self._epochs_are_short is None:  # The first epoch sets one form for the column.
                self._epochs_are_short = seconds < _SECONDS_OF_A_SHORT_EPOCH
            took = f"{seconds:.2f}s" if self._epochs_are_short else fields.clock(seconds + 0.5)
            return ["epoch", "time"], [f"{epoch:,}", took], 0
        total, unit = snapshot.training_length or (0, "")
        last = fields.number(snapshot, total) if unit == "iteration" else "10,000"
        cells = [fields.number(snapshot, snapshot.iteration), fields.clock(snapshot.elapsed)]
        return [clean(snapshot.unit), "elapsed"], cells, len(last)

    def _holds(self, leading: list[str], values: Mapping[str, str], width: int) -> bool:
        """Is there a place for each cell under the header?"""
        if len(leading[0]) > self._leading[0] or len(leading[1]) >= self._leading[1]:
            return False
        # A row of several lines must break where its header did, and is hard to read with blanks.
        takes_one_line = sum(self._leading) + sum(self._columns.values()) <= width
        if not takes_one_line and (len(values) < len(self._columns) or width != self._wrap_at):
            return False
        return all(text_width(text) < self._columns.get(name, 0) for name, text in values.items())

    def _lines(
        self, cells: Sequence[Piece], marks: Sequence[Piece], width: int, is_header: bool
    ) -> list[Line]:
        """Line the cells up on the right. Columns that do not fit go on in a further line."""
        sizes = [*self._leading, *self._columns.values()]
        broken: list[list[Piece]] = [[]]
        used = 0
        for cell, size in zip(cells, sizes, strict=True):
            if used and used + size > self._wrap_at:
                used = max(0, min(sum(self._leading), width - size))
                broken.append([Piece(" " * used)])
            broken[-1] += [Piece(" " * (min(size, width) - text_width(cell.text))), cell]
            used += size
        for mark in marks:
            # A mark goes on the first line that has room, so that it stays near its epoch.
            needed = 2 + text_width(mark.text)
            roomy = [pieces for pieces in broken if width_of(pieces) + needed <= width]
            if not roomy:
                broken.append([])
            (roomy or broken[-1:])[0].extend([Piece("  "), mark])

        lines = []
        for pieces in broken:
            while pieces and not pieces[-1].text.strip():
                pieces.pop()
            parts = wrap_pieces(pieces, width) if width_of(pieces) > width else [pieces]
            lines += [join(part) for part in parts if part]
        for line in lines:
            line.cells, line.is_header = [*cells, *marks] if line is lines[0] else (), is_header
        return lines


def _columns(earlier: dict[str, int], values: Mapping[str, str], width: int) -> dict[str, int]:
    """Size a column for each value. Earlier columns stay as well, if all fit in one line.

    So a metric that comes only now and then does not bring a new header each time.
    """
    needed = {
        name: max(
            earlier.get(name, 0), _COLUMN_GAP + max(text_width(clean(name)), text_width(text))
        )
        for name, text in values.items()
    }
    merged = {**earlier, **needed}
    return merged if sum(merged.values()) <= width else needed

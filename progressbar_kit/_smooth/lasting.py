"""The closing line and the notices, which stay above the block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .. import _formatting as formatting
from .._events import Event, Kind, Outcome
from .._formatting import clean, text_width
from .._styled import DIM, Line, Piece, join, width_of, wrap_pieces
from ..snapshot import Snapshot
from . import fields, rows
from .fields import BAD, GOOD, WARNING, Field, Options, field
from .rows import INDENT, SHORT_LABEL, SHORTEST_BAR

OUTCOME_COLOURS = {Outcome.FINISHED: GOOD, Outcome.STOPPED: WARNING, Outcome.FAILED: BAD}

_LONGEST_BAR = 24
_ROWS_BETWEEN_HEADERS = 20
_COLUMN_GAP = 3  # A value may grow into all but one of these before its column has to widen.
_BEST = "best"
_SECONDS_OF_A_SHORT_EPOCH = 2


def closing(
    options: Options, event: Event, outcome: Outcome, width: int, has_logs: bool
) -> list[str]:
    """Say how the run ended, beside its bar. What does not fit there goes in further rows."""
    snapshot, is_finished = event.snapshot, outcome is Outcome.FINISHED
    word, colour, why = outcome.value.capitalize(), OUTCOME_COLOURS[outcome], event.text
    if outcome is Outcome.FAILED and why == KeyboardInterrupt.__name__:
        word, colour, why = "Interrupted", WARNING, None
    texts = [f"({clean(why or '')})"] * bool(why) + _how_far(snapshot, is_finished, bool(why))
    words = [field("words", Piece(word, colour)), *(field("words", Piece(text)) for text in texts)]
    has_speed = snapshot.speed is not None and fields.is_chosen(options, "speed")
    speed = [fields.speed(snapshot)] * has_speed

    has_bar = fields.is_chosen(options, "bar")
    label = clean(snapshot.label or "") if has_bar else fields.heading(snapshot).rstrip()
    first = [field("label", Piece(label))] if label else []
    above = []
    if label and first[0].width > max(SHORT_LABEL, width - rows.width(words) - SHORTEST_BAR - 2):
        above, first = rows.to_lines(first, width), []
    if has_bar:
        # The bar shrinks for the speed, or else for the words, if that saves a row.
        wanted = words + speed * is_finished, words, words[:2]
        spare = [width - rows.width([*first, field("bar"), *beside]) for beside in wanted]
        length = next((each for each in spare if each >= SHORTEST_BAR), _LONGEST_BAR)
        length = min(length, _LONGEST_BAR, options.bar_length, width)
        first.append(fields.last_bar(1 if is_finished else snapshot.fraction, length, colour))
    first += words
    if is_finished or rows.width(first + speed) <= width:  # After an early end it matters little.
        first += speed

    groups = []
    for name in options.fields or fields.NAMES:
        if name == "metrics":
            groups += [_values(options, snapshot, has_logs), fields.best(snapshot)]
        elif name == "stages":
            groups.append(fields.stages(snapshot))
    after = [each for group in groups for each in group]
    if not any(each.name == "ranks" for each in after):
        first += fields.ranks(snapshot)
    if rows.width(first + after) <= width:
        first, groups = first + after, []
    below = [line for group in groups for line in rows.to_lines(group, width, INDENT)]
    return above + rows.to_lines(first, width) + below


def _how_far(snapshot: Snapshot, is_finished: bool, has_reason: bool) -> list[str]:
    """Word what was done and in what time. A run that ended early names its total too."""
    total, unit = (not is_finished and snapshot.training_length) or (0, "")
    done = [fields.amount(snapshot, None if is_finished else fields.total_iterations(snapshot))]
    if unit == "epoch":
        done = [f"{snapshot.epoch or 0:,}/{formatting.count(total)} epochs", f"({done[0]})"]
    elif epochs := snapshot.epoch:
        done = [f"{epochs:,} epoch{'s' * (epochs != 1)}", f"({done[0]})"]
    if has_reason or not is_finished:
        done[0] = f"at {done[0]}"
    took = f"{'in' if is_finished else 'after'} {fields.took(snapshot.elapsed)}"
    return [*done, f"{took} of {fields.took(total)}" if unit == "second" else took]


def _values(options: Options, snapshot: Snapshot, has_logs: bool) -> list[Field]:
    """Return the metrics and tallies. A recent mean comes with the exact one, if they differ."""
    exact_is = " (mean since the last log)" if has_logs else " (mean of all)"
    shown = []
    for name in fields.chosen_metrics(options, snapshot.metrics):
        recent = fields.styled_value(snapshot.metrics[name])
        exact = fields.styled_value(snapshot.means.get(name, snapshot.metrics[name]))
        if exact == recent:
            shown.append(fields.named("value", name, recent))
        else:
            shown.append(fields.named("value", name, exact, Piece(exact_is, DIM)))
            shown.append(fields.named("value", name, recent, Piece(" (recent mean)", DIM)))
    shown += [each._replace(name="value") for each in fields.tallies(snapshot)]
    return fields.ranks(snapshot) + shown if shown else []


def notice(event: Event, width: int) -> list[str]:
    """The mark at the start sets a notice apart where there is no colour."""
    text = f"! {fields.heading(event.snapshot)}{clean(event.text or '')}"
    return rows.to_lines(
        [field("alert", Piece(text, WARNING)), fields.elapsed(event.snapshot)], width
    )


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
        self.has_logs = False
        self._written: dict[str, str] = {}
        self._epochs_are_short: bool | None = None

    def unchanged(self, snapshot: Snapshot) -> set[str]:
        """Return the names of the metrics that still have the value which the table gave them."""
        metrics, written = snapshot.metrics, self._written
        return {name for name in written.keys() & metrics if repr(metrics[name]) == written[name]}

    def add(self, event: Event, width: int, *, interrupted: bool = False) -> list[str]:
        """Return the lines for `event`. After another bar's rows, pass `interrupted`."""
        snapshot = event.snapshot
        self.has_logs |= event.kind is Kind.LOG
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
            label = fields.heading(snapshot)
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

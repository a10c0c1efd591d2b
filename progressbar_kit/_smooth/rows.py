"""Fields put side by side in rows that fit a width, and rows turned into lines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._styled import DIM, Line, Piece, clip_line, join, width_of, wrap_pieces
from .fields import SEPARATOR, Field, field

# A bar gives up columns to the metrics only down to the first length, and to the figures down to
# the second.
GOOD_BAR, SHORTEST_BAR = 15, 8
SHORT_LABEL = 12  # A label up to this wide stays beside its bar.

_DOT, _SPACE, _TWO_SPACES = Piece(SEPARATOR, DIM), Piece(" "), Piece("  ")
_CONTINUED = "continued"  # This is the name of the later parts of a field that had to be broken.


class Row(NamedTuple):
    indent: int
    fields: Sequence[Field]


def gap(left: str, right: str) -> Piece:
    """Return what stands between two fields with these names."""
    if left in ("label", "bar") or right == "bar":
        return _SPACE
    return _TWO_SPACES if left == "percent" else _DOT


def width(fields: Sequence[Field]) -> int:
    return room(fields) - sum([each.room - each.width for each in fields])


def room(fields: Sequence[Field]) -> int:
    """Return the columns to set aside for fields whose figures will change."""
    total, before = 0, None
    for each in fields:
        total += each.room + (len(gap(before, each.name).text) if before else 0)
        before = each.name
    return total


def flow(fields: Iterable[Field], columns: int, indent: int, first_indent: int) -> list[Row]:
    """Fill rows with fields. A field is broken only if it is wider than a whole line."""
    rows: list[Row] = []
    current: list[Field] = []
    used = 0
    for each in fields:
        needed = len(gap(current[-1].name, each.name).text) + each.width if current else 0
        if current and used + needed <= columns:
            current.append(each)
            used += needed
            continue
        start = indent if rows else first_indent
        if each.width > columns:
            *parts, each = _broken(each, columns - start)
            rows += [Row(start, [part]) for part in parts]
        start = max(0, min(start, columns - each.width))
        current, used = [each], start + each.width
        rows.append(Row(start, current))
    return rows


def _broken(whole: Field, columns: int) -> list[Field]:
    first, *rest = wrap_pieces(whole.pieces, columns) or [[]]
    return [field(whole.name, *first), *(field(_CONTINUED, *part) for part in rest)]


def flow_groups(groups: Sequence[Sequence[Field]], columns: int, indent: int) -> list[Row]:
    """Put all the groups in one row if they fit, and otherwise start a row for each group."""
    everything = [each for group in groups for each in group]
    if everything and indent + room(everything) <= columns:
        return [Row(indent, everything)]
    return [row for group in groups for row in flow(group, columns, indent, indent)]


def cut(rows: list[Row], most: int, columns: int) -> list[Row]:
    """Keep at most `most` rows. The last of them says how many fields are hidden."""
    if len(rows) <= most:
        return rows
    hidden = sum(each.name != _CONTINUED for row in rows[most:] for each in row.fields)
    indent, fields = rows[most - 1]
    return [*rows[: most - 1], Row(indent, fit(fields, columns - indent, max(1, hidden)))]


def fit(fields: Sequence[Field], columns: int, hidden: int = 0) -> list[Field]:
    """Drop fields from the end until the rest fit, with a ``+2`` for all that are hidden."""
    if not hidden and width(fields) <= columns:
        return list(fields)
    for kept in range(min(len(fields), max(0, columns)), -1, -1):
        more = hidden + len(fields) - kept
        shown = [*fields[:kept], field("more", Piece(f"+{more}", DIM))]
        if more and width(shown) <= columns:
            return shown
    return list(fields[:1])


def to_line(row: Row, columns: int) -> str:
    pieces = [Piece(" " * row.indent)] if row.indent else []
    before = None
    for each in row.fields:
        if before:
            between = gap(before.name, each.name)
            # An empty cell of a column has only its padding, and no dot follows it.
            is_empty = len(before.pieces) == 1 and before.pieces[0].text.isspace()
            pieces.append(Piece(" " * len(between.text)) if is_empty else between)
        pieces += each.pieces
        before = each
    return clip_line(join(pieces), columns)


def bar_span(lines: Sequence[str]) -> tuple[int, int] | None:
    """Return the columns at which the first bar in `lines` starts and ends."""
    for line in lines:
        if isinstance(line, Line):
            for index, piece in enumerate(line.pieces):
                if piece.bar:
                    start = width_of(line.pieces[:index])
                    return start, start + piece.bar[1]
    return None

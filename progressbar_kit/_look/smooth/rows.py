"""Fields put side by side in rows that fit a width, and rows turned into lines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..._util.formatting import wrap
from ..styled import DIM, Piece, join
from .fields import SEPARATOR, Field, field

SHORTEST_BAR = 8
INDENT = 2

_DOT = Piece(SEPARATOR, DIM)
_NEVER_HIDDEN = ("alert", "percent")  # A row that is cut is clipped before it loses these.
_WORD = "word"  # This names each word of a field that had to be broken, but for the last.


class Row(NamedTuple):
    indent: int
    fields: Sequence[Field]


def gap(left: Field, right: Field) -> int:
    """Return the columns between two fields."""
    if left.name == "metrics" and right.name != "more":
        # The gap takes up the value's changes of sign and size, so the next field stays in place.
        return 1 + left.room - left.width
    if left.name in ("label", "bar", _WORD) or right.name == "bar":
        return 1
    return 2 if left.name == "percent" else len(SEPARATOR)


def width(fields: Sequence[Field]) -> int:
    return sum([each.width for each in fields]) + sum(map(gap, fields, fields[1:]))


def room(fields: Sequence[Field]) -> int:
    """Return the columns to set aside for fields whose figures will change."""
    # A metric's gap lies within its room, but for one column.
    gaps = [1 if left.name == "metrics" else gap(left, right) for left, right in pairwise(fields)]
    return sum([each.room for each in fields]) + sum(gaps)


def flow(fields: Iterable[Field], columns: int, indent: int, first_indent: int) -> list[Row]:
    """Fill rows with fields. A field is broken only if it is wider than a whole line."""
    rows: list[Row] = []
    current: list[Field] = []
    used = 0
    for each in [part for whole in fields for part in _parts(whole, columns, indent)]:
        needed = gap(current[-1], each) + each.width if current else 0
        if current and used + needed <= columns:
            current.append(each)
            used += needed
        else:
            start = max(0, min(indent if rows else first_indent, columns - each.width))
            current, used = [each], start + each.width
            rows.append(Row(start, current))
    return rows


def _parts(whole: Field, columns: int, indent: int) -> list[Field]:
    """Return a field as it is if it fits in a line, and otherwise its words."""
    if whole.width <= columns:
        return [whole]
    words = [
        field(_WORD, Piece(part, piece.style))
        for piece in whole.pieces
        for word in piece.text.split()
        for part in wrap([word], columns - indent)
    ]
    return [*words[:-1], words[-1]._replace(name=whole.name)] if words else []


def flow_groups(groups: Sequence[Sequence[Field]], columns: int, indent: int) -> list[Row]:
    """Put all the groups in one row if they fit, and otherwise start a row for each group."""
    everything = [each for group in groups for each in group]
    if everything and indent + room(everything) <= columns:
        return [Row(indent, everything)]
    return [row for group in groups for row in flow(group, columns, indent, indent)]


def add_if_room(rows: list[Row], more: Sequence[Field], columns: int) -> list[Row]:
    """Put fields that are not worth a row of their own into the first row that has room."""
    for index, (indent, fields) in enumerate(rows if more else ()):
        if indent + width([*fields, *more]) <= columns:
            return [*rows[:index], Row(indent, [*fields, *more]), *rows[index + 1 :]]
    return rows


def cut(rows: list[Row], most: int, columns: int) -> list[Row]:
    """Keep at most `most` rows. The last of them says how many fields are hidden."""
    if len(rows) <= most:
        return rows
    # The last row takes what it can from the rows below it, since it may have room to spare.
    indent, kept = rows[most - 1].indent, [each for row in rows[most - 1 :] for each in row.fields]
    more: list[Field] = []
    hidden = 0
    while (
        len(kept) > 1
        and kept[-1].name not in _NEVER_HIDDEN
        and indent + width(kept + more) > columns
    ):
        hidden += kept.pop().name != _WORD
        more = [field("more", Piece(f"+{hidden} more", DIM))]
    if indent + width(kept + more) <= columns:
        kept += more
    return [*rows[: most - 1], Row(indent, kept)]


def to_pieces(row: Row) -> list[Piece]:
    pieces = [Piece(" " * row.indent)] if row.indent else []
    before = None
    for each in row.fields:
        if before:
            size = gap(before, each)
            # An empty cell of a column has only its padding, and no dot follows it.
            is_empty = len(before.pieces) == 1 and before.pieces[0].text.isspace()
            is_padding = is_empty or (before.name == "metrics" and each.name != "more")
            has_dot = size == len(SEPARATOR) and not is_padding
            pieces.append(_DOT if has_dot else Piece(" " * size))
        pieces += each.pieces
        before = each
    return pieces


def to_lines(
    fields: Iterable[Field], columns: int, first_indent: int = 0, indent: int = INDENT
) -> list[str]:
    """Fill lines with fields."""
    return [join(to_pieces(row)) for row in flow(fields, columns, indent, first_indent)]

"""Lines of text that are made of styled pieces.

A renderer says what each piece looks like, and a stream turns that into escape codes or HTML.
As a string, a line is plain text, so whatever knows nothing of styles can still use it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._util import checks
from .._util.formatting import COLOUR_CODE, clean, clip, text_width
from .._util.locks import import_late

# A style is one of these, or a colour that `check_colour` accepts, or a colour code of the user's.
PLAIN, DIM, BOLD = "", "dim", "bold"
GOOD, WARNING, BAD = "green", "yellow", "red"
TRACK = "track"  # This is the part of a bar that is not filled yet.

_EIGHT_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
PALETTE = (*_EIGHT_COLOURS, *(f"bright_{name}" for name in _EIGHT_COLOURS))


class Piece(NamedTuple):
    text: str
    style: str = PLAIN
    # The filled part of a bar says from which fraction to which it reaches, and how many columns
    # the bar has, so that HTML can draw it.
    bar: tuple[float, float, int] | None = None


class Line(str):
    """A line that remembers its pieces. Make one with `join`."""

    pieces: Sequence[Piece]


def join(pieces: Sequence[Piece]) -> Line:
    line = Line("".join([piece.text for piece in pieces]))
    line.pieces = pieces
    return line


def pieces_of(line: str) -> Sequence[Piece]:
    return line.pieces if isinstance(line, Line) else [Piece(line)]


def from_colour_codes(text: str) -> Line:
    """Make a line from the text of a user's renderer. Other control codes are spelled out."""
    if isinstance(text, Line):
        return text
    first, *rest = COLOUR_CODE.split(text)
    coded = zip(rest[::2], rest[1::2], strict=True)
    return join([Piece(clean(first)), *(Piece(clean(part), code) for code, part in coded)])


def is_colour_code(style: str) -> bool:
    return style.startswith("\x1b")


def clip_line(line: str, width: int) -> str:
    """Cut a line to `width` columns, and keep its styles."""
    if (left := len(clip(line, width))) == len(line):
        return line
    pieces = []
    for piece in pieces_of(line):
        pieces.append(Piece(piece.text[:left], piece.style))
        left -= len(pieces[-1].text)
    return join(pieces)


def width_of(pieces: Iterable[Piece]) -> int:
    return text_width("".join([piece.text for piece in pieces]))


def check_colour(colour: object) -> str:
    """Return `colour` if blessed knows that name, or if it has the form ``#rrggbb``."""
    name = checks.string("colour", colour)
    # The common colours are told without blessed, which is slow to import.
    if name in PALETTE or re.fullmatch("#[0-9a-fA-F]{6}", name) or name in _named_colours():
        return name
    takes = (
        f"one of {', '.join(map(repr, _EIGHT_COLOURS))}, with or without 'bright_' before it; "
        "another name that blessed knows, such as 'orange'; or '#rrggbb'"
    )
    raise ValueError(checks.wrong("colour", takes, colour))


def as_hex(colour: str) -> str:
    """Return a colour from outside the terminal's palette in the form ``#rrggbb``."""
    return colour if colour.startswith("#") else str(_named_colours()[colour])


def _named_colours() -> dict[str, object]:
    return import_late("blessed.colorspace").X11_COLORNAMES_TO_RGB  # type: ignore[no-any-return]

"""Styled lines as HTML for a notebook, with real bars and tables, and no script or style sheet.

Text takes the theme's own colour, and our colours are mid-tones, to suit light and dark themes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from ..._locks import import_late
from ..._styled import BOLD, DIM, PLAIN, TRACK, Line, Piece, as_hex, is_colour_code, pieces_of

_MID_TONES = {
    "black": "#777777",
    "red": "#e04a4a",
    "green": "#2a9648",
    "yellow": "#b07d00",
    "blue": "#4a7fe0",
    "magenta": "#b85cc7",
    "cyan": "#1a9bb0",
    "white": "#999999",
}
_EMPHASES = {DIM: "opacity:.65", BOLD: "font-weight:bold"}
# <pre> also keeps MathJax away from the dollar signs in users' text.
_TEXT = '<pre style="margin:0;line-height:1.5;white-space:pre-wrap">{}</pre>'
_TABLE = (
    '<table style="margin:0 0 8px;border-collapse:collapse;color:inherit;font-size:inherit;'
    'font-family:monospace;text-align:right">{}</table>'
)
_CELL = '<{0} style="padding:2px 10px">{1}</{0}>'
_BAR = (
    '<span role="progressbar" aria-valuenow="{percent:.1f}" style="display:inline-block;'
    "width:{length}ch;height:8px;vertical-align:middle;border-radius:4px;overflow:hidden;"
    'background-color:rgba(128,128,128,0.25)"><span style="display:block;width:{percent:.1f}%;'
    'height:8px;border-radius:4px;background-color:{colour}"></span></span>'
)


def to_html(lines: Iterable[str]) -> str:
    parts = []
    for is_table, group in groupby(lines, lambda line: getattr(line, "cells", None) is not None):
        if is_table:
            parts.append(_tables([line for line in group if isinstance(line, Line) and line.cells]))
        else:
            parts.append(_TEXT.format("\n".join(_text(pieces_of(line)) for line in group)))
    return "".join(parts)


def _tables(lines: Sequence[Line]) -> str:
    """A header starts a new table, unless it only repeats the last one."""
    tables: list[list[str]] = [[]]
    header = None
    for line in lines:
        cells = line.cells or ()
        if not line.is_header:
            tables[-1].append("".join(_cell("td", cell) for cell in cells))
        elif cells != header:
            header = cells
            tables.append(["".join(_cell("th", Piece(cell.text)) for cell in cells)])
    return "".join(
        _TABLE.format("".join(f"<tr>{row}</tr>" for row in rows)) for rows in tables if rows
    )


def _cell(tag: str, cell: Piece) -> str:
    # MathJax would typeset text between two dollar signs, but it does not look across a tag.
    html = _piece(cell).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return _CELL.format(tag, html)


def _text(pieces: Sequence[Piece]) -> str:
    return "".join(map(_piece, pieces))


def _piece(piece: Piece) -> str:
    text: str = import_late("html").escape(piece.text)
    style = piece.style
    if piece.bar:
        start, end, length = piece.bar
        return _BAR.format(percent=100 * (end - start), length=length, colour=_colour(style))
    if style == TRACK:  # It was drawn with the filled part.
        return ""
    if style == PLAIN or is_colour_code(style) or not text:
        return text
    return f'<span style="{_EMPHASES.get(style) or "color:" + _colour(style)}">{text}</span>'


def _colour(name: str) -> str:
    return _MID_TONES.get(name.removeprefix("bright_")) or as_hex(name)

"""Styled lines as HTML for a notebook, with real bars, and no script or style sheet.

Text takes the theme's own colour, and our colours are mid-tones, to suit light and dark themes.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..._look import styled
from ..._look.styled import BOLD, DIM, PLAIN, TRACK, Piece, pieces_of
from ..._util.formatting import text_width
from ..._util.locks import import_late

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
# Our text has the font and the left edge of what the cell prints. Jupyter indents that text by
# these classes, differently at each width. The variables are Jupyter's, marimo's and VS Code's.
_PAGE = (
    '<div class="jp-RenderedText jp-OutputArea-output" style="line-height:1.4;overflow-x:auto;'
    "font-family:var(--jp-code-font-family,var(--monospace-font,var(--vscode-editor-font-family,"
    'monospace)));font-size:var(--jp-code-font-size,13px)">{}</div>'
)
# <pre> also keeps MathJax away from the dollar signs in users' text. Lines do not wrap, so that
# columns stay lined up. In a narrow window the bars shrink, and then the output scrolls.
_TEXT = '<pre style="margin:0;padding:0;font:inherit;background:none;white-space:pre">{}</pre>'
# A bar gives up as many columns as the longest line lacks, so that bars stay lined up.
_BAR = (
    '<span role="progressbar" aria-valuenow="{percent:.1f}" style="display:inline-block;'
    "width:{length}ch;max-width:max(4ch,100% - {others}ch);height:8px;vertical-align:middle;"
    'border-radius:4px;overflow:hidden;background-color:rgba(128,128,128,0.25)">'
    '<span style="display:block;width:{percent:.1f}%;min-width:{least}px;margin-left:{start:.1f}%;'
    'height:8px;border-radius:4px;background-color:{colour}"></span></span>'
)


def to_html(lines: Sequence[str]) -> str:
    with_bars = [line for line in lines if any(piece.bar for piece in pieces_of(line))]
    longest = max(map(text_width, with_bars), default=0)
    return _PAGE.format(_TEXT.format("\n".join(_line(pieces_of(line), longest) for line in lines)))


def _line(pieces: Sequence[Piece], longest: int) -> str:
    return "".join(_bar(each, *each.bar, longest) if each.bar else _piece(each) for each in pieces)


def _bar(piece: Piece, start: float, end: float, length: int, longest: int) -> str:
    return _BAR.format(
        start=100 * start,
        percent=100 * (end - start),
        least=4 if piece.text else 0,
        length=length,
        others=longest - length + 1,
        colour=_colour(piece.style),
    )


def _piece(piece: Piece) -> str:
    text: str = import_late("html").escape(piece.text)
    style = piece.style
    if style == TRACK:  # It is drawn with the filled part.
        return ""
    if style == PLAIN or styled.is_colour_code(style) or not text:
        return text
    return f'<span style="{_EMPHASES.get(style) or "color:" + _colour(style)}">{text}</span>'


def _colour(name: str) -> str:
    return _MID_TONES.get(name.removeprefix("bright_")) or styled.as_hex(name)

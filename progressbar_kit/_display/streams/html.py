"""Styled lines as HTML for a notebook, with real bars and tables, and no script or style sheet.

Text takes the theme's own colour, and our colours are mid-tones, to suit light and dark themes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from ..._look import styled
from ..._look.styled import BOLD, DIM, PLAIN, TRACK, Piece, TableRow, pieces_of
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
# <pre> also keeps MathJax away from the dollar signs in users' text.
_TEXT = '<pre style="margin:0;padding:0;font:inherit;background:none;white-space:pre-wrap">{}</pre>'
_FIELD = '<span style="display:inline-block">{}</span>'
_TABLE = (
    '<table style="margin:0 0 6px;border-collapse:collapse;color:inherit;font:inherit">{}</table>'
)
_ROW = '<tr style="background:none;font:inherit">{}</tr>'
_CELL = '<{0} style="padding:0 0 0 {1}ch;font:inherit;white-space:pre;text-align:right">{2}</{0}>'
_REST = '<td colspan="99" style="padding:0;font:inherit;white-space:pre;text-align:left">{}</td>'
# A bar gives up as many columns as the longest line lacks, so that bars stay lined up.
_BAR = (
    '<span role="progressbar" aria-valuenow="{percent:.1f}" style="display:inline-block;'
    "width:{length}ch;max-width:max(4ch,100% - {others}ch);height:8px;vertical-align:middle;"
    'border-radius:4px;overflow:hidden;background-color:rgba(128,128,128,0.25)">'
    '<span style="display:block;width:{percent:.1f}%;min-width:{least}px;margin-left:{start:.1f}%;'
    'height:8px;border-radius:4px;background-color:{colour}"></span></span>'
)


def to_html(lines: Iterable[str]) -> str:
    parts = []
    header = None
    for is_text, group in groupby(lines, lambda line: _table_row(line) is None):
        if is_text:
            parts.append(_text(list(group)))
            continue
        # Each table sizes its columns by itself, so rows that follow a notice need the header too.
        # A header that only repeats the last one starts no new table.
        tables: list[list[TableRow]] = []
        for row in filter(None, map(_table_row, group)):
            if row.is_header:
                header = row
                continue
            if not tables or (header and header != tables[-1][0]):
                tables.append([header] if header else [])
            tables[-1].append(row)
        parts += [_TABLE.format("".join(map(_row, table))) for table in tables]
    return _PAGE.format("".join(parts))


def _table_row(line: str) -> TableRow | None:
    return getattr(line, "table_row", None)


def _row(row: TableRow) -> str:
    tag = "th" if row.is_header else "td"
    cells = [_CELL.format(tag, 2 if i else 0, _in_a_cell([c])) for i, c in enumerate(row.cells)]
    rest = _REST.format(_in_a_cell(row.rest)) if row.rest else ""
    return _ROW.format("".join(cells) + rest)


def _in_a_cell(pieces: Sequence[Piece]) -> str:
    # MathJax would typeset text between two dollar signs, but it does not look across a tag.
    # nbconvert would shrink a run of plain spaces to one.
    html = "".join(map(_piece, pieces)).replace("  ", "&#160; ")
    return html.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _text(lines: Sequence[str]) -> str:
    with_bars = [line for line in lines if any(piece.bar for piece in pieces_of(line))]
    longest = max(map(text_width, with_bars), default=0)
    return _TEXT.format("\n".join(_line(pieces_of(line), longest) for line in lines))


def _line(pieces: Sequence[Piece], longest: int) -> str:
    """Put each field in a box of its own, so that a narrow window breaks only between fields."""
    html = field = ""
    for piece in pieces:
        if piece.bar:
            html, field = html + field + _bar(piece, *piece.bar, longest), ""
        else:
            field += _piece(piece)
        if piece.is_gap:
            html, field = html + _FIELD.format(field), ""
    return html + _FIELD.format(field)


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

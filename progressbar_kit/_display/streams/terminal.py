"""Shows bars on a terminal: the lines that stay, and below them the block that is redrawn.

A job in the background gets only the lines that stay.
"""

from __future__ import annotations

import re
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ..._look.styled import DIM, PLAIN, TRACK, Line, is_colour_code
from ..._util.locks import call_importing
from ..environment import Terminal
from ..sharing.screen import Screen
from .plain import PlainStream

if TYPE_CHECKING:
    import blessed


class TerminalStream(PlainStream):
    def __init__(self, out: Any, terminal: Terminal) -> None:
        super().__init__(out)
        self._screen = Screen(terminal.kind, terminal.descriptor)
        self._kind, self.uses_blessed = terminal.kind, terminal.wants_colour

    @property
    def live(self) -> bool:
        return self._screen.is_in_foreground()

    def open(self) -> None:
        super().open()
        # All the bars on one terminal share the first one's screen.
        self._channel.screen = self._screen = self._channel.screen or self._screen

    def size(self) -> tuple[int, int]:
        columns, rows = self._screen.size()
        return columns, rows - 1  # One row is the cursor's.

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        try:
            term = _in_colour(self._kind) if self.uses_blessed and (lines or block) else None
        except Exception:  # Python cannot import while it shuts down, but the lines still matter.
            super().write(lines, [], closing=closing)
            raise
        # A wrapper around a terminal may keep a log, which should have no escape codes.
        is_wrapped = self._screen.tty is not None and not self._tap.is_bare
        lasting = [self._styled(line, None if is_wrapped else term) for line in lines]
        styled_block = [self._styled(line, term) for line in block]
        self._channel.send(self._tap, lasting, styled_block, closing=closing)

    def _styled(self, line: str, term: blessed.Terminal | None) -> str:
        """Return `line` with the codes for its styles, or without them if `term` is None."""
        if term is None or not isinstance(line, Line):
            return self._encodable(line)
        normal, ending = _code(term, "normal"), ""
        parts: list[str] = []
        for text, style, _ in line.pieces:
            if is_colour_code(style):  # It adds to the user's earlier codes.
                parts += style, text
                ending = normal
            elif style == PLAIN or not text:
                parts.append(text)
            else:
                parts += _code(term, style), text, normal
        return self._encodable("".join(parts) + ending)


@cache
def _in_colour(kind: str) -> blessed.Terminal | None:
    """Return blessed's description of a terminal whose TERM is `kind`, if that has colours.

    The first call imports blessed, which takes the display's thread about 0.2 s.
    """

    def load() -> blessed.Terminal:
        import blessed

        # Given the real stdout, blessed would query the terminal and read stdin.
        stand_in: Any = SimpleNamespace(fileno=lambda: 1, write=len, flush=lambda: None)
        return blessed.Terminal(kind or None, stand_in, force_styling=True)

    term = call_importing(load)
    return term if term.number_of_colors else None


@cache
def _code(term: blessed.Terminal, style: str) -> str:
    """Return the code for a style. blessed picks the nearest colour that the terminal has."""
    if style.startswith("#"):
        return term.color_rgb(*bytes.fromhex(style[1:]))
    if style.startswith("bright_") and term.number_of_colors < 16:
        style = style.removeprefix("bright_")
    # Terminfo's delays, such as ``$<2>``, would be printed.
    return re.sub(r"\$<[\d.*/]+>", "", getattr(term, DIM if style == TRACK else style))

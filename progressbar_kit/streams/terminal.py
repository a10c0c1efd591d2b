"""A block redrawn in place, below the cursor.

The cursor rests on the empty line above the block. So whatever writes behind our back loses
nothing, a narrowed terminal leaves no stale rows, and a killed job leaves a sane terminal.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import blessed

from ..formatting import Accented
from . import files
from .plain import PlainStream

if sys.platform != "win32":
    import termios

# Terminfo's "index" is a newline, which the tty turns into CR LF, losing the column. And its
# entries for tmux and screen lack auto-wrap control, which both have.
_INDEX, _WRAP_OFF, _WRAP_ON = "\x1bD", "\x1b[?7l", "\x1b[?7h"
_REPAINTS_BETWEEN_FRAMES = 20  # so that a flood of prints is not slowed by the block


class _Terminal(blessed.Terminal):
    @property
    def does_styling(self) -> bool:
        return True  # NO_COLOR would otherwise blank cursor movement too


@cache  # making one takes milliseconds
def _capabilities(kind: str | None, descriptor: int) -> blessed.Terminal:
    # Given the real stdout, blessed queries the terminal and reads stdin. A stand-in gets neither.
    stand_in: Any = SimpleNamespace(fileno=lambda: descriptor, write=len, flush=lambda: None)
    return _Terminal(kind=kind, stream=stand_in)


class TerminalStream(PlainStream):
    live = True

    def __init__(self, out: Any, colour: bool) -> None:
        super().__init__(out)
        self.inherited = False  # by a forked child, whose parent draws the block
        descriptor = files.descriptor(out)
        self._tty = descriptor if descriptor is not None and os.isatty(descriptor) else None
        kind = os.environ.get("TERM")
        self._term = _capabilities(None if kind in ("", "dumb") else kind, self._tty or 1)
        if not self._term.save:  # told to redraw where terminfo knows no way to
            self._term = _capabilities("xterm", self._tty or 1)
        self._colour = colour
        self._block: list[str] = []
        self._painted: list[str] = []
        self._repaints = 0

    def open(self) -> None:
        super().open()
        self._channel.terminal = self._channel.terminal or self

    def close(self) -> None:
        if self._channel.terminal is self:
            self._channel.terminal = None
        super().close()

    def size(self) -> tuple[int, int]:
        columns, rows = (0, 0) if self._tty is None else os.get_terminal_size(self._tty)
        return columns or 80, (rows or 24) - 1  # one row is the cursor's

    def show(self, lines: list[str], block: list[str], *, closing: bool = False) -> None:
        self._block = [self._styled(line) for line in block]
        self._repaints = _REPAINTS_BETWEEN_FRAMES
        if lines or self._block != self._painted:
            super().show(lines, block, closing=closing)

    def eager(self) -> bool:
        """Should the block come back at once after a line of the job's?"""
        self._repaints -= 1
        return self._repaints >= 0 and not self.inherited

    def erase(self, column: int) -> str:
        """What to write to remove the block."""
        painted, self._painted = self._painted, []
        if (painted or (self.inherited and not column)) and self._is_ours():
            return self._frame([], clear_line=not column)
        return ""

    def paint(self, column: int, mid_line: bool) -> str:
        """What to write to draw the block, with the cursor at `column`."""
        if not self._block:
            return self.erase(column)
        # Moving a cursor that waits at the right margin would cost the job a character.
        at_margin = column and column % self.size()[0] == 0
        if self.inherited or at_margin or not self._is_ours():
            return ""
        self._painted = self._block
        return self._frame(self._block, clear_line=not mid_line)

    def _frame(self, lines: list[str], clear_line: bool) -> str:
        term, rows = self._term, max(1, len(lines))
        # After a line written behind our back, the cursor stands on leftovers of the block.
        leftovers = term.clear_eol if clear_line and not self._is_editing() else ""
        make_room = _INDEX * rows + term.move_up(rows)
        # Erasing from the line below also keeps tmux from saving the screen to scrollback.
        before = _unpadded(f"{leftovers}{make_room}{term.save}\r\n{term.clear_eos}")
        return before + _WRAP_OFF + "\r\n".join(lines) + _WRAP_ON + _unpadded(term.restore)

    def _is_ours(self) -> bool:
        """False for a job in the background, and once the descriptor is redirected."""
        if self._tty is None or sys.platform == "win32":
            return True
        try:
            return os.tcgetpgrp(self._tty) == os.getpgrp()
        except OSError:  # not our controlling terminal, or no terminal at all
            return os.isatty(self._tty)

    def _is_editing(self) -> bool:
        """Is a line editor at work, which may have text to the right of the cursor?"""
        if self._tty is not None and sys.platform != "win32":
            with suppress(termios.error):
                return not termios.tcgetattr(self._tty)[3] & termios.ICANON
        return False

    def _styled(self, text: str) -> str:
        shown = super()._styled(text)
        if not self._colour or not isinstance(text, Accented):
            return shown
        colour, normal = _unpadded(getattr(self._term, text.colour)), _unpadded(self._term.normal)
        start, end = text.start, text.end
        return f"{shown[:start]}{colour}{shown[start:end]}{normal}{shown[end:]}"


def _unpadded(sequence: str) -> str:
    """Without terminfo's delays, such as the ``$<3>`` of a VT100, which would be printed."""
    return re.sub(r"\$<[\d.*/]+>", "", sequence)

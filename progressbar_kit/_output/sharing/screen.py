"""A block redrawn in place, below the cursor.

The cursor rests on the line above the block. So whatever writes behind our back loses nothing,
and a killed job leaves a sane terminal.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .codes import Codes
from .cursor import Cursor

if sys.platform != "win32":
    import termios

# Terminfo's "index" is a newline, which the tty turns into CR LF, losing the column. And its
# entries for tmux and screen lack auto-wrap control, which both have.
_INDEX, _WRAP_OFF, _WRAP_ON = "\x1bD", "\x1b[?7l", "\x1b[?7h"
_REPAINTS_BETWEEN_FRAMES = 20  # so that a flood of prints is not slowed by the block


class Screen:
    """Says what to write, which is for `Channel` to do."""

    def __init__(self, codes: Codes, tty: int | None, guest: bool, join_rows: bool) -> None:
        self.codes, self.tty = codes, tty
        self.guest = guest  # a parent process draws the block, so we only ever erase it
        self.cursor = Cursor()
        self._join_rows = join_rows
        self._block: list[str] = []
        self._painted: list[str] = []
        self._repaints = 0

    def size(self) -> tuple[int, int]:
        columns, rows = 0, 0
        if self.tty is not None:
            with suppress(OSError):
                columns, rows = os.get_terminal_size(self.tty)
        return columns or 80, rows or 24

    def is_ours(self) -> bool:
        """False for a job in the background, and once the descriptor is redirected."""
        if self.tty is None or sys.platform == "win32":
            return True
        try:
            return os.tcgetpgrp(self.tty) == os.getpgrp()
        except OSError:  # not our controlling terminal, or no terminal at all
            return os.isatty(self.tty)

    def set_block(self, block: list[str]) -> bool:
        """Returns whether the screen shows something else."""
        self._block, self._repaints = block, _REPAINTS_BETWEEN_FRAMES
        return block != self._painted

    def is_eager(self) -> bool:
        """Should the block come back at once after a line of the job's?"""
        self._repaints -= 1
        return self._repaints >= 0 and bool(self._block) and not self.guest

    def erase(self) -> str:
        """What removes the block. Call `erased` once it is written."""
        parents = self.guest and self.cursor.is_free and not self.cursor.has_text
        return self._frame([]) if (self._painted or parents) and self.is_ours() else ""

    def erased(self) -> None:
        self._painted = []

    def paint(self) -> str:
        if not self._block:
            text, self._painted = self.erase() if self._painted else "", []
            return text
        # Moving a cursor that waits at the right margin would cost the job a character.
        at_margin = self.cursor.column and self.cursor.column >= self.size()[0]
        if self.guest or at_margin or not self.cursor.is_free or not self.is_ours():
            return ""
        text, self._painted = self._frame(self._block), self._block
        return text

    def _frame(self, lines: list[str]) -> str:
        codes, rows = self.codes, max(1, len(lines))
        line_is_empty = not self.cursor.has_text and not self._is_editing()
        # After a line written behind our back, the cursor stands on leftovers of the block.
        leftovers = codes.clear_eol if line_is_empty and (self._painted or self.guest) else ""
        make_room = _INDEX * rows + codes.move_up(rows)
        # Erasing from the line below also keeps tmux from saving the screen to scrollback.
        text = f"{leftovers}{make_room}{codes.save}\r\n{codes.clear_eos}"
        if lines and line_is_empty and self._join_rows:
            # When narrowing wraps rows below the cursor, xterm.js moves the cursor down among
            # them. But it leaves the cursor's own line alone, so make them all part of that.
            past_margin = "\t" * (self.size()[0] // 8 + 1) + "  "
            text += codes.move_up(1) + past_margin * rows + codes.move_up(rows) + f"\r{_INDEX}"
        return text + _WRAP_OFF + f"\r{_INDEX}".join(lines) + _WRAP_ON + codes.restore

    def _is_editing(self) -> bool:
        """Is a line editor at work, which may have text to the right of the cursor?"""
        if self.tty is not None and sys.platform != "win32":
            with suppress(termios.error):
                return not termios.tcgetattr(self.tty)[3] & termios.ICANON
        return False

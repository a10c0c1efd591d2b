"""The escape codes that draw and erase the block, which is the bars' lines on a terminal.

The cursor rests on the line above the block. So a child process that writes to the terminal loses
nothing, and a job that is killed leaves a sane terminal.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from . import files
from .cursor import Cursor

if sys.platform != "win32":
    import termios

# Every terminal since the VT100 obeys these codes. Terminfo would not do: its "index" is a newline,
# which the tty turns into CR LF, and its entries for tmux and screen lack auto-wrap control.
_DOWN, _UP = "\x1bD", "\x1b[A"  # Going down scrolls at the bottom, and keeps the column.
_SAVE, _RESTORE = "\x1b7", "\x1b8"
_ERASE_LINE, _ERASE_BELOW = "\x1b[K", "\x1b[J"
_WRAP_OFF, _WRAP_ON = "\x1b[?7l", "\x1b[?7h"
# A worker writes this at the start of each line.
ERASE_PARENTS_BLOCK = _ERASE_LINE + _DOWN + _ERASE_BELOW + _UP
_REPAINTS_BETWEEN_FRAMES = 10  # The limit keeps the block from slowing a flood of prints.


class Screen:
    """Knows what one terminal shows, and returns the codes that change it. `Channel` writes them.

    `kind` is the value of TERM. `tty` is the terminal's descriptor, or None if the user asked for
    a live display on a stream that is no terminal.
    """

    def __init__(self, kind: str, tty: int | None) -> None:
        self.tty = tty
        self.cursor = Cursor()
        # Rows are joined for xterm.js. A multiplexer would only have more rows to wrap.
        self._joins_rows = tty is not None and kind.startswith("xterm") and "TMUX" not in os.environ
        self._block: list[str] = []
        self.is_painted = False
        self._repaints_left = 0

    def size(self) -> tuple[int, int]:
        columns, rows = 0, 0
        if self.tty is not None:
            with suppress(OSError):
                columns, rows = os.get_terminal_size(self.tty)
        return columns or 80, rows or 24

    def is_in_foreground(self) -> bool:
        return self.tty is None or files.is_in_foreground(self.tty)

    def set_block(self, block: list[str]) -> bool:
        """Set the lines to paint, and return whether there is anything to paint or erase.

        A block that has not changed is painted again, because a child process may have written
        over it.
        """
        self._block, self._repaints_left = block, _REPAINTS_BETWEEN_FRAMES
        return bool(block) or self.is_painted

    def take_repaint(self) -> bool:
        """Use up one of this frame's repaints after a line of the job's, if there is one left."""
        self._repaints_left -= 1
        return self._repaints_left >= 0 and bool(self._block)

    def has_room_for(self, text: str) -> bool:
        """Return whether the job can write `text` without touching the block."""
        return self.cursor.has_room_for(text, self.size()[0])

    def erase(self) -> str:
        """Return the codes that remove the block. The caller must write them."""
        codes = self._frame([]) if self.is_painted and self.is_in_foreground() else ""
        self.is_painted = False
        return codes

    def paint(self) -> str:
        """Return the codes that bring the block up to date, if that is safe now."""
        if not self._block:
            return self.erase()
        if not self.cursor.can_be_moved(self.size()[0]) or not self.is_in_foreground():
            return ""
        codes, self.is_painted = self._frame(self._block), True
        return codes

    def _frame(self, lines: list[str]) -> str:
        """Return the codes that replace all below the cursor with `lines`, and put it back."""
        cursor, is_editing = self.cursor, self._is_editing()
        # A line that we did not see, from a child process or from the user's Enter key, may have
        # moved the cursor down into the block.
        clears_line = self.is_painted and not cursor.has_returned and not is_editing
        codes, rows = _ERASE_LINE if clears_line else "", max(1, len(lines))
        # Moving down and up again makes room at the bottom of the screen.
        codes += _DOWN * rows + _UP * rows
        # Erasing from the line below keeps tmux from saving the screen to its scrollback.
        codes += f"{_SAVE}\r\n{_ERASE_BELOW}"
        if lines and self._joins_rows and cursor.is_on_a_new_line() and not is_editing:
            # When narrowing wraps rows below the cursor, xterm.js moves the cursor down among them.
            # But it leaves the cursor's own line alone, so make them all part of that line.
            past_margin = "\t" * (self.size()[0] // 8 + 1) + "  "
            codes += f"{_UP}{past_margin * rows}{_UP * rows}\r{_DOWN}"
        return codes + _WRAP_OFF + f"\r{_DOWN}".join(lines) + _WRAP_ON + _RESTORE

    def _is_editing(self) -> bool:
        """Return whether a line editor is at work, which may have text right of the cursor."""
        if self.tty is not None and sys.platform != "win32":
            with suppress(termios.error):
                return not termios.tcgetattr(self.tty)[3] & termios.ICANON
        return False

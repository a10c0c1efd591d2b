"""Tells from the job's own text whether we may draw below it, since we never ask the terminal.

Only plain text and carriage returns are followed. After any other movement the block stays away
until the line ends, or until the cursor is back on the last line.
"""

from __future__ import annotations

import re

from ..._util.formatting import text_width

# These codes set a colour, erase within the line, hide the cursor, or give a title or a link.
_WITHOUT_MOVEMENT = re.compile(r"\x1b(\[[0-9;:]*[mK]|\[\?25[hl]|\(B|\][^\x07\x1b]*(\x07|\x1b\\))")
_UP_OR_DOWN = re.compile(r"\n|\x1b\[(\d{0,4})([ABEF])")
_LONGEST_LINE = 10_000


class Cursor:
    """Where the job's text has ended. Measuring text is slow, so that waits until somebody asks."""

    def __init__(self) -> None:
        self.rows_up = 0  # The job has moved the cursor this far above the last line.
        self.has_returned = False  # There may be text to the right of the cursor.
        self._line = ""  # This came after the latest newline or carriage return.

    def follow(self, text: str) -> None:
        """Take note that `text` was written to the terminal."""
        if "\x1b" in text:
            text = _WITHOUT_MOVEMENT.sub("", text)
        if self.rows_up or "\x1b" in text:
            for digits, command in _UP_OR_DOWN.findall(text):
                rows = int(digits or 1)
                self.rows_up = max(0, self.rows_up + (rows if command in ("A", "F") else -rows))
        if "\n" in text:
            self._line, self.has_returned, text = "", False, text.rpartition("\n")[2]
        if "\r" in text:
            self.has_returned = self.has_returned or bool(self._line or text.rpartition("\r")[0])
            self._line, text = "", text.rpartition("\r")[2]
        # A line that is too long to keep becomes one that cannot be followed.
        self._line = self._line + text if len(self._line) < _LONGEST_LINE else "\0"

    def is_on_a_new_line(self) -> bool:
        """Return whether the cursor is known to be on an empty line, with nothing below it."""
        return not (self._line or self.has_returned or self.rows_up)

    def has_room_for(self, text: str, width: int) -> bool:
        """Return whether `text` would do nothing but add to the cursor's row."""
        line = self._line + _WITHOUT_MOVEMENT.sub("", text)
        return line.isprintable() and text_width(line) < width

    def can_be_moved(self, width: int) -> bool:
        """Return whether we may draw below the cursor, and then put it back."""
        # Moving a cursor that waits at the right margin would cost the job a character.
        is_inside = self._line.isascii() and self._line.isprintable() and len(self._line) % width
        return not self.rows_up and (bool(is_inside) or self.has_room_for("", width))

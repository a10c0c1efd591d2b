"""Works out where the job's own text has left the cursor, since we never ask the terminal."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..._util.formatting import text_width

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_TOKENS = (
    r"\x1b\[(?P<arguments>[0-?]*)[ -/]*(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # This is a window's title or a link.
    r"|\x1b[ -/]*[0-~]?|[\x00-\x1f\x7f]|[ -~]+|."
)
_TAB = 8
_MOST_UNMEASURED = 10_000


class Cursor:
    """Measuring text is slow, and needless once its line ends, so it waits until somebody asks."""

    def __init__(self, get_width: Callable[[], int]) -> None:
        self.rows_up = 0  # The job has moved the cursor this far above the last line.
        self._get_width = get_width
        self._unmeasured = ""
        self._column = 0  # It equals the width while the cursor waits at the right margin.
        self._text_end = 0  # This is the column at which the text of the last line ends.
        self._is_lost = False  # Since the last newline, it has moved in a way we do not follow.
        self._job_uses: set[str] = set()  # The job uses the saved position or the alternate screen.

    def follow(self, text: str) -> None:
        """Take note that `text` was written to the terminal."""
        has_codes = "\x1b" in text and "\x1b" in (text := _COLOUR.sub("", text))
        if not has_codes and "\n" not in text and len(self._unmeasured) < _MOST_UNMEASURED:
            self._unmeasured += text
        elif not has_codes and text[-1:] == "\n" and self._is_free():
            self._unmeasured, self._column, self._text_end = "", 0, 0
        else:
            self._unmeasured += text
            self._measure()

    def is_on_a_new_line(self) -> bool:
        """Return whether the cursor is known to be on an empty line, with nothing below it."""
        return not self._unmeasured and not self._text_end and self._is_free()

    def is_at_end_of_text(self) -> bool:
        self._measure()
        return self._column >= self._text_end

    def has_room_for(self, text: str) -> bool:
        """Return whether `text` would do nothing but add to the cursor's row."""
        if not (text := _COLOUR.sub("", text)).isprintable():
            return False
        self._measure()
        return self._column + text_width(text) < self._get_width()

    def can_be_moved(self) -> bool:
        """Return whether we may draw below the cursor, and then put it back."""
        self._measure()
        # Moving a cursor that waits at the right margin would cost the job a character.
        return self._is_free() and not (self._column and self._column >= self._get_width())

    def _is_free(self) -> bool:
        return not (self.rows_up or self._is_lost or self._job_uses)

    def _measure(self) -> None:
        text, self._unmeasured = self._unmeasured, ""
        width = self._get_width() if text else 0
        for token in re.finditer(_TOKENS, text):
            if token["command"]:
                self._obey(token["arguments"], token["command"], width)
            elif token[0] < " ":
                self._control(token[0], width)
            else:
                self._print(token[0], width)

    def _print(self, text: str, width: int) -> None:
        """`text` is either ASCII or a single character."""
        columns = text_width(text)
        wraps = self._column + columns > width
        if not wraps:
            self._column += columns
        elif len(text) == 1:  # A wide character moves to the next row whole.
            self._column = columns
        else:
            self._column = (self._column + columns - 1) % width + 1
        if not self.rows_up:
            self._text_end = self._column if wraps else max(self._text_end, self._column)

    def _control(self, code: str, width: int) -> None:
        if code == "\n":
            self._text_end = self._text_end if self.rows_up else 0
            self._column, self.rows_up, self._is_lost = 0, max(0, self.rows_up - 1), False
        elif code == "\r":
            self._column = 0
        elif code == "\b":
            self._column = max(0, min(self._column, width - 1) - 1)
        elif code == "\t" and self._column < width:
            self._column = min(self._column // _TAB * _TAB + _TAB, width - 1)
        elif code in ("\x1b7", "\x1b8", "\x1bM"):
            self._obey("", {"7": "s", "8": "u", "M": "A"}[code[1]], width)
        elif code in ("\x1b", "\v", "\f"):  # A lone escape is half of a sequence.
            self._is_lost = True

    def _obey(self, arguments: str, command: str, width: int) -> None:
        """Follow a sequence of the form ``ESC [ arguments command``."""
        amount = max(1, int(arguments[:6])) if arguments.isdecimal() else 1
        if command in "AF":  # Move up.
            self.rows_up += amount
        elif command in "BE":  # Move down.
            self.rows_up = max(0, self.rows_up - amount)
        elif command in "CDG":  # Move right, left, or to a column.
            moved = {"C": self._column + amount, "D": self._column - amount, "G": amount - 1}
            self._column = max(0, min(moved[command], width - 1))
        elif command == "J" and self.rows_up and arguments in ("", "0"):  # Erase all below.
            self.rows_up, self._text_end = 0, self._column
        elif command == "s" or (arguments, command) == ("?1049", "h"):
            self._job_uses.add(arguments)
        elif command == "u" or (arguments, command) == ("?1049", "l"):
            self._job_uses.discard(arguments)
            self._is_lost = command == "u"
        elif command not in "mKJhl":
            self._is_lost = True
        if command in "EF":
            self._column = 0

"""Where the job's own text has left the cursor."""

from __future__ import annotations

import re

from ..._formatting import text_width

_TOKENS = (
    r"\x1b\[(?P<arguments>[0-?]*)[ -/]*(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"  # a title or a link
    r"|\x1b[ -/]*[0-~]?|[\x00-\x1f\x7f]|[ -~]+|."
)
_TAB = 8


class Cursor:
    def __init__(self) -> None:
        self.column = 0  # equal to the width while it waits at the right margin
        self.has_text = False  # on its line, or on the line that it moved up from
        self.rows_up = 0  # above the last line
        self._lost = False  # moved in a way that we do not follow, since the last newline
        self._claims: set[str] = set()  # a saved position or the alternate screen

    @property
    def is_free(self) -> bool:
        """Is the screen below it empty, and may we save and restore it?"""
        return not (self.rows_up or self._lost or self._claims)

    def follow(self, text: str, width: int) -> None:
        if text.endswith("\n") and self.is_free and "\x1b" not in text:
            self.column, self.has_text = 0, False
            return
        for token in re.finditer(_TOKENS, text):
            if token["command"]:
                self._obey(token["arguments"], token["command"], width)
            elif token[0] < " ":
                self._control(token[0], width)
            else:
                self._print(token[0], width)

    def _print(self, text: str, width: int) -> None:
        """`text` is ASCII, or one character."""
        columns = text_width(text)
        self.has_text |= not self.rows_up
        if self.column + columns <= width:
            self.column += columns
        elif len(text) == 1:  # a wide character moves to the next row whole
            self.column = columns
        else:
            self.column = (self.column + columns - 1) % width + 1

    def _control(self, code: str, width: int) -> None:
        if code == "\n":
            self.has_text &= self.rows_up > 0
            self.column, self.rows_up, self._lost = 0, max(0, self.rows_up - 1), False
        elif code == "\r":
            self.column = 0
        elif code == "\b":
            self.column = max(0, min(self.column, width - 1) - 1)
        elif code == "\t" and self.column < width:
            self.column = min(self.column // _TAB * _TAB + _TAB, width - 1)
        elif code in ("\x1b7", "\x1b8", "\x1bM"):
            self._obey("", {"7": "s", "8": "u", "M": "A"}[code[1]], width)
        elif code in ("\x1b", "\v", "\f"):  # the first is half a sequence
            self._lost = True

    def _obey(self, arguments: str, command: str, width: int) -> None:
        amount = max(1, int(arguments[:6])) if arguments.isdecimal() else 1
        if command in "AF":
            self.rows_up += amount
        elif command in "BE":
            self.rows_up = max(0, self.rows_up - amount)
        elif command in "CDG":
            moved = {"C": self.column + amount, "D": self.column - amount, "G": amount - 1}
            self.column = max(0, min(moved[command], width - 1))
        elif command == "J" and self.rows_up and arguments in ("", "0"):
            self.rows_up, self.has_text = 0, self.column > 0
        elif command == "s" or (arguments, command) == ("?1049", "h"):
            self._claims.add(arguments)
        elif command == "u" or (arguments, command) == ("?1049", "l"):
            self._claims.discard(arguments)
            self._lost = command == "u"
        elif command not in "mKJhl":
            self._lost = True
        if command in "EF":
            self.column = 0

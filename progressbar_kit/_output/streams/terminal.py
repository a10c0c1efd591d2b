"""A terminal: lasting lines, and below them the block. In the background, plain lines."""

from __future__ import annotations

import os
from typing import Any

from ..._formatting import Accented
from ..environment import Terminal
from ..sharing.codes import codes_of
from ..sharing.screen import Screen
from .plain import PlainStream


class TerminalStream(PlainStream):
    def __init__(self, out: Any, terminal: Terminal, guest: bool) -> None:
        super().__init__(out)
        tty, kind = terminal.descriptor, terminal.kind
        # Joined rows are for xterm.js. A multiplexer would only have more rows to wrap.
        join_rows = tty is not None and kind.startswith("xterm") and "TMUX" not in os.environ
        self._screen = Screen(codes_of(kind, tty or 1), tty, guest, join_rows)
        self._colour = terminal.wants_colour

    @property
    def live(self) -> bool:
        return not self._screen.guest and self._screen.is_ours()

    def open(self) -> None:
        super().open()
        self._channel.screen = self._screen = self._channel.screen or self._screen

    def size(self) -> tuple[int, int]:
        columns, rows = self._screen.size()
        return columns, rows - 1  # one row is the cursor's

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        wrapped = self._screen.tty is not None and not self._tap.is_bare  # it may keep a log
        lasting = list(map(self._encodable if wrapped else self._styled, lines))
        self._channel.send(self._tap, lasting, list(map(self._styled, block)), closing=closing)

    def _styled(self, text: str) -> str:
        shown = self._encodable(text)
        if not self._colour or not isinstance(text, Accented):
            return shown
        codes, start, end = self._screen.codes, text.start, text.end
        coloured = codes.colours[text.colour] + shown[start:end] + codes.normal
        return shown[:start] + coloured + shown[end:]

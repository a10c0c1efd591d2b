"""The escape codes of a kind of terminal."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..._locks import import_late

_COLOURS = {"red": 1, "green": 2, "yellow": 3, "cyan": 6}


class Codes(NamedTuple):
    save: str
    restore: str
    clear_eol: str
    clear_eos: str
    normal: str
    colours: Mapping[str, str]
    move_up: Callable[[int], str]


# What nearly every terminal speaks. Importing blessed to learn so would take 130 ms.
XTERM = Codes(
    "\x1b7",
    "\x1b8",
    "\x1b[K",
    "\x1b[J",
    "\x1b[m",
    {name: f"\x1b[3{number}m" for name, number in _COLOURS.items()},
    "\x1b[{}A".format,
)


def codes_of(kind: str, descriptor: int) -> Codes:
    if sys.platform == "win32" or kind.startswith(("xterm", "screen", "tmux")):
        return XTERM
    return from_terminfo(kind, descriptor) if kind not in ("", "dumb") else XTERM


@cache
def from_terminfo(kind: str, descriptor: int) -> Codes:
    import_late("blessed")
    import blessed

    class Terminal(blessed.Terminal):
        @property
        def does_styling(self) -> bool:
            return True  # NO_COLOR would otherwise blank cursor movement too

    # Given the real stdout, blessed queries the terminal and reads stdin. A stand-in gets neither.
    stand_in: Any = SimpleNamespace(fileno=lambda: descriptor, write=len, flush=lambda: None)
    term = Terminal(kind=kind, stream=stand_in)
    if not term.save:  # terminfo knows no way to redraw
        return XTERM
    return Codes(
        _unpadded(term.save),
        _unpadded(term.restore),
        _unpadded(term.clear_eol),
        _unpadded(term.clear_eos),
        _unpadded(term.normal),
        {name: _unpadded(getattr(term, name)) for name in _COLOURS},
        lambda rows: _unpadded(term.move_up(rows)),
    )


def _unpadded(sequence: str) -> str:
    """Without terminfo's delays, such as the ``$<3>`` of a VT100, which would be printed."""
    return re.sub(r"\$<[\d.*/]+>", "", sequence)

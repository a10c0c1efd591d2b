"""One output of a notebook cell, updated in place, as text and as HTML."""

from __future__ import annotations

import time
from collections import deque
from html import escape
from typing import Any

import wcwidth  # noqa: F401  (now: beside a busy loop, the display would take seconds to import it)
from IPython.display import display

from ..formatting import Accented
from .base import Stream

_SECONDS_BETWEEN_UPDATES = 0.35
_MOST_LINES = 200
# Mid-tones, legible on light and dark themes. The rest takes the theme's own colour.
_COLOURS = {"cyan": "#1a8fc4", "green": "#2a9648", "yellow": "#b07d00", "red": "#e04a4a"}


class NotebookStream(Stream):
    live = True

    def __init__(self, shell: Any) -> None:
        # A bar left open by an earlier cell must not take in this cell's bars.
        self.key = "notebook", shell.execution_count
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._shown: list[str] = []
        self._next_update = 0.0

    def open(self) -> None:
        # Made in the job's thread, the handle stays tied to the job's cell.
        self._handle = display(_forms([]), raw=True, display_id=True)

    def size(self) -> tuple[int, int]:
        return 100, 50

    def show(self, lines: list[str], block: list[str], *, closing: bool = False) -> None:
        self._lines.extend(lines)
        everything = [*self._lines, *block]
        if everything != self._shown and (closing or time.monotonic() >= self._next_update):
            self._shown = everything
            self._next_update = time.monotonic() + _SECONDS_BETWEEN_UPDATES
            self._handle.update(_forms(everything), raw=True)


def _forms(lines: list[str]) -> dict[str, str]:
    # <pre> also keeps MathJax away from users' dollar signs.
    html = "\n".join(map(_html, lines))
    return {
        "text/plain": "\n".join(lines),
        "text/html": f'<pre style="margin:0;line-height:1.3;white-space:pre-wrap">{html}</pre>',
    }


def _html(line: str) -> str:
    if not isinstance(line, Accented):
        return escape(line)
    before, coloured, after = line[: line.start], line[line.start : line.end], line[line.end :]
    style = f"color:{_COLOURS[line.colour]};font-weight:bold"
    return f'{escape(before)}<span style="{style}">{escape(coloured)}</span>{escape(after)}'

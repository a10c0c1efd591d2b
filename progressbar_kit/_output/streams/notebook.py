"""One output of a notebook cell, updated in place, as text and as HTML."""

from __future__ import annotations

from collections import deque
from contextvars import copy_context
from html import escape
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from ..._formatting import Accented
from ..._locks import import_late
from .base import Stream

_SECONDS_BETWEEN_UPDATES = 0.35
_SECONDS_A_LINE = 0.002  # each update sends all the lines, so many lines are sent less often
_MOST_LINES = 5000
# Mid-tones, legible on light and dark themes. The rest takes the theme's own colour.
_COLOURS = {"cyan": "#1a8fc4", "green": "#2a9648", "yellow": "#b07d00", "red": "#e04a4a"}

_outputs: WeakValueDictionary[int, _Output] = WeakValueDictionary()


class _Output:
    """What the open bars of one cell share."""

    def __init__(self, shell: Any) -> None:
        self._context = copy_context()  # the job's, which ties the output to the job's cell
        # Notebooks name the cell that they run. Consoles, and tools that log, do not.
        self._updates_are_seen = "cellId" in getattr(shell, "parent_header", {}).get("metadata", {})
        self._display = import_late("IPython.display").display
        self._handle: Any = None
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._dropped = 0
        self._shown: list[str] = []
        self._next_update = 0.0

    def write(self, lines: list[str], block: list[str], closing: bool) -> None:
        self._dropped += max(0, len(self._lines) + len(lines) - _MOST_LINES)
        self._lines.extend(lines)
        last = closing or not block
        if not last and monotonic() < self._next_update:
            return
        dropped = [f"({self._dropped} earlier lines are not kept)"] * bool(self._dropped)
        everything = [*dropped, *self._lines, *block]
        if everything == self._shown:
            return
        self._shown = everything
        rest = max(_SECONDS_BETWEEN_UPDATES, len(everything) * _SECONDS_A_LINE)
        self._next_update = monotonic() + rest
        if self._handle is None:
            first = _forms(everything)
            self._handle = self._context.run(self._display, first, raw=True, display_id=True)
            return
        self._handle.update(_forms(everything), raw=True)
        if closing and not self._updates_are_seen:
            # Whoever ignores updates sees this line; whoever obeys them does not see it twice.
            echo = self._display(_forms(lines[-1:]), raw=True, display_id=True)
            echo.update({"text/plain": ""}, raw=True)


class NotebookStream(Stream):
    shows_start = True

    def __init__(self, shell: Any) -> None:
        # A bar left open by an earlier cell must not take in this cell's bars.
        self._output = _outputs.setdefault(shell.execution_count, _Output(shell))
        self.key = self._output

    @property
    def live(self) -> bool:
        return True

    def size(self) -> tuple[int, int]:
        return 100, 50

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        self._output.write(lines, block, closing)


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

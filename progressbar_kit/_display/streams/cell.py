"""What Jupyter and marimo have in common: the bars of a cell share one output."""

from __future__ import annotations

from collections import deque
from time import monotonic

from ..._core.events import Event
from ..._look.layout import Layout
from ..._look.smooth.table import without_best
from .base import Stream

_SECONDS_BETWEEN_UPDATES = 0.35
_SECONDS_A_LINE = 0.005  # Each update sends all the lines, so many lines are sent less often.
_MOST_LINES = 5000


class CellStream(Stream):
    """The lines of all the open bars of a cell. A subclass sends them to the notebook."""

    shows_start = True

    def __init__(self) -> None:
        super().__init__(id(self))
        self._best: dict[Layout, list[str]] = {}  # These are the lines of each bar's best row.
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._dropped = 0
        self._shown: list[str] = []
        self._next_update = 0.0

    @property
    def live(self) -> bool:
        return True

    def size(self) -> tuple[int, int]:
        return 80, 50

    def lines(self, event: Event, layout: Layout) -> list[str]:
        """Word `event` and add it to the cell, where an earlier row can lose its mark."""
        lines = super().lines(event, layout)
        if event.is_best:
            marked = set(map(id, self._best.get(layout, ())))
            kept = [without_best(line) if id(line) in marked else line for line in self._lines]
            self._lines, self._best[layout] = deque(kept, _MOST_LINES), lines
        self._dropped += max(0, len(self._lines) + len(lines) - _MOST_LINES)
        self._lines.extend(lines)
        return lines

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        """Show all the lines and `block`, unless it is too soon."""
        if block and not closing and monotonic() < self._next_update:
            return
        dropped = [f"({self._dropped} earlier lines are not kept)"] if self._dropped else []
        everything = [*dropped, *self._lines, *block]
        if everything != self._shown:
            self._shown = everything
            rest = max(_SECONDS_BETWEEN_UPDATES, len(everything) * _SECONDS_A_LINE)
            self._next_update = monotonic() + rest
            self._send(everything, lines if closing else [])

    def _send(self, lines: list[str], closing: list[str]) -> None:
        """Replace the output by `lines`. If a bar has just ended, `closing` has its last lines."""
        raise NotImplementedError

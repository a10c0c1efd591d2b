"""The base class of the places where a bar can be shown."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from weakref import WeakValueDictionary

from ..._core.events import Event, Kind
from ..._look.layout import Layout
from . import json_lines

# For each stream's key, this holds the layout of the bar that wrote the latest row of a table.
_latest_table: WeakValueDictionary[Hashable, Layout] = WeakValueDictionary()


class Stream:
    """Somewhere to show one bar. Bars whose streams have the same `key` nest, and share a block."""

    encoding = "utf-8"
    joins_parent = False  # The bar is a worker's, and is nested in any bar of the parent process.
    uses_blessed = False  # It writes colour codes, which come from blessed.
    shows_start = False  # The stream needs a first frame as soon as the bar opens.

    def __init__(self, place: Hashable, *, is_json: bool = False) -> None:
        """`place` names the terminal, file or cell that the stream shares with the job."""
        self.place, self.is_json = place, is_json
        self.key: Hashable = type(self).__name__, place, is_json

    @property
    def live(self) -> bool:
        """Whether the stream has a block, which is redrawn in place."""
        return False

    def open(self) -> None:
        """Get ready to write. This runs in the job's thread, so it must not wait for a reader."""

    def size(self) -> tuple[int, int]:
        """Return the columns and rows that the block may take."""
        return 120, 50

    def show(self, events: Sequence[Event], layout: Layout, block: list[str]) -> None:
        """Write `events` for good, and replace the block. This runs in the display's thread."""
        lines = [line for event in events for line in self.lines(event, layout)]
        self.write(lines, block, closing=bool(events) and events[-1].kind is Kind.END)

    def lines(self, event: Event, layout: Layout) -> list[str]:
        """Word `event` as JSON, as in a plain log, or above a block in the renderer's look."""
        if self.is_json:
            return [json_lines.line(event)]
        if not self.live:
            return layout.lines(event, self.size()[0])
        interrupted = _latest_table.get(self.key) is not layout
        if event.kind in (Kind.EPOCH, Kind.LOG):
            _latest_table[self.key] = layout
        return layout.lines_above_block(event, self.size()[0], interrupted=interrupted)

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        """Write `lines`, and replace the block. `closing` says that the last line ends a bar."""
        raise NotImplementedError

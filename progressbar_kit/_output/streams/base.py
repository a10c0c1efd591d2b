"""The interface of every stream."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..._events import Event, Kind
from ..._layout import Layout


class Stream:
    """Somewhere to show one bar. Bars whose streams have the same `key` nest, and share a block."""

    key: Hashable
    place: Hashable = None  # the terminal or file that it shares with the job
    encoding = "utf-8"
    is_strict = False  # do programs read it?
    shows_start = False  # does it need a first frame at once?

    @property
    def live(self) -> bool:
        """Does it have a block, redrawn in place?"""
        return False

    def open(self) -> None:
        """Called in the job's thread, so it may not wait for a reader."""

    def size(self) -> tuple[int, int]:
        """The columns and rows that the block may take."""
        return 120, 50

    def show(self, events: Sequence[Event], layout: Layout, block: list[str]) -> None:
        """Write `events` for good, and replace the block. Called in the display's thread."""
        lines = [line for event in events for line in self.lines(event, layout)]
        self.write(lines, block, closing=bool(events) and events[-1].kind is Kind.END)

    def lines(self, event: Event, layout: Layout) -> list[str]:
        return layout.lines(event, self.size()[0] if event.kind is Kind.FRAME else 0)

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        raise NotImplementedError

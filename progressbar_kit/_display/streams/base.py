"""The base class of the places where a bar can be shown."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..._core.events import Event, Kind
from ..._look.layout import Layout


class Stream:
    """Somewhere to show one bar. Bars whose streams have the same `key` nest, and share a block."""

    key: Hashable
    place: Hashable = None  # This names the terminal or file that the stream shares with the job.
    encoding = "utf-8"
    is_strict = False  # Programs read a strict stream, so no other kind of line may come into it.
    joins_parent = False  # The bar is a worker's, and is nested in any bar of the parent process.
    uses_blessed = False
    shows_start = False  # The stream needs a first frame as soon as the bar opens.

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
        return layout.lines(event, self.size()[0] if event.kind is Kind.FRAME else 0)

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        """Write `lines`, and replace the block. `closing` says that the last line ends a bar."""
        raise NotImplementedError

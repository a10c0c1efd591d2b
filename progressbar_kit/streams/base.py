"""The interface of every stream."""

from __future__ import annotations

from collections.abc import Hashable


class Stream:
    """Somewhere to show bars. Bars whose streams have the same `key` share the first."""

    key: Hashable
    live = False  # does it have a block, redrawn in place?
    encoding = "utf-8"

    def open(self) -> None:
        """Called in the job's thread, like `close`. Neither may wait for a reader."""

    def close(self) -> None:
        pass

    def size(self) -> tuple[int, int]:
        """The columns and rows that the block may take."""
        return 120, 50

    def show(self, lines: list[str], block: list[str], *, closing: bool = False) -> None:
        """Write `lines` for good, and replace the block. Called in the display's thread."""
        raise NotImplementedError

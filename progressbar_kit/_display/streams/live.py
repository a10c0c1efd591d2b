"""What a terminal and a notebook have in common: lines that stay above a block."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

from ..._core.events import Event, Kind
from ..._look.layout import Layout
from .base import Stream

# For each stream's key, this holds the layout of the bar that wrote the latest row of a table.
_latest_table: WeakValueDictionary[Hashable, Layout] = WeakValueDictionary()


class LiveStream(Stream):
    def lines(self, event: Event, layout: Layout) -> list[str]:
        """Word `event` in the renderer's look, or as in a plain log while there is no block."""
        if not self.live:
            return super().lines(event, layout)
        interrupted = _latest_table.get(self.key) is not layout
        if event.kind in (Kind.EPOCH, Kind.LOG):
            _latest_table[self.key] = layout
        return layout.lines_above_block(event, self.size()[0], interrupted=interrupted)

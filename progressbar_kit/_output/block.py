"""Several bars on one stream: which are nested, and how they share its rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .._formatting import clip
from .._layout import Layout
from ..snapshot import Snapshot
from .panel import Panel


class _Part(NamedTuple):
    layout: Layout
    snapshot: Snapshot
    rows: int | None
    is_overall: bool


def nest(panels: Sequence[Panel]) -> None:
    """A bar is nested in the first one that its thread or task has open on the same stream."""
    outermost: dict[Hashable, Panel] = {}
    for panel in panels:
        place = id(panel.owner), panel.stream.key
        panel.outer = outermost.get(place)
        if not panel.resting:
            outermost.setdefault(place, panel)


def compose(panels: Sequence[Panel], width: int, height: int) -> list[str]:
    """The block of all the bars on one stream, cut down to `height` rows if need be."""
    parts = []
    for panel in sorted(panels, key=lambda panel: not panel.in_main_thread):
        if panel.latest:
            overall = panel.in_main_thread and not panel.outer
            parts.append(_Part(panel.layout, panel.latest, 1 if panel.outer else None, overall))
            parts += [_Part(panel.layout, worker, 1, False) for worker in panel.workers()]
    if height < 1:
        return []
    last_row = []
    if len(parts) > height:
        # The first tells how far the run is, and the newest what it is doing.
        kept = max(1, height - 1)
        last_row = [clip(f"... {len(parts) - kept} more bars hidden", width)][: height - 1]
        ranked = sorted(range(1, len(parts)), key=lambda i: (parts[i].is_overall, i), reverse=True)
        parts = [parts[index] for index in sorted([0, *ranked[: kept - 1]])]
    blocks = [part.layout.block(part.snapshot, width, part.rows) for part in parts]
    excess = sum(map(len, blocks)) + len(last_row) - height
    for index in reversed(range(len(parts))):
        if excess > 0 and (rows := len(blocks[index])) > 1:
            part = parts[index]
            blocks[index] = part.layout.block(part.snapshot, width, max(1, rows - excess))
            excess -= rows - len(blocks[index])
    return [line for lines in blocks for line in lines] + last_row

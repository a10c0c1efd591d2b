"""The block: the lines at the bottom of a terminal or a cell that are redrawn in place.

All the open bars of one stream share it. This module shares its rows out among them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._formatting import clip
from .._layout import Layout
from ..snapshot import Snapshot
from .panel import Panel

_MOST_BARS_IN_FULL = 2


class Part(NamedTuple):
    """One bar's share of the block."""

    layout: Layout
    snapshot: Snapshot
    is_nested: bool
    is_overall: bool  # A bar of the main thread that is not nested is among the last to be hidden.


def compose(panels: Sequence[Panel], width: int, height: int) -> list[str]:
    """Return the block of all the bars on one stream, cut down to `height` rows if need be."""
    parts = []
    for panel in sorted(panels, key=lambda panel: not panel.in_main_thread):
        if panel.latest:
            overall = panel.in_main_thread and not panel.outer
            parts.append(Part(panel.layout, panel.latest, bool(panel.outer), overall))
            parts += [Part(panel.layout, worker, True, False) for worker in panel.workers()]
    return fit(parts, width, height)


def fit(parts: Sequence[Part], width: int, height: int) -> list[str]:
    """Return the lines of `parts`, cut down to `height` rows if need be."""
    if height < 1:
        return []
    last_row = []
    if len(parts) > height:
        # The first bar tells how far the run is, and the newest bars tell what it is doing.
        kept = max(1, height - 1)
        last_row = [clip(f"... {len(parts) - kept} more bars hidden", width)][: height - 1]
        ranked = sorted(range(1, len(parts)), key=lambda i: (parts[i].is_overall, i), reverse=True)
        parts = [parts[index] for index in sorted([0, *ranked[: kept - 1]])]
    blocks = _draw(parts, width)
    excess = sum(map(len, blocks)) + len(last_row) - height
    for index in reversed(range(len(parts))):
        if excess > 0 and (rows := len(blocks[index])) > 1:
            part = parts[index]
            blocks[index] = part.layout.block(part.snapshot, width, max(1, rows - excess))
            excess -= rows - len(blocks[index])
    return [line for lines in blocks for line in lines] + last_row


def _draw(parts: Sequence[Part], width: int) -> list[list[str]]:
    """Return the lines of each part, as if the block could be as high as they like."""
    in_columns = [
        part for part in parts if part.layout.lines_up and len(parts) > _MOST_BARS_IN_FULL
    ]
    bars = [(part.layout, part.snapshot) for part in in_columns]
    rows = Layout.rows_in_columns(bars, width) if bars else []
    row_of = dict(zip(map(id, in_columns), rows, strict=True))
    blocks: list[list[str]] = []
    for part in parts:
        if id(part) in row_of:
            blocks.append([row_of[id(part)]])
        elif part.is_nested:
            blocks.append(part.layout.nested(part.snapshot, width, blocks[0] if blocks else []))
        else:
            blocks.append(part.layout.block(part.snapshot, width))
    return blocks

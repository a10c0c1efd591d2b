"""The block: the lines at the bottom of a terminal or a cell that are redrawn in place.

All the open bars of one stream share it. This module shares its rows out among them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from .._look.layout import Layout
from .._util.formatting import clip
from ..snapshot import Snapshot
from .panel import Panel


class Part(NamedTuple):
    """One bar's share of the block."""

    layout: Layout
    snapshot: Snapshot
    is_nested: bool
    is_overall: bool  # A bar of the main thread that is not nested is among the last to be hidden.
    is_worker: bool = False


def compose(
    panels: Sequence[Panel], workers: Sequence[Snapshot], width: int, height: int
) -> list[str]:
    """Return the block of all the bars on one stream, cut down to `height` rows if need be."""
    parts = []
    for panel in sorted(panels, key=lambda panel: not panel.in_main_thread):
        if panel.latest:
            overall = panel.in_main_thread and not panel.outer
            parts.append(Part(panel.layout, panel.latest, bool(panel.outer), overall))
    parts += [Part(panels[0].layout, worker, True, False, True) for worker in workers]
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
    # Metrics may fill half of the terminal, which has one more row, for the cursor.
    to_come, half = len(parts) + len(last_row), (height + 1) // 2
    lines: list[str] = []
    # Neighbours in the default look are laid out together. Any other bar is a group of its own.
    for _, neighbours in groupby(parts, lambda part: part.layout.lines_up or id(part)):
        group = list(neighbours)
        to_come -= len(group)
        taken, first = len(lines) + to_come, group[0]
        if first.layout.lines_up:
            bars = [
                part.layout.bar(part.snapshot, part.is_nested, part.is_worker) for part in group
            ]
            lines += first.layout.together(bars, width, height - taken, half - taken)
        else:
            rows = 1 if first.is_nested else height - taken
            lines += first.layout.block(first.snapshot, width, rows)
    return lines + last_row

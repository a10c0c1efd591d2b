"""Works out which open bars are nested in which, and keeps `Panel.outer` up to date.

A bar is nested in the first bar that its thread or task has open on the same stream. A bar
over which no loop is running is passed over.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress

from .panel import Panel


class Nesting:
    """Adding or removing a bar takes no longer when thousands are open.

    A panel's `outside_loop` may change at any time. `update` takes note of that at once, and the
    display builds a new `Nesting` for every frame.
    """

    def __init__(self, panels: Iterable[Panel] = ()) -> None:
        self._groups: dict[Hashable, list[Panel]] = {}
        for panel in panels:
            self._groups.setdefault(_group_of(panel), []).append(panel)
        for group in self._groups.values():
            _nest(group)

    def add(self, panel: Panel) -> None:
        group = self._groups.setdefault(_group_of(panel), [])
        panel.outer = next((other for other in group if not other.outside_loop), None)
        group.append(panel)

    def remove(self, panel: Panel) -> None:
        group = self._groups.get(_group_of(panel), [])
        with suppress(ValueError):
            group.remove(panel)
        # The next bar is now the outermost. Those after it stay nested, so they can wait.
        for other in group:
            other.outer = None
            if not other.outside_loop:
                break


def _group_of(panel: Panel) -> Hashable:
    return id(panel.owner), panel.stream.key


def _nest(group: list[Panel]) -> None:
    outermost = None
    for panel in group:
        panel.outer = outermost
        if outermost is None and not panel.outside_loop:
            outermost = panel

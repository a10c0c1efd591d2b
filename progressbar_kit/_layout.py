"""One bar's renderer, made safe to call, and fitted to the rows there are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from ._events import Event, Kind
from ._formatting import clean, clip, prepare_to_measure
from .renderer import BLOCKS, Renderer, compact, lasting_line
from .snapshot import Snapshot


class AnyRenderer(Protocol):
    def render(self, snapshot: Snapshot, width: int) -> list[str]: ...


class Layout:
    def __init__(
        self, renderer: AnyRenderer, encoding: str, warn: Callable[[str, str], None]
    ) -> None:
        self._custom = None if type(renderer) is Renderer else renderer
        self._standard = standard = renderer if isinstance(renderer, Renderer) else Renderer()
        self._warn = warn
        if self._custom or standard.style == "blocks":
            prepare_to_measure()
            can_draw = standard.style != "blocks" or b"?" not in BLOCKS.encode(encoding, "replace")
            self._standard = Renderer(
                standard.bar_length, standard.style if can_draw else "classic"
            )

    def lines(self, event: Event, width: int) -> list[str]:
        """An event as lines that stay. A renderer of the user's words the frames."""
        custom = self._render_custom(event.snapshot, width) if event.kind is Kind.FRAME else None
        if custom is None:
            return [lasting_line(event)]
        return [" | ".join(filter(None, map(str.strip, custom)))] if custom else []

    def block(self, snapshot: Snapshot, width: int, rows: int | None = None) -> list[str]:
        """In at most `rows` lines, if that is given."""
        if (custom := self._render_custom(snapshot, width)) is not None:
            return [clip(line, width) for line in custom[:rows]]
        if rows != 1:
            lines = self._standard.render(snapshot, width)
            if rows is None or len(lines) <= rows:
                return lines
            # Metrics come last, so cut there as long as the figures above them stay.
            figures = snapshot._replace(metrics={}, tallies={}, best=None, show_stages=False)
            if len(self._standard.render(figures, width)) <= rows:
                return lines[:rows]
        return compact(self._standard, snapshot, width, rows or 1)

    def _render_custom(self, snapshot: Snapshot, width: int) -> list[str] | None:
        if self._custom is None:
            return None
        try:
            lines = self._custom.render(snapshot, width)
            if isinstance(lines, str):
                raise TypeError("render() must return a list of lines")
            return [clean(line) for line in lines]
        except BaseException as error:
            self._custom = None
            fault = type(error).__name__
            self._warn("renderer", f"the renderer failed ({fault}); using the default")
            return None


def default_renderer(bar_length: int, *, one_line: bool = False) -> AnyRenderer:
    """The renderer of a bar that was given none."""
    return Renderer(bar_length, "line" if one_line else "classic")

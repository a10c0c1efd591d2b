"""What a stream asks for lines: one bar's renderer, wrapped so that it is safe to call.

A `Layout` needs only events and snapshots. It survives a renderer that fails, keeps to what the
stream can encode, and fits a block to the rows that there are.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol, cast

from .._core.events import Event, Kind
from .._util.formatting import prepare_to_measure
from ..renderer import Renderer, SmoothRenderer
from ..snapshot import Snapshot
from . import classic, plain
from .smooth import block, fields, lasting
from .smooth.fields import Bar
from .smooth.table import Table
from .styled import Piece, clip_line, from_colour_codes, join, pieces_of


class AnyRenderer(Protocol):
    def render(self, snapshot: Snapshot, width: int) -> list[str]: ...


class Layout:
    def __init__(
        self, renderer: AnyRenderer, encoding: str, warn: Callable[[str, str], None]
    ) -> None:
        """`warn` takes the kind of a warning and its message."""
        self._warn = warn
        self._encoding = encoding
        self._room = fields.Room()
        # A subclass of SmoothRenderer that only sets options is drawn as SmoothRenderer is.
        is_smooth = getattr(renderer.render, "__func__", None) is SmoothRenderer.render
        self._custom = None if is_smooth or type(renderer) is Renderer else renderer
        if self._custom is not None:
            prepare_to_measure()  # Its text does not come through the job's thread.

        # One of our own renderers draws whatever a renderer of the user's does not.
        self._ours: Renderer | SmoothRenderer
        if isinstance(renderer, Renderer):
            can_draw = renderer.style != "blocks" or _can_encode(classic.BLOCKS, encoding)
            self._ours = Renderer(renderer.bar_length, renderer.style if can_draw else "classic")
        else:
            self._ours = renderer if isinstance(renderer, SmoothRenderer) else SmoothRenderer()
        self._table = Table(renderer.metrics) if isinstance(renderer, SmoothRenderer) else None

    def lines(self, event: Event, width: int) -> list[str]:
        """Word an event for a plain log. A renderer of the user's words the progress lines."""
        custom = self._render_custom(event.snapshot, width) if event.kind is Kind.FRAME else None
        if custom is None:
            return [plain.line(event)]
        return [" | ".join(filter(None, map(str.strip, custom)))] if custom else []

    def lines_above_block(
        self, event: Event, width: int, *, interrupted: bool = False
    ) -> list[str]:
        """Word an event for a terminal or a notebook.

        Pass `interrupted` if another bar has written rows since this one did, so that the
        table's header is written again.
        """
        renderer, table = self._ours, self._table
        if table is None or isinstance(renderer, Renderer) or event.kind is Kind.FRAME:
            return self.lines(event, width)
        if event.outcome:
            bar = Bar(renderer, event.snapshot, self._room)
            lines = lasting.closing(bar, event.outcome, event.text, width, table.has_logs)
        elif event.kind is Kind.NOTICE:
            lines = lasting.notice(event, width)
        else:
            lines = table.add(event, width, interrupted=interrupted)
        return encodable(lines, self._encoding)

    def block(self, snapshot: Snapshot, width: int, rows: int = sys.maxsize) -> list[str]:
        """Draw a frame, in at most `rows` lines."""
        if (custom := self._render_custom(snapshot, width)) is not None:
            return encodable([clip_line(line, width) for line in custom[:rows]], self._encoding)
        if isinstance(self._ours, Renderer):
            return classic.block(self._ours, snapshot, width, rows)
        return self.together([self.bar(snapshot)], width, rows, rows)

    @property
    def lines_up(self) -> bool:
        """Can this bar be passed to `together`?"""
        return self._custom is None and isinstance(self._ours, SmoothRenderer)

    def bar(self, snapshot: Snapshot, is_nested: bool = False, is_worker: bool = False) -> Bar:
        """Return what `together` needs to know of this bar."""
        unchanged = self._table.unchanged(snapshot) if self._table else set()
        options = cast(SmoothRenderer, self._ours)
        return Bar(options, snapshot, self._room, unchanged, is_nested, is_worker)

    def together(self, bars: Sequence[Bar], width: int, rows: int, wanted: int) -> list[str]:
        """Draw bars of this stream in at most `rows` lines, and with metrics in `wanted` lines."""
        return encodable(block.together(bars, width, rows, wanted), self._encoding)

    def _render_custom(self, snapshot: Snapshot, width: int) -> list[str] | None:
        if self._custom is None:
            return None
        try:
            lines = self._custom.render(snapshot, width)
            if isinstance(lines, str):
                raise TypeError("render() must return a list of lines")
            return list(map(from_colour_codes, lines))
        except BaseException as error:
            self._custom = None
            fault = type(error).__name__
            self._warn("renderer", f"the renderer failed ({fault}); using the default")
            return None


def encodable(lines: list[str], encoding: str) -> list[str]:
    """Return `lines`, with our glyphs in ASCII if `encoding` lacks them."""
    return lines if _can_encode(fields.GLYPHS, encoding) else list(map(_in_ascii, lines))


@cache
def _can_encode(glyphs: str, encoding: str) -> bool:
    return glyphs.encode(encoding, "replace").decode(encoding) == glyphs


def _in_ascii(line: str) -> str:
    pieces = []
    for piece in pieces_of(line):
        text = piece.text.translate(fields.ASCII_BAR).replace(fields.SEPARATOR, " | ")
        pieces.append(Piece(text, piece.style))
    return join(pieces)

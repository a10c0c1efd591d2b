"""Whole lines, for a file or a pipe."""

from __future__ import annotations

from typing import Any

from . import files
from .base import Stream
from .channel import Channel


class PlainStream(Stream):
    def __init__(self, out: Any) -> None:
        self._out = out
        self.key = self.live, files.destination(out)
        self.encoding = getattr(out, "encoding", None) or "utf-8"

    def open(self) -> None:
        self._channel, self.tap = Channel.join(self._out)

    def close(self) -> None:
        self._channel.leave()

    def show(self, lines: list[str], block: list[str], *, closing: bool = False) -> None:
        self._channel.send(self.tap, [self._styled(line) for line in lines], closing=closing)

    def _styled(self, text: str) -> str:
        return text.encode(self.encoding, "replace").decode(self.encoding)

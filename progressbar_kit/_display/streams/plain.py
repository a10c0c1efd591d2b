"""Shows bars as whole lines: in a file or a pipe, or as INFO records of a logger."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..sharing import channel, files
from .base import Stream

if TYPE_CHECKING:
    from logging import Logger


class PlainStream(Stream):
    """With `is_parents`, `out` is a terminal on which the parent process may draw a block."""

    def __init__(self, out: Any, *, is_json: bool = False, is_parents: bool = False) -> None:
        super().__init__(files.destination(out), is_json=is_json)
        self._out, self._is_parents = out, is_parents
        self.encoding = getattr(out, "encoding", None) or "utf-8"

    def open(self) -> None:
        self._channel, self._tap = channel.join(self._out, self.place)
        self._channel.is_parents |= self._is_parents

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        self._channel.send(self._tap, list(map(self._encodable, lines)), None, closing=closing)

    def _encodable(self, text: str) -> str:
        return text.encode(self.encoding, "replace").decode(self.encoding)


class LoggerStream(Stream):
    def __init__(self, logger: Logger, *, is_json: bool) -> None:
        super().__init__(id(logger), is_json=is_json)
        self._logger = logger

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        for line in lines:
            self._logger.info("%s", str(line))

"""Whole lines, as INFO records of a logger."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .base import Stream

if TYPE_CHECKING:
    from logging import Logger


class LoggerStream(Stream):
    def __init__(self, logger: Logger) -> None:
        self._logger = logger
        self.key = self.place = id(logger)

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        for line in lines:
            self._logger.info("%s", str(line))

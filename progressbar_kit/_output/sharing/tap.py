"""Seeing what the job writes to a stream."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import files


class Tap:
    """Replaces `write` on the stream object itself.

    Unlike a proxy in `sys.stdout`, this reaches log handlers and all else that already holds
    the stream, and the stream stays the same object. `install` and `remove` may be repeated.
    """

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.original: Callable[[str], int] = stream.write
        self.is_bare = files.is_bare_file(stream)
        self._was_patched = "write" in getattr(stream, "__dict__", ())
        self._relay: Callable[[Tap, str], int] | None = None

    def install(self, relay: Callable[[Tap, str], int]) -> None:
        if self._relay is None:
            with suppress(Exception):  # a stream with __slots__ cannot be tapped
                self._relay, self.stream.write = relay, self.write

    def remove(self) -> None:
        self._relay = None  # whoever patched over us may still call
        with suppress(Exception):
            if self.stream.write == self.write:
                if self._was_patched:
                    self.stream.write = self.original
                else:
                    del self.stream.write

    def write(self, text: str) -> int:
        relay = self._relay
        return relay(self, text) if relay else self.original(text)

    def write_ours(self, text: str) -> None:
        if self.is_bare:
            files.write_beside(self.stream, text)
        else:
            self.original(text)
            if hasattr(self.stream, "flush"):
                self.stream.flush()

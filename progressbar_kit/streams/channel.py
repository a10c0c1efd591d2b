"""One terminal or file that the job and its bars both write to, taking turns."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from threading import RLock
from typing import TYPE_CHECKING, Any

from ..formatting import clean, text_width
from . import files

if TYPE_CHECKING:
    from .terminal import TerminalStream

LONGEST_SILENCE = 299.0  # under five minutes, with time to notice
_MOST_HELD_LINES = 1000
_TURN_SECONDS = 1.0
_PRINT_SECONDS = 0.02  # for another thread to get through the several writes of a print()

_channels: dict[Hashable, Channel] = {}


class Tap:
    """Replaces `write` on the stream object itself.

    Unlike a proxy in `sys.stdout`, this reaches log handlers and all else that already holds
    the stream, and the stream stays the same object.
    """

    def __init__(self, channel: Channel, stream: Any) -> None:
        self.stream = stream
        self.channel: Channel | None = channel
        self.original: Callable[[str], int] = stream.write
        self.is_bare = files.is_bare_file(stream)
        self._was_patched = "write" in getattr(stream, "__dict__", ())
        with suppress(Exception):  # a stream with __slots__ cannot be tapped
            stream.write = self.write

    def write(self, text: str) -> int:
        channel = self.channel
        return channel.relay(self, text) if channel else self.original(text)

    def remove(self) -> None:
        self.channel = None  # whoever patched over us may still call
        with suppress(Exception):
            if self.stream.write == self.write:
                if self._was_patched:
                    self.stream.write = self.original
                else:
                    del self.stream.write


class Channel:
    """Keeps our lines out of the job's unfinished ones, and the block out of the job's way."""

    def __init__(self, key: Hashable) -> None:
        self.terminal: TerminalStream | None = None
        self.lock = RLock()
        self._key = key
        self._users = 0
        self._taps: dict[int, Tap] = {}
        self._held: deque[tuple[Tap, str]] = deque(maxlen=_MOST_HELD_LINES)
        self._unfinished: set[Tap] = set()  # streams that are in the middle of a line
        self._column = 0
        self._writing = False  # a wrapper may write on to another tapped stream
        self._last_line_at = time.monotonic()

    @staticmethod
    def join(stream: Any) -> tuple[Channel, Tap]:
        key = files.destination(stream)
        channel = _channels.setdefault(key, Channel(key))
        channel._users += 1
        for other in (stream, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if id(other) not in channel._taps and files.destination(other) == key:
                channel._taps[id(other)] = Tap(channel, other)
        return channel, channel._taps[id(stream)]

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            _channels.pop(self._key, None)
            for tap in self._taps.values():
                tap.remove()

    def relay(self, tap: Tap, text: str) -> int:
        """The job writes `text`. Only an error of that very write may come out of here."""
        # Bounded, since a wrapper with a lock of its own could otherwise deadlock with us.
        if not isinstance(text, str) or not text or not self.lock.acquire(timeout=_TURN_SECONDS):
            return tap.original(text)
        nested, self._writing = self._writing, True
        try:
            if nested:
                return tap.original(text)
            if self.terminal:
                with suppress(Exception):
                    self._write(self.terminal.tap, self.terminal.erase(self._column))
            written = tap.original(text)
            self._follow(tap, text)
            if not self._unfinished and (self._held or (self.terminal and self.terminal.eager())):
                with suppress(Exception):
                    self._emit(force=False)
            return written
        finally:
            self._writing = nested
            self.lock.release()

    def send(self, tap: Tap, lines: list[str], *, closing: bool) -> None:
        """We write `lines`, when the job's line is finished, and bring the block up to date."""
        if closing and self._unfinished:
            time.sleep(_PRINT_SECONDS)
        files.wait_until_writable(tap.stream)
        with self.lock:
            self._held.extend((tap, line) for line in lines)
            self._writing = True
            try:
                self._emit(closing or time.monotonic() - self._last_line_at > LONGEST_SILENCE)
            finally:
                self._writing = False

    def _follow(self, tap: Tap, text: str) -> None:
        if text.endswith("\n"):
            self._unfinished.discard(tap)
            self._column = 0
            return
        self._unfinished.add(tap)
        if self.terminal:
            restart = max(text.rfind("\n"), text.rfind("\r")) + 1
            self._column = (0 if restart else self._column) + text_width(clean(text[restart:]))

    def _emit(self, force: bool) -> None:
        terminal = self.terminal
        for tap in list(self._taps.values()):
            with suppress(Exception):  # the job's text goes first; its errors are the job's to meet
                tap.stream.flush()
        if self._held and (force or not self._unfinished):
            held, tap = list(self._held), self._held[-1][0]
            self._held.clear()
            text = terminal.erase(self._column) if terminal else ""
            text += "\n" * bool(self._unfinished) + "".join(f"{line}\n" for _, line in held)
            self._unfinished.clear()
            self._column, self._last_line_at = 0, time.monotonic()
            self._write(tap, text + (terminal.paint(0, False) if terminal else ""))
        elif terminal:
            self._write(terminal.tap, terminal.paint(self._column, bool(self._unfinished)))

    def _write(self, tap: Tap, text: str) -> None:
        if not text:
            return
        if tap.is_bare:
            files.write_beside(tap.stream, text)
        else:
            tap.original(text)
            if hasattr(tap.stream, "flush"):
                tap.stream.flush()


def say(stream: Any, line: str) -> None:
    """Like `print`, but a failure can neither raise nor change the job's exit status."""
    with suppress(Exception):
        channel = _channels.get(files.destination(stream))
        if channel and (tap := channel._taps.get(id(stream))):
            channel.send(tap, [line], closing=False)
        elif files.is_bare_file(stream):
            stream.flush()
            files.write_beside(stream, line + "\n")
        else:
            stream.write(line + "\n")


def warn(message: str) -> None:
    """Not `warnings.warn`, which a filter can turn into an exception."""
    say(sys.stderr, f"progressbar_kit: warning: {clean(message)}")


def disown_after_fork() -> None:
    """In a child, the parent's block is only something to erase before writing."""
    for channel in _channels.values():
        channel.lock, channel._writing = RLock(), False
        channel._held.clear()
        if channel.terminal:
            channel.terminal.inherited = True


def block_is_inherited(stream: Any) -> bool:
    channel = _channels.get(files.destination(stream))
    return bool(channel and channel.terminal and channel.terminal.inherited)

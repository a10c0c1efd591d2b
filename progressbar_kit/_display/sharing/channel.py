"""Makes the job and its bars take turns on a terminal or a file that they both write to.

Our lines wait until the job's own line is finished. On a terminal, the block is erased before the
job writes over it, and painted again afterwards, in the same write if that is possible.

Streams that end in the same place, as stdout and stderr often do, share one channel.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from time import monotonic, sleep
from typing import Any

from ..._util.locks import call_locked
from . import files
from .screen import Screen
from .tap import Tap

LONGEST_SILENCE = 299.0  # A log gets a line every five minutes, with a moment to spare.
_MOST_WAITING_LINES = 1000
_PRINT_SECONDS = 0.02  # Another thread needs this long for the several writes of one print().
# A write of the job's waits at most this many seconds for the display's thread, so that the two
# cannot deadlock. `Channel._wait_for_turn` explains the shorter limit.
_TURN_TIMEOUT, _TURN_TIMEOUT_IN_A_WRAPPER = 1.0, 0.05

_channels: dict[Hashable, Channel] = {}


class Channel:
    """The lock is held for each write, the job's or ours, and guards all the fields."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.screen: Screen | None = None
        self._waiting: list[tuple[Tap, str]] = []  # These wait for the end of the job's line.
        self._is_writing = False  # A write that comes now is a proxy passing the same text on.
        self._taps: dict[int, Tap] = {}
        self._block_tap: Tap | None = None  # The block is written to this tap's stream.
        self._job_tap: Tap | None = None  # The job last wrote to this tap's stream.
        self._last_line_at = monotonic()
        self._is_inherited = self._is_in_wrapper = False

    def tap(self, stream: Any) -> Tap:
        """Return the tap on `stream`, which is installed if need be."""
        # It is listed before it is installed, so that it is sure to be removed.
        if id(stream) not in self._taps:
            self._taps[id(stream)] = Tap(stream, self.pass_on)
        self._taps[id(stream)].install()
        # If the stream is a proxy that only forwards `write`, the stream behind it needs the tap.
        behind = getattr(stream.write, "__self__", stream)
        if behind is not stream and hasattr(behind, "write"):
            self._taps.setdefault(id(behind), Tap(behind, self.pass_on)).install()
        return self._taps[id(stream)]

    def send(self, tap: Tap, lines: list[str], block: list[str] | None, *, closing: bool) -> None:
        """Write `lines` once the job's line is finished, and paint `block` if it is given."""
        must_paint = False
        if block is not None and self.screen:
            self._block_tap, must_paint = tap, self.screen.set_block(block)
        if lines or must_paint:
            if closing and self._is_mid_line():
                sleep(_PRINT_SECONDS)
            files.wait_until_writable(tap.stream)
            call_locked(self._lock, self._send, tap, lines, closing)

    def pass_on(self, tap: Tap, text: Any, write: Callable[[Any], Any] | None = None, /) -> Any:
        """Pass on a write of the job's, while the display's thread is kept from writing.

        Every word of every print comes through here, so the usual case calls nothing else of
        ours. The lock is taken as in `_locks.within`.
        """
        write = write or tap.original
        if not isinstance(text, str) or not text:
            return write(text)
        if error := tap.error_for_job:
            tap.error_for_job = None
            raise error
        lock = self._lock
        try:
            has_turn = lock.acquire(False) or self._wait_for_turn()
            tap.last_text = text
            if (self.screen or self._waiting) and has_turn and not self._is_writing:
                return self._write_for_job(tap, text, write)
            return write(text)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # We never had the lock.
                pass

    def must_stay(self) -> bool:
        """Return whether the taps are needed even when no bar is open."""
        has_failed = any(
            tap.flush_failed and not getattr(tap.stream, "closed", False)
            for tap in list(self._taps.values())
        )
        return self._is_inherited or has_failed

    def remove_taps(self) -> None:
        for tap in list(self._taps.values()):
            tap.remove()

    def inherit(self) -> None:
        """Adapt to being in a forked child, which must erase its parent's block to write."""
        self._lock, self._is_writing, self._waiting = threading.RLock(), False, []
        if self.screen:
            self.screen.in_worker = self._is_inherited = True

    def _wait_for_turn(self) -> bool:
        """Take the lock for a write of the job's, or give up and return False.

        A wrapper that we are writing to may need a lock that the job holds, such as a log
        handler's. Each would then wait for the other, so the job gives up sooner.
        """
        give_up_at = monotonic() + _TURN_TIMEOUT
        while not self._lock.acquire(timeout=_TURN_TIMEOUT_IN_A_WRAPPER):
            if self._is_in_wrapper or monotonic() >= give_up_at:
                return False
        return True

    def _write_through(self, tap: Tap, text: str) -> None:
        """Write our text to a stream, which may be a wrapper that runs code of the user's."""
        try:
            self._is_in_wrapper = not tap.is_bare
            tap.write_ours(text)
        finally:
            self._is_in_wrapper = False

    def _write_for_job(self, tap: Tap, text: str, write: Callable[[str], Any]) -> Any:
        """Do a write of the job's, with the lock held. Only that write's own error may escape."""
        screen = self.screen
        try:
            self._is_writing = True
            if screen and tap is not self._job_tap:
                # The cursor is followed in the order of the writes, so no text may lag behind.
                for other in list(self._taps.values()):
                    if other.is_mid_line and other is not tap:
                        other.flush_for_job()
                self._job_tap = tap
            if screen and _needs_erasing(screen, tap, text):
                # No code of ours may come inside a sequence that the job has not finished.
                is_whole = "\x1b" not in text or text.endswith("\n")
                if tap.is_bare and is_whole and not self._waiting and screen.take_repaint():
                    return _write_with_block(screen, tap, text)
                with suppress(Exception):
                    self._draw(screen.erase())
                screen.mark_erased()
            written = write(text)
            if screen:
                screen.cursor.follow(text)
            is_due = "\n" in text and (self._waiting or (screen and screen.take_repaint()))
            if is_due and not self._is_mid_line():
                with suppress(Exception):
                    self._write_ours(force=False)
            return written
        finally:
            self._is_writing = False

    def _is_mid_line(self) -> bool:
        if self.screen:
            return not self.screen.cursor.is_on_a_new_line()
        return any(tap.is_mid_line for tap in list(self._taps.values()))

    def _send(self, tap: Tap, lines: list[str], closing: bool) -> None:
        self._waiting += [(tap, line) for line in lines]
        overdue = monotonic() - self._last_line_at > LONGEST_SILENCE
        try:
            self._is_writing = True
            self._write_ours(force=closing or overdue or len(self._waiting) >= _MOST_WAITING_LINES)
        finally:
            self._is_writing = False

    def _write_ours(self, force: bool) -> None:
        """Write the waiting lines and the block. With `force`, end the job's line for it."""
        for tap in list(self._taps.values()):
            tap.flush_for_job()
        is_due = self._waiting and (force or not self._is_mid_line())
        text = self._write_waiting_lines() if is_due else ""
        if screen := self.screen:
            self._draw(text + screen.paint())

    def _write_waiting_lines(self) -> str:
        """Write the waiting lines, but return those that can go out in one write with the block."""
        waiting, self._waiting = self._waiting, []
        held, new_line = "", "\n" if self._is_mid_line() else ""
        if screen := self.screen:
            with suppress(Exception):  # The lines matter more than the block.
                held = screen.erase()
            screen.mark_erased()
            new_line += "\n" * screen.cursor.rows_up
            screen.cursor.follow(new_line + "\n")
        for tap in list(self._taps.values()):
            tap.last_text = "\n"
        self._last_line_at = monotonic()
        for tap, line in waiting:
            text, new_line = f"{new_line}{line}\n", ""
            if screen and (tap.is_bare or screen.tty is None):
                held += text
            else:  # A wrapper may log each write as a record, so it gets one line at a time.
                self._draw(held)
                self._write_through(tap, text)
                held = ""
        return held

    def _draw(self, codes: str) -> None:
        tap = self._block_tap or next(iter(self._taps.values()))
        if codes and self.screen and self.screen.tty is not None:
            files.write_unbuffered(tap.stream, codes)  # A wrapper may keep a log, so go past it.
        elif codes:
            self._write_through(tap, codes)


def _needs_erasing(screen: Screen, tap: Tap, text: str) -> bool:
    """Text that stays on the cursor's row leaves the block alone. A wrapper may add to the text."""
    if screen.in_worker:  # Its parent may have painted the block at any time.
        return True
    return screen.is_painted and not (tap.is_bare and screen.cursor.has_room_for(text))


def _write_with_block(screen: Screen, tap: Tap, text: str) -> int:
    """Erase the block, write the job's text and paint the block, in one write of the job's.

    Between separate writes, the terminal could show a frame with no block.
    """
    encoding = tap.stream.encoding
    text.encode(encoding, tap.stream.errors)  # The job's error must not quote our codes.
    erase = screen.erase()
    screen.mark_erased()
    screen.cursor.follow(text)
    tap.original(erase + text + screen.paint().encode(encoding, "replace").decode(encoding))
    tap.flush_for_job()
    return len(text)


def join(stream: Any, place: Hashable) -> tuple[Channel, Tap]:
    """Tap `stream`, and the standard streams that lead to the same `place`."""
    channel = _channels[place] = _channels.get(place) or Channel()
    tap = channel.tap(stream)
    standard = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    for other in {id(other): other for other in standard if other is not stream}.values():
        if files.destination(other) == place:
            channel.tap(other)
    return channel, tap


def places() -> list[Hashable]:
    return list(_channels.copy())


def leave(place: Hashable) -> None:
    """Remove the taps from the streams that lead to `place`, where no bar is open any more."""
    if (channel := _channels.get(place)) and not channel.must_stay():
        channel.remove_taps()
        _channels.pop(place, None)


def say(stream: Any, line: str) -> None:
    """Write a line as `print` would, but so that a failure cannot change the job's exit status."""
    if channel := _channels.get(files.destination(stream)):
        channel.send(channel.tap(stream), [line], None, closing=False)
    elif stream is not None:
        tap = Tap(stream, Channel().pass_on)
        files.wait_until_writable(stream)
        tap.flush_for_job()
        tap.write_ours(line + "\n")


def inherit_after_fork() -> None:
    for channel in _channels.values():
        channel.inherit()

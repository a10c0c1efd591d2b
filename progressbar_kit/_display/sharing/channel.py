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
from .screen import ERASE_PARENTS_BLOCK, Screen
from .tap import Tap

LONGEST_SILENCE = 299.0  # A log gets a line every five minutes, with a moment to spare.
_MOST_WAITING_LINES = 1000
_PRINT_SECONDS = 0.02  # Another thread needs this long for the several writes of one print().
# A write of the job's waits at most this many seconds for its turn, so that it cannot deadlock
# with the display's thread. That thread may be in a wrapper that needs a lock of the job's, such
# as a log handler's, so the wait is shorter where the stream is wrapped.
_TURN_TIMEOUT, _TURN_TIMEOUT_IN_A_WRAPPER = 1.0, 0.05

channels: dict[Hashable, Channel] = {}  # The keys are places, as `files.destination` gives them.


class Channel:
    """The lock is held for each write, the job's or ours, and guards all the fields."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.screen: Screen | None = None
        self.is_parents = False  # The parent process draws a block here, which we only erase.
        # A forked child keeps its taps for good, since it cannot know when the parent's bars close.
        self.is_inherited = False
        self._waiting: list[tuple[Tap, str]] = []  # These wait for the end of the job's line.
        self._is_writing = False  # A write that comes now is a proxy passing the same text on.
        self._taps: dict[int, Tap] = {}
        self._block_tap: Tap | None = None  # The block is written to this tap's stream.
        self._job_tap: Tap | None = None  # The job last wrote to this tap's stream.
        self._last_line_at = monotonic()
        self._turn_timeout = _TURN_TIMEOUT

    def tap(self, stream: Any) -> Tap:
        """Return the tap on `stream`, which is installed if need be."""
        # It is listed before it is installed, so that it is sure to be removed.
        if id(stream) not in self._taps:
            self._taps[id(stream)] = Tap(stream, self.pass_on)
        tap = self._taps[id(stream)]
        tap.install()
        # If the stream is a proxy that only forwards `write`, the stream behind it needs the tap.
        behind = getattr(stream.write, "__self__", stream)
        if behind is not stream and hasattr(behind, "write"):
            self._taps.setdefault(id(behind), Tap(behind, self.pass_on)).install()
        return tap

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
        ours. The lock is taken as in `locks.within`.
        """
        write = write or tap.original
        if not isinstance(text, str) or not text:
            return write(text)
        lock = self._lock
        try:
            has_turn = lock.acquire(False) or lock.acquire(timeout=self._turn_timeout)
            if self.is_parents and not tap.is_mid_line and _may_erase(tap):
                tap.original(ERASE_PARENTS_BLOCK)  # The buffer sends this along with the line.
            tap.last_text = text
            if (self.screen or self._waiting) and has_turn and not self._is_writing:
                return self._write_for_job(tap, text, write)
            return write(text)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # We never had the lock.
                pass

    def remove_taps(self) -> None:
        for tap in list(self._taps.values()):
            tap.remove()

    def inherit(self) -> None:
        """Adapt to being in a forked child, which must erase its parent's block to write."""
        self._lock, self._is_writing, self._waiting = threading.RLock(), False, []
        if self.screen:
            self.screen, self.is_parents, self.is_inherited = None, True, True

    def _write_for_job(self, tap: Tap, text: str, write: Callable[[str], Any]) -> Any:
        """Do a write of the job's, with the lock held. Only that write's own error may escape."""
        screen = self.screen
        try:
            self._is_writing = True
            if screen and tap is not self._job_tap:
                # The cursor is followed in the order of the writes, so no text may lag behind.
                self._flush_for_job()
                self._job_tap = tap
            # Text that stays on the cursor's row leaves the block alone. A wrapper may add to it.
            if screen and screen.is_painted and not (tap.is_bare and screen.has_room_for(text)):
                # No code of ours may come inside a sequence that the job has not finished.
                is_whole = "\x1b" not in text or text.endswith("\n")
                if tap.is_bare and is_whole and not self._waiting and screen.take_repaint():
                    return _write_with_block(screen, tap, text)
                with suppress(Exception):
                    self._draw(screen.erase())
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

    def _flush_for_job(self) -> None:
        for tap in list(self._taps.values()):
            tap.flush_for_job()

    def _send(self, tap: Tap, lines: list[str], closing: bool) -> None:
        self._waiting += [(tap, line) for line in lines]
        overdue = monotonic() - self._last_line_at > LONGEST_SILENCE
        try:
            self._is_writing = True
            self._turn_timeout = _TURN_TIMEOUT if tap.is_bare else _TURN_TIMEOUT_IN_A_WRAPPER
            self._write_ours(force=closing or overdue or len(self._waiting) >= _MOST_WAITING_LINES)
        finally:
            self._is_writing = False

    def _write_ours(self, force: bool) -> None:
        """Write the waiting lines and the block. With `force`, end the job's line for it."""
        self._flush_for_job()
        is_due = self._waiting and (force or not self._is_mid_line())
        text = self._write_waiting_lines() if is_due else ""
        if screen := self.screen:
            self._draw(text + screen.paint())

    def _write_waiting_lines(self) -> str:
        """Write the waiting lines, but return those that can go out in one write with the block."""
        waiting, self._waiting = self._waiting, []
        held, before = "", "\n" if self._is_mid_line() else ""
        if screen := self.screen:
            held = screen.erase()
            before += "\n" * screen.cursor.rows_up
            screen.cursor.follow(before + "\n")
        for tap in list(self._taps.values()):
            tap.last_text = "\n"
        self._last_line_at = monotonic()
        for tap, line in waiting:
            erase = ERASE_PARENTS_BLOCK if self.is_parents and _may_erase(tap) else ""
            text, before = f"{before}{erase}{line}\n", ""
            if screen and (tap.is_bare or screen.tty is None):
                held += text
            else:  # A wrapper may log each write as a record, so it gets one line at a time.
                self._draw(held)
                tap.write_ours(text)
                held = ""
        return held

    def _draw(self, codes: str) -> None:
        tap = self._block_tap or next(iter(self._taps.values()))
        if codes and self.screen and self.screen.tty is not None:
            files.write_unbuffered(tap.stream, codes)  # A wrapper may keep a log, so go past it.
        elif codes:
            tap.write_ours(codes)


def _may_erase(tap: Tap) -> bool:
    """A worker may have redirected its descriptor to a log, which must get no escape codes."""
    return tap.is_bare and files.is_in_foreground(tap.stream.fileno())


def _write_with_block(screen: Screen, tap: Tap, text: str) -> int:
    """Erase the block, write the job's text and paint the block, in one write of the job's.

    Between separate writes, the terminal could show a frame with no block.
    """
    encoding = tap.stream.encoding
    text.encode(encoding, tap.stream.errors)  # The job's error must not quote our codes.
    erase = screen.erase()
    screen.cursor.follow(text)
    tap.original(erase + text + screen.paint().encode(encoding, "replace").decode(encoding))
    tap.flush_for_job()
    return len(text)


def join(stream: Any, place: Hashable) -> tuple[Channel, Tap]:
    """Tap `stream`, and the standard streams that lead to the same `place`."""
    channel = channels[place] = channels.get(place) or Channel()
    standard = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    for other in {id(other): other for other in standard if other is not stream}.values():
        if files.destination(other) == place:
            channel.tap(other)
    return channel, channel.tap(stream)


def leave(place: Hashable) -> None:
    """Remove the taps from the streams that lead to `place`, where no bar is open any more."""
    if (channel := channels.get(place)) and not channel.is_inherited:
        channel.remove_taps()
        channels.pop(place, None)


def say(stream: Any, line: str) -> None:
    """Write a line as `print` would, but so that a failure cannot change the job's exit status."""
    if stream is not None:
        channel = channels.get(files.destination(stream)) or Channel()
        try:
            channel.send(channel.tap(stream), [line], None, closing=False)
        finally:
            if channel not in channels.values():
                channel.remove_taps()

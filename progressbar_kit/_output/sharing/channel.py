"""One terminal or file that the job and its bars both write to, taking turns."""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection, Hashable
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any

from ..._locks import within
from . import files
from .tap import Tap

if TYPE_CHECKING:
    from .screen import Screen

LONGEST_SILENCE = 299.0  # under five minutes, with time to notice
_MOST_HELD_LINES = 1000
_TURN_SECONDS = 1.0
_PRINT_SECONDS = 0.02  # for another thread to get through the several writes of a print()

_channels: dict[Hashable, Channel] = {}
_inherited: set[Hashable] = set()  # where a parent has a block, to erase before we write


class Channel:
    """Keeps our lines out of the job's unfinished ones, and the block out of the job's way."""

    def __init__(self) -> None:
        self.screen: Screen | None = None
        self._lock = threading.RLock()
        self._taps: dict[int, Tap] = {}
        self._drawing: Tap | None = None  # the one that last brought a block
        self._held: list[tuple[Tap, str]] = []
        self._unfinished: set[Tap] = set()  # streams that are in the middle of a line
        self._writing = False  # a wrapper may write on to another tapped stream
        self._last_line_at = monotonic()

    def tap(self, stream: Any) -> Tap:
        if id(stream) not in self._taps:
            self._taps[id(stream)] = Tap(stream)  # listed first, so that it is sure to be removed
        self._taps[id(stream)].install(self._relay)
        return self._taps[id(stream)]

    def remove_taps(self) -> None:
        for tap in list(self._taps.values()):
            tap.remove()

    def disown(self) -> None:
        """In a forked child."""
        self._lock, self._writing, self._held = threading.RLock(), False, []
        if self.screen:
            self.screen.guest = True

    def send(self, tap: Tap, lines: list[str], block: list[str] | None, *, closing: bool) -> None:
        """We write `lines`, when the job's line is finished, and bring any block up to date."""
        changed = False
        if block is not None and self.screen:
            self._drawing, changed = tap, self.screen.set_block(block)
        if not (lines or changed):
            return
        if closing and self._unfinished:
            sleep(_PRINT_SECONDS)
        files.wait_until_writable(tap.stream)
        with self._lock:
            self._held += [(tap, line) for line in lines]
            overdue = monotonic() - self._last_line_at > LONGEST_SILENCE
            try:
                self._writing = True
                self._emit(force=closing or overdue or len(self._held) >= _MOST_HELD_LINES)
            finally:
                self._writing = False

    def _relay(self, tap: Tap, text: str) -> int:
        """The job writes `text`. Only an error of that very write may come out of here."""
        if not isinstance(text, str) or not text:
            return tap.original(text)
        # Bounded, since a wrapper with a lock of its own could otherwise deadlock with us.
        return within(self._lock, _TURN_SECONDS, partial(self._write_for_job, tap, text))

    def _write_for_job(self, tap: Tap, text: str, has_lock: bool) -> int:
        if self._writing or not has_lock:
            return tap.original(text)
        screen = self.screen
        try:
            self._writing = True
            if screen:
                with suppress(Exception):
                    self._draw(screen.erase())
                screen.erased()
            written = tap.original(text)
            finished = text.endswith("\n")
            if screen:
                screen.cursor.follow(text, screen.size()[0])
                finished = screen.cursor.is_free and not screen.cursor.has_text
            (self._unfinished.discard if finished else self._unfinished.add)(tap)
            if not self._unfinished and (self._held or (screen and screen.is_eager())):
                with suppress(Exception):
                    self._emit(force=False)
            return written
        finally:
            self._writing = False

    def _emit(self, force: bool) -> None:
        screen = self.screen
        for tap in list(self._taps.values()):
            with suppress(Exception):  # the job's text goes first; its errors are the job's to meet
                tap.stream.flush()
        if self._held and (force or not self._unfinished):
            held, self._held = self._held, []
            erase, new_line = "", "\n" * bool(self._unfinished)
            if screen:
                erase, new_line = screen.erase(), new_line + "\n" * screen.cursor.rows_up
                screen.erased()
                screen.cursor.follow(new_line + "\n", screen.size()[0])
            self._unfinished.clear()
            self._last_line_at = monotonic()
            for tap, its_lines in groupby(held, itemgetter(0)):
                text = new_line + "".join([f"{line}\n" for _, line in its_lines])
                if not tap.is_bare:
                    self._draw(erase)
                tap.write_ours(erase + text if tap.is_bare else text)
                erase = new_line = ""
        if screen:
            self._draw(screen.paint())

    def _draw(self, codes: str) -> None:
        tap = self._drawing or next(iter(self._taps.values()))
        if codes and self.screen and self.screen.tty is not None:
            files.write_beside(tap.stream, codes)  # past any wrapper, which may keep a log
        elif codes:
            tap.write_ours(codes)


def join(stream: Any, place: Hashable) -> tuple[Channel, Tap]:
    """Tap `stream`, and the standard streams that lead to the same `place`."""
    channel = _channels[place] = _channels.get(place) or Channel()
    tap = channel.tap(stream)
    standard = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    for other in {id(other): other for other in standard if other is not stream}.values():
        if files.destination(other) == place:
            channel.tap(other)
    return channel, tap


def keep_only(places: Collection[Hashable]) -> None:
    """Give every other stream its own `write` back."""
    for place, channel in list(_channels.items()):
        if place not in places and place not in _inherited:
            channel.remove_taps()
            _channels.pop(place, None)


def say(stream: Any, line: str) -> None:
    """Like `print`, but a failure cannot change the job's exit status."""
    if channel := _channels.get(files.destination(stream)):
        channel.send(channel.tap(stream), [line], None, closing=False)
    elif stream is not None:
        files.wait_until_writable(stream)
        getattr(stream, "flush", bool)()
        Tap(stream).write_ours(line + "\n")


def disown_after_fork() -> None:
    for place, channel in _channels.items():
        channel.disown()
        if channel.screen:
            _inherited.add(place)

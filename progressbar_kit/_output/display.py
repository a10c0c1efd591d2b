"""The open bars of the process, drawn by one thread, and what fork and exit do to them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from typing import Any

from .._events import Event, Kind
from .._formatting import clean
from . import block
from .panel import Panel
from .sharing import channel, files
from .worker import Worker

# How long the job waits for a stream, in seconds. After that the output follows when it can.
CLOSING_TIMEOUT = 2.0
_FRAME_TIMEOUT = 1.0
_LINE_TIMEOUT = 0.05  # only to keep our lines in order with the job's own
_BACKLOG_WITHOUT_FRAMES = 500


class Display:
    """What is registered or patched follows from which panels are open, in `sync_hooks`.

    Every tick calls that too, so an interrupt in the job's thread can only delay it.
    """

    def __init__(self) -> None:
        self._forget_all()

    def _forget_all(self) -> None:
        self._panels: list[Panel] = []  # replaced, never changed, so reading needs no lock
        self._lock = threading.RLock()
        self._worker = Worker(self._tick, lambda: bool(self._panels))
        self._said: set[str] = set()
        self._suspensions = 0
        self._dropped_told = 0

    def open(self, panel: Panel) -> None:
        with self._lock:
            self._panels = [*self._panels, panel]
            self._worker.start()
            panel.open_stream()
            self.sync_hooks()
        if panel.stream.shows_start:
            self.show(panel, [panel.frame()])

    def is_strict(self, out: object) -> bool:
        """Does an open bar write something to `out` that no other kind of line may come into?"""
        strict = [panel.stream.place for panel in self._panels if panel.stream.is_strict]
        return bool(strict) and files.destination(out) in strict

    def show(self, panel: Panel, events: Sequence[Event]) -> None:
        if events[0].kind is Kind.FRAME and self._worker.backlog > _BACKLOG_WITHOUT_FRAMES:
            return
        timeout = _FRAME_TIMEOUT if panel.loop_paced else _LINE_TIMEOUT
        self._worker.submit(partial(self._show, panel, events), timeout)

    def close(self, panel: Panel, events: Sequence[Event]) -> None:
        """`panel` is no longer open."""
        try:
            if panel.outer:
                panel.outer.meter.note_life()
            if events or panel.latest:
                self._worker.submit(partial(self._show, panel, events), CLOSING_TIMEOUT)
        finally:
            self.sync_hooks()

    def sync_hooks(self) -> None:
        with self._lock:
            panels = list(filter(attrgetter("is_open"), self._panels))
            channel.keep_only({panel.stream.place for panel in panels})
            block.nest(panels)
            self._panels = panels

    @contextmanager
    def suspended(self) -> Iterator[None]:
        try:
            self._suspensions += 1
            if self._panels:
                self._worker.submit(self._redraw_all, CLOSING_TIMEOUT)
            yield
        finally:
            self._suspensions -= 1

    def say(self, stream: Any, line: str) -> None:
        if self._worker.is_here():
            with suppress(Exception):
                channel.say(stream, line)
        else:
            self._worker.submit(partial(channel.say, stream, line), CLOSING_TIMEOUT)

    def warn(self, message: str) -> None:
        """Not `warnings.warn`, which a filter can turn into an exception."""
        self.say(sys.stderr, f"progressbar_kit: warning: {clean(message)}")

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self.warn(message)

    def _tick(self) -> None:
        panels = self._panels
        for panel in reversed(panels):  # inner bars first, for the sake of `note_life`
            if panel.is_open:
                self._show(panel, self._due_events(panel), redraw=False)
        self._redraw_all()
        if not all(panel.is_open for panel in panels) or not panels:
            self.sync_hooks()
        if dropped := self._worker.dropped - self._dropped_told:
            self._dropped_told += dropped
            self.warn(f"{dropped} lines were dropped while the stream was stalled")

    def _due_events(self, panel: Panel) -> list[Event]:
        meter = panel.meter
        with suppress(Exception), meter.lock:  # one bar's clock must not stop the other bars
            meter.poll()
            if panel.outer and not meter.is_stalled():
                panel.outer.meter.note_life()
            frames = [panel.frame()] if panel.claim_frame(by_loop=False) else []
            return panel.claim_notices(stalls=True) + frames
        return []

    def _redraw_all(self) -> None:
        for panel in {panel.stream.key: panel for panel in self._panels}.values():
            self._show(panel, ())

    def _show(self, panel: Panel, events: Sequence[Event], redraw: bool = True) -> None:
        if not panel.is_ready:  # it is listed first, so that `sync_hooks` leaves its taps in place
            return
        stream = panel.stream
        try:
            lasting = panel.take_in(events)
            if lasting or (redraw and stream.live):
                lines = []
                if stream.live and not self._suspensions:
                    sharing = [p for p in self._panels if p.stream.key == stream.key and p.is_open]
                    lines = block.compose(sharing, *stream.size()) if sharing else []
                stream.show(lasting, panel.layout, lines)
        except BrokenPipeError:
            pass  # the reader left on purpose, as `head` does
        except Exception as error:  # and try again next time: a full disk may be cleared
            self.warn_once("stream", f"cannot show progress: {type(error).__name__}: {error}")
        for message in panel.meter.warnings.take():
            self.warn(message)

    def shut_down(self) -> None:
        """At exit, after the bars are closed: a thread that writes any later can crash Python."""
        if not self._worker.finish(CLOSING_TIMEOUT, for_good=True):
            # If it is stuck flushing the job's own text, Python would abort on the stream's lock.
            for stream in (sys.__stdout__, sys.__stderr__):
                with suppress(Exception):
                    stream.flush()  # type: ignore[union-attr]

    def before_fork(self) -> None:
        """A child forked in the middle of a write would inherit the stream's lock, held."""
        if not self._panels:
            self._worker.finish(_LINE_TIMEOUT)
        self._worker.hold(_FRAME_TIMEOUT)

    def after_fork_in_parent(self) -> None:
        self._worker.let_go()

    def after_fork_in_child(self) -> None:
        self._forget_all()
        channel.disown_after_fork()


DISPLAY = Display()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=DISPLAY.before_fork,
        after_in_parent=DISPLAY.after_fork_in_parent,
        after_in_child=DISPLAY.after_fork_in_child,
    )

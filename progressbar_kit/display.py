"""The open bars of the process, drawn by one thread, and what fork and exit do to them."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from . import phrases
from .panel import Panel, compose
from .streams import channel
from .streams.base import Stream
from .worker import Worker

# How long the job waits for a stream, in seconds. After that the output follows when it can.
_CLOSING_PATIENCE = 2.0
_FRAME_PATIENCE = 1.0
_EPOCH_PATIENCE = 0.05  # only to keep epoch lines in order with the job's own


class Display:
    def __init__(self) -> None:
        self._exiting = False
        self._forget_all()

    def _forget_all(self) -> None:
        self._panels: list[Panel] = []  # replaced, never changed, so reading needs no lock
        self._lock = threading.RLock()
        self._worker = Worker(self._tick)
        self._said: set[str] = set()
        self._forking: set[int] = set()  # threads that hold the worker back

    def open(self, panel: Panel) -> None:
        with self._lock:
            sharing = [other for other in self._panels if other.stream.key == panel.stream.key]
            if sharing:
                panel.stream = sharing[0].stream
            else:
                panel.stream.open()
            self._set_panels([*self._panels, panel])
            if not self._exiting:
                self._worker.start()

    def draw(self, panel: Panel) -> None:
        """Draw a frame that the loop found due."""
        snapshot = panel.meter.snapshot()
        self._submit(panel, lambda: panel.frame(snapshot), _FRAME_PATIENCE)

    def end_epoch(self, panel: Panel, seconds: float) -> None:
        snapshot = panel.meter.snapshot()
        patience = _FRAME_PATIENCE if panel.loop_paced else _EPOCH_PATIENCE
        self._submit(panel, lambda: [phrases.epoch_line(snapshot, seconds)], patience)

    def close(self, panel: Panel, outcome: str, why: str | None) -> None:
        meter = panel.meter
        panel.closed = True
        try:
            if panel.outer is None or panel.has_logged:
                meter.metrics.convert()
                snapshot, speed = meter.snapshot(), meter.mean_speed()
                self._submit(
                    panel,
                    lambda: [phrases.closing_line(snapshot, outcome, why, speed)],
                    _CLOSING_PATIENCE,
                    closing=True,
                )
            elif panel.latest:  # nested: take its line away
                self._submit(panel, list, _EPOCH_PATIENCE)
        finally:
            with self._lock:
                self._set_panels([other for other in self._panels if other is not panel])
                if not any(other.stream is panel.stream for other in self._panels):
                    panel.stream.close()
                if not self._panels:
                    self._worker.release()
            if not self._panels:
                self._worker.join(_EPOCH_PATIENCE)

    def _set_panels(self, panels: list[Panel]) -> None:
        """A bar is nested in the last one that its thread or task opened on the same stream."""
        innermost: dict[tuple[int, int], Panel] = {}
        for panel in panels:
            place = id(panel.owner), id(panel.stream)
            panel.outer = innermost.get(place)
            innermost[place] = panel
        self._panels = panels

    def _submit(
        self, panel: Panel, lines: Callable[[], list[str]], patience: float, closing: bool = False
    ) -> None:
        def job() -> None:
            self._show(panel.stream, lines, closing)
            self._say_notices(panel)

        self._worker.submit(job, patience)

    def _tick(self) -> None:
        panels = self._panels
        for stream in dict.fromkeys(panel.stream for panel in panels):
            self._show(stream, lambda: self._due_lines(stream), False)  # noqa: B023
        for panel in panels:
            self._say_notices(panel)

    def _due_lines(self, stream: Stream) -> list[str]:
        lines = []
        for panel in self._open_on(stream):
            with panel.meter.lock:
                panel.meter.sample()
                due = panel.claim_frame(by_loop=False)
            if due:
                lines += panel.frame(panel.meter.snapshot())
        return lines

    def _open_on(self, stream: Stream) -> list[Panel]:
        return [panel for panel in self._panels if panel.stream is stream and not panel.closed]

    def _show(self, stream: Stream, make_lines: Callable[[], list[str]], closing: bool) -> None:
        try:
            lines = make_lines()
            if stream.live:
                stream.show(lines, compose(self._open_on(stream), *stream.size()), closing=closing)
            elif lines:
                stream.show(lines, [], closing=closing)
        except BrokenPipeError:
            pass  # the reader left on purpose, as `head` does
        except Exception as error:  # and try again next time: a full disk may be cleared
            self.say_once("stream", f"cannot show progress: {type(error).__name__}: {error}")

    def _say_notices(self, panel: Panel) -> None:
        for kind, message in panel.meter.notices.copy().items():
            if kind not in panel.said:
                panel.said.add(kind)
                channel.warn(message)

    def say_once(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            channel.warn(message)

    def shut_down(self) -> None:
        """At exit, after the bars are closed: a thread that writes any later can crash Python."""
        self._exiting = True
        self._worker.release()
        if not self._worker.join(_CLOSING_PATIENCE):
            # If it is stuck flushing the job's own text, Python would abort on the stream's lock.
            for stream in (sys.__stdout__, sys.__stderr__):
                with suppress(Exception):
                    stream.flush()  # type: ignore[union-attr]

    def before_fork(self) -> None:
        """A child forked in the middle of a write would inherit the stream's lock, held."""
        busy = self._worker.busy
        if self._worker.wait(lambda seconds: busy.acquire(timeout=seconds), _FRAME_PATIENCE):
            self._forking.add(threading.get_ident())

    def after_fork_in_parent(self) -> None:
        if threading.get_ident() in self._forking:
            self._forking.remove(threading.get_ident())
            self._worker.busy.release()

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

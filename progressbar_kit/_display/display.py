"""Keeps the list of the process's open bars, and shows them from one background thread.

A bar's side of the display is a `Panel`. The job's thread hands events to `show` and `close`, and
ten times a second the background thread calls `_tick`, which draws whatever is due. This module
also takes care of the thread at a fork and at exit.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from .._core.events import Event, Kind
from .._processes.rows import Parent, Shown, Workers
from .._util.formatting import clean
from .._util.locks import call_locked, import_late, locked, register_at_fork
from .._util.worker import Worker
from ..snapshot import Snapshot
from . import block
from .panel import Panel
from .sharing import channel, files
from .streams.base import Stream

# The job waits this many seconds for a stream. After that, the output follows when it can.
CLOSING_TIMEOUT = 2.0
_FRAME_TIMEOUT = 1.0
_LINE_TIMEOUT = 0.05  # This wait only keeps our lines in order with the job's own.

_BACKLOG_WITHOUT_FRAMES = 500
_MOST_BARS_REDRAWN_AT_ONCE = 50
# A worker's row spaces the ticks out as much as several bars do. The limit keeps them frequent
# enough for a killed worker's row to go within two seconds.
_BARS_A_WORKERS_ROW, _MOST_BARS_FOR_WORKERS = 6, 1200


class Display:
    """Which streams are tapped follows from which panels are open.

    Every tick forgets the panels that are no longer open, so an interrupt in the job's thread can
    only delay that.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        # The lock is reentrant, because a bar that is collected may close at any moment.
        self.lock = threading.RLock()
        self._worker = Worker(self.lock, self._tick, self._count_bars)
        self.parent, self._workers = Parent(), Workers()
        self._by_stream: dict[Hashable, list[Panel]] = {}  # The keys are the streams' keys.
        self._crowded_blocks: dict[Hashable, list[str]] = {}  # See `_block`.
        self._warned: set[str] = set()
        self._suspensions = 0

    def open(self, panel: Panel) -> None:
        self._add(panel)
        if panel.stream.uses_blessed and not _prepare_for_blessed.cache_info().currsize:
            self._worker.submit(_prepare_for_blessed, _FRAME_TIMEOUT)
        if panel.stream.shows_start:
            self.show(panel, [panel.frame()])

    def show(self, panel: Panel, events: Sequence[Event]) -> None:
        """Have `events` written, and wait a moment for that."""
        if events[0].kind is Kind.FRAME and self._worker.backlog > _BACKLOG_WITHOUT_FRAMES:
            return
        timeout = _FRAME_TIMEOUT if panel.loop_paced else _LINE_TIMEOUT
        self._worker.submit(partial(self._show, panel, events), timeout)

    def close(self, panel: Panel, events: Sequence[Event]) -> None:
        """Write the last `events` of a panel that is no longer open, and forget it."""
        try:
            if events or panel.latest or self._workers.rows:
                self._worker.submit(partial(self._show, panel, events), CLOSING_TIMEOUT)
        finally:
            self._remove(panel)

    def expect_workers(self) -> None:
        """Let workers join the open bars, though this process may not use `multiprocessing`."""
        self._workers.are_expected = True
        self._tell_workers()

    def worker_rows(self) -> list[Snapshot]:
        """Return the bars that this process's workers have open."""
        return self._workers.rows

    def has_json(self, out: object) -> bool:
        """Return whether an open bar writes JSON to `out`, so that no other line may come there."""
        places = [first.stream.place for first in self._firsts() if first.stream.is_json]
        return bool(places) and files.destination(out) in places

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Take every block off the screen for the length of a ``with`` statement."""
        try:
            self._suspensions += 1
            if self._by_stream:
                self._worker.submit(self._redraw_all, CLOSING_TIMEOUT)
            yield
        finally:
            self._suspensions -= 1

    def say(self, stream: Any, line: str) -> None:
        """Write one line to `stream`, above any block. A failure is ignored."""
        if self._worker.is_current_thread():
            with suppress(Exception):
                channel.say(stream, line)
        else:
            self._worker.submit(partial(channel.say, stream, line), CLOSING_TIMEOUT)

    def warn(self, message: str) -> None:
        # We avoid `warnings.warn`, which a filter can turn into an exception.
        self.say(sys.stderr, f"progressbar_kit: warning: {clean(message)}")

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            self.warn(message)

    # The list of panels

    def _panels(self) -> list[Panel]:
        return [panel for panels in list(self._by_stream.values()) for panel in panels]

    def _firsts(self) -> list[Panel]:
        """Return the first panel of each stream."""
        return [panel for panels in list(self._by_stream.values()) for panel in panels[:1]]

    @locked
    def _add(self, panel: Panel) -> None:
        # The thread starts first, so that a tick cleans up after an interrupt in here.
        self._worker.start()
        self._by_stream.setdefault(panel.stream.key, []).append(panel)
        self._tell_workers()
        panel.open_stream()

    @locked
    def _remove(self, *closed: Panel) -> None:
        """Forget these panels, and remove the taps that no bar needs."""
        for panel in closed:
            panel.forget()
            with suppress(KeyError, ValueError):
                self._by_stream[panel.stream.key].remove(panel)
        self._by_stream = {key: panels for key, panels in self._by_stream.copy().items() if panels}
        for place in channel.channels.keys() - {first.stream.place for first in self._firsts()}:
            channel.leave(place)
        self._tell_workers()

    def _count_bars(self) -> int:
        bars = len(self._panels())
        for_workers = min(_BARS_A_WORKERS_ROW * len(self._workers.rows), _MOST_BARS_FOR_WORKERS)
        return bars and bars + for_workers

    def _host(self) -> Panel | None:
        """Return the bar that workers' bars are nested in. One that is live comes first."""
        return max(reversed(self._firsts()), key=lambda first: first.stream.live, default=None)

    @locked
    def _tell_workers(self) -> None:
        if not self._workers.are_possible():
            return
        if (host := self._host()) is None:
            self._workers.tell(Shown.NOT, 0)
        elif self.has_json(sys.stdout):
            self._workers.tell(Shown.JSON, host.gap)
        else:
            self._workers.tell(Shown.LIVE if host.stream.live else Shown.PLAIN, host.gap)

    # The background thread

    def _tick(self) -> None:
        self.parent.look_for()
        have_workers_moved = self._workers.read()
        # Inner bars go first, because one that moves keeps its outer bar from seeming stalled.
        due: dict[Panel, list[Event]] = {}
        for panel in reversed([panel for panel in self._panels() if panel.is_open]):
            with suppress(Exception):  # One bar's broken clock must not stop the other bars.
                if have_workers_moved:
                    panel.meter.note_life()
                due[panel] = call_locked(panel.meter.lock, panel.take_due_events)
                # A NaN that a worker has reported is seen by no step of this process.
                panel.run.lines.tell_of_not_finite()
        for panel in reversed(due):  # In a log, an outer bar's line comes before an inner bar's.
            self._show(panel, due[panel], redraw=False)
        self._redraw_all()
        self._remove(*[panel for panel in self._panels() if not panel.is_open])
        if dropped := self._worker.dropped:
            self._worker.dropped -= dropped
            self.warn(f"{dropped} lines were dropped while the stream was stalled")

    def _redraw_all(self) -> None:
        self._crowded_blocks.clear()
        for panel in self._firsts():
            self._show(panel, ())

    def _show(self, panel: Panel, events: Sequence[Event], redraw: bool = True) -> None:
        if not panel.is_ready:  # Its stream is still being opened.
            return
        stream = panel.stream
        try:
            lasting = panel.take_in(events)
            if redraw and stream.joins_parent:
                joined = [each for each in self._panels() if each.stream.joins_parent]
                self.parent.show([each.latest for each in joined if each.latest and each.is_open])
            if lasting or (redraw and stream.live):
                stream.show(lasting, panel.layout, self._block(stream))
        except Exception as error:  # The next frame tries again, since a full disk may be cleared.
            if not _was_closed(error):
                self.warn_once("stream", f"cannot show progress: {type(error).__name__}: {error}")
        for message in panel.meter.warnings.take():
            self.warn(message)

    def _block(self, stream: Stream) -> list[str]:
        """Return the block of all the open bars on `stream`.

        A block of very many bars is composed only once a tick. Otherwise the closing line of
        each bar would take time in proportion to the number of bars.
        """
        nearby = self._by_stream.get(stream.key, [])
        if self._suspensions or not any(panel.is_open for panel in nearby) or not stream.live:
            return []
        is_crowded = len(nearby) > _MOST_BARS_REDRAWN_AT_ONCE
        if is_crowded and stream.key in self._crowded_blocks:
            return self._crowded_blocks[stream.key]
        panels = [panel for panel in nearby.copy() if panel.is_open]
        has_rows = self._workers.rows and self._host() in nearby
        workers = self._workers.rows if has_rows else []
        lines = block.compose(panels, workers, *stream.size()) if panels else []
        if is_crowded:
            self._crowded_blocks[stream.key] = lines
        return lines

    # Exit and fork

    def shut_down(self) -> None:
        """End the thread at exit, since a thread that writes any later can crash Python."""
        if not self._worker.finish(CLOSING_TIMEOUT, for_good=True):
            # If the thread is stuck flushing the job's text, Python would abort on the stream's
            # lock. So wait for the stream here, as Python would have done without a bar.
            for stream in (sys.__stdout__, sys.__stderr__):
                with suppress(Exception):
                    stream.flush()  # type: ignore[union-attr]

    def before_fork(self) -> None:
        """Pause the thread. A child forked during a write would inherit the stream's lock, held."""
        self._workers.are_expected = True
        if not self._by_stream:
            self._worker.finish(_LINE_TIMEOUT)
        self._worker.pause(_FRAME_TIMEOUT)
        self._tell_workers()

    def after_fork_in_parent(self) -> None:
        self._worker.resume()

    def after_fork_in_child(self) -> None:
        self._reset()
        for inherited in channel.channels.values():
            inherited.inherit()


def _was_closed(error: Exception) -> bool:
    """Return whether the reader left, as `head` does, or the stream's owner closed the stream."""
    # Python has no exception of its own for a closed file, and a proxy may have no `closed`.
    closed_by_owner = isinstance(error, ValueError) and "closed" in str(error)
    return closed_by_owner or isinstance(error, BrokenPipeError)


DISPLAY = Display()


@cache
def _prepare_for_blessed() -> None:
    """Make it safe to fork while the thread imports blessed, which imports `logging`.

    `logging` holds its lock across a fork, so the fork must wait for our thread before it takes
    that lock. The handlers that were registered last run first, so ours are registered again.
    The thread does this, since Ctrl-C in an import can leave the module locked.
    """
    import_late("logging")
    _register_fork_handlers()


def _register_fork_handlers() -> None:
    register_at_fork(
        before=DISPLAY.before_fork,
        after_in_parent=DISPLAY.after_fork_in_parent,
        after_in_child=DISPLAY.after_fork_in_child,
    )


_register_fork_handlers()

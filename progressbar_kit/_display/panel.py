"""Decides which of one bar's events are shown on its stream, and when a frame is due."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from .._core.counter import snap
from .._core.events import EndedEpoch, Event, Kind, Outcome
from .._core.output import SECONDS_BETWEEN_EPOCH_LINES, Output
from .._core.run import Run
from .._look import phrases
from .._look.layout import AnyRenderer, Layout
from .._processes.rows import Shown
from .._util.formatting import duration
from .._util.locks import call_locked, current_task_or_thread
from ..snapshot import Snapshot
from ..triggers import Length
from .sharing.channel import LONGEST_SILENCE
from .streams.base import Stream

if TYPE_CHECKING:
    from .display import Display

_SHORTEST_GAP = 2.0
_GAPS_BETWEEN_STALL_NOTICES = 10
_MOST_DELAYED_EVENTS = 1000

# Each thread or asyncio task has a list of its open bars, in the order of opening.
_panels_by_owner: WeakKeyDictionary[object, list[Panel]] = WeakKeyDictionary()


class DisplayOptions(NamedTuple):
    """What the user asked of the display."""

    renderer: AnyRenderer
    interval: Length | None
    leave: bool | None
    delay: float


class Panel(Output):
    """One open bar's place on the display.

    The caller of `start_frame_if_due` and of the methods that take notices holds the meter's lock.
    """

    def __init__(self, run: Run, stream: Stream, options: DisplayOptions, display: Display) -> None:
        self.run, self.meter, self.stream = run, run.meter, stream
        self._options, self._display = options, display
        self.layout = Layout(options.renderer, stream.encoding, run.meter.warnings.add)
        self._siblings = _panels_by_owner.setdefault(current_task_or_thread()(), [])
        self.in_main_thread = threading.current_thread() is threading.main_thread()
        self.is_ready = False  # The stream has been opened.
        self.latest: Snapshot | None = None  # The block shows this.
        self.leave = options.leave  # A tqdm may change this later.
        self.is_hidden = False  # The bar is open, but gets no frames.
        self._has_logged = False
        self._epoch_shown_at = 0.0
        self._delayed: deque[Event] = deque(maxlen=_MOST_DELAYED_EVENTS)
        self._short_epoch: tuple[int, float] | None = None  # The number and seconds to mention.
        self._stalled: Snapshot | None = None  # The latest snapshot of a stall in the block.

    # What the run calls, in the job's thread.

    @property
    def is_live(self) -> bool:
        return self.stream.live or self._parent_shown_as() == Shown.LIVE

    @property
    def keeps_up(self) -> bool:
        return self.meter.in_real_time and not self.loop_paced

    def open(self, first: float) -> None:
        self.restart(first)
        self._display.open(self)

    def add(self, event: Event) -> None:
        self._display.show(self, [event])

    def takes_epoch(self, ended: EndedEpoch, *, has_metrics: bool, always: bool) -> bool:
        since, is_live = ended.at - self._epoch_shown_at, self.is_live
        # A nested bar leaves at least its last epoch.
        if always or (self.is_nested and ended.fraction == 1 and self.leave is not False):
            is_taken = True
        elif is_live:
            is_taken = not self.is_nested and since >= SECONDS_BETWEEN_EPOCH_LINES
        else:
            gap = max(self.gap, min(ended.at / 10, LONGEST_SILENCE))
            is_taken = (since if has_metrics else ended.seconds) >= gap
        if is_taken:
            self._epoch_shown_at = ended.at
        # A log's next progress line mentions an epoch that got no line.
        self._short_epoch = None if is_taken or is_live else (ended.number, ended.seconds)
        return is_taken

    def after_step(self) -> None:
        if self.loop_paced and call_locked(self.meter.lock, self.start_frame_if_due):
            self.run.lines.read_devices(everything=True)
            self.add(self.frame())

    def close(self, end: Event | None) -> None:
        self._note_life()
        if self.outer and not end and (self.meter.metrics or self.meter.inner_metrics):
            self.meter.read_devices(everything=True)
            self.outer.meter.note_inner_end(self.meter)
        events = call_locked(self.meter.lock, self.take_ended_stall)
        self._display.close(self, [*events, end] if end else events)

    # What the display calls.

    @property
    def outer(self) -> Panel | None:
        """The first bar that this one's thread or task has open on the same stream, if earlier.

        A bar over which no loop is running has nothing nested in it.
        """
        for other in self._siblings:
            if other is self:
                break
            if other.stream.key == self.stream.key and other.is_open and not other.run.outside_loop:
                return other
        return None

    @property
    def is_nested(self) -> bool:
        return bool(self.outer or self._parent_shown_as())

    @property
    def gap(self) -> float:
        """The seconds between a log's lines. A nested bar keeps to those of its outer bar."""
        return self._display.parent.gap if self._parent_shown_as() else (self.outer or self)._gap

    def open_stream(self) -> None:
        self._siblings.append(self)
        self.stream.open()
        self.is_ready = True

    def forget(self) -> None:
        with suppress(ValueError):
            self._siblings.remove(self)

    def restart(self, first: float) -> None:
        """Pace the lines from where the meter is now. The run starts at the iteration `first`."""
        self._started: tuple[float, float] | None = time(), first  # A log tells of it once.
        self._last_line = self.meter.time_open()
        self._shown_from = self._last_line + self._options.delay
        self._gap = _SHORTEST_GAP
        self._epoch_shown_at = self.meter.elapsed
        self._mark = self._intervals_passed()
        self._stall_told_at = -math.inf

    @property
    def is_open(self) -> bool:
        return self.run.writes_to(self)

    @property
    def loop_paced(self) -> bool:
        """Whether the loop must look out for frames. Our thread can only follow real time."""
        own_clock = not self.meter.in_real_time
        return self._options.interval is not None or (own_clock and not self.is_live)

    def start_frame_if_due(self, by_loop: bool = True) -> bool:
        """Say whether a frame is due. If so, the caller must show `frame()`."""
        # The block must tell of a pause and of its end, though no interval passes meanwhile.
        is_paused = self.meter.is_paused or (
            self.latest and (self.latest.paused or self.latest.skipping)
        )
        if (interval := self._options.interval) and not is_paused:
            if not by_loop and interval[1] != "second":
                return self.is_live and self.meter.is_stalled()
            before, self._mark = self._mark, self._intervals_passed()
            return self._mark > before
        if self.is_live:
            self.meter.allow_reading()
            return True
        elapsed = self.meter.time_open()
        if elapsed < self._last_line + self.gap:
            return False
        self._last_line = elapsed
        self._gap = min(max(elapsed / 10, _SHORTEST_GAP), LONGEST_SILENCE)
        return True

    def frame(self) -> Event:
        meter = self.meter
        snapshot = meter.snapshot()
        short_epoch, self._short_epoch = self._short_epoch, None
        # A log that was asked for a line an epoch gets that epoch's own values on it.
        interval, own = self._options.interval, meter.metrics.of_epoch()
        at_its_end = snapshot.epoch and snapshot.epoch_detail == snapshot.epoch
        if at_its_end and own and interval and interval[1] == "epoch" and not self.is_live:
            snapshot = snapshot._replace(metrics=own)
        return Event.frame(snapshot, None if snapshot.metrics else short_epoch)

    def take_due_events(self) -> list[Event]:
        """At a tick, sample the meter, and return the notices of stalls and the frame if due."""
        self.meter.poll()
        if self.meter.is_stalled():
            notices = self._take_stall()
        else:
            notices = self.take_ended_stall()
            self._note_life()
        if self._parent_shown_as() > Shown.LIVE and not (self.is_hidden or self._is_delayed()):
            self.latest = self.meter.snapshot()  # The parent has no block, but `watch` may have.
        return [*notices, self.frame()] if self.start_frame_if_due(by_loop=False) else notices

    def take_ended_stall(self) -> list[Event]:
        """Return a notice of a stall that the block has been showing, which is now over."""
        stalled, self._stalled = self._stalled, None
        if stalled is None:
            return []
        seconds = stalled.idle + self.meter.elapsed - stalled.elapsed
        where = f" ({stalled.stall})" if stalled.stall else ""
        text = phrases.at_iteration(f"stalled for {duration(seconds)}{where}", stalled)
        return [Event.notice(self.meter.snapshot(), text)]

    def iterations_to_frame(self) -> float:
        if self._options.interval is None:
            return math.inf
        period, unit = self._options.interval
        ahead = (self._mark + 1) * period
        left = self.meter.position.iterations_until(ahead, unit, self.meter.count)
        return math.inf if left is None else left

    def takes_end(self, outcome: Outcome) -> bool:
        if self.stream.joins_parent:  # The parent's bar may have opened since this one did.
            self._display.parent.look_for()
        failed, leave = outcome is Outcome.FAILED, self.leave
        if (self._is_delayed() or self.run.is_unused) and not failed:
            return False
        if leave is None:
            leave = not self.is_nested or self._has_logged or self.meter.position.has_epochs
        return leave or failed

    def take_in(self, events: Iterable[Event]) -> list[Event]:
        """In the display's thread, keep a frame for the block, and return the events to write."""
        for event in events:
            if event.kind is not Kind.FRAME:
                self._delayed.append(event)
                if event.outcome is Outcome.FAILED:
                    self._shown_from = -math.inf
                elif event.kind is Kind.EPOCH and self.latest:  # It may have newer values.
                    metrics = {**self.latest.metrics, **event.snapshot.metrics}
                    self.latest = self.latest._replace(metrics=metrics)
            elif self.is_hidden:
                self.latest = None
            elif self._is_delayed():
                continue
            elif self.is_live:
                self.latest = event.snapshot
            else:
                self._has_logged = True
                self._delayed.append(event._replace(started=self._started))
                self._started = None
        if self._is_delayed():
            return []
        return [self._delayed.popleft() for _ in range(len(self._delayed))]

    def _take_stall(self) -> list[Event]:
        """A block shows a stall by itself. A log tells of each once, and only of so many."""
        meter = self.meter
        if self.is_live:
            self._stalled = meter.snapshot()
            return []
        now, idle = meter.time_open(), meter.elapsed - meter.timing.moved_at
        if now - self._stall_told_at <= max(idle, _GAPS_BETWEEN_STALL_NOTICES * self._gap):
            return []
        self._stall_told_at, snapshot = now, meter.snapshot()
        return [Event.notice(snapshot, phrases.at_iteration(phrases.stall(snapshot), snapshot))]

    def _note_life(self) -> None:
        """Keep the outer bar from counting as stalled."""
        if outer := self.outer:
            outer.meter.note_life()
        if self.stream.joins_parent:
            self._display.parent.note_life()

    def _parent_shown_as(self) -> float:
        """Return one of `Shown`. It is false unless this bar is nested in a parent process's."""
        return self.stream.joins_parent and self._display.parent.shown

    def _is_delayed(self) -> bool:
        return self.meter.time_open() < self._shown_from

    def _intervals_passed(self) -> int:
        if self._options.interval is None:
            return 0
        period, unit = self._options.interval
        meter = self.meter
        done = meter.position.progress(unit, meter.count, meter.elapsed)
        return math.floor(snap(min((done or 0) / period, 1e100)))

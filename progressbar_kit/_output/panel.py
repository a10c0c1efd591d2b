"""One bar on one stream: which of its events are shown, and when frames are due."""

from __future__ import annotations

import math
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .. import _phrases as phrases
from .._events import Event, Kind, Outcome
from .._formatting import prepare_to_measure
from .._layout import AnyRenderer, Layout
from .._model.counter import snap
from .._model.meter import EndedEpoch, Meter
from ..snapshot import Snapshot
from ..triggers import Length
from .sharing.channel import LONGEST_SILENCE
from .streams.base import Stream

_SHORTEST_GAP = 2.0
_SECONDS_BETWEEN_LIVE_EPOCH_LINES = 1.0
_EPOCHS_NEVER_THINNED = 1000
_GAPS_BETWEEN_STALL_NOTICES = 10
_MOST_DELAYED_EVENTS = 1000


class DisplayOptions(NamedTuple):
    """What the user asked of the display."""

    renderer: AnyRenderer
    interval: Length | None
    leave: bool | None
    delay: float


class Panel:
    """The `claim_` methods need the meter's lock, and a sampled meter."""

    def __init__(
        self,
        meter: Meter,
        stream: Stream,
        options: DisplayOptions,
        is_open: Callable[[Panel], bool],
    ) -> None:
        self.meter, self.stream, self._options, self._is_open = meter, stream, options, is_open
        self.layout = Layout(options.renderer, stream.encoding, meter.warnings.add)
        self.owner = current_task_or_thread()
        self.in_main_thread = threading.current_thread() is threading.main_thread()
        self.outer: Panel | None = None  # the outermost bar that this one is nested in
        self.resting = False  # no loop is running over it, so later bars are not inside it
        self.is_ready = False  # its stream has been opened
        self.latest: Snapshot | None = None  # what the block shows
        self.workers: Callable[[], list[Snapshot]] = list  # loops in other processes
        self._has_logged = False
        self._delayed: deque[Event] = deque(maxlen=_MOST_DELAYED_EVENTS)
        self._short_epoch: tuple[int, float] | None = None
        self._epoch_lines = 0
        self.restart()

    def open_stream(self) -> None:
        self.stream.open()
        self.is_ready = True

    def restart(self) -> None:
        """Pace the lines from where the meter is now."""
        self._last_line = self._last_epoch_line = self.meter.elapsed
        self._shown_from = self.meter.elapsed + self._options.delay
        self._gap = _SHORTEST_GAP
        self._mark = self._intervals_passed()
        self._stall_told_at = -math.inf

    def show_workers(self, loops: Callable[[], list[Snapshot]]) -> None:
        prepare_to_measure()  # their labels do not come through the job's thread
        self.workers = loops

    @property
    def is_open(self) -> bool:
        return self._is_open(self)

    @property
    def loop_paced(self) -> bool:
        """Must the loop watch for frames? A thread can only keep up with real time."""
        own_clock = not self.meter.in_real_time
        return self._options.interval is not None or (own_clock and not self.stream.live)

    def claim_frame(self, *, by_loop: bool) -> bool:
        """Whether a frame is due. If so, the caller must show `frame()`."""
        if interval := self._options.interval:
            if not by_loop and interval[1] != "second":
                return self.stream.live and self.meter.is_stalled()
            before, self._mark = self._mark, self._intervals_passed()
            return self._mark > before
        if self.stream.live:
            self.meter.values.allow_reading()
            return True
        elapsed = self.meter.elapsed
        if elapsed < self._last_line + (self.outer or self)._gap:
            return False
        self._last_line = elapsed
        self._gap = min(max(elapsed / 10, _SHORTEST_GAP), LONGEST_SILENCE)
        return True

    def claim_loop_frame(self) -> bool:
        """Like `claim_frame`, asked by the loop."""
        return self.claim_frame(by_loop=True)

    def frame(self) -> Event:
        meter = self.meter
        snapshot = meter.snapshot()
        short_epoch, self._short_epoch = self._short_epoch, None
        between_epochs = snapshot.epoch and snapshot.epoch_detail == snapshot.epoch
        if between_epochs and not self.stream.live:  # it reads as that epoch's line
            snapshot = snapshot._replace(metrics=meter.values.metrics.of_epoch())
        return Event.frame(snapshot, None if snapshot.metrics else short_epoch)

    def claim_notices(self, *, stalls: bool) -> list[Event]:
        meter = self.meter
        texts = [f"{name} is {value}" for name, value in meter.values.metrics.take_not_finite()]
        if stalls and self._has_a_stall_to_tell():
            self._stall_told_at = meter.elapsed
            texts.append(phrases.stall(meter.snapshot()))
        if not texts:
            return []
        snapshot = meter.snapshot()
        return [Event.notice(snapshot, phrases.at_iteration(text, snapshot)) for text in texts]

    def iterations_to_frame(self) -> float:
        if self._options.interval is None:
            return math.inf
        period, unit = self._options.interval
        ahead = (self._mark + 1) * period
        left = self.meter.position.iterations_until(ahead, unit, self.meter.count)
        return math.inf if left is None else left

    def claim_epoch_line(self, ended: EndedEpoch, has_metrics: bool) -> bool:
        """Say whether an epoch gets a line of its own."""
        epoch, seconds = ended.number, ended.seconds
        elapsed, gap = self.meter.epoch_began, (self.outer or self)._gap  # when it ended
        since = elapsed - self._last_epoch_line
        if has_metrics and self._epoch_lines < _EPOCHS_NEVER_THINNED:
            self._epoch_lines += 1
        elif self.stream.live:
            if self.outer or since < _SECONDS_BETWEEN_LIVE_EPOCH_LINES:
                return False
        elif (since if has_metrics else seconds) < max(gap, min(elapsed / 10, LONGEST_SILENCE)):
            # It rides on the next line, so that a log has one pace however many epochs it has.
            self._short_epoch = epoch, seconds
            return False
        self._last_epoch_line, self._short_epoch = elapsed, None
        return True

    def leaves_a_line(self, outcome: Outcome) -> bool:
        failed, leave = outcome is Outcome.FAILED, self._options.leave
        if self._is_delayed() and not failed:
            return False
        return self.outer is None or self._has_logged if leave is None else leave or failed

    def take_in(self, events: Iterable[Event]) -> list[Event]:
        """Returns those to write for good. Called in the display's thread."""
        for event in events:
            if event.kind is not Kind.FRAME:
                self._delayed.append(event)
                if event.outcome is Outcome.FAILED:
                    self._shown_from = -math.inf
                elif event.kind is Kind.EPOCH and self.latest:  # with what came after its steps
                    metrics = {**self.latest.metrics, **event.snapshot.metrics}
                    self.latest = self.latest._replace(metrics=metrics)
            elif self._is_delayed():
                continue
            elif self.stream.live:
                self.latest = event.snapshot
            else:
                self._has_logged = True
                self._delayed.append(event)
        if self._is_delayed():
            return []
        return [self._delayed.popleft() for _ in range(len(self._delayed))]

    def _has_a_stall_to_tell(self) -> bool:
        """A block shows a stall by itself. A log tells each once, and only so many."""
        meter, told_at = self.meter, self._stall_told_at
        quiet_until = told_at + _GAPS_BETWEEN_STALL_NOTICES * self._gap
        untold = told_at < meter.timing.moved_at and meter.elapsed > quiet_until
        return untold and meter.is_stalled() and not self.stream.live

    def _is_delayed(self) -> bool:
        return self.meter.elapsed < self._shown_from

    def _intervals_passed(self) -> int:
        if self._options.interval is None:
            return 0
        period, unit = self._options.interval
        meter = self.meter
        done = meter.position.progress(unit, meter.count, meter.elapsed)
        return math.floor(snap(min((done or 0) / period, 1e100)))


def current_task_or_thread() -> object:
    """Return the asyncio task that is running, or else the thread."""
    asyncio = sys.modules.get("asyncio")
    try:
        return (asyncio and asyncio.current_task()) or threading.current_thread()
    except (AttributeError, RuntimeError):  # asyncio is still being imported, or no loop runs.
        return threading.current_thread()

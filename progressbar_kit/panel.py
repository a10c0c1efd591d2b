"""One bar on one stream: when its lines are due, and what they say."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Protocol

from . import phrases
from .counter import snap
from .formatting import clean, clip
from .meter import Meter
from .renderer import BLOCKS, Renderer, compact
from .snapshot import Snapshot
from .streams.base import Stream
from .streams.channel import LONGEST_SILENCE
from .triggers import Length


class AnyRenderer(Protocol):
    def render(self, snapshot: Snapshot, width: int) -> list[str]: ...


_SHORTEST_GAP = 2.0
_SECONDS_BETWEEN_LIVE_EPOCH_LINES = 1.0


class Panel:
    def __init__(
        self, meter: Meter, stream: Stream, renderer: AnyRenderer, interval: Length | None
    ) -> None:
        self.meter = meter
        self.stream = stream
        self.owner = _current_task() or threading.current_thread()
        self.outer: Panel | None = None  # the bar that this one is nested in
        self.closed = False
        self.latest: Snapshot | None = None  # what the block shows
        self.has_logged = False
        self.said: set[str] = set()  # the kinds of notice already given
        self._interval = interval
        standard = renderer if isinstance(renderer, Renderer) else Renderer()
        can_draw_blocks = b"?" not in BLOCKS.encode(stream.encoding, "replace")
        self._standard = Renderer(
            standard.bar_length, standard.style if can_draw_blocks else "classic"
        )
        self._custom = None if type(renderer) is Renderer else renderer
        self._epoch_note: str | None = None
        self.restart()

    def restart(self) -> None:
        """Pace the lines from where the meter is now."""
        self._last_line = self._last_epoch_line = self.meter.elapsed
        self._gap = _SHORTEST_GAP
        self._asked = True
        self._mark = self._intervals_passed()

    @property
    def loop_paced(self) -> bool:
        """Must the loop watch for frames? A thread can only keep up with real time."""
        own_clock = self.meter.clock is not time.monotonic
        return self._interval is not None or (own_clock and not self.stream.live)

    def claim_frame(self, *, by_loop: bool) -> bool:
        """Whether a frame is due. If so, the caller must draw it. Needs a sampled meter."""
        if self._interval:
            if not by_loop and self._interval[1] != "second":
                return False
            before, self._mark = self._mark, self._intervals_passed()
            if self._mark > before:
                self.meter.metrics.ask()
            return self._mark > before
        if self.stream.live:
            self.meter.metrics.ask()
            return True
        elapsed = self.meter.elapsed
        gap = self._outermost()._gap
        wait = self._last_line + gap - elapsed
        # Tensors are converted by the loop, so ask for them a step or two ahead of the line.
        if not self._asked and wait <= max(1, 2 / (self.meter.window.speed(elapsed) or 1)):
            self._asked = True
            self.meter.metrics.ask()
        if wait > 0:
            return False
        self._last_line, self._asked = elapsed, False
        self._gap = min(max(elapsed / 10, _SHORTEST_GAP), LONGEST_SILENCE)
        return True

    def iterations_to_frame(self) -> float:
        if self._interval is None:
            return math.inf
        period, unit = self._interval
        ahead = (self._mark + 1) * period
        left = self.meter.position.iterations_until(ahead, unit, self.meter.count)
        return math.inf if left is None else left

    def claim_epoch_line(self, seconds: float) -> bool:
        """Whether an epoch that took `seconds` gets a line of its own."""
        elapsed = self.meter.elapsed
        if self.stream.live:
            since = elapsed - self._last_epoch_line
            if self.outer or since < _SECONDS_BETWEEN_LIVE_EPOCH_LINES:
                return False
            self._last_epoch_line = elapsed
            return True
        if seconds >= max(self._outermost()._gap, min(elapsed / 10, LONGEST_SILENCE)):
            self._epoch_note = None
            return True
        # A short epoch rides on the next line, so that a log has one pace however many there are.
        self._epoch_note = phrases.epoch_note(self.meter.position.epoch, seconds)
        return False

    def frame(self, snapshot: Snapshot) -> list[str]:
        """Take in a frame, and return the lines that it adds for good."""
        self.latest = snapshot
        if self.stream.live:
            return []
        self.has_logged = True
        note, self._epoch_note = self._epoch_note, None
        if (custom := self._render_custom(snapshot, self.stream.size()[0])) is not None:
            return [" | ".join(filter(None, map(str.strip, custom)))] if custom else []
        return [phrases.log_line(snapshot, note)]

    def block(self, width: int, rows: int | None = None) -> list[str]:
        """This bar's part of the block, in at most `rows` lines if that is given."""
        snapshot = self.latest
        if snapshot is None:
            return []
        if self.outer:
            rows = 1
        if (custom := self._render_custom(snapshot, width)) is not None:
            return [clip(line, width) for line in custom[:rows]]
        lines = [] if self.outer else self._standard.render(snapshot, width)
        if rows is None or 0 < len(lines) <= rows:
            return lines
        # Metrics come last, so cut there as long as the figures above them stay.
        figures = self._standard.render(snapshot._replace(metrics={}, show_stages=False), width)
        if not self.outer and len(figures) <= rows:
            return lines[:rows]
        return compact(self._standard, snapshot, width, rows)

    def _render_custom(self, snapshot: Snapshot, width: int) -> list[str] | None:
        if self._custom is None:
            return None
        try:
            lines = self._custom.render(snapshot, width)
            if isinstance(lines, str):
                raise TypeError("render() must return a list of lines")
            return [clean(line) for line in lines]
        except BaseException as error:
            self._custom = None
            fault = type(error).__name__
            self.meter.notify("renderer", f"the renderer failed ({fault}); using the default")
            return None

    def _outermost(self) -> Panel:
        return self.outer._outermost() if self.outer else self

    def _intervals_passed(self) -> int:
        if self._interval is None:
            return 0
        period, unit = self._interval
        meter = self.meter
        done = meter.position.progress(unit, meter.count, meter.elapsed)
        return math.floor(snap((done or 0) / period))


def compose(panels: list[Panel], width: int, height: int) -> list[str]:
    """The block of all the bars on one stream, cut down to `height` rows if need be."""
    panels = [panel for panel in panels if panel.latest]
    if height < 1:
        return []
    if len(panels) > height:  # the outermost tells how far the run is, the newest what it is doing
        panels = panels[:1] + panels[len(panels) - height + 1 :]
    parts = [panel.block(width) for panel in panels]
    excess = sum(map(len, parts)) - height
    for index in reversed(range(len(parts))):
        if excess > 0 and len(parts[index]) > 1:
            shorter = panels[index].block(width, max(1, len(parts[index]) - excess))
            excess -= len(parts[index]) - len(shorter)
            parts[index] = shorter
    return [line for part in parts for line in part]


def _current_task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio and asyncio.current_task()
    except (AttributeError, RuntimeError):  # still being imported, or no loop is running
        return None

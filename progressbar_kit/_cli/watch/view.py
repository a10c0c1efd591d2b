"""Draws a recorded job with the layouts and the streams that the job itself would use."""

from __future__ import annotations

import io
import sys
from typing import TextIO
from weakref import WeakKeyDictionary

from ..._core.events import Event
from ..._display import block, environment
from ..._display.streams.base import Stream
from ..._display.streams.plain import PlainStream
from ..._display.streams.terminal import TerminalStream
from ..._look import phrases
from ..._look.layout import AnyRenderer, Layout
from ..._look.styled import BAD, DIM, GOOD, PLAIN, WARNING, Piece, join
from ..._stored.record.fields import number, text, to_snapshot
from ..._stored.record.lines import EXCEPTION, JOB_START, MOST_WORKERS, START
from ..._stored.record.reading import Line, to_event, to_renderer
from ..._util import formatting
from ...renderer import SmoothRenderer
from ...snapshot import Snapshot
from .jobs import Job, State
from .runs import Bar

STATE_COLOURS = {
    **dict.fromkeys((State.UNUSABLE, State.FAILED, State.INTERRUPTED, State.LOST), BAD),
    **dict.fromkeys((State.STALLED, State.STOPPED), WARNING),
    State.RUNNING: PLAIN,
    State.FINISHED: GOOD,
}
_FIELDS_WITHOUT_NEWS = ("label", "bar", "percent", "count", "elapsed", "metrics")


class View:
    """Shows one job after another: as a block on a terminal, and otherwise as plain lines."""

    def __init__(self, out: TextIO) -> None:
        self._stream = open_stream(out)
        self._layouts: WeakKeyDictionary[Bar, Layout] = WeakKeyDictionary()
        self._layout_without_news = self._new_layout(SmoothRenderer(fields=_FIELDS_WITHOUT_NEWS))
        self._job: Job | None = None
        self._block: list[str] = []
        # This is the state on the last plain line.
        self._told: tuple[Line | None, bool] | None = None

    def show(self, job: Job, age: float) -> None:
        """Write what is new in `job`, whose last line was written `age` seconds ago."""
        lines = []
        if job is not self._job:  # The last lines of the earlier job may have come just now.
            lines += self._lasting_lines(self._job) if self._job else []
            is_whole = job.first["event"] in (START, JOB_START)
            lines += self._remark(_heading(job.first), DIM) if is_whole else []
            self._job = job
        lines += self._lasting_lines(job)
        alert = _alert(job, age)
        self._block = self._draw_block(job, age, alert) if self._stream.live else []
        if not self._stream.live:
            lines += self._plain_state(job, age, alert)
        self._stream.write(lines, self._block, closing=False)

    def close(self) -> None:
        """Leave the block on the screen as ordinary lines."""
        self._stream.write(self._block, [], closing=True)

    def _lasting_lines(self, job: Job) -> list[str]:
        left_out, kept = job.lasting.take()
        lines = self._remark(f"({left_out:,} earlier lines are not shown)", DIM) if left_out else []
        for bar, line in kept:
            lines += self._stream.lines(to_event(line), self._layout(bar))
        return lines

    def _draw_block(self, job: Job, age: float, alert: str) -> list[str]:
        parts: list[block.Part] = []
        for bar in job.bars:
            layout = self._layout_without_news if alert else self._layout(bar)
            snapshot = _last_known(bar) if alert else _present(bar, job, age)
            is_nested = bar.is_nested and bool(parts)
            parts.append(block.Part(layout, snapshot, is_nested, not is_nested))
            if not alert and isinstance(rows := bar.latest.get("workers"), list):
                workers = [to_snapshot(row) for row in rows[:MOST_WORKERS] if isinstance(row, dict)]
                parts += [block.Part(layout, worker, True, False, True) for worker in workers]
        below = self._remark(alert, STATE_COLOURS[job.state(age)])
        if not (parts or alert or job.has_ended):
            below = self._remark("running, with no bar open", DIM)
        width, height = self._stream.size()
        return block.fit(parts, width, height - len(below)) + below

    def _plain_state(self, job: Job, age: float, alert: str) -> list[str]:
        """Return a line for each open bar, unless nothing has changed since the last ones."""
        is_first = self._told is None
        told, self._told = self._told, (job.run.last if job.run else None, bool(alert))
        if told == self._told:
            return []
        lines = []
        for bar in job.bars:
            layout = self._layout(bar)
            if alert:
                snapshot = _last_known(bar)
                state = [" ".join(phrases.status(snapshot)), " ".join(phrases.metrics(snapshot))]
                notice = Event.notice(snapshot, " | ".join(filter(None, [alert, *state])))
                lines += self._stream.lines(notice, layout)
            elif is_first or bar.latest["event"] in (START, "progress"):
                lines += self._stream.lines(Event.frame(_present(bar, job, age)), layout)
        return lines or ([alert] if alert else [])

    def _remark(self, words: str, style: str) -> list[str]:
        if not self._stream.live:
            return [words]
        lines = formatting.wrap(words.split(), self._stream.size()[0])
        return [join([Piece(line, style)]) for line in lines]

    def _layout(self, bar: Bar) -> Layout:
        if bar not in self._layouts:
            self._layouts[bar] = self._new_layout(to_renderer(bar.first))
        return self._layouts[bar]

    def _new_layout(self, renderer: AnyRenderer) -> Layout:
        # A layout warns only of a renderer of the user's, and we have none.
        return Layout(renderer, self._stream.encoding, lambda kind, message: None)


def complain(message: str) -> None:
    """Say why a command cannot do its work."""
    print(f"progressbar_kit: {formatting.clean(message)}", file=sys.stderr)


def open_stream(out: TextIO | None) -> Stream:
    """Return a stream that can redraw a block if `out` can."""
    out = out or io.StringIO()  # There is no stdout after `>&-`.
    terminal = environment.terminal_of(out)
    stream = TerminalStream(out, terminal) if terminal.can_redraw else PlainStream(out)
    stream.open()
    return stream


def _alert(job: Job, age: float) -> str:
    """Say what the job's bars cannot: that there is no news, or how its process has ended."""
    state = job.state(age)
    if state is State.LOST:
        return f"no news for {formatting.duration(age)}"
    if job.has_ended and (job.is_launched or job.last["event"] == EXCEPTION):
        return formatting.clean(": ".join(filter(None, (f"job {state.value}", job.cause))))
    return ""


def _heading(start: Line) -> str:
    host, pid = formatting.clean(text(start.get("host")) or "?"), number(start.get("pid")) or "?"
    started = phrases.started(start["time"], number(start.get("iteration")) or 0)
    return f"{host}, process {pid}: {started}"


def _last_known(bar: Bar) -> Snapshot:
    """Return the bar's last snapshot, without the figures that hold only while the job lives."""
    return to_event(bar.latest).snapshot._replace(eta=None, deadline_fraction=None, stall=None)


def _present(bar: Bar, job: Job, age: float) -> Snapshot:
    """Return the bar's last snapshot, with its times moved on to now."""
    then = to_event(bar.latest).snapshot
    if then.paused:
        return then
    seconds = age + max(0, job.last["time"] - bar.latest["time"])
    # The stages keep their shares. Otherwise all the time since the line would count as "other".
    growth = 1 + seconds / max(then.elapsed, 1e-6)
    stages = {name: spent * growth for name, spent in then.stages.items()}
    now = then._replace(elapsed=then.elapsed + seconds, stages=stages)
    if then.stall is not None:
        return now._replace(idle=then.idle + seconds)
    return now._replace(eta=then.eta and max(0.0, then.eta - seconds))

"""Sorts the lines of a file into bars and runs.

A record's lines name their run and their bar. Those of a ``mode="json"`` log do not, so for such
a log we guess, and follow only the outermost bar.
"""

from __future__ import annotations

import math

from ..._display.sharing.channel import LONGEST_SILENCE
from ..._stored.record.fields import number, text
from ..._stored.record.lines import EXCEPTION, START
from ..._stored.record.reading import Line, guess_length

OVERDUE_AFTER = 60.0  # A record gets a line three times in this many seconds.
INNER_METRICS = "inner_metrics"  # We add this key, for the latest values of the bars inside a bar.
_JITTER = 0.5  # The times and the elapsed times of one bar's lines agree to this many seconds.


class Bar:
    """The first line that was read of one bar, and its latest state."""

    def __init__(self, first: Line) -> None:
        self.first = self.latest = first
        self.is_nested = first.get("nested") is True
        self.inner_metrics: dict[str, object] | None = None  # It is None if no bar was inside.
        self._last_epoch: tuple[float, float] = 0, 0  # This is its number and its end.

    def add(self, line: Line) -> None:
        line["nested"] = self.is_nested  # An old record has this key on the start line alone.
        line[INNER_METRICS] = self.inner_metrics
        if line["event"] != "epoch":
            self.latest = line
            return
        # A `mode="json"` log does not say how long an epoch took, and may leave some epochs out.
        epoch, (before, began) = number(line.get("epoch")) or 0, self._last_epoch
        line.setdefault("epoch_seconds", (line["elapsed"] - began) / max(1, epoch - before))
        self._last_epoch = epoch, line["elapsed"]
        # An epoch's line has only the metrics of that epoch, but the block shows them all.
        self.latest = {**line, "metrics": {**self.latest["metrics"], **line["metrics"]}}


class Run:
    """The bars that were open on the file together. The run ends when the last of them does."""

    def __init__(self, first: Line, *, has_outer_bar: bool = False) -> None:
        self.last = first
        self.ended_at = 0.0  # This is the Unix time at which a bar last ended.
        self._first_time, self._has_outer_bar = first["time"], has_outer_bar
        self._bars: dict[float, Bar] = {}  # These are the open bars, by their numbers.

    @property
    def is_open(self) -> bool:
        return bool(self._bars) or self.awaits_outer_bar

    @property
    def awaits_outer_bar(self) -> bool:
        """Whether only inner bars have been read, and an outer bar may still be open.

        Log rotation may have taken its lines, or the reading may have begun after them.
        """
        return not self._has_outer_bar and self.last["time"] < self._first_time + OVERDUE_AFTER

    @property
    def open_bars(self) -> list[Bar]:
        """The bars that are open, the oldest first."""
        return [self._bars[name] for name in sorted(self._bars)]

    @property
    def overdue_after(self) -> float:
        """The seconds after the last line at which the job no longer seems to be alive."""
        return OVERDUE_AFTER if "run" in self.last else max(OVERDUE_AFTER, 2 * _gap(self.last))

    def is_minor(self, bar: Bar) -> bool:
        """Say whether `bar` is inside a bar that goes on."""
        return bar.is_nested and self.is_open

    def add(self, line: Line) -> Bar:
        """Give `line` to its bar, and return that bar."""
        name, event = number(line.get("bar")) or 0, line["event"]
        if event == START or name not in self._bars:
            self._bars[name] = Bar(line)
        self.last, bar = line, self._bars[name]
        if "nested" not in line and bar.first["event"] != START:
            bar.is_nested = name > min(self._bars)  # An old record has lost the line that says so.
        bar.add(line)
        self._has_outer_bar |= not bar.is_nested
        if event == "end":
            del self._bars[name]
            self.ended_at = line["time"]
        for outer in (each for other, each in self._bars.items() if bar.is_nested and other < name):
            outer.inner_metrics = {**(outer.inner_metrics or {}), **line["metrics"]}
            outer.latest[INNER_METRICS] = outer.inner_metrics
        return bar


def run_of(run: Run | None, line: Line) -> Run | None:
    """Return `run` if `line` belongs to it, a new run if that is to be followed, or else None."""
    if run is None:
        return Run(line)
    last = run.last
    if "run" in line or "run" in last:
        if text(line.get("run")) == text(last.get("run")):
            # The start line of an inner bar may come just after the outer bar's end.
            is_late = line["event"] == START and not run.is_open
            return Run(line, has_outer_bar=True) if is_late else run
        is_over = not run.is_open or line["time"] > last["time"] + run.overdue_after
        if _works_for(line, last):
            return Run(line) if is_over and line["event"] == START else None
        # An earlier job may still be writing. Or else the start line of this one was lost.
        is_new = is_over or line["event"] in (START, EXCEPTION) or _works_for(last, line)
        return Run(line) if is_new else None
    if run.is_open and _is_same_bar(last, line):
        return run
    return None if run.is_open and _is_nested(last, line) else Run(line)


def _works_for(line: Line, other: Line) -> bool:
    """Say whether the process that wrote `line` is a worker or a child of the other line's."""
    is_child = "ppid" in line and line["ppid"] == other.get("pid")
    return is_child or bool(line.get("worker") and not other.get("worker"))


def _is_same_bar(last: Line, line: Line) -> bool:
    """A bar may change its label or its length, but not the time at which it began."""
    if line["elapsed"] < last["elapsed"] - _JITTER:
        return False
    same_label = text(line.get("label")) == text(last.get("label"))
    if _began(line) < _began(last) + _JITTER:
        return same_label or guess_length(line) == guess_length(last)
    return same_label and guess_length(line) == guess_length(last)  # It was resumed.


def _is_nested(last: Line, line: Line) -> bool:
    """A nested bar begins while the outer one is alive, and a new run begins after that."""
    if line["iteration"] == 0 < last["iteration"] and abs(_began(line) - _began(last)) < _JITTER:
        return False  # They began together, and the one that is still in its first step is outer.
    if text(line.get("label")) != text(last.get("label")):
        return _began(last) - _JITTER < _began(line) < last["time"] + _gap(last)
    return _began(last) < _began(line) < last["time"] and guess_length(line) != guess_length(last)


def _began(line: Line) -> float:
    return float(line["time"] - line["elapsed"])


def _gap(line: Line) -> float:
    """Return the seconds after which a ``mode="json"`` log is due for another line."""
    return math.ceil(min(max(line["elapsed"] / 10, 2), LONGEST_SILENCE))

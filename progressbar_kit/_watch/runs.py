"""Sorts the lines of a file into runs, and keeps what is needed to show the last one.

A record's lines name their run and their bar. Those of a ``mode="json"`` log do not, so for such
a log we guess, and follow only the outermost bar.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from itertools import chain
from operator import itemgetter

from .._output.record.lines import START
from .._output.sharing.channel import LONGEST_SILENCE
from .lines import Line, guess_length, number, text

MOST_LINES_OF_A_KIND = 2000
_OVERDUE_AFTER = 60.0  # A record gets a line three times in this many seconds.
_JITTER = 0.5  # The times and the elapsed times of one bar's lines agree to this many seconds.


class Bar:
    """The first line that was read of one bar, and its latest state."""

    def __init__(self, first: Line) -> None:
        self.first = self.latest = first
        self.is_nested = first.get("nested") is True
        self._last_epoch: tuple[float, float] = 0, 0  # This is its number and its end.

    def add(self, line: Line) -> None:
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

    def __init__(self, first: Line) -> None:
        self.first = self.last = first
        self.bars = {_bar_name(first): Bar(first)}  # It holds the bars that are open.
        self.has_failed = False
        self._kept: defaultdict[str, deque[tuple[int, Bar, Line]]] = defaultdict(
            lambda: deque(maxlen=MOST_LINES_OF_A_KIND)
        )
        self._lasting_lines = 0
        self.add(first)

    @property
    def overdue_after(self) -> float:
        """The seconds after the last line at which the job no longer seems to be alive."""
        return _OVERDUE_AFTER if "run" in self.last else max(_OVERDUE_AFTER, 2 * _gap(self.last))

    def add(self, line: Line) -> None:
        self.last, name, event = line, _bar_name(line), line["event"]
        if event == START:
            self.bars[name] = Bar(line)
        if (bar := self.bars.get(name)) is None:
            return
        bar.add(line)
        if event == "end":
            del self.bars[name]
            failed, is_minor = line["outcome"] == "failed", bar.is_nested and bool(self.bars)
            self.has_failed |= failed and not is_minor
            if is_minor and not failed and line.get("epoch") is None:
                return  # The job leaves no closing line for this bar either.
        if event not in (START, "progress"):
            self._lasting_lines += 1
            self._kept[event].append((self._lasting_lines, bar, line))

    def take_lasting_lines(self) -> tuple[int, list[tuple[Bar, Line]]]:
        """Return the number of new lines that were not kept, and the new lines that were."""
        kept = sorted(chain.from_iterable(self._kept.values()), key=itemgetter(0))
        left_out, self._lasting_lines = self._lasting_lines - len(kept), 0
        self._kept.clear()
        return left_out, [(bar, line) for _, bar, line in kept]


def run_after(run: Run | None, line: Line) -> Run:
    """Add `line` to the run that it belongs to, and return what is now the file's last run."""
    if run is None or (not run.bars and line["event"] == START):
        return Run(line)
    last = run.last
    if "run" in line or "run" in last:
        if text(line.get("run")) == text(last.get("run")):
            run.add(line)
            return run
        # An earlier job may still be writing. Or else the start line of this one was lost.
        is_over = not run.bars or line["time"] > last["time"] + run.overdue_after
        return Run(line) if is_over or line["event"] == START else run
    if run.bars and _is_same_bar(last, line):
        run.add(line)
        return run
    return run if run.bars and _is_nested(last, line) else Run(line)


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


def _bar_name(line: Line) -> Hashable:
    return number(line.get("bar"))

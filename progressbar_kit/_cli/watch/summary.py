"""Picks out the lines that say how a job went.

There is one rule. A bar that has not finished, or an uncaught exception, is a *loose end* until a
later bar of the same label finishes. An exception has the label of its process's last bar, and if
there was none, any bar will do. Only a job with no loose end has finished.

A bar inside another, and the bar of a pool's worker, do not count.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from operator import itemgetter

from ..._stored.record.fields import number, text
from ..._stored.record.lines import EXCEPTION
from ..._stored.record.reading import Line

_MOST_LOOSE_ENDS = 20


class Summary:
    """A summary that is made from the `lines` of another knows all that the other one does.

    Attributes:
        loose_ends: The latest line of each loose end. Open bars are among them.
        longest, last: The latest lines of the bars that lasted longest, and that stepped last.
    """

    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self.loose_ends: list[Line] = []
        self.longest: Line | None = None
        self.last: Line | None = None
        for line in sorted(lines, key=itemgetter("time")):
            self.add(line)

    @property
    def lines(self) -> list[Line]:
        kept = filter(None, (*self.loose_ends, self.longest, self.last))
        return list({id(line): line for line in kept}.values())

    def add(self, line: Line) -> None:
        """Take note of a bar's line, or of an exception's."""
        if line.get("worker") and line.get("launched"):
            return
        if line["event"] != EXCEPTION:
            self.loose_ends = [each for each in self.loose_ends if not _settles(line, each)]
            longest, last = self.longest or line, self.last or line
            is_longer = busy_seconds(line) > busy_seconds(longest)
            if is_longer or _replaces(line, longest) or _repeats(line, longest):
                self.longest = line
            if stepped_at(line) >= stepped_at(last) or _replaces(line, last):
                self.last = line
        if line.get("outcome") != "finished":
            self.loose_ends.append(line)
        if len(self.loose_ends) > _MOST_LOOSE_ENDS:  # The first and the latest tell the most.
            del self.loose_ends[_MOST_LOOSE_ENDS // 2]


def stepped_at(line: Line) -> float:
    return float(line["time"] - (number(line.get("idle")) or 0))


def busy_seconds(line: Line) -> float:
    """Return how long a bar has lasted, without the time for which it was merely left open."""
    unused = line["time"] - stepped_at(line) if is_left_open(line) else 0
    return float(line["elapsed"] - unused)


def is_left_open(line: Line) -> bool:
    """Say whether the bar seems to be open only because nobody closed it, as a library's may be."""
    is_under_way = line.get("fraction") not in (None, 1) or line.get("eta")
    return line.get("outside_loop") is True and not is_under_way


def has_bar(line: Line) -> bool:
    return line["event"] != EXCEPTION or "bar" in line


def _settles(line: Line, loose: Line) -> bool:
    if loose["event"] != EXCEPTION and _replaces(line, loose):
        return True
    is_redone = not has_bar(loose) or _name(line) == _name(loose)
    return is_redone and line.get("outcome") == "finished"


def _name(line: Line) -> object:
    # Of bars with no label, only the length and the epochs tell which is which.
    return line.get("label") or (line.get("length"), line.get("epoch") is None)


def _replaces(line: Line, earlier: Line) -> bool:
    """Say whether `line` is of the same bar as the earlier line, or of a bar around that one."""
    own, other = (number(each.get("bar")) or 0 for each in (line, earlier))
    if line.get("run") != earlier.get("run") or own > other:
        return False
    has_stepped_since = stepped_at(line) > earlier["time"]
    is_around = earlier.get("nested") is True and (has_stepped_since or not is_left_open(line))
    return own == other or is_around


def _repeats(line: Line, earlier: Line) -> bool:
    """Say whether one loop has run again, as "fold 2" does after "fold 1". Then we show that."""
    labels = {re.sub(r"[\d\s]+", "", text(each.get("label")) or "") for each in (line, earlier)}
    return len(labels) == 1 and line.get("length") == earlier.get("length")

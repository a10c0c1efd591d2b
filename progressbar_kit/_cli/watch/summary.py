"""Picks out the lines that say how a job went: its main bar's, and its uncaught exception's."""

from __future__ import annotations

import re

from ..._stored.record.lines import EXCEPTION
from ..._stored.record.reading import Line, number, text


class Summary:
    """Adding its `lines` to another summary tells that one all that this one knows.

    Attributes:
        longest: The last line of the outermost bar that has lasted longest. If the script makes
            that bar anew for each epoch, it is the line of the latest one.
        exception: The line of the uncaught exception that best explains a failure of the job.
    """

    def __init__(self) -> None:
        self.longest: Line | None = None
        self.exception: Line | None = None

    @property
    def lines(self) -> list[Line]:
        return [line for line in (self.longest, self.exception) if line]

    def add(self, line: Line) -> None:
        """Take note of a bar's line, or of an exception's."""
        if line["event"] == EXCEPTION:
            # A launcher such as torchrun raises too, but the first exception is the cause.
            if self.exception is None or self.is_of_main_process(line):
                self.exception = line
            return
        if self.longest is None or _takes_over(line, self.longest):
            self.longest = line
        if self.exception and not self.is_of_main_process(self.exception):
            self.exception = None  # The job has survived it.

    def is_of_main_process(self, line: Line) -> bool:
        return self.longest is not None and line.get("pid") == self.longest.get("pid")


def idle_of(line: Line) -> float:
    return number(line.get("idle")) or 0


def is_left_open(line: Line) -> bool:
    """Say whether the bar seems to be open only because nobody closed it, as a library's may be."""
    is_under_way = line.get("fraction") not in (None, 1) or line.get("eta")
    return line.get("outside_loop") is True and not is_under_way


def _takes_over(line: Line, longest: Line) -> bool:
    if line.get("run") == longest.get("run"):
        if line.get("bar") == longest.get("bar"):
            return True
        outer, inner = (longest, line) if line.get("nested") else (line, longest)
        if inner.get("nested") and not outer.get("nested") and not is_left_open(outer):
            return line is outer
    if _is_same_loop(line, longest):
        return bool(line["time"] >= longest["time"])
    return _rank(line) > _rank(longest)


def _is_same_loop(line: Line, other: Line) -> bool:
    """Say whether two bars seem to be one loop of the script, which it has run twice.

    They then have the same known length, and labels that differ at most by numbers, as "epoch 1"
    and "epoch 2" do.
    """
    labels = {re.sub(r"[\d\s]+", "", text(each.get("label")) or "") for each in (line, other)}
    is_alike = all(line.get(key) == other.get(key) for key in ("length", "pid", "nested"))
    return is_alike and len(labels) == 1 and line.get("length") is not None


def _rank(line: Line) -> tuple[bool, float]:
    unused = idle_of(line) if is_left_open(line) else 0
    return not line.get("worker"), line["elapsed"] - unused

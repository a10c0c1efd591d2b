"""Keeps the lines that a job would have left on a terminal, for `watch` to show."""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import chain
from operator import itemgetter

from ..._stored.record.fields import number
from ..._stored.record.lines import START
from ..._stored.record.reading import Line
from .runs import Bar

MOST_LINES_OF_A_KIND = 2000


class LastingLines:
    """The lines of a job that stay above the block, until `watch` takes them."""

    def __init__(self, before: LastingLines | None) -> None:
        self._kept: defaultdict[str, deque[tuple[int, Bar, Line]]] = defaultdict(
            lambda: deque(maxlen=MOST_LINES_OF_A_KIND)
        )
        self._count = 0
        # These are the epochs of earlier jobs that were never shown, in case this one resumes them.
        self._earlier: list[Line] = before._epochs_not_shown() if before else []

    def add(self, bar: Bar, line: Line, *, is_minor: bool) -> None:
        """Keep `line` if the job itself would leave it on a terminal."""
        event = line["event"]
        if event == START and (line["iteration"] or line.get("epoch")) and not bar.is_nested:
            self._resume(bar, line)
        is_quiet_end = is_minor and line.get("outcome") != "failed" and line.get("epoch") is None
        if event not in (START, "progress") and not (event == "end" and is_quiet_end):
            self._keep(bar, line)

    def take(self) -> tuple[int, list[tuple[Bar, Line]]]:
        """Return the number of new lines that were not kept, and the new lines that were."""
        kept = sorted(chain.from_iterable(self._kept.values()), key=itemgetter(0))
        left_out, self._count = self._count - len(kept), 0
        self._kept.clear()
        return left_out, [(bar, line) for _, bar, line in kept]

    def _keep(self, bar: Bar, line: Line) -> None:
        self._count += 1
        self._kept[line["event"]].append((self._count, bar, line))

    def _resume(self, bar: Bar, start: Line) -> None:
        earlier, self._earlier = self._earlier, []
        for line in earlier:  # The epochs after the checkpoint will be done again.
            is_done = (number(line.get("epoch")) or 0) <= (number(start.get("epoch")) or 0)
            if is_done or line["iteration"] <= start["iteration"]:
                self._keep(bar, line)

    def _epochs_not_shown(self) -> list[Line]:
        return [line for _, bar, line in self._kept["epoch"] if not bar.is_nested] or self._earlier

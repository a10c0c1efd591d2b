"""Keeps a record from growing with the number of bars, when a job opens thousands of short ones.

Past an allowance, a bar gets its start line only if it lasts. Otherwise its end line is held back,
and of those only the few are written that can matter to the job's verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from time import monotonic

from ..._core.events import Event, Outcome

_BARS_AT_ONCE, _BARS_A_SECOND = 300, 0.5
_MOST_HELD = 5

MakeLine = Callable[[], str]


class Thinning:
    def __init__(self) -> None:
        self._allowance: float = _BARS_AT_ONCE
        self._asked_at = monotonic()
        self._held: dict[Hashable, MakeLine] = {}
        self._unfinished: set[str | None] = set()  # The last bar with these labels did not finish.

    def admits_bar(self) -> bool:
        """Say whether a bar that opens now is within the allowance."""
        before, self._asked_at = self._asked_at, monotonic()
        allowance = min(self._allowance + (self._asked_at - before) * _BARS_A_SECOND, _BARS_AT_ONCE)
        self._allowance = allowance - 1 if allowance >= 1 else allowance
        return allowance >= 1

    def note_end(self, end: Event) -> bool:
        """Return whether this bar is unfinished, or finishes what an earlier one left."""
        label, unfinished = end.snapshot.label, self._unfinished
        matters = end.outcome is not Outcome.FINISHED or label in unfinished
        (unfinished.discard if end.outcome is Outcome.FINISHED else unfinished.add)(label)
        return matters

    def hold(self, key: Hashable, make_line: MakeLine) -> None:
        """Keep a line in place of the earlier one with this key."""
        self._held.pop(key, None)
        self._held[key] = make_line
        if len(self._held) > _MOST_HELD:
            self._held.pop(list(self._held)[_MOST_HELD // 2], None)

    def take(self) -> list[MakeLine]:
        held, self._held = self._held, {}
        return list(held.values())

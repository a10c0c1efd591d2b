"""Where the time goes: seconds charged to the innermost open stage."""

from __future__ import annotations

from collections.abc import Callable

from .formatting import MAX_NAMES
from .timers import NamedTimer

DATA = "data"
_DATA_SHARE_WORTH_SHOWING = 0.2


class Stages(NamedTimer):
    """One lap runs at a time, so nothing is counted twice and shares never pass 100%."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(clock=clock)
        self.named = False  # has the user named a stage?
        self._open: list[str] = []

    def admits(self, name: str) -> bool:
        return name in self.times or len(self.times) < MAX_NAMES

    def enter(self, name: str) -> None:
        self._charge()
        self.times.setdefault(name, 0.0)
        self._open.append(name)

    def leave(self, name: str) -> None:
        self._charge()
        stack = self._open
        if stack[-1] == name:
            stack.pop()
        else:  # tasks and threads leave out of order
            stack.remove(name)

    def seconds(self) -> dict[str, float]:
        """The totals so far, with the lap that is still running."""
        totals = self.times.copy()
        for name in self._open[-1:]:
            totals[name] = totals.get(name, 0.0) + self._lap(restart=False)
        return {name: max(0.0, seconds) for name, seconds in totals.items()}

    def worth_showing(self, seconds: dict[str, float], elapsed: float) -> bool:
        return self.named or seconds.get(DATA, 0) > elapsed * _DATA_SHARE_WORTH_SHOWING

    def _charge(self) -> None:
        # Runs twice an item, so it skips add()'s checks and counts.
        lap = self._lap()
        for name in self._open[-1:]:
            self.times[name] = self.times.get(name, 0.0) + lap


class Stage:
    """The context manager that `ProgressBar.stage` returns."""

    __slots__ = ("_name", "_stages")

    def __init__(self, stages: Stages, name: str) -> None:
        self._stages, self._name = stages, name

    def __enter__(self) -> None:
        self._stages.enter(self._name)

    def __exit__(self, *error: object) -> None:
        self._stages.leave(self._name)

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
        self._open: list[Stage] = []

    def admits(self, name: str) -> bool:
        return name in self.times or len(self.times) < MAX_NAMES

    def enter(self, stage: Stage) -> None:
        self._charge()
        self.times.setdefault(stage.name, 0.0)
        self._open.append(stage)

    def leave(self, stage: Stage) -> None:
        self._charge()
        self._open.remove(stage)  # not pop(): tasks and threads leave out of order

    def seconds(self) -> dict[str, float]:
        """The totals so far, with the lap that is still running."""
        totals = self.times.copy()
        for stage in self._open[-1:]:
            totals[stage.name] = totals.get(stage.name, 0.0) + self._lap(restart=False)
        return {name: max(0.0, seconds) for name, seconds in totals.items()}

    def worth_showing(self, seconds: dict[str, float], elapsed: float) -> bool:
        return self.named or seconds.get(DATA, 0) > elapsed * _DATA_SHARE_WORTH_SHOWING

    def _charge(self) -> None:
        # Runs twice an item, so it skips add()'s checks and counts.
        lap = self._lap()
        for stage in self._open[-1:]:
            self.times[stage.name] = self.times.get(stage.name, 0.0) + lap


class Stage:
    """The context manager that `ProgressBar.stage` returns."""

    __slots__ = ("_stages", "name")

    def __init__(self, stages: Stages, name: str) -> None:
        self._stages, self.name = stages, name

    def __enter__(self) -> None:
        self._stages.enter(self)

    def __exit__(self, *error: object) -> None:
        self._stages.leave(self)

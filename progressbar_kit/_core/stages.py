"""Where the time goes: seconds charged to the innermost open stage."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from weakref import ref

from .._util.formatting import MAX_NAMES
from .counter import atomic
from .warnings import Warnings

DATA = "data"
OTHER = "other"
_DATA_SHARE_WORTH_SHOWING = 0.2

# The reference is weak, so that a stage whose exit was interrupted does not stay open.
_Entry = tuple[str, "ref[Stage]"]


class Stages:
    """Only the stage entered last is timed, so that no second counts twice.

    A lap is the time since a stage was last entered or left.
    """

    def __init__(self, clock: Callable[[], float], warnings: Warnings) -> None:
        self.lock = threading.RLock()
        self.named = False  # Whether the user has named a stage.
        self._clock = self._running_clock = clock
        self._warnings = warnings
        self._times: defaultdict[str, float] = defaultdict(float)
        self._lap_start = 0.0
        self._open: list[_Entry] = []

    def named_stage(self, name: str) -> Stage:
        """Return a context manager for a stage that the user has named."""
        self.named = True
        if name not in self._times:
            name = self._warnings.bounded(name)
            if name not in self._times and len(self._times) >= MAX_NAMES:
                message = f"stage names past the first {MAX_NAMES} count as {OTHER!r}"
                self._warnings.add("stages", message)
                name = OTHER
        return Stage(self, name)

    @atomic
    def enter(self, entry: _Entry) -> None:
        if self._open:
            self._charge()
        else:
            self._lap_start = self._clock()
        self._open.append(entry)

    @atomic
    def leave(self, entry: _Entry) -> None:
        if self._open[-1] is entry:  # This is so for each tracked item, so it skips the search.
            self._open.pop()
            now = self._clock()
            self._times[entry[0]] += now - self._lap_start
            self._lap_start = now
        else:  # Tasks and threads leave out of order.
            self._charge()
            self._open.remove(entry)

    def pause(self) -> None:
        """Charge no stage until `resume` is called."""
        self._charge()
        self._clock = lambda: self._lap_start

    def resume(self) -> None:
        self._lap_start, self._clock = self._running_clock(), self._running_clock

    def innermost(self) -> str | None:
        """Return the name of the stage that is being timed, if any."""
        for name, stage in reversed(self._open):
            if stage():
                return name
        return None

    def seconds(self) -> dict[str, float]:
        """Return the time in each stage so far, with the lap that is still running."""
        totals = self._times.copy()
        if (name := self.innermost()) is not None:
            totals[name] = totals.get(name, 0.0) + self._clock() - self._lap_start
        return {name: max(0.0, seconds) for name, seconds in totals.items()}

    def worth_showing(self, seconds: dict[str, float], elapsed: float) -> bool:
        return self.named or seconds.get(DATA, 0) > elapsed * _DATA_SHARE_WORTH_SHOWING

    def restore(self, seconds: Mapping[str, float], named: bool) -> None:
        self._times, self.named = defaultdict(float, seconds), named

    def _charge(self) -> None:
        now = self._clock()
        if (name := self.innermost()) is not None:
            self._times[name] += now - self._lap_start
        self._lap_start = now


class Stage:
    """The context manager that `ProgressBar.stage` returns."""

    __slots__ = ("__weakref__", "_stages", "entry")

    def __init__(self, stages: Stages, name: str) -> None:
        self._stages, self.entry = stages, (name, ref(self))

    def __enter__(self) -> None:
        self._stages.enter(self.entry)

    def __exit__(self, *error: object) -> None:
        self._stages.leave(self.entry)

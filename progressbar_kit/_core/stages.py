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

    While no stage is `open`, a fast loop of `bar.track` times its waits by itself, through the
    public attributes. Calls of `enter` and `leave` would make each item half as costly again.
    """

    def __init__(self, clock: Callable[[], float], warnings: Warnings) -> None:
        self.lock = threading.RLock()
        self.named = False  # Whether the user has named a stage.
        self.clock = self._running_clock = clock
        self._warnings = warnings
        self._times: defaultdict[str, float] = defaultdict(float)
        self.lap_start = 0.0
        self.open: list[_Entry] = []
        self.is_waiting, self.waited = False, 0.0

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
        self._charge()
        self.open.append(entry)

    @atomic
    def leave(self, entry: _Entry) -> None:
        self._charge()
        self.open.remove(entry)  # Tasks and threads may leave out of order.

    def end_wait(self) -> None:
        """End a fast loop's wait, which has brought no item."""
        self._charge()
        self.is_waiting = False

    def pause(self) -> None:
        """Charge no stage until `resume` is called."""
        self._charge()
        self.clock = lambda: self.lap_start

    def resume(self) -> None:
        self.lap_start, self.clock = self._running_clock(), self._running_clock

    def innermost(self) -> str | None:
        """Return the name of the stage that is being timed, if any."""
        for name, stage in reversed(self.open):
            if stage():
                return name
        return DATA if self.is_waiting else None

    def seconds(self) -> dict[str, float]:
        """Return the time in each stage so far, with the lap that is still running."""
        totals = self._times.copy()
        if self.waited:
            totals[DATA] += self.waited
        if (name := self.innermost()) is not None:
            totals[name] = totals.get(name, 0.0) + self.clock() - self.lap_start
        return {name: max(0.0, seconds) for name, seconds in totals.items()}

    def worth_showing(self, seconds: dict[str, float], elapsed: float) -> bool:
        return self.named or seconds.get(DATA, 0) > elapsed * _DATA_SHARE_WORTH_SHOWING

    def restore(self, seconds: Mapping[str, float], named: bool) -> None:
        self._times, self.named, self.waited = defaultdict(float, seconds), named, 0.0

    def _charge(self) -> None:
        now = self.clock()
        if (name := self.innermost()) is not None:
            self._times[name] += now - self.lap_start
        self.lap_start = now


class Stage:
    """The context manager that `ProgressBar.stage` returns."""

    __slots__ = ("__weakref__", "_stages", "entry")

    def __init__(self, stages: Stages, name: str) -> None:
        self._stages, self.entry = stages, (name, ref(self))

    def __enter__(self) -> None:
        self._stages.enter(self.entry)

    def __exit__(self, *error: object) -> None:
        self._stages.leave(self.entry)

"""Stopwatches that count things, and print how fast that went. They work without a bar."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic

from ._util import checks, formatting

__all__ = ["AbsTimer", "NamedTimer", "ParallelTimer", "Timer", "speed_str", "time_str"]

_MODES = ("pace", "speed", "counter", "timer")
_TIME_UNITS = (("us", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600))
_PREFIXES = (("", 1), ("K", 1e3), ("M", 1e6), ("G", 1e9))
_PERIODS = (("day", 1 / 86400), ("h", 1 / 3600), ("min", 1 / 60), ("s", 1))


def time_str(seconds: float | None, unit: str = "iter") -> str:
    """Return the `seconds` that one `unit` takes as text, as in ``420us/iter``."""
    return f"{_time(seconds)}/{formatting.clean(unit)}"


def speed_str(rate: float | None, unit: str = "iter") -> str:
    """Return a `rate` of so many of `unit` a second as text, as in ``1.5Kiter/s``."""
    unit = formatting.clean(unit)
    if rate is None or not math.isfinite(rate):
        return f"?{unit}/s"
    if 0 < rate < 1:
        amount, period = _scale(rate, _PERIODS, _one_decimal)
        return f"{amount}{unit}/{period}"
    return f"{''.join(_scale(rate, _PREFIXES, _one_decimal))}{unit}/s"


def _time(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return "?"
    return "".join(_scale(seconds, _TIME_UNITS, _two_digits)) if seconds else "0.0s"


def _count(count: float, unit: str) -> str:
    amount, prefix = _scale(count, _PREFIXES, _one_decimal)
    return (amount if prefix else amount.removesuffix(".0")) + prefix + formatting.clean(unit)


def _one_decimal(value: float) -> str:
    return f"{value:.1f}"


def _two_digits(value: float) -> str:
    return f"{value:.1f}" if round(value, 1) < 10 else f"{value:.0f}"


def _scale(
    value: float, units: tuple[tuple[str, float], ...], show: Callable[[float], str]
) -> tuple[str, str]:
    """Choose the smallest unit in which the value, once rounded, is short of the next."""
    name, size = units[0]
    for next_name, next_size in units[1:]:
        if abs(float(show(value / size))) < round(next_size / size):
            break
        name, size = next_name, next_size
    return show(value / size), name


class Stopwatch:
    """What all timers share: a count, a time, and four ways to print them.

    A lap is the time since the timer was made, or since the last `add`.

    Args:
        unit: The name of what is counted.
        mode: What ``str(timer)`` gives: "pace" (12ms/iter), "speed" (83.3iter/s), "counter"
            (1.5Kiter) or "timer" (2.5min).
        clock: A function that returns seconds.

    Attributes:
        count: How many were counted.
        time: The seconds that they took.
    """

    count: float
    time: float

    def __init__(
        self, unit: str = "iter", mode: str = "pace", clock: Callable[[], float] = monotonic
    ) -> None:
        checks.function("clock", clock)
        self.unit = checks.string("unit", unit)
        self.mode = mode
        self._clock = clock
        self.clear(reset=True)

    @property
    def mode(self) -> str:
        """What ``str(timer)`` gives: "pace", "speed", "counter" or "timer". It can be set."""
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        self._mode = checks.choice("mode", mode, _MODES)

    @property
    def speed(self) -> float | None:
        """The count for each second, or None while no time is recorded."""
        return self.count / self.time if self.time else None

    def clear(self, reset: bool = False) -> None:
        """Forget what was recorded. With `reset`, also restart the lap."""
        self.count, self.time = 0, 0.0
        if reset:
            self._lap_start = self._clock()

    def _lap(self, restart: bool = True) -> float:
        now = self._clock()  # The clock is read once, so that no time falls between two laps.
        seconds = now - self._lap_start
        if restart:
            self._lap_start = now
        return seconds

    def _show(self, count: float, seconds: float) -> str:
        if self.mode == "pace":
            return time_str(seconds / count if count else None, self.unit)
        if self.mode == "speed":
            return speed_str(count / seconds if seconds else None, self.unit)
        return _count(count, self.unit) if self.mode == "counter" else _time(seconds)

    def __str__(self) -> str:
        return self._show(self.count, self.time)


class Timer(Stopwatch):
    """A timer that is told of each step. It takes `unit`, `mode` and `clock`, as `Stopwatch` says.

    Example::

        timer = Timer(unit="image")
        for image in range(100):
            timer.add()
        print(timer)  # This prints something like "12ms/image".
    """

    def add(self, n: float = 1) -> None:
        """Record `n` more, and the time since the last lap."""
        self.count += checks.number("n", n)
        self.time += self._lap()


class AbsTimer(Stopwatch):
    """A timer that is told the position, not the step.

    `count` is the progress timed since the last `clear`. To resume from a position, call
    ``add(position)`` and then ``clear(reset=True)``.
    """

    _position: float = 0

    def add(self, n: float) -> None:
        """Record that the count is now `n`. Setting it back starts the record afresh there."""
        position = checks.number("n", n)
        if position < self._position:
            self.clear(reset=True)
        else:
            self.count += position - self._position
            self.time += self._lap()
        self._position = position


class StopwatchByName(Stopwatch):
    """A timer that also keeps `counts` and `times` by name, and prints each name's share."""

    counts: dict[str, float]
    times: dict[str, float]

    def clear(self, reset: bool = False) -> None:
        """Forget what was recorded. With `reset`, also restart the lap."""
        super().clear(reset)
        self.counts, self.times = {}, {}

    def total_time(self) -> float:
        """Return `time`, the seconds recorded in all."""
        return self.time

    def _record(self, name: str, n: float, seconds: float) -> None:
        self.count += n
        self.counts[name] = self.counts.get(name, 0) + n
        self.times[name] = self.times.get(name, 0.0) + seconds

    def __str__(self) -> str:
        by_time = self.mode in ("pace", "timer")
        amounts, total = (self.times, self.time) if by_time else (self.counts, self.count)
        parts = "; ".join(
            f"{formatting.clean(name)}={self._show(self.counts[name], self.times[name])}"
            f"[{amounts[name] / total if total else 0:.0%}]"
            for name in sorted(amounts, key=lambda name: -amounts[name])
        )
        return f"{_time(self.time)} ({parts})" if parts else _time(self.time)


class NamedTimer(StopwatchByName):
    """A timer for steps that follow one another, each under a name. `time` is their sum."""

    def add(self, name: str, n: float = 1, update_time: bool = True) -> None:
        """Record `n` more, and the lap, under `name`. Without `update_time` the lap runs on."""
        checks.string("name", name)
        n = checks.number("n", n)
        seconds = self._lap(update_time)
        self.time += seconds
        self._record(name, n, seconds)


class ParallelTimer(StopwatchByName):
    """A timer for named things that run side by side, each with a lap. `time` is wall time."""

    def clear(self, reset: bool = False) -> None:
        """Forget what was recorded. With `reset`, also restart the laps."""
        super().clear(reset)
        if reset:
            self._started = self._lap_start
            self._lap_starts: dict[str, float] = {}

    def add(self, name: str, n: float = 1) -> None:
        """Record `n` more under `name`, and the time since the last `add` of that name."""
        checks.string("name", name)
        n = checks.number("n", n)
        self.time += self._lap()
        self._record(name, n, self._lap_start - self._lap_starts.get(name, self._started))
        self._lap_starts[name] = self._lap_start

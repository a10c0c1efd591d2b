"""Reported values and means, and the epoch that each belongs to."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from .._formatting import MAX_NAMES
from . import scalars
from .means import Mean
from .warnings import Warnings


class _Deferred:
    """A value on a device, with the last one that was read to show meanwhile."""

    __slots__ = ("known", "raw")

    def __init__(self, raw: object, known: object) -> None:
        self.raw, self.known = raw, known


class Metrics:
    """It has no lock, so that a hung device cannot hang the display.

    The display's thread only calls `shown` and `of_epoch`, which never touch a device.
    """

    def __init__(self, warnings: Warnings, by_epoch: Callable[[], bool]) -> None:
        self.current: dict[str, object] = {}  # given in this epoch
        self.needs_reading = False
        self.uses_a_device = False
        self._warnings, self._by_epoch = warnings, by_epoch
        self._earlier: dict[str, object] = {}
        self._ended: dict[str, object] | None = None  # of the last epoch, until the next step
        self._follows_step: dict[str, bool | None] = {}
        self._not_finite: set[str] = set()
        self._untold: list[tuple[str, float]] = []

    def __bool__(self) -> bool:
        return bool(self._follows_step)

    def knows(self, values: Mapping[str, object]) -> bool:
        return values.keys() <= self._follows_step.keys()

    def admit(self, name: str, steps: int) -> str | None:
        """The name to keep a value under, if there is room. It comes after that many `steps`.

        Between an epoch's last step and the next, a value may be the old epoch's validation or
        the new one's first loss. When the name first came tells which: before any step, it leads
        its step; with the first, it follows it. A later name goes the way of those that came with
        the first step. If none did, it follows until it turns up in the middle of an epoch.
        """
        if name not in self._follows_step:
            name = self._warnings.bounded(name)
            if not self._warnings.has_room("metric", self._follows_step, name):
                return None
            follows = steps == 1 or True in self._follows_step.values() or None
            self._follows_step.setdefault(name, follows if steps else False)
        return name

    def set(self, name: str, value: Any) -> None:
        try:
            if scalars.is_on_a_device(value):
                self.needs_reading = self.uses_a_device = True
                value = _Deferred(scalars.private_copy(value), self._last_known(name))
            else:
                value = self._checked(name, scalars.plain(value))
        except Exception as error:
            value = self._unreadable(name, error)
        self._put(name, value)

    def add(self, name: str, value: Any, weight: Any) -> None:
        """`value` and `weight` come from `scalars.summand`."""
        on_host = type(value) is float and isinstance(weight, (int, float))
        if on_host and not weight:
            return
        mean = self._epoch_for(name).get(name)
        if not isinstance(mean, Mean):
            self._put(name, mean := Mean(self._last_known(name)))
        if not on_host:
            mean.unread = self.needs_reading = self.uses_a_device = True
        try:
            mean.add(self._checked(name, value), weight)
        except Exception as error:  # such as tensors on two devices
            self._put(name, self._unreadable(name, error))

    def replace(self, values: Mapping[str, object]) -> None:
        """Show these and no others, for a source that always gives all it has."""
        for name in self._follows_step.keys() - values.keys():
            for kept in (self.current, self._earlier, self._follows_step):
                kept.pop(name, None)
        for name, value in values.items():
            if admitted := self.admit(name, 1):
                self.set(admitted, value)

    def read(self, wanted: Callable[[str], bool]) -> None:
        """Fetch from their devices the values for whose names `wanted` is true."""
        for values in (self._earlier, self.current):
            for name, value in values.copy().items():
                self._read(name, value, wanted)

    def shown(self) -> dict[str, object]:
        return self._plain({**self._earlier, **self.current})

    def of_epoch(self) -> dict[str, object]:
        """The values given in the epoch that has just ended, or else in this one."""
        ended = self._ended
        return self._plain((self.current if ended is None else ended).copy())

    def end_epoch(self) -> None:
        self._ended = self.current.copy()
        self._earlier.update(self._ended)
        self.current.clear()

    def seal_epoch(self) -> None:
        """The epoch that ended takes no more values."""
        self._ended = None

    def take_not_finite(self) -> list[tuple[str, float]]:
        """Metrics that were seen not to be finite for the first time."""
        untold, self._untold, self.needs_reading = self._untold, [], self.uses_a_device
        return untold

    def save(self, epoch_goes_on: bool) -> dict[str, Any]:
        return {
            name: {"sums": value.save(), "open": epoch_goes_on and name in self.current}
            for name, value in {**self._earlier, **self.current}.items()
            if isinstance(value, Mean)
        }

    def restore(self, means: Mapping[str, tuple[Mean, bool]]) -> None:
        self.end_epoch()
        self.seal_epoch()
        for name, (mean, is_open) in list(means.items())[:MAX_NAMES]:
            (self.current if is_open else self._earlier)[self._warnings.bounded(name)] = mean

    def _epoch_for(self, name: str) -> dict[str, object]:
        ended = self._ended
        leads = self._follows_step.get(name) is False
        return self.current if ended is None or leads else ended

    def _put(self, name: str, value: object) -> None:
        epoch = self._epoch_for(name)
        epoch[name] = value
        if epoch is not self.current:
            self._earlier[name] = value
        elif self._follows_step.get(name, False) is None:
            self._follows_step[name] = False

    def _read(self, name: str, value: object, wanted: Callable[[str], bool]) -> None:
        if not isinstance(value, (_Deferred, Mean)):
            return
        try:
            if isinstance(value, Mean):
                if value.unread and wanted(name):
                    self._checked(name, value.read(self._by_epoch()))
            elif (raw := value.raw) is not None and wanted(name):
                value.raw = None
                value.known = self._checked(name, scalars.plain(raw))
        except Exception as error:
            value.known = self._unreadable(name, error)

    def _last_known(self, name: str) -> object:
        return self._plain({name: self.current.get(name, self._earlier.get(name, "?"))})[name]

    def _plain(self, values: dict[str, object]) -> dict[str, object]:
        for name, value in values.items():
            if isinstance(value, Mean):
                values[name] = value.peek(self._by_epoch())
            elif isinstance(value, _Deferred):
                values[name] = value.known
        return values

    def _checked(self, name: str, value: Any) -> Any:
        if type(value) is float and not math.isfinite(value) and name not in self._not_finite:
            self._not_finite.add(name)
            self._untold.append((name, value))
            self.needs_reading = True
        return self._warnings.bounded(value) if isinstance(value, str) else value

    def _unreadable(self, name: str, error: Exception) -> str:
        self._warnings.add("value", f"metric {name!r} cannot be shown ({type(error).__name__})")
        return "?"

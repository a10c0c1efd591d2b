"""The values that the job reports or averages, and the epoch that each belongs to."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from .._util.locks import locked
from . import scalars
from .counter import atomic
from .means import Mean, MeanSums
from .placement import Given, Placement
from .warnings import Warnings

_PLAIN_NUMBERS = int, float


class _Deferred:
    """A value on a device, with the last value that was read to show meanwhile."""

    __slots__ = ("known", "raw")

    def __init__(self, raw: object, known: object) -> None:
        self.raw, self.known = raw, known


class NotFinite(NamedTuple):
    """The first time that a metric was NaN or infinite."""

    name: str
    value: float
    iteration: float


class MetricsState(NamedTuple):
    """All that `Metrics` must keep across a resume. Each value is plain, or a `Mean`."""

    current: dict[str, object]
    earlier: dict[str, object]
    ended: Collection[str] | None  # The names in `earlier` that the last epoch's line will have.
    given: dict[str, Given]
    not_finite: Collection[str]

    def without(self, names: Collection[str]) -> MetricsState:
        """Return the state as `Metrics.leave_out_of_epoch` would leave it."""
        if self.ended is not None:
            return self._replace(ended=[name for name in self.ended if name not in names])
        current = {name: value for name, value in self.current.items() if name not in names}
        left_out = {name: value for name, value in self.current.items() if name in names}
        return self._replace(current=current, earlier={**self.earlier, **left_out})

    def after_the_epoch(self) -> MetricsState:
        """Return the state as `Metrics.end_epoch` would leave it."""
        earlier = {**self.earlier, **self.current}
        return self._replace(current={}, earlier=earlier, ended=list(self.current))


class Metrics:
    """Only the job's threads take `lock`, so that a hung device cannot hang the display.

    The display's thread only calls `shown`, `of_epoch` and `sums`, which never touch a device.
    """

    def __init__(
        self, warnings: Warnings, has_epochs: Callable[[], bool], step: Callable[[], float]
    ) -> None:
        self.lock = threading.RLock()
        self.placement = Placement()
        self.not_finite: list[NotFinite] = []  # These were seen in this process.
        self.needs_reading = False  # A value is on a device, or one is newly not finite.
        self.is_lazy = False  # A mean must be read now and then, even if nobody sees it.
        self._uses_a_device = False
        self._warnings, self._has_epochs, self._step = warnings, has_epochs, step
        self._current: dict[str, object] = {}  # These were given in this epoch.
        self._earlier: dict[str, object] = {}
        self._ended: dict[str, object] | None = None  # The last epoch's, until the next step.
        self._names: set[str] = set()
        self._told_of: set[str] = set()
        self._untold: list[NotFinite] = []

    def __bool__(self) -> bool:
        return bool(self._names)

    # Taking values in.

    def admit(self, name: str) -> str | None:
        """Return the name to keep a value under, or None if there is no room for it."""
        if name not in self._names:
            name = self._warnings.bounded(name)
            if not self._warnings.has_room("metric", self._names, name):
                return None
            self._names.add(name)
        return name

    def set(self, name: str, value: Any) -> None:
        """Keep the latest value of an admitted name."""
        try:
            if type(value) is not float:
                value = self._kept_form(name, value)
            if type(value) is float and not math.isfinite(value):
                self._note_not_finite(name, value)
        except Exception as error:
            value = self._unreadable(name, error)
        self._put(name, value)

    @atomic
    def add(self, name: str, value: Any, weight: Any) -> None:
        """Add to the mean of an admitted name. The numbers were checked by `scalars`."""
        on_host = type(value) is float and type(weight) in _PLAIN_NUMBERS
        if on_host and not weight:
            return
        mean = self._epoch_for(name).get(name)
        if not isinstance(mean, Mean):
            mean = self._begin_mean(name)
        if not on_host:
            mean.unread = self.needs_reading = self._uses_a_device = True
            self.is_lazy = self.is_lazy or scalars.is_lazy(value) or scalars.is_lazy(weight)
        elif not math.isfinite(value):
            self._note_not_finite(name, value)
        try:
            mean.add(value, weight)
        except Exception as error:  # The tensors may be on two devices, for example.
            self._put(name, self._unreadable(name, error))

    def go_on_with(self, means: Mapping[str, Mean]) -> None:
        """Put back those of the `running_means` that other values of this epoch have replaced."""
        self._current.update({name: mean for name, mean in means.items() if name in self._current})

    def replace(self, values: Mapping[str, object]) -> None:
        """Show these values and no others, for a source that always gives all that it has."""
        for name in self._names - values.keys():
            self._names.discard(name)
            self._current.pop(name, None)
            self._earlier.pop(name, None)
        self.update(values)

    def update(self, values: Mapping[str, object]) -> None:
        """Set each of these values that there is room for."""
        for name, value in values.items():
            if admitted := self.admit(name):
                self.set(admitted, value)

    # Giving values out.

    def read(self, wanted: Callable[[str], bool]) -> None:
        """Fetch from their devices the values for whose names `wanted` is true."""
        if self._uses_a_device:
            for values in (self._earlier, self._current):
                for name, value in values.copy().items():
                    self._read(name, value, wanted, self._has_epochs())

    def shown(self) -> dict[str, object]:
        """Return the latest value of every metric."""
        return self._plain({**self._earlier, **self._current})

    def of_epoch(self) -> dict[str, object]:
        """Return the values given in the epoch that has just ended, or else in this one."""
        return self._plain(self._next_lines_values.copy())

    def running_means(self) -> dict[str, Mean]:
        """Return the means that are still taking values."""
        return {name: v for name, v in self._current.copy().items() if isinstance(v, Mean)}

    def is_in_epoch(self, name: str) -> bool:
        """Say whether `name` has been given in the current epoch."""
        return name in self._current

    def fingerprint(self) -> str:
        """Return a text that changes if the epoch that has just ended gets another value."""
        ended = self._ended or {}
        return repr({k: v.known_sums(True) if isinstance(v, Mean) else v for k, v in ended.items()})

    def sums(self, *, of_epoch: bool = False) -> MeanSums:
        """Return the sums behind the means of `shown` or `of_epoch`, as they were last read."""
        values = self._next_lines_values.copy() if of_epoch else {**self._earlier, **self._current}
        means = {name: value for name, value in values.items() if isinstance(value, Mean)}
        exact = {name: mean.known_sums(True) for name, mean in means.items()}
        if self._has_epochs():
            return MeanSums(exact, exact)
        return MeanSums({name: mean.known_sums(False) for name, mean in means.items()}, exact)

    def take_not_finite(self) -> list[NotFinite]:
        """Return the entries of `not_finite` that this method has not returned before."""
        untold, self._untold, self.needs_reading = self._untold, [], self._uses_a_device
        return untold

    # Ending means.

    def end_epoch(self) -> None:
        """Begin new means. The ended epoch still takes values until `forget_ended_epoch`."""
        self._earlier.update(self._current)
        self._ended, self._current = self._current, {}
        self.placement.settled.clear()

    def leave_out_of_epoch(self, names: Iterable[str]) -> None:
        """Keep the latest values of these names off the next epoch line."""
        values = self._next_lines_values
        for name in filter(values.__contains__, names):
            self._earlier[name] = values[name]
            del values[name]

    def drop_baselines(self, names: Iterable[str]) -> None:
        """Take values that came before any step out of the first epoch, for good."""
        for name in names:
            self.leave_out_of_epoch([name])
            self.placement.unconfirmed.pop(name, None)

    def forget_ended_epoch(self) -> None:
        """Give the epoch that has ended no more values."""
        self._ended = None

    @locked
    def end_means(self) -> list[str]:
        """End the means of a run without epochs at their exact values, and return their names."""
        means = self.running_means()
        for name, mean in means.items():
            self._read(name, mean, lambda name: True, True)
            mean.finish()
            self._earlier[name] = self._current.pop(name, mean)
        return list(means)

    # Resuming.

    def state(self) -> MetricsState:
        """Return the state. Values on a device must have been read."""
        current, earlier = (
            {name: v.known if isinstance(v, _Deferred) else v for name, v in kept.copy().items()}
            for kept in (self._current, self._earlier)
        )
        names = self._ended
        ended = None if names is None else [name for name in list(names) if name in earlier]
        return MetricsState(
            current, earlier, ended, self.placement.given.copy(), sorted(self._told_of)
        )

    def restore(self, state: MetricsState) -> None:
        """Go on from `state`. Values that were given before stay, unless it has their names."""
        self._earlier = {**self._earlier, **self._current, **state.earlier}
        self._current = state.current
        self._ended = None if state.ended is None else {n: state.earlier[n] for n in state.ended}
        self._names.update(state.current, state.earlier)
        self.placement = Placement()
        self.placement.given.update(state.given)
        self._told_of.update(state.not_finite)

    def forget_means(self) -> None:
        """Drop every mean, as a rank does whose share of them another rank holds."""
        for values in (self._current, self._earlier, self._ended or {}):
            for name, value in values.copy().items():
                if isinstance(value, Mean):
                    del values[name]

    @property
    def _next_lines_values(self) -> dict[str, object]:
        return self._current if (ended := self._ended) is None else ended

    @locked
    def _begin_mean(self, name: str) -> Mean:
        mean = self._epoch_for(name).get(name)  # Another thread may have begun it just now.
        if not isinstance(mean, Mean):
            self._put(name, mean := Mean(self._last_known(name)))
        return mean

    def _epoch_for(self, name: str) -> dict[str, object]:
        ended = self._ended
        return self._current if ended is None or name in self.placement.opening else ended

    def _put(self, name: str, value: object) -> None:
        epoch = self._epoch_for(name)
        epoch[name] = value
        if epoch is not self._current:
            self._earlier[name] = value

    def _kept_form(self, name: str, value: object) -> object:
        if scalars.is_on_a_device(value):
            self.needs_reading = self._uses_a_device = True
            return _Deferred(scalars.private_copy(value), self._last_known(name))
        plain = scalars.plain(value)
        return self._warnings.bounded(plain) if isinstance(plain, str) else plain

    def _read(self, name: str, value: object, wanted: Callable[[str], bool], of_all: bool) -> None:
        try:
            if isinstance(value, Mean) and value.unread and wanted(name):
                value.read(of_all)
            elif isinstance(value, _Deferred) and (raw := value.raw) is not None and wanted(name):
                value.raw = None
                value.known = self._kept_form(name, scalars.plain(raw))
            else:
                return
        except Exception as error:
            value.known = self._unreadable(name, error)  # type: ignore[attr-defined]
            return
        if type(value.known) is float and not math.isfinite(value.known):
            self._note_not_finite(name, value.known)

    def _last_known(self, name: str) -> object:
        return self._plain({name: self._current.get(name, self._earlier.get(name, "?"))})[name]

    def _plain(self, values: dict[str, object]) -> dict[str, object]:
        for name, value in values.items():
            if isinstance(value, Mean):
                values[name] = value.peek(self._has_epochs())
            elif isinstance(value, _Deferred):
                values[name] = value.known
        return values

    def _note_not_finite(self, name: str, value: float) -> None:
        if name not in self._told_of:
            self._told_of.add(name)
            self.not_finite.append(found := NotFinite(name, value, self._step()))
            self._untold.append(found)
            self.needs_reading = True

    def _unreadable(self, name: str, error: Exception) -> str:
        self._warnings.add("value", f"metric {name!r} cannot be shown ({type(error).__name__})")
        return "?"

"""A weighted mean, both of all the values given and of the latest hundred or so."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._util import checks
from .scalars import on_host

_BUCKET_VALUES = 10
_RECENT_BUCKETS = 10

Sums = tuple[float, float]  # The sum of each value times its weight, and the sum of the weights.


class MeanSums(NamedTuple):
    """The sums behind a snapshot's means, by name. The means of several ranks combine by these."""

    shown: dict[str, Sums]  # These are behind the means in `Snapshot.metrics`.
    exact: dict[str, Sums]  # These are behind `Snapshot.means`.


class Mean:
    """Values are summed in buckets of ten, so that the recent mean needs no list of them.

    The sums are Python numbers, or tensors that stay on their device until `read`.
    """

    def __init__(self, known: object) -> None:
        self.known = known  # The mean as it was last read.
        self.unread = False  # Some of the sums may be on a device.
        self._all_as_read = self._recent_as_read = 0.0, 0.0
        self._total: Any = 0.0
        self._weight: Any = 0.0
        self._room = _BUCKET_VALUES
        self._closed: tuple[Any, Any] = 0.0, 0.0  # All the full buckets together.
        self._recent: deque[tuple[Any, Any]] = deque(maxlen=_RECENT_BUCKETS)

    def add(self, value: Any, weight: Any) -> None:
        self._total = self._total + value * weight  # A tensor would do += in place.
        self._weight = self._weight + weight
        self._room -= 1
        if self._room <= 0:
            total, weight = bucket = self._total, self._weight
            self._closed = self._closed[0] + total, self._closed[1] + weight
            self._total, self._weight, self._room = 0.0, 0.0, _BUCKET_VALUES
            self._recent.append(bucket)

    def peek(self, of_all: bool) -> object:
        """Return the mean as far as it is known without touching a device."""
        total, weight = self.known_sums(of_all)
        return total / weight if weight and not self.unread else self.known

    def known_sums(self, of_all: bool) -> Sums:
        """Return the sums, or if they are on a device, those that were last read."""
        total, weight = (None, None) if self.unread else self._sums(of_all)
        if type(total) is type(weight) is float:
            return total, weight
        return self._all_as_read if of_all else self._recent_as_read

    def read(self, of_all: bool) -> None:
        """Fetch the sums from their device, and bring `known` up to date."""
        if of_all:  # No recent mean is wanted, so the open bucket need not be read by itself.
            self._closed, self._total, self._weight = self._sums(True), 0.0, 0.0
        # The sums go on in the host's 64 bits, so that a long run's mean stays exact.
        self._closed = _fetched(self._closed)
        self._total, self._weight = _fetched((self._total, self._weight))
        self._all_as_read = _fetched(self._sums(True))
        total, weight = self._recent_as_read = _fetched(self._sums(of_all))
        if weight:
            self.known = total / weight

    def finish(self) -> None:
        """Make the recent mean that of all the values. No more will be added."""
        sums = self.known_sums(True)
        self._closed, self._total, self._weight = sums, 0.0, 0.0
        self._recent, self.unread = deque([sums]), False

    def save(self, elsewhere: Sums = (0.0, 0.0)) -> dict[str, Any]:
        """Save the sums as text, since JSON has no NaN. `elsewhere` has those of other ranks."""
        closed = self._closed[0] + elsewhere[0], self._closed[1] + elsewhere[1]
        buckets = [closed, (self._total, self._weight), *self._recent.copy()]
        sums = [[repr(float(on_host(part))) for part in bucket] for bucket in buckets]
        return {"sums": sums, "room": max(0, self._room)}

    @classmethod
    def load(cls, saved: Any) -> Mean:
        mean, sums = cls("?"), checks.limited("sums", saved["sums"], 2 + _RECENT_BUCKETS)
        buckets = [(checks.float_text("sums", t), checks.float_text("sums", w)) for t, w in sums]
        mean._closed, (mean._total, mean._weight), *recent = buckets
        mean._recent.extend(recent)
        mean._room = checks.whole("room", saved.get("room", _BUCKET_VALUES))
        return mean

    def _sums(self, of_all: bool) -> tuple[Any, Any]:
        total, weight = self._total, self._weight
        for more, its_weight in [self._closed] if of_all else self._recent.copy():
            total, weight = total + more, weight + its_weight
        return total, weight


def means_of(sums: Mapping[str, Sums]) -> dict[str, float]:
    """Divide each total by its weight. A metric with no weight has no mean."""
    return {name: total / weight for name, (total, weight) in sums.items() if weight}


def added(parts: Iterable[Mapping[str, Sums]]) -> dict[str, Sums]:
    """Add up the sums of several ranks, name by name."""
    whole: dict[str, Sums] = {}
    for part in parts:
        for name, (total, weight) in part.items():
            before = whole.get(name, (0.0, 0.0))
            whole[name] = before[0] + total, before[1] + weight
    return whole


def _fetched(sums: tuple[Any, Any]) -> Sums:
    return on_host(sums[0]), on_host(sums[1])

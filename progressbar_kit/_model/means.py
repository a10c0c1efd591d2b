"""A weighted mean, over an epoch and over the latest values."""

from __future__ import annotations

from collections import deque
from typing import Any

from .. import _checks as checks
from .scalars import on_host

_BUCKET_VALUES = 10
_RECENT_BUCKETS = 10


class Mean:
    """Sums are Python numbers, or tensors that stay on their device until `read`."""

    __slots__ = ("_closed", "_recent", "_room", "_total", "_weight", "known", "unread")

    def __init__(self, known: object) -> None:
        self.known = known  # the mean as last read
        self.unread = False  # is some of it on a device?
        self._total: Any = 0.0
        self._weight: Any = 0.0
        self._room = _BUCKET_VALUES
        self._closed: tuple[Any, Any] = 0.0, 0.0  # all full buckets together
        self._recent: deque[tuple[Any, Any]] = deque(maxlen=_RECENT_BUCKETS)

    def add(self, value: Any, weight: Any) -> None:
        self._total = self._total + value * weight  # not +=, which a tensor would do in place
        self._weight = self._weight + weight
        self._room -= 1
        if self._room <= 0:
            total, weight = bucket = self._total, self._weight
            self._closed = self._closed[0] + total, self._closed[1] + weight
            self._total, self._weight, self._room = 0.0, 0.0, _BUCKET_VALUES
            self._recent.append(bucket)

    def peek(self, by_epoch: bool) -> object:
        """The mean, as far as it is known without touching a device."""
        total, weight = self._sums(by_epoch) if not self.unread else (None, None)
        if type(total) is float and type(weight) is float and weight:
            return total / weight
        return self.known

    def read(self, by_epoch: bool) -> object:
        total, weight = map(on_host, self._sums(by_epoch))
        if by_epoch:  # go on in the host's 64 bits
            self._closed, self._total, self._weight = (total, weight), 0.0, 0.0
        if weight:
            self.known = total / weight
        return self.known

    def save(self) -> list[list[str]]:
        """As text, since JSON has no NaN."""
        buckets = [self._closed, (self._total, self._weight), *self._recent.copy()]
        return [[repr(float(on_host(part))) for part in bucket] for bucket in buckets]

    def load(self, saved: Any) -> Mean:
        buckets = [(float(checks.string("means", t)), float(w)) for t, w in saved]
        self._closed, (self._total, self._weight), *recent = buckets
        self._recent.extend(recent)
        return self

    def _sums(self, by_epoch: bool) -> tuple[Any, Any]:
        total, weight = self._total, self._weight
        for more, its_weight in [self._closed] if by_epoch else self._recent.copy():
            total, weight = total + more, weight + its_weight
        return total, weight

"""The latest reported values. Tensors wait unconverted, since converting one stalls a GPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .formatting import MAX_NAMES, MAX_TEXT


class _Deferred:
    """A value not yet converted, with the last converted one to show meanwhile."""

    __slots__ = ("raw", "shown")

    def __init__(self, raw: object, shown: object) -> None:
        self.raw, self.shown = raw, shown


class Metrics:
    """Only `shown` and `ask` are for the display's thread, which never touches a tensor."""

    def __init__(self, notify: Callable[[str, str], None]) -> None:
        self.latest: dict[str, object] = {}
        self.wanted = False  # is anyone going to show them?
        self._notify = notify
        self._converted: set[str] = set()  # since the display last asked
        self._fetched = False

    def set(self, name: str, value: Any) -> None:
        name = self.bounded(name)
        if name not in self.latest and len(self.latest) >= MAX_NAMES:
            self._notify("metrics", f"only the first {MAX_NAMES} metric names are shown")
        elif value is None or type(value) in (str, int, float, bool):
            self.latest[name] = self._plain(name, value)
        else:
            previous = self.latest.get(name, "?")
            shown = previous.shown if isinstance(previous, _Deferred) else previous
            try:  # detached, so that no autograd graph stays alive
                raw = value.detach() if hasattr(value, "detach") else value
            except Exception as error:
                raw = self._unreadable(name, error)
            self.latest[name] = _Deferred(raw, shown)
            if self.wanted and name not in self._converted:
                self._convert(name)

    def ask(self) -> None:
        """Allow each name one more conversion, for the frame that is coming."""
        self._converted, self._fetched = set(), False

    def claim_fetch(self) -> bool:
        """The same allowance, for a caller to whom fetching the values is the dear part."""
        fetched, self._fetched = self._fetched, True
        return self.wanted and not fetched

    def convert(self, *, only_if_asked: bool = False) -> None:
        for name in list(self.latest):
            if not only_if_asked or (self.wanted and name not in self._converted):
                self._convert(name)

    def shown(self) -> dict[str, object]:
        return {
            name: value.shown if isinstance(value, _Deferred) else value
            for name, value in self.latest.copy().items()
        }

    def bounded(self, text: str) -> str:
        if len(text) <= MAX_TEXT:
            return text
        self._notify("text", f"texts are cut to {MAX_TEXT} characters")
        return text[:MAX_TEXT]

    def _convert(self, name: str) -> None:
        value = self.latest[name]
        if isinstance(value, _Deferred) and (raw := value.raw) is not None:
            self._converted.add(name)
            value.shown, value.raw = self._plain(name, raw), None

    def _plain(self, name: str, value: Any) -> object:
        try:
            if hasattr(value, "item"):
                value = value.item()
            if value is None or (isinstance(value, int) and abs(value) < 1e18):
                return value
            return float(value) if hasattr(value, "__float__") else self.bounded(str(value))
        except Exception as error:
            return self._unreadable(name, error)

    def _unreadable(self, name: str, error: Exception) -> str:
        self._notify("value", f"metric {name!r} cannot be shown ({type(error).__name__})")
        return "?"

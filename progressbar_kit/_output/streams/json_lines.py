"""One strict JSON object a line, for programs to read."""

from __future__ import annotations

import json
import math

from ..._events import Event, Kind
from ..._layout import Layout
from .base import Stream

_FIELDS = ("label", "iteration", "epoch", "fraction", "elapsed", "speed", "eta")
_MAPPINGS = ("metrics", "tallies", "stages")


class JsonStream(Stream):
    """Words the events, and leaves the writing to another stream."""

    is_strict = True

    def __init__(self, lines: Stream) -> None:
        self._lines = lines
        self.key, self.place = (JsonStream, lines.key), lines.place

    def open(self) -> None:
        self._lines.open()

    def lines(self, event: Event, layout: Layout) -> list[str]:
        record: dict[str, object] = {"event": event.kind.value, "time": event.time}
        for field in _FIELDS:
            record[field] = _strict(getattr(event.snapshot, field))
        for field in _MAPPINGS:
            record[field] = {k: _strict(v) for k, v in getattr(event.snapshot, field).items()}
        if event.outcome:
            record.update(outcome=event.outcome.value, reason=event.text)
        elif event.kind is Kind.NOTICE:
            record.update(text=event.text)
        best = event.snapshot.best
        record.update(best=best and best._asdict(), ranks=event.snapshot.ranks)
        return [json.dumps(record, allow_nan=False)]

    def write(self, lines: list[str], block: list[str], *, closing: bool) -> None:
        self._lines.write(lines, block, closing=closing)


def _strict(value: object) -> object:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

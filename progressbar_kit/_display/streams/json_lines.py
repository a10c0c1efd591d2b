"""One strict JSON object a line, for programs to read."""

from __future__ import annotations

import json
import math

from ..._core.events import Event, Kind

_FIELDS = ("label", "iteration", "epoch", "fraction", "elapsed", "speed", "eta")
_MAPPINGS = ("metrics", "tallies", "stages")


def line(event: Event) -> str:
    return json.dumps(as_dict(event), allow_nan=False)


def as_dict(event: Event) -> dict[str, object]:
    """Return the keys and values of an event's line. Programs read them, so new ones go last."""
    keys: dict[str, object] = {"event": event.kind.value, "time": event.time}
    for field in _FIELDS:
        keys[field] = strict(getattr(event.snapshot, field))
    for field in _MAPPINGS:
        keys[field] = {k: strict(v) for k, v in getattr(event.snapshot, field).items()}
    if event.outcome:
        keys.update(outcome=event.outcome.value, reason=event.text)
    elif event.kind is Kind.NOTICE:
        keys.update(text=event.text)
    best = event.snapshot.best
    keys.update(best=best and best._asdict(), ranks=event.snapshot.ranks)
    keys["means"] = {name: strict(mean) for name, mean in event.snapshot.means.items()}
    return keys


def strict(value: object) -> object:
    """Turn a number that is not finite into a string, since JSON has no such numbers."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

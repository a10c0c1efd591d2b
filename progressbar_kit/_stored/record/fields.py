"""A `Snapshot` as the keys of a JSON object, in both directions.

Nothing that is read is trusted. A value of the wrong type or size is taken to be unknown.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any

from ..._display.streams.json_lines import strict
from ..._util.checks import LARGEST
from ..._util.formatting import MAX_NAMES, MAX_TEXT
from ...snapshot import Best, LoggedBest, Snapshot
from ...triggers import Length


def number(value: Any, most: float = LARGEST) -> float | None:
    return value if type(value) in (float, int) and 0 <= value <= most else None


def text(value: object) -> str | None:
    return value[:MAX_TEXT] if isinstance(value, str) else None


def named(values: object, read: Callable[[object], Any]) -> dict[str, Any]:
    items = islice(values.items(), MAX_NAMES) if isinstance(values, dict) else ()
    return {name[:MAX_TEXT]: read(value) for name, value in items}


def names(values: object) -> tuple[str, ...]:
    return tuple(filter(None, map(text, values[:MAX_NAMES]))) if isinstance(values, list) else ()


def metric(value: object) -> object:
    if isinstance(value, str):
        return float(value) if value in ("nan", "inf", "-inf") else text(value)
    is_plain = isinstance(value, float) or (isinstance(value, int) and abs(value) <= LARGEST)
    return value if is_plain or value is None else "?"


def _means(values: object) -> dict[str, float]:
    return {name: mean for name, mean in named(values, metric).items() if isinstance(mean, float)}


def _amount(value: object) -> float:
    return number(value) or 0


def _whole(value: object) -> int | None:
    return None if (found := number(value)) is None else int(found)


# These fields have a key of their own name, which the function reads.
_FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("iteration", "elapsed", "idle"), _amount),
    **dict.fromkeys(("epoch_detail", "epoch_length", "speed", "step_speed", "eta"), number),
    **dict.fromkeys(("fraction", "epoch_fraction", "deadline_fraction"), partial(number, most=1)),
    **dict.fromkeys(("label", "unit", "stall", "slow_rank", "ranks"), text),
    **dict.fromkeys(("show_stages", "scaled", "paused", "skipping"), lambda value: value is True),
    **dict.fromkeys(("stages", "tallies"), partial(named, read=_amount)),
    "epoch": _whole,
    "metrics": partial(named, read=metric),
    "tally_rates": partial(named, read=number),
    "means": _means,
    "own_metrics": names,
}


def to_keys(snapshot: Snapshot) -> dict[str, object]:
    """Return all the fields of a snapshot, in forms that strict JSON can hold."""
    keys = {name: _written(getattr(snapshot, name)) for name in _FIELDS}
    best = snapshot.best
    keys.update(length=snapshot.training_length, best=best and best._asdict())
    return {**keys, "best_is_logged": isinstance(best, LoggedBest)}


def to_snapshot(keys: Mapping[str, Any]) -> Snapshot:
    """Undo `to_keys`. A field that is missing or unknown gets its default."""
    found = {name: read(keys.get(name)) for name, read in _FIELDS.items()}
    found["training_length"] = _length(keys.get("length"))
    found["best"] = _best(keys.get("best"), keys.get("best_is_logged") is True)
    return Snapshot(**{name: value for name, value in found.items() if value is not None})


def _written(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: strict(each) for name, each in value.items()}
    return strict(value)


def _length(value: Any) -> Length | None:
    match value:
        case [amount, "iteration" | "epoch" | "second" as unit] if number(amount) is not None:
            return amount, unit
    return None


def _best(value: Any, is_logged: bool) -> Best | None:
    match value:
        case {"name": str(name), "value": given} if isinstance(best := metric(given), int | float):
            when = _whole(value.get("epoch")), _amount(value.get("iteration"))
            return (LoggedBest if is_logged else Best)(name[:MAX_TEXT], best, *when)
    return None

"""Lengths and intervals: an amount, and the unit that it is in."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real
from typing import cast

from ._util import checks

Length = tuple[float, str]

# Each unit is so many of one of the three that a bar works in.
_UNITS: dict[str, Length] = {
    "iteration": (1, "iteration"),
    "step": (1, "iteration"),
    "epoch": (1, "epoch"),
    "second": (1, "second"),
    "minute": (60, "second"),
    "hour": (3600, "second"),
}


class IntervalTrigger:
    """A length or an interval, such as ``IntervalTrigger(10, "epoch")``.

    Wherever a bar takes one of these, the tuple ``(10, "epoch")`` does as well.

    Args:
        period: The amount, which may be fractional.
        unit: "iteration" (or "step"), "epoch", "second", "minute" or "hour", in the singular or the
            plural. Minutes and hours are kept as seconds.
    """

    def __init__(self, period: float, unit: str) -> None:
        self.period, self.unit = _in_our_units(checks.number("period", period), "unit", unit)

    def get_training_length(self) -> Length:
        """Return ``(period, unit)``."""
        return self.period, self.unit

    def __repr__(self) -> str:
        return f"IntervalTrigger({self.period!r}, {self.unit!r})"


def parse_length(name: str, value: object, *, interval: bool = False) -> Length | None:
    """Read any of the ways to give a length, as the argument called `name`.

    A length may be 0 or infinite, or -1 if it is unknown. An interval may not.
    """
    if hasattr(value, "get_training_length"):
        value = value.get_training_length()
    if value is None or (isinstance(value, Real) and value == -1 and not interval):
        return None  # `urlretrieve` gives its hook a size of -1 if the server sends none.
    if _is_pair(value):
        amount, unit = cast(Length, value)
        return _in_our_units(_amount(name, amount, interval), f"the unit of {name}", unit)
    try:
        return _amount(name, value, interval), "iteration"
    except TypeError:
        takes = "a number of iterations, (n, unit), an object with get_training_length(), or None"
        is_data = isinstance(value, Iterable) and not (interval or isinstance(value, str))
        advice = "; to loop over items, use track(items)" if is_data else ""
        raise TypeError(checks.wrong(name, takes, value) + advice) from None


def _is_pair(value: object) -> bool:
    """A list of two items is data to loop over, unless it has the form of ``(n, unit)``."""
    if isinstance(value, list) and len(value) == 2:
        return isinstance(value[1], str) and not isinstance(value[0], str)
    return isinstance(value, tuple) and len(value) == 2


def _amount(name: str, value: object, interval: bool) -> float:
    if not interval and isinstance(value, Real) and value == math.inf:
        return math.inf
    return checks.number(name, value, positive=interval)


def _in_our_units(amount: float, name: str, unit: object) -> Length:
    if isinstance(unit, str) and (known := _UNITS.get(unit.lower().removesuffix("s"))):
        return amount * known[0], known[1]
    takes = "'iteration', 'epoch', 'second', 'minute' or 'hour'"
    raise ValueError(checks.wrong(name, takes, unit))

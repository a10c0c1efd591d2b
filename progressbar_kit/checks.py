"""Checks of arguments. Each error names the argument and says what it takes."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real

# Far above any real count, and low enough that arithmetic on counts cannot overflow a float.
LARGEST = 1e100


def wrong(name: str, takes: str, value: object) -> str:
    huge = isinstance(value, int) and abs(value) > LARGEST  # repr() refuses the longest ints
    return f"{name} must be {takes}, not {'a huge integer' if huge else repr(value)[:80]}"


def number(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a plain int or float, which is finite and not negative."""
    takes = "a finite number " + ("above 0" if positive else "of 0 or more")
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(wrong(name, takes, value))
    plain = int(value) if isinstance(value, (int, Integral)) else float(value)
    if not 0 <= plain <= LARGEST or (positive and plain == 0):
        raise ValueError(wrong(name, takes, value))
    return plain


def whole(name: str, value: object, *, positive: bool = False) -> int:
    checked = number(name, value, positive=positive)
    if checked != math.floor(checked):
        raise ValueError(wrong(name, "a whole number", value))
    return int(checked)


def string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(wrong(name, "a string", value))
    return value


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(wrong(name, "one of " + ", ".join(map(repr, choices)), value))
    return value


def function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(wrong(name, "callable", value))


def has_method(name: str, value: object, method: str, takes: str) -> None:
    if isinstance(value, type) or not callable(getattr(value, method, None)):
        raise TypeError(wrong(name, takes, value))


def rows(name: str, value: object, width: int) -> list[tuple[float, ...]]:
    """Check a saved list of rows of `width` numbers."""
    if not isinstance(value, (list, tuple)) or any(
        not isinstance(row, (list, tuple)) or len(row) != width for row in value
    ):
        raise ValueError(wrong(name, f"a list of rows of {width} numbers", value))
    return [tuple(number(name, cell) for cell in row) for row in value]

"""Checks of arguments. Each error names the argument and says what it takes."""

from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Callable, Collection, Mapping, Sized
from datetime import datetime, timedelta
from numbers import Integral, Real
from time import time
from typing import Any, TypeVar

AnySized = TypeVar("AnySized", bound=Sized)

# This is far above any real count, and low enough that sums of counts cannot overflow a float.
LARGEST = 1e100


# Unlike repr(), this is quick and safe on a value that is very long or deeply nested.
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


def wrong(name: str, takes: str, value: object) -> str:
    """Return the message for an argument `name` that `takes` something other than `value`."""
    try:
        shown = _BRIEF.repr(value)[:80]
    except ValueError:  # Python refuses to print the longest ints.
        shown = "a huge integer"
    return f"{name} must be {takes}, not {shown}"


def number(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a plain int or float, which is finite and not negative."""
    if type(value) is int and positive <= value <= LARGEST:  # This is the usual case.
        return value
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


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(wrong(name, "True or False", value))
    return value


def path(name: str, value: object) -> str:
    """Return the path in absolute form, since the job may change its directory."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(wrong(name, "a path", value))
    if not (text := os.fsdecode(value)) or "\0" in text:
        raise ValueError(wrong(name, "a path", value))
    return os.path.abspath(os.path.expanduser(text))


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(wrong(name, "one of " + ", ".join(map(repr, choices)), value))
    return value


def function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(wrong(name, "callable", value))


def deadline(value: Any) -> Callable[[], float] | None:
    """Return a function to call when the bar starts, which gives the seconds to the deadline."""
    if value is None:
        end = os.environ.get("SLURM_JOB_END_TIME", "").strip()
        return (lambda: float(end) - time()) if end.isdecimal() else None
    if isinstance(value, datetime):
        moment = value.timestamp()
        return lambda: moment - time()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    try:
        seconds = number("deadline", value)
    except TypeError:
        takes = "seconds, a timedelta, a datetime or None"
        raise TypeError(wrong("deadline", takes, value)) from None
    return lambda: seconds


def clock(name: str, value: Any) -> None:
    """Check a function that tells the time, by asking it once."""
    takes = "a function of no arguments that returns seconds, such as time.monotonic"
    try:
        reading = value()
    except TypeError:
        raise TypeError(wrong(name, takes, value)) from None
    except Exception:  # It may need something that the job sets up before the bar starts.
        return
    if not hasattr(reading, "__float__"):
        raise TypeError(f"{name} must be {takes}; this one returns {type(reading).__name__}")


def has_method(name: str, value: object, method: str, takes: str) -> None:
    if isinstance(value, type) or not callable(getattr(value, method, None)):
        raise TypeError(wrong(name, takes, value))


def iterable(name: str, value: object) -> None:
    """Check an iterable without calling iter(), which would start a DataLoader's workers."""
    kind = type(value)
    if not any(getattr(kind, way, None) for way in ("__iter__", "__aiter__", "__getitem__")):
        raise TypeError(wrong(name, "an iterable or an async iterable", value))


def named(values: object, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the values given in a mapping, followed by those given as keywords."""
    if values is None:
        return keywords
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        advice = "; to write a line of text, use print()" if isinstance(values, str) else ""
        raise TypeError(wrong("values", "a mapping from names to values", values) + advice)
    return {**values, **keywords}


def size_of(iterable: Any) -> int | None:
    try:
        return len(iterable)
    except Exception:  # It has no length, or the length is too large for Python or broken.
        return None


def rows(name: str, value: object, width: int) -> list[tuple[float, ...]]:
    """Check a saved list of rows of `width` numbers."""
    if not isinstance(value, (list, tuple)) or any(
        not isinstance(row, (list, tuple)) or len(row) != width for row in value
    ):
        raise ValueError(wrong(name, f"a list of rows of {width} numbers", value))
    return [tuple(number(name, cell) for cell in row) for row in value]


def limited(name: str, value: AnySized, most: int) -> AnySized:
    """Check the size of something saved, before any time is spent on its contents."""
    if len(value) > most:
        raise ValueError(f"{name} must have a length of at most {most}, not {len(value)}")
    return value


def float_text(name: str, value: object) -> float:
    """Read a float that was saved as text, so that it may be NaN or infinite."""
    return float(string(name, value))

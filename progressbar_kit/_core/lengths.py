"""Finds how many items an iterable will give, without taking or copying any of them."""

from __future__ import annotations

from itertools import count, cycle, repeat
from operator import length_hint
from typing import Any

from .._util.checks import size_of


def find_length(iterable: Any) -> int | None:
    """Return the number of items to come, or None if there is any doubt."""
    if (size := size_of(iterable)) is not None:
        return size
    sources = _sources_of(iterable)
    # In `zip(it, it)` each item uses up two of the source's.
    if len({id(source) for source in sources}) < len(sources):
        return None
    hints = [_hint(source) for source in sources if not _is_endless(source)]
    return min(hints, default=0) or None


def _sources_of(iterable: Any) -> list[Any]:
    """Return the iterators beneath `enumerate`, `zip` and `map`, which end with the shortest."""
    sources, waiting = [], [iterable]
    while waiting:
        kind = type(each := waiting.pop())
        if kind in (enumerate, zip, map):
            arguments = each.__reduce__()[1]  # These are what pickle would make it anew from.
            waiting += arguments[:1] if kind is enumerate else arguments[kind is map :]
        else:
            sources.append(each)
    return sources


def _is_endless(source: Any) -> bool:
    kind = type(source)
    return kind in (count, cycle) or (kind is repeat and length_hint(source, -1) < 0)


def _hint(source: Any) -> int:
    """Return 0 if the length is not known."""
    try:
        return length_hint(source)
    except Exception:  # It is too long for Python, or its hint is broken.
        return 0

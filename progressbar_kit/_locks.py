"""Locks, taken in ways that neither an interrupt nor a fork can leave them held.

On Python 3.12 and 3.13, an interrupt at the end of a `while`, or of a loop that ends in an `if`,
skips the `with` around it. So such loops stand in functions of their own; a test holds that.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

_IMPORT_TIMEOUT = 5.0
_importing = threading.RLock()


def within(lock: threading.RLock, seconds: float, action: Callable[[bool], Result]) -> Result:
    """Call `action` with whether the lock could be had in time."""
    # An interrupt may come just as acquire() returns, so that is inside the `try`, and nothing
    # written in Python runs before release().
    try:
        return action(lock.acquire(timeout=seconds))
    finally:
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:  # we never had it
            pass


def importing() -> threading.RLock:
    """Hold this around a late import. A pool may fork at any moment from a thread of its own,
    and the child would wait for ever for the rest of that import."""
    return _importing


def _allow_imports() -> None:
    with suppress(RuntimeError):
        _importing.release()


def _forget_imports() -> None:
    global _importing
    _importing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _importing.acquire(timeout=_IMPORT_TIMEOUT),
        after_in_parent=_allow_imports,
        after_in_child=_forget_imports,
    )

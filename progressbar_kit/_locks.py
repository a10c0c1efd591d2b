"""Taking a lock with a time limit, in a way that an interrupt cannot leave it held."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threading import RLock

Result = TypeVar("Result")


def within(lock: RLock, seconds: float, action: Callable[[bool], Result]) -> Result:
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

"""Taking a lock so that neither Ctrl-C nor a fork can leave it held.

Never write ``with lock:`` in this package. On Python 3.14 a KeyboardInterrupt can arrive after
the lock is acquired and before the ``with`` block protects it. On 3.12 and 3.13 it can skip the
block's exit at the end of a loop. The functions here are safe on every version.

A thread that needs several locks takes them in this order:

1. `Run.lock`, which keeps the job's threads from running a bar's callbacks at the same time.
2. The worker's `busy` lock, held while the display's thread writes, so that a fork can wait.
3. `Display.lock`, which guards the list of open bars and the worker's queue of writes.
4. A `Channel`'s lock, which lets the job and its bars take turns on one terminal or file.
5. `Meter.lock`, which guards all that one bar has measured.
6. The locks of a bar's metrics, tallies and stages, which keep threads from losing values.
7. The locks of `shared_memory.py`, which guard the memory that is shared with other processes.

Three kinds of lock stand apart from that order:

- The import lock below is held only for the length of an import.
- Each `record` file has a worker of its own. Its `busy` lock comes before `Display.lock`, and
  nothing else is taken while `RecordFile.lock` is held.
- A `remember` file has a worker too, whose `busy` lock comes before `Display.lock` and
  `Meter.lock`. The job never takes it.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast
from weakref import ref

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

_IMPORT_TIMEOUT = 5.0
_import_lock = threading.RLock()

# Windows has no fork, and so no such function.
register_at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **handlers: None)


def call_locked(lock: threading.RLock, action: Callable[..., Result], *args: object) -> Result:
    """Call ``action(*args)`` while holding `lock`."""
    # An interrupt may come just as acquire() returns, so that call is inside the `try`. Nothing
    # written in Python, such as `suppress`, may run before release().
    try:
        lock.acquire()
        return action(*args)
    finally:
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:  # The wait for the lock was interrupted.
            pass


def within(lock: threading.RLock, seconds: float, action: Callable[[bool], Result]) -> Result:
    """Wait at most `seconds` for `lock`, then call `action` with whether the lock is held."""
    try:
        return action(lock.acquire(timeout=seconds))
    finally:
        try:  # noqa: SIM105
            lock.release()
        except RuntimeError:  # We never had the lock.
            pass


def locked(method: Method) -> Method:
    """Make a method hold ``self.lock`` while it runs."""

    @wraps(method)
    def call(self: Any, *args: object, **keywords: object) -> Any:
        lock = self.lock  # This repeats `call_locked`, since a short bar comes here 30 times.
        try:
            lock.acquire()
            return method(self, *args, **keywords)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass

    return cast(Method, call)


def call_importing(action: Callable[..., Result], *args: object) -> Result:
    """Call ``action(*args)``, which imports modules, while holding off any fork.

    A pool may fork at any moment from a thread of its own, and the child would wait for ever
    for the rest of the import.
    """
    return call_locked(_import_lock, action, *args)


def import_late(name: str) -> ModuleType:
    """Import a module after start-up, while holding off any fork."""
    return call_importing(importlib.import_module, name)


def wait_for_import() -> bool:
    """Return whether another thread was in `call_importing`, after waiting for it to finish."""
    was_free = within(_import_lock, 0, bool)
    return not was_free and within(_import_lock, _IMPORT_TIMEOUT, bool)


def _allow_imports() -> None:
    with suppress(RuntimeError):
        _import_lock.release()


def _renew_import_lock() -> None:
    global _import_lock
    _import_lock = threading.RLock()


register_at_fork(
    before=lambda: _import_lock.acquire(timeout=_IMPORT_TIMEOUT),
    after_in_parent=_allow_imports,
    after_in_child=_renew_import_lock,
)


def current_task_or_thread() -> Any:
    """Return a weak reference to the asyncio task that is running, or else to the thread.

    A task that has failed holds its frames, and so its bars, for as long as it is kept.
    """
    asyncio = sys.modules.get("asyncio")
    try:
        return ref((asyncio and asyncio.current_task()) or threading.current_thread())
    except (AttributeError, RuntimeError):  # asyncio is still being imported, or no loop runs.
        return ref(threading.current_thread())

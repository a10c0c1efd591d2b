"""The IPython shell that we run in, if any. Never imports IPython."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakMethod


def current_shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def watch_cell(on_error: Callable[[BaseException], None]) -> Callable[[], None]:
    """Call a method if the running cell fails. Returns a function that cancels this.

    The shell outlives an error and keeps its frames, so a bar left open would tick for ever.
    """
    shell = current_shell()
    if shell is None or threading.current_thread() is not threading.main_thread():
        return lambda: None
    method = WeakMethod(on_error)

    def after_cell(result: Any) -> None:
        cancel()
        if (error := getattr(result, "error_in_exec", None)) and (call := method()):
            call(error)

    def cancel() -> None:
        with suppress(ValueError):
            shell.events.unregister("post_run_cell", after_cell)

    shell.events.register("post_run_cell", after_cell)
    return cancel

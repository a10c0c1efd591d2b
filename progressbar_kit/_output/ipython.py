"""The IPython shell that we run in, if any. Never imports IPython."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def current_shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", type(None))()


def watch_cell(on_error: Callable[[BaseException], None]) -> Callable[[], None]:
    """Call `on_error` if the running cell fails. Returns a function that cancels this.

    The shell outlives an error and keeps its frames, so a bar left open would tick for ever.
    """
    shell = current_shell()
    if shell is None or threading.current_thread() is not threading.main_thread():
        return lambda: None

    def after_cell(result: Any) -> None:
        cancel()
        if error := getattr(result, "error_in_exec", None):
            on_error(error)

    def cancel() -> None:
        with suppress(ValueError):
            shell.events.unregister("post_run_cell", after_cell)

    shell.events.register("post_run_cell", after_cell)
    return cancel

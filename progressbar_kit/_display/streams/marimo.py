"""Shows bars in a marimo notebook, as one item of the cell's output."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from contextvars import copy_context
from typing import Any
from weakref import WeakValueDictionary

from .cell import CellStream
from .html import to_html

_IMPORTED_BY = os.getpid()

_streams: WeakValueDictionary[int, _MarimoStream] = WeakValueDictionary()


class _MarimoStream(CellStream):
    """marimo's functions find the cell through their thread, so we lend ours the job's context."""

    def __init__(self, context: Any) -> None:
        super().__init__()
        self._context, self._execution = context, context.execution_context
        self._item: object = None
        self._variables = copy_context()  # The page ignores output that lacks the ids in these.

    def _send(self, lines: list[str], closing: list[str]) -> None:
        # Once the cell has ended, an update would replace its result or its error.
        if self._context.execution_context is self._execution:
            marimo = sys.modules["marimo"]
            with self._context.install():
                # Before marimo 0.20, the items are a plain list, or None while there are none.
                with suppress(ValueError):
                    (self._execution.output or []).remove(self._item)
                self._item = marimo.Html(to_html(lines))
                self._variables.run(marimo.output.append, self._item)


def cell_stream() -> CellStream | None:
    """Return a stream to the marimo cell that this thread is running, if there is one."""
    # marimo has no public way to the context. If a later version moves it, we write plain lines.
    with suppress(Exception):
        if sys.modules["marimo"].running_in_notebook() and os.getpid() == _IMPORTED_BY:
            context = sys.modules["marimo._runtime.context"].get_context()
            if hasattr(execution := context.execution_context, "output"):
                return _streams.setdefault(id(execution), _MarimoStream(context))
    return None

"""Shows bars in Jupyter: one output of the cell, as text and as HTML, updated in place."""

from __future__ import annotations

import sys
from contextlib import suppress
from contextvars import copy_context
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from ..._util.locks import import_late
from .cell import CellStream
from .html import to_html

_SECONDS_TO_AWAIT_A_PLOT = 1.0

_streams: WeakValueDictionary[int, _JupyterStream] = WeakValueDictionary()


class _JupyterStream(CellStream):
    def __init__(self, shell: Any) -> None:
        super().__init__()
        self._context = copy_context()  # The job's context ties the output to the job's cell.
        request = getattr(shell, "parent_header", {})
        self.request_id = request.get("header", {}).get("msg_id")
        # A console ignores updates. It takes input, as a tool that runs a saved notebook does not,
        # and it says nothing of the cell, as a notebook does.
        takes_input = request.get("content", {}).get("allow_stdin")
        self._is_console = takes_input and not request.get("metadata")
        self._display = import_late("IPython.display").display
        self._handle: Any = None
        self._was_cleared = False

    def note_clearing(self, wait: bool) -> None:
        """The job has called ``clear_output(wait)``, which removes our output too."""
        if not self._was_cleared:
            # With `wait`, the old plot stays until the next output. That should be the new plot.
            self._next_update = monotonic() + _SECONDS_TO_AWAIT_A_PLOT if wait else 0.0
            self._was_cleared, self._shown = True, []

    def note_display(self) -> None:
        """The job has displayed something of its own."""
        if self._was_cleared:
            self._next_update = 0.0

    def _send(self, lines: list[str], closing: list[str]) -> None:
        if self._handle is None or self._was_cleared:
            self._was_cleared, first = False, _forms(lines)
            self._handle = self._context.run(self._display, first, raw=True, display_id=True)
            return
        self._handle.update(_forms(lines), raw=True)
        if closing and self._is_console:
            # A console sees these lines. A notebook that was taken for one does not see them twice.
            echo = self._display(_forms(closing), raw=True, display_id=True)
            echo.update({"text/plain": ""}, raw=True)


def cell_stream(shell: Any) -> CellStream:
    """Return the stream to the cell that `shell` is running."""
    # ipykernel keeps hooks for each thread, so only the job's thread could remove this one,
    # and a bar may close in any thread. It stays, and does nothing while no bar is open.
    if hasattr(publisher := shell.display_pub, "register_hook"):
        publisher.unregister_hook(_watch_messages)
        publisher.register_hook(_watch_messages)
    # A bar left open by an earlier cell must not take in this cell's bars.
    return _streams.setdefault(shell.execution_count, _JupyterStream(shell))


def _watch_messages(message: dict[str, Any]) -> dict[str, Any]:
    """Tell our outputs what the job does to their cell. The kernel then sends `message` on."""
    with suppress(Exception):
        kind, request_id = message["msg_type"], message["parent_header"].get("msg_id")
        for stream in list(_streams.values()):
            if stream.request_id != request_id:
                continue
            if kind == "clear_output" and not _is_captured_by_a_widget(request_id):
                stream.note_clearing(bool(message["content"]["wait"]))
            elif kind == "display_data":
                stream.note_display()
    return message


def _is_captured_by_a_widget(request_id: str) -> bool:
    """Inside ``with ipywidgets.Output():``, clearing empties that widget and spares the cell."""
    widgets = getattr(sys.modules.get("ipywidgets.widgets.widget"), "_instances", {})
    return any(getattr(widget, "msg_id", None) == request_id for widget in list(widgets.values()))


def _forms(lines: list[str]) -> dict[str, str]:
    return {"text/plain": "\n".join(lines), "text/html": to_html(lines)}

"""Chooses how a bar is shown, from its mode, the rank, and what `out` turns out to be."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from typing import Any

from .._processes.rows import Shown
from .._util import checks
from . import environment
from .display import DISPLAY
from .sharing import files
from .streams import marimo, notebook
from .streams.base import Stream
from .streams.plain import LoggerStream, PlainStream
from .streams.terminal import TerminalStream

_MODES = ("auto", "live", "plain", "json", "off")
_MODE_VARIABLE = "PROGRESSBAR_KIT_MODE"


def resolve_mode(mode: object) -> str:
    """Check `mode`, and let the environment decide if it is "auto"."""
    checked = checks.choice("mode", mode, _MODES)
    if checked == "auto" and (wanted := os.environ.get(_MODE_VARIABLE, "").strip()):
        return checks.choice(_MODE_VARIABLE, wanted.lower(), _MODES)
    return checked


def check_out(out: object) -> None:
    takes = "a text stream, a logging.Logger or None"
    if out is None or _is_logger(out):
        return
    if isinstance(out, (io.RawIOBase, io.BufferedIOBase)):
        raise TypeError(checks.wrong("out", takes, out))
    checks.has_method("out", out, "write", takes)
    if _is_read_only(out):
        raise ValueError(checks.wrong("out", "a stream that is open for writing", out))


def choose(out: Any, mode: str, rank: int) -> Stream | None:
    """Return the stream for a bar that starts now, or None if it is to show nothing."""
    out = sys.stdout if out is None else out
    if out is None or mode == "off" or (mode == "auto" and rank):
        return None
    parent, is_worker = DISPLAY.parent, environment.is_worker()
    may_join = (is_worker or parent.pid) and files.destination(out) in parent.places
    if joins_parent := bool(may_join and mode == resolve_mode("auto")):
        parent.look_for()
        mode = "json" if parent.shown == Shown.JSON and out is sys.stdout else mode
    stream = _stream_for(out, mode, joins_parent or (is_worker and mode == "auto"))
    stream.joins_parent = joins_parent
    return stream


def _stream_for(out: Any, mode: str, only_lines: bool) -> Stream:
    is_json = mode == "json" or (mode == "auto" and DISPLAY.has_json(out))
    if _is_logger(out):
        return LoggerStream(out, is_json=is_json)
    if is_json or mode == "plain":
        return PlainStream(out, is_json=is_json)
    if shell := _notebook_shell(out):
        return notebook.cell_stream(shell)
    if "marimo" in sys.modules and _is_standard(out) and (stream := marimo.cell_stream()):
        return stream
    terminal = environment.terminal_of(out)
    if only_lines:
        return PlainStream(out, is_parents=terminal.can_redraw)
    if terminal.can_redraw or mode == "live":
        return TerminalStream(out, terminal)
    return PlainStream(out)


def _is_read_only(out: Any) -> bool:
    # `writable` alone would not do: a subclass of TextIOBase that only adds `write` denies it.
    with suppress(Exception):
        return bool(out.readable() and not out.writable())
    return False


def _is_logger(out: object) -> bool:
    logging = sys.modules.get("logging")  # Another thread may be in the middle of importing it.
    return isinstance(out, (getattr(logging, "Logger", ()), getattr(logging, "LoggerAdapter", ())))


def _notebook_shell(out: object) -> Any:
    shell = environment.current_shell()
    if not getattr(shell, "kernel", None):
        return None
    # A forked worker cannot reach the cell.
    own_process = getattr(out, "_master_pid", os.getpid()) == os.getpid()
    return shell if _is_standard(out) and own_process and not files.is_bare_file(out) else None


def _is_standard(out: object) -> bool:
    """Say whether `out` is stdout or stderr, and the user is not capturing that."""
    return (out is sys.stdout or out is sys.stderr) and not isinstance(out, io.StringIO)

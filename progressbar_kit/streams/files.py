"""Writing to the user's text streams without leaving a trace in their buffers or locks."""

from __future__ import annotations

import io
import os
import select
from collections.abc import Hashable
from typing import Any


def descriptor(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except Exception:
        return None


def is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except Exception:
        return False


def destination(stream: Any) -> Hashable:
    """Equal for streams that end in the same place, as stdout and stderr often do."""
    try:
        status = os.fstat(stream.fileno())
    except Exception:
        return id(stream)
    return status.st_dev, status.st_ino or id(stream)


def is_bare_file(stream: Any) -> bool:
    """Does text go straight to the descriptor, with no wrapper, patch or compression between?"""
    try:
        raw = getattr(stream.buffer, "raw", stream.buffer)
    except Exception:
        return False
    unpatched = type(stream) is io.TextIOWrapper and "write" not in vars(stream)
    return unpatched and type(raw) is io.FileIO


def write_beside(stream: Any, text: str) -> None:
    """Write to a bare file through a stream of our own.

    Text that failed to leave the user's buffer would fail again in their next flush, or at
    exit, where Python makes it status 120. And a thread stuck there would hold their lock.
    """
    with open(stream.fileno(), "w", 1 << 16, stream.encoding, "replace", closefd=False) as ours:
        ours.write(text)


def wait_until_writable(stream: Any) -> None:
    """Sit out a stalled reader or Ctrl-S here, where no lock is held."""
    number = descriptor(stream)
    if number is not None and hasattr(select, "poll"):
        poll = select.poll()
        poll.register(number, select.POLLOUT)
        poll.poll()

"""Finds out where the user's text streams lead, and writes there without using their buffers."""

from __future__ import annotations

import errno
import io
import os
import select
import sys
from collections.abc import Hashable
from typing import Any

_ENABLE_ESCAPE_CODES = 0x0005  # These are Windows's flags for processed output and VT codes.


def descriptor(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except Exception:
        return None


def terminal_descriptor(stream: Any) -> int | None:
    """Return the stream's descriptor if that is a terminal's. An IDE's `isatty()` may lie."""
    number = descriptor(stream)
    return number if number is not None and os.isatty(number) else None


def obeys_escape_codes(terminal: int) -> bool:
    """Turn escape codes on in a Windows console, and return whether the terminal obeys them."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        kernel, mode = ctypes.WinDLL("kernel32"), ctypes.c_ulong()
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(terminal))
        return bool(
            kernel.GetConsoleMode(handle, ctypes.byref(mode))
            and kernel.SetConsoleMode(handle, mode.value | _ENABLE_ESCAPE_CODES)
        )
    return True


def is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except Exception:
        return False


def destination(stream: Any) -> Hashable:
    """Return a value that is equal for streams that end in the same terminal or file."""
    try:
        status = os.fstat(stream.fileno())
    except Exception:
        return id(stream)
    if sys.platform == "win32" and is_terminal(stream):
        return "console"  # A process has only one console, which has no inode.
    return status.st_dev, status.st_ino or id(stream)


def is_bare_file(stream: Any) -> bool:
    """Return whether text goes straight to a descriptor, with no wrapper, patch or compression."""
    try:
        raw = getattr(stream.buffer, "raw", stream.buffer)
    except Exception:
        return False
    unpatched = type(stream) is io.TextIOWrapper and "write" not in vars(stream)
    return unpatched and type(raw).__name__ in ("FileIO", "_WindowsConsoleIO")


def write_unbuffered(stream: Any, text: str) -> None:
    """Write to the stream's descriptor, past its buffer.

    Text that failed to leave the user's buffer would fail again in their next flush, or at
    exit, where Python makes it status 120. And a thread stuck there would hold their lock.
    """
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with open(stream.fileno(), "w", 8192, encoding, "replace", closefd=False) as ours:
        ours.write(text)


def raise_if_full(stream: Any) -> None:
    """Raise if the device refuses even an empty write, so that the job's buffer is left alone."""
    if (number := descriptor(stream)) is not None:
        try:
            os.write(number, b"")
        except OSError as error:
            if error.errno == errno.ENOSPC:  # Otherwise a proxy may have made the descriptor up.
                raise


def wait_until_writable(stream: Any) -> None:
    """Wait out a stalled reader or Ctrl-S. Call it before taking a lock that the job needs."""
    number = descriptor(stream)
    if number is not None and hasattr(select, "poll"):
        poll = select.poll()
        poll.register(number, select.POLLOUT)
        poll.poll()

"""Writing to the user's text streams without leaving a trace in their buffers or locks."""

from __future__ import annotations

import io
import os
import select
import sys
from collections.abc import Hashable
from typing import Any

_ENABLE_ESCAPE_CODES = 0x0005  # Windows: processed output, and virtual terminal processing


def descriptor(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except Exception:
        return None


def terminal_descriptor(stream: Any) -> int | None:
    """Not by `isatty()`: IDE consoles claim to be terminals."""
    number = descriptor(stream)
    return number if number is not None and os.isatty(number) else None


def obeys_escape_codes(terminal: int) -> bool:
    """A Windows console does only once it is told to, whatever TERM or WT_SESSION say."""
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
    """Equal for streams that end in the same place, as stdout and stderr often do."""
    try:
        status = os.fstat(stream.fileno())
    except Exception:
        return id(stream)
    if sys.platform == "win32" and is_terminal(stream):
        return "console"  # a process has one, and it has no inode
    return status.st_dev, status.st_ino or id(stream)


def is_bare_file(stream: Any) -> bool:
    """Does text go straight to the descriptor, with no wrapper, patch or compression between?"""
    try:
        raw = getattr(stream.buffer, "raw", stream.buffer)
    except Exception:
        return False
    unpatched = type(stream) is io.TextIOWrapper and "write" not in vars(stream)
    return unpatched and type(raw).__name__ in ("FileIO", "_WindowsConsoleIO")


def write_beside(stream: Any, text: str) -> None:
    """Write to a bare file through a stream of our own.

    Text that failed to leave the user's buffer would fail again in their next flush, or at
    exit, where Python makes it status 120. And a thread stuck there would hold their lock.
    """
    with open(stream.fileno(), "w", 8192, stream.encoding, "replace", closefd=False) as ours:
        ours.write(text)


def wait_until_writable(stream: Any) -> None:
    """Sit out a stalled reader or Ctrl-S here, where no lock is held."""
    number = descriptor(stream)
    if number is not None and hasattr(select, "poll"):
        poll = select.poll()
        poll.register(number, select.POLLOUT)
        poll.poll()

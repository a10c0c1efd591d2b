"""Finds out where the user's text streams lead, and writes there without using their buffers."""

from __future__ import annotations

import errno
import io
import os
import select
import stat
import sys
from collections.abc import Hashable
from typing import Any

if sys.platform != "win32":
    import resource

_ENABLE_ESCAPE_CODES = 0x0005  # These are Windows's flags for processed output and VT codes.


def descriptor(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except Exception:
        return None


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


def is_in_foreground(terminal: int) -> bool:
    """Return False for a job in the background, and once the descriptor is redirected."""
    try:
        return sys.platform == "win32" or os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:  # It is not our controlling terminal, or no longer a terminal at all.
        return os.isatty(terminal)


def destination(stream: Any) -> Hashable:
    """Return a value that is equal for streams that end in the same terminal or file."""
    try:
        status = os.fstat(stream.fileno())
    except Exception:
        return id(stream)
    if sys.platform == "win32" and os.isatty(stream.fileno()):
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
    if sys.platform == "win32" or encoding.lower() != "utf-8":  # Plain bytes would not do.
        with open(stream.fileno(), "w", 8192, encoding, "replace", closefd=False) as ours:
            ours.write(text)
    else:
        data = text.encode(errors="replace")
        while data:
            data = data[os.write(stream.fileno(), data) :]


def raise_if_unwritable(stream: Any) -> None:
    """Raise the error that a write is sure to meet, so that the job's buffer can be left alone.

    A flush that fails changes what the buffer holds, and so when and how the job itself fails.
    """
    number = descriptor(stream)
    if sys.platform == "win32" or number is None or os.isatty(number):
        return
    code = 0
    try:
        status = os.fstat(number)
        if stat.S_ISREG(status.st_mode):
            disk, limit = os.fstatvfs(number), resource.getrlimit(resource.RLIMIT_FSIZE)[0]
            if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
                code = errno.ENOSPC
            elif 0 <= limit <= status.st_size:
                code = errno.EFBIG
        elif stat.S_ISCHR(status.st_mode):
            os.write(number, b"")  # A full device refuses even this.
        elif stat.S_ISFIFO(status.st_mode) and _poll(number, 0) & select.POLLERR:
            code = errno.EPIPE
    except OSError as error:  # Any other error may only mean that a proxy made the number up.
        code = errno.ENOSPC if error.errno == errno.ENOSPC else 0
    if code:
        raise OSError(code, os.strerror(code))


def wait_until_writable(stream: Any) -> None:
    """Wait out a stalled reader or Ctrl-S. Call it before taking a lock that the job needs."""
    if (number := descriptor(stream)) is not None:
        _poll(number, None)


def _poll(number: int, milliseconds: int | None) -> int:
    """Wait until the descriptor is writable or has failed, and return poll's flags."""
    if not hasattr(select, "poll"):  # Windows has none, and some libraries remove it.
        return 0
    poll = select.poll()
    poll.register(number, select.POLLOUT)
    return sum(flags for _, flags in poll.poll(milliseconds))

"""Writing to a terminal from the job's thread, which must never wait for it. Linux only."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial

# What is still to be written, by a thread that may wait. None: nothing was written.
Rest = list[Callable[[], None]] | None

_PTY_MASTER = 0x502  # the device number of /dev/ptmx, which opens a new pty each time


def write(terminal: int, data: bytes) -> Rest:
    """It is opened afresh, since the job's own descriptor must stay a blocking one."""
    if sys.platform != "linux":
        return None
    opened: list[int] = []
    try:
        if os.fstat(terminal).st_rdev == _PTY_MASTER:
            return None
        flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY
        # All in C, so that no interrupt comes between opening it and keeping it.
        opened.extend(map(os.open, [f"/proc/self/fd/{terminal}"], [flags]))
        rest = data[os.write(opened[0], data) :]
    except OSError:  # it is full, or not ours to open, as after `su`
        return None
    finally:
        if opened:
            os.close(opened[0])
    return [partial(_write_all, terminal, rest)] if rest else []


def _write_all(terminal: int, data: bytes) -> None:
    with open(terminal, "wb", closefd=False) as ours:
        ours.write(data)

"""What the exit of the process, and a fork, do to the runs that are open."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import ExitStack
from time import monotonic
from typing import TYPE_CHECKING

from .._output.display import CLOSING_TIMEOUT, DISPLAY

if TYPE_CHECKING:
    from .run import Run

running: dict[Run, None] = {}  # in order of starting


@atexit.register
def _close_all() -> None:
    # At a prompt, the last exception may be long past.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    until = monotonic() + CLOSING_TIMEOUT
    with ExitStack() as closing:  # inner bars first, and all of them whatever a callback raises
        closing.callback(DISPLAY.shut_down)
        for run in list(running):
            closing.callback(run.close_at_exit, error, until)


def _disown_all() -> None:
    while running:
        running.popitem()[0].disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)

"""Lets workers' rows show while the parent has no bar of its own, as under `install()`."""

from __future__ import annotations

import sys
from collections.abc import Callable

from .._core.run import run_of
from .._display import choice, environment
from .._display.panel import DisplayOptions
from .._outputs import Outputs, panel_of
from ..bar import ProgressBar
from ..renderer import SmoothRenderer


def expect_workers() -> Callable[[], None]:
    """Open a bar on stderr that is never seen or recorded. Return a function that closes it."""
    bar = ProgressBar(disable=True)
    if not environment.is_worker():
        (run := run_of(bar)).start()
        run.outside_loop = True  # Later bars are not nested in it.
        run.meter.pause(bar, is_skipping=False)  # It is never stalled.
        options = DisplayOptions(SmoothRenderer(), None, False, 0)
        Outputs(sys.stderr, choice.resolve_mode("auto"), options, [], None).open(run)
        if panel := panel_of(run):
            panel.is_hidden = run.is_unused = True
    return bar.close

"""A progress bar for training loops: how far it is, when it ends, and where the time goes."""

# ruff: noqa: E402
import os
import sys

# `python -m progressbar_kit run` is typed in a job's folder, whose files must not stand in for
# standard modules. Python has found this package by now, and needs that folder no more.
if (
    sys.argv[:1] == ["-m"]
    and sys.orig_argv[-len(sys.argv)] == __name__
    and sys.path[0] == os.getcwd()
):
    del sys.path[0]
del os, sys

from .bar import ProgressBar
from .files import track_file
from .renderer import Renderer, SmoothRenderer
from .snapshot import Snapshot
from .tracking import track
from .triggers import IntervalTrigger

__version__ = "0.5.0"

__all__ = [
    "IntervalTrigger",
    "ProgressBar",
    "Renderer",
    "SmoothRenderer",
    "Snapshot",
    "track",
    "track_file",
]

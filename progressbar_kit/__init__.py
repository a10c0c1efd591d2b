"""A progress bar for training loops: how far it is, when it ends, and where the time goes."""

from .bar import ProgressBar
from .files import track_file
from .renderer import Renderer, SmoothRenderer
from .snapshot import Snapshot
from .tracking import track
from .triggers import IntervalTrigger

__version__ = "0.4.0"

__all__ = [
    "IntervalTrigger",
    "ProgressBar",
    "Renderer",
    "SmoothRenderer",
    "Snapshot",
    "track",
    "track_file",
]

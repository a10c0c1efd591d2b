"""A progress bar for training loops: how far it is, when it ends, and where the time goes."""

from .bar import ProgressBar
from .renderer import Renderer, SmoothRenderer
from .snapshot import Snapshot
from .tracking import track
from .triggers import IntervalTrigger

__all__ = ["IntervalTrigger", "ProgressBar", "Renderer", "SmoothRenderer", "Snapshot", "track"]

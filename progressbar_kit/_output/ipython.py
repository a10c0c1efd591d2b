"""The former home of `watch_cell`."""

from .environment import watch_cell as watch_cell

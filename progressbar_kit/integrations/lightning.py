"""For the ``lightning`` package: ``Trainer(callbacks=[ProgressBar()])``."""

from __future__ import annotations

from ._common import needs_extra
from ._lightning import LightningBar

with needs_extra("lightning"):
    from lightning.pytorch import callbacks

__all__ = ["ProgressBar"]


class ProgressBar(LightningBar, callbacks.ProgressBar):  # type: ignore[misc]
    """Replaces Lightning's bar. Takes `watch_ranks`, and the options of the plain bar."""

"""Our bar in place of Lightning's own, for programs that import ``lightning``."""

from __future__ import annotations

from ._follower import needs_extra
from ._lightning import LightningBar

with needs_extra("lightning"):
    from lightning.pytorch import callbacks

__all__ = ["ProgressBar"]


class ProgressBar(LightningBar, callbacks.ProgressBar):  # type: ignore[misc]
    """A callback that replaces Lightning's bar, and shows what you log with ``prog_bar=True``.

    Example::

        trainer = Trainer(max_epochs=10, callbacks=[ProgressBar(minimize="val_loss")])
    """

"""Our bar in place of Lightning's own, for programs that import ``pytorch_lightning``."""

from __future__ import annotations

from ._follower import needs_extra
from ._lightning import LightningBar

with needs_extra("pytorch-lightning"):
    from pytorch_lightning import callbacks

__all__ = ["ProgressBar"]


class ProgressBar(LightningBar, callbacks.ProgressBar):  # type: ignore[misc]
    """A callback that replaces Lightning's bar, and shows what you log with ``prog_bar=True``.

    Example::

        trainer = Trainer(max_epochs=10, callbacks=[ProgressBar(minimize="val_loss")])
    """

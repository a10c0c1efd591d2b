"""`watch_ranks` and `sync_ranks`, which `torch.py` exports. They import no torch themselves."""

from __future__ import annotations

import sys
from typing import Any
from weakref import WeakKeyDictionary

from .._core.run import run_of
from .._processes.rank_figures import RankFigures
from .._processes.rank_watcher import Watcher
from .._util import checks
from ..bar import ProgressBar
from ..snapshot import Snapshot

# A run lets go of these when it closes, but `sync_ranks` works after that too.
_combined: WeakKeyDictionary[ProgressBar, RankFigures] = WeakKeyDictionary()


def watch_ranks(bar: ProgressBar, *, combine: bool = True) -> None:
    """Have rank 0's bar show the whole job's figures, and name a rank that is slow, hung or NaN.

    Call it on every rank, in the loop's thread, after ``init_process_group``. It watches until the
    bar closes. It uses no collective, so the loop never waits for it. Outside a distributed job
    it does nothing. A rank counts as slow if it is busy while the others wait in a collective for
    about a third of the time.

    Example::

        with ProgressBar((10, "epoch")) as bar:
            watch_ranks(bar)

    Args:
        bar: This rank's bar.
        combine: Whether rank 0 shows the means of `average` and the totals of `tally` over all
            ranks, and says "4 ranks". The values of `report` are always rank 0's. Rank 0 holds a
            line back for up to two seconds for the other ranks' parts, and a `log` line needs them
            at the same iteration. Pass False if the job reduces its own figures.
    """
    _check_bar(bar)
    checks.flag("combine", combine)
    if (distributed := _distributed()) and not run_of(bar).is_closed:
        watcher = Watcher(run_of(bar), distributed, combine)
        watcher.start()
        if combine:
            _combined[bar] = watcher.figures


def sync_ranks(bar: ProgressBar) -> Snapshot:
    """Return a `Snapshot` whose means, tallies and best value cover all ranks exactly.

    Every rank must call this at the same point, as it would a collective, and all get the same
    answer. The best value includes the epoch at hand. The bar needs `watch_ranks`. Outside a
    distributed job this returns ``bar.snapshot()``.

    Example::

        if sync_ranks(bar).means["val_loss"] < 0.1:
            bar.stop("good enough")
    """
    _check_bar(bar)
    if _distributed() is None:
        return bar.snapshot()
    if bar not in _combined:
        raise ValueError("sync_ranks(bar) needs watch_ranks(bar, combine=True) before it")
    return _combined[bar].sync()[0]


def _check_bar(bar: object) -> None:
    if not isinstance(bar, ProgressBar):
        raise TypeError(checks.wrong("bar", "a progressbar_kit.ProgressBar", bar))


def _distributed() -> Any:
    """Return `torch.distributed` if this is one of several ranks, and otherwise None."""
    distributed: Any = sys.modules.get("torch.distributed")
    in_group = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if in_group and distributed.get_world_size() > 1 else None

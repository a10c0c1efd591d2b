"""`track`, which gives each loop over an iterable a bar of its own."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable
from functools import partial

from ._core.wrapper import Item, Tracked, wrap
from ._options import TrackOptions, Unpack, reusable
from ._util import checks
from .bar import ProgressBar

__all__ = ["track"]


def track(
    iterable: Iterable[Item] | AsyncIterable[Item],
    label: str | None = None,
    **options: Unpack[TrackOptions],
) -> Tracked[Item, ProgressBar]:
    """Show a progress bar while a loop runs over `iterable`.

    The bar opens when the loop begins, and closes when the loop ends, breaks or raises. An item
    is counted once the loop's body is through with it.

    Example::

        for name in track(["a.png", "b.png"], "resize"):
            print(name)

        batches = track(range(100), "train")
        for step in batches:
            batches.report(loss=1 / (step + 1))

    Args:
        iterable: Any iterable or async iterable.
        label: Text to show before the bar.
        options: These are the keywords below.
        total: The number of items, or a length such as ``(3, "epoch")``. By default it is the
            iterable's length, which is also found through `enumerate`, `zip`, `map` and
            `reversed`. With no length, the bar shows a count and a speed but no ETA.
        epoch_length, unit, initial: What is counted.
        out, mode, disable, leave, delay, update_interval: Where and when the bar is shown.
        renderer, bar_length: What the bar looks like.
        minimize, maximize: The metric whose best value is kept.
        deadline, remember, record, callbacks, clock: For long jobs.

    ``help(ProgressBar)`` explains each option after `total`.

    Returns:
        An iterable with the same items, length and attributes. It also has `report`, `average`,
        `tally`, `log`, `snapshot`, `label`, `total`, `close` and `bar`, which refer to the bar of
        the latest loop, and it works as a context manager.
    """
    checks.iterable("iterable", iterable)
    new_bar = partial(ProgressBar, label=label, **reusable(options))
    # The first bar is made now, so that wrong options raise at once.
    return wrap(iterable, new_bar(), new_bar, False)

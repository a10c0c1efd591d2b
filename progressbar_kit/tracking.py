"""`track`, which gives each loop over an iterable a bar of its own."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable
from functools import partial
from time import monotonic
from typing import NoReturn

from ._core.wrapper import Item, Tracked, wrap
from ._look.layout import AnyRenderer
from ._util import checks
from ._util.options import AnyLength, Clock, Deadline, Mode, Out, Path
from .bar import ProgressBar, options_given
from .callbacks import Callback

__all__ = ["track"]


def track(
    iterable: Iterable[Item] | AsyncIterable[Item],
    label: str | None = None,
    *,
    total: AnyLength = None,
    epoch_length: float | None = None,
    update_interval: AnyLength = None,
    bar_length: int = 50,
    out: Out = None,
    mode: Mode = "auto",
    unit: str = "iter",
    initial: float = 0,
    leave: bool | None = None,
    delay: float = 0,
    deadline: Deadline = None,
    remember: Path = None,
    record: Path = None,
    minimize: str | None = None,
    maximize: str | None = None,
    callbacks: Iterable[Callback] = (),
    renderer: AnyRenderer | None = None,
    clock: Clock = monotonic,
    disable: bool = False,
    **unknown: NoReturn,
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
        `label`, `total`, `close` and `bar`, and it works as a context manager.
    """
    checks.iterable("iterable", iterable)
    new_bar = partial(ProgressBar, **options_given(locals()))
    # The first bar is made now, so that wrong options raise at once.
    return wrap(iterable, new_bar(), new_bar, False)

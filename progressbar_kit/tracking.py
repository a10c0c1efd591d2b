"""`track`: a bar for the length of one loop."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _checks as checks
from ._layout import default_renderer
from ._run.wrapper import Item, Tracked, wrap
from .bar import ProgressBar
from .triggers import parse_length

if TYPE_CHECKING:
    from .bar import AnyLength

__all__ = ["track"]


def track(
    iterable: Iterable[Item] | AsyncIterable[Item],
    label: str | None = None,
    *,
    total: AnyLength = None,
    **options: Any,
) -> Tracked[Item, ProgressBar]:
    """Wrap an iterable in a bar, which closes when the loop ends, breaks or raises.

    `total` is the training length, by default ``len(iterable)``. `options` are `ProgressBar`'s.
    """
    checks.iterable("iterable", iterable)
    length = parse_length("total", total)
    has_epochs = (length and length[1] == "epoch") or options.get("epoch_length") is not None
    if options.get("renderer") is None and not has_epochs:
        options["renderer"] = default_renderer(options.get("bar_length", 50), one_line=True)
    if isinstance(options.get("callbacks"), Iterator):  # each loop's bar needs them
        options["callbacks"] = list(options["callbacks"])
    new_bar = partial(ProgressBar, length, label=label, **options)
    return wrap(iterable, new_bar(), new_bar, False)  # the first now, to check the options at once

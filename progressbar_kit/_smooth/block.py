"""Chooses a form for the bars of a block: the rows of `training`, or those of `columns`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ..snapshot import Snapshot
from . import rows, training
from .columns import aligned
from .fields import Bar, Options

_ROWS_OF_TRAINING = 4
_MOST_BARS_BESIDE_TRAINING = 1
_NEVER_CUT = ("label", "count", "speed", "eta", "alert")


def lines(options: Options, snapshot: Snapshot, width: int) -> list[str]:
    """Lay one bar out in `width` columns, and in as many lines as it likes."""
    return together([Bar(options, snapshot)], width, sys.maxsize, sys.maxsize)


def together(bars: Sequence[Bar], width: int, most: int, wanted: int) -> list[str]:
    """Lay bars out in at most `most` lines. Metrics are hidden to keep to `wanted` lines."""
    first, *rest = bars
    inner = rest.pop(0) if rest and _is_training(first) and _stands_in(rest[0], first) else None
    if len(rest) > _MOST_BARS_BESIDE_TRAINING or not any(map(_is_training, bars)):
        return aligned(bars, width, min(most, wanted))
    most = min(most, max(wanted, _ROWS_OF_TRAINING * (1 + len(rest))))
    drawn = _alone(first, inner, width, most - len(rest))
    return drawn + _alone(rest[0], None, width, most - len(drawn)) if rest else drawn


def _is_training(bar: Bar) -> bool:
    return bar.snapshot.epoch is not None and not bar.is_nested


def _stands_in(bar: Bar, outer: Bar) -> bool:
    """Say whether `bar` takes the row of the outer bar's epoch, as a validation loop does."""
    is_a_loop = bar.is_nested and not bar.is_worker and bar.snapshot.epoch is None
    return is_a_loop and training.has_bars(outer)


def _alone(bar: Bar, inner: Bar | None, width: int, most: int) -> list[str]:
    if _is_training(bar) and most > 1:
        laid_out = training.lay_out(bar, inner, width)
        # Only the metrics and the stages may be cut off. Otherwise the form in columns says more.
        at_the_cut = {each.name for row in laid_out[most - 1 :] for each in row.fields}
        if len(laid_out) <= most or at_the_cut.isdisjoint(_NEVER_CUT):
            return [rows.to_line(row, width) for row in rows.cut(laid_out, most, width)]
    return aligned([bar, inner] if inner else [bar], width, most)

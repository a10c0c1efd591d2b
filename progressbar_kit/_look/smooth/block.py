"""Chooses a form for the bars of a block: the rows of `training`, or those of `columns`."""

from __future__ import annotations

from collections.abc import Sequence

from ..styled import clip_line, join
from . import rows, training
from .columns import aligned
from .fields import Bar
from .rows import Row

_ROWS_OF_TRAINING = 4


def together(bars: Sequence[Bar], width: int, most: int, wanted: int) -> list[str]:
    """Lay bars out in at most `most` lines. Metrics are hidden to keep to `wanted` lines."""
    for bar in bars:
        bar.room.note_label(bar.label)
    laid_out = _rows(bars, width, most, min(most, wanted))
    return [clip_line(join(rows.to_pieces(row)), width) for row in laid_out]


def _rows(bars: Sequence[Bar], width: int, most: int, wanted: int) -> list[Row]:
    """The first bar has the form for training if it has epochs, and at most one other is open."""
    first, *rest = bars
    has_epochs = first.snapshot.epoch is not None and not first.is_nested
    inner = None
    if rest and rest[0].is_nested and not rest[0].is_worker and rest[0].snapshot.epoch is None:
        inner = rest.pop(0)
    chosen = first.options.fields or ()  # Only columns can keep to any order that is asked for.
    if has_epochs and "bar" in chosen and not inner and len(bars) < most:
        bars = [first, training.this_epoch(first), *rest]
    if chosen or not has_epochs or len(rest) > 1 or most < _ROWS_OF_TRAINING + len(rest):
        return aligned(bars, width, wanted)
    height = max(wanted - len(rest), _ROWS_OF_TRAINING)
    drawn = rows.cut(training.lay_out(first, inner, width), height, width)
    return drawn + _rows(rest, width, most - len(drawn), wanted - len(drawn)) if rest else drawn

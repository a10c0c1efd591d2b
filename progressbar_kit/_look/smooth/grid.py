"""Decides which metrics get a column of the table, and how wide each column is.

Where the columns do not fit, the gaps narrow first. Then each validation metric is folded under
its twin, in a line of its own. A metric that still does not fit gets no column.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ..._util.formatting import MAX_NAMES, clean, text_width

GAP = 2  # This is the narrowest gap. A value may grow into one of its columns.
TRAIN = "train"

_SEPARATORS = "-_/.: "
_SPLITS = "train|training|val|valid|validation|eval|dev|test"
_SPLIT_IN_A_NAME = f"(?i)(?<![^{_SEPARATORS}])({_SPLITS})(?:[{_SEPARATORS}]|$)"


class Place(NamedTuple):
    split: str  # This names the line, as "val" does. It is "" in a table that is not folded.
    column: str


class Grid(NamedTuple):
    """The metrics' columns under one header. Each width includes the gap before the column."""

    places: dict[str, Place]
    widths: dict[str, int]
    split_width: int = 0  # A folded table has a column that says "train" or "val".


@lru_cache(MAX_NAMES)
def folded_place(name: str) -> Place:
    """Part a name such as ``val_loss`` or ``loss/val`` into its data split and the rest."""
    if found := re.search(_SPLIT_IN_A_NAME, name):
        rest = (name[: found.start()] + name[found.end() :]).strip(_SEPARATORS)
        if rest:
            return Place(found[1].lower().replace("training", TRAIN), rest)
    return Place(TRAIN, name)


def plan(widest: Mapping[str, int], room: int) -> Grid:
    """Lay out `room` columns for metrics whose values are as wide as `widest` says."""
    flat = _fill({name: Place("", name) for name in widest}, widest, room, 0)
    # Of "loss" and "train_loss", only the one that the header spells out can have the place.
    owners = {folded_place(name): name for name in sorted(widest, key=len, reverse=True)}
    places = {name: folded_place(name) for name in widest if name in owners.values()}
    split_width = GAP + max((len(place.split) for place in places.values()), default=0)
    folded = _fill(places, widest, room - split_width, split_width)
    has_two_lines = len({place.split for place in folded.places.values()}) > 1
    return folded if has_two_lines and len(folded.places) > len(flat.places) else flat


def _fill(places: dict[str, Place], widest: Mapping[str, int], room: int, split_width: int) -> Grid:
    needed: dict[str, int] = {}
    for name, (_, column) in places.items():
        needed[column] = max(needed.get(column, text_width(clean(column))), widest[name])
    widths = {}
    for column, width in needed.items():
        if GAP + width <= room:
            widths[column] = GAP + width
            room -= GAP + width
    # The narrowest columns get a wider gap first, since their values have the least room to grow.
    for column in sorted(widths, key=widths.__getitem__)[: max(0, room)]:
        widths[column] += 1
    kept = {name: place for name, place in places.items() if place.column in widths}
    return Grid(kept, widths, split_width)

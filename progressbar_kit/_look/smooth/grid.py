"""Decides which metrics get a column of the table, and how wide each column is.

Where the columns do not fit, each validation metric is folded under its twin, in a line of its
own. A metric that still does not fit gets no column.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ..._util.formatting import MAX_NAMES, clean, text_width

GAP = 2
SPLIT = " "  # This is the title of the column of a folded table that says "train" or "val".
TRAIN = "train"

_ROOM_FOR_A_FLOAT = len("9.87e-04")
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
    flat = _fill({name: Place("", name) for name in widest}, widest, room, {})
    # Of "loss" and "train_loss", only the one that the header spells out can have the place.
    owners = {folded_place(name): name for name in sorted(widest, key=len, reverse=True)}
    places = {name: folded_place(name) for name in widest if name in owners.values()}
    longest = max((len(place.split) for place in places.values()), default=0)
    folded = _fill(places, widest, room, {SPLIT: longest})
    has_two_lines = len({place.split for place in folded.places.values()}) > 1
    return folded if has_two_lines and len(folded.places) > len(flat.places) else flat


def _fill(
    places: dict[str, Place], widest: Mapping[str, int], room: int, needed: dict[str, int]
) -> Grid:
    """Give the columns in `needed`, and then those of `places`, the width that they need."""
    for name, (_, column) in places.items():
        needed[column] = max(needed.get(column, text_width(clean(column))), widest[name])
    widths = {}
    for column, width in needed.items():
        if GAP + width <= room:
            widths[column] = GAP + width
            room -= GAP + width
    # Spare room lets the values grow without a new header.
    for column in {place.column: None for place in places.values() if place.column in widths}:
        extra = max(0, min(room, GAP + _ROOM_FOR_A_FLOAT - widths[column]))
        widths[column] += extra
        room -= extra
    return Grid({name: place for name, place in places.items() if place.column in widths}, widths)

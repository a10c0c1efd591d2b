"""Finds the data split in the name of a metric."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from .._formatting import MAX_NAMES

TRAIN = "train"

_SEPARATORS = "-_/.: "
_SPLITS = "train|training|val|valid|validation|eval|dev|test"
_SPLIT_IN_A_NAME = f"(?i)(?<![^{_SEPARATORS}])({_SPLITS})(?:[{_SEPARATORS}]|$)"


class Place(NamedTuple):
    split: str  # This names the line, as "val" does. It is "" in a table that is not folded.
    column: str


@lru_cache(MAX_NAMES)
def folded_place(name: str) -> Place:
    """Part a name such as ``val_loss`` or ``loss/val`` into its data split and the rest."""
    if found := re.search(_SPLIT_IN_A_NAME, name):
        rest = (name[: found.start()] + name[found.end() :]).strip(_SEPARATORS)
        if rest:
            return Place(found[1].lower().replace("training", TRAIN), rest)
    return Place(TRAIN, name)

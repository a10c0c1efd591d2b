"""What is known about a run at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from .triggers import Length


class Best(NamedTuple):
    """The best value so far of the metric that `minimize` or `maximize` names."""

    name: str
    value: float
    epoch: int | None  # It counts from 1, as the lines do, and is None in a run without epochs.
    iteration: float


# Not a dataclass: importing that module would nearly double our import time.
class Snapshot(NamedTuple):
    """The state of a bar, to be read by name. What is not known is None; times are in seconds."""

    iteration: float = 0
    epoch: int | None = None  # completed
    epoch_detail: float | None = None
    fraction: float | None = None
    epoch_fraction: float | None = None
    elapsed: float = 0.0
    speed: float | None = None  # iterations a second, over the rolling window
    eta: float | None = None
    metrics: Mapping[str, object] = MappingProxyType({})
    stages: Mapping[str, float] = MappingProxyType({})
    show_stages: bool = False
    training_length: Length | None = None
    label: str | None = None
    unit: str = "iter"
    # New fields go last and have defaults, so that earlier pickles load.
    tallies: Mapping[str, float] = MappingProxyType({})
    tally_rates: Mapping[str, float | None] = MappingProxyType({})
    idle: float = 0.0  # since the count last moved
    stall: str | None = None  # where it hangs, as in "in backward", or "" if that is not known
    deadline_fraction: float | None = None  # how far it gets by then, if not to the end
    slow_rank: str | None = None  # as in "rank 1 is slow: data 93%"
    best: Best | None = None
    ranks: str | None = None  # whose figures these are, as in "rank 0 of 4" or "3 of 4 ranks"

    def __reduce__(self) -> tuple[Any, ...]:
        # The read-only defaults above cannot be pickled or copied, so they become plain dicts.
        fields = [dict(field) if isinstance(field, MappingProxyType) else field for field in self]
        return Snapshot, tuple(fields)

"""What is known about a run at one moment. Renderers make their lines from this alone."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from .triggers import Length


class Best(NamedTuple):
    """The best value so far of the metric that `minimize` or `maximize` names.

    Attributes:
        name: The name of the metric.
        value: Its best value.
        epoch: The epoch that had that value, counted from 1, or None in a run without epochs.
        iteration: The number of iterations that were done by then.
    """

    name: str
    value: float
    epoch: int | None
    iteration: float


class LoggedBest(Best):
    """A best value that a `log` line set, which the display names by its iteration.

    It is a subclass, and not a field of `Best`, since stored pickles of snapshots name it.
    """

    __slots__ = ()


# This is not a dataclass, since importing that module would nearly double our import time.
class Snapshot(NamedTuple):
    """The state of a bar at one moment, as `ProgressBar.snapshot` returns it.

    Read the fields by name, since later releases may add more. Times are in seconds, and what is
    not known is None.

    Attributes:
        iteration: The number of iterations done.
        epoch: The number of epochs completed, or None in a run without epochs.
        epoch_detail: The epochs done, with the fraction of the current one, as in 2.5.
        fraction: How much of the run is done, from 0 to 1.
        epoch_fraction: How much of the current epoch is done, from 0 to 1.
        elapsed: The time since the start, with that of any run that this one resumed.
        speed: Iterations a second, over about the last ten seconds.
        eta: The time left until the last iteration. Inside `ProgressBar.epochs` and in a framework,
            it includes the last epoch's validation. It is None past a length that was too small.
        metrics: The values of `report` and the means of `average`, by name.
        stages: The time spent in each stage, by name.
        show_stages: Whether the stages are worth showing.
        training_length: The run's length as ``(n, unit)``.
        label: The bar's label.
        unit: The name of what is counted.
        tallies: The totals of `tally`, by name.
        tally_rates: How fast each tally grows, in a second.
        idle: The time since the count last moved.
        stall: None unless the next step is long overdue. Then it says where the run hangs, as
            in "in backward", or is "" if that is not known.
        deadline_fraction: How much of the run will be done by the deadline, if not all of it.
        slow_rank: Which rank holds the others up, as in "rank 1 is slow: data 93%".
        best: With `minimize` or `maximize`, a named tuple of the `name`, `value`, `epoch` and
            `iteration` of the best value so far.
        ranks: In a distributed job, whose figures these are, as in "rank 0 of 4" or "4 ranks".
        scaled: Whether even small counts are written as in "1.50K", as a tqdm may ask.
        means: The exact weighted mean of each metric given to `average`. It is over the current
            epoch, or in a run without epochs over all values since the start or the last `log`.
            A mean that has ended stays until its metric is given again.
        paused: Whether the job is inside `ProgressBar.paused`.
        epoch_length: The iterations in an epoch, as given or as last seen.
        step_speed: Iterations a second in the latest ordinary steps, so without validation.
        skipping: Whether a resumed loop is passing over the items that were done.
        own_metrics: Where the figures are of several ranks, the names of the metrics that are only
            rank 0's, and for which the ranks gave different values.
    """

    iteration: float = 0
    epoch: int | None = None
    epoch_detail: float | None = None
    fraction: float | None = None
    epoch_fraction: float | None = None
    elapsed: float = 0.0
    speed: float | None = None
    eta: float | None = None
    metrics: Mapping[str, object] = MappingProxyType({})
    stages: Mapping[str, float] = MappingProxyType({})
    show_stages: bool = False
    training_length: Length | None = None
    label: str | None = None
    unit: str = "iter"
    # New fields go last and have defaults, so that earlier pickles load. Records and workers' rows
    # carry only the fields that `_stored/record/fields.py` lists.
    tallies: Mapping[str, float] = MappingProxyType({})
    tally_rates: Mapping[str, float | None] = MappingProxyType({})
    idle: float = 0.0
    stall: str | None = None
    deadline_fraction: float | None = None
    slow_rank: str | None = None
    best: Best | None = None
    ranks: str | None = None
    scaled: bool = False
    means: Mapping[str, float] = MappingProxyType({})
    paused: bool = False
    epoch_length: float | None = None
    step_speed: float | None = None
    skipping: bool = False
    own_metrics: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # The read-only defaults above cannot be pickled or copied, so they become plain dicts.
        fields = [dict(field) if isinstance(field, MappingProxyType) else field for field in self]
        return Snapshot, tuple(fields)

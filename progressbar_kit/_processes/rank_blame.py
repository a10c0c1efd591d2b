"""Which rank holds the others up, judged from what each has published.

Ranks that train together take equally long over a step. What tells them apart is that the
others spend the difference waiting in a collective, while the slow one is busy.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from .._core.stages import DATA
from .._util.formatting import percent

_FEWEST_SAMPLES = 30


class Report(NamedTuple):
    """What one rank has found in the recent samples of its loop."""

    beat: int  # It rises with each report, so a rank that has stopped reporting shows.
    step: float
    stage: str
    waiting: float  # This share of the latest samples found it in a collective.
    samples: int
    busy: dict[str, float]  # For each stage, this share of the samples found it not waiting.


def _median_low(values: list[float]) -> float:
    # We do not import `statistics`, since many jobs have a file of that name.
    return sorted(values)[(len(values) - 1) // 2]


def slow_rank(reports: Mapping[int, Report]) -> tuple[int, str] | None:
    """Return the rank that is busy for far longer than the others, and what to say of it."""
    ready = {rank: report for rank, report in reports.items() if report.samples >= _FEWEST_SAMPLES}
    if len(ready) < 2:
        return None
    margin = 0.2 + 1.2 / math.sqrt(min(report.samples for report in ready.values()))
    found = []
    for stage in {stage for report in ready.values() for stage in report.busy}:
        usual = _median_low([report.busy.get(stage, 0) for report in ready.values()])
        for rank, report in ready.items():
            if (excess := report.busy.get(stage, 0) - usual) > margin:
                found.append((stage == DATA, excess, rank, stage))
    usually_busy = _median_low([sum(report.busy.values()) for report in ready.values()])
    suspects = {rank for _, _, rank, _ in found}
    for in_data, _, rank, stage in sorted(found, reverse=True):
        # On a GPU a rank may wait anywhere, as in `.item()`; but not in its loader, nor alone.
        waits_less = sum(ready[rank].busy.values()) - usually_busy > margin
        if in_data or waits_less or 2 * len(suspects) < len(ready):
            return rank, f"rank {rank} is slow: {stage} {percent(ready[rank].busy[stage], 0)}"
    return None


def hung_rank(reports: Mapping[int, Report], silent: list[int]) -> str | None:
    """Say where a stalled run hangs. The `silent` ranks have stopped reporting."""
    if silent:
        return f"rank {silent[0]} does not answer{_others(len(silent))}"
    stuck = [rank for rank, report in reports.items() if report.waiting < 0.5]
    if len(stuck) == len(reports):  # None is seen to wait, so look for the odd one out.
        stages = [report.stage for report in reports.values()]
        rare = {stage for stage in set(stages) if 2 * stages.count(stage) < len(stages)}
        odd = rare or ({DATA} if set(stages) != {DATA} else set())
        stuck = [rank for rank in stuck if reports[rank].stage in odd]
    elif not stuck:  # All are waiting, but one may be in an earlier collective.
        latest = max((report.step for report in reports.values()), default=0)
        stuck = [rank for rank, report in reports.items() if report.step < latest]
    if not stuck:
        return None
    rank = min(stuck, key=lambda rank: (reports[rank].stage != DATA, reports[rank].step, rank))
    return f"rank {rank} in {reports[rank].stage}{_others(len(stuck))}"


def _others(ranks: int) -> str:
    return f", and {ranks - 1} more" if ranks > 1 else ""

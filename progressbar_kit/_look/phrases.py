"""The phrases that plain logs and `Renderer` share, some of which `SmoothRenderer` uses too.

Scripts read plain logs, so this wording must not change.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from time import localtime, strftime, time

from .._core.events import Outcome
from .._util import formatting
from .._util.formatting import clean
from ..snapshot import Best, LoggedBest, Snapshot
from .styled import BAD, GOOD, WARNING

OUTCOME_COLOURS = {Outcome.FINISHED: GOOD, Outcome.STOPPED: WARNING, Outcome.FAILED: BAD}

Writer = Callable[[float], str]  # It writes a number, which each look does in its own way.

_SCALED_FROM = 100_000_000
_SECONDS_WORTH_A_TIME_OF_DAY = 600


def heading(snapshot: Snapshot) -> str:
    return f"{label}: " if (label := clean(snapshot.label or "")) else ""


def after_outcome(why: str | None, is_finished: bool) -> str:
    """Return what stands between a closing line's first word and its count."""
    if why:
        return f" ({clean(why)}) at"
    return "" if is_finished else " at"


def counts(snapshot: Snapshot) -> list[str]:
    """Word the counts, as in ``410 iter, 4 epoch``, in pieces that a narrow display may part."""
    done = amount(snapshot, snapshot.iteration)
    return [done] if snapshot.epoch is None else [f"{done},", f"{snapshot.epoch} epoch"]


def status(snapshot: Snapshot) -> list[str]:
    """Word the counts and the length, as in ``410 iter, 4 epoch / 10 epochs``."""
    pieces = counts(snapshot)
    if snapshot.training_length is None:
        return pieces
    total, unit = snapshot.training_length
    if unit != "iteration":
        return [*pieces, f"/ {formatting.count(total)} {unit}s"]
    if snapshot.unit == "iter":
        return [*pieces, f"/ {number(snapshot, total)} iterations"]
    if is_scaled(snapshot) and snapshot.epoch is None:
        pieces = [number(snapshot, snapshot.iteration)]
    return [*pieces, f"/ {amount(snapshot, total)}"]


def speed(snapshot: Snapshot) -> str:
    per_second = snapshot.speed
    if per_second is not None and is_scaled(snapshot) and snapshot.unit != "iter":
        return f"{amount(snapshot, per_second)}/sec"
    unit = "iters" if snapshot.unit == "iter" else clean(snapshot.unit)
    if per_second is None:
        return f"? {unit}/sec"
    return f"{per_second:{'.0f' if 99_999 < per_second < 1e12 else '.5g'}} {unit}/sec"


def step_time(snapshot: Snapshot) -> str:
    """Say how long a step takes, if that is more than a second."""
    if snapshot.stall is not None or not snapshot.speed or not 1e-12 < snapshot.speed < 0.9995:
        return ""
    seconds = 1 / snapshot.speed
    return f"{seconds:.{2 if seconds < 9.995 else 1}f} sec/{clean(snapshot.unit)}"


def pace(snapshot: Snapshot) -> str:
    return stall(snapshot) or ", ".join(filter(None, (speed(snapshot), step_time(snapshot))))


def stall(snapshot: Snapshot, duration: Writer = formatting.duration) -> str:
    if snapshot.stall is None:
        return ""
    where = f" ({clean(snapshot.stall)})" if snapshot.stall else ""
    return f"no step for {duration(snapshot.idle)}{where}"


def eta(snapshot: Snapshot) -> str:
    return f"ETA {formatting.time_left(snapshot.eta)}" if snapshot.training_length else ""


def ends(snapshot: Snapshot) -> str:
    """Say when a long run ends. The clock is read here, so that equal runs have equal snapshots."""
    days = (snapshot.eta or 0) / 86400
    if snapshot.eta is None or snapshot.eta <= _SECONDS_WORTH_A_TIME_OF_DAY or days >= 100 * 365:
        return ""
    then = localtime(time() + snapshot.eta)
    day = "%a" if days < 6 else "%b %d" if days < 300 else "%Y-%m-%d"
    return strftime("ends %H:%M" if then[:3] == localtime()[:3] else f"ends {day} %H:%M", then)


def alerts(snapshot: Snapshot) -> list[str]:
    return pauses(snapshot) + troubles(snapshot)


def pauses(snapshot: Snapshot) -> list[str]:
    """Say why the count is meant to stand still."""
    found = ["paused"] if snapshot.paused else []
    return [*found, "skipping what was done"] if snapshot.skipping else found


def troubles(snapshot: Snapshot) -> list[str]:
    """Tell of a slow rank, and of a deadline that will be missed."""
    found = [clean(snapshot.slow_rank)] if snapshot.slow_rank else []
    if (fraction := snapshot.deadline_fraction) is not None:
        found.append(f"will reach {formatting.percent(fraction, 0)} by the deadline")
    return found


def metrics(snapshot: Snapshot, names: Collection[str] | None = None) -> list[str]:
    values = snapshot.metrics
    shown = values if names is None else filter(values.__contains__, names)
    return [f"{clean(name)}={formatting.metric(values[name])}" for name in shown]


def best(snapshot: Snapshot) -> str:
    """Word the best value so far, as in ``best val_loss 0.1357 (epoch 2)``."""
    if (found := snapshot.best) is None:
        return ""
    # It has no equals sign, so that a script that looks for ``val_loss=`` finds the latest value.
    return f"best {clean(found.name)} {formatting.metric(found.value)} ({when_best(found)})"


def when_best(found: Best, count: Writer = formatting.count) -> str:
    if found.epoch is None or isinstance(found, LoggedBest):
        return f"iteration {count(found.iteration)}"
    return f"epoch {found.epoch}"


def ranks(snapshot: Snapshot) -> str:
    """Say whose figures these are, in a job with several ranks."""
    return clean(snapshot.ranks or "")


def own_metrics(snapshot: Snapshot, names: Collection[str] | None = None) -> str:
    """Name those of `names` that are only rank 0's, as in ``rank 0 only: acc, f1``."""
    among = snapshot.metrics if names is None else names
    own = [clean(name) for name in snapshot.own_metrics if name in among]
    return f"rank 0 only: {', '.join(own)}" if own else ""


def about_values(snapshot: Snapshot) -> list[str]:
    """Return what follows the metrics and tallies: the best value, and whose figures they are."""
    whose = ranks(snapshot) if snapshot.metrics or snapshot.tallies else ""
    return list(filter(None, (best(snapshot), whose)))


def tallies(snapshot: Snapshot) -> list[str]:
    return [f"{clean(name)} {tally(snapshot, name)}" for name in snapshot.tallies]


def tally(snapshot: Snapshot, name: str) -> str:
    """Word a tally's total and its rate, as in ``10.5M (41.2K/sec)``."""
    rate = snapshot.tally_rates.get(name)
    per_second = "?" if rate is None else formatting.scaled(rate)
    return f"{formatting.scaled(snapshot.tallies[name])} ({per_second}/sec)"


def stages(snapshot: Snapshot) -> list[str]:
    """Word the stages, as in ``time: data 59%`` and ``forward 22%``."""
    pieces = [f"{clean(name)} {share:.0%}" for name, share in stage_shares(snapshot)]
    return [f"time: {pieces[0]}", *pieces[1:]] if pieces else []


def stage_shares(snapshot: Snapshot) -> list[tuple[str, float]]:
    """Return each stage's share of the time. The largest comes first, and "other" comes last."""
    if not snapshot.show_stages:
        return []
    charged = sum(snapshot.stages.values())
    if not (total := max(snapshot.elapsed, charged)):
        return []
    named = dict(snapshot.stages)
    other = named.pop("other", 0) + total - charged
    times = [*sorted(named.items(), key=lambda stage: -stage[1]), ("other", other)]
    return [(name, seconds / total) for name, seconds in times]


def started(when: float, iteration: float) -> str:
    """Word a run's start, as in ``started 2026-03-14 09:26:53, resumed from iteration 400``."""
    resumed = f", resumed from iteration {formatting.count(iteration)}" if iteration else ""
    return strftime("started %Y-%m-%d %H:%M:%S", localtime(when)) + resumed


def at_iteration(text: str, snapshot: Snapshot) -> str:
    return f"{text} at iteration {formatting.count(snapshot.iteration)}"


def is_scaled(snapshot: Snapshot) -> bool:
    """Are this run's counts written in three digits, as in ``10.5M``?"""
    length = snapshot.training_length
    total = length[0] if length and length[1] == "iteration" else 0
    return snapshot.scaled or snapshot.unit == "B" or max(snapshot.iteration, total) >= _SCALED_FROM


def number(snapshot: Snapshot, value: float, count: Writer = formatting.count) -> str:
    """Write a count of the run's units. Bytes and very large counts are scaled."""
    if snapshot.unit == "B":
        return formatting.scaled_bytes(value)
    return formatting.scaled(value) if is_scaled(snapshot) else count(value)


def amount(snapshot: Snapshot, value: float) -> str:
    text = number(snapshot, value)
    return text if snapshot.unit == "B" else f"{text} {clean(snapshot.unit)}"

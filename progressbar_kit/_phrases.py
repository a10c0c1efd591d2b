"""The wording that all displays share."""

from __future__ import annotations

from collections.abc import Collection
from time import time

from . import _formatting as formatting
from ._formatting import clean
from .snapshot import Best, Snapshot

_SCALED_FROM = 100_000_000
_SECONDS_WORTH_A_TIME_OF_DAY = 600, 100 * 365 * 86400


def counts(snapshot: Snapshot) -> list[str]:
    """As in ``410 iter, 4 epoch``, in pieces that a narrow display may part."""
    done = _amount(snapshot, snapshot.iteration)
    return [done] if snapshot.epoch is None else [f"{done},", f"{snapshot.epoch} epoch"]


def status(snapshot: Snapshot) -> list[str]:
    """As in ``410 iter, 4 epoch / 10 epochs``."""
    pieces = counts(snapshot)
    if snapshot.training_length is None:
        return pieces
    total, unit = snapshot.training_length
    if unit != "iteration":
        return [*pieces, f"/ {formatting.count(total)} {unit}s"]
    if snapshot.unit == "iter":
        return [*pieces, f"/ {_number(snapshot, total)} iterations"]
    if _is_scaled(snapshot) and snapshot.epoch is None:
        pieces = [_number(snapshot, snapshot.iteration)]
    return [*pieces, f"/ {_amount(snapshot, total)}"]


def short_status(snapshot: Snapshot) -> str:
    """As in ``410/1000``."""
    length = snapshot.training_length
    if length and length[1] == "iteration" and not _is_scaled(snapshot):
        return f"{formatting.count(snapshot.iteration)}/{formatting.count(length[0])}"
    return " ".join(status(snapshot))


def speed(snapshot: Snapshot) -> str:
    per_second = snapshot.speed
    if per_second is not None and _is_scaled(snapshot) and snapshot.unit != "iter":
        return f"{_amount(snapshot, per_second)}/sec"
    unit = "iters" if snapshot.unit == "iter" else clean(snapshot.unit)
    return f"{formatting.rate(per_second)} {unit}/sec"


def step_time(snapshot: Snapshot) -> str:
    """For a run of less than a step a second."""
    if snapshot.stall is not None or not snapshot.speed or not 1e-12 < snapshot.speed < 0.9995:
        return ""
    return f"{formatting.step_time(1 / snapshot.speed)} sec/{clean(snapshot.unit)}"


def pace(snapshot: Snapshot) -> str:
    return stall(snapshot) or ", ".join(filter(None, (speed(snapshot), step_time(snapshot))))


def stall(snapshot: Snapshot) -> str:
    if snapshot.stall is None:
        return ""
    where = f" ({clean(snapshot.stall)})" if snapshot.stall else ""
    return f"no step for {formatting.duration(snapshot.idle)}{where}"


def eta(snapshot: Snapshot) -> str:
    return f"ETA {formatting.time_left(snapshot.eta)}" if snapshot.training_length else ""


def ends(snapshot: Snapshot) -> str:
    """The one phrase that reads a clock, so that equal runs have equal snapshots."""
    least, most = _SECONDS_WORTH_A_TIME_OF_DAY
    if snapshot.eta is None or not least < snapshot.eta < most:
        return ""
    return f"ends {formatting.time_of_day(time(), snapshot.eta)}"


def alerts(snapshot: Snapshot) -> list[str]:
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


def when_best(found: Best) -> str:
    if found.epoch is None:
        return f"iteration {formatting.count(found.iteration)}"
    return f"epoch {found.epoch}"


def ranks(snapshot: Snapshot) -> str:
    """Say whose figures these are, in a job with several ranks."""
    return clean(snapshot.ranks or "")


def about_values(snapshot: Snapshot) -> list[str]:
    """Return what follows the metrics and tallies: the best value, and whose figures they are."""
    whose = ranks(snapshot) if snapshot.metrics or snapshot.tallies else ""
    return list(filter(None, (best(snapshot), whose)))


def tallies(snapshot: Snapshot) -> list[str]:
    """As in ``tokens 10.5M (41.2K/sec)``."""
    pieces = []
    for name, total in snapshot.tallies.items():
        rate = snapshot.tally_rates.get(name)
        per_second = "?" if rate is None else formatting.scaled(rate)
        pieces.append(f"{clean(name)} {formatting.scaled(total)} ({per_second}/sec)")
    return pieces


def stages(snapshot: Snapshot) -> list[str]:
    """``time: data 59%``, ``forward 22%`` and so on, by falling share."""
    if not snapshot.show_stages:
        return []
    charged = sum(snapshot.stages.values())
    if not (total := max(snapshot.elapsed, charged)):
        return []
    named = dict(snapshot.stages)
    other = named.pop("other", 0) + total - charged
    shares = [*sorted(named.items(), key=lambda stage: -stage[1]), ("other", other)]
    first, *rest = (f"{clean(name)} {seconds / total:.0%}" for name, seconds in shares)
    return [f"time: {first}", *rest]


def epoch_took(epoch: int, seconds: float) -> str:
    took = f"{seconds:.2g}s" if seconds < 9.95 else formatting.duration(seconds)
    return f"epoch {epoch} took {took}"


def at_iteration(text: str, snapshot: Snapshot) -> str:
    return f"{text} at iteration {formatting.count(snapshot.iteration)}"


def _is_scaled(snapshot: Snapshot) -> bool:
    length = snapshot.training_length
    total = length[0] if length and length[1] == "iteration" else 0
    return snapshot.unit == "B" or max(snapshot.iteration, total) >= _SCALED_FROM


def _number(snapshot: Snapshot, value: float) -> str:
    if snapshot.unit == "B":
        return formatting.scaled_bytes(value)
    return formatting.scaled(value) if _is_scaled(snapshot) else formatting.count(value)


def _amount(snapshot: Snapshot, value: float) -> str:
    number = _number(snapshot, value)
    return number if snapshot.unit == "B" else f"{number} {clean(snapshot.unit)}"

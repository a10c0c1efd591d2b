"""The wording that all displays share, and the lines that stand alone."""

from __future__ import annotations

from . import formatting
from .formatting import clean
from .snapshot import Snapshot

_OUTCOME_COLOURS = {"Finished": "green", "Stopped": "yellow", "Failed": "red"}


def status(snapshot: Snapshot) -> list[str]:
    """As in ``410 iter, 4 epoch / 10 epochs``, in pieces that a narrow display may part."""
    pieces = _counts(snapshot)
    if snapshot.training_length:
        total, unit = snapshot.training_length
        own_unit = unit == "iteration" and snapshot.unit != "iter"
        pieces.append(
            f"/ {formatting.count(total)} {clean(snapshot.unit) if own_unit else unit + 's'}"
        )
    return pieces


def speed_unit(snapshot: Snapshot) -> str:
    return "iters/sec" if snapshot.unit == "iter" else f"{clean(snapshot.unit)}/sec"


def metrics(snapshot: Snapshot) -> list[str]:
    return [f"{clean(name)}={formatting.metric(value)}" for name, value in snapshot.metrics.items()]


def stages(snapshot: Snapshot) -> list[str]:
    """``time: data 59%``, ``forward 22%`` and so on, by falling share."""
    charged = sum(snapshot.stages.values())
    total = max(snapshot.elapsed, charged)
    if not snapshot.show_stages or not total:
        return []
    named = dict(snapshot.stages)
    other = named.pop("other", 0) + total - charged
    shares = [*sorted(named.items(), key=lambda stage: -stage[1]), ("other", other)]
    first, *rest = (f"{clean(name)} {seconds / total:.0%}" for name, seconds in shares)
    return [f"time: {first}", *rest]


def log_line(snapshot: Snapshot, epoch_note: str | None = None) -> str:
    known = snapshot.training_length is not None
    return _stamp(snapshot) + _join(
        f"{formatting.percent(snapshot.fraction):>7}" if known else "",
        " ".join(status(snapshot)),
        f"{formatting.rate(snapshot.speed)} {speed_unit(snapshot)}",
        f"ETA {formatting.time_left(snapshot.eta)}" if known else "",
        epoch_note,
        " ".join(metrics(snapshot)),
        *stages(snapshot),
    )


def epoch_note(epoch: int | None, seconds: float) -> str:
    took = f"{seconds:.2g}s" if seconds < 9.95 else formatting.duration(seconds)
    return f"epoch {epoch} took {took}"


def epoch_line(snapshot: Snapshot, seconds: float) -> str:
    note = epoch_note(snapshot.epoch, seconds)
    return _stamp(snapshot) + _join(note, " ".join(metrics(snapshot)))


def closing_line(snapshot: Snapshot, outcome: str, why: str | None, speed: float | None) -> str:
    words = [
        f" ({clean(why)}) at" if why else "" if outcome == "Finished" else " at",
        *_counts(snapshot),
        f"in {formatting.duration(snapshot.elapsed)}",
        f"({formatting.rate(speed)} {speed_unit(snapshot)})",
        *metrics(snapshot),
    ]
    rest = " | ".join([" ".join(words), *stages(snapshot)])
    return formatting.accent(_label(snapshot), outcome, rest, _OUTCOME_COLOURS[outcome])


def _counts(snapshot: Snapshot) -> list[str]:
    done = f"{formatting.count(snapshot.iteration)} {clean(snapshot.unit)}"
    return [done] if snapshot.epoch is None else [f"{done},", f"{snapshot.epoch} epoch"]


def _label(snapshot: Snapshot) -> str:
    return f"{clean(snapshot.label)}: " if snapshot.label else ""


def _stamp(snapshot: Snapshot) -> str:
    return f"[{formatting.duration(snapshot.elapsed)}] {_label(snapshot)}"


def _join(*fields: str | None) -> str:
    return " | ".join(filter(None, fields))

"""Turns the JSON objects of a record, or of a ``mode="json"`` log, back into events.

Nothing in the file is trusted. A value of the wrong type or size is taken to be unknown.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from ..._core.events import Event, Kind, Outcome
from ..._util.checks import LARGEST
from ..._util.formatting import MAX_NAMES, MAX_TEXT
from ...renderer import Renderer, SmoothRenderer
from ...snapshot import Best, LoggedBest, Snapshot
from ...triggers import Length
from .lines import EXCEPTION, JOB_ALIVE, JOB_END, JOB_START, START, VERSION
from .tail import UnusableFile

Line = dict[str, Any]

# These are tuples because a value from the file may be a list, which a set cannot look up.
_EVENTS = (*(kind.value for kind in Kind), START, EXCEPTION)
_OUTCOMES = tuple(outcome.value for outcome in Outcome)
_LATEST_TIME = 1e10  # Every platform can give the date of a Unix time up to this.


def check_version(line: Line) -> None:
    """Raise UnusableFile if this is the start line of a newer format."""
    version = line.get("version")
    if line.get("event") in (START, JOB_START) and type(version) is int and version > VERSION:
        raise UnusableFile(
            f"its format is version {str(version)[:20]}, which is newer than this program reads"
            f" (version {VERSION}); upgrade progressbar_kit"
        )


def is_ours(line: Line) -> bool:
    """Say whether a bar wrote this line, or a process that died of an exception."""
    event = line.get("event")
    return (
        event in _EVENTS
        and number(line.get("time"), _LATEST_TIME) is not None
        and number(line.get("iteration")) is not None
        and number(line.get("elapsed")) is not None
        and isinstance(line.get("metrics"), dict)
        and (event != Kind.END.value or line.get("outcome") in _OUTCOMES)
    )


def is_job_line(line: Line) -> bool:
    """Say whether `run` wrote this line."""
    return (
        line.get("event") in (JOB_START, JOB_ALIVE, JOB_END)
        and number(line.get("time"), _LATEST_TIME) is not None
        and isinstance(line.get("job"), str)
    )


def to_event(line: Line) -> Event:
    """Return the event of a bar's line. A start line counts as progress."""
    kind = Kind.FRAME if line["event"] == START else Kind(line["event"])
    snapshot, logged = _snapshot(line), line.get("logged")
    if not isinstance(logged, list):
        logged = list(snapshot.metrics)
    took = snapshot.epoch or 0, number(line.get("epoch_seconds")) or 0
    return Event(
        kind,
        snapshot,
        line["time"],
        epoch_took=took if kind is Kind.EPOCH else None,
        logged=[name for name in logged[:MAX_NAMES] if isinstance(name, str)],
        text=text(line.get("reason" if kind is Kind.END else "text")),
        outcome=Outcome(line["outcome"]) if kind is Kind.END else None,
        is_best=line.get("is_best") is True,
    )


def to_renderer(start: Line) -> Renderer | SmoothRenderer:
    """Return the renderer that a start line describes, or else the default one."""
    if isinstance(options := start.get("renderer"), dict):
        with suppress(TypeError, ValueError, RecursionError):
            if "style" in options:
                return Renderer(options.get("bar_length", 50), options["style"])
            chosen = {
                key: options[key] for key in ("colour", "fields", "metrics") if key in options
            }
            return SmoothRenderer(options.get("bar_length", 50), **chosen)
    return SmoothRenderer()


def guess_length(line: Line) -> Length | None:
    """Work out the length for a ``mode="json"`` line, which gives only the fraction done."""
    fraction = number(line.get("fraction"), 1)
    if not fraction or (total := line["iteration"] / fraction) > LARGEST:
        return None
    if line["iteration"] and math.isclose(total, round(total), rel_tol=1e-12):
        return round(total), "iteration"
    return round(min(line["elapsed"] / fraction, LARGEST)), "second"


def number(value: Any, most: float = LARGEST) -> float | None:
    return value if type(value) in (float, int) and 0 <= value <= most else None


def text(value: object) -> str | None:
    return value[:MAX_TEXT] if isinstance(value, str) else None


def _snapshot(line: Line) -> Snapshot:
    unit, means = text(line.get("unit")), _named(line.get("means"), _metric)
    stages, tallies = _named(line.get("stages"), _amount), _named(line.get("tallies"), _amount)
    return Snapshot(
        iteration=line["iteration"],
        epoch=_whole(line.get("epoch")),
        epoch_detail=number(line.get("epoch_detail")),
        fraction=number(line.get("fraction"), 1),
        epoch_fraction=number(line.get("epoch_fraction"), 1),
        elapsed=line["elapsed"],
        speed=number(line.get("speed")),
        eta=number(line.get("eta")),
        metrics=_named(line["metrics"], _metric),
        stages=stages,
        show_stages=line.get("show_stages", len(stages) > 1) is True,
        training_length=_length(line["length"]) if "length" in line else guess_length(line),
        label=text(line.get("label")),
        unit="iter" if unit is None else unit,
        tallies=tallies,
        tally_rates=_named(line.get("tally_rates"), number),
        idle=_amount(line.get("idle")),
        stall=text(line.get("stall")),
        deadline_fraction=number(line.get("deadline_fraction"), 1),
        slow_rank=text(line.get("slow_rank")),
        best=_best(line.get("best"), LoggedBest if line.get("best_is_logged") is True else Best),
        ranks=text(line.get("ranks")),
        scaled=line.get("scaled") is True,
        means={name: mean for name, mean in means.items() if isinstance(mean, float)},
        paused=line.get("paused") is True,
    )


def _named(values: object, read: Callable[[object], Any]) -> dict[str, Any]:
    items = islice(values.items(), MAX_NAMES) if isinstance(values, dict) else ()
    return {name[:MAX_TEXT]: read(value) for name, value in items}


def _amount(value: object) -> float:
    return number(value) or 0


def _whole(value: object) -> int | None:
    return None if (found := number(value)) is None else int(found)


def _metric(value: object) -> object:
    if isinstance(value, str):
        return float(value) if value in ("nan", "inf", "-inf") else text(value)
    is_plain = isinstance(value, float) or (isinstance(value, int) and abs(value) <= LARGEST)
    return value if is_plain or value is None else "?"


def _length(value: Any) -> Length | None:
    match value:
        case [amount, "iteration" | "epoch" | "second" as unit] if number(amount) is not None:
            return amount, unit
    return None


def _best(value: Any, kind: type[Best]) -> Best | None:
    match value:
        case {"name": str(name), "value": given} if isinstance(best := _metric(given), int | float):
            when = _whole(value.get("epoch")), _amount(value.get("iteration"))
            return kind(name[:MAX_TEXT], best, *when)
    return None

"""Turns the JSON objects of a record, or of a ``mode="json"`` log, back into events."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from ..._core.events import Event, Kind, Outcome
from ..._util.checks import LARGEST
from ...renderer import Renderer, SmoothRenderer
from ...triggers import Length
from .fields import names, number, text, to_snapshot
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
    """Return the event of a bar's line. A start or an exception counts as progress."""
    kind = Kind.FRAME if line["event"] in (START, EXCEPTION) else Kind(line["event"])
    snapshot, logged = to_snapshot(line), line.get("logged")
    if "length" not in line:  # It is a line of a JSON log.
        has_stages = len(snapshot.stages) > 1
        snapshot = snapshot._replace(training_length=guess_length(line), show_stages=has_stages)
    if not isinstance(logged, list):
        logged = list(snapshot.metrics)
    took = snapshot.epoch or 0, number(line.get("epoch_seconds")) or 0
    return Event(
        kind,
        snapshot,
        line["time"],
        epoch_took=took if kind is Kind.EPOCH else None,
        logged=names(logged),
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

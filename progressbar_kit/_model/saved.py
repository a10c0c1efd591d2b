"""The saved form of a run. A change of form needs a new version, and a migration from each old."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _checks as checks
from .._locks import call_locked
from .means import Mean
from .meter import Meter
from .position import Epoch, Owner, Position
from .timing import Timing

VERSION = 2


def save(meter: Meter, more_to_come: bool) -> dict[str, Any]:
    """Return the state, in which the items in hand count as done.

    `more_to_come` says whether an open pass may have more items.
    """
    meter.values.read(everything=True)
    state, goes_on = call_locked(meter.lock, _save_position, meter, more_to_come)
    return {**state, "means": meter.values.metrics.save(goes_on)}


def _save_position(meter: Meter, more_to_come: bool) -> tuple[dict[str, Any], bool]:
    meter.sample()
    now, count = meter.position, min(meter.count + meter.counter.in_hand, checks.LARGEST)
    unfinished = now.owner is Owner.LOOP and now.state is Epoch.OPEN and more_to_come
    if now.owner is Owner.COUNT:
        position = now.counted(count)
        unfinished = position.completed(count) > position.epoch  # as it was loaded
    elif now.completed(count) > now.epoch and not unfinished:
        position = now.epoch_ended(count)
    else:
        position = now
    same_epoch = position.epoch == now.epoch
    state = {
        "version": VERSION,
        "iteration": count,
        "elapsed": meter.elapsed,
        "epoch": min(position.epoch, int(checks.LARGEST)),
        "epoch_start": min(position.start, count),
        "epoch_began": meter.epoch_began if same_epoch else meter.elapsed,
        "epoch_length": position.epoch_length,
        "epoch_unfinished": unfinished,
        "pass_start": position.pass_start and min(position.pass_start, count),
        "pass_length": position.pass_length,
        "stages": meter.stages.seconds(),
        "stages_named": meter.stages.named,
        "tallies": meter.values.tallies.totals(),
        "timing": meter.timing.save(),
    }
    # Means are the last epoch's until the callbacks have heard of its end.
    return state, same_epoch and (position.start < count or not position.epoch)


def load(meter: Meter, state: Mapping[str, Any]) -> None:
    """Check all of `state` before changing anything."""
    if not isinstance(state, Mapping):
        raise TypeError(checks.wrong("state", "a dict from state_dict()", state))
    version = state.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"state has format version {version}, from a newer progressbar_kit; "
            f"this one reads up to version {VERSION}"
        )
    try:
        if checks.whole("version", version, positive=True) == 1:
            state = _from_version_1(state)
        count, elapsed, began = (
            checks.number(key, state[key]) for key in ("iteration", "elapsed", "epoch_began")
        )
        position = _position(meter.position, state, count)
        if began > elapsed:
            raise ValueError("its times contradict each other")
        stages, tallies = _amounts(state, "stages"), _amounts(state, "tallies")
        named = _flag(state, "stages_named")
        means = {
            checks.string("means", name): (Mean("?").load(mean["sums"]), _flag(mean, "open"))
            for name, mean in state["means"].items()
        }
        timing = Timing(0, 0).load(state["timing"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"state must come whole from state_dict(): {fault}") from None

    def restore() -> None:
        meter.restore(position, timing, count, elapsed, began)
        meter.stages.restore(stages, named)
        meter.values.metrics.restore(means)
        meter.values.restart_tallies(tallies)

    call_locked(meter.lock, restore)


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    if checks.number("untimed", state["untimed"]) > checks.number("iteration", state["iteration"]):
        raise ValueError("its counts contradict each other")
    moved_at, work = state["speed"][-1]
    eta = state["eta"]
    first = None if eta["first_pace"] is None else [1, eta["first_pace"]]
    eta = {**eta, "first": first, "spell": [0, 0, 0]}
    for key in ("step_pauses", "epoch_pauses"):
        (origin, guess), *seen = eta[key]
        eta[key] = {"origin": origin, "guess": guess, "width": 0, "seen": seen}
    timing = {"work": work, "untimed": state["untimed"], "undone": 0, "moved_at": moved_at}
    return {
        **state,
        "epoch_unfinished": False,
        "pass_start": None,
        "pass_length": None,
        "tallies": {},
        "means": {},
        "timing": {**timing, "speed": state["speed"], "eta": eta},
    }


def _position(now: Position, state: Mapping[str, Any], count: float) -> Position:
    start = checks.number("epoch_start", state["epoch_start"])
    length, pass_start, pass_length = (
        None if state[key] is None else checks.number(key, state[key], positive=positive)
        for key, positive in (("epoch_length", True), ("pass_start", False), ("pass_length", False))
    )
    if max(start, pass_start or 0) > count:
        raise ValueError("its counts contradict each other")
    position = now._replace(
        seen_epoch_length=length,
        state=Epoch.OPEN,
        epoch=checks.whole("epoch", state["epoch"]),
        start=start,
        pass_start=pass_start,
        pass_length=pass_length,
    )
    return position.resumed(count) if _flag(state, "epoch_unfinished") else position.rejoined(count)


def _amounts(state: Mapping[str, Any], key: str) -> dict[str, float]:
    return {checks.string(key, name): checks.number(key, n) for name, n in state[key].items()}


def _flag(state: Mapping[str, Any], key: str) -> bool:
    if not isinstance(value := state[key], bool):
        raise TypeError(checks.wrong(key, "true or false", value))
    return value

"""The saved form of a run. A change of form needs a new version, and a migration from each old."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import checks
from .eta import Estimator
from .meter import Meter
from .speed import SpeedWindow

VERSION = 1


def save(meter: Meter, in_hand: int) -> dict[str, Any]:
    """`in_hand` is 1 while the loop body works on an item, which then counts as done."""
    with meter.lock:
        meter.sample()
        position, count = meter.position, meter.count + in_hand
        epoch, start = position.completed(count), position.start
        if epoch > position.epoch:
            by_count = start + (epoch - position.epoch) * (position.epoch_length or 0)
            start = count if position.driven else by_count
        return {
            "version": VERSION,
            "iteration": count,
            "untimed": meter.untimed,
            "elapsed": meter.elapsed,
            "epoch": epoch,
            "epoch_start": min(start, count),
            "epoch_began": meter.epoch_began if epoch == position.epoch else meter.elapsed,
            "epoch_length": position.epoch_length,
            "stages": meter.stages.seconds(),
            "stages_named": meter.stages.named,
            "speed": meter.window.save(),
            "eta": meter.estimator.save(),
        }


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
        checks.whole("version", version, positive=True)
        count, untimed, elapsed, start, began = (
            checks.number(key, state[key])
            for key in ("iteration", "untimed", "elapsed", "epoch_start", "epoch_began")
        )
        if max(start, untimed) > count or began > elapsed:
            raise ValueError("its counts or times contradict each other")
        epoch, length = checks.whole("epoch", state["epoch"]), state["epoch_length"]
        if length is not None:
            length = checks.number("epoch_length", length, positive=True)
        stages = {
            checks.string("stages", name): checks.number("stages", seconds)
            for name, seconds in state["stages"].items()
        }
        if not isinstance(named := state["stages_named"], bool):
            raise TypeError(checks.wrong("stages_named", "true or false", named))
        window, estimator = SpeedWindow(0, 0), Estimator(0, 0)
        window.load(state["speed"])
        estimator.load(state["eta"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"state must come whole from state_dict(): {fault}") from None

    with meter.lock:
        meter.restart(elapsed, count)
        meter.untimed, meter.epoch_began = untimed, began
        meter.window, meter.estimator = window, estimator
        meter.stages.times, meter.stages.named = stages, named
        position = meter.position
        position.epoch, position.start, position.pass_over = epoch, start, False
        if not position.fixed:
            position.epoch_length = length
        position.place(count)
        if count > state["speed"][-1][1]:  # an item was in hand
            meter.learn()

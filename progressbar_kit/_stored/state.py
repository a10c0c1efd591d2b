"""The form of `state_dict()`.

A change of form needs a new `VERSION`, a migration from the version before, and a fixture in the
tests. A loaded state is input like any other: all of it is checked before anything changes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .._core.epochs import LastBatch
from .._core.events import EndedEpoch
from .._core.means import Mean
from .._core.meter import Meter
from .._core.metrics import MetricsState
from .._core.position import EpochState, Position
from .._core.run import Run
from .._eta.timing import Timing
from .._util import checks
from .._util.formatting import MAX_NAMES, MAX_TEXT
from .._util.locks import call_locked
from ..snapshot import Best, LoggedBest

VERSION = 4

_MOST_STAGES = MAX_NAMES + 2  # "data" and "other" come on top of the user's own.
_MOST_METRICS = 4 * MAX_NAMES  # A resumed run may hold names of its own beside the saved ones.


def save(run: Run) -> dict[str, Any]:
    """Return the state, in which the items in hand count as done."""
    meter = run.meter
    if run.lines.ranks:
        run.lines.ranks.wait_for_best()
    meter.read_devices(everything=True)
    state, metrics = call_locked(meter.lock, _state_and_metrics, run)
    return {**state, "metrics": _saved_metrics(metrics)}  # That may wait for a device.


def _state_and_metrics(run: Run) -> tuple[dict[str, Any], MetricsState]:
    meter = run.meter
    meter.sample()
    count = min(meter.count + meter.counter.in_hand(), checks.LARGEST)
    epoch = run.epochs.save(count, [each.has_handed_out_all() for each in run.passes])
    position, ended, began = epoch.position, epoch.waiting, meter.timing.epoch_began
    metrics, best = meter.metrics.state(), meter.best.best
    if epoch.has_just_ended:
        metrics, began = metrics.after_the_epoch(), meter.elapsed
    if ended is None or metrics.ended is None:  # A signal may come while only one of them is set.
        metrics, ended = metrics._replace(ended=None), None
    return {
        "version": VERSION,
        "iteration": count,
        "elapsed": meter.elapsed,
        "epoch": min(position.epoch, int(checks.LARGEST)),
        "epoch_start": min(position.start, count),
        "epoch_began": began,
        "epoch_length": position.epoch_length,
        "len_misleads": position.len_misleads,
        "epoch_unfinished": epoch.is_unfinished,
        "last_batch": epoch.last_batch and epoch.last_batch._asdict(),
        "pass_start": position.pass_start and min(position.pass_start, count),
        "pass_length": position.pass_length,
        "last_epoch_took": ended and ended.seconds,
        "steps_seen": min(meter.timing.moves, 2),
        "stages": meter.stages.seconds(),
        "stages_named": meter.stages.named,
        "tallies": meter.tallies.totals(),
        "timing": meter.timing.save(),
        "best": best and {**best._asdict(), "minimized": meter.best.is_minimized},
        "agreed_epoch": meter.best.agreed_epoch,
        "best_is_logged": isinstance(best, LoggedBest),
    }, metrics


def _saved_metrics(metrics: MetricsState) -> dict[str, Any]:
    """Names are in lists, since a program that saves the state may sort the keys of a dict."""

    def entry(name: str, value: object) -> dict[str, Any]:
        if isinstance(value, Mean):
            return {"name": name, **value.save()}
        if isinstance(value, float):  # It is saved as text, since JSON has no NaN.
            return {"name": name, "float": repr(value)}
        return {"name": name, "value": value}

    return {
        "current": [entry(*item) for item in metrics.current.items()],
        "earlier": [entry(*item) for item in metrics.earlier.items()],
        "ended": metrics.ended,
        "follows_step": [list(item) for item in metrics.follows_step.items()],
        "not_finite": metrics.not_finite,
    }


def load(run: Run, state: Mapping[str, Any]) -> None:
    """Have `run` go on from `state`, or raise and leave it as it was."""
    meter = run.meter
    if not isinstance(state, Mapping):
        raise TypeError(checks.wrong("state", "a dict from state_dict()", state))
    version = state.get("version")
    if type(version) is int and VERSION < version < checks.LARGEST:
        raise ValueError(
            f"state has format version {version}, from a newer progressbar_kit; "
            f"this one reads up to version {VERSION}"
        )
    try:
        for migrate in _MIGRATIONS[checks.whole("version", version, positive=True) - 1 :]:
            state = migrate(state)
        count, elapsed, began = (
            checks.number(key, state[key]) for key in ("iteration", "elapsed", "epoch_began")
        )
        position = _position(meter.position, state, count)
        if began > elapsed:
            raise ValueError("its times contradict each other")
        last_batch = _last_batch(state["last_batch"], position, began)
        stages = _amounts(state, "stages", _MOST_STAGES)
        tallies = _amounts(state, "tallies", MAX_NAMES)
        named, steps_seen = _flag(state, "stages_named"), checks.whole("steps", state["steps_seen"])
        metrics, took = _metrics(state["metrics"]), _number_or_none(state, "last_epoch_took")
        if (took is None) != (metrics.ended is None):
            raise ValueError("its last epoch is incomplete")
        best = _best(state["best"], LoggedBest if _flag(state, "best_is_logged") else Best, meter)
        agreed_epoch = _number_or_none(state, "agreed_epoch")
        timing = Timing(0, 0).load(state["timing"])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"state must come whole from state_dict(): {fault}") from None

    def restore() -> None:
        meter.stages.restore(stages, named)
        meter.metrics.restore(metrics)
        meter.best.best, meter.best.agreed_epoch, ended = best, agreed_epoch, None
        if took is not None:
            fraction = position.fraction(count, elapsed)
            values = meter.metrics.fingerprint()
            ended = EndedEpoch(position.epoch, count, fraction, took, began, values)
        timing.epoch_began = began
        meter.restore(position, timing, count, elapsed, steps_seen)
        run.epochs.restore(ended, last_batch)
        meter.tallies.restore(tallies)

    call_locked(meter.lock, restore)
    run.resume()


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


def _from_version_2(state: Mapping[str, Any]) -> dict[str, Any]:
    metrics: dict[str, Any] = {"current": [], "earlier": [], "follows_step": [], "not_finite": []}
    for name, mean in checks.limited("means", state["means"], _MOST_METRICS).items():
        entry = {"name": name, "sums": mean["sums"]}
        metrics["current" if _flag(mean, "open") else "earlier"].append(entry)
    added = {"last_epoch_took": None, "steps_seen": 0, "best": None}
    return {**state, **added, "metrics": {**metrics, "ended": None}}


def _from_version_3(state: Mapping[str, Any]) -> dict[str, Any]:
    best = {"best_is_logged": False, "agreed_epoch": None}
    return {**state, **best, "last_batch": None, "len_misleads": False}


_MIGRATIONS = _from_version_1, _from_version_2, _from_version_3


def _position(now: Position, state: Mapping[str, Any], count: float) -> Position:
    start = checks.number("epoch_start", state["epoch_start"])
    pass_start = _number_or_none(state, "pass_start")
    if max(start, pass_start or 0) > count:
        raise ValueError("its counts contradict each other")
    position = now._replace(
        seen_epoch_length=_number_or_none(state, "epoch_length", positive=True),
        state=EpochState.RUNNING,
        epoch=checks.whole("epoch", state["epoch"]),
        start=start,
        len_misleads=_flag(state, "len_misleads"),
        pass_start=pass_start,
        pass_length=_number_or_none(state, "pass_length"),
    )
    return position.resumed(count) if _flag(state, "epoch_unfinished") else position.rejoined(count)


def _last_batch(saved: Any, position: Position, began: float) -> LastBatch | None:
    if saved is None:
        return None
    start, its_time = (checks.number(key, saved[key]) for key in ("start", "began"))
    last = LastBatch(checks.whole("epoch", saved["epoch"]), start, its_time)
    if last.epoch > position.epoch or last.start > position.start or last.began > began:
        raise ValueError("its last batch lies in the future")
    return last


def _metrics(saved: Mapping[str, Any]) -> MetricsState:
    def listed(key: str) -> list[Any]:
        if not isinstance(saved[key], (list, tuple)):
            raise TypeError(checks.wrong(key, "a list", saved[key]))
        return list(checks.limited(key, saved[key], _MOST_METRICS))

    current, earlier = (
        {_name(entry["name"]): _metric_value(entry) for entry in listed(key)}
        for key in ("current", "earlier")
    )
    ended = None if saved["ended"] is None else [*map(_name, listed("ended"))]
    follows_step = {_name(name): follows for name, follows in listed("follows_step")}
    if not earlier.keys() >= set(ended or ()):
        raise ValueError("its last epoch is incomplete")
    if not all(follows is None or isinstance(follows, bool) for follows in follows_step.values()):
        raise TypeError("follows_step must hold true, false or null")
    return MetricsState(current, earlier, ended, follows_step, [*map(_name, listed("not_finite"))])


def _metric_value(entry: Mapping[str, Any]) -> object:
    if "sums" in entry:
        return Mean.load(entry)
    if "float" in entry:
        return checks.float_text("a metric", entry["float"])
    value = entry["value"]
    is_small_int = isinstance(value, int) and abs(value) < 1e18
    return value if value is None or is_small_int else _name(value)


def _best(saved: Any, kind: type[Best], meter: Meter) -> Best | None:
    """A best value is kept only if this bar looks for the same one."""
    if saved is None:
        return None
    name, value, epoch = _name(saved["name"]), saved["value"], saved["epoch"]
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError(checks.wrong("best", "a finite number", value))
    epoch = None if epoch is None else checks.whole("epoch", epoch)
    best = kind(name, value, epoch, checks.number("iteration", saved["iteration"]))
    same = (name, _flag(saved, "minimized")) == (meter.best.name, meter.best.is_minimized)
    return best if same else None


def _name(value: object) -> str:
    return checks.limited("a text", checks.string("a text", value), MAX_TEXT)


def _amounts(state: Mapping[str, Any], key: str, most: int) -> dict[str, float]:
    amounts = checks.limited(key, state[key], most)
    return {_name(name): checks.number(key, amount) for name, amount in amounts.items()}


def _number_or_none(state: Mapping[str, Any], key: str, positive: bool = False) -> float | None:
    return None if state[key] is None else checks.number(key, state[key], positive=positive)


def _flag(state: Mapping[str, Any], key: str) -> bool:
    return checks.flag(key, state[key])

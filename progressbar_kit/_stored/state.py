"""The form of `state_dict()`.

A change of form needs a new `VERSION`, a migration from the version before, and a fixture in the
tests. A loaded state is input like any other: all of it is checked before anything changes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .._core.events import EndedEpoch
from .._core.means import Mean, Sums, added
from .._core.meter import Meter
from .._core.metrics import MetricsState
from .._core.placement import Given
from .._core.position import EpochState, Position
from .._core.resume import LastPass
from .._core.run import Run
from .._eta.bursts import Bursts
from .._eta.timing import Timing
from .._util import checks
from .._util.formatting import MAX_NAMES, MAX_TEXT
from .._util.locks import call_locked
from ..snapshot import Best, LoggedBest

VERSION = 5

_MOST_STAGES = MAX_NAMES + 2  # "data" and "other" come on top of the user's own.
_MOST_METRICS = 4 * MAX_NAMES  # A resumed run may hold names of its own beside the saved ones.


def save(run: Run) -> dict[str, Any]:
    """Return the state, in which the items in hand count as done."""
    meter, ranks = run.meter, run.lines.ranks
    meter.read_devices(everything=True)
    others = ranks.figures_to_save() if ranks else []
    state, metrics = call_locked(meter.lock, _state_and_metrics, run)
    for _, totals in others:
        for name, total in totals.items():
            state["tallies"][name] = state["tallies"].get(name, 0) + total
    state["all_ranks"] = meter.has_all_ranks_figures or bool(ranks and ranks.combines)
    # This may wait for a device, so it is done without the lock.
    return {**state, "metrics": _saved_metrics(metrics, added(sums for sums, _ in others))}


def _state_and_metrics(run: Run) -> tuple[dict[str, Any], MetricsState]:
    meter, epochs = run.meter, run.epochs
    meter.sample()
    count, position = min(meter.step_in_hand(), checks.LARGEST), meter.position
    metrics, best = meter.metrics.state().without(epochs.baselines()), meter.best.best
    began, took = meter.timing.epoch_began, epochs.waiting and epochs.waiting.seconds
    # In a batch of `epochs()`, even the last one, the rest of the epoch's body is still to come.
    is_in_batch = (
        position.is_in_epochs_body and position.state is EpochState.RUNNING and bool(run.passes)
    )
    is_unfinished = is_in_batch or position.has_body_to_finish(count)
    after = position if is_unfinished else position.past_full_epochs(count)
    if ended := after.epoch - position.epoch:
        took = (meter.elapsed - began) / ended
        metrics, began = metrics.after_the_epoch(), meter.elapsed
    elif not is_unfinished and (run.stopped or position.reached(count, meter.elapsed)):
        best = run.best().best  # An epoch that was cut short will get no other chance.
    if took is None or metrics.ended is None:  # A signal may come while only one of them is set.
        metrics, took = metrics._replace(ended=None), None
    last_pass = epochs.resume.last_pass
    return {
        "version": VERSION,
        "iteration": count,
        "elapsed": meter.elapsed,
        "epoch": min(after.epoch, int(checks.LARGEST)),
        "first_epoch": min(after.first_epoch, after.epoch),
        "has_epochs": after.has_epochs,
        "epoch_start": min(after.start, count),
        "epoch_began": began,
        "epoch_length": after.epoch_length,
        "len_misleads": after.len_misleads,
        "epoch_unfinished": is_unfinished,
        "pass_start": last_pass.start and min(last_pass.start, count),
        "pass_unfinished": last_pass.end is not None,
        "pass_end": None if last_pass.end == math.inf else last_pass.end,
        "pass_length": last_pass.length,
        "last_epoch_took": took,
        "stages": meter.stages.seconds(),
        "stages_named": meter.stages.named,
        "tallies": meter.tallies.totals(),
        "timing": meter.timing.save(),
        "best": best and {**best._asdict(), "minimized": meter.best.is_minimized},
        "best_is_logged": isinstance(best, LoggedBest),
    }, metrics


def _saved_metrics(metrics: MetricsState, other_ranks: dict[str, Sums]) -> dict[str, Any]:
    """Names are in lists, since a program that saves the state may sort the keys of a dict."""

    def entry(name: str, value: object) -> dict[str, Any]:
        if isinstance(value, Mean):
            return {"name": name, **value.save(other_ranks.get(name, (0.0, 0.0)))}
        if isinstance(value, float):  # It is saved as text, since JSON has no NaN.
            return {"name": name, "float": repr(value)}
        return {"name": name, "value": value}

    return {
        "current": [entry(*item) for item in metrics.current.items()],
        "earlier": [entry(*item) for item in metrics.earlier.items()],
        "ended": metrics.ended,
        "follows_step": [[name, given.value] for name, given in metrics.given.items()],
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
        last_pass = _last_pass(state, count)
        stages = _amounts(state, "stages", _MOST_STAGES)
        tallies = _amounts(state, "tallies", MAX_NAMES)
        named, all_ranks = _flag(state, "stages_named"), _flag(state, "all_ranks")
        metrics, took = _metrics(state["metrics"]), _number_or_none(state, "last_epoch_took")
        if (took is None) != (metrics.ended is None):
            raise ValueError("its last epoch is incomplete")
        best = _best(state["best"], LoggedBest if _flag(state, "best_is_logged") else Best, meter)
        timing = Timing(0, 0).load(state["timing"])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"state must come whole from state_dict(): {fault}") from None

    def restore() -> None:
        meter.stages.restore(stages, named)
        meter.metrics.restore(metrics)
        meter.best.best, meter.has_all_ranks_figures, ended = best, all_ranks, None
        if took is not None:
            fraction = position.fraction(count, elapsed)
            values = meter.metrics.fingerprint()
            ended = EndedEpoch(position.epoch, count, fraction, took, began, values)
        timing.epoch_began = began
        meter.restore(position, timing, count, elapsed)
        run.epochs.restore(ended, last_pass)
        meter.tallies.restore(tallies)

    call_locked(meter.lock, restore)
    run.after_load()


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


def _from_version_4(state: Mapping[str, Any]) -> dict[str, Any]:
    checks.whole("steps_seen", state["steps_seen"])  # It is no longer used, but shows damage.
    new, metrics = {**state, "first_epoch": 0, "all_ranks": False}, state["metrics"]
    count, pass_start, last_batch = state["iteration"], state["pass_start"], state["last_batch"]
    has_run_out = pass_start is None or count - pass_start == state["pass_length"]
    new["pass_unfinished"] = _flag(state, "epoch_unfinished") or not has_run_out
    new.update(pass_end=None, has_epochs=state["epoch_unfinished"] or last_batch is not None)
    no_bursts = Bursts(state["timing"]["moved_at"], state["timing"]["work"]).save()
    new["timing"] = {**state["timing"], "jumped": 0, "untimed_seconds": 0, "bursts": no_bursts}
    agreed_epoch = _number_or_none(state, "agreed_epoch")
    if last_batch is not None:
        # That version had the epoch as ended, and kept here what it needed to go back into it.
        for key, name in (("epoch", "epoch"), ("epoch_start", "start"), ("epoch_began", "began")):
            new[key] = checks.number(name, last_batch[name])
            if new[key] > checks.number(key, state[key]):
                raise ValueError("its last batch lies in the future")
        _number_or_none(state, "last_epoch_took")
        new.update(epoch_unfinished=True, pass_unfinished=True, last_epoch_took=None)
        ended = _metrics(metrics).ended or ()
        reopened = [entry for entry in metrics["earlier"] if entry["name"] in ended]
        new["metrics"] = {**metrics, "current": [*reopened, *metrics["current"]], "ended": None}
        new["pass_end"] = count if new["epoch"] != state["epoch"] else None
    elif agreed_epoch == state["epoch"] and state["best"]:
        # All ranks had judged the last epoch, so rank 0's own mean must not be judged again.
        ended = metrics["ended"] and [n for n in metrics["ended"] if n != state["best"]["name"]]
        new["metrics"] = {**metrics, "ended": ended}
    return new


_MIGRATIONS = _from_version_1, _from_version_2, _from_version_3, _from_version_4


def _position(now: Position, state: Mapping[str, Any], count: float) -> Position:
    start = checks.number("epoch_start", state["epoch_start"])
    epoch = checks.whole("epoch", state["epoch"])
    first_epoch = checks.whole("first_epoch", state["first_epoch"])
    if start > count or first_epoch > epoch:
        raise ValueError("its counts contradict each other")
    is_unfinished = _flag(state, "epoch_unfinished")
    position = now._replace(
        seen_epoch_length=_number_or_none(state, "epoch_length", positive=True),
        state=EpochState.RESUMED if is_unfinished else EpochState.RUNNING,
        epoch=epoch,
        first_epoch=first_epoch,
        has_had_an_owner=_flag(state, "has_epochs"),
        start=start,
        len_misleads=_flag(state, "len_misleads"),
        resumed_at=count,
    )
    return position.rejoined(count)


def _last_pass(state: Mapping[str, Any], count: float) -> LastPass:
    start, end, length = (_number_or_none(state, f"pass_{key}") for key in LastPass._fields)
    if (start or 0) > count:
        raise ValueError("its counts contradict each other")
    if _flag(state, "pass_unfinished") and end is None:
        end = math.inf
    return LastPass(start, end, length)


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
    given = {name: Given(follows) for name, follows in follows_step.items()}
    return MetricsState(current, earlier, ended, given, [*map(_name, listed("not_finite"))])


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

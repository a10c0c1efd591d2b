"""The wording of `SmoothRenderer`: each figure of a snapshot as a field of styled pieces."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from .. import _formatting as formatting
from .. import _phrases as phrases
from .._formatting import clean, text_width
from .._styled import BOLD, DIM, PLAIN, TRACK, Piece, width_of
from ..snapshot import Snapshot

NAMES = ("label", "bar", "percent", "count", "speed", "elapsed", "eta", "metrics", "stages")
GOOD, WARNING, BAD = "green", "yellow", "red"
SEPARATOR = " · "

_FULL, _HALF, _EMPTY = "━╸─"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
GLYPHS = _FULL + _HALF + _EMPTY + _SPINNER + SEPARATOR
_ASCII = str.maketrans(_FULL + _HALF + _EMPTY + _SPINNER, "#=-" + "||//---\\\\\\")
# With ten notches a second, a loop whose steps take a second would always show the same one.
_NOTCHES_A_SECOND = 11

_CLOCK_ROOM = len("47:59:59")
_NUMBER_ROOM = len("999.9999")
_TEXT_ROOM = 16


class Options(Protocol):
    """What the layout needs to know of a `SmoothRenderer`."""

    bar_length: int
    colour: str
    fields: tuple[str, ...] | None
    metrics: tuple[str, ...] | None


class Field(NamedTuple):
    """A figure with its name or unit. Lines break between fields."""

    name: str
    pieces: tuple[Piece, ...]
    width: int
    # The layout sets this many columns aside, so that it holds still while the figure changes.
    room: int


def field(name: str, *pieces: Piece, spare: int = 0) -> Field:
    """Make a field that may grow by `spare` columns."""
    width = width_of(pieces)
    return Field(name, pieces, width, width + max(0, spare))


def in_ascii(text: str) -> str:
    """Replace our glyphs by ASCII of the same width."""
    return text.translate(_ASCII).replace(SEPARATOR, " | ")


def is_chosen(options: Options, name: str) -> bool:
    return options.fields is None or name in options.fields


def figure(name: str, snapshot: Snapshot) -> Field | None:
    """Return the label, percent, count, speed, elapsed time or ETA, if the run has that."""
    if name == "label":
        return field(name, Piece(text)) if (text := clean(snapshot.label or "")) else None
    if name == "count":
        return epoch(snapshot) if snapshot.epoch is not None else count(snapshot)
    if name == "speed":
        return speed(snapshot, str.rjust)
    if name == "elapsed":
        return elapsed(snapshot)
    if snapshot.training_length is None:
        return None
    return percent(snapshot.fraction) if name == "percent" else eta(snapshot)


def bar(options: Options, snapshot: Snapshot, fraction: float | None, length: int) -> Field:
    """Draw a bar in steps of half a column. It is full only when the fraction is 1."""
    fraction = min(max(fraction or 0.0, 0.0), 1.0)
    # The nudge makes up for floats: 0.58 * 100 is a little under 58.
    halves = min(math.floor(fraction * length * 2 + 1e-9), length * 2 - (fraction < 1))
    done = _FULL * (halves // 2) + _HALF * (halves % 2)
    filled = Piece(done, _colour(options, snapshot), (fraction, length))
    return Field("bar", (filled, Piece(_EMPTY * (length - len(done)), TRACK)), length, length)


def spinner(options: Options, snapshot: Snapshot) -> Field:
    """Stand in for a bar of unknown length. The spinner turns only while the count moves."""
    notch = int((snapshot.elapsed - snapshot.idle) * _NOTCHES_A_SECOND + 1e-6)
    return field("bar", Piece(_SPINNER[notch % len(_SPINNER)], _colour(options, snapshot)))


def _colour(options: Options, snapshot: Snapshot) -> str:
    return options.colour if snapshot.stall is None else WARNING


def percent(fraction: float | None) -> Field:
    return field("percent", Piece(f"{formatting.percent(fraction, 0):>4}", BOLD))


def count(snapshot: Snapshot) -> Field:
    """Word the count, as in ``158/300``, ``21/40 file``, ``133/419 MB`` or ``12,408 file``."""
    total = _total_iterations(snapshot)
    if total is None:
        done = number(snapshot, snapshot.iteration)
        return field("count", Piece(amount(snapshot)), spare=_NUMBER_ROOM - len(done))
    unit = "" if snapshot.unit in ("iter", "B", "") else f" {clean(snapshot.unit)}"
    return field("count", Piece(_out_of(snapshot, total) + unit))


def epoch(snapshot: Snapshot) -> Field:
    """Word the epoch in progress, as in ``epoch 4/6``."""
    # An epoch whose steps are all done is still in progress while it is validated.
    current = max(1, (snapshot.epoch or 0) + (snapshot.epoch_fraction != 1))
    text = f"{current:,}"
    if (length := snapshot.training_length) and length[1] == "epoch":
        last = math.ceil(length[0])
        text = f"{min(current, last):>{len(f'{last:,}')},}/{last:,}"
    return field("count", Piece("epoch ", DIM), Piece(text))


def iteration(snapshot: Snapshot) -> Field:
    """Word the count of a run with epochs, as in ``iter 634/1,200``."""
    total = _total_iterations(snapshot)
    text = number(snapshot, snapshot.iteration) if total is None else _out_of(snapshot, total)
    unit = "" if snapshot.unit in ("B", "") else f"{clean(snapshot.unit)} "
    return field("count", Piece(unit, DIM), Piece(text))


def _total_iterations(snapshot: Snapshot) -> float | None:
    if snapshot.training_length is None:
        return None
    total, unit = snapshot.training_length
    if unit == "iteration":
        return total
    if unit == "epoch" and snapshot.iteration and snapshot.epoch_detail:
        # A mean that is not whole shows that the epochs differ, so the total would be a guess.
        each = snapshot.iteration / snapshot.epoch_detail
        if 1 <= each < 2**53 and math.isclose(each, round(each)):
            return math.ceil(round(each) * total - 1e-6)
    return None


def _out_of(snapshot: Snapshot, total: float) -> str:
    whole = number(snapshot, total)
    if snapshot.unit == "B" and total >= 999.5:  # Both numbers take the unit of the total.
        scale = 1000 ** round(math.log(total / float(whole.split()[0]), 1000))
        return f"{_three_digits(snapshot.iteration / scale):>4}/{whole}"
    done = number(snapshot, snapshot.iteration).removesuffix(" B")
    room = len("10.5M") if phrases.is_scaled(snapshot) else len(whole)
    return f"{done:>{room}}/{whole}"


def number(snapshot: Snapshot, value: float) -> str:
    """Write a count of the run's units. Bytes and very large counts are scaled."""
    if snapshot.unit == "B":
        return formatting.scaled_bytes(value)
    if phrases.is_scaled(snapshot):
        return formatting.scaled(value)
    if value == int(value):
        return f"{int(value):,}"
    return f"{value:,.2f}"


def amount(snapshot: Snapshot) -> str:
    """Word what is done, as in ``1,200 iter`` or ``419 MB``."""
    done = number(snapshot, snapshot.iteration)
    return done if snapshot.unit in ("B", "") else f"{done} {clean(snapshot.unit)}"


def speed(snapshot: Snapshot, pad: Callable[[str, int], str] | None = None) -> Field:
    """Word the speed in three digits, or the seconds that a step takes if that is over one.

    `pad` is `str.rjust` or `str.ljust`. It keeps the field as wide at 101 as it is at 99.9.
    """
    rate, unit = snapshot.speed, clean(snapshot.unit)
    per_second = "iters/sec" if unit == "iter" else f"{unit}/sec"
    room = len("1,930 ") + text_width(per_second) + (unit == "B")
    if rate is None or rate == math.inf:
        digits, words = "?", per_second
    elif unit == "B":
        digits, words = f"{formatting.scaled_bytes(rate)}/sec".split()
    elif 1e-12 < rate < 0.9995:
        digits, words = _three_digits(1 / rate), f"sec/{unit or 'iter'}"
    else:
        digits, words = _three_digits(rate), per_second
    text = f"{digits} {words}"
    if pad:
        text = pad(text, len(f"99.9 {words}"))
    return field("speed", Piece(text), spare=room - text_width(text))


def _three_digits(value: float) -> str:
    if value < 999.5:
        return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"
    return f"{round(value, -1):,.0f}" if value < 9995 else formatting.scaled(value)


def clock(seconds: float) -> str:
    """Write a duration as in ``0:42``, ``4:53:02`` or, over two days, ``3d 04h``."""
    minutes, whole_seconds = divmod(int(seconds + 1e-6), 60)
    hours = minutes // 60
    if hours >= 48:
        return f"{hours // 24:,}d {hours % 24:02}h"
    return formatting.hours(seconds) if hours else f"{minutes}:{whole_seconds:02}"


def took(seconds: float) -> str:
    """Like `clock`, but less than a second is written as in ``0.25s``."""
    return f"{seconds:.2f}s" if seconds < 0.995 else clock(max(seconds, 1))


def elapsed(snapshot: Snapshot) -> Field:
    time = clock(snapshot.elapsed)
    return field("elapsed", Piece(time), Piece(" elapsed", DIM), spare=_CLOCK_ROOM - len(time))


def eta(snapshot: Snapshot, style: str = PLAIN) -> Field:
    """The ETA is rounded up, so that zero means done. It is as wide as the whole run's time."""
    time = "?"
    if snapshot.eta is not None:
        whole_run = clock(snapshot.elapsed + snapshot.eta + 1)
        time = clock(math.ceil(snapshot.eta - 1e-6)).rjust(len(whole_run))
    return field("eta", Piece("ETA ", DIM), Piece(time, style), spare=_CLOCK_ROOM - len(time))


def ends(snapshot: Snapshot) -> list[Field]:
    """Give the time of day at which a long run will end."""
    word, space, when = phrases.ends(snapshot).partition(" ")
    return [field("ends", Piece(word + space, DIM), Piece(when))] if when else []


def alerts(snapshot: Snapshot) -> list[Field]:
    """Tell of a stall, a slow rank, and a deadline that will be missed."""
    texts = phrases.alerts(snapshot)
    if snapshot.stall is not None:
        texts.insert(0, phrases.stall(snapshot, clock))
    return [field("alert", Piece(text, WARNING)) for text in texts]


def value(metric: object) -> str:
    """Write the value of a metric."""
    if not isinstance(metric, float):
        return clean(str(metric))
    if metric == 0 or 0.001 <= abs(metric) < 999.99995:
        return f"{metric + 0.0:.4f}"  # Adding zero turns -0.0 into 0.0.
    short = f"{metric:.1e}"  # It is enough for a round value, such as a learning rate.
    return short if math.isclose(float(short), metric) else f"{metric:.2e}"


def chosen_metrics(options: Options, names: Iterable[str]) -> list[str]:
    """Return those of `names` that the `metrics` option asks for, in the option's order."""
    names = list(names)
    if options.metrics is None:
        return names
    # A name such as "loss[0]" does not match itself as a pattern.
    matches = (
        name
        for wanted in options.metrics
        for name in names
        if name == wanted or fnmatchcase(name, wanted)
    )
    return list(dict.fromkeys(matches))


def values(options: Options, snapshot: Snapshot) -> list[Field]:
    """Return the metrics and the tallies. Before them it says whose they are, if that matters."""
    metrics = snapshot.metrics
    shown = [_metric(name, metrics[name]) for name in chosen_metrics(options, metrics)]
    for name in snapshot.tallies:
        text = phrases.tally(snapshot, name)
        shown.append(_named("metrics", name, text, len("10.5M (41.2K/sec)")))
    return ranks(snapshot) + shown if shown else []


def _metric(name: str, metric: object) -> Field:
    text = value(metric)
    if isinstance(metric, float):
        return _named("metrics", name, text, _NUMBER_ROOM, PLAIN if math.isfinite(metric) else BAD)
    step = _NUMBER_ROOM if isinstance(metric, int) else _TEXT_ROOM
    return _named("metrics", name, text, step * max(1, math.ceil(text_width(text) / step)))


def ranks(snapshot: Snapshot) -> list[Field]:
    return [field("ranks", Piece(phrases.ranks(snapshot), DIM))] if snapshot.ranks else []


def best(snapshot: Snapshot) -> list[Field]:
    if (found := snapshot.best) is None:
        return []
    when = phrases.when_best(found, lambda iteration: number(snapshot, iteration))
    text = f"{value(found.value)} ({when})"
    return [_named("best", f"best {found.name}", text, len("999.9999 (iteration 10,000)"))]


def stages(snapshot: Snapshot) -> list[Field]:
    shares = phrases.stage_shares(snapshot)
    return [_named("stages", name, f"{share:.0%}", len("100%")) for name, share in shares]


def _named(kind: str, name: str, text: str, room: int, style: str = PLAIN) -> Field:
    spare = room - text_width(text)
    return field(kind, Piece(f"{clean(name)} ", DIM), Piece(text, style), spare=spare)

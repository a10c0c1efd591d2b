"""The wording of `SmoothRenderer`: each figure of a snapshot as a field of styled pieces."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from ..._util import formatting
from ..._util.formatting import clean, shorten, text_width
from ...snapshot import Snapshot
from .. import phrases
from ..styled import BAD, BOLD, DIM, PLAIN, TRACK, WARNING, Piece, width_of

if TYPE_CHECKING:
    from ...renderer import SmoothRenderer

EXTRAS = ("metrics", "stages")
NAMES = ("label", "bar", "percent", "count", "speed", "elapsed", "eta", *EXTRAS)
SEPARATOR = " · "

_FULL, _HALF, _EMPTY = "━╸─"
GLYPHS = _FULL + _HALF + _EMPTY + SEPARATOR
ASCII_BAR = str.maketrans(_FULL + _HALF + _EMPTY, "#=-")
# With a round number, a loop whose steps take that long would always show the same place.
_SECONDS_A_SWEEP = 2.3

_CLOCK_ROOM = len("47:59:59")
_NUMBER_ROOM = len("999.9999")
_TALLY_ROOM = len("10.5M (41.2K/sec) ")
_BEST_ROOM = len("999.9999 (iteration 10,000)")
_METRIC_ROOM = len("-2.16e-04")


class Room:
    """The columns that one bar has taken so far. Later frames keep to them, and so hold still."""

    def __init__(self, label: str = "") -> None:
        self.first_label, self.widest_label = label, text_width(label)
        self.drawn: dict[str, int] = {}  # This has the width of each column in the latest frame.
        self.metrics: set[str] = set()  # These were shown while the latest epoch took its steps.

    def note_label(self, label: str) -> None:
        self.first_label = self.first_label or label
        self.widest_label = max(self.widest_label, text_width(label))


class Bar(NamedTuple):
    """What the layout needs to know of one open bar."""

    options: SmoothRenderer
    snapshot: Snapshot
    room: Room
    unchanged: Collection[str] = ()  # These metrics still have the values that the table shows.
    is_nested: bool = False
    is_worker: bool = False  # It is the loop of a worker process.
    lacks: Collection[str] = ()  # It has none of these figures.

    @property
    def label(self) -> str:
        return clean(self.snapshot.label or "")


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
    return Field(name, pieces, width, width + spare if spare > 0 else width)


def has_end(snapshot: Snapshot) -> bool:
    """Say whether the run has a length, and has not gone past it."""
    is_past = snapshot.fraction == 1 and snapshot.eta is None
    return snapshot.training_length is not None and not is_past


def is_still(snapshot: Snapshot) -> bool:
    """Say whether the run is stalled, paused or skipping, so that its speed says nothing."""
    return snapshot.stall is not None or snapshot.paused or snapshot.skipping


def label(text: str, width: int) -> Field:
    """Cut or pad a clean label to `width` columns."""
    text = shorten(text, width)
    return Field("label", (Piece(text + " " * (width - text_width(text))),), width, width)


def figure(name: str, bar: Bar) -> Field | None:
    """Return the percent, count, speed, elapsed time or ETA, if the run has that.

    For the bar and the label, an empty field keeps the place until their width is known.
    """
    snapshot = bar.snapshot
    if name in bar.lacks:
        return None
    if name in ("bar", "label"):
        return field(name)
    if name == "count":
        return epoch(snapshot) if snapshot.epoch is not None else count(snapshot)
    if name == "speed":
        return speed(snapshot, is_padded=True)
    if name == "elapsed":
        return elapsed(snapshot)
    if not has_end(snapshot):
        return None
    return percent(snapshot.fraction) if name == "percent" else eta(snapshot)


def whole_bar(snapshot: Snapshot, length: int, colour: str) -> Field:
    """Draw the bar of the whole run, or a pulse if its end is not known."""
    colour = WARNING if is_still(snapshot) else colour
    if has_end(snapshot):
        return filled_bar(snapshot.fraction or 0, length, colour)
    # The pulse moves only while the count does.
    size = max(1, length // 4)
    phase = (snapshot.elapsed - snapshot.idle) / _SECONDS_A_SWEEP % 1
    head = 1 + int(phase * (length + size - 1))
    start, end = max(0, head - size), min(head, length)
    span = start / max(1, length), end / max(1, length), length
    lit = Piece(_FULL * (end - start), colour, span)
    pieces = Piece(_EMPTY * start, TRACK), lit, Piece(_EMPTY * (length - end), TRACK)
    return Field("bar", pieces, length, length)


def filled_bar(fraction: float, length: int, colour: str) -> Field:
    """Draw a bar in steps of half a column. It is full only when the fraction is 1."""
    fraction = min(max(fraction, 0.0), 1.0)
    # The nudge makes up for floats: 0.58 * 100 is a little under 58.
    halves = min(math.floor(fraction * length * 2 + 1e-9), length * 2 - (fraction < 1))
    done = _FULL * (halves // 2) + _HALF * (halves % 2) if length else ""
    filled = Piece(done, colour, (0, fraction, length))
    return Field("bar", (filled, Piece(_EMPTY * (length - len(done)), TRACK)), length, length)


def percent(fraction: float | None) -> Field:
    return field("percent", Piece(f"{formatting.percent(fraction, 0):>4}", BOLD))


def count(snapshot: Snapshot) -> Field:
    """Word the count, as in ``158/300``, ``21/40 file``, ``133/419 MB`` or ``12,408 file``."""
    total = total_iterations(snapshot)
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
    total = total_iterations(snapshot)
    text = number(snapshot, snapshot.iteration) if total is None else _out_of(snapshot, total)
    unit = "" if snapshot.unit in ("B", "") else f"{clean(snapshot.unit)} "
    return field("count", Piece(unit, DIM), Piece(text))


def total_iterations(snapshot: Snapshot) -> float | None:
    total, unit = snapshot.training_length or (None, "")
    if total is not None and unit == "epoch" and snapshot.epoch_length:
        # The earlier epochs may have had other lengths.
        left = (total - (snapshot.epoch_detail or 0)) * snapshot.epoch_length
        return math.ceil(snapshot.iteration + max(0, left) - 1e-6)
    return total if unit == "iteration" else None


def _out_of(snapshot: Snapshot, total: float) -> str:
    whole = number(snapshot, total)
    if snapshot.unit == "B" and total >= 999.5:  # Both numbers take the unit of the total.
        scale = 1000 ** round(math.log(total / float(whole.split()[0]), 1000))
        return f"{_three_digits(snapshot.iteration / scale):>4}/{whole}"
    done = number(snapshot, snapshot.iteration).removesuffix(" B")
    room = len("10.5M") if phrases.is_scaled(snapshot) else len(whole)
    return f"{done:>{room}}/{whole}"


def number(snapshot: Snapshot, value: float) -> str:
    """Write a count of the run's units, with commas between the thousands."""
    return phrases.number(snapshot, value, lambda n: f"{int(n):,}" if n == int(n) else f"{n:,.2f}")


def amount(snapshot: Snapshot, total: float | None = None) -> str:
    """Word what is done, as in ``1,200 iter``, ``275/3,000 iter`` or ``419 MB``."""
    done = number(snapshot, snapshot.iteration) if total is None else _out_of(snapshot, total)
    return done.lstrip() + ("" if snapshot.unit in ("B", "") else f" {clean(snapshot.unit)}")


def speed(snapshot: Snapshot, *, is_padded: bool = False) -> Field:
    """Word the speed in three digits, or the seconds that a step takes if that is over one.

    Padding keeps the field as wide at 101 as it is at 99.9.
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
    text = f"{digits:>4} {words}" if is_padded else f"{digits} {words}"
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
    """Word the elapsed time, and by how much it has passed a length in seconds."""
    time = clock(snapshot.elapsed)
    pieces = [Piece(time), Piece(" elapsed", DIM)]
    seconds, unit = snapshot.training_length or (0, "")
    if unit == "second" and not has_end(snapshot):
        overrun = clock(max(0, snapshot.elapsed - seconds))
        pieces += Piece(SEPARATOR, DIM), Piece(f"{overrun} over", WARNING)
    return field("elapsed", *pieces, spare=_CLOCK_ROOM - len(time))


def eta(snapshot: Snapshot) -> Field:
    """The ETA is rounded up, so that zero means done. It is as wide as the whole run's time."""
    time = "?"
    if snapshot.eta is not None:
        whole_run = clock(snapshot.elapsed + snapshot.eta + 1)
        time = clock(math.ceil(snapshot.eta - 1e-6)).rjust(len(whole_run))
    return field("eta", Piece("ETA ", DIM), Piece(time), spare=_CLOCK_ROOM - len(time))


def ends(snapshot: Snapshot) -> list[Field]:
    """Give the time of day at which a long run will end."""
    word, space, when = phrases.ends(snapshot).partition(" ")
    return [field("ends", Piece(word + space, DIM), Piece(when))] if when else []


def alerts(snapshot: Snapshot) -> list[Field]:
    """Tell of a stall, a pause, skipped items, a slow rank, and a deadline that will be missed."""
    texts = phrases.alerts(snapshot)
    if snapshot.stall is not None:
        texts.insert(0, phrases.stall(snapshot, clock))
    return [field("alert", Piece(text, WARNING)) for text in texts]


def needs_exponent(metric: object) -> bool:
    size = abs(metric) if isinstance(metric, float) else 0
    return 0 < size < 0.001 or 999.99995 <= size < math.inf


def value(metric: object, *, scientific: bool = False) -> str:
    """Write the value of a metric. A float has three significant digits at least."""
    if not isinstance(metric, float):
        return clean(str(metric))
    if scientific or needs_exponent(metric):
        return f"{metric + 0.0:.2e}"  # Adding zero turns -0.0 into 0.0.
    return f"{metric + 0.0:.{5 if 0 < abs(metric) < 0.009995 else 4}f}"


def styled_value(snapshot: Snapshot, name: str, *, scientific: bool = False) -> Piece:
    """Write a metric's value, and say so if it is only rank 0's."""
    given, whose = snapshot.metrics[name], " (rank 0)" if name in snapshot.own_metrics else ""
    is_bad = isinstance(given, float) and not math.isfinite(given)
    return Piece(value(given, scientific=scientific) + whose, BAD if is_bad else PLAIN)


def chosen_metrics(patterns: Iterable[str] | None, names: Collection[str]) -> list[str]:
    """Return those of `names` that the `metrics` option asks for, in the option's order."""
    chosen = list(names) if patterns is None else []
    for wanted in patterns or ():  # A name such as "loss[0]" does not match itself as a pattern.
        chosen += [name for name in names if name == wanted or fnmatchcase(name, wanted)]
    return list(dict.fromkeys(chosen))


def metric(snapshot: Snapshot, name: str) -> Field:
    """Word a metric of a running bar. Any float fits in its room, and longer text gets more."""
    shown = styled_value(snapshot, name)
    width = text_width(shown.text)
    room = _METRIC_ROOM if width <= _METRIC_ROOM else (width // _METRIC_ROOM + 1) * _METRIC_ROOM
    return named("metrics", name, shown, spare=room - width)


def tallies(snapshot: Snapshot) -> list[Field]:
    texts = {name: phrases.tally(snapshot, name) for name in snapshot.tallies}
    return [named("metrics", n, Piece(t), spare=_TALLY_ROOM - len(t)) for n, t in texts.items()]


def ranks(snapshot: Snapshot) -> list[Field]:
    return [field("ranks", Piece(phrases.ranks(snapshot), DIM))] if snapshot.ranks else []


def best(snapshot: Snapshot) -> list[Field]:
    if (found := snapshot.best) is None:
        return []
    when = phrases.when_best(found, lambda iteration: number(snapshot, iteration))
    text = f"{value(found.value)} ({when})"
    return [named("best", f"best {found.name}", Piece(text), spare=_BEST_ROOM - len(text))]


def stages(snapshot: Snapshot) -> list[Field]:
    texts = {name: f"{share:.0%}" for name, share in phrases.stage_shares(snapshot)}
    return [named("stages", n, Piece(t), spare=len("100%") - len(t)) for n, t in texts.items()]


def named(kind: str, name: str, *pieces: Piece, spare: int = 0) -> Field:
    """Put `name` before a value that may grow by `spare` columns."""
    return field(kind, Piece(f"{clean(name)} ", DIM), *pieces, spare=spare)

"""The two renderers, which turn a snapshot into lines, and the lines of a plain log.

The layout of `Renderer` is here. That of `SmoothRenderer` is in `_smooth`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from ._core.events import Event, Kind, Outcome
from ._look import phrases
from ._look.smooth import block
from ._look.smooth.fields import NAMES
from ._look.smooth.lasting import OUTCOME_COLOURS
from ._look.styled import Piece, check_colour, join
from ._util import checks, formatting
from ._util.formatting import clean, clip, shorten, text_width, wrap
from .snapshot import Snapshot

__all__ = ["Renderer", "SmoothRenderer"]

BLOCKS = "▏▎▍▌▋▊▉█"
_FEWEST_MARKS = 4
# A bar of one line keeps the first number of marks before its label is cut, and has at most the
# second.
_MARKS_IN_A_LINE = 10, 20
_LABEL_COLUMNS = 10
_BAR_COLOUR = "cyan"


class SmoothRenderer:
    """The look that a bar has on a terminal and in a notebook, unless it is given a renderer.

    Pass it to a bar as ``renderer=SmoothRenderer(...)``. Plain logs and JSON lines do not change.

    Args:
        bar_length: The most columns that the bar may take. It is shorter where room is short.
        colour: The bar's colour: a terminal colour such as ``"magenta"``, an X11 name such as
            ``"orange"``, or ``"#rrggbb"``.
        fields: The figures to show, in order, out of ``"label"``, ``"bar"``, ``"percent"``,
            ``"count"``, ``"speed"``, ``"elapsed"``, ``"eta"``, ``"metrics"`` and ``"stages"``.
            By default they are chosen to suit the run and the width.
        metrics: The metrics to show, in order, by name or by a pattern such as ``"val_*"``.
            By default all are shown.
    """

    # These serve a subclass that does not call __init__.
    bar_length = 50
    colour = "cyan"
    fields: tuple[str, ...] | None = None
    metrics: tuple[str, ...] | None = None

    def __init__(
        self,
        bar_length: int = 50,
        *,
        colour: str = "cyan",
        fields: Iterable[str] | None = None,
        metrics: Iterable[str] | None = None,
    ) -> None:
        self.bar_length = checks.whole("bar_length", bar_length, positive=True)
        self.colour = check_colour(colour)
        self.fields = None if fields is None else _check_fields(fields)
        takes = "a list of names, or of patterns such as 'val_*'"
        self.metrics = None if metrics is None else _check_strings("metrics", metrics, takes)

    def render(self, snapshot: Snapshot, width: int) -> list[str]:
        """Return the bar's lines as text without escape codes, none wider than `width` columns."""
        return block.lines(self, snapshot, width)


def _check_fields(fields: object) -> tuple[str, ...]:
    takes = "a list of one or more of " + ", ".join(map(repr, NAMES)) + ", each at most once"
    names = _check_strings("fields", fields, takes)
    for name in names:
        checks.choice("each of fields", name, NAMES)
    if not names or len(set(names)) < len(names):
        raise ValueError(checks.wrong("fields", takes, list(names)))
    return names


def _check_strings(name: str, given: object, takes: str) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, (str, bytes)):
        strings = tuple(given)
        if all(isinstance(each, str) for each in strings):
            return strings
    raise TypeError(checks.wrong(name, takes, given))


class Renderer:
    """The layout of Chainer's progress bar. Pass it to a bar as ``renderer=Renderer(...)``.

    Args:
        bar_length: The most marks that a bar may have.
        style: ``"classic"`` draws bars in ASCII, and ``"blocks"`` in Unicode blocks.
            ``"line"`` puts everything in one line.
    """

    def __init__(self, bar_length: int = 50, style: str = "classic") -> None:
        self.bar_length = checks.whole("bar_length", bar_length, positive=True)
        self.style = checks.choice("style", style, ("classic", "blocks", "line"))

    def render(self, snapshot: Snapshot, width: int) -> list[str]:
        """Return the bar's lines as text without escape codes, none wider than `width` columns."""
        if self.style == "line":
            return compact(self, snapshot, width)
        lines = wrap([clean(snapshot.label)], width) if snapshot.label else []
        if snapshot.training_length:
            lines.append(self._bar_line("total", snapshot.fraction, width))
        if snapshot.epoch is not None:
            lines.append(self._bar_line("this epoch", snapshot.epoch_fraction, width))
        lines += _status_lines(snapshot, width)
        lines += _speed_lines(snapshot, width)
        lines += wrap(phrases.alerts(snapshot), width, " | ")
        lines += wrap(_values(snapshot), width, "  ")
        return lines + wrap(phrases.stages(snapshot), width, " | ")

    def _bar_line(self, name: str, fraction: float | None, width: int) -> str:
        percent = formatting.percent(fraction)
        marks = min(self.bar_length, width - len("this epoch [] 100.00%"))
        if marks >= min(self.bar_length, _FEWEST_MARKS):
            return _bar(f"{name:>10} ", fraction, marks, self.style, f" {percent:>6}")
        named = f"{name} {percent}"
        return named if len(named) <= width else clip(percent, width)


def compact(renderer: Renderer, snapshot: Snapshot, width: int, rows: int = 1) -> list[str]:
    """Lay out the most useful figures in at most `rows` lines."""
    known = snapshot.training_length is not None
    elapsed = f"elapsed {formatting.duration(snapshot.elapsed)}"
    figures = [phrases.short_status(snapshot)]
    if known:
        figures = [formatting.percent(snapshot.fraction), phrases.eta(snapshot), *figures]
    else:
        figures.append(elapsed)
    pace = phrases.pace(snapshot)
    values = phrases.alerts(snapshot) + _values(snapshot)
    label = clean(snapshot.label or "")
    if rows > 1:
        return wrap([shorten(label, width // 3), *figures, pace, *values], width)[:rows]

    # The label gives way first, down to a quarter of the line; then the speed, but not a stall.
    fewest, most = (min(marks, renderer.bar_length) for marks in _MARKS_IN_A_LINE)
    room = width - (fewest + 3 if known else 0) - 1
    least_label = min(text_width(label), width // 4)
    pieces = [*figures, pace, *values]
    if values and snapshot.stall is None and text_width(" ".join(pieces)) > room - least_label:
        pieces = [*figures, *values]
    label = shorten(label, max(least_label, room - text_width(" ".join(pieces))))
    lead = label + " " if label else ""
    spare = width - text_width(lead + " ".join(pieces)) - (most + 3 if known else 0)
    if label:  # This lines the bar up with those of a block.
        lead += " " * min(spare, _LABEL_COLUMNS - text_width(label))
    pieces += filter(None, [phrases.ends(snapshot), elapsed if known else ""])
    pieces += filter(None, [" | ".join(phrases.stages(snapshot))])
    after_lead = width - text_width(lead)
    marks = min(max(most + spare, fewest), most, after_lead - text_width(" ".join(figures)) - 3)
    if known and marks >= min(fewest, _FEWEST_MARKS):
        text = wrap(pieces, after_lead - marks - 3)[0]
        return [_bar(lead, snapshot.fraction, marks, renderer.style, f" {text}")]
    if text_width(figures[0]) > after_lead:
        return wrap(pieces, width)[:1]
    return [lead + wrap(pieces, after_lead)[0]]


def lasting_line(event: Event) -> str:
    """Word an event as a line that stands alone, in a log or above the block of `Renderer`."""
    snapshot = event.snapshot
    label = f"{clean(snapshot.label)}: " if snapshot.label else ""
    if event.outcome:
        word, colour = event.outcome.value.capitalize(), OUTCOME_COLOURS[event.outcome]
        return join([Piece(label), Piece(word, colour), Piece(_how_it_ended(event))])
    took = phrases.epoch_took(*event.epoch_took) if event.epoch_took else ""
    if event.kind is Kind.FRAME:
        fields = [
            f"{formatting.percent(snapshot.fraction):>7}" if snapshot.training_length else "",
            " ".join(phrases.status(snapshot)),
            phrases.pace(snapshot),
            ", ".join(filter(None, (phrases.eta(snapshot), phrases.ends(snapshot)))),
            *phrases.troubles(snapshot),
            took,
            " ".join(phrases.metrics(snapshot)),
            *phrases.tallies(snapshot),
            *phrases.stages(snapshot),
            *phrases.about_values(snapshot),
            phrases.started(*event.started) if event.started else "",
            *phrases.paused(snapshot),
        ]
    elif event.kind is Kind.EPOCH:
        fields = [took, " ".join(phrases.metrics(snapshot))]
    elif event.kind is Kind.LOG:
        done = " ".join(phrases.counts(snapshot))
        fields = [done, " ".join(phrases.metrics(snapshot, event.logged))]
    else:
        fields = [clean(event.text or "")]
    if event.kind in (Kind.EPOCH, Kind.LOG):
        fields += [phrases.ranks(snapshot), "best" if event.is_best else ""]
    # The stamp keeps one form all through a log, for those who parse it.
    return f"[{formatting.hours(snapshot.elapsed)}] {label}" + " | ".join(filter(None, fields))


def _how_it_ended(event: Event) -> str:
    snapshot, why = event.snapshot, event.text
    words = [
        f" ({clean(why)}) at" if why else "" if event.outcome is Outcome.FINISHED else " at",
        *phrases.counts(snapshot),
        f"in {formatting.duration(snapshot.elapsed)}",
        f"({phrases.pace(snapshot)})",
        *phrases.metrics(snapshot),
    ]
    fields = [" ".join(words), *phrases.tallies(snapshot), *phrases.stages(snapshot)]
    fields += [phrases.best(snapshot), phrases.ranks(snapshot), *phrases.exact_means(snapshot)]
    return " | ".join(filter(None, fields))


def _values(snapshot: Snapshot) -> list[str]:
    return phrases.metrics(snapshot) + phrases.tallies(snapshot) + phrases.about_values(snapshot)


def _bar(before: str, fraction: float | None, marks: int, style: str, after: str) -> str:
    parts = len(BLOCKS) if style == "blocks" else 1
    # The nudge makes up for floats: 0.58 * 50 is a little under 29.
    filled = math.floor((fraction or 0) * marks * parts + 1e-9)
    filled = max(0, min(filled, marks * parts - (0 if (fraction or 0) >= 1 else 1)))
    if style == "blocks":
        full, part = divmod(filled, parts)
        done, empty = BLOCKS[-1] * full + (BLOCKS[part - 1] if part else ""), " "
    else:
        done, empty = "#" * filled, "."
    rest = f"{empty * (marks - len(done))}]{after}"
    return join([Piece(f"{before}["), Piece(done, _BAR_COLOUR), Piece(rest)])


def _status_lines(snapshot: Snapshot, width: int) -> list[str]:
    pieces = phrases.status(snapshot)
    for more in (f"elapsed {formatting.duration(snapshot.elapsed)}", phrases.step_time(snapshot)):
        if more:
            pieces[-1] += ","
            pieces.append(more)
    return _aligned(pieces, width) or wrap(pieces, width)


def _speed_lines(snapshot: Snapshot, width: int) -> list[str]:
    stall, ends = phrases.stall(snapshot), phrases.ends(snapshot)
    first, last = [f"{stall or phrases.speed(snapshot)}."], [f"({ends})"] if ends else []
    short = long = first
    if snapshot.training_length:
        short = [*first, phrases.eta(snapshot), *last]
        long = [*first, f"Estimated time to finish: {formatting.time_left(snapshot.eta)}.", *last]
    if stall:
        return wrap(short, width)
    return _aligned(long, width) or _aligned(short, width) or wrap(short, width)


def _aligned(pieces: list[str], width: int) -> list[str]:
    """Return a line whose first number ends under the bars' names, unless it is too wide."""
    number, rest = " ".join(pieces).split(" ", 1)
    line = f"{number:>10} {rest}"
    return [line] if text_width(line) <= width else []

"""The layout of `Renderer`: Chainer's lines, or everything in one line. It must not change."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._util import formatting
from .._util.formatting import clean, clip, shorten, text_width, wrap
from ..snapshot import Snapshot
from . import phrases
from .styled import Piece, join

if TYPE_CHECKING:
    from ..renderer import Renderer

BLOCKS = "▏▎▍▌▋▊▉█"
_FEWEST_MARKS = 4
# A bar of one line keeps the first number of marks before its label is cut, and has at most the
# second.
_MARKS_IN_A_LINE = 10, 20
_LABEL_COLUMNS = 10
_BAR_COLOUR = "cyan"


def render(renderer: Renderer, snapshot: Snapshot, width: int) -> list[str]:
    """Lay a bar out in as many lines as its style likes."""
    if renderer.style == "line":
        return compact(renderer, snapshot, width)
    lines = wrap([clean(snapshot.label)], width) if snapshot.label else []
    if snapshot.training_length:
        lines.append(_bar_line(renderer, "total", snapshot.fraction, width))
    if snapshot.epoch is not None:
        lines.append(_bar_line(renderer, "this epoch", snapshot.epoch_fraction, width))
    lines += _status_lines(snapshot, width)
    lines += _speed_lines(snapshot, width)
    lines += wrap(phrases.alerts(snapshot), width, " | ")
    lines += wrap(_values(snapshot), width, "  ")
    return lines + wrap(phrases.stages(snapshot), width, " | ")


def block(renderer: Renderer, snapshot: Snapshot, width: int, rows: int) -> list[str]:
    """Lay a bar out in at most `rows` lines."""
    if rows != 1:
        lines = render(renderer, snapshot, width)
        if len(lines) <= rows:
            return lines
        # Metrics come last, so cut there as long as the figures above them stay.
        figures = snapshot._replace(metrics={}, tallies={}, best=None, show_stages=False)
        if len(render(renderer, figures, width)) <= rows:
            return lines[:rows]
    return compact(renderer, snapshot, width, rows)


def compact(renderer: Renderer, snapshot: Snapshot, width: int, rows: int = 1) -> list[str]:
    """Lay out the most useful figures in at most `rows` lines."""
    known = snapshot.training_length is not None
    elapsed = f"elapsed {formatting.duration(snapshot.elapsed)}"
    figures = [" ".join(phrases.status(snapshot))]
    total, unit = snapshot.training_length or (0, "")
    if unit == "iteration" and not phrases.is_scaled(snapshot):
        figures = [f"{formatting.count(snapshot.iteration)}/{formatting.count(total)}"]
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


def _bar_line(renderer: Renderer, name: str, fraction: float | None, width: int) -> str:
    percent = formatting.percent(fraction)
    marks = min(renderer.bar_length, width - len("this epoch [] 100.00%"))
    if marks >= min(renderer.bar_length, _FEWEST_MARKS):
        return _bar(f"{name:>10} ", fraction, marks, renderer.style, f" {percent:>6}")
    named = f"{name} {percent}"
    return named if len(named) <= width else clip(percent, width)


def _values(snapshot: Snapshot) -> list[str]:
    values = phrases.metrics(snapshot) + phrases.tallies(snapshot) + phrases.about_values(snapshot)
    return [*values, own] if (own := phrases.own_metrics(snapshot)) else values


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

"""A snapshot and a width, turned into the lines of the block."""

from __future__ import annotations

import math

from . import checks, formatting, phrases
from .formatting import clean, clip, text_width, wrap
from .snapshot import Snapshot

BLOCKS = "▏▎▍▌▋▊▉█"
_FEWEST_MARKS = 4
_BAR_COLOUR = "cyan"


class Renderer:
    """The default layout. ``style="blocks"`` draws smooth Unicode bars."""

    def __init__(self, bar_length: int = 50, style: str = "classic") -> None:
        self.bar_length = checks.whole("bar_length", bar_length, positive=True)
        self.style = checks.choice("style", style, ("classic", "blocks"))

    def render(self, snapshot: Snapshot, width: int) -> list[str]:
        """Plain lines, none wider than `width` columns."""
        lines = wrap([clean(snapshot.label)], width) if snapshot.label else []
        if snapshot.training_length:
            lines.append(self._bar_line("total", snapshot.fraction, width))
        if snapshot.epoch is not None:
            lines.append(self._bar_line("this epoch", snapshot.epoch_fraction, width))
        lines += _status_lines(snapshot, width)
        lines += _speed_lines(snapshot, width)
        lines += wrap(phrases.metrics(snapshot), width, "  ")
        return lines + wrap(phrases.stages(snapshot), width, " | ")

    def _bar_line(self, name: str, fraction: float | None, width: int) -> str:
        percent = formatting.percent(fraction)
        marks = min(self.bar_length, width - len("this epoch [] 100.00%"))
        if marks >= min(self.bar_length, _FEWEST_MARKS):
            return _bar(f"{name:>10} ", fraction, marks, self.style, f" {percent:>6}")
        named = f"{name} {percent}"
        return named if len(named) <= width else clip(percent, width)


def compact(renderer: Renderer, snapshot: Snapshot, width: int, rows: int = 1) -> list[str]:
    """The most useful figures in at most `rows` lines, for a nested bar or a tiny terminal."""
    done = formatting.count(snapshot.iteration)
    length = snapshot.training_length
    of_total = length and length[1] == "iteration" and f"{done}/{formatting.count(length[0])}"
    figures = [of_total or f"{done} {clean(snapshot.unit)}"]
    if length:
        eta = f"ETA {formatting.time_left(snapshot.eta)}"
        figures = [formatting.percent(snapshot.fraction), eta, *figures]
    else:
        figures.append(f"elapsed {formatting.duration(snapshot.elapsed)}")
    speed = f"{formatting.rate(snapshot.speed)} {phrases.speed_unit(snapshot)}"
    extras = [speed, *phrases.metrics(snapshot)]
    label = clip(clean(snapshot.label or ""), max(width // 3, width - 40))
    if rows == 1:
        lead = label + " " * max(1, 11 - text_width(label))
        marks = min(renderer.bar_length, 20, width - text_width(lead + " ".join(figures)) - 3)
        if length and marks >= _FEWEST_MARKS:
            text = wrap(figures + extras, width - text_width(lead) - marks - 3)[0]
            return [_bar(lead, snapshot.fraction, marks, renderer.style, f" {text}")]
    return wrap([label, *figures, *extras], width)[:rows]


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
    return formatting.accent(f"{before}[", done, rest, _BAR_COLOUR)


def _status_lines(snapshot: Snapshot, width: int) -> list[str]:
    pieces = phrases.status(snapshot)
    pieces[-1] += ","
    pieces.append(f"elapsed {formatting.duration(snapshot.elapsed)}")
    return _aligned(pieces, width) or wrap(pieces, width)


def _speed_lines(snapshot: Snapshot, width: int) -> list[str]:
    speed = f"{formatting.rate(snapshot.speed)} {phrases.speed_unit(snapshot)}."
    if not snapshot.training_length:
        return _aligned([speed], width) or wrap([speed], width)
    eta = formatting.time_left(snapshot.eta)
    short = [speed, f"ETA {eta}"]
    return (
        _aligned([speed, f"Estimated time to finish: {eta}."], width)
        or _aligned(short, width)
        or wrap(short, width)
    )


def _aligned(pieces: list[str], width: int) -> list[str]:
    """One line whose first number ends under the bars' names, or none if that is too wide."""
    number, rest = " ".join(pieces).split(" ", 1)
    line = f"{number:>10} {rest}"
    return [line] if text_width(line) <= width else []

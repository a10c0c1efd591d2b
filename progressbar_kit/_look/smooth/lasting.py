"""The closing line and the notices, which stay above the block."""

from __future__ import annotations

from ..._core.events import Event, Outcome
from ..._util import formatting
from ..._util.formatting import clean, shorten, text_width
from ...snapshot import Snapshot
from .. import phrases
from ..styled import DIM, WARNING, Piece
from . import fields, rows
from .fields import Bar, Field, field
from .rows import INDENT, SHORTEST_BAR

_LENGTH_OF_AN_UNSEEN_BAR = 24  # The bar ended before its first frame.


def closing(bar: Bar, outcome: Outcome, why: str | None, width: int, has_logs: bool) -> list[str]:
    """Say how the run ended, beside its bar. What does not fit there goes in further rows."""
    options, snapshot, is_finished = bar.options, bar.snapshot, outcome is Outcome.FINISHED
    word, colour = outcome.value.capitalize(), phrases.OUTCOME_COLOURS[outcome]
    if outcome is Outcome.FAILED and why == KeyboardInterrupt.__name__:
        word, colour, why = "Interrupted", WARNING, None
    words = [field("words", Piece(word, colour), Piece(_how_far(snapshot, is_finished, why)))]
    names = options.fields or fields.NAMES
    speed = [fields.speed(snapshot)] if snapshot.speed is not None and "speed" in names else []
    if "bar" in names:
        fraction = 1 if is_finished else snapshot.fraction or 0
        wanted = words + speed if is_finished else words
        first = _label_and_bar(bar, fraction, colour, wanted, width) + words
    else:
        first = [field("label", Piece(f"{bar.label}:")), *words] if bar.label else words
    if is_finished or rows.width(first + speed) <= width:  # After an early end it matters little.
        first += speed

    groups = []
    for name in names:
        if name == "metrics":
            groups += [_values(bar, has_logs), fields.best(snapshot)]
        elif name == "stages" and snapshot.show_stages:
            groups.append(fields.stages(snapshot))
    after = [each for group in groups for each in group]
    first += [each for each in fields.ranks(snapshot) if each not in after]
    if not after or rows.width(first + after) <= width:
        return rows.to_lines(first + after, width)
    below = [line for group in groups for line in rows.to_lines(group, width, INDENT)]
    return rows.to_lines(first, width) + below


def _label_and_bar(
    bar: Bar, fraction: float, colour: str, words: list[Field], width: int
) -> list[Field]:
    """The label and the bar keep the widths of the last frame, unless narrower ones save a row."""
    label, drawn = bar.label, bar.room.drawn
    if label != bar.room.first_label and "label" in drawn:  # It only names the latest item.
        label = shorten(label, drawn["label"])
    size = text_width(label)
    length = min(drawn.get("bar", _LENGTH_OF_AN_UNSEEN_BAR), bar.options.bar_length, width)
    spare = width - rows.width(words) - (size + 2 if label else 1)
    if spare < SHORTEST_BAR:  # The words need another row anyway.
        spare = length
    drawing = fields.filled_bar(fraction, min(length, spare), colour)
    filled, track = drawing.pieces
    if not filled.text:  # The empty line takes the colour.
        drawing = field("bar", filled._replace(text=track.text))
    size = max(size, min(drawn.get("label", 0), size + spare - length))
    return [fields.label(label, size), drawing] if label else [drawing]


def _how_far(snapshot: Snapshot, is_finished: bool, why: str | None) -> str:
    """Word what was done and in what time. A run that ended early names its total too."""
    total, unit = (not is_finished and snapshot.training_length) or (0, "")
    done = fields.amount(snapshot, None if is_finished else fields.total_iterations(snapshot))
    if unit == "epoch":
        done = f"{snapshot.epoch or 0:,}/{formatting.count(total)} epochs ({done})"
    elif epochs := snapshot.epoch:
        done = f"{epochs:,} {'epoch' if epochs == 1 else 'epochs'} ({done})"
    at = phrases.after_outcome(why, is_finished)
    text = f"{at} {done} {'in' if is_finished else 'after'} {fields.took(snapshot.elapsed)}"
    return f"{text} of {fields.took(total)}" if unit == "second" else text


def _values(bar: Bar, has_logs: bool) -> list[Field]:
    """Return the metrics and tallies. A recent mean comes with the exact one, if they differ."""
    exact_is = " (mean since the last log)" if has_logs else " (mean of all)"
    snapshot, shown = bar.snapshot, []
    means = snapshot._replace(metrics=snapshot.means) if snapshot.means else snapshot
    for name in fields.chosen_metrics(bar.options.metrics, snapshot.metrics):
        recent = fields.styled_value(snapshot, name)
        exact = fields.styled_value(means, name) if name in snapshot.means else recent
        if exact == recent:
            shown.append(fields.named("value", name, recent))
        else:
            shown.append(fields.named("value", name, exact, Piece(exact_is, DIM)))
            shown.append(fields.named("value", name, recent, Piece(" (recent mean)", DIM)))
    shown += [each._replace(name="value") for each in fields.tallies(snapshot)]
    return fields.ranks(snapshot) + shown if shown else []


def notice(event: Event, width: int) -> list[str]:
    """The mark at the start sets a notice apart where there is no colour."""
    text = f"! {phrases.heading(event.snapshot)}{clean(event.text or '')}"
    alert = field("alert", Piece(text, WARNING))
    return rows.to_lines([alert, fields.elapsed(event.snapshot)], width)

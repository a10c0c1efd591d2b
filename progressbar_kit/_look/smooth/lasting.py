"""The closing line and the notices, which stay above the block."""

from __future__ import annotations

from ..._core.events import Event, Outcome
from ..._util import formatting
from ..._util.formatting import clean
from ...snapshot import Snapshot
from .. import phrases
from ..styled import DIM, WARNING, Piece
from . import fields, rows
from .fields import Field, Options, field
from .rows import INDENT, SHORT_LABEL, SHORTEST_BAR

_LONGEST_BAR = 24


def closing(
    options: Options, event: Event, outcome: Outcome, width: int, has_logs: bool
) -> list[str]:
    """Say how the run ended, beside its bar. What does not fit there goes in further rows."""
    snapshot, is_finished = event.snapshot, outcome is Outcome.FINISHED
    word, colour, why = outcome.value.capitalize(), phrases.OUTCOME_COLOURS[outcome], event.text
    if outcome is Outcome.FAILED and why == KeyboardInterrupt.__name__:
        word, colour, why = "Interrupted", WARNING, None
    texts = [f"({clean(why or '')})"] * bool(why) + _how_far(snapshot, is_finished, bool(why))
    words = [field("words", Piece(word, colour)), *(field("words", Piece(text)) for text in texts)]
    has_speed = snapshot.speed is not None and fields.is_chosen(options, "speed")
    speed = [fields.speed(snapshot)] * has_speed

    has_bar = fields.is_chosen(options, "bar")
    label = clean(snapshot.label or "") if has_bar else phrases.heading(snapshot).rstrip()
    first = [field("label", Piece(label))] if label else []
    above = []
    if label and first[0].width > max(SHORT_LABEL, width - rows.width(words) - SHORTEST_BAR - 2):
        above, first = rows.to_lines(first, width), []
    if has_bar:
        # The bar shrinks for the speed, or else for the words, if that saves a row.
        wanted = words + speed * is_finished, words, words[:2]
        spare = [width - rows.width([*first, field("bar"), *beside]) for beside in wanted]
        length = next((each for each in spare if each >= SHORTEST_BAR), _LONGEST_BAR)
        length = min(length, _LONGEST_BAR, options.bar_length, width)
        first.append(fields.last_bar(1 if is_finished else snapshot.fraction, length, colour))
    first += words
    if is_finished or rows.width(first + speed) <= width:  # After an early end it matters little.
        first += speed

    groups = []
    for name in options.fields or fields.NAMES:
        if name == "metrics":
            groups += [_values(options, snapshot, has_logs), fields.best(snapshot)]
        elif name == "stages":
            groups.append(fields.stages(snapshot))
    after = [each for group in groups for each in group]
    if not any(each.name == "ranks" for each in after):
        first += fields.ranks(snapshot)
    if rows.width(first + after) <= width:
        first, groups = first + after, []
    below = [line for group in groups for line in rows.to_lines(group, width, INDENT)]
    return above + rows.to_lines(first, width) + below


def _how_far(snapshot: Snapshot, is_finished: bool, has_reason: bool) -> list[str]:
    """Word what was done and in what time. A run that ended early names its total too."""
    total, unit = (not is_finished and snapshot.training_length) or (0, "")
    done = [fields.amount(snapshot, None if is_finished else fields.total_iterations(snapshot))]
    if unit == "epoch":
        done = [f"{snapshot.epoch or 0:,}/{formatting.count(total)} epochs", f"({done[0]})"]
    elif epochs := snapshot.epoch:
        done = [f"{epochs:,} epoch{'s' * (epochs != 1)}", f"({done[0]})"]
    if has_reason or not is_finished:
        done[0] = f"at {done[0]}"
    took = f"{'in' if is_finished else 'after'} {fields.took(snapshot.elapsed)}"
    return [*done, f"{took} of {fields.took(total)}" if unit == "second" else took]


def _values(options: Options, snapshot: Snapshot, has_logs: bool) -> list[Field]:
    """Return the metrics and tallies. A recent mean comes with the exact one, if they differ."""
    exact_is = " (mean since the last log)" if has_logs else " (mean of all)"
    shown = []
    for name in fields.chosen_metrics(options, snapshot.metrics):
        recent = fields.styled_value(snapshot.metrics[name])
        exact = fields.styled_value(snapshot.means.get(name, snapshot.metrics[name]))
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
    return rows.to_lines(
        [field("alert", Piece(text, WARNING)), fields.elapsed(event.snapshot)], width
    )

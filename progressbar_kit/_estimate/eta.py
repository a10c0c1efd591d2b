"""Time left = steps at their usual pace + the pauses still to come. See docs/eta.rst."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

from .. import _checks as checks
from .pace import Pace
from .pauses import Pauses

_SHORTEST_SAMPLE = 0.001
_FEWEST_STEPS, _LONGEST_SKIP = 1e-30, 1e30  # so that what is saved stays within what loads
_RECENT_SAMPLES = 8
_SLOW_FACTOR = 2  # a sample is slow at this many times the slowest of the recent ones...
_SHORTEST_PAUSE = 0.1  # ...unless the scheduler could have caused it
_FEWEST_SLOW_SAMPLES = 3  # a slow spell is the new pace once it has this many samples...
_LASTING_SHARE = 1 / 6  # ...and this share of the steps before it
_SKIP_FACTOR = 30  # steps this many times too fast were skipped, not done
_WARM_UP_SAMPLES = 5  # fewer than these were warm-up...
_WARM_UP_FACTOR = 3  # ...if the next is this many times faster
_WAIT_FACTOR = 5  # a wait is unusual at this many times the usual

# Iterations in an epoch, and epochs done with their fraction.
Epochs = tuple[float, float]


class _Spell(NamedTuple):
    """Slow samples in a row: a pause if they end soon, else a new pace."""

    samples: float = 0
    steps: float = 0
    excess: float = 0  # seconds over the usual


class Estimator:
    """Sorts each sample of (time, count) into work, a slow spell or a skip."""

    def __init__(self, now: float, count: float) -> None:
        self._time, self._count = now, count
        self._first: tuple[float, float] | None = None  # steps, seconds; used until there is more
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_SAMPLES)
        self._pace = Pace()
        self._spell = _Spell()
        self._step_pauses = Pauses(count)
        self._epoch_pauses = Pauses(0)

    def add(self, now: float, count: float, epochs: Epochs | None) -> None:
        steps, seconds = count - self._count, now - self._time
        if seconds < _SHORTEST_SAMPLE or steps < _FEWEST_STEPS:
            if self._first is None:
                self._count = count  # skipped at once
            return
        self._time, self._count = now, count
        if self._first is None:
            self._first = steps, seconds
            return
        if paces := self._recent_paces():
            usual = paces[len(paces) // 2]
            if seconds > max(steps * paces[-1] * _SLOW_FACTOR, steps * usual + _SHORTEST_PAUSE):
                self._add_slow(steps, seconds, usual)
                return
            if self._spell.samples:
                self._end_spell(count - steps, _earlier(epochs, steps), usual)
            too_fast = seconds * _SKIP_FACTOR < steps * usual
            if too_fast and steps > self._recent[-1][0] * _SKIP_FACTOR:
                seconds = min(steps * usual, _LONGEST_SKIP)
            elif len(paces) < _WARM_UP_SAMPLES and seconds * _WARM_UP_FACTOR < steps * paces[0]:
                self._recent.clear()
                self._pace = Pace()
        self._pace.add(steps, seconds)
        self._recent.append((steps, seconds))

    def time_left(self, now: float, remaining: float, epochs: Epochs | None) -> float | None:
        if self._first is None:
            return None
        spell, (steps, step) = self._spell, self._usual_sample()
        if self._recent:
            ahead = remaining + spell.steps  # the pace knows nothing of a spell yet
            left = (
                self._pace.forecast(ahead, epochs and epochs[0], steps) * remaining / (ahead or 1)
            )
        else:
            left = step / steps * remaining
        # A spell is reckoned with as one wait, from where it began.
        waited = now - self._time + spell.excess
        pauses, due = self._pauses_ahead(remaining, epochs)
        unusual = max(step * _WAIT_FACTOR, _SHORTEST_PAUSE)
        so_far = waited - due - (0 if spell.samples else unusual)
        if epochs and so_far > 0 and self._is_after_first_epoch(epochs):
            # A wait after the first epoch will follow each. If the run was slow to start,
            # this may be the same again, as when a loader restarts its workers.
            pause = max(so_far, min(self._first[1] / self._first[0], so_far * _WAIT_FACTOR))
            pauses, due = pauses + pause * math.ceil(remaining / epochs[0] - 1e-6), due + pause
        stall = max(0.0, waited - due - unusual)  # likely to last as long again
        if stall and spell.samples >= _FEWEST_SLOW_SAMPLES:
            lasting = min(1, spell.steps / (self._pace.steps * _LASTING_SHARE)) ** 4
            stall = max(stall, lasting * spell.excess / spell.steps * remaining)
        return left + pauses - min(waited, min(step, left / 2) + due) + stall

    def patience(self, epochs: Epochs | None) -> float | None:
        """How long the wait for the next step may be before it is a stall."""
        if self._first is None:
            return None
        longest = max([seconds for _, seconds in self._recent.copy() or [self._first]])
        if self._spell.samples > 1:
            longest += self._spell.excess / self._spell.samples
        _, due = self._pauses_ahead(checks.LARGEST, epochs)
        if epochs and self._is_after_first_epoch(epochs):  # a validation of unknown length
            due += self._pace.seconds / 2
        return _WAIT_FACTOR * longest + 2 * due

    def _recent_paces(self) -> list[float]:
        return sorted([seconds / steps for steps, seconds in self._recent.copy()])

    def _usual_sample(self) -> tuple[float, float]:
        """Its steps and its seconds."""
        if paces := self._recent_paces():
            steps = self._recent[-1][0]
            return steps, steps * paces[len(paces) // 2]
        return self._first or (1, 0)

    def _pauses_ahead(self, remaining: float, epochs: Epochs | None) -> tuple[float, float]:
        """Their seconds in all, and how many of those are due here."""
        back, step = self._spell.steps, self._usual_sample()[0]
        pauses, due = self._step_pauses.forecast(self._count - back, self._count + remaining, step)
        if epochs and (before := _earlier(epochs, back)):
            length, detail = before
            position = math.floor(detail + 1e-9) if _steps_into_epoch(before) == 0 else detail
            end = epochs[1] + remaining / length - 1e-6
            between, due_between = self._epoch_pauses.forecast(position, end, step / length)
            pauses, due = pauses + between, due + due_between
        return pauses, due

    def _is_after_first_epoch(self, epochs: Epochs) -> bool:
        """Does the present wait touch its end, with no pause between epochs known yet?"""
        past_end = (epochs[1] - 1) * epochs[0]
        return not self._epoch_pauses and -1e-3 < past_end < self._spell.steps + 1 - 1e-3

    def _add_slow(self, steps: float, seconds: float, usual: float) -> None:
        pace, (samples, earlier, excess) = self._pace, self._spell
        self._spell = spell = _Spell(samples + 1, earlier + steps, excess + seconds - steps * usual)
        if spell.samples < _FEWEST_SLOW_SAMPLES:
            return
        far_slower = seconds > pace.seconds * max(1, _SKIP_FACTOR * steps / pace.steps)
        if far_slower and not self._step_pauses and not self._epoch_pauses:
            pace = Pace()  # all before was skipping
        elif spell.steps < pace.steps * _LASTING_SHARE:
            return
        new_pace = usual + spell.excess / spell.steps
        pace.add(spell.steps, spell.steps * new_pace)
        self._pace, self._spell = pace, _Spell()
        self._recent.extend([(steps, steps * new_pace)] * _RECENT_SAMPLES)

    def _end_spell(self, count: float, epochs: Epochs | None, usual: float) -> None:
        """It ended at `count`, so it was a pause."""
        (_, steps, excess), self._spell = self._spell, _Spell()
        seconds = steps * usual
        if epochs and epochs[1] >= 1 and 0 < _steps_into_epoch(epochs) <= steps:
            epoch, watched = math.floor(epochs[1]), max(1, round(self._pace.steps / epochs[0]))
            self._epoch_pauses.add(epoch, steps / epochs[0], excess, guess=min(epoch, watched))
        else:
            guess = _guessed_period(count, steps, epochs)
            self._step_pauses.add(max(0, count - steps), steps, excess, guess)
            if self._step_pauses.retract_if_crowded(_RECENT_SAMPLES * self._usual_sample()[0]):
                seconds += excess  # this run's steps are simply uneven
                self._recent.append((steps, seconds))
        self._pace.add(steps, seconds)

    def save(self) -> dict[str, Any]:
        return {
            "time": self._time,
            "count": self._count,
            "first": self._first and list(self._first),
            "pace": self._pace.save(),
            "recent": [list(sample) for sample in self._recent.copy()],
            "spell": list(self._spell),
            "step_pauses": self._step_pauses.save(),
            "epoch_pauses": self._epoch_pauses.save(),
        }

    def load(self, saved: dict[str, Any]) -> None:
        self._time = checks.number("time", saved["time"])
        self._count = checks.number("count", saved["count"])
        if saved["first"] is not None:
            (self._first,) = _samples("first", [saved["first"]])
        self._pace.load(saved["pace"])
        self._recent.extend(_samples("recent", saved["recent"]))
        self._spell = _Spell(*checks.rows("spell", [saved["spell"]], 3)[0])
        if self._recent or self._spell.samples:
            checks.number("pace", self._pace.steps, positive=True)
        checks.number("spell", self._spell.steps, positive=self._spell.samples > 0)
        self._step_pauses.load(saved["step_pauses"])
        self._epoch_pauses.load(saved["epoch_pauses"])


def _samples(name: str, saved: object) -> list[tuple[float, float]]:
    rows = checks.rows(name, saved, 2)
    return [(checks.number(name, steps, positive=True), seconds) for steps, seconds in rows]


def _earlier(epochs: Epochs | None, steps: float) -> Epochs | None:
    return epochs and (epochs[0], max(0, epochs[1] - steps / epochs[0]))


def _steps_into_epoch(epochs: Epochs) -> int:
    length, detail = epochs
    return math.floor((detail + 1e-9) % 1 * length + 1e-3)


def _guessed_period(count: float, steps: float, epochs: Epochs | None) -> float:
    """Of a lone pause in the `steps` before `count`, or 0 if it looks like an accident."""
    if epochs:  # validation that runs before the epoch's last update()
        return epochs[0] if _steps_into_epoch(epochs) == 0 else 0
    # People evaluate every so many steps, and choose a round number.
    return next(filter(_is_round, (count, count - steps)), 0)


def _is_round(count: float) -> bool:
    return count >= 10 and (count % 10 == 0 or math.log2(count).is_integer())

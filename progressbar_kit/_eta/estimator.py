"""Estimate the time left: the remaining steps at their usual pace, plus the pauses to come.

A *sample* is the steps and the seconds between two readings of the clock. An ordinary sample is
work, and goes to `Pace`. Samples that are much slower or much faster than the recent ones are
held back as a *spell*, because only what follows can show what they were:

- A spell that lasts is the new pace.
- A slow spell that ends was a pause. Its extra seconds go to `Pauses`.
- A fast spell that ends was skipping, as over cached items, and says nothing about the pace.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

from .._util import checks
from .curve import load_points
from .pace import Pace
from .pauses import Pauses

_SHORTEST_SAMPLE = 0.001  # A shorter sample is joined to the next, since clocks are coarse.
_FEWEST_STEPS, _MOST_SECONDS = 1e-30, 1e30  # These keep a saved state within what can be loaded.
_RECENT_SAMPLES = 8
_SHORTEST_PAUSE = 0.1  # The scheduler alone can cause a shorter delay.
_FEWEST_SAMPLES = 5  # Fewer samples than this establish no pace.
_SKIP_FACTOR = 30  # Skipped steps are at least this many times faster than real ones.
_INSTANT = 0.05  # Passing over a cached item takes fewer seconds than this.
_LASTING_SHARE = 1 / 6  # A spell is the new pace when it reaches this share of the earlier work.
_WAIT_FACTOR = 5  # A wait is unusual when it lasts this many samples.

# The number of steps in an epoch, and the number of epochs done, with its fraction.
EpochProgress = tuple[float, float]


class _Spell(NamedTuple):
    samples: float = 0
    steps: float = 0
    excess: float = 0  # The seconds over the usual pace. They are negative in a fast spell.


class Estimator:
    """Learns from the count at each reading of the clock, and predicts the time left."""

    def __init__(self, now: float, count: float) -> None:
        self._time, self._count = now, count
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_SAMPLES)
        self._pace = Pace()
        self._spell = _Spell()
        # Validation between epochs and checkpoints every so many steps each keep their own period.
        self._step_pauses, self._epoch_pauses = Pauses(count), Pauses(0)

    def add(self, now: float, count: float, epochs: EpochProgress | None) -> None:
        """Learn that the count had risen to `count` by the time `now`."""
        steps, seconds = count - self._count, now - self._time
        if seconds < _SHORTEST_SAMPLE or steps < _FEWEST_STEPS:
            if not self._recent:  # What is counted at once, before any work, was skipped.
                self._count = count
            return
        self._time, self._count = now, count
        if paces := self._recent_paces():
            usual = paces[len(paces) // 2]
            excess = seconds - steps * usual
            # A slow sample must beat the slowest recent one, so that uneven steps stay work.
            noticeable = excess > min(_SHORTEST_PAUSE, _SKIP_FACTOR * steps * usual)
            slow = noticeable and seconds > 2 * steps * paces[-1]
            fast = seconds * _SKIP_FACTOR < steps * usual
            if self._spell.samples and not (slow if self._spell.excess > 0 else fast):
                self._end_spell(count - steps, _earlier(epochs, steps), usual)
            if len(paces) < _FEWEST_SAMPLES and 3 * seconds < steps * paces[0]:
                self._forget_pace()  # The first few samples were warm-up, such as compiling.
            elif slow or fast:
                self._extend_spell(steps, seconds, usual)
                return
        self._add_work(steps, seconds)

    def leave_out_warm_up(self, seconds: float, steps: float) -> None:
        """Have the next sample count as if its last `seconds` had been those of usual `steps`."""
        if speed := self.step_speed():
            self._time += max(0, seconds - steps / speed)

    def step_speed(self) -> float | None:
        """Return the speed of the recent samples that were work, and so of no pause."""
        recent = self._recent.copy()
        steps, seconds = sum([each[0] for each in recent]), sum([each[1] for each in recent])
        if self._spell.samples > 2 and seconds:  # It has lasted too long to be a validation.
            steps, seconds = (
                self._spell.steps,
                self._spell.steps * seconds / steps + self._spell.excess,
            )
        return steps / seconds if seconds > 0 else None

    def time_left(
        self, now: float, remaining: float, epochs: EpochProgress | None, waiting_share: float = 0
    ) -> float | None:
        """Return the seconds that `remaining` more steps will take, or None before any step.

        `waiting_share` is how much of a sample is known to pass with no step, as in a pool.
        """
        if not self._recent:
            return None
        spell, sample_steps = self._spell, self._recent[-1][0]
        work = self._pace.forecast(remaining, sample_steps)
        if spell.excess < 0:  # Until a fast spell ends, it lowers the ETA as it would the mean's.
            work *= self._pace.steps / (self._pace.steps + spell.steps)
        pauses, due = self._pauses_ahead(remaining, epochs)
        # The ETA counts down through the present sample, and through a pause that is due.
        sample = self._usual_seconds()
        waited = now - self._time + max(0, spell.excess)
        counted_down = min(waited, min(sample, work * max(0.5, waiting_share)) + due)
        # The plain mean would expect any further delay to repeat for the rest of the run. So do
        # we after the first epoch, where it is probably validation, and more and more as a slow
        # spell nears being the new pace. Elsewhere we only expect it to last as long again.
        delay = max(0, waited - due - max(sample * _WAIT_FACTOR, _SHORTEST_PAUSE))
        repeats = remaining / (self._count or 1)
        if not self._is_after_first_epoch(epochs):
            lasted = spell.steps / (self._pace.steps * _LASTING_SHARE)
            repeats = min(repeats, max(1, repeats * lasted))
        return work + pauses - counted_down + delay * repeats

    def pause_after(
        self, remaining: float, epochs: EpochProgress | None, last_epoch: float
    ) -> float:
        """Return the seconds of the pause that will follow `remaining` more steps, if one will.

        `last_epoch` is the number of epochs that will be done by then.
        """
        seconds = self._step_pauses.seconds_at(self._count + remaining, self._count)
        return seconds + (self._epoch_pauses.seconds_at(last_epoch, epochs[1]) if epochs else 0)

    def patience(self, epochs: EpochProgress | None) -> float | None:
        """Return how long the next step may take before it is a stall, or None before any step."""
        if not self._recent:
            return None
        longest = max([seconds for _, seconds in self._recent.copy()])
        if self._spell.samples > 1:
            longest += max(0, self._spell.excess) / self._spell.samples
        _, due = self._pauses_ahead(checks.LARGEST, epochs)
        if self._is_after_first_epoch(epochs):  # Allow for a validation of unknown length.
            due += self._pace.seconds / 2
        return _WAIT_FACTOR * longest + 2 * max(due, self._step_pauses.longest_repeated())

    def _add_work(self, steps: float, seconds: float) -> None:
        self._pace.add(steps, seconds)
        self._recent.append((steps, seconds))

    def _forget_pace(self) -> None:
        self._recent.clear()
        self._pace, self._spell = Pace(), _Spell()

    def _extend_spell(self, steps: float, seconds: float, usual: float) -> None:
        """Add an unusual sample to the spell, and make the spell the new pace if it has lasted."""
        pace, (samples, earlier, excess) = self._pace, self._spell
        excess += seconds - min(steps * usual, _MOST_SECONDS)
        self._spell = spell = _Spell(samples + 1, earlier + steps, excess)
        took = max(0, min(spell.steps * usual, _MOST_SECONDS) + excess)
        if spell.samples < _FEWEST_SAMPLES:
            return
        if usual < (instant := min(_INSTANT, seconds / steps / _SKIP_FACTOR)):
            # The quick steps before this spell may have been cached items, or the spell may be a
            # stutter. We take them for cached items once the slower steps have taken more time.
            if 2 * pace.seconds_in_steps_under(instant) < pace.seconds + took:
                self._forget_pace()
                self._add_work(steps, seconds)
            return
        if excess < 0 and took < spell.steps * _INSTANT:
            # Skipping can cover any number of steps, so only its length in time tells it apart.
            longest_skip = _SKIP_FACTOR * self._usual_seconds()
            lasted = took >= min(pace.seconds * _LASTING_SHARE, longest_skip)
        else:
            lasted = spell.steps >= pace.steps * _LASTING_SHARE
        if lasted:
            pace.add(spell.steps, took)
            self._recent.extend([(steps, min(steps / spell.steps, 1) * took)] * _RECENT_SAMPLES)
            self._spell = _Spell()

    def _end_spell(self, count: float, epochs: EpochProgress | None, usual: float) -> None:
        """Record the spell that ended at `count` as a pause or as skipping."""
        (_, steps, excess), self._spell = self._spell, _Spell()
        seconds = min(steps * usual, _MOST_SECONDS)
        if excess <= 0:
            # A long skip counts at the usual pace, but a few quick steps are part of the work.
            if steps < _SKIP_FACTOR * self._recent[-1][0]:
                seconds = max(0, seconds + excess)
        elif epochs and epochs[1] >= 1 and 0 < steps_into_epoch(epochs) <= steps:
            guess = self._epochs_between_pauses(epochs[0])
            if not self._epoch_pauses:  # A resumed run has not watched the epochs before its own.
                watched = math.ceil(min(self._pace.steps / epochs[0], epochs[1]) - 1e-9)
                self._epoch_pauses = Pauses(max(0, math.floor(epochs[1]) - watched))
            self._epoch_pauses.add(math.floor(epochs[1]), steps / epochs[0], excess, guess)
        else:
            if epochs and steps_into_epoch(epochs) == 0:  # It came before the last update().
                guess = self._epochs_between_pauses(epochs[0]) * epochs[0]
            else:
                guess = next(filter(_is_round, (count, count - steps)), 0)
            self._step_pauses.add(max(0, count - steps), steps, excess, guess)
        self._pace.add(steps, seconds)

    def _epochs_between_pauses(self, epoch_length: float) -> float:
        """Guess the period of a first pause at an epoch's end, or return 0 for an accident.

        People validate every epoch or every few. After more than five epochs without a pause,
        an accident is the likelier cause.
        """
        watched = max(1, round(min(self._pace.steps / epoch_length, checks.LARGEST)))
        return watched if watched <= 5 else 0

    def _recent_paces(self) -> list[float]:
        # A signal handler may add a sample at any moment, so the loop runs over a copy.
        return sorted([seconds / steps for steps, seconds in self._recent.copy()])

    def _usual_seconds(self) -> float:
        """Return how long a sample of the latest size takes at the median recent pace."""
        paces = self._recent_paces()
        return self._recent[-1][0] * paces[len(paces) // 2]

    def _pauses_ahead(self, remaining: float, epochs: EpochProgress | None) -> tuple[float, float]:
        """Return the seconds of pause to come, and how many of them are due now."""
        # A slow spell may be the pause that is due, so we look ahead from where it began.
        back, step = (self._spell.steps if self._spell.excess > 0 else 0), self._recent[-1][0]
        pauses, due = self._step_pauses.forecast(self._count - back, self._count + remaining, step)
        if epochs and (before := _earlier(epochs, back)):
            length, detail = before
            position = math.floor(detail + 1e-9) if steps_into_epoch(before) == 0 else detail
            end = epochs[1] + remaining / length - 1e-6  # No pause follows the last epoch.
            between, due_between = self._epoch_pauses.forecast(position, end, step / length)
            pauses, due = pauses + between, due + due_between
        return pauses, due

    def _is_after_first_epoch(self, epochs: EpochProgress | None) -> bool:
        """Tell whether the present wait or spell began at the end of the first epoch."""
        if not epochs or self._epoch_pauses:
            return False
        return -1e-3 < (epochs[1] - 1) * epochs[0] < self._spell.steps + 1 - 1e-3

    def save(self) -> dict[str, Any]:
        return {
            "time": self._time,
            "count": self._count,
            "pace": self._pace.save(),
            "recent": [list(sample) for sample in self._recent.copy()],
            "spell": [self._spell.samples, self._spell.steps, abs(self._spell.excess)],
            "spell_is_fast": self._spell.excess < 0,
            "step_pauses": self._step_pauses.save(),
            "epoch_pauses": self._epoch_pauses.save(),
        }

    def load(self, saved: dict[str, Any]) -> None:
        self._time, self._count = (checks.number(key, saved[key]) for key in ("time", "count"))
        self._pace.load(saved["pace"])
        self._recent.extend(_load_samples("recent", saved["recent"]))
        # Versions 1 and 2 had no fast spells, and kept the first sample apart from the others.
        if "spell_is_fast" not in saved and saved["first"] is not None:
            (first,) = _load_samples("first", [saved["first"]])
            if not self._recent:
                self._add_work(*first)
        if not isinstance(fast := saved.get("spell_is_fast", False), bool):
            raise ValueError("spell_is_fast must be true or false")
        samples, steps, excess = checks.rows("spell", [saved["spell"]], 3)[0]
        checks.number("spell", steps, positive=samples > 0)
        checks.number("pace", self._pace.steps, positive=bool(self._recent))
        self._spell = _Spell(samples, steps, -excess if fast else excess)
        self._step_pauses.load(saved["step_pauses"])
        self._epoch_pauses.load(saved["epoch_pauses"])


def _load_samples(name: str, saved: object) -> list[tuple[float, float]]:
    return [(checks.number(name, n, positive=True), took) for n, took in load_points(name, saved)]


def _earlier(epochs: EpochProgress | None, steps: float) -> EpochProgress | None:
    return epochs and (epochs[0], max(0, epochs[1] - steps / epochs[0]))


def steps_into_epoch(epochs: EpochProgress) -> int:
    length, detail = epochs
    return math.floor((detail + 1e-9) % 1 * length + 1e-3)


def _is_round(count: float) -> bool:
    """Tell whether people would evaluate every `count` steps, as with 300, 2,500 or 4,096.

    Such numbers must be rare, or an accident would often be taken for an evaluation.
    """
    if count < 100 or count % 1:
        return False
    digits = str(int(count)).rstrip("0")
    power_of_two = count >= 256 and int(count).bit_count() == 1
    return len(digits) == 1 or digits in ("15", "25", "75") or power_of_two

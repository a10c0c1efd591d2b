"""Time left = steps at their usual pace + the pauses still to come. See docs/eta.rst."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

from . import checks
from .pace import Pace
from .pauses import Pauses

_SHORTEST_SAMPLE = 0.001
_PAUSE_FACTOR = 5  # a step that takes this many times the usual holds a pause...
_SHORTEST_PAUSE = 0.1  # ...unless the scheduler could have caused it
_SKIP_FACTOR = 30  # steps this many times too fast were skipped, not done
_WARM_UP_FACTOR = 3  # the first few steps were warm-up if the next is this many times faster
_RECENT_SAMPLES = 5
_SLOW_RUN = 3  # this many pauses in a row are a new speed

# Iterations in an epoch, and epochs done with their fraction.
Epochs = tuple[float, float]


class Estimator:
    """Sorts each sample of (time, count) into work, a pause or a skip."""

    def __init__(self, now: float, count: float) -> None:
        self._time, self._count = now, count
        self._first_pace: float | None = None
        self._pace = Pace()
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_SAMPLES)  # steps, seconds
        self._slow_run: list[tuple[float, float]] = []
        self._step_pauses = Pauses(count)
        self._epoch_pauses = Pauses(0)
        self._last_paused = self._step_pauses

    def add(self, now: float, count: float, epochs: Epochs | None) -> None:
        steps, seconds = count - self._count, now - self._time
        if seconds < _SHORTEST_SAMPLE or steps <= 0:
            if self._first_pace is None:
                self._count = count  # skipped at once
            return
        self._time, self._count = now, count
        if self._first_pace is None:
            self._first_pace = seconds / steps  # warm-up: used only until there is another
            return
        if self._recent:
            usual = steps * self._usual_pace()
            if seconds > max(usual * _PAUSE_FACTOR, usual + _SHORTEST_PAUSE):
                self._add_slow(steps, seconds, usual, epochs)
                return
            if seconds * _SKIP_FACTOR < usual and steps > self._recent[-1][0] * _SKIP_FACTOR:
                seconds = usual
            elif self._was_warming_up(seconds / steps):
                self._pace = Pace()
                self._recent.clear()
        self._slow_run.clear()
        self._recent.append((steps, seconds))
        self._pace.add(steps, seconds)

    def time_left(self, now: float, remaining: float, epochs: Epochs | None) -> float | None:
        if self._first_pace is None:
            return None
        waited = now - self._time
        if self._recent:
            step = self._usual_pace() * self._recent[-1][0]
            left = self._pace.forecast(remaining, epochs[0] if epochs else None)
        else:
            step, left = self._first_pace, self._first_pace * remaining
        pauses, due = self._step_pauses.forecast(self._count, self._count + remaining)
        usual_wait = max(step * _PAUSE_FACTOR, _SHORTEST_PAUSE)
        if epochs:
            length, detail = epochs
            position = math.floor(detail) if _steps_into_epoch(epochs) == 0 else detail
            end = detail + remaining / length - 1e-6
            between_epochs, due_between = self._epoch_pauses.forecast(position, end)
            pauses, due = pauses + between_epochs, due + due_between
            if position == 1 and not self._epoch_pauses and waited > usual_wait + due:
                # A wait after the first epoch will follow each. If the run was slow to start,
                # this may be the same again, as when a loader restarts its workers.
                so_far = waited - usual_wait - due
                due = max(so_far, min(self._first_pace, so_far * _PAUSE_FACTOR))
                pauses += due * math.ceil(end - 1)
        stall = max(0.0, waited - due - usual_wait)  # likely to last as long again
        return left + pauses - min(waited, min(step, left / 2) + due) + stall

    def _was_warming_up(self, pace: float) -> bool:
        early = len(self._recent) < _RECENT_SAMPLES
        return early and all(pace * _WARM_UP_FACTOR < took / done for done, took in self._recent)

    def _usual_pace(self) -> float:
        paces = sorted([seconds / steps for steps, seconds in self._recent])
        return paces[len(paces) // 2]

    def _add_slow(self, steps: float, seconds: float, usual: float, epochs: Epochs | None) -> None:
        run = self._slow_run
        run.append((steps, seconds))
        if len(run) == 1:
            self._add_pause(steps, seconds - usual, epochs)
        elif len(run) < _SLOW_RUN:
            self._last_paused.lengthen_last(seconds - usual)
        else:
            self._last_paused.retract_last()
            self._adopt_slow_run()
            return
        self._pace.add(steps, usual)

    def _add_pause(self, steps: float, seconds: float, epochs: Epochs | None) -> None:
        if epochs and epochs[1] >= 1 and 0 < _steps_into_epoch(epochs) <= steps:
            epoch = math.floor(epochs[1])
            self._last_paused = self._epoch_pauses
            self._epoch_pauses.add(epoch, seconds, guess=min(epoch, self._epochs_watched(epochs)))
            return
        before = self._count - steps
        if epochs:  # validation that runs before the epoch's last update()
            guess = epochs[0] if _steps_into_epoch(epochs) == 0 else 0
        else:  # people evaluate every so many steps, and choose a round number
            guess = next(filter(_is_round, (before, self._count)), 0) if steps <= 2 else 0
        self._last_paused = self._step_pauses
        self._step_pauses.add(before, seconds, guess)

    def _epochs_watched(self, epochs: Epochs) -> int:
        return max(1, round(self._pace.steps / epochs[0]))

    def _adopt_slow_run(self) -> None:
        *earlier, (steps, seconds) = run = self._slow_run
        was_skipping = seconds / steps > _SKIP_FACTOR * self._pace.seconds / self._pace.steps
        if was_skipping and not self._step_pauses and not self._epoch_pauses:
            self._pace = Pace()
            for sample in run:
                self._pace.add(*sample)
        else:  # the earlier ones went in at the usual pace
            owed = sum(took - done * self._usual_pace() for done, took in earlier)
            self._pace.add(steps, seconds + owed)
        self._recent.extend(run)
        run.clear()

    def save(self) -> dict[str, Any]:
        return {
            "time": self._time,
            "count": self._count,
            "first_pace": self._first_pace,
            "pace": self._pace.save(),
            "recent": [list(sample) for sample in self._recent],
            "step_pauses": self._step_pauses.save(),
            "epoch_pauses": self._epoch_pauses.save(),
        }

    def load(self, saved: dict[str, Any]) -> None:
        self._time = checks.number("time", saved["time"])
        self._count = checks.number("count", saved["count"])
        if saved["first_pace"] is not None:
            self._first_pace = checks.number("first_pace", saved["first_pace"])
        self._pace.load(saved["pace"])
        for steps, seconds in checks.rows("recent", saved["recent"], 2):
            self._recent.append((checks.number("recent", steps, positive=True), seconds))
        if self._recent:
            checks.number("pace", self._pace.steps, positive=True)
        self._step_pauses.load(saved["step_pauses"])
        self._epoch_pauses.load(saved["epoch_pauses"])


def _steps_into_epoch(epochs: Epochs) -> int:
    length, detail = epochs
    return math.floor(detail % 1 * length + 1e-3)


def _is_round(count: float) -> bool:
    return count >= 10 and (count % 10 == 0 or math.log2(count).is_integer())

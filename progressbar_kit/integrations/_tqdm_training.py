"""One bar with epochs, for a script that has a tqdm for each epoch."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import suppress

from .._core.events import Ending, Outcome, ending_by
from .._core.run import run_of
from .._outputs import panel_of
from ._follower import Follower
from ._tqdm_mirror import SECONDS_UNTIL_HIDDEN, Mirror
from ._tqdm_text import NamedEpoch, numbers_in, without_figures

_EPOCHS_UNTIL_STALLED = 5  # With no bar for as long as this many epochs take, the job hangs.


class Training:
    """Follows the tqdm of one epoch after another, as other integrations follow a framework.

    An epoch lasts until the next one begins, so that it includes its validation.

    Attributes:
        mirror: The tqdm of the present epoch, which may have closed.
        number: The script's number for that epoch, if its label gives one.
        total: The number of epochs, if it is known. It shapes figures, but never the outcome.
        earlier_kinds, kinds: The other bars of the earlier epochs, and of this one.
        others: The other bars that are open, and whether each belongs to the epoch.
    """

    def __init__(self, mirror: Mirror, named: NamedEpoch | None, total: int | None) -> None:
        """Begin with the tqdm of the first epoch, which may be under way or even over."""
        self.mirror, self.number, self.total = mirror, named and named.number, total
        self.earlier_kinds: set[Hashable] = set()
        self.kinds: set[Hashable] = set()
        self.others: dict[Mirror, bool] = {}
        self._index = self._first_index = max(0, (self.number or 0) - 1)
        self._skipped = self._steps = 0.0  # The tqdm's count at the epoch's start, and since then.
        self._before = self._index * (mirror.total or 0)  # These steps came before the epoch.
        self._size = mirror.total or math.inf
        self._metrics: dict[str, object] = {}
        self._follower = Follower(mirror.options)
        length = (total, "epoch") if total else None
        mirror.pass_bar_to(self._follower, length, self._before)
        assert self._follower.bar
        self._bar, self.run = self._follower.bar, run_of(self._follower.bar)
        self._meter = meter = self.run.meter
        self._bar.label = named.label if named else without_figures(mirror.label) or None
        if panel := panel_of(self.run):
            panel.leave = True if named else mirror.leave
        self._last_bar_at = meter.now()
        meter.set_unit(mirror.unit)
        meter.counter.attach(self, self._count)
        meter.feed(self._pull)
        self._follower.begin_epoch(self._index, mirror.total, self._steps)
        self.run.outside_loop = False
        for output in self.run.lines.outputs:  # A start line is to have the new label and length.
            output.restart(self._before)

    @property
    def is_in_first_epoch(self) -> bool:
        return self._index == self._first_index

    @property
    def is_in_last_epoch(self) -> bool:
        return self.total is not None and self._index + 1 >= self.total

    @property
    def is_over(self) -> bool:
        """Whether the last epoch has had all the bars that the others had."""
        # A script that counts from 0 may write "Epoch 8/9" for the last but one.
        is_sure = self.is_in_last_epoch and self.number in (None, self.total)
        has_all = self.mirror.is_complete and not self.others and self.kinds >= self.earlier_kinds
        return is_sure and has_all and self.mirror.ending is not None and not self.is_in_first_epoch

    @property
    def has_gone_back(self) -> bool:
        """Whether the epoch's tqdm has been reset, as by a script that uses it for every epoch."""
        return self.mirror.count() < self._skipped + self._steps or not self.mirror.count()

    def next_epoch(self, mirror: Mirror, number: int | None) -> None:
        """End the present epoch, and begin one that `mirror` counts."""
        goes_on = mirror is self.mirror and not self.has_gone_back  # One tqdm spans the epochs.
        self._end_epoch(complete=True)
        mirror.drop_bar()
        self.others.pop(mirror, None)
        self._meter.counter.detach(self)
        self._index += 1 if number is None or self.number is None else number - self.number
        self._skipped, self._steps = mirror.count() if goes_on else 0, 0
        self.mirror, self.number, self._before = mirror, number, self._follower.count
        self._size = mirror.total or math.inf
        self.earlier_kinds, self.kinds = self.earlier_kinds | self.kinds, set()
        if self.total and self._index >= self.total:
            self.total = self._index + 1
            self._bar.total = self.total, "epoch"
        if goes_on and mirror.total:
            self._bar.total = mirror.total
        self._follower.begin_epoch(self._index, None if goes_on else mirror.total)
        self._meter.counter.attach(self, self._count)
        if self._steps:  # The label has come after the epoch's first step.
            self._meter.move_count_to(self._before + self._steps)
        self.run.outside_loop = False

    def add_other(self, mirror: Mirror, kind: Hashable, *, belongs: bool) -> None:
        """Note a bar that opens beside the epoch's own. One that belongs to it is nested."""
        self.others[mirror], self.run.outside_loop = belongs, not belongs
        self.kinds.add(kind)

    def note_end_of(self, mirror: Mirror) -> None:
        """Take the last values of a tqdm that closes."""
        self._last_bar_at = self._meter.now()
        if mirror is self.mirror:
            self._meter.poll()
        elif self.others.pop(mirror, False):
            self._report_own()
            values, own = numbers_in(mirror.label, mirror.metrics()), self._metrics
            # A validation's "loss" must not replace that of the training.
            self._follower.report({f"val_{n}" if n in own else n: v for n, v in values.items()})

    def note_steps(self) -> None:
        """Keep the steps of a tqdm that is about to be reset."""
        self._count()

    def end(self, error: BaseException | None = None) -> None:
        """Close as the last epoch's tqdm did, however many epochs there were."""
        is_complete = self.mirror.is_complete
        self._end_epoch(complete=is_complete)
        own = self.mirror.ending or Ending(Outcome.FINISHED if is_complete else Outcome.STOPPED)
        self.run.close(ending_by(error) or own)

    def _end_epoch(self, *, complete: bool) -> None:
        self._report_own()
        self._metrics = {}
        self._follower.end_epoch(complete=complete)

    def _report_own(self) -> None:
        values = numbers_in(self.mirror.label, self.mirror.metrics())
        if values != self._metrics:
            self._metrics = values
            self._meter.metrics.update(values)

    # What the meter calls, in any thread.

    def _count(self) -> float:
        self._steps = max(self._steps, self.mirror.count() - self._skipped)
        # The meter asks at every sample. Between two epochs, no step is overdue unless it is known
        # that more epochs are to come, and then only after far longer than one takes.
        if self.mirror.ending or self._steps >= self._size:
            patience = _EPOCHS_UNTIL_STALLED * self._last_bar_at / self._epochs_seen()
            if self.others or not self._has_epochs_left() or self._without_bar() < patience:
                self._meter.note_life()
        return self._before + self._steps

    def _pull(self) -> None:
        if self._follower.epoch is not None:
            with suppress(Exception):  # A tqdm accepts any object as its label or postfix.
                self._report_own()
        if panel := panel_of(self.run):  # The job may have gone on to other work for good.
            is_idle = self.mirror.ending is not None and not any(list(self.others.values()))
            may_be_over = self.run.outside_loop or not self._has_epochs_left()
            panel.is_hidden = is_idle and may_be_over and self._without_bar() > SECONDS_UNTIL_HIDDEN

    def _has_epochs_left(self) -> bool:
        return self.total is not None and not self.is_in_last_epoch

    def _epochs_seen(self) -> int:
        return self._index - self._first_index + 1

    def _without_bar(self) -> float:
        return self._meter.now() - self._last_bar_at

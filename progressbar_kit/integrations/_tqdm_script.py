"""Guesses which of a script's tqdms are its epochs, and gives those to a `Training`.

Only the main thread's outermost bars are considered. Such a bar is an epoch if its label names one,
or if it comes again from the same place with the same length. Any other has a bar of its own.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress

from .._core.run import Run
from .._display.environment import is_worker
from .._outputs import open_runs
from .._stored.record.uncaught import uncaught_exception
from ._tqdm_mirror import Mirror
from ._tqdm_origin import Origin
from ._tqdm_text import NamedEpoch, bare_epoch_in, epoch_in, is_evaluation, without_figures
from ._tqdm_training import Training

_MOST_RECENT_BARS = 8


class _Candidate:
    """An open tqdm that may be an epoch's. Bars of one `kind` are one loop of the script."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror, self.origin, self.label = mirror, Origin(), mirror.label
        self.kind = self.origin.place, without_figures(mirror.label), mirror.total
        self.was_reset = False


class Script:
    """Hears what happens to each tqdm. A wrong guess may spoil a figure, but raises nothing."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._training: Training | None = None
        self._epochs_own: _Candidate | None = None  # This tqdm counts the latest epoch's steps.
        self._open: dict[Mirror, _Candidate] = {}
        self._recent: dict[Hashable, Mirror] = {}  # This has each kind's last finished tqdm.

    def opened(self, mirror: Mirror) -> None:
        """Take a new tqdm as an epoch, or else give it a bar of its own."""
        with suppress(Exception):
            if mirror.may_be_an_epoch and self._is_outermost():
                new = self._open[mirror] = _Candidate(mirror)
                named = epoch_in(new.label) or bare_epoch_in(new.label)
                if self._take_by_label(new, named) if named else self._take_by_kind(new):
                    self._epochs_own = new
                    return
                self._place_beside_epoch(new)
        mirror.open_bar()

    def changed(self, mirror: Mirror, *, was_reset: bool = False) -> None:
        """Follow a tqdm whose label may have changed, or that has been reset."""
        if (bar := self._open.get(mirror)) is None:
            return
        with suppress(Exception):
            before, bar.label = bar.label, mirror.label
            bar.was_reset |= was_reset
            if self._training and bar is self._epochs_own:
                self._follow_own_label(self._training, was_reset)
            elif (was_reset or bar.label != before) and (named := epoch_in(bar.label)):
                # A label that comes late may be on a bar over all the epochs, or all their steps.
                may_span = mirror.total is None or mirror.total % (named.total or 1) == 0
                is_repeated = bar.origin.is_in_a_loop or bar.was_reset or bar.kind in self._recent
                is_one_epoch = self._training or is_repeated or not may_span
                if is_one_epoch and self._take_by_label(bar, named):
                    self._epochs_own = bar

    def before_reset(self, mirror: Mirror) -> None:
        if self._training and mirror is self._training.mirror:
            self._training.note_steps()

    def closed(self, mirror: Mirror) -> None:
        if (bar := self._open.pop(mirror, None)) is None:
            return
        with suppress(Exception):
            is_whole = mirror.has_bar and mirror.is_complete and mirror.count()
            if is_whole and not is_evaluation(mirror.label):
                self._recent.pop(bar.kind, None)
                self._recent[bar.kind] = mirror
                self._recent = dict(list(self._recent.items())[-_MOST_RECENT_BARS:])
            if training := self._training:
                training.note_end_of(mirror)
                if training.is_over:
                    self.end()

    def end(self, error: BaseException | None = None) -> None:
        """Close the bar of the epochs, if there is one."""
        training, self._training = self._training, None
        if training:
            self._recent = {}
            with suppress(Exception):
                training.end(error)

    def _is_outermost(self) -> bool:
        if threading.current_thread() is not threading.main_thread() or is_worker():
            return False
        if self._training and self._training.run.is_closed:  # A notebook's cell has failed.
            self._training = None
        own = self._training and self._training.run
        return not any(_holds_later_bars(run) for run in open_runs() if run is not own)

    def _take_by_label(self, bar: _Candidate, named: NamedEpoch) -> bool:
        if is_evaluation(bar.label):
            return False
        training, own = self._training, self._epochs_own
        if training and own and training.number is not None:
            if named.number > training.number:
                training.next_epoch(bar.mirror, named.number)
                return True
            # The numbers start again with the next fold or phase. Other bars may have them too.
            if named.number == training.number:
                is_retried = training.mirror.ending and not training.mirror.is_complete
                is_new_run = bar.kind == own.kind and bool(is_retried or named.total == 1)
            else:
                has_other_total = named.total not in (None, training.total)
                is_other_phase = training.is_in_last_epoch or has_other_total
                is_new_run = bar.origin.place == own.origin.place or is_other_phase
            if not is_new_run:
                return False
        self._begin(bar.mirror, named)
        return True

    def _take_by_kind(self, bar: _Candidate) -> bool:
        training, own, mirror = self._training, self._epochs_own, bar.mirror
        if training and own and bar.kind == own.kind and not training.is_in_last_epoch:
            # If the epochs have numbers, this one's comes after its first step.
            training.next_epoch(mirror, None if training.number is None else training.number + 1)
            return True
        # A library repeats its bars for many reasons, as in one pass after another over a dataset.
        if bar.origin.is_in_a_library or is_evaluation(bar.label):
            return False
        if training and (training.number is not None or bar.kind in training.earlier_kinds):
            return False
        if first := self._recent.get(bar.kind):
            kinds = list(self._recent)
            since = kinds[kinds.index(bar.kind) + 1 :]
            if any(self._recent[kind].count() > first.count() for kind in since):
                return False  # It is a validation, which also ran before the training.
            training = self._begin(first, None)
            training.kinds.update(since)
            training.next_epoch(mirror, None)
            return True
        if training is None and _given_epochs() and bar.origin.is_in_a_loop:
            self._begin(mirror, None)
            return True
        return False

    def _follow_own_label(self, training: Training, was_reset: bool) -> None:
        mirror = training.mirror
        named = None if is_evaluation(mirror.label) else epoch_in(mirror.label)
        if named is None:
            if was_reset and training.number is None:
                training.next_epoch(mirror, None)
        elif training.number is None or named.number < training.number:
            self._begin(mirror, named)
        elif named.number > training.number and (training.has_gone_back or not mirror.is_complete):
            training.next_epoch(mirror, named.number)

    def _place_beside_epoch(self, bar: _Candidate) -> None:
        if not (training := self._training):
            return
        is_last = training.is_in_last_epoch
        is_known = bar.kind in training.earlier_kinds or training.is_in_first_epoch
        belongs = is_known or (not is_last and "val" in bar.label.lower())
        if not belongs and is_last and training.mirror.is_complete:
            self.end()
        else:
            training.add_other(bar.mirror, bar.kind, belongs=belongs or not training.mirror.ending)

    def _begin(self, mirror: Mirror, named: NamedEpoch | None) -> Training:
        self.end()
        self._recent = {}
        self._training = Training(mirror, named, (named and named.total) or _given_epochs())
        if util := sys.modules.get("multiprocessing.util"):  # A forked rank runs no atexit handler.
            util.Finalize(None, lambda: self.end(uncaught_exception()), exitpriority=0)
        return self._training


def _holds_later_bars(run: Run) -> bool:
    """Say whether a bar is around those that open now. One that is updated by hand may be too."""
    meter = run.meter
    fraction = meter.position.fraction(meter.counter.read(), meter.elapsed)
    is_under_way = fraction not in (None, 1) and meter.unit != "B"
    return run.creator == threading.get_ident() and (is_under_way or not run.outside_loop)


def _given_epochs() -> int | None:
    """Return the value of ``run --epochs``."""
    return int(os.environ.get("_PROGRESSBAR_KIT_EPOCHS", 0)) or None

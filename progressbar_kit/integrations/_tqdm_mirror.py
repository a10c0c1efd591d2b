"""The bar of ours that stands in for one tqdm's drawing.

The tqdm keeps all its own state. Our bar reads that state whenever it is about to draw. The tqdm of
an epoch has no bar of its own, and `_tqdm_training` reads it instead.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any
from weakref import ref

from .._core.counter import snap
from .._core.events import Ending, Outcome, ending_by
from .._core.run import run_of
from .._display.choice import resolve_mode
from .._display.environment import is_first_rank, is_worker
from .._outputs import panel_of
from .._util import checks
from .._util.formatting import strip_colours
from ..bar import ProgressBar
from ..snapshot import Snapshot
from ..triggers import Length
from ._follower import Follower
from ._tqdm_text import has_only_text, own_phrases, split_label, split_postfix

# This attribute of a tqdm holds the text that `set_postfix` made, and the values behind it.
POSTFIX = "_progressbar_kit_postfix"

_UNITS = {"it": "iter", "iB": "B"}
_READ = ("n", "desc", "total", "unit", "unit_scale", "postfix", "leave", "pos", POSTFIX)
SECONDS_UNTIL_HIDDEN = 1.0
_END_OF_DATA = StopIteration, StopAsyncIteration


class Mirror:
    """Shows the tqdm `source`.

    Libraries often leave a tqdm open. So later bars count as nested in it only while a loop runs
    over it or a ``with`` block holds it. At other times it is hidden once it is complete and idle,
    and it comes back if its count or its text changes.

    Text that a subclass adds in `format_meter` or `__str__`, or passes to `display`, is not shown.

    Attributes:
        options: The options for a bar that writes where the tqdm would have.
        ending: How the tqdm has ended, once it has.
    """

    def __init__(self, source: Any, given: dict[str, Any], *, draws: bool) -> None:
        """`given` has the tqdm's arguments, which one that is disabled does not keep."""
        # The display holds this object. It must not hold the tqdm while that is open, or the tqdm's
        # iterable, because a tqdm closes when it is collected.
        self._source: Callable[[], Any] = ref(source)
        self._kept = {name: given[name] for name in _READ if name in given}
        self._is_asked_to_stay = given.get("leave") is True
        self._loop: Callable[[], Any] = lambda: None  # It returns tqdm's own generator.
        # The generator brings `n` up to date only now and then.
        self._iterated: float = source.n if source.disable else 0
        self._last_count: float = 0
        self._is_looping = self._is_entered = False
        self._outcome: Outcome | None = None
        self._error: BaseException | None = None
        self._knows_error = False
        self._earlier_error = id(sys.exc_info()[1])
        self._own_text, self._formats_postfix = "", False
        self._is_only_text = False  # Such a tqdm is a status line, which is never complete.
        self._shown: tuple[object, ...] = ()
        self._changed_at = 0.0
        self._bar: ProgressBar | None = None
        self.ending: Ending | None = None
        self.options = _options_for(source) if draws else {"mode": "off"}
        self.read_format(source)

    # Our bar.

    @property
    def has_bar(self) -> bool:
        return self._bar is not None

    def open_bar(self) -> None:
        self._bar = bar = ProgressBar(initial=self.count(), **self.options)
        meter = run_of(bar).meter
        meter.counter.attach(self, self.count)
        meter.feed(self._pull)
        meter.amend(self._with_scaling)
        self._pull()
        bar.__enter__()
        self._set_outside_loop(True)

    def pass_bar_to(self, follower: Follower, length: Length | None, done: float) -> None:
        """Have `follower` go on from our bar, with `done` iterations before ours."""
        bar, self._bar = self._bar, None
        if bar and not self.ending:
            run_of(bar).meter.counter.detach(self)
            run_of(bar).meter.metrics.replace({})
            follower.adopt(bar, length, done)
            return
        if bar:  # It has closed, and the time since then was its epoch's too.
            state = bar.state_dict()
            state["elapsed"] += run_of(bar).meter.clock() - self._changed_at
            follower.load(state)
        follower.begin(length, done + self.count())

    def drop_bar(self) -> None:
        """Take our bar away without a line, since the tqdm has turned out to be an epoch's."""
        bar, self._bar = self._bar, None
        if bar:
            run_of(bar).is_unused = True
            run_of(bar).close(Ending(Outcome.FINISHED))

    def _set_outside_loop(self, outside_loop: bool) -> None:
        if self._bar:
            run_of(self._bar).outside_loop = outside_loop

    # What the job does with the tqdm.

    def iterate(self, items: Generator[Any, None, None]) -> Iterator[Any]:
        """Yield from tqdm's own generator, which closes the tqdm however it ends."""
        self._loop, self._is_looping = ref(items), True
        self._iterated = self._get("n", 0)
        self._set_outside_loop(False)
        for item in items:
            try:
                yield item
            except GeneratorExit:
                items.close()
                raise
            self._iterated += 1

    def advance(self, n: Any) -> None:
        """Count for a tqdm that is disabled, and so does not."""
        with suppress(Exception):  # Such a tqdm accepts anything.
            self._iterated += float(n)

    def enter(self) -> None:
        """Note that a ``with`` block holds the tqdm."""
        self._is_entered = True
        self._set_outside_loop(False)

    def reset(self) -> None:
        """Start the count and the clock again."""
        self._iterated = 0
        if self._bar:
            run_of(self._bar).meter.reset()

    def read_format(self, source: Any) -> None:
        """Fill in the tqdm's ``bar_format``. This runs a subclass's code, in the job's thread."""
        with suppress(Exception):
            fields = source.format_dict
            bar_format = fields.get("bar_format") or ""
            own, self._is_only_text = own_phrases(bar_format), has_only_text(bar_format)
            fields = {**fields, "bar_format": own, "ncols": None}
            self._own_text = own and source.format_meter(**fields).strip()
            self._formats_postfix = "{postfix" in own

    # The end.

    def release(self, error: BaseException | None) -> None:
        """Note that the tqdm is collected, or that its ``with`` block has ended by `error`."""
        self._is_entered, self._error, self._knows_error = False, error, True

    def follow_close(self, source: Any) -> bool:
        """Close, as the tqdm has. Return False if the end of a ``with`` block must come first."""
        error = self._error if self._knows_error else self._cause_of_close()
        if isinstance(error, GeneratorExit):  # The loop's body has raised, or it has a `break`.
            self._outcome, error = Outcome.STOPPED, None
            if self._is_entered:
                return False
        elif isinstance(error, _END_OF_DATA) and not self._knows_error:
            self._outcome, error = Outcome.FINISHED, None  # A total is often only a guess.
        self._source = lambda: source  # The collector may have cleared our weak reference.
        self.close(error)
        return True

    def _cause_of_close(self) -> BaseException | None:
        """Return the exception that a ``finally`` or ``except`` clause closes the tqdm for."""
        (_, error, traceback), loop = sys.exc_info(), self._loop()
        if loop is not None and loop.gi_running:
            # The job may also be handling an exception that has nothing to do with this loop.
            is_from_loop = traceback is not None and traceback.tb_frame is loop.gi_frame
            return error if is_from_loop else StopIteration()
        # A tqdm that was made inside an `except` clause has not failed by that exception.
        return (
            error if isinstance(error, _END_OF_DATA) or id(error) != self._earlier_error else None
        )

    def close(self, error: BaseException | None = None) -> None:
        """Take our bar off the display. `error` is the exception that ended it, if any."""
        if self.ending:
            return
        self._kept.update({k: v for k, v in self._state().items() if k in _READ})
        self._source, self._error = lambda: None, None
        is_short = self.count() < (self.total or 0)
        by_count = Ending(Outcome.STOPPED if is_short else Outcome.FINISHED)
        self.ending = ending_by(error, self._outcome) or by_count
        if bar := self._bar:
            run = run_of(bar)
            if panel := panel_of(run):
                panel.leave = self.leave
            run.close(self.ending)
            self._changed_at = run.meter.clock()

    @property
    def is_done(self) -> bool:
        """Whether the tqdm is complete, and is open only because nobody has closed it."""
        # A library starts with a total of 0 when it will add up the total as it goes.
        is_empty = self.total is None and not self.count() and self._get("total") == 0
        return not (self._is_looping or self._is_entered) and (self.is_complete or is_empty)

    # What any thread may read. A tqdm accepts any object for each of these attributes.

    def count(self) -> float:
        state = self._state() or self._kept
        n, scale = state.get("n"), state.get("unit_scale")
        if type(n) is int and not scale and 0 <= n < 1e15:  # Every sample comes here.
            self._last_count = max(n, self._iterated)
        else:
            with suppress(Exception):
                count = max(float(state["n"]), self._iterated) * _factor(scale)
                self._last_count = snap(checks.number("n", count))
        return self._last_count

    @property
    def total(self) -> float | None:
        with suppress(Exception):
            if 0 < (total := self._get("total") or 0) < 1e100:
                return snap(float(total) * _factor(self._get("unit_scale")))
        return None

    @property
    def is_complete(self) -> bool:
        if self.ending:
            return self.ending.outcome is Outcome.FINISHED
        return self.count() >= (self.total or math.inf)

    @property
    def label(self) -> str:
        # Spaces at the start stay, since they may line values up under a printed header.
        return strip_colours(str(self._get("desc") or "")).rstrip().removesuffix(":")

    @property
    def unit(self) -> str:
        return _UNITS.get(name := str(self._get("unit", "it")).strip(), name)

    @property
    def leave(self) -> bool | None:
        # For tqdm, None means that only the topmost bar stays.
        leave = self._get("leave", True)
        if leave and is_worker() and not self._is_asked_to_stay:
            return None  # A pool may go through thousands of bars, so they count as nested.
        return None if leave is None and not self._get("pos") else bool(leave)

    @property
    def may_be_an_epoch(self) -> bool:
        return not (self._is_only_text or self.unit == "B" or self._get("total") == 0)

    def metrics(self) -> dict[str, object]:
        postfix, given = self._get("postfix"), self._get(POSTFIX)
        if given and given[0] is postfix:
            metrics = dict(given[1])
        else:
            metrics = split_postfix("" if self._formats_postfix else str(postfix or "").strip())
        if self._own_text:
            metrics["note"] = f"{self._own_text}, {metrics.get('note', '')}".removesuffix(", ")
        return metrics

    def _state(self) -> dict[str, Any]:
        return getattr(self._source(), "__dict__", {})

    def _get(self, name: str, default: object = None) -> Any:
        state = self._state()
        return state[name] if name in state else self._kept.get(name, default)

    def _pull(self) -> None:
        if (bar := self._bar) is None:
            return
        run = run_of(bar)
        meter = run.meter
        with suppress(Exception):
            if panel := panel_of(run):
                is_idle = meter.elapsed - meter.timing.moved_at > SECONDS_UNTIL_HIDDEN
                is_unchanged = meter.clock() - self._changed_at > SECONDS_UNTIL_HIDDEN
                panel.is_hidden = (
                    is_idle and is_unchanged and self.is_done and not self._is_only_text
                )
            if (shown := (self.label, self.total, self.unit, self.metrics())) != self._shown:
                self._shown, self._changed_at = shown, meter.clock()
                label, values = split_label(shown[0])
                bar.label, bar.total = label or None, shown[1]
                meter.set_unit(shown[2])
                meter.metrics.replace({**values, **shown[3]})

    def _with_scaling(self, snapshot: Snapshot) -> Snapshot:
        is_scaled = self._get("unit_scale") == 1  # True equals 1, and tqdm treats them alike.
        return snapshot._replace(scaled=True) if is_scaled else snapshot


def _options_for(source: Any) -> dict[str, Any]:
    file = getattr(source.fp, "_wrapped", source.fp)
    is_shared = any(file is s for s in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
    writes_on_any_rank = not is_shared and resolve_mode("auto") == "auto"
    mode = "plain" if writes_on_any_rank and not is_first_rank() else "auto"
    return {"out": file, "mode": mode, "delay": max(0, source.delay)}


def _factor(unit_scale: Any) -> float:
    """Return what tqdm multiplies its count and its total by."""
    return float(unit_scale or 1)

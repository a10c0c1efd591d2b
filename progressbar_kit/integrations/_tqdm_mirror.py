"""The bar of ours that stands in for one tqdm's drawing.

The tqdm keeps all its own state. Our bar reads that state whenever it is about to draw.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any
from weakref import ref

from .._core.counter import snap
from .._core.events import Outcome, ending_by
from .._core.run import run_of
from .._display.choice import resolve_mode
from .._display.environment import is_first_rank
from .._outputs import panel_of
from .._util import checks
from ..bar import ProgressBar
from ..snapshot import Snapshot
from ._tqdm_text import has_only_text, own_phrases, split_postfix

# This attribute of a tqdm holds the text that `set_postfix` made, and the values behind it.
POSTFIX = "_progressbar_kit_postfix"

_UNITS = {"it": "iter", "iB": "B"}
_SHOWN = ("desc", "total", "unit", "unit_scale", "postfix")
_SECONDS_UNTIL_HIDDEN = 1.0
_END_OF_DATA = StopIteration, StopAsyncIteration


class Mirror:
    """Shows the tqdm `source`.

    Libraries often leave a tqdm open. So later bars count as nested in it only while a loop runs
    over it or a ``with`` block holds it. At other times it is hidden once it is complete and idle,
    and it comes back if its count or its text changes.

    Text that a subclass adds in `format_meter` or `__str__`, or passes to `display`, is not shown.
    """

    def __init__(self, source: Any) -> None:
        # The display holds this object. It must not hold the tqdm or any of the tqdm's attributes,
        # because a tqdm closes when it is collected.
        self._source: Callable[[], Any] = ref(source)
        self._loop: Callable[[], Any] = lambda: None  # It returns tqdm's own generator.
        self._iterated: float = 0  # The generator brings `n` up to date only now and then.
        self._last_count: float = 0
        self._is_looping = self._is_entered = self._is_scaled = False
        self._outcome: Outcome | None = None
        self._error: BaseException | None = None
        self._knows_error = False
        self._own_text, self._formats_postfix = "", False
        self._is_only_text = False  # Such a tqdm is a status line, which is never complete.
        self._shown: tuple[object, ...] = ()
        self._changed_at = 0.0

        file = getattr(source.fp, "_wrapped", source.fp)
        is_shared = any(file is s for s in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        writes_on_any_rank = not is_shared and resolve_mode("auto") == "auto"
        self._bar = ProgressBar(
            initial=self._count(),
            out=file,
            mode="plain" if writes_on_any_rank and not is_first_rank() else "auto",
            delay=max(0, source.delay),
        )
        self._run = run_of(self._bar)
        self._meter = self._run.meter
        self._meter.counter.attach(self, self._count)
        self._meter.move_count_to(self._count())
        self._meter.feed(self._pull)
        self._meter.amend(self._with_scaling)
        self.read_format(source)
        self._pull()
        self._bar.__enter__()
        self._run.outside_loop = True

    # What the job does with the tqdm.

    def iterate(self, items: Generator[Any, None, None]) -> Iterator[Any]:
        """Yield from tqdm's own generator, which closes the tqdm however it ends."""
        self._loop, self._is_looping = ref(items), True
        self._iterated = self._state().get("n", 0)  # There is no state once our bar has closed.
        self._run.outside_loop = False
        for item in items:
            try:
                yield item
            except GeneratorExit:
                items.close()
                raise
            self._iterated += 1

    def enter(self) -> None:
        """Note that a ``with`` block holds the tqdm."""
        self._is_entered = True
        self._run.outside_loop = False

    def reset(self) -> None:
        """Start the count and the clock again."""
        self._iterated = 0
        self._meter.reset()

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
        return error if isinstance(error, _END_OF_DATA) else self._run.error_at_hand()

    def close(self, error: BaseException | None = None) -> None:
        """Take our bar off the display. `error` is the exception that ended it, if any."""
        state = self._state()
        if panel := panel_of(self._run):
            # For tqdm, None means that only the topmost bar stays.
            leave = state.get("leave")
            panel.leave = None if leave is None and not state.get("pos") else bool(leave)
        try:
            self._run.close(ending_by(error, self._outcome))
        finally:
            self._source, self._error = lambda: None, None

    @property
    def is_done(self) -> bool:
        """Whether the tqdm is complete, and is open only because nobody has closed it."""
        if self._is_looping or self._is_entered:
            return False
        state = self._state()
        with suppress(Exception):  # The total may be None.
            # A library starts with a total of 0 when it will add up the total as it goes.
            return bool(state["n"] >= state["total"] > 0 or state["n"] == state["total"] == 0)
        return False

    # What the display's thread reads. A tqdm accepts any object for each of these attributes.

    def _state(self) -> dict[str, Any]:
        return getattr(self._source(), "__dict__", {})

    def _count(self) -> float:
        state = self._state()
        with suppress(Exception):
            count = max(float(state["n"]), self._iterated) * _factor(state.get("unit_scale"))
            self._last_count = snap(checks.number("n", count))
        return self._last_count

    def _pull(self) -> None:
        meter = self._meter
        if panel := panel_of(self._run):
            is_idle = meter.elapsed - meter.timing.moved_at > _SECONDS_UNTIL_HIDDEN
            is_unchanged = meter.clock() - self._changed_at > _SECONDS_UNTIL_HIDDEN
            panel.is_hidden = self.is_done and is_idle and is_unchanged and not self._is_only_text
        if not (state := self._state()):
            return
        with suppress(Exception):
            desc, total, unit, scale, postfix = map(state.get, _SHOWN)
            # Spaces at the start stay, since they may line values up under a printed header.
            label = str(desc or "").rstrip().removesuffix(":") or None
            total = snap(float(total) * _factor(scale)) if total and 0 < total < 1e100 else None
            unit = _UNITS.get(name := str(unit).strip(), name)
            metrics = self._metrics(postfix, state.get(POSTFIX))
            self._is_scaled = scale == 1  # True equals 1, and tqdm treats them alike.
            if (shown := (label, total, unit, metrics)) != self._shown:
                self._shown, self._changed_at = shown, meter.clock()
                self._bar.label = label
                meter.set_unit(unit)
                meter.metrics.replace(metrics)
                self._bar.total = total

    def _metrics(self, postfix: object, given: tuple[str, Any] | None) -> dict[str, object]:
        if given and given[0] is postfix:
            metrics = dict(given[1])
        else:
            metrics = split_postfix("" if self._formats_postfix else str(postfix or "").strip())
        if self._own_text:
            metrics["note"] = f"{self._own_text}, {metrics.get('note', '')}".removesuffix(", ")
        return metrics

    def _with_scaling(self, snapshot: Snapshot) -> Snapshot:
        return snapshot._replace(scaled=True) if self._is_scaled else snapshot


def _factor(unit_scale: Any) -> float:
    """Return what tqdm multiplies its count and its total by."""
    return float(unit_scale or 1)

"""Connects each run that starts to the world outside the core.

That is the display, the record, the `remember` file, a notebook's cell, and the exit or the fork of
the process. A fault in any of the outputs is only a warning.
"""

from __future__ import annotations

import atexit
from contextlib import ExitStack
from time import monotonic
from typing import NamedTuple

from ._core.output import Output
from ._core.run import CLOSING_TIMEOUT, Run
from ._display import choice
from ._display.display import DISPLAY
from ._display.environment import rank_and_world, watch_cell
from ._display.panel import DisplayOptions, Panel
from ._stored.record.recorder import Recorder
from ._stored.record.uncaught import uncaught_exception
from ._stored.remember import RememberFile
from ._util.locks import register_at_fork
from ._util.options import Out

_running: dict[Run, None] = {}  # These are in the order in which they started.


class Outputs(NamedTuple):
    """Where the user has asked a bar's figures to go. The paths are absolute."""

    out: Out
    mode: str
    display: DisplayOptions
    records: list[str]
    remember: str | None

    def open(self, run: Run) -> None:
        """Open the outputs for a run that is starting."""
        _running[run] = None
        run.on_close(lambda: _running.pop(run, None))
        run.on_close(watch_cell(run.close_after))
        rank, world = rank_and_world()
        run.meter.rank = (rank, world) if world and world > 1 else None
        first = run.meter.count  # The next sample may include the step that starts the bar.
        for path in self.records if rank == 0 else ():
            try:
                _add(run, Recorder(run, path, self.display.renderer), first)
            except Exception as error:
                DISPLAY.warn_once("record", f"cannot record in {path}: {error!r}")
        try:
            if stream := choice.choose(self.out, self.mode, rank):
                _add(run, Panel(run, stream, self.display, DISPLAY), first)
        except Exception as error:
            DISPLAY.warn_once("stream", f"cannot show progress: {error!r}")
        if self.remember:
            run.on_close(RememberFile(self.remember, run.meter).close)


def open_runs() -> list[Run]:
    # A run that has closed is still listed if an interrupt came just then.
    return [run for run in list(_running) if not run.is_closed]


def panel_of(run: Run) -> Panel | None:
    """Return the run's place on the display, if it is being shown."""
    return next((each for each in run.lines.outputs if isinstance(each, Panel)), None)


def _add(run: Run, output: Output, first: float) -> None:
    # An output counts as open while it is listed, so it is listed before any thread can see it.
    run.lines.outputs.append(output)
    try:
        output.open(first)
    except Exception:
        run.lines.outputs.remove(output)
        raise


@atexit.register
def _close_all() -> None:
    error = uncaught_exception()
    until = monotonic() + CLOSING_TIMEOUT
    with ExitStack() as closing:  # It closes inner bars first, whatever a callback raises.
        closing.callback(DISPLAY.shut_down)
        for run in list(_running):
            closing.callback(run.close_at_exit, error, until)


def _disown_all() -> None:
    while _running:
        _running.popitem()[0].disown()


register_at_fork(after_in_child=_disown_all)

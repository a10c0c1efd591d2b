"""Tells the records of this process, at exit, that an uncaught exception has ended it.

A bar cannot know that: the exception may come after its end, or from the body of a bare loop.
"""

from __future__ import annotations

import atexit
import sys
from functools import partial

from ..._core.events import Event, ending_by
from ..._display.environment import is_first_rank
from ..._util.locks import register_at_fork
from ...snapshot import Snapshot
from . import lines
from .file import checked_paths, record_file, record_paths

# For each record, this has the last end of a bar, with the extra keys of its line.
_last_ends: dict[str, tuple[Event, dict[str, object]]] = {}


def note_end(path: str, event: Event, extras: dict[str, object]) -> None:
    """Remember the end of a bar, unless it was merely left open while the last one ran."""
    snapshot, (last, _) = event.snapshot, _last_ends.get(path, (event, None))
    is_left_open = extras["outside_loop"] and snapshot.fraction in (None, 1)
    if not (is_left_open and snapshot.idle > event.time - last.time + last.snapshot.elapsed):
        _last_ends[path] = event, extras


def uncaught_exception() -> BaseException | None:
    """At exit, return the exception that is ending the process, if there is one."""
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or hasattr(sys, "ps1"):  # At a prompt, the last exception may be long past.
        return None
    # `code`, pytest and Tk also keep an exception there, which has not reached the outermost frame.
    if error.__traceback__:
        return None if error.__traceback__.tb_frame.f_back else error
    return None if "code" in sys.modules else error  # It is a syntax error, before anything ran.


# This is registered before the handler that closes the open bars, and so it runs after that one.
@atexit.register
def record_uncaught_exception() -> None:
    for path in list(_last_ends):
        record_file(path).flush()  # The ends of short bars may have been held back.
    ending = ending_by(uncaught_exception())
    if ending is None or not is_first_rank():
        return
    for path in {*record_paths(), *checked_paths, *_last_ends}:
        end, extras = _last_ends.get(path, (None, {"run": lines.new_name()}))
        if end and (end.outcome, end.text, end.message) == ending and not lines.is_launched(path):
            continue  # That bar was the last run, which is all that counts without `run`.
        # The line repeats the last one's figures and run, so a table of the lines gets no gaps.
        event = Event.end(end.snapshot if end else Snapshot(), *ending)
        extras = {**extras, **lines.process_extras(path), "event": lines.EXCEPTION}
        file = record_file(path)
        file.add(partial(lines.line, event, extras))
        file.flush()


register_at_fork(after_in_child=_last_ends.clear)

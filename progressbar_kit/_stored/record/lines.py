"""The lines of a record: those of ``mode="json"``, with what `watch` needs to draw the bar.

docs/development.rst describes the format, and `reading` reads it. New keys may be added
freely. Any other change needs a new `VERSION`, whose start line must still have an "iteration".
"""

from __future__ import annotations

import _socket  # `socket` itself is slow to import, and adds nothing to gethostname.
import json
import os
from collections.abc import Mapping
from time import strftime, time

from ..._core.events import Event, Kind
from ..._display.environment import is_worker
from ..._display.streams.json_lines import as_dict
from ..._look.layout import AnyRenderer
from ...renderer import Renderer, SmoothRenderer
from .fields import to_keys

VERSION = 1
MOST_WORKERS = 32  # A progress line has the bars of at most this many workers.
START, EXCEPTION = "start", "exception"
JOB_START, JOB_ALIVE, JOB_END = "job_start", "job_alive", "job_end"  # `run` writes these.
# In this variable `run` tells the job's bars the path of the record in which it will note the end.
LAUNCHED_VARIABLE = "_PROGRESSBAR_KIT_LAUNCHED"


def line(event: Event, extras: Mapping[str, object]) -> str:
    """Word `event`, with `extras` added to its keys."""
    keys = {**as_dict(event), **to_keys(event.snapshot)}
    if event.kind is Kind.EPOCH and event.epoch_took:
        keys.update(epoch_seconds=event.epoch_took[1], is_best=event.is_best)
    elif event.kind is Kind.LOG:
        keys.update(logged=list(event.logged), is_best=event.is_best)
    elif event.kind is Kind.END:
        keys.update(message=event.message)
    return json.dumps({**keys, **extras}, allow_nan=False)


def job_line(event: str, job: str, extras: Mapping[str, object]) -> str:
    """Word one of the lines that `run` writes about its job."""
    return json.dumps({"event": event, "time": time(), "job": job, **extras})


def new_name() -> str:
    """Return a name for a run or a job."""
    return strftime("%Y%m%d-%H%M%S-") + os.urandom(4).hex()


def origin() -> dict[str, object]:
    """Return the keys that the start line of a bar and that of a job have in common."""
    return {"version": VERSION, "host": _socket.gethostname(), "pid": os.getpid()}


def start_extras(renderer: AnyRenderer) -> dict[str, object]:
    """Return the keys that turn a progress line into a start line."""
    return {"event": START, **origin(), "renderer": _options_of(renderer)}


def process_extras(path: str) -> dict[str, object]:
    """Return the keys that tell whose line it is.

    Every line has them, since a reader may never see the start line.
    """
    ids = {"pid": os.getpid(), "ppid": os.getppid()}
    return {**ids, "worker": is_worker(), "launched": is_launched(path)}


def is_launched(path: str) -> bool:
    """Say whether this process is under a `run` that records in `path`."""
    return os.environ.get(LAUNCHED_VARIABLE) == path


def _options_of(renderer: AnyRenderer) -> dict[str, object] | None:
    if isinstance(renderer, SmoothRenderer):
        names = ["bar_length", "colour", "fields", "metrics"]
    elif type(renderer) is Renderer:
        names = ["bar_length", "style"]
    else:
        return None
    return {name: getattr(renderer, name) for name in names}

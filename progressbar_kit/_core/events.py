"""What happens to a run that is worth showing. Each event carries a snapshot of its moment."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum
from time import time
from typing import NamedTuple

from .._util.formatting import MAX_TEXT
from ..snapshot import Snapshot


class Kind(Enum):
    FRAME = "progress"
    EPOCH = "epoch"
    LOG = "log"
    NOTICE = "notice"
    END = "end"


class Outcome(Enum):
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


class EndedEpoch(NamedTuple):
    """An epoch that has ended, with what its line will say of it."""

    number: int  # It counts from 1.
    iteration: float
    fraction: float | None
    seconds: float
    at: float  # This is the elapsed time at its end.
    # After a resume, these are the epoch's values as they were saved. We assume that the earlier
    # run wrote the line, and write it again only if a value changes.
    saved_values: str | None = None


class Ending(NamedTuple):
    """How a run has ended."""

    outcome: Outcome
    reason: str | None = None  # It is the type of the exception, or what `stop` was given.
    message: str | None = None  # It is the first line of the exception's message.


def ending_by(error: BaseException | None, otherwise: Outcome | None = None) -> Ending | None:
    """Return the ending that an exception gives a run. With no exception, it is `otherwise`.

    None leaves the outcome to the run's progress, as after a clean exit.
    """
    if error is None:
        return otherwise and Ending(otherwise)
    if type(error).__name__ == "SIGTERMException":  # Lightning raises this clean exit for it.
        return Ending(Outcome.FAILED, "SIGTERM")
    asked_to_exit = isinstance(error, SystemExit) and not error.code
    if asked_to_exit or isinstance(error, GeneratorExit):
        return None
    try:
        message = str(error).strip()[:MAX_TEXT].partition("\n")[0]
    except Exception:  # The exception's own `__str__` has failed.
        message = ""
    return Ending(Outcome.FAILED, type(error).__name__, message or None)


class Event(NamedTuple):
    kind: Kind
    snapshot: Snapshot
    time: float  # Unix seconds
    epoch_took: tuple[int, float] | None = None  # an epoch's number and seconds
    logged: Collection[str] = ()  # the names of the metrics to show
    text: str | None = None  # of a notice, or the reason for an end
    outcome: Outcome | None = None
    is_best: bool = False  # whether this epoch or log line set a new best
    # A log's first frame has the Unix time and the iteration at which the run started.
    started: tuple[float, float] | None = None
    message: str | None = None  # This is the first line of the exception that ended the run.

    @classmethod
    def frame(cls, snapshot: Snapshot, short_epoch: tuple[int, float] | None = None) -> Event:
        return cls(Kind.FRAME, snapshot, time(), short_epoch)

    @classmethod
    def epoch(cls, snapshot: Snapshot, seconds: float) -> Event:
        return cls(Kind.EPOCH, snapshot, time(), (snapshot.epoch or 0, seconds))

    @classmethod
    def log(cls, snapshot: Snapshot, names: Collection[str]) -> Event:
        return cls(Kind.LOG, snapshot, time(), logged=names)

    @classmethod
    def notice(cls, snapshot: Snapshot, text: str) -> Event:
        return cls(Kind.NOTICE, snapshot, time(), text=text)

    @classmethod
    def end(
        cls, snapshot: Snapshot, outcome: Outcome, reason: str | None, message: str | None = None
    ) -> Event:
        """The speed in its snapshot is the mean of the whole run."""
        return cls(Kind.END, snapshot, time(), text=reason, outcome=outcome, message=message)

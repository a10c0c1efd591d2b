"""Sorts the lines of a file into jobs, and judges the state of a job.

Under `run`, a job is all that happens until its process ends, which may be many runs. Without
`run` nothing tells which run is the last of its process, so each run counts as a job.
"""

from __future__ import annotations

from collections import defaultdict, deque
from enum import Enum
from itertools import chain
from operator import itemgetter

from ..._stored.record.lines import EXCEPTION, JOB_END, JOB_START, START
from ..._stored.record.reading import Line, is_job_line, is_ours, number, text
from .runs import OVERDUE_AFTER, Bar, Run, run_of
from .summary import Summary, idle_of, is_left_open

MOST_LINES_OF_A_KIND = 2000


class State(Enum):
    """The states, with the one that most needs attention first."""

    UNUSABLE = "unusable"  # This is the state of a file in which no job can be read.
    FAILED = "failed"
    LOST = "lost"
    STALLED = "stalled"
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"


class Job:
    """What the lines so far say of one job.

    Attributes:
        is_launched: Whether `run` started the job, and will record its end.
        name: The name on the lines that `run` writes, once one has been read.
        run: The run that is open, or else the last one.
        exit_status, signal: Once `run` has told how the job ended, one of these is not None.
        seconds: How long the job's process lasted, once `run` has told that.
    """

    def __init__(self, first: Line, before: Job | None) -> None:
        self.first = self.last = first
        self.is_launched = _is_launched(first)
        self.name: str | None = None
        self.run: Run | None = None
        self.exit_status: int | None = None
        self.signal: str | None = None
        self.seconds: float | None = None
        self.lasting: LastingLines = LastingLines(before.lasting if before else None)
        self._summary = Summary()

    def add(self, line: Line, run: Run | None = None) -> None:
        """Take in a line of this job. `run` is the run that it belongs to, if that is followed."""
        self.last = line
        if is_job_line(line):
            self.name = line["job"]
            if line["event"] == JOB_END:
                status = line.get("exit_status")
                self.exit_status = status if type(status) is int else None
                self.signal, self.seconds = text(line.get("signal")), number(line.get("seconds"))
            repeated = line["summary"] if isinstance(line.get("summary"), list) else []
            for each in repeated:
                if isinstance(each, dict) and is_ours(each):
                    self._summary.add(each)
            return
        if run and line["event"] != EXCEPTION:
            self.run, bar = run, run.add(line)
            self.lasting.add(bar, line, is_minor=run.is_minor(bar))
            line = bar.latest
        self._summary.add(line)

    @property
    def has_ended(self) -> bool:
        if self.is_launched:
            return (self.exit_status, self.signal) != (None, None)
        return bool(self._summary.exception) or not (self.run and self.run.is_open)

    @property
    def overdue_after(self) -> float:
        """The seconds after the last line at which the job no longer seems to be alive."""
        return self.run.overdue_after if self.run else OVERDUE_AFTER

    @property
    def bars(self) -> list[Bar]:
        """The bars that have not ended, the oldest first. Those left open give way to others."""
        bars = self.run.open_bars if self.run else []
        return [bar for bar in bars if not is_left_open(bar.latest)] or bars

    @property
    def main(self) -> Line | None:
        """The last line of the bar that stands for the job."""
        if self.has_ended or self.run is None:
            return self._summary.longest
        return self.bars[0].latest if self.bars else self.run.last

    @property
    def stalled(self) -> Line | None:
        """The line that says "no step", if the bar that stepped last has one."""
        # An outer bar may have no step for long, while another bar shows that the job moves.
        busy = [bar.latest for bar in self.bars if bar.latest.get("fraction") != 1]
        last = max(busy, key=lambda line: line["time"] - idle_of(line), default={})
        return last if text(last.get("stall")) is not None and not self.has_ended else None

    @property
    def reason(self) -> str | None:
        """The exception that ended the job, or else the reason given to `stop`."""
        line = (self._failure() or self.main or {}) if self.has_ended else {}
        parts = text(line.get("reason")), text(line.get("message"))
        return ": ".join(filter(None, parts)) or None

    @property
    def cause(self) -> str | None:
        """Why the job has ended without finishing, in words, as far as that is known."""
        if self._failure() or not (self.signal or self.exit_status):
            return self.reason
        return f"killed by {self.signal}" if self.signal else f"exit status {self.exit_status}"

    def state(self, age: float) -> State:
        """Judge the job, whose last line was written `age` seconds ago."""
        if not self.has_ended:
            if age > self.overdue_after:
                return State.LOST
            return State.STALLED if self.stalled else State.RUNNING
        if self.exit_status or self.signal or self._failure():
            return State.FAILED
        is_finished = (main := self.main) is None or main.get("outcome") == "finished"
        return State.FINISHED if is_finished else State.STOPPED

    def _failure(self) -> Line | None:
        """Return the line of the exception or the bar that made a job fail, once it has ended."""
        exception, main = self._summary.exception, self.main
        if exception and (not self.is_launched or self._summary.is_of_main_process(exception)):
            return exception
        if main and main.get("outcome") == "failed":
            return main
        if not self.is_launched:
            return self.run.failure if self.run else None
        # Another process may raise and do no harm, as in `python -c "import apex" || ...`.
        return exception if self.exit_status or self.signal == "SIGINT" else None


class LastingLines:
    """The lines of a job that stay above the block, until `watch` takes them."""

    def __init__(self, before: LastingLines | None) -> None:
        self._kept: defaultdict[str, deque[tuple[int, Bar, Line]]] = defaultdict(
            lambda: deque(maxlen=MOST_LINES_OF_A_KIND)
        )
        self._count = 0
        # These are the epochs of earlier jobs that were never shown, in case this one resumes them.
        self._earlier: list[Line] = before._epochs_not_shown() if before else []

    def add(self, bar: Bar, line: Line, *, is_minor: bool) -> None:
        """Keep `line` if the job itself would leave it on a terminal."""
        event = line["event"]
        if event == START and (line["iteration"] or line.get("epoch")) and not bar.is_nested:
            self._resume(bar, line)
        is_quiet_end = is_minor and line.get("outcome") != "failed" and line.get("epoch") is None
        if event not in (START, "progress") and not (event == "end" and is_quiet_end):
            self._keep(bar, line)

    def take(self) -> tuple[int, list[tuple[Bar, Line]]]:
        """Return the number of new lines that were not kept, and the new lines that were."""
        kept = sorted(chain.from_iterable(self._kept.values()), key=itemgetter(0))
        left_out, self._count = self._count - len(kept), 0
        self._kept.clear()
        return left_out, [(bar, line) for _, bar, line in kept]

    def _keep(self, bar: Bar, line: Line) -> None:
        self._count += 1
        self._kept[line["event"]].append((self._count, bar, line))

    def _resume(self, bar: Bar, start: Line) -> None:
        earlier, self._earlier = self._earlier, []
        for line in earlier:  # The epochs after the checkpoint will be done again.
            is_done = (number(line.get("epoch")) or 0) <= (number(start.get("epoch")) or 0)
            if is_done or line["iteration"] <= start["iteration"]:
                self._keep(bar, line)

    def _epochs_not_shown(self) -> list[Line]:
        return [line for _, bar, line in self._kept["epoch"] if not bar.is_nested] or self._earlier


def job_after(job: Job | None, line: Line) -> Job:
    """Add `line` to the job that it belongs to, and return what is now the file's last job."""
    if job is None or _starts_another(job, line):
        job = Job(line, job)
    if is_job_line(line):
        if job.name in (None, line["job"]):
            job.add(line)
    elif job.is_launched == _is_launched(line):
        run = run_of(job.run, line)
        if not job.is_launched and run and job.run not in (None, run):
            job = Job(line, job)
        if run or job.is_launched:
            job.add(line, run)
    return job


def _starts_another(job: Job, line: Line) -> bool:
    """Say whether a new job begins, other than by a new run that follows one without `run`."""
    if not job.is_launched:
        return _is_launched(line) or job.run is None
    if _is_launched(line) and (not is_job_line(line) or job.name in (None, line["job"])):
        return bool(line["event"] == JOB_START)
    # An earlier job may still be writing. Or else the first line of this one was lost.
    is_over = job.has_ended or line["time"] > job.last["time"] + OVERDUE_AFTER
    return is_over or line["event"] in (JOB_START, START, EXCEPTION)


def _is_launched(line: Line) -> bool:
    return is_job_line(line) or line.get("launched") is True

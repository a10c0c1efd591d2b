"""Sorts the lines of a file into jobs, and judges the state of a job.

Under `run`, a job is all that happens until its process ends, which may be many runs. Without
`run` nothing tells which run is the last of its process, so each run counts as a job.
"""

from __future__ import annotations

from enum import Enum
from operator import itemgetter

from ..._stored.record.fields import named, number, text
from ..._stored.record.lines import EXCEPTION, JOB_END, JOB_START, START
from ..._stored.record.reading import Line, is_job_line, is_ours
from .lasting import LastingLines
from .runs import INNER_METRICS, OVERDUE_AFTER, Bar, Run, run_of
from .summary import Summary, busy_seconds, has_bar, is_left_open, stepped_at

_ENDING_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP")


class State(Enum):
    """The states, with the one that most needs attention first."""

    UNUSABLE = "unusable"  # This is the state of a file in which no job can be read.
    FAILED = "failed"
    INTERRUPTED = "interrupted"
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
        exit_status, killed_by: Once `run` has told how the job ended, one of these is not None.
        seconds: How long the job's process lasted, once `run` has told that.
    """

    def __init__(self, first: Line, before: Job | None) -> None:
        self.first = self.last = first
        self.is_launched = _is_launched(first)
        self.name: str | None = None
        self.run: Run | None = None
        self.exit_status: int | None = None
        self.killed_by: str | None = None
        self.seconds: float | None = None
        self.lasting: LastingLines = LastingLines(before.lasting if before else None)
        self.summary = Summary()
        self._end: Line = {}

    def add(self, line: Line, run: Run | None = None) -> None:
        """Take in a line of this job. `run` is the run that it belongs to, if that is followed."""
        self.last = line
        if is_job_line(line):
            self._add_job_line(line)
            return
        if run and line["event"] == EXCEPTION:
            line[INNER_METRICS] = run.last.get(INNER_METRICS)
        elif run:
            self.run, bar = run, run.add(line)
            self.lasting.add(bar, line, is_minor=run.is_minor(bar))
            line = bar.latest
        self.summary.add(line)

    def _add_job_line(self, line: Line) -> None:
        self.name = line["job"]
        if line["event"] == JOB_END:
            self._end, status = line, line.get("exit_status")
            self.exit_status = status if type(status) is int else None
            self.killed_by, self.seconds = text(line.get("signal")), number(line.get("seconds"))
        if self.first["event"] != JOB_START and isinstance(line.get("summary"), list):
            repeated = [
                each for each in line["summary"] if isinstance(each, dict) and is_ours(each)
            ]
            self.summary = Summary(repeated + self.summary.lines)

    @property
    def needs_earlier_lines(self) -> bool:
        """Whether the lines read from the end of a file are too few to judge the job."""
        if self._end:
            # An end line without "signals" is from 0.4.0, whose summary lacks the loose ends.
            return "signals" not in self._end and self.first["event"] != JOB_START
        # Inner bars and workers may fill the end of a file, but every open bar writes each minute.
        has_only_others = self.run and (self.run.last.get("worker") or self.run.awaits_outer_bar)
        return bool(has_only_others) and self.last["time"] - self.first["time"] <= OVERDUE_AFTER

    @property
    def has_ended(self) -> bool:
        if self.is_launched:
            return (self.exit_status, self.killed_by) != (None, None)
        return bool(self._exceptions()) or not (self.run and self.run.is_open)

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
        last = self.summary.last or (self.run.last if self.run else None)
        if not self.has_ended:
            return self.bars[0].latest if self.bars else last
        if interruption := self._interruption():
            was_open = [each for each in self._unfinished() if each["time"] >= interruption[1]]
            return _outermost(was_open or self._never_ended()) or last
        failure = self._failure()
        if failure and has_bar(failure) and not is_left_open(failure):
            return failure
        if failure or self.exit_status or self.killed_by:
            return _outermost(self._never_ended()) or last
        return max(self._unfinished(), key=busy_seconds, default=self.summary.longest or last)

    @property
    def stalled(self) -> Line | None:
        """The line that says "no step", if the bar that stepped last has one."""
        # An outer bar may have no step for long, while another bar shows that the job moves.
        busy = [bar.latest for bar in self.bars if bar.latest.get("fraction") != 1]
        last = max(busy, key=stepped_at, default={})
        return last if text(last.get("stall")) is not None and not self.has_ended else None

    @property
    def signal(self) -> str | None:
        """The signal that killed or interrupted the job."""
        interruption = self._interruption()
        return interruption[0] if interruption else self.killed_by

    @property
    def reason(self) -> str | None:
        """The exception that ended the job, or else the reason given to `stop`."""
        if not self.has_ended:
            return None
        failure = None if self._interruption() else self._failure()
        if failure and "outcome" not in failure:
            return "killed with its bar open"
        line = failure or self.main or {}
        parts = text(line.get("reason")), text(line.get("message"))
        return ": ".join(filter(None, parts)) or None

    @property
    def cause(self) -> str | None:
        """Why the job has ended without finishing, in words, as far as that is known."""
        if self._interruption():
            return f"left after {self.signal}"
        # Python dies of SIGINT after a KeyboardInterrupt, which says more.
        if self.killed_by and not (self.killed_by == "SIGINT" and self._failure()):
            return f"killed by {self.killed_by}"
        if self.exit_status and not self._failure():
            return f"exit status {self.exit_status}"
        return self.reason

    def state(self, age: float) -> State:
        """Judge the job, whose last line was written `age` seconds ago."""
        if not self.has_ended:
            if age > self.overdue_after:
                return State.LOST
            return State.STALLED if self.stalled else State.RUNNING
        if self._interruption():
            return State.INTERRUPTED
        if self.exit_status or self.killed_by or self._failure():
            return State.FAILED
        return State.STOPPED if self._unfinished() else State.FINISHED

    def _interruption(self) -> tuple[str, float] | None:
        """Return the name and the time of the signal after which the job has exited with 0."""
        if self.exit_status != 0:
            return None
        signals = list(named(self._end.get("signals"), lambda at: number(at) or 0).items())
        ending = [(name, at) for name, at in signals if name in _ENDING_SIGNALS]
        # A bar whose total was read from a label counts as finished however far it has come.
        last = self.summary.last or {}
        is_short = self._unfinished() or (
            last.get("epoch") and last.get("fraction") not in (None, 1)
        )
        if ending:
            return ending[0]
        return signals[-1] if signals and is_short else None

    def _failure(self) -> Line | None:
        """Return the loose end that best explains a failure of the job, once it has ended."""
        # After a crash, a launcher such as torchrun raises too, and so may a shell script's next
        # command. So the first exception is the cause.
        exceptions = self._exceptions()
        if with_bar := next(filter(has_bar, exceptions), None):
            return with_bar
        # A bar that never ended means a kill, except in the direct child of `run`. That one's exit
        # status is known, and it may just have called `os._exit`.
        launcher = self._end.get("pid") or self.first.get("pid")
        killed = _outermost([line for line in self._never_ended() if line.get("ppid") != launcher])
        failed = [line for line in self._unfinished() if line.get("outcome") == "failed"]
        causes = [*exceptions[:1], *failed, *filter(None, [killed])]
        return max(causes, key=itemgetter("time"), default=None)

    def _exceptions(self) -> list[Line]:
        return [line for line in self.summary.loose_ends if line["event"] == EXCEPTION]

    def _unfinished(self) -> list[Line]:
        return [line for line in self.summary.loose_ends if line["event"] != EXCEPTION]

    def _never_ended(self) -> list[Line]:
        return [line for line in self._unfinished() if line["event"] != "end"]


def _outermost(lines: list[Line]) -> Line | None:
    """Return the latest line of a bar that was in use, and inside no other."""
    return min(lines[::-1], key=lambda x: (is_left_open(x), x.get("nested") is True), default=None)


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

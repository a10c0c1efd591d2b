"""Words what `status` says of one job: as the cells of a row, or as JSON."""

from __future__ import annotations

import json
import math

from ..._core.events import Event
from ..._display.streams.json_lines import as_dict
from ..._look import phrases
from ..._look.smooth import fields
from ..._stored.record.fields import metric, named, number
from ..._stored.record.reading import Line, to_event
from ..._util.formatting import percent
from ...snapshot import Snapshot
from .jobs import Job, State
from .runs import INNER_METRICS
from .summary import stepped_at
from .sweep import Entry

_KEYS_OF_A_BAR = (
    *("label", "iteration", "epoch", "fraction", "elapsed", "eta"),
    *("metrics", "best", "means"),
)


class Row:
    """One file's row. A cell that does not apply is an empty text.

    Attributes:
        snapshot: The main bar's last figures. A bar that is not going to finish has no ETA.
        alerts: Which metrics are not finite, as in "loss is nan".
    """

    def __init__(self, entry: Entry) -> None:
        self.entry, self.state, job = entry, entry.state, entry.job
        self._main = (job.main if job else None) or {}
        self.snapshot = _snapshot(self._main) if self._main else Snapshot()
        if not (self.state is State.FINISHED or (self.state is State.RUNNING and job and job.bars)):
            self.snapshot = self.snapshot._replace(eta=None)
        # The longest bar of a job may be one that only prepared the data.
        last = _snapshot(job.summary.last).metrics if job and job.summary.last else {}
        self.alerts = {
            name: f"{name} is {value}"
            for name, value in {**last, **self.snapshot.metrics}.items()
            if isinstance(value, float) and not math.isfinite(value)
        }

    def as_json(self) -> str:
        job = self.entry.job
        keys: dict[str, object] = {
            "file": self.entry.path,
            "state": job and self.state.value,
            "reason": job.reason if job else self.entry.problem,
            "exit_status": job and job.exit_status,
            "signal": job and job.signal,
            "age": job and self.entry.age,
        }
        figures = as_dict(Event.frame(self.snapshot)) if self._main else {}
        keys.update({key: figures.get(key) for key in _KEYS_OF_A_BAR})
        return json.dumps({**keys, "alerts": list(self.alerts.values())})

    @property
    def done(self) -> str:
        if self.snapshot.fraction is None:
            return "?" if self._main else ""
        return percent(self.snapshot.fraction, 0)

    @property
    def epoch(self) -> str:
        """The epoch reached, as in ``4/6``. A job that has ended between two has the first."""
        snapshot = self.snapshot
        total, unit = snapshot.training_length or (0, None)
        if self._counts_epochs():
            reached = snapshot.iteration + (self._main.get("outcome") in (None, "failed"))
        elif snapshot.epoch is None:
            return ""
        else:
            has_begun_next = self.state is State.RUNNING and snapshot.epoch_fraction == 0
            reached = (0 if has_begun_next else snapshot.epoch_detail) or snapshot.epoch + 1
            total = total if unit == "epoch" else 0
        current, last = math.ceil(reached), math.ceil(total)
        return f"{min(current, last):,}/{last:,}" if last else f"{current:,}"

    @property
    def count(self) -> str:
        """The count of a bar without epochs, as in ``158/300``."""
        if self.epoch or not self._main:
            return ""
        total, unit = self.snapshot.training_length or (0, None)
        done = fields.number(self.snapshot, self.snapshot.iteration)
        return f"{done}/{fields.number(self.snapshot, total)}" if unit == "iteration" else done

    @property
    def loss(self) -> str:
        """The latest loss. The shortest name is that of the whole loss, and not of a part."""
        metrics = self.snapshot.metrics
        names = [name for name in metrics if "loss" in name.lower()]
        names.sort(key=lambda name: (any(w in name.lower() for w in ("val", "test")), len(name)))
        return fields.value(metrics[names[0]]) if names else ""

    @property
    def note(self) -> str:
        """What else there is to say, with the most urgent first."""
        if (job := self.entry.job) is None:
            return self.entry.problem or ""
        since = named(self._main.get("not_finite_since"), number)
        alerts = [
            f"{words} since epoch {since[name]}" if since.get(name) else words
            for name, words in self.alerts.items()
        ]
        if self.state is State.FINISHED and alerts:
            return ", ".join(alerts)
        if self.state is State.RUNNING:
            return ", ".join([*alerts, self._while_running(job)])
        return ", ".join([self._otherwise(job), *alerts])

    def _counts_epochs(self) -> bool:
        """Say whether the main bar is one such as ``trange(epochs)``, around each epoch's own."""
        snapshot = self.snapshot
        name = (snapshot.label or "").lower()
        is_around = self._main.get(INNER_METRICS) is not None and (not name or "epoch" in name)
        is_named = {name, snapshot.unit} & {"epoch", "epochs"}
        return snapshot.epoch is None and bool(is_around or is_named)

    def _otherwise(self, job: Job) -> str:
        if self.state is State.LOST:
            return f"no news for {fields.clock(self.entry.age)}"
        if stalled := job.stalled:
            return phrases.stall(to_event(stalled).snapshot, fields.clock)
        # The process's time covers all its bars. A resumed bar's time also covers earlier attempts.
        took = fields.took(max(self.snapshot.elapsed, job.seconds or 0))
        if self.state is State.FINISHED:
            return f"took {took}" if self._main or job.seconds else ""
        return job.cause or f"after {took}"

    def _while_running(self, job: Job) -> str:
        main, snapshot = self._main, self.snapshot
        if not main:
            return "no bar yet"
        silence = job.last["time"] - main["time"]
        if job.bars and silence > job.overdue_after:
            return f"bar silent for {fields.clock(silence)}"  # Its process is frozen or was killed.
        if snapshot.paused:
            return "paused"
        if not job.bars or (
            len(job.bars) == 1 and snapshot.epoch_fraction == 1 and not snapshot.eta
        ):
            now = job.last["time"] + self.entry.age
            since = max(stepped_at(main), job.run.ended_at if job.run else 0)
            return f"no bar for {fields.clock(max(0, now - since))}"
        if snapshot.eta is not None:
            return f"ETA {fields.clock(math.ceil(max(0, snapshot.eta - self.entry.age)))}"
        if snapshot.epoch_fraction is None:
            return f"{fields.clock(snapshot.elapsed)} elapsed"
        share = f"this epoch {percent(snapshot.epoch_fraction, 0)}"
        each = number(main.get("last_epoch_seconds"))
        return f"{share}, {fields.took(each)} each" if each else share


def _snapshot(line: Line) -> Snapshot:
    snapshot = to_event(line).snapshot
    return snapshot._replace(metrics={**named(line.get(INNER_METRICS), metric), **snapshot.metrics})

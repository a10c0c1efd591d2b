"""Shows the jobs of a sweep: as the rows of a table, or as JSON."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from ..._core.events import Event
from ..._display.streams.json_lines import as_dict
from ..._look import phrases
from ..._look.layout import encodable
from ..._look.smooth import fields
from ..._look.styled import DIM, Piece, clip_line, join, width_of
from ..._stored.record.reading import to_event
from ..._util.formatting import clean, clip, shorten, text_width
from ...renderer import SmoothRenderer
from ...snapshot import Snapshot
from .jobs import State
from .sweep import Entry
from .view import STATE_COLOURS, open_stream

Cell = list[Piece]

_KEYS_OF_A_BAR = ("label", "iteration", "epoch", "fraction", "elapsed", "eta", "metrics", "best")
_GAP = 2
_BAR_LENGTH = 10
_LEAST_NAME, _LEAST_NOTE = 12, len("no news for 10:41:10")
_WIDEST_BEST = 20
_WIDTH_OF_A_LOG = 80


class TableView:
    """Redraws the table on a terminal. Otherwise it writes a row whenever its state changes."""

    def __init__(self, out: TextIO) -> None:
        self._stream = open_stream(out)
        self._entries: Sequence[Entry] = []
        self._told: dict[str, State] = {}  # These are the states on the last plain rows.

    def show(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        if entries and self._stream.live:
            self._write([], _fit(entries, *self._stream.size()))
        elif entries:
            header, *rows = _rows(entries, _WIDTH_OF_A_LOG)
            told, self._told = self._told, {entry.path: entry.state for entry in entries}
            pairs = zip(self._told.items(), rows, strict=True)
            changed = [row for state, row in pairs if state not in told.items()]
            self._write(changed if told else [header, *changed], [])

    def close(self) -> None:
        """Leave the whole table on a terminal, as ordinary lines."""
        if self._entries and self._stream.live:
            self._write(_rows(self._entries, self._stream.size()[0]), [])

    def _write(self, lines: list[str], block: list[str]) -> None:
        encoding = self._stream.encoding
        self._stream.write(encodable(lines, encoding), encodable(block, encoding), closing=False)


def as_json(entry: Entry) -> str:
    """Return the line of ``status --json`` for one file."""
    job, state = entry.job, entry.state
    keys = {
        "file": entry.path,
        "state": job and state.value,
        "reason": job.reason if job else entry.problem,
        "exit_status": job and job.exit_status,
        "signal": job and job.signal,
        "age": job and entry.age,
    }
    figures = as_dict(Event.frame(_snapshot(entry))) if job and job.main else {}
    return json.dumps({**keys, **{key: figures.get(key) for key in _KEYS_OF_A_BAR}})


def _rows(entries: Sequence[Entry], width: int) -> list[str]:
    """Return a header, and a row for each entry. The bars go first if the room is short."""
    jobs = [(entry, _snapshot(entry)) for entry in entries]
    names = [clean(entry.name) for entry in entries]
    states = _column("state", [[Piece(e.state.value, STATE_COLOURS[e.state])] for e in entries])
    counts = [[Piece(_count(s))] if e.job and e.job.main else [] for e, s in jobs]
    figures = [_column("", counts, to_the_right=True), *_best([s for _, s in jobs])]
    for header, has_bars in (("progress", True), ("done", False)):
        columns = [states, _column(header, [_progress(*job, has_bars) for job in jobs]), *figures]
        room = width - sum(width_of(column[0]) + _GAP for column in columns) - _GAP - _LEAST_NOTE
        if max(map(text_width, names)) <= room:
            break
    columns.insert(0, _column("job", [[Piece(_cut(n, max(_LEAST_NAME, room)))] for n in names]))
    notes = ["", *(_note(*job) for job in jobs)]
    lines = []
    for note, *cells in zip(notes, *columns, strict=True):
        if not join([piece for cell in cells[2:] for piece in cell]).strip():
            del cells[2:]  # With no figures, there is more room to say why.
        pieces = [piece for cell in cells for piece in (*cell, Piece(" " * _GAP))]
        line = join([*pieces, Piece(shorten(clean(note), width - width_of(pieces)))])
        lines.append(clip_line(line, min(width, text_width(line.rstrip()))))
    return lines


def _fit(entries: Sequence[Entry], width: int, height: int) -> list[str]:
    """Return the table in at most `height` rows. The jobs in trouble are the last to be hidden."""
    header, *lines = _rows(entries, width)
    if len(entries) < height:
        return [header, *lines]
    order = list(State)
    ranked = sorted(range(len(entries)), key=lambda index: order.index(entries[index].state))
    kept = max(1, height - 2)
    hidden = Counter(entries[index].state.value for index in ranked[kept:])
    rest = ", ".join(f"{count} {word}" for word, count in hidden.items())
    last_row = join([Piece(shorten(f"... and {rest}", width), DIM)])
    return [header, *(lines[index] for index in sorted(ranked[:kept])), last_row][:height]


def _snapshot(entry: Entry) -> Snapshot:
    """Return the main bar's last figures. A bar that is not going to finish has no ETA."""
    if not (entry.job and (main := entry.job.main)):
        return Snapshot()
    snapshot = to_event(main).snapshot
    is_running = entry.state is State.RUNNING and entry.job.bars
    return snapshot if is_running or entry.state is State.FINISHED else snapshot._replace(eta=None)


def _note(entry: Entry, snapshot: Snapshot) -> str:
    job, state = entry.job, entry.state
    if job is None:
        return entry.problem or ""
    if state is State.LOST:
        return f"no news for {fields.clock(entry.age)}"
    if stalled := job.stalled:
        return phrases.stall(to_event(stalled).snapshot, fields.clock)
    # The process's time covers all of its bars. A resumed bar's time also covers earlier attempts.
    took = fields.took(max(snapshot.elapsed, job.seconds or 0))
    if state is State.FINISHED:
        return f"took {took}" if job.main or job.seconds else ""
    if state is not State.RUNNING:
        return job.cause or f"after {took}"
    if not job.bars:
        return "no bar is open" if job.main else "no bar yet"
    if (silence := job.last["time"] - job.bars[0].latest["time"]) > job.overdue_after:
        return f"bar silent for {fields.clock(silence)}"  # Its process is frozen or was killed.
    if snapshot.paused:
        return "paused"
    if snapshot.eta is None:
        return f"{fields.clock(snapshot.elapsed)} elapsed"
    return f"ETA {fields.clock(math.ceil(max(0, snapshot.eta - entry.age)))}"


def _progress(entry: Entry, snapshot: Snapshot, has_bar: bool) -> Cell:
    if snapshot.fraction is None:
        return []
    colour = STATE_COLOURS[entry.state] or SmoothRenderer().colour
    bar = fields.filled_bar(snapshot.fraction, _BAR_LENGTH, colour)
    return [*bar.pieces, Piece(" ")] * has_bar + [*fields.percent(snapshot.fraction).pieces]


def _count(snapshot: Snapshot) -> str:
    """Word the epoch as in ``4/6``, or else the count as in ``158/300``."""
    total, unit = snapshot.training_length or (0, None)
    if unit == "epoch":
        return fields.epoch(snapshot).pieces[-1].text.strip()
    done = fields.number(snapshot, snapshot.iteration)
    return f"{done}/{fields.number(snapshot, total)}" if unit == "iteration" else done


def _best(snapshots: Sequence[Snapshot]) -> list[list[Cell]]:
    """Return the column of best values, if any job has one. Names that differ go in the cells."""
    names = {snapshot.best.name for snapshot in snapshots if snapshot.best}
    if not names:
        return []
    header = _cut(clean(f"best {min(names)}"), _WIDEST_BEST) if len(names) == 1 else "best"
    cells: list[Cell] = []
    for best in (snapshot.best for snapshot in snapshots):
        name = f"{shorten(clean(best.name), _LEAST_NAME)} " if best and len(names) > 1 else ""
        cells.append([Piece(name, DIM), Piece(fields.value(best.value))] if best else [])
    return [_column(header, cells, to_the_right=True)]


def _column(header: str, cells: list[Cell], to_the_right: bool = False) -> list[Cell]:
    """Put a header above the cells, and pad them all to one width."""
    cells = [[Piece(header, DIM)], *cells]
    width = max(map(width_of, cells))
    pads = [Piece(" " * (width - width_of(cell))) for cell in cells]
    return [[p, *c] if to_the_right else [*c, p] for p, c in zip(pads, cells, strict=True)]


def _cut(name: str, width: int) -> str:
    """Shorten a name. Those of a sweep often begin alike, so the end stays too."""
    if text_width(name) <= width:
        return name
    end = clip(name[::-1], width // 2)[::-1]
    return shorten(name, width - text_width(end)) + end

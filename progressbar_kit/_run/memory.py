"""The `remember` file. A change of form needs a new version, and a migration from each old."""

from __future__ import annotations

import _thread
import json
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from time import sleep

from .. import _checks as checks
from .._estimate.profile import MOST_POINTS, Profile
from .._estimate.recall import Recall
from .._model.meter import Meter
from .._output.display import CLOSING_TIMEOUT, DISPLAY
from .._output.environment import is_first_rank

FORMAT, VERSION = "progressbar_kit.remember", 1
_MOST_BYTES = 1 << 20
_TRIES, _SECONDS_BETWEEN_TRIES = 10, 0.02
_SECONDS_BETWEEN_WRITES = 2.0, 300.0  # and a tenth of the elapsed time, within these


class Memory:
    """Each use of the disk has a thread of its own, so that a hung one holds up nobody."""

    def __init__(self, path: str, meter: Meter) -> None:
        self._path, self._meter = path, meter
        self._known: Profile | None = None  # what we last read or wrote
        self._writes = is_first_rank()
        self._disk = threading.Lock()
        self._next_write = meter.elapsed + _SECONDS_BETWEEN_WRITES[0]
        self._in_thread(self._read, CLOSING_TIMEOUT)
        meter.recall(Recall(self._known, meter.count, meter.elapsed), self._on_progress)

    def close(self) -> None:
        self._in_thread(self._write, CLOSING_TIMEOUT)

    def _on_progress(self) -> None:
        """So that a run that is killed is remembered too."""
        elapsed, (least, most) = self._meter.elapsed, _SECONDS_BETWEEN_WRITES
        if elapsed >= self._next_write and self._writes and not self._disk.locked():
            self._next_write = elapsed + min(max(elapsed / 10, least), most)
            self._in_thread(self._write, 0)

    def _in_thread(self, action: Callable[[], None], timeout: float) -> None:
        def run() -> None:
            try:
                with self._disk:
                    _patiently(action)
            except Exception as error:
                if self._writes:
                    self._writes = False
                    DISPLAY.warn_once(self._path, f"cannot remember in {self._path}: {error}")
            finally:
                done.release()

        (done := threading.Lock()).acquire()
        with suppress(RuntimeError):  # no thread is to be had
            _thread.start_new_thread(run, ())
            done.acquire(timeout=timeout)

    def _read(self) -> None:
        self._known = _load(self._path)

    def _write(self) -> None:
        if not self._writes or (profile := self._meter.to_remember()) is None:
            return
        path = os.path.realpath(self._path)
        # Another run may have written since, or something else may be there now.
        if there := _load(path):
            if not (os.access(path, os.W_OK) and os.stat(path).st_mode & stat.S_IWUSR):
                raise PermissionError("it is read-only")
            as_read = self._known and self._known.end == there.end
            if not as_read and there.end[0] > profile.end[0]:
                return  # that run knows more
        os.makedirs(os.path.dirname(path), exist_ok=True)
        points = [(count, round(seconds, 6)) for count, seconds in profile.points]
        saved = {"format": FORMAT, "version": VERSION, "epoch_length": profile.epoch_length}
        draft = f"{path}.{os.urandom(6).hex()}.tmp"
        try:
            with open(draft, "x", encoding="utf-8") as file:
                json.dump({**saved, "points": points}, file, separators=(",", ":"))
            # On Windows that error means that another run is at it, whose memory is as good.
            with suppress(*[PermissionError] * (os.name == "nt")):
                os.replace(draft, path)
                self._known = Profile(points)
        finally:
            with suppress(OSError):
                os.remove(draft)


def _patiently(action: Callable[[], None]) -> None:
    """Windows refuses to open a file while another run replaces it."""
    for _ in range(_TRIES - 1):
        with suppress(PermissionError):
            return action()
        sleep(_SECONDS_BETWEEN_TRIES)
    return action()


def _load(path: str) -> Profile | None:
    """None if there is no such file. Raises if it is not one that we may write over."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
        raise ValueError("it is not a file of ours")
    with open(path, "rb") as file:
        saved = json.load(file)
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError("it is not a file of ours")
    if checks.whole("version", saved.get("version"), positive=True) > VERSION:
        raise ValueError("it is from a newer progressbar_kit")
    points = [(count, at) for count, at in checks.rows("points", saved.get("points"), 2)]
    rising = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(points))
    if not (2 <= len(points) <= MOST_POINTS and points[0] == (0, 0) and rising):
        raise ValueError("its points are damaged")
    length = saved.get("epoch_length")
    return Profile(points, length and checks.number("epoch_length", length, positive=True))

"""Read and write the file that the `remember` option names.

A change to the file's format needs a new version, and a migration from each older one.
"""

from __future__ import annotations

import glob
import json
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from time import sleep

from .._core.meter import Meter
from .._display.display import CLOSING_TIMEOUT, DISPLAY
from .._display.environment import is_first_rank
from .._eta.curve import load_points
from .._eta.profile import MOST_POINTS, Profile
from .._eta.recall import Recall
from .._util import checks
from .._util.worker import Worker

FORMAT, VERSION = "progressbar_kit.remember", 1
_MOST_BYTES = 1 << 20  # Our files are under 40 KB. A path to a checkpoint must not be read whole.
_DRAFT_DIGITS = 12
_TRIES, _SECONDS_BETWEEN_TRIES = 10, 0.02
_SECONDS_BETWEEN_WRITES = 2.0, 300.0  # The wait is a tenth of the elapsed time, within these.


class RememberFile:
    """Gives a meter the job's last run, and saves today's run as it goes.

    The disk is used in a thread, so that a hung disk cannot hold up the job.
    """

    def __init__(self, path: str, meter: Meter) -> None:
        self._path, self._meter = path, meter
        self._known: Profile | None = None  # This is what we last read or wrote.
        self._writes = is_first_rank()
        # The thread has nothing to do between its tasks, so it lives only as long as they take.
        self._worker = Worker(threading.RLock(), tick=lambda: None, count_bars=lambda: 0)
        self._next_write = meter.elapsed + _SECONDS_BETWEEN_WRITES[0]
        self._in_thread(self._read, CLOSING_TIMEOUT)
        meter.recall(Recall(self._known, meter.count, meter.elapsed), self._on_progress)

    def close(self) -> None:
        self._in_thread(self._write, CLOSING_TIMEOUT)

    def _on_progress(self) -> None:
        """Write now and then, so that a run that is killed is remembered too."""
        elapsed, (least, most) = self._meter.elapsed, _SECONDS_BETWEEN_WRITES
        if elapsed >= self._next_write and self._writes and not self._worker.backlog:
            self._next_write = elapsed + min(max(elapsed / 10, least), most)
            self._in_thread(self._write, 0)

    def _in_thread(self, action: Callable[[], None], timeout: float) -> None:
        """Run `action` after the earlier ones, and wait at most `timeout` seconds for it."""
        self._worker.submit(partial(self._try, action), timeout)
        self._worker.finish(timeout)

    def _try(self, action: Callable[[], None]) -> None:
        try:
            _with_retries(action)
        except Exception as error:
            if self._writes:
                self._writes = False
                DISPLAY.warn_once(self._path, f"cannot remember in {self._path}: {error}")

    def _read(self) -> None:
        self._known = _load(self._path)
        if self._writes:
            _remove_drafts(os.path.realpath(self._path))

    def _write(self) -> None:
        if not self._writes or (profile := self._meter.to_remember()) is None:
            return
        path = os.path.realpath(self._path)
        # Another run may have written since, or something else may be there now.
        if there := _load(path):
            as_read = self._known and self._known.end == there.end
            if not as_read and there.end[0] > profile.end[0]:
                return  # That run got further, so it knows more.
        points = [(count, round(seconds, 6)) for count, seconds in profile.points]
        saved = {"format": FORMAT, "version": VERSION, "epoch_length": profile.epoch_length}
        _replace(path, json.dumps({**saved, "points": points}, separators=(",", ":")))
        self._known = Profile(points)


def _with_retries(action: Callable[[], None]) -> None:
    """Call `action` again if another run of the job may have got in its way.

    A run that starts removes our draft, and Windows will not open a file that is being replaced.
    """
    for _ in range(_TRIES - 1):
        with suppress(PermissionError, FileNotFoundError):
            return action()
        sleep(_SECONDS_BETWEEN_TRIES)
    return action()


def _replace(path: str, text: str) -> None:
    """Write a draft and rename it, so that no reader sees half a file. Keep its permissions."""
    try:
        status = os.stat(path)
        mode = stat.S_IMODE(status.st_mode)
    except FileNotFoundError:
        mode = None
        os.makedirs(os.path.dirname(path), exist_ok=True)
    if mode is not None and not (mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise PermissionError("it is read-only")
    draft = f"{path}.{os.urandom(_DRAFT_DIGITS // 2).hex()}.tmp"
    try:
        # The draft of a private file must be private from the start.
        with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            file.write(text.encode())
        if mode is not None:
            with suppress(OSError, AttributeError):  # We may not be in the group, or on Windows.
                os.chown(draft, -1, status.st_gid)
            with suppress(OSError):  # Some file systems have no modes.
                os.chmod(draft, mode)  # This restores the bits that the umask took away.
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


def _remove_drafts(path: str) -> None:
    """Remove the drafts of runs that were killed while they wrote."""
    for draft in glob.glob(f"{glob.escape(path)}.{'[0-9a-f]' * _DRAFT_DIGITS}.tmp"):
        with suppress(OSError):
            os.remove(draft)


def _load(path: str) -> Profile | None:
    """Return None if the file is missing or empty. Raise if we must not write over it."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > _MOST_BYTES:
        raise ValueError("it is larger than 1 MiB, the limit for a remember file")
    with open(path, "rb") as file:
        data = file.read()
    if not data.strip():
        return None
    try:
        saved = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError("it is not a file of ours")
    if checks.whole("version", saved.get("version"), positive=True) > VERSION:
        raise ValueError("it is from a newer progressbar_kit")
    points = load_points("points", saved.get("points"))
    rising = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise(points))
    if not (2 <= len(points) <= MOST_POINTS and points[0] == (0, 0) and rising):
        raise ValueError("its points are damaged")
    length = saved.get("epoch_length")
    return Profile(points, length and checks.number("epoch_length", length, positive=True))

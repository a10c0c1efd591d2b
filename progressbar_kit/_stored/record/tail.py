"""Reads a growing file line by line, in bounded memory."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

LONGEST_LINE = 1 << 20  # This is in bytes.
# Every line of a record or of a JSON log begins like this, in every release.
OUR_LINE = re.compile(rb'\{"event": ?"\w+", ?"time": ?[\d.]+, ?"(label|job)"')


class UnusableFile(Exception):
    """The file cannot be watched. The message gives the cause."""


def cause_of(error: OSError | UnusableFile) -> str:
    return getattr(error, "strerror", None) or str(error)


class Tail:
    """Remembers how far a file has been read, from the byte `start` on.

    The file is opened afresh each time, since it may have been replaced, and since NFS may not
    show new lines until then. Lines that begin with `skipped` are passed over.
    """

    def __init__(self, path: str, start: int = 0, skipped: bytes | None = None) -> None:
        self.modified = 0.0  # This is the Unix time of the file's last change.
        self._path, self._skipped = path, skipped or ()
        self._offset = start
        self._last_read = b""
        self._is_in_long_line = False

    def new_objects(self) -> Iterator[dict[str, Any]]:
        """Yield the JSON objects on the new lines that may be ours."""
        if not stat.S_ISREG(os.stat(self._path).st_mode):  # Opening a pipe could wait for ever.
            raise UnusableFile("it is not a regular file")
        with open(self._path, "rb") as file:
            is_shorter = file.seek(0, os.SEEK_END) < self._offset
            file.seek(self._offset - len(self._last_read))
            if is_shorter or file.read(len(self._last_read)) != self._last_read:  # It was replaced.
                self._offset, self._last_read, self._is_in_long_line = file.seek(0), b"", False
            while line := file.readline(LONGEST_LINE):
                is_whole = line.endswith(b"\n")
                is_too_long = self._is_in_long_line or (not is_whole and len(line) == LONGEST_LINE)
                # The search spares us an exception for each of the job's own prints.
                is_wanted = b'"event"' in line and not line.startswith(self._skipped)
                found = _parse(line) if is_wanted and not is_too_long else None
                if not (is_whole or is_too_long or found):
                    break  # The rest of this line has not been written yet.
                self._offset, self._last_read = self._offset + len(line), line
                self._is_in_long_line = is_too_long and not is_whole
                if found:
                    yield found
            self.modified = os.fstat(file.fileno()).st_mtime


def _parse(line: bytes) -> dict[str, Any] | None:
    # Our line may follow text that a child process left unfinished.
    if not line.startswith(b"{") and (start := line.find(b'{"event"')) > 0:
        line = line[start:]
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None

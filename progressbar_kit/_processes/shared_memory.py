"""Memory that a bar shares with its worker processes.

Each writer holds a slot of its own, by a file lock that the system frees if the writer dies. A slot
has two counts, and a note in JSON for metrics and labels. Nobody waits for anybody: what a worker
has counted is there at once, with nothing to flush.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import sys
import zlib
from _socket import gethostname  # Importing `socket` itself would slow down every start.
from contextlib import suppress
from typing import Any, NamedTuple

from .._util.locks import import_late

SLOTS = 1024
_TOKEN_BYTES = 16
_NOTE_BYTES = 16384  # Only the pages that are written take memory.
_NOTE_HEAD = struct.Struct("II")  # A note begins with its length and a checksum.
_USED_AT = _TOKEN_BYTES
_COUNTS_AT = _USED_AT + SLOTS
_LOOP_COUNTS_AT = _COUNTS_AT + 8 * SLOTS
_NOTES_AT = _LOOP_COUNTS_AT + 8 * SLOTS
_SIZE = _NOTES_AT + SLOTS * _NOTE_BYTES

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _open(path: str) -> int:
        # The parent's file deletes itself, so it opens only to those who allow for that.
        access, share_all = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 7
        handle = _winapi.CreateFile(path, access, share_all, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

    def _lock(descriptor: int, slot: int, take: bool) -> None:
        os.lseek(descriptor, _SIZE + slot, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _open(path: str) -> int:
        return os.open(path, os.O_RDWR)

    def _lock(descriptor: int, slot: int, take: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN, 1, slot)


class Address(NamedTuple):
    """What a worker needs to find the memory, and to be sure that it is the right one."""

    path: str
    inode: int | None  # It is given for a path under /proc, which the next open file takes over.
    token: bytes
    host: str

    def is_gone(self) -> bool:
        """Return whether the bar has closed. A path that we may not look at is not gone."""
        try:
            return self.inode not in (os.stat(self.path).st_ino, None)
        except OSError as error:
            # Windows denies access to a deleted file for as long as somebody has it open.
            return isinstance(error, FileNotFoundError) or sys.platform == "win32"


class SharedSlots:
    """The caller must keep its threads from acquiring or releasing slots at the same time."""

    def __init__(self, file: Any, address: Address, remover: int | None = None) -> None:
        self.address = address
        self._file = file  # Closing it gives up our slots.
        self._remover = remover  # The process with this ID removes the file when it closes it.
        self._memory = mmap.mmap(file.fileno(), _SIZE)
        view = memoryview(self._memory)
        self.counts = view[_COUNTS_AT:_LOOP_COUNTS_AT].cast("d")  # These add to the bar's count.
        self.loop_counts = view[_LOOP_COUNTS_AT:_NOTES_AT].cast("d")  # `Remote.track` uses these.
        self.forget_slots()

    @classmethod
    def create(cls) -> SharedSlots:
        """Make memory that only this user can open. On Linux it has no name on any disk."""
        inode = remover = None
        if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
            file: Any = open(os.memfd_create("progressbar_kit"), "r+b", 0)  # noqa: SIM115
            os.fchmod(file.fileno(), 0o600)
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            inode = os.fstat(file.fileno()).st_ino
        else:
            # Windows deletes the file itself. Elsewhere Python would, also in a forked child.
            on_windows = sys.platform == "win32"
            file = import_late("tempfile").NamedTemporaryFile(
                buffering=0, prefix="progressbar_kit", delete=on_windows
            )
            path, remover = file.name, None if on_windows else os.getpid()
        try:
            file.write(token := os.urandom(_TOKEN_BYTES))
            file.truncate(_SIZE)
            return cls(file, Address(path, inode, token, gethostname()), remover)
        except BaseException:
            _close(file, remover)
            raise

    @classmethod
    def attach(cls, address: Address) -> SharedSlots | None:
        """Open a bar's memory. Return None if the bar has closed, and raise OSError on a fault."""
        if address.is_gone():
            if address.host != gethostname():
                raise OSError(f"the bar is on another machine, {address.host}")
            return None
        try:
            file = open(_open(address.path), "r+b", 0)  # noqa: SIM115
        except OSError:
            if address.is_gone():  # The bar closed just now.
                return None
            raise
        is_same = address.inode in (os.fstat(file.fileno()).st_ino, None)
        if is_same and file.read(_TOKEN_BYTES) == address.token:
            return cls(file, address)
        file.close()
        return None

    def close(self) -> None:
        """Close the file. The memory stays valid for any thread that still writes to it."""
        _close(self._file, self._remover)

    def forget_slots(self) -> None:
        """Start with no slots, as a forked child must, since it does not inherit their locks."""
        self._ours: set[int] = set()  # The system's locks do not keep a process from itself.

    def acquire(self) -> int | None:
        """Take a free slot and return its number, or None if there is none."""
        slot = next(filter(self._try_to_lock, range(SLOTS)), None)
        if slot is not None:
            self._ours.add(slot)
            self._memory[_USED_AT + slot] = 1
        return slot

    def release(self, slot: int) -> None:
        if slot in self._ours and not self._file.closed:
            self._ours.discard(slot)
            _lock(self._file.fileno(), slot, False)

    def is_held(self, slot: int) -> bool:
        """Return whether a living process has the slot."""
        if not self._try_to_lock(slot):
            return True
        _lock(self._file.fileno(), slot, False)
        return False

    def slots_used(self) -> int:
        return max(0, self._memory.rfind(b"\1", _USED_AT, _COUNTS_AT) + 1 - _USED_AT)

    def total(self) -> float:
        return sum(self.counts[: self.slots_used()])

    def write(self, slot: int, note: object) -> bool:
        """Replace the slot's note if the new note fits, and return whether it did."""
        text = json.dumps(note).encode()
        data, at = _NOTE_HEAD.pack(len(text), zlib.crc32(text)) + text, self._note_at(slot)
        if len(data) <= _NOTE_BYTES:
            self._memory[at : at + len(data)] = data
        return len(data) <= _NOTE_BYTES

    def read(self, slot: int) -> Any:
        """Return the slot's note, or None if there is none or it is being written."""
        length, checksum = _NOTE_HEAD.unpack_from(self._memory, self._note_at(slot))
        at = self._note_at(slot) + _NOTE_HEAD.size
        text = self._memory[at : at + min(length, _NOTE_BYTES)]
        return json.loads(text) if text and zlib.crc32(text) == checksum else None

    def _note_at(self, slot: int) -> int:
        return _NOTES_AT + slot * _NOTE_BYTES

    def _try_to_lock(self, slot: int) -> bool:
        if slot in self._ours:
            return False
        try:
            _lock(self._file.fileno(), slot, True)
        except (OSError, ValueError):  # Another process has it, or the file is closed.
            return False
        return True


def _close(file: Any, remover: int | None) -> None:
    file.close()
    if remover == os.getpid():
        with suppress(OSError):  # A cleaner of temporary files may have come first.
            os.remove(file.name)

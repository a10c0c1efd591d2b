"""Memory that a bar shares with its worker processes.

Each writer holds a slot of its own, by a lock that the system frees if the writer dies. Nobody
waits for anybody: what a worker has counted is there at once, with nothing to flush.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import sys
import threading
import zlib
from typing import Any, NamedTuple

from .._locks import import_late

SLOTS = 1024
_TOKEN_BYTES = 16
_NOTE_BYTES = 16384  # only pages that are written take memory
_NOTE_HEAD = struct.Struct("II")  # the length of its text, and a checksum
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
    path: str
    inode: int | None  # if the path is a descriptor's, which the next file to be opened takes
    token: bytes

    def exists(self) -> bool:
        try:
            return self.inode in (os.stat(self.path).st_ino, None)
        except OSError:
            return False


class SharedSlots:
    def __init__(self, file: Any, address: Address) -> None:
        self.address = address
        self._file = file  # closing it gives up our slots
        self._memory = mmap.mmap(file.fileno(), _SIZE)
        view = memoryview(self._memory)
        self.counts = view[_COUNTS_AT:_LOOP_COUNTS_AT].cast("d")  # toward the bar
        self.loop_counts = view[_LOOP_COUNTS_AT:_NOTES_AT].cast("d")  # of a worker's own loop
        self.forget_slots()

    @classmethod
    def create(cls) -> SharedSlots:
        """Only this user can open it. On Linux it has no name on any disk."""
        if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
            file: Any = open(os.memfd_create("progressbar_kit"), "r+b", 0)  # noqa: SIM115
            os.fchmod(file.fileno(), 0o600)
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            inode = os.fstat(file.fileno()).st_ino
        else:
            file = import_late("tempfile").NamedTemporaryFile(buffering=0, prefix="progressbar_kit")
            path, inode = file.name, None
        file.write(token := os.urandom(_TOKEN_BYTES))
        file.truncate(_SIZE)
        return cls(file, Address(path, inode, token))

    @classmethod
    def attach(cls, address: Address) -> SharedSlots:
        """Raises OSError once the bar is closed, when its path may well be another file's."""
        if address.exists():
            file = open(_open(address.path), "r+b", 0)  # noqa: SIM115
            same = address.inode in (os.fstat(file.fileno()).st_ino, None)
            if same and file.read(_TOKEN_BYTES) == address.token:
                return cls(file, address)
            file.close()
        raise FileNotFoundError(address.path)

    def close(self) -> None:
        """The memory stays until nothing refers to it, for whoever still writes."""
        self._file.close()

    def forget_slots(self) -> None:
        """Also for a forked child, which does not inherit their locks."""
        self._ours: set[int] = set()  # the system's locks do not keep a process from itself
        self._lock = threading.RLock()

    def claim(self) -> int | None:
        with self._lock:
            slot = next(filter(self._try_to_lock, range(SLOTS)), None)
            if slot is not None:
                self._ours.add(slot)
                self._memory[_USED_AT + slot] = 1
        return slot

    def release(self, slot: int) -> None:
        with self._lock:
            if slot in self._ours and not self._file.closed:
                self._ours.discard(slot)
                _lock(self._file.fileno(), slot, False)

    def is_held(self, slot: int) -> bool:
        with self._lock:
            if not self._try_to_lock(slot):
                return True
            _lock(self._file.fileno(), slot, False)
            return False

    def slots_used(self) -> int:
        return max(0, self._memory.rfind(b"\1", _USED_AT, _COUNTS_AT) + 1 - _USED_AT)

    def total(self) -> float:
        return sum(self.counts[: self.slots_used()])

    def write(self, slot: int, note: object) -> bool:
        """Returns whether it fits."""
        text = json.dumps(note).encode()
        data, at = _NOTE_HEAD.pack(len(text), zlib.crc32(text)) + text, self._note_at(slot)
        if len(data) <= _NOTE_BYTES:
            self._memory[at : at + len(data)] = data
        return len(data) <= _NOTE_BYTES

    def read(self, slot: int) -> Any:
        """None if there is no note, or its writer is in the middle of it."""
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
        except (OSError, ValueError):  # another has it, or the file is closed
            return False
        return True

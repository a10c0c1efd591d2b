"""Memory that a process shares with its workers, which find it by the process's ID and a name.

Each process that writes holds a slot, by a file lock that the system frees if the process dies. A
slot has a count, and a note in JSON. Nobody waits for anybody, and what a worker has counted is
there at once. A pipe or a socket could not promise both, since its buffer fills.

On Linux the file has no name on any disk, and a worker opens it through /proc, which only the same
user may do. Elsewhere it is a temporary file that only its owner can open.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
import threading
import weakref
import zlib
from contextlib import suppress
from typing import Any

from .._util.locks import call_locked, import_late, locked, register_at_fork

_SLOTS = 1025  # The owner locks the first, which shows that the memory is still in use.
_HEADER_CELLS = 4
_NOTE_BYTES = 16384  # Only the pages that are written take memory.
_USED_AT = 8 * (_HEADER_CELLS + _SLOTS)
_NOTES_AT = _USED_AT + _SLOTS
_SIZE = _NOTES_AT + _SLOTS * _NOTE_BYTES
_HAS_PROC = os.path.isdir("/proc/self/fd") and sys.platform == "linux"

Address = tuple[int, str]

# A process opens each file only once, since closing any descriptor would free all its locks.
_opened: dict[Address, SharedMemory] = {}
_lock = threading.RLock()

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _open(path: str) -> int:
        # The owner's file deletes itself, so it opens only to those who allow for that.
        access, share_all = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 7
        handle = _winapi.CreateFile(path, access, share_all, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

    def _set_lock(descriptor: int, slot: int, take: bool) -> None:
        os.lseek(descriptor, _SIZE + slot, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _open(path: str) -> int:
        if os.stat(path, follow_symlinks=_HAS_PROC).st_uid != os.geteuid():
            raise PermissionError(f"{path} is another user's")
        return os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)

    def _set_lock(descriptor: int, slot: int, take: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN, 1, slot)


class SharedMemory:
    """Get one from `create` or `attach`. Any process may set the numbers in `header`."""

    def __init__(self, descriptor: int, *, is_ours: bool, path: str | None = None) -> None:
        """`path` is removed when this process closes the memory."""
        self.close = weakref.finalize(self, _close, descriptor, path, os.getpid())
        self._descriptor = descriptor
        if is_ours:  # The lock comes first, since workers can open the file once it has its size.
            os.write(descriptor, bytes(_NOTES_AT))
            _set_lock(descriptor, 0, True)
            if sys.platform != "win32":  # There it would write zeros, and mmap sets the size.
                os.ftruncate(descriptor, _SIZE)
        self._memory = mmap.mmap(descriptor, _SIZE)  # It outlives `close`, for any late writer.
        cells = memoryview(self._memory)[:_USED_AT].cast("d")
        self.header, self._counts = cells[:_HEADER_CELLS], cells[_HEADER_CELLS:]
        self.forget_slot()
        self._is_ours = is_ours

    def forget_slot(self) -> None:
        """Start with no slot, as a forked child must, since it does not inherit the locks."""
        self.lock, self._is_ours = threading.RLock(), False
        self._slot: int | None = None
        self.count: Any = None  # After `claim`, this process counts in the only item of this.

    @locked
    def claim(self) -> None:
        """Take a slot for the rest of this process's life. Without a free one, writes are lost."""
        if self.count is not None:
            return
        slot = next(filter(self._try_to_lock, range(1, _SLOTS)), None)
        self.count = [0]
        if slot is not None:
            with suppress(OSError):
                if sys.platform != "win32":  # On a full disk, the memory itself would give SIGBUS.
                    os.pwrite(self._descriptor, self._memory[_note(slot)], _note(slot).start)
                self._memory[_USED_AT + slot] = 1
                self._slot, self.count = slot, self._counts[slot : slot + 1]

    @locked
    def is_held(self, slot: int = 0) -> bool:
        """Return whether a living process has the slot, which is the owner's by default."""
        # The system's locks do not keep a process from itself.
        is_ours = slot == self._slot if slot else self._is_ours
        if is_ours or not self._try_to_lock(slot):
            return self.close.alive
        _set_lock(self._descriptor, slot, False)
        return False

    def slots(self) -> list[int]:
        """Return the slots that have ever been claimed."""
        used = self._memory[_USED_AT:_NOTES_AT].rstrip(b"\0")
        return [slot for slot, is_used in enumerate(used) if is_used]

    def total(self) -> float:
        return sum(self._counts[: self._memory.rfind(b"\1", _USED_AT, _NOTES_AT) + 1 - _USED_AT])

    def write(self, note: object) -> bool:
        """Replace this process's note, and return True, unless the new one is too long."""
        self.claim()
        text = json.dumps(note).encode()
        data = b"%08x%s\0" % (zlib.crc32(text), text)
        if self._slot is not None and len(data) <= _NOTE_BYTES:
            start = _note(self._slot).start
            self._memory[start : start + len(data)] = data
        return len(data) <= _NOTE_BYTES

    def read(self, slot: int | None = None) -> object:
        """Return a slot's note or else our own, or None if there is none or it is half written."""
        if (slot := self._slot if slot is None else slot) is not None:
            data = self._memory[_note(slot)].partition(b"\0")[0]
            with suppress(ValueError, RecursionError):
                return json.loads(data[8:]) if int(data[:8], 16) == zlib.crc32(data[8:]) else None
        return None

    def _try_to_lock(self, slot: int) -> bool:
        with suppress(OSError):  # Another process has the slot.
            if self.close.alive:
                _set_lock(self._descriptor, slot, True)
                return True
        return False


def create(name: str) -> SharedMemory:
    """Make memory that this process owns. It is closed at exit, if not before."""
    address, path = (os.getpid(), name), None
    if _HAS_PROC and hasattr(os, "memfd_create"):
        descriptor = os.memfd_create(f"progressbar_kit-{name}")
    else:
        _remove(path := _temporary_path(address))  # A killed process may have had our ID.
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_TEMPORARY", 0)
        descriptor = os.open(path, flags, 0o600)
        if _HAS_PROC:
            _remove(path)
    _forget_closed()
    _opened[address] = memory = SharedMemory(descriptor, is_ours=True, path=path)
    return memory


def attach(address: Address) -> SharedMemory | None:
    """Return the memory at `address`, or None if there is none. Raise OSError on a fault."""
    return _opened.get(address) or call_locked(_lock, _attach, address)


def _attach(address: Address) -> SharedMemory | None:
    _forget_closed()
    with suppress(FileNotFoundError, ProcessLookupError, ValueError):  # The last means too short.
        if address not in _opened and (path := _find(address)):
            _opened[address] = SharedMemory(_open(path), is_ours=False)
    return _opened.get(address)


def _find(address: Address) -> str | None:
    if not _HAS_PROC:
        return _temporary_path(address)
    pid, name = address
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            path = f"/proc/{pid}/fd/{number}"
            if os.readlink(path).endswith(f"progressbar_kit-{name} (deleted)"):
                return path
    return None


def _temporary_path(address: Address) -> str:
    folder: str = import_late("tempfile").gettempdir()
    return os.path.join(folder, "{}-progressbar_kit-{}".format(*address))


def _note(slot: int) -> slice:
    return slice(_NOTES_AT + slot * _NOTE_BYTES, _NOTES_AT + (slot + 1) * _NOTE_BYTES)


def _forget_closed() -> None:
    for address, memory in _opened.copy().items():
        if not memory.is_held():
            _opened.pop(address, None)


def _close(descriptor: int, path: str | None, owner: int) -> None:
    with suppress(OSError):
        os.close(descriptor)
    if path and owner == os.getpid():
        _remove(path)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for memory in _opened.values():
        memory.forget_slot()


register_at_fork(after_in_child=_after_fork)

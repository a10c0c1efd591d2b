"""Lets worker processes count toward a bar, through the handle that `ProgressBar.remote` returns.

In a worker, a `Remote` writes to the memory of `shared_memory`. In the bar's own process, a
`_Listener` reads that memory into the bar.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from time import time
from typing import Any, TypeVar

from .._core import scalars
from .._core.counter import HAS_GIL, snap
from .._core.run import Phase, Run
from .._display.display import DISPLAY
from .._outputs import panel_of
from .._util import checks
from .._util.formatting import MAX_TEXT
from .._util.locks import call_locked, register_at_fork
from ..snapshot import Snapshot
from .shared_memory import Address, SharedSlots

Item = TypeVar("Item")

_SECONDS_BETWEEN_READS = 1.0

# A pool unpickles the handle anew for each task. Keeping it here lets those tasks share one slot.
_handles: dict[Address, Remote] = {}
_lock = threading.RLock()  # It guards the handles, and the slots that this process holds.


class Remote:
    """A handle to a bar, which can be passed to other processes on the same machine.

    It does nothing once its bar is closed, or while 1,024 others are writing to the bar.
    """

    def __init__(self, slots: SharedSlots | None) -> None:
        self._slots = slots
        self._read_at = 0.0
        self._forget_slot()

    def update(self, n: float = 1) -> None:
        """Count `n` more iterations of the parent's bar."""
        if type(n) is not int or not 0 <= n <= 1_000_000_000:
            n = checks.number("n", n)
        if self._count is None:
            call_locked(_lock, self._acquire_slot)
        if HAS_GIL:
            self._count[0] += n  # This line makes no call, so no other thread can come between.
        else:
            call_locked(_lock, self._add, n)

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Set metrics of the parent's bar. A value on a GPU is read at most once a second."""
        now, fresh = time(), {}
        may_read = not 0 <= now - self._read_at < _SECONDS_BETWEEN_READS
        for name, value in checks.named(values, metrics).items():
            if scalars.is_on_a_device(value):
                if name in self._metrics and not may_read:
                    continue
                self._read_at = now
            fresh[name[:MAX_TEXT]] = now, _sendable(value)
        call_locked(_lock, self._send, fresh)

    def track(
        self, iterable: Iterable[Item], label: str | None = None, *, total: float | None = None
    ) -> Iterator[Item]:
        """Show this loop as a line in the parent's block. The parent's count is left alone."""
        checks.iterable("iterable", iterable)
        label = None if label is None else checks.string("label", label)[:MAX_TEXT]
        if total is None:
            total = checks.size_of(iterable)
        else:
            total = None if total in (float("inf"), -1) else checks.number("total", total)
        return self._loop(iterable, label, total)

    def __reduce__(self) -> tuple[Any, ...]:
        return _handle_for, (self._slots and self._slots.address,)

    def _loop(
        self, iterable: Iterable[Item], label: str | None, total: float | None
    ) -> Iterator[Item]:
        slots = self._slots
        if slots is None or (slot := call_locked(_lock, slots.acquire)) is None:
            yield from iterable
            return
        # The slot's last holder may have left values that the parent has yet to see.
        note, counts, pid = slots.read(slot) or {}, slots.loop_counts, os.getpid()
        try:
            counts[slot] = 0
            slots.write(slot, {**note, "loop": [label, total, time()]})
            for item in iterable:
                yield item
                counts[slot] += 1
        finally:
            if pid == os.getpid():
                slots.write(slot, {**note, "loop": None})
                call_locked(_lock, slots.release, slot)

    def _add(self, n: float) -> None:
        self._count[0] += n

    def _send(self, fresh: dict[str, tuple[float, object]]) -> None:
        """Write the metrics to our slot. If they do not fit, the oldest are dropped."""
        self._acquire_slot()
        if self._slots and self._slot is not None:
            self._metrics.update(fresh)
            while not self._slots.write(self._slot, {"metrics": self._metrics}):
                del self._metrics[min(self._metrics, key=lambda name: self._metrics[name][0])]

    def _forget_slot(self) -> None:
        self._slot: int | None = None
        self._count: Any = None
        self._metrics: dict[str, tuple[float, object]] = {}  # Each has its time and its value.

    def _acquire_slot(self) -> None:
        if self._count is not None:
            return
        slots = self._slots
        if slots and (slot := slots.acquire()) is not None:
            self._metrics = (slots.read(slot) or {}).get("metrics", {})
            slots.write(slot, {"metrics": self._metrics})
            self._slot, self._count = slot, slots.counts[slot : slot + 1]
        else:
            self._count = [0]


class _Listener:
    """Brings what the workers have written into the bar."""

    def __init__(self, run: Run, slots: SharedSlots) -> None:
        self._meter, self._slots = run.meter, slots
        self._heard: dict[str, float] = {}

    def count(self) -> float:
        return snap(self._slots.total())

    def pull_metrics(self) -> None:
        metrics = self._meter.metrics
        for _, note in self._notes():
            for name, (given_at, value) in note.get("metrics", {}).items():
                if given_at > self._heard.get(name, 0) and (kept := metrics.admit(name)):
                    self._heard[name] = given_at
                    metrics.set(kept, value)

    def loops(self) -> list[Snapshot]:
        return [
            _snapshot(snap(self._slots.loop_counts[slot]), *note["loop"])
            for slot, note in self._notes()
            if note.get("loop") and call_locked(_lock, self._slots.is_held, slot)
        ]

    def _notes(self) -> list[tuple[int, dict[str, Any]]]:
        return [(slot, self._slots.read(slot) or {}) for slot in range(self._slots.slots_used())]


def open_remote(run: Run) -> Remote:
    """Make the shared memory for `run`, and return the handle that writes to it."""
    run.start()
    if run.phase is not Phase.RUNNING:
        return Remote(None)
    try:
        slots = SharedSlots.create()
    except OSError as error:
        DISPLAY.warn_once("remote", f"cannot count the work of other processes: {error!r}")
        return Remote(None)
    meter, listener = run.meter, _Listener(run, slots)

    def close() -> None:
        call_locked(meter.lock, meter.counter.detach, listener)
        _handles.pop(slots.address, None)
        slots.close()

    run.on_close(close)
    meter.counter.attach(listener, listener.count)
    meter.feed(listener.pull_metrics)
    if panel := panel_of(run):
        panel.show_workers(listener.loops)
    return _handles.setdefault(slots.address, Remote(slots))


def _handle_for(address: Address | None) -> Remote:
    """Unpickle a handle."""
    try:
        return call_locked(_lock, _attach, address) if address else Remote(None)
    except OSError as error:
        DISPLAY.warn_once("remote", f"this process cannot count toward its parent's bar: {error}")
        return Remote(None)


def _attach(address: Address) -> Remote:
    if address not in _handles:
        for closed in list(filter(Address.is_gone, _handles.copy())):
            _handles.pop(closed, None)
        if (slots := SharedSlots.attach(address)) is None:
            return Remote(None)
        _handles[address] = Remote(slots)
    return _handles.get(address) or Remote(None)


def _sendable(value: object) -> object:
    try:
        plain = scalars.plain(value)
    except Exception:
        return "?"
    return plain[:MAX_TEXT] if isinstance(plain, str) else plain


def _snapshot(done: float, label: str | None, total: float | None, began: float) -> Snapshot:
    elapsed = max(0.0, time() - began)
    speed = done / elapsed if done and elapsed else None
    snapshot = Snapshot(done, elapsed=elapsed, speed=speed, label=label)
    if not total or done > total:
        return snapshot
    eta = (total - done) / speed if speed else None
    return snapshot._replace(fraction=done / total, eta=eta, training_length=(total, "iteration"))


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for handle in _handles.values():
        handle._forget_slot()
        if handle._slots:
            handle._slots.forget_slots()


register_at_fork(after_in_child=_after_fork)

"""Lets worker processes count toward a bar, through the handle that `ProgressBar.remote` returns.

In a worker, a `Remote` writes to memory that is shared for that bar. In the bar's own process,
the meter reads the memory.
"""

from __future__ import annotations

import os
from _socket import gethostname  # Importing `socket` itself would slow down every start.
from collections.abc import Callable, Iterable, Iterator, Mapping
from time import time
from typing import Any, TypeVar

from .._core import scalars
from .._core.counter import HAS_GIL, snap
from .._core.run import Phase, Run
from .._display.display import DISPLAY
from .._outputs import panel_of
from .._stored.record import fields
from .._util import checks
from .._util.formatting import MAX_TEXT
from .._util.locks import call_locked
from . import shared_memory
from .shared_memory import Address, SharedMemory

Item = TypeVar("Item")
Reports = dict[str, tuple[float, object]]  # Each metric has its time and its value.

_SECONDS_BETWEEN_READS = 1.0


class Remote:
    """A handle to a bar, which can be passed to other processes on the same machine.

    It does nothing once its bar is closed, or while 1,024 others are writing to the bar.
    """

    def __init__(self, address: Address, host: str, make_bar: Callable[..., Any] | None) -> None:
        """`make_bar` is None if the parent's bar is not shown."""
        self._address, self._host, self._make_bar = address, host, make_bar
        self._read_at = 0.0
        self._memory: SharedMemory | None = None
        try:
            if host != gethostname():
                raise OSError(f"the bar is on another machine, {host}")
            self._memory = shared_memory.attach(address)
        except OSError as error:
            DISPLAY.warn_once("remote", f"this process cannot count toward its parent: {error}")

    def update(self, n: float = 1) -> None:
        """Count `n` more iterations of the parent's bar."""
        if type(n) is not int or not 0 <= n <= 1_000_000_000:
            n = checks.number("n", n)
        if (memory := self._memory) is None:
            return
        if memory.count is None:
            memory.claim()
        if HAS_GIL:
            memory.count[0] += n  # This line makes no call, so no other thread can come between.
        else:
            call_locked(memory.lock, _add, memory, n)

    def report(self, values: Mapping[str, object] | None = None, /, **metrics: object) -> None:
        """Set metrics of the parent's bar. A value on a GPU is read at most once a second."""
        given = checks.named(values, metrics)
        if memory := self._memory:
            call_locked(memory.lock, self._report, memory, given)

    def track(
        self, iterable: Iterable[Item], label: str | None = None, *, total: float | None = None
    ) -> Iterator[Item]:
        """Show this loop as a line in the parent's block. The parent's count is left alone."""
        checks.iterable("iterable", iterable)
        if self._make_bar is None or not (self._memory and self._memory.is_held()):
            return iter(iterable)
        if self._address[0] != os.getpid():
            DISPLAY.parent.pid = self._address[0]
        total = checks.size_of(iterable) if total is None else total
        return _loop(self._make_bar(total, label=label, leave=False), iterable)

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self._address, self._host, self._make_bar)

    def _report(self, memory: SharedMemory, given: Mapping[str, object]) -> None:
        """Add to the metrics in our slot. If they do not fit, the oldest are dropped."""
        memory.claim()  # The slot's last holder may have left values that the parent has not seen.
        now, reports = time(), _reports(memory.read())
        may_read = not 0 <= now - self._read_at < _SECONDS_BETWEEN_READS
        for name, value in given.items():
            if scalars.is_on_a_device(value):
                if name in reports and not may_read:
                    continue
                self._read_at = now
            reports[name[:MAX_TEXT]] = now, _sendable(value)
        while not memory.write(reports):
            del reports[min(reports, key=lambda name: reports[name][0])]


def open_remote(run: Run, make_bar: Callable[..., Any]) -> Remote:
    """Share memory for `run`, and return the handle to it. `Remote.track` calls `make_bar`."""
    run.start()
    name = os.urandom(16).hex()
    try:
        if run.phase is Phase.RUNNING:
            _listen(run, shared_memory.create(name))
    except OSError as error:
        DISPLAY.warn_once("remote", f"cannot count the work of other processes: {error!r}")
    DISPLAY.expect_workers()
    return Remote((os.getpid(), name), gethostname(), make_bar if panel_of(run) else None)


def _listen(run: Run, memory: SharedMemory) -> None:
    """Have the meter take in what the workers write, until the run closes."""
    meter, heard = run.meter, dict[str, float]()

    def pull_metrics() -> None:
        for slot in memory.slots():
            for name, (given_at, value) in _reports(memory.read(slot)).items():
                if given_at > heard.get(name, 0) and (kept := meter.metrics.admit(name)):
                    heard[name] = given_at
                    meter.metrics.set(kept, value)

    run.on_close(memory.close)
    run.on_close(lambda: call_locked(meter.lock, meter.counter.detach, memory))
    meter.counter.attach(memory, lambda: snap(fields.number(memory.total()) or 0))
    meter.feed(pull_metrics)


def _loop(bar: Any, iterable: Iterable[Item]) -> Iterator[Item]:
    with bar:
        for item in iterable:
            yield item
            bar.update()


def _add(memory: SharedMemory, n: float) -> None:
    memory.count[0] += n


def _reports(note: object) -> Reports:
    def read(report: object) -> tuple[float, object]:
        match report:
            case [float(given_at), value]:
                return given_at, fields.metric(value)
        return 0, None

    return fields.named(note, read)


def _sendable(value: object) -> object:
    try:
        plain = scalars.plain(value)
    except Exception:
        return "?"
    return plain[:MAX_TEXT] if isinstance(plain, str) else plain

"""Lets the tqdms of worker processes show as rows in their parent's block."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import wraps
from multiprocessing.process import BaseProcess
from typing import Any

from ._hidden_bar import expect_workers


class _CallWhenUnpickled:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, ()


def follow_workers(in_worker: Callable[[], object] | None) -> Callable[[], None]:
    """Prepare for each process that is started from now on. Return a function that undoes this.

    A worker that is spawned inherits nothing, so it calls `in_worker`. The display's thread starts
    only with the first worker, so a job that has none pays nothing.
    """
    start, undo, is_expected = BaseProcess.start, ExitStack(), False

    @wraps(start)
    def prepare_and_start(process: BaseProcess) -> None:
        nonlocal is_expected
        with suppress(Exception):
            if in_worker:
                vars(process)["_progressbar_kit"] = _CallWhenUnpickled(in_worker)
            if not is_expected:
                is_expected = True
                undo.callback(expect_workers())
        start(process)

    BaseProcess.start = prepare_and_start  # type: ignore[method-assign,assignment]
    undo.callback(setattr, BaseProcess, "start", start)
    return undo.close

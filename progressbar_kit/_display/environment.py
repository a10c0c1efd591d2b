"""Finds out where the process runs: its rank, its parent, its terminal and its IPython shell."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .sharing import files

# Each launcher's variables for the rank and for the number of ranks. Slurm comes last, because a
# launcher that it started gives every worker the same SLURM_PROCID. SLURM_NTASKS would not do for
# the number, since a batch script that runs only one process has that variable too.
# PALS and PMIx have no variable for the number, so we take that of the system around them.
_LAUNCHERS = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PALS_RANKID", "PMI_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_FIRST_BUILD_OF_WINDOWS_11 = 22000
_IMPORTED_BY = os.getpid()


def rank_and_world() -> tuple[int, int | None]:
    """Return this process's rank, and the number of ranks if it is known.

    The first source that applies wins: `torch.distributed`, RANK, Lightning's variables, and then
    the other launchers. A process that is no part of a distributed job gets ``(0, None)``.
    """
    if from_torch := _torch_rank_and_world():
        return from_torch
    rank, world = _whole("RANK"), _whole("WORLD_SIZE") or None
    if rank is not None and rank < (world or 1):  # Otherwise it is another rank, such as LoRA's.
        return rank, world
    local, node = (_whole("LOCAL_RANK"), _whole("NODE_RANK")) if (world or 1) > 1 else (None, None)
    is_lightning = (local, node) != (None, None)
    if is_lightning and (local or node):
        # Lightning's children have no RANK. Past the first node this may be below the true rank.
        return (node or 0) * (_whole("LOCAL_WORLD_SIZE") or 1) + (local or 0), world
    for rank_variable, world_variable in _LAUNCHERS:
        if (rank := _whole(rank_variable)) is not None:
            return rank, _whole(world_variable) or world
    return 0, world if is_lightning else None


def is_first_rank() -> bool:
    return rank_and_world()[0] == 0


def parent_pid() -> int | None:
    """Return the ID of the process whose worker this is, or None if it is no worker."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    parent = multiprocessing and multiprocessing.parent_process()
    pid: int = parent.pid if parent else _IMPORTED_BY
    if pid == os.getpid():
        return None
    # A spawned rank speaks for the job. Its DataLoader's workers seem to have its rank too.
    is_daemon = multiprocessing and multiprocessing.current_process().daemon
    return pid if is_daemon or not _torch_rank_and_world() else None


def is_worker() -> bool:
    """Return whether this is the child of a process that may have a block on the terminal."""
    return parent_pid() is not None


class Terminal(NamedTuple):
    """What a stream can do as a terminal."""

    descriptor: int | None  # It is None if the stream does not lead to a terminal.
    kind: str  # This is the value of TERM.
    can_redraw: bool
    wants_colour: bool


def terminal_of(out: Any) -> Terminal:
    descriptor, is_tty = files.descriptor(out), False
    if descriptor is not None and not os.isatty(descriptor):  # An IDE's `isatty()` may lie.
        descriptor = None
    with suppress(Exception):
        is_tty = bool(out.isatty())
    kind = os.environ.get("TERM", "")
    redraws = is_tty and descriptor is not None and _can_redraw(descriptor, kind)
    colour = not os.environ.get("NO_COLOR") and (is_tty or bool(os.environ.get("FORCE_COLOR")))
    return Terminal(descriptor, kind, redraws, colour)


def current_shell() -> Any:
    """Return the IPython shell that we run in, or None. This never imports IPython."""
    return getattr(sys.modules.get("IPython"), "get_ipython", type(None))()


def watch_cell(on_error: Callable[[BaseException], None]) -> Callable[[], None]:
    """Call `on_error` if the running cell fails, and return a function that cancels this.

    The shell outlives an error and keeps its frames, so a bar left open would tick for ever.
    """
    shell = current_shell()
    if shell is None or threading.current_thread() is not threading.main_thread():
        return lambda: None

    def after_cell(result: Any) -> None:
        cancel()
        if error := getattr(result, "error_in_exec", None):
            on_error(error)

    def cancel() -> None:
        with suppress(ValueError):
            shell.events.unregister("post_run_cell", after_cell)

    shell.events.register("post_run_cell", after_cell)
    return cancel


def _can_redraw(descriptor: int, kind: str) -> bool:
    # Some CI services give jobs a pty, and keep all that is written to it.
    in_ci = _is_true("CI") or _is_true("TF_BUILD")
    # `!python job.py` in a notebook has a pty too, but the cell ignores cursor movement. The
    # kernel sets TERM and CLICOLOR_FORCE. Older kernels are known only by Jupyter's variable.
    in_cell = kind == "xterm-color" and (_is_true("CLICOLOR_FORCE") or _is_true("JPY_PARENT_PID"))
    dumb = sys.platform != "win32" and kind in ("", "dumb", "unknown")
    if in_ci or in_cell or dumb or not files.obeys_escape_codes(descriptor):
        return False
    return os.get_terminal_size(descriptor).columns > 0 and not _is_old_windows_console()


def _is_old_windows_console() -> bool:
    """Windows 10's console takes ``ESC D`` for "cursor left", so frames would erase earlier text.

    Terminals such as VS Code's run on top of that console. Windows Terminal brings a newer one.
    """
    if not hasattr(sys, "getwindowsversion") or "WT_SESSION" in os.environ:
        return False
    return bool(sys.getwindowsversion().build < _FIRST_BUILD_OF_WINDOWS_11)


def _torch_rank_and_world() -> tuple[int, int] | None:
    # Processes from torch.multiprocessing.spawn have a rank, but no variable that says so.
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank()), int(distributed.get_world_size())
    return None


def _whole(variable: str) -> int | None:
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() else None


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")

"""What the process can tell of where it runs: its rank, its parent and its terminal."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

from .sharing import files

# Slurm comes last: a launcher that it started gives every worker the same SLURM_PROCID.
_LAUNCHER_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_IMPORTED_BY = os.getpid()


def is_first_rank() -> bool:
    if (rank := _torch_rank()) is not None:
        return rank == 0
    world, rank = _whole("WORLD_SIZE") or 1, _whole("RANK")
    if rank is not None and rank < world:  # else it is some other rank, such as LoRA's
        return rank == 0
    if world > 1 and (_whole("LOCAL_RANK") or _whole("NODE_RANK")):  # Lightning's children
        return False
    for variable in _LAUNCHER_RANKS:
        if (rank := _whole(variable)) is not None:
            return rank == 0
    return True


def is_worker() -> bool:
    """Is this the child of a process that may have a block on the terminal?"""
    multiprocessing = sys.modules.get("multiprocessing.process")
    child = os.getpid() != _IMPORTED_BY or (multiprocessing and multiprocessing.parent_process())
    return bool(child) and _torch_rank() is None  # a spawned rank 0 speaks for the whole job


class Terminal(NamedTuple):
    """What a stream is, as a terminal."""

    descriptor: int | None  # if it leads to one
    kind: str
    can_redraw: bool
    wants_colour: bool


def terminal_of(out: object) -> Terminal:
    descriptor, claims = files.terminal_descriptor(out), files.is_terminal(out)
    kind = os.environ.get("TERM", "")
    redraws = claims and descriptor is not None and _can_redraw(descriptor, kind)
    colour = not os.environ.get("NO_COLOR") and (claims or bool(os.environ.get("FORCE_COLOR")))
    return Terminal(descriptor, kind, redraws, colour)


def _can_redraw(descriptor: int, kind: str) -> bool:
    # Some CI services give jobs a pty, and keep all that is written to it.
    in_ci = _is_true("CI") or _is_true("TF_BUILD")
    # `!python job.py` in a notebook has a pty too, but the cell ignores cursor movement.
    in_cell = kind == "xterm-color" and "JPY_PARENT_PID" in os.environ
    dumb = sys.platform != "win32" and kind in ("", "dumb", "unknown")
    if in_ci or in_cell or dumb or not files.obeys_escape_codes(descriptor):
        return False
    return os.get_terminal_size(descriptor).columns > 0


def _torch_rank() -> int | None:
    # Processes from torch.multiprocessing.spawn have a rank, but no variable that says so.
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    return None


def _whole(variable: str) -> int | None:
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() else None


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")

"""The choice of a stream, from the mode, the rank and what `out` turns out to be."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

from .. import checks
from ..ipython import current_shell
from . import files
from .base import Stream
from .channel import block_is_inherited
from .logger import LoggerStream
from .plain import PlainStream

_MODES = ("auto", "live", "plain", "off")
_MODE_VARIABLE = "PROGRESSBAR_KIT_MODE"
# Slurm comes last: a launcher that it started gives every worker the same SLURM_PROCID.
_RANK_VARIABLES = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


def resolve_mode(mode: object) -> str:
    checked = checks.choice("mode", mode, _MODES)
    if checked == "auto" and (wanted := os.environ.get(_MODE_VARIABLE, "").strip()):
        return checks.choice(_MODE_VARIABLE, wanted.lower(), _MODES)
    return checked


def check_out(out: object) -> None:
    takes = "a text stream, a logging.Logger or None"
    if isinstance(out, (io.RawIOBase, io.BufferedIOBase)):
        raise TypeError(checks.wrong("out", takes, out))
    if out is not None and not _is_logger(out):
        checks.has_method("out", out, "write", takes)


def is_first_rank() -> bool:
    # Processes from torch.multiprocessing.spawn have a rank, but no variable that says so.
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return bool(distributed.get_rank() == 0)
    ranks = (os.environ.get(name, "").strip() for name in _RANK_VARIABLES)
    return int(next(filter(str.isdecimal, ranks), 0)) == 0


def choose(out: Any, mode: str) -> Stream | None:
    if mode == "off" or (mode == "auto" and not is_first_rank()):
        return None
    if _is_logger(out):
        return LoggerStream(out)
    out = sys.stdout if out is None else out
    if out is None:
        return None
    if mode != "plain" and (shell := _notebook_shell(out)):
        from .notebook import NotebookStream

        return NotebookStream(shell)
    if mode == "live" or (mode == "auto" and can_redraw(out)):
        from .terminal import TerminalStream  # imports blessed, which is slow

        return TerminalStream(out, wants_colour(out))
    return PlainStream(out)


def wants_colour(out: object) -> bool:
    forced = bool(os.environ.get("FORCE_COLOR"))
    return (forced or files.is_terminal(out)) and not os.environ.get("NO_COLOR")


def _is_logger(out: object) -> bool:
    logging = sys.modules.get("logging")
    return logging is not None and isinstance(out, (logging.Logger, logging.LoggerAdapter))


def _notebook_shell(out: object) -> Any:
    shell = current_shell()
    kernel = getattr(shell, "kernel", None)
    # Not in a forked worker, nor when the user has sent the output elsewhere.
    to_cell = (out is sys.stdout or out is sys.stderr) and not isinstance(out, io.StringIO)
    own_process = getattr(out, "_master_pid", os.getpid()) == os.getpid()
    return shell if kernel and to_cell and own_process and not files.is_bare_file(out) else None


def can_redraw(out: object) -> bool:
    # Some CI services give jobs a pty, and keep all that is written to it.
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false", "no", "off")
    dumb = os.name != "nt" and os.environ.get("TERM", "") in ("", "dumb", "unknown")
    if in_ci or dumb or not files.is_terminal(out) or block_is_inherited(out):
        return False
    descriptor = files.descriptor(out)
    if descriptor is None or not os.isatty(descriptor):
        return False  # IDE consoles claim to be terminals
    return os.get_terminal_size(descriptor).columns > 0

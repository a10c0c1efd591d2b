"""The rank of a process, as each launcher gives it, and which terminals can be redrawn."""

import os
import sys
from types import SimpleNamespace

import pytest
from harness import needs_posix

from progressbar_kit import track
from progressbar_kit._display.environment import rank_and_world, terminal_of


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (0, None)),
        ("RANK=16", (0, None)),
        ("RANK=1", (0, None)),
        ("WORLD_SIZE=4", (0, None)),
        ("RANK=0 WORLD_SIZE=4", (0, 4)),
        ("RANK=3 WORLD_SIZE=4 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", (3, 4)),
        ("LOCAL_RANK=0 NODE_RANK=0 WORLD_SIZE=4", (0, 4)),
        ("LOCAL_RANK=2 NODE_RANK=0 WORLD_SIZE=4", (2, 4)),
        ("LOCAL_RANK=0 NODE_RANK=1 LOCAL_WORLD_SIZE=2 WORLD_SIZE=4", (2, 4)),
        ("PMI_RANK=1 PMI_SIZE=2", (1, 2)),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=8", (0, 8)),
        ("MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=6", (0, 6)),
        ("MV2_COMM_WORLD_RANK=5 SLURM_PROCID=0", (5, None)),
        ("JSM_NAMESPACE_RANK=1 JSM_NAMESPACE_SIZE=6", (1, 6)),
        ("HOROVOD_RANK=0 HOROVOD_SIZE=4", (0, 4)),
        ("HOROVOD_RANK=3 HOROVOD_SIZE=4 SLURM_PROCID=0", (3, 4)),
        ("FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2", (1, 2)),
        ("PALS_RANKID=7", (7, None)),
        ("PMIX_RANK=1", (1, None)),
        ("PMIX_RANK=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=3", (0, 3)),
        ("PMIX_RANK=2 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=8", (2, 8)),
        ("SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", (2, 3)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", (0, None)),
    ],
)
def test_only_rank_zero_draws(monkeypatch, out, variables, expected):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    assert rank_and_world() == expected
    list(track("ab", out=out))
    assert ("Finished" in out.getvalue()) == (expected[0] == 0)


@needs_posix
@pytest.mark.parametrize(
    ("variables", "windows_build", "can_redraw"),
    [
        ("TERM=xterm-color CLICOLOR_FORCE=1", None, False),  # A cell of a notebook in VS Code.
        ("TERM=xterm-color", None, True),
        ("CLICOLOR_FORCE=1", None, True),
        ("", 19045, False),
        ("TERM_PROGRAM=vscode", 19045, False),
        ("WT_SESSION=1", 19045, True),
        ("", 22631, True),
    ],
)
def test_which_terminals_are_redrawn(monkeypatch, variables, windows_build, can_redraw):
    for name in ("WT_SESSION", "JPY_PARENT_PID"):
        monkeypatch.delenv(name, raising=False)
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    if windows_build:
        version = SimpleNamespace(build=windows_build)
        monkeypatch.setattr(sys, "getwindowsversion", lambda: version, raising=False)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((80, 24)))
    master, slave = os.openpty()
    with open(master, "rb"), open(slave, "w") as terminal:
        assert terminal_of(terminal).can_redraw == can_redraw

"""The rank of a process, as each launcher gives it."""

import pytest

from progressbar_kit import track
from progressbar_kit._output.environment import rank_and_world


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (0, None)),
        ("RANK=16", (0, None)),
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

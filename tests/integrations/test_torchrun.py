import re
import socket
import subprocess
import sys

import pytest
from harness import TIMEOUT, is_plain, script

pytest.importorskip("torch")

SOURCE = """
    import torch
    from torch.utils.data import DataLoader, DistributedSampler
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    data = torch.ones(40, 2)
    loader = DataLoader(data, 2, sampler=DistributedSampler(data), num_workers=2)
    with ProgressBar((3, "epoch"), update_interval=5) as bar:
        for epoch in bar.epochs():
            for batch in bar.track(loader):
                loss = model(batch).sum()
                loss.backward()
                bar.report(loss=loss)
            epoch < 1 or hold()
    torch.distributed.destroy_process_group()
"""


@pytest.fixture
def torchrun(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    return lambda job: [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", job[1]]


def test_one_clean_log(torchrun, tmp_path):
    (tmp_path / "go").touch()
    command = torchrun(script(tmp_path, SOURCE))
    log = subprocess.check_output(command, cwd=tmp_path, timeout=TIMEOUT).decode()
    assert re.findall(r"(\d+) iter,", log) == ["5", "10", "15", "20", "25", "30", "30"]
    assert is_plain(log) and log.count("Finished") == 1


def test_one_bar(torchrun, pty):
    terminal = pty(SOURCE, command=torchrun, columns=200)
    assert "".join(terminal.wait_for("20 iter")).count("total [") == 1
    text = "".join(terminal.finish())
    assert text.count("Finished 30 iter") == 1 and "total [" not in text

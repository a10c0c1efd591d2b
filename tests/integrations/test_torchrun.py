import os
import re
import signal
import socket
import subprocess
import sys
import threading

import pytest
from following import PATHS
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
    assert "".join(terminal.wait_for(r"iter 20/30")).count("total ━") == 1
    text = "".join(terminal.finish())
    assert (
        text.count("Finished") == 1
        and "(30 iter)" in text
        and "this epoch" not in text
        and "ETA" not in text
    )


WATCHED = """
    import signal, torch
    from progressbar_kit.integrations.torch import watch_ranks
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    def batches():
        while True:
            time.sleep(0.005)
            rank and bar.snapshot().iteration > 20 and in_data()
            yield torch.ones(2, 2)
    with ProgressBar(10**6) as bar:
        watch_ranks(bar)
        for batch in bar.track(batches()):
            with bar.stage("forward"):
                loss = model(batch).sum()
                time.sleep(0.01)
                rank and in_forward()
            with bar.stage("backward"):
                loss.backward()
                done = torch.tensor(int(os.path.exists("go")))
                torch.distributed.all_reduce(done)
            if done:
                break
    torch.distributed.destroy_process_group()
"""


def watched(pty, torchrun, in_data="None", in_forward="None"):
    faults = f"in_data, in_forward = lambda: {in_data}, lambda: {in_forward}"
    return pty([faults, WATCHED], command=torchrun, columns=200)


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ({"in_data": "time.sleep(0.2)"}, r"rank 1 is slow: data \d\d%"),
        ({"in_forward": "time.sleep(0.1)"}, r"rank 1 is slow: forward \d\d%"),
        ({"in_data": "hold()"}, r"no step for 0:\d\d \(rank 1 in data\)"),
    ],
)
def test_the_rank_that_holds_the_others_up(pty, torchrun, fault, verdict):
    terminal = watched(pty, torchrun, **fault)
    terminal.wait_for(verdict)
    assert "Stopped" in "".join(terminal.finish()) and b"rank 0 " not in terminal.raw


def test_in_an_even_run_nobody_is_blamed(pty, torchrun):
    stop_after_eight_verdicts = """
        from progressbar_kit._processes.rank_watcher import Judge
        look, looks = Judge.look, []
        def counted(judge):
            looks.append(look(judge))
            len(looks) < 8 or open("go", "w").close()
            return looks[-1]
        Judge.look = counted
        in_data = in_forward = lambda: None
    """
    terminal = pty([stop_after_eight_verdicts, WATCHED], command=torchrun, columns=200)
    terminal.finish(release=False)
    assert not re.search(rb"is slow|no step", terminal.raw)


def test_a_frozen_rank(pty, torchrun, tmp_path):
    freeze = "(open('pid', 'w').write(str(os.getpid())), time.sleep(2), os.kill(os.getpid(), 19))"
    terminal = watched(pty, torchrun, in_data=freeze)
    try:
        terminal.wait_for(r"no step for .* \(rank 1 does not answer\)")
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    terminal.finish(status=1)


def test_a_crashed_rank(pty, torchrun):
    terminal = watched(pty, torchrun, in_data="os._exit(3)")
    text = "\n".join(terminal.finish(status=1, release=False))
    assert "exitcode: 3" in text and not re.search("_ranks.py|terminate called", text)


def test_outside_a_distributed_run_it_does_nothing(make_bar):
    from progressbar_kit.integrations.torch import watch_ranks

    before = threading.enumerate()
    watch_ranks(make_bar(mode="off"))
    assert set(threading.enumerate()) <= set(before)
    with pytest.raises(TypeError, match="bar must be"):
        watch_ranks(None)


STOPPING = """
    from progressbar_kit.callbacks import LambdaCallback
    def on_rank_1(bar, epoch, batch):
        os.environ["RANK"] == "1" and batch == 2 and bar.stop()
    options = {"callbacks": [LambdaCallback(on_batch_end=on_rank_1)]}
"""
FITS = {
    "lightning": """
        from test_lightning import *
        bar = ProgressBar(watch_ranks=True, **options)
        ddp = {"strategy": "ddp", "devices": 2, "accelerator": "cpu"}
        lightning.Trainer(max_epochs=9, callbacks=[bar], **ddp).fit(Model(), loader(40))
    """,
    "transformers": """
        from test_transformers import *
        attach(trainer := make_trainer("out", 40, ddp_backend="gloo"), watch_ranks=True, **options)
        trainer.train()
    """,
    "keras": """
        from test_keras import *
        import torch
        torch.distributed.init_process_group("gloo")
        make_model().fit(*data(40), epochs=9, callbacks=[ProgressBar(**options)])
    """,
}


@pytest.mark.parametrize("framework", FITS)
def test_a_stop_on_one_rank_stops_all(torchrun, tmp_path, framework):
    pytest.importorskip(framework)
    command = torchrun(script(tmp_path, PATHS, STOPPING, FITS[framework]))
    log = subprocess.check_output(command, cwd=tmp_path, timeout=TIMEOUT).decode()
    assert re.findall(r"(?:Stopped|Finished|Failed).*? iter", log) == ["Stopped at 3 iter"]


def test_lightning_names_the_rank_whose_loss_is_nan(torchrun, tmp_path):
    pytest.importorskip("lightning")
    source = """
        from test_lightning import *
        class Diverging(Model):
            def training_step(self, batch):
                is_bad = (self.global_rank, self.global_step) == (1, 2)
                return self(batch) + (float("nan") if is_bad else 0)
        ddp = {"strategy": "ddp", "devices": 2, "accelerator": "cpu"}
        bar = ProgressBar(watch_ranks=True)
        lightning.Trainer(max_epochs=1, callbacks=[bar], **ddp).fit(Diverging(), loader(10))
    """
    command = torchrun(script(tmp_path, PATHS, source))
    log = subprocess.check_output(command, cwd=tmp_path, timeout=TIMEOUT).decode()
    assert re.findall("loss is nan.*", log) == ["loss is nan on rank 1 at iteration 3"]

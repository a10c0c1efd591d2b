"""`progressbar-kit run` on a script that knows nothing of us."""

import json
import os
import socket
import subprocess
import sys

import pytest
from harness import TIMEOUT, is_plain, needs_posix

from progressbar_kit._cli.watch import command

pytest.importorskip("transformers")

SOURCE = """
import os, torch, transformers
sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
config = transformers.BertConfig(vocab_size=5, num_hidden_layers=1, **sizes)
example = {"input_ids": torch.tensor([1, 2, 3]), "labels": torch.tensor(1)}
arguments = transformers.TrainingArguments(
    "out", use_cpu=True, report_to=[], ddp_backend="gloo", eval_strategy="epoch",
    per_device_train_batch_size=1, num_train_epochs=2,
)
model = transformers.BertForSequenceClassification(config)
trainer = transformers.Trainer(
    model, arguments, train_dataset=[example] * 20, eval_dataset=[example] * 40
)
trainer.train()
trainer.save_model()
torch.distributed.barrier()
torch.distributed.destroy_process_group()
if os.environ["RANK"] == "0":
    raise OSError("the upload failed")
"""


@needs_posix
def test_an_unedited_trainer_under_torchrun(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "train.py").write_text(SOURCE)
    record = os.fspath(tmp_path / "run.jsonl")
    ours = [sys.executable, "-m", "progressbar_kit", "run", "--record", record]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "train.py"]
    done = subprocess.run(ours + torchrun, cwd=tmp_path, capture_output=True, timeout=TIMEOUT)
    log = done.stderr.decode()
    assert done.returncode == 1 and is_plain(log) and log.count("Finished 20 iter") == 1, log

    assert command.status(["--json", record], "status") == 1
    found = json.loads(capsys.readouterr().out)
    expected = {"reason": "OSError: the upload failed", "state": "failed", "fraction": 1}
    assert expected.items() <= found.items()
    with open(record) as file:
        lines = [json.loads(line) for line in file if line != "\n"]  # Two processes write to it.
    starts = [line for line in lines if line["event"] == "start"]
    assert len(starts) >= 3 and len({line["pid"] for line in starts}) == 1

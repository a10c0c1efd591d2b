"""`progressbar-kit run` on frameworks' jobs that know nothing of us."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest
from harness import TIMEOUT, is_plain, needs_posix

from progressbar_kit._cli.watch import command

RUN = [sys.executable, "-m", "progressbar_kit", "run", "--record", "run.jsonl"]

# Each script trains once for each of its arguments, and then prints all that must stay the same.
COMMON = """
import hashlib, os, random, sys, numpy, torch
def tell(*things):
    drawn = random.random(), numpy.random.rand(), torch.rand(1).item()
    digest = hashlib.md5(repr((things, drawn)).encode()).hexdigest()
    os.write(1, f"\\nRESULT {digest}\\n".encode())
def weights(model):
    return [each.tolist() for each in model.parameters()]
"""
LIGHTNING = """
import lightning as L
from lightning.pytorch import callbacks as C
class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, x):
        if how == "preempted" and self.global_step == 5:
            os.killpg(0, 15)
        return self.layer(x + torch.rand(1)).square().mean()
    def validation_step(self, x):
        self.log("val_loss", self.layer(x).square().mean(), sync_dist=True)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
class Own(C.TQDMProgressBar):
    pass
for how in sys.argv[1:]:
    L.seed_everything(0)
    bars = {"tqdm": [C.TQDMProgressBar()], "own": [Own()]}.get(how, [])
    if how == "ours":
        from progressbar_kit.integrations.lightning import ProgressBar
        bars = [ProgressBar(minimize="val_loss")]
    saver = C.ModelCheckpoint("saved", None, "val_loss", save_last=True)
    trainer = L.Trainer(
        max_epochs=3 if how == "resume" else 2, callbacks=[saver, *bars], logger=False,
        enable_progress_bar=how != "off", accelerator="cpu", enable_model_summary=False,
        **({"devices": 2, "strategy": "ddp"} if how == "ranks" else {}),
    )
    data = torch.utils.data.DataLoader(torch.rand(8, 2), 2, shuffle=True)
    last = "saved/last.ckpt" if how == "resume" else None
    trainer.fit(model := Model(), data, data, ckpt_path=last)
    saved = torch.load(saver.last_model_path)
    tell(weights(model), list(saved), list(saved["callbacks"]), saved["loops"], saved["state_dict"])
"""
TRANSFORMERS = """
import transformers as T
for how in sys.argv[1:]:
    T.set_seed(0)
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
    config = T.BertConfig(vocab_size=8, num_hidden_layers=1, **sizes)
    model = T.BertForSequenceClassification(config)
    data = [{"input_ids": torch.tensor([1, n]), "labels": torch.tensor(n % 2)} for n in range(8)]
    arguments = T.TrainingArguments(
        "saved", use_cpu=True, report_to=[], eval_strategy="epoch", save_strategy="epoch",
        per_device_train_batch_size=2, num_train_epochs=3 if how == "resume" else 2,
        logging_strategy="epoch", metric_for_best_model="loss", disable_tqdm=how == "off",
        ddp_backend="gloo" if how == "ranks" else None,
    )
    trainer = T.Trainer(model, arguments, train_dataset=data, eval_dataset=data)
    if how == "own":
        trainer.remove_callback(T.ProgressCallback)
        trainer.add_callback(type("Own", (T.ProgressCallback,), {}))
    if how == "ours":
        from progressbar_kit.integrations.transformers import attach
        attach(trainer)
    trainer.train(resume_from_checkpoint=how == "resume")
    if how == "ranks":
        torch.distributed.barrier()
    folder = f"saved/checkpoint-{trainer.state.global_step}"
    state = T.TrainerState.load_from_json(f"{folder}/trainer_state.json")
    tell(weights(model), state.stateful_callbacks, trainer.callback_handler.callback_list)
    if how == "ranks":
        torch.distributed.destroy_process_group()
"""
KERAS = """
import keras
for how in sys.argv[1:]:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.1), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    if how == "resume":
        model = keras.models.load_model("saved.keras")
    callbacks = [keras.callbacks.ModelCheckpoint("saved.keras", save_best_only=True)]
    if how == "ours":
        from progressbar_kit.integrations.keras import ProgressBar
        callbacks.append(ProgressBar(minimize="val_loss"))
    x = numpy.random.rand(8, 2)
    history = model.fit(
        x, x[:, :1], 2, 3 if how == "resume" else 2, {"off": 0, "own": 2}.get(how, "auto"),
        callbacks, validation_data=(x, x[:, :1]), initial_epoch=2 if how == "resume" else 0,
    )
    tell([each.tolist() for each in model.get_weights()], history.history)
"""
SOURCES = {"lightning": LIGHTNING, "transformers": TRANSFORMERS, "keras": KERAS}
OWN_OUTPUT = {"lightning": "Epoch 1: 100%|", "transformers": "100%|", "keras": "4/4 - "}


@pytest.fixture
def train(tmp_path, monkeypatch, framework):
    pytest.importorskip(framework)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("MASTER_PORT", str(probe.getsockname()[1]))

    def start(folder, way, *hows, python=(sys.executable,)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "train.py").write_text(COMMON + SOURCES[framework])
        done = subprocess.run(
            [*way, *python, "train.py", *hows],
            cwd=tmp_path / folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=2 * TIMEOUT,
            start_new_session=True,
        )
        assert done.returncode == 0 and b"progressbar_kit:" not in done.stdout, done.stdout
        return done.stdout.decode()

    return start


def results(log):
    return sorted(line for line in log.splitlines() if line.startswith("RESULT"))


def read(folder, event):
    lines = map(json.loads, filter(None, (folder / "run.jsonl").read_text().splitlines()))
    return [line for line in lines if line["event"] == event and not line.get("nested")]


@pytest.mark.parametrize("framework", SOURCES)
def test_the_job_is_followed_and_stays_the_same(train, tmp_path, capsys):
    plain, ours = train("plain", [], "default"), train("ours", RUN, "default")
    assert results(ours) == results(plain) != [] and is_plain(ours) and "Finished 8 iter" in ours
    assert command.status(["--json", str(tmp_path / "ours/run.jsonl")], "status") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["epoch"], found["fraction"]) == (2, 1) and "loss" in found["metrics"]
    assert found["best"]["name"] in ("val_loss", "eval_loss")
    assert all(
        found["best"]["name"] in line["metrics"] for line in read(tmp_path / "ours", "epoch")
    )

    # Each goes on from its checkpoint in the other way.
    plain, ours = train("ours", [], "resume"), train("plain", RUN, "resume")
    assert results(ours) == results(plain) and "need to be provided" not in plain
    assert [line["epoch"] for line in read(tmp_path / "plain", "epoch")] == [3]


@pytest.mark.parametrize("framework", SOURCES)
def test_a_job_that_has_chosen_its_output_keeps_it(train, tmp_path, framework):
    off, own, ours, built_in, _ = train("job", RUN, "off", "own", "ours", "tqdm").split("RESULT")
    assert "Finished" not in off + own and OWN_OUTPUT[framework] in own
    assert ours.count("Finished 8 iter") == built_in.count("Finished 8 iter") == 1
    assert is_plain(built_in)
    assert [line["epoch"] for line in read(tmp_path / "job", "epoch")] == [1, 2] * 4
    assert len(read(tmp_path / "job", "end")) == 4


@needs_posix
@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_two_ranks(train, tmp_path, framework):
    python = [sys.executable]
    if framework == "transformers":
        python += ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        python += [f"--master-port={os.environ['MASTER_PORT']}"]
    plain, ours = (
        train("plain", [], "ranks", python=python),
        train("ours", RUN, "ranks", python=python),
    )
    assert len(results(ours)) == 2 and results(ours) == results(plain)
    assert ours.count("Finished 4 iter") == len(read(tmp_path / "ours", "end")) == 1


@needs_posix
@pytest.mark.parametrize("framework", ["lightning"])
def test_lightning_exits_with_0_at_a_time_limit(train, tmp_path, capsys):
    train("job", RUN, "preempted")
    assert command.status([str(tmp_path / "job/run.jsonl")], "status") == 1
    assert re.search(r"interrupted .* 2/2 .*left after SIGTERM", capsys.readouterr().out)


@pytest.mark.parametrize("framework", ["keras"])
def test_no_other_framework_is_imported(train, tmp_path):
    code = "import keras, sys; assert not {'lightning', 'transformers'} & set(sys.modules)"
    train("job", RUN, python=[sys.executable, "-c", code])

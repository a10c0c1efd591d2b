import json
import pickle
import re
import signal

import pytest
from following import check_on_a_pty, check_redirected, check_signature, closings
from harness import needs_posix
from replay import Clock

from progressbar_kit.callbacks import LambdaCallback

lightning = pytest.importorskip("lightning")

import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader, IterableDataset

from progressbar_kit.integrations.lightning import ProgressBar

pytestmark = pytest.mark.filterwarnings("ignore")


class Model(lightning.LightningModule):
    fail_at = None

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, batch):
        return self.layer(batch).mean() * 0 + 3

    def training_step(self, batch):
        if self.global_step == self.fail_at:
            raise KeyError("mine")
        return self(batch)

    def validation_step(self, batch):
        self.log("val_loss", 1.0, prog_bar=True)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(torch.ones(4, 2))


def loader(batches):
    return DataLoader(torch.ones(batches, 2))


@pytest.fixture
def trainer(recorder, out):
    def make(*callbacks, bar=None, **options):
        bar = bar or ProgressBar(**recorder.options(out))
        quiet = {"logger": False, "enable_model_summary": False, "enable_checkpointing": False}
        return lightning.Trainer(callbacks=[bar, *callbacks], accelerator="cpu", **quiet | options)

    return make


def test_accumulation(trainer, recorder, out):
    trainer(max_epochs=2, accumulate_grad_batches=4).fit(Model(), loader(7), loader(2))
    assert recorder.positions == [(1, 0.5), (2, 1), (3, 1.5), (4, 2)]
    assert closings(out) == ["Finished 4 iter, 2 epoch"] and "loss=3 val_loss=1" in out.getvalue()


@pytest.mark.parametrize(
    ("limits", "data", "closing", "length"),
    [
        ({"max_steps": 6}, loader(4), "Finished 6 iter, 1 epoch", (6, "iteration")),
        ({"max_steps": 99, "max_epochs": 2}, loader(4), "Finished 8 iter, 2 epoch", (2, "epoch")),
        ({"max_steps": 6}, DataLoader(Stream()), "Finished 6 iter, 1 epoch", (6, "iteration")),
        ({"max_epochs": 2}, DataLoader(Stream()), "Finished 8 iter, 2 epoch", (2, "epoch")),
    ],
)
def test_limits_and_streams(trainer, recorder, out, limits, data, closing, length):
    trainer(**limits).fit(Model(), data)
    assert closings(out) == [closing] and recorder.positions[5] == (6, 1.5)
    assert (recorder.snapshots[-1].training_length, recorder.snapshots[-1].fraction) == (length, 1)


def test_a_mid_epoch_resume(trainer, recorder, out, tmp_path):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=6, save_top_k=-1)
    first = trainer(saver, bar=ProgressBar(mode="off"), max_epochs=2, enable_checkpointing=True)
    first.fit(Model(), loader(4))
    trainer(max_epochs=3).fit(Model(), loader(4), ckpt_path=tmp_path / "step=6.ckpt")
    assert recorder.positions == [(step, step / 4) for step in range(7, 13)]
    assert closings(out) == ["Finished 12 iter, 3 epoch"]


def test_early_stopping(trainer, out):
    trainer(EarlyStopping("val_loss", patience=1), max_epochs=9).fit(Model(), loader(3), loader(1))
    ours = LambdaCallback(on_batch_end=lambda bar, epoch, batch: batch == 1 and bar.stop("enough"))
    trainer(bar=ProgressBar(out=out, callbacks=[ours]), max_epochs=9).fit(Model(), loader(3))
    assert closings(out) == [
        "Stopped (val_loss did not improve in 1 check) at 6 iter, 2 epoch",
        "Stopped (enough) at 2 iter, 0 epoch",
    ]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"stopping_threshold": 2}, "(val_loss reached 2) "),
        ({"divergence_threshold": 0.5}, "(val_loss diverged past 0.5) "),
    ],
)
def test_other_reasons_for_early_stopping(trainer, out, limit, reason):
    stopper = EarlyStopping("val_loss", **limit)
    trainer(stopper, max_epochs=9).fit(Model(), loader(3), loader(1))
    reason = reason if hasattr(stopper, "stopping_reason") else ""
    assert closings(out) == [f"Stopped {reason}at 3 iter, 1 epoch"]


def test_early_stopping_in_the_last_epoch_and_without_a_limit(trainer, out):
    for epochs in (2, -1):
        stopper = EarlyStopping("val_loss", patience=1)
        trainer(stopper, max_epochs=epochs).fit(Model(), loader(3), loader(1))
    assert [line.split()[0] for line in closings(out)] == ["Finished", "Stopped"]


@pytest.mark.parametrize("prog_bar", [True, False])
@pytest.mark.parametrize(
    ("goal", "best"), [("minimize", "1 (epoch 2)"), ("maximize", "3 (epoch 3)")]
)
def test_the_best_value(trainer, out, capsys, prog_bar, goal, best):
    class Scored(Model):
        def validation_step(self, batch):
            score = 0.0 if self.trainer.sanity_checking else [2.0, 1.0, 3.0][self.current_epoch]
            self.log("score", score, prog_bar=prog_bar)

    bar = ProgressBar(out=out, **{goal: "score"})
    trainer(bar=bar, max_epochs=3).fit(Scored(), loader(2), loader(1))
    assert f"best score {best}" in out.getvalue().splitlines()[-1]
    assert "progressbar_kit: warning" not in capsys.readouterr().err


@pytest.mark.parametrize("prog_bar", [True, False])
@pytest.mark.parametrize(
    ("scores", "best"), [([3, 1, 2, 2], "1 (epoch 2)"), ([1, 3, 2, 2], "1 (epoch 1)")]
)
def test_a_checkpoint_has_the_best_value_of_its_own_epoch(
    trainer, out, tmp_path, prog_bar, scores, best
):
    class Scored(Model):
        def training_step(self, batch):
            score = float(scores[self.current_epoch])
            self.log("score", score, prog_bar=prog_bar, on_step=False, on_epoch=True)
            return self(batch)

    path = None
    for epochs in (2, 4):
        bar, saver = ProgressBar(out=out, minimize="score"), ModelCheckpoint(tmp_path)
        fit = trainer(saver, bar=bar, max_epochs=epochs, enable_checkpointing=True).fit
        fit(Scored(), loader(2), ckpt_path=path)
        path = saver.best_model_path
    assert f"best score {best}" in out.getvalue().splitlines()[-1]


def test_a_checkpoint_does_not_give_an_old_value_to_a_later_epoch(trainer, out, tmp_path):
    bar = ProgressBar(out=out, minimize="val_loss")
    saver = ModelCheckpoint(tmp_path, every_n_train_steps=1)
    often = {"check_val_every_n_epoch": 2, "enable_checkpointing": True}
    trainer(saver, bar=bar, max_epochs=3, **often).fit(Model(), loader(2), loader(1))
    lines = [line for line in out.getvalue().splitlines() if " took " in line]
    assert ["val_loss" in line for line in lines] == [False, True, False]


def test_a_nan_is_told_with_its_step(trainer, out):
    class Diverging(Model):
        def training_step(self, batch):
            return self(batch) * (float("nan") if self.global_step == 2 else 1)

    trainer(max_epochs=1).fit(Diverging(), loader(4))
    assert "loss is nan at iteration 3\n" in out.getvalue()


def test_an_exception_and_a_second_fit(trainer, out):
    model, bar = Model(), ProgressBar(out=out)
    model.fail_at = 2
    with pytest.raises(KeyError, match="mine"):
        trainer(bar=bar, max_epochs=1).fit(model, loader(3))
    again = trainer(bar=bar, max_epochs=1)
    again.fit(Model(), loader(3))
    again.fit_loop.max_epochs = 2
    again.fit(Model(), loader(3))
    assert closings(out) == [
        "Failed (KeyError) at 2 iter, 0 epoch",
        "Finished 3 iter, 1 epoch",
        "Finished 6 iter, 2 epoch",
    ]


def test_evaluation_and_prediction_alone(trainer, out):
    trainer().validate(Model(), loader(2), verbose=False)
    trainer().test(Model(), loader(3), verbose=False)
    trainer().predict(Model(), [loader(2), DataLoader(Stream())])
    ends = ["validate: Finished 2 iter", "test: Finished 3 iter", "predict: Finished 6 iter"]
    assert closings(out) == ends and out.getvalue().count("val_loss=1") == 2


def test_two_optimizers(trainer, recorder):
    class Adversarial(Model):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False

        def training_step(self, batch):
            for optimizer in self.optimizers():
                optimizer.step()

        def configure_optimizers(self):
            return [super().configure_optimizers(), super().configure_optimizers()]

    trainer(max_epochs=2).fit(Adversarial(), loader(2))
    assert recorder.positions == [(2, 0.5), (4, 1), (6, 1.5), (8, 2)]


def test_metrics_are_not_fetched_at_every_step(trainer, out, clock):
    class Counting(ProgressBar):
        fetches = 0

        def get_metrics(self, *args):
            self.fetches += 1
            return super().get_metrics(*args)

    trainer(bar=(bar := Counting(out=out, clock=clock)), max_epochs=1).fit(Model(), loader(50))
    assert bar.fetches == 2  # for the first frame, and for the closing line


def test_an_intervals_line_has_that_steps_metrics(trainer, out):
    class Logging(Model):
        def training_step(self, batch):
            self.log("step", self.global_step + 1.0, prog_bar=True)
            return self(batch)

    trainer(bar=ProgressBar(out=out, update_interval=5), max_epochs=1).fit(Logging(), loader(12))
    assert re.findall(r"\| (\d+) iter,.* step=(\d+)", out.getvalue()) == [("5", "5"), ("10", "10")]


def epoch_lines(out):
    return re.findall(r"epoch \d+ took \S+ \| (.*)", out.getvalue())


def test_each_value_is_on_its_own_epochs_line(trainer, recorder, out):
    class Falling(Model):
        def training_step(self, batch):
            loss = self(batch) * 0 + 100 - self.global_step
            self.log("train_loss", loss, prog_bar=True, on_step=False, on_epoch=True)
            return loss

        def on_train_epoch_end(self):
            self.log("late", float(self.current_epoch), prog_bar=True)

    trainer(max_epochs=3, check_val_every_n_epoch=2).fit(Falling(), loader(3), loader(1))
    assert [sorted(line.split()) for line in epoch_lines(out)] == [
        ["late=0", "loss=99", "train_loss=99"],
        ["late=1", "loss=96", "train_loss=96", "val_loss=1"],
        ["late=2", "loss=93", "train_loss=93"],
    ]
    live = [snapshot.metrics["loss"] for snapshot in recorder.snapshots if not snapshot.label]
    assert live[3:6] == [97, 96.5, 96]


def test_a_validation_inside_an_epoch_leaves_a_line(trainer, out):
    trainer(max_epochs=1, val_check_interval=2).fit(Model(), loader(7), loader(1))
    assert re.findall(r"\] (\d) iter, 0 epoch \| val_loss=1\n", out.getvalue()) == ["2", "4", "6"]


@pytest.mark.parametrize("epochs", [10**6, None])
def test_a_time_limit_that_comes_first(trainer, recorder, out, epochs):
    trainer(max_epochs=epochs, max_time={"seconds": 1}).fit(Model(), loader(5))
    assert {snapshot.training_length for snapshot in recorder.snapshots} == {(1, "second")}
    assert all(snapshot.eta <= 1 for snapshot in recorder.snapshots)
    assert closings(out)[0].startswith("Finished")


def test_a_time_limit_that_comes_last(trainer, recorder):
    trainer(max_epochs=2, max_time={"hours": 1}).fit(Model(), loader(5))
    assert recorder.snapshots[-2].training_length == (2, "epoch")


def test_a_stop_at_an_epochs_end_takes_no_more_steps(trainer, out):
    ours = LambdaCallback(on_epoch_end=lambda bar, epoch: bar.stop())
    trainer(bar=ProgressBar(out=out, callbacks=[ours]), max_epochs=9).fit(Model(), loader(3))
    assert closings(out) == ["Stopped at 3 iter, 1 epoch"]


@pytest.mark.parametrize("released", [False, True])
def test_elapsed_time_goes_on_from_a_checkpoint(trainer, recorder, out, tmp_path, released):
    class Ticking(Model):
        def training_step(self, batch):
            clock.now += 10
            return self(batch)

    clock, path = Clock(), tmp_path / "step=6.ckpt"
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=6, save_top_k=-1)
    bar = ProgressBar(mode="off", clock=clock)
    trainer(saver, bar=bar, max_epochs=2, enable_checkpointing=True).fit(Ticking(), loader(4))
    if released:  # whose checkpoints have no state of the bar's
        checkpoint = torch.load(path, weights_only=True)
        del checkpoint["callbacks"]["ProgressBar"]
        torch.save(checkpoint, path)
    bar = ProgressBar(clock=clock, **recorder.options(out))
    trainer(bar=bar, max_epochs=3).fit(Ticking(), loader(4), ckpt_path=path)
    assert (recorder.snapshots[0].elapsed, recorder.snapshots[0].eta) == (
        10 if released else 70,
        50,
    )


def test_the_other_package_alone(tmp_path):
    pytest.importorskip("pytorch_lightning")
    source = """
        sys.modules["lightning"] = None
        import pytorch_lightning, torch
        from progressbar_kit.integrations.pytorch_lightning import ProgressBar
        class Model(pytorch_lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 1)
            def training_step(self, batch):
                return self.layer(batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
        options = {"max_epochs": 2, "enable_model_summary": False, "callbacks": [ProgressBar()]}
        data = torch.utils.data.DataLoader(torch.ones(3, 2))
        pytorch_lightning.Trainer(**options).fit(Model(), data)
    """
    check_redirected(tmp_path, source, "Finished 6 iter, 2 epoch .* loss=")


def test_pickling_and_disabling(trainer, capsys):
    bar = pickle.loads(pickle.dumps(ProgressBar(label="copy")))
    trainer(bar=bar, max_steps=1).fit(Model(), loader(1))
    bar.print("shown")
    bar.disable()
    bar.print("hidden")
    trainer(bar=bar, max_steps=1).fit(Model(), loader(1))
    closing, shown = capsys.readouterr().out.splitlines()[-2:]
    assert closing.startswith("copy: Finished 1") and shown == "shown" and not bar.is_enabled


def test_options_are_checked_at_once():
    with pytest.raises(ValueError, match="mode must be"):
        ProgressBar(mode="loud")
    with pytest.raises(TypeError, match="initial is not an option"):
        ProgressBar(initial=1)


SCRIPT = """
    from test_lightning import *
    class Holding(Model):
        def validation_step(self, batch, index):
            index < 1 or self.trainer.sanity_checking or hold()
            super().validation_step(batch)
    trainer = lightning.Trainer(max_epochs=2, callbacks=[ProgressBar()], enable_model_summary=False)
    trainer.fit(Holding(), loader(3), loader(2))
"""
CLOSING = r"Finished 6 iter, 2 epoch .* loss=3 val_loss=1"


def test_redirected(tmp_path):
    check_redirected(tmp_path, SCRIPT, CLOSING)


def test_on_a_pty(pty):
    check_on_a_pty(pty, SCRIPT, r"Finished 2 epochs \(6 iter\).* loss 3.0000 · val_loss 1.0000")


def test_the_signature():
    check_signature(ProgressBar)


def test_a_subclass_with_options_and_hooks_of_its_own(trainer, out):
    class Mine(ProgressBar):
        def __init__(self, name, **options):
            super().__init__(label=name, **options)
            self.starts = 0

        def on_train_start(self, *args):
            super().on_train_start(*args)
            self.starts += 1

    trainer(bar=(bar := Mine("mine", out=out)), max_epochs=1).fit(Model(), loader(2))
    assert closings(out) == ["mine: Finished 2 iter, 1 epoch"]
    assert bar.starts == 1


def test_a_record_has_the_metrics_of_a_bar_that_is_off(trainer, tmp_path):
    bar = ProgressBar(mode="off", record=(path := tmp_path / "run.jsonl"))
    trainer(bar=bar, max_epochs=1).fit(Model(), loader(2), loader(3))
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [r["metrics"] for r in records if r["event"] == "end"] == [{"loss": 3, "val_loss": 1}]


class Overstated(Stream):
    def __len__(self):
        return 5


@pytest.mark.parametrize("is_manual", [False, True])
def test_a_stream_that_ends_before_its_stated_length(trainer, recorder, out, is_manual):
    class Scored(Model):
        automatic_optimization = not is_manual

        def training_step(self, batch):
            self.log("score", [2.0, 1.0, 3.0][self.current_epoch], on_epoch=True, on_step=False)
            is_manual and self.optimizers().step()
            return self(batch)

    bar = ProgressBar(minimize="score", **recorder.options(out))
    trainer(bar=bar, max_epochs=3).fit(Scored(), DataLoader(Overstated()))
    assert recorder.positions[4:] == [(step, step / 4) for step in range(5, 13)]
    assert re.findall(r"epoch (\d) took", out.getvalue()) == ["1", "2", "3"]
    assert closings(out) == ["Finished 12 iter, 3 epoch"]
    assert "best score 1 (epoch 2)" in out.getvalue().splitlines()[-1]


def test_the_eta_counts_the_last_validation(trainer, recorder, out, clock):
    class Timed(Model):
        def training_step(self, batch):
            clock.now += 1
            return self(batch)

        def validation_step(self, batch):
            clock.now += 50

    bar = ProgressBar(clock=clock, **recorder.options(out))
    trainer(bar=bar, max_epochs=3, num_sanity_val_steps=0).fit(Timed(), loader(10), loader(1))
    late = [s for s in recorder.snapshots if not s.label and s.iteration >= 12]
    assert [s.elapsed + s.eta for s in late] == pytest.approx([180] * 19)


@needs_posix
def test_sigterm_is_a_failure(trainer, out):
    class Preempted(Model):
        def on_train_batch_end(self, *args):
            self.global_step == 2 and signal.raise_signal(signal.SIGTERM)

    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as raised:
        trainer(max_epochs=2).fit(Preempted(), loader(4))
    signal.signal(signal.SIGTERM, before)
    assert not raised.value.code and closings(out) == ["Failed (SIGTERM) at 2 iter, 0 epoch"]

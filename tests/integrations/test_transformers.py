import json
import pickle
import re

import pytest
from following import check_on_a_pty, check_redirected, closings, released_pickle

transformers = pytest.importorskip("transformers")

import torch

from progressbar_kit.callbacks import LambdaCallback
from progressbar_kit.integrations.transformers import attach

pytestmark = pytest.mark.filterwarnings("ignore")

EXAMPLE = {"input_ids": torch.tensor([1, 2, 3]), "labels": torch.tensor(1)}


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter([EXAMPLE] * 4)


class AtStep(transformers.TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == self.step:
            self.action(control)


def make_trainer(folder, data, *callbacks, **arguments):
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(vocab_size=5, num_hidden_layers=1, **sizes)
    batches = {"per_device_train_batch_size": 1, "per_device_eval_batch_size": 1}
    return transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments(folder, use_cpu=True, report_to=[], **batches, **arguments),
        train_dataset=[EXAMPLE] * data if isinstance(data, int) else data,
        eval_dataset=[EXAMPLE] * 3,
        callbacks=list(callbacks),
    )


@pytest.fixture
def trainer(tmp_path, recorder, out):
    def make(*args, **arguments):
        trainer = make_trainer(tmp_path, *args, **arguments)
        attach(trainer, **recorder.options(out))
        return trainer

    return make


def test_accumulation(trainer, recorder, out, capsys):
    often = {"logging_steps": 1, "eval_strategy": "epoch", "disable_tqdm": True}
    trainer(7, num_train_epochs=2, gradient_accumulation_steps=4, **often).train()
    assert recorder.positions == [(1, 0.5), (2, 1), (3, 1.5), (4, 2)]
    assert closings(out) == ["Finished 4 iter, 2 epoch"] and capsys.readouterr().out == ""
    assert " loss=" in out.getvalue() and "eval_loss=" in out.getvalue()
    assert "runtime" not in out.getvalue()


@pytest.mark.parametrize(
    ("data", "limit", "closing"),
    [
        (4, {"max_steps": 6}, "Finished 6 iter, 1 epoch"),
        (4, {"num_train_epochs": 1.5}, "Finished 6 iter, 1 epoch"),
        (Stream(), {"max_steps": 6}, "Finished 6 iter"),
    ],
)
def test_limits_and_streams(trainer, recorder, out, data, limit, closing):
    trainer(data, **limit).train()
    assert closings(out) == [closing]
    assert [snapshot.fraction for snapshot in recorder.snapshots[2::3]] == [0.5, 1]


def test_a_mid_epoch_resume(trainer, recorder, out, tmp_path):
    make_trainer(tmp_path, 4, num_train_epochs=3, save_steps=6).train()
    trainer(4, num_train_epochs=3).train(resume_from_checkpoint=str(tmp_path / "checkpoint-6"))
    assert recorder.positions == [(step, step / 4) for step in range(7, 13)]
    assert closings(out) == ["Finished 12 iter, 3 epoch"]


def test_early_stopping(trainer, out):
    trainer(4, AtStep(5, lambda control: setattr(control, "should_training_stop", True))).train()
    assert closings(out) == ["Stopped at 5 iter, 1 epoch"]


def test_an_exception_and_a_second_fit(trainer, out):
    failing = trainer(4, AtStep(2, lambda control: 1 / 0), num_train_epochs=1)
    with pytest.raises(ZeroDivisionError):
        failing.train()
    failing.remove_callback(AtStep)
    attach(failing, out=out, label="again")
    failing.train()
    ends = ["Failed (ZeroDivisionError) at 1 iter, 0 epoch", "again: Finished 4 iter, 1 epoch"]
    assert closings(out) == ends


def test_evaluation_and_prediction_alone(trainer, out):
    trainer(1).evaluate()
    trainer(1).predict(Stream())
    assert closings(out) == ["evaluate: Finished 3 iter", "predict: Finished 4 iter"]
    assert out.getvalue().count("eval_loss=") == 1


def test_each_evaluation_leaves_a_line(trainer, recorder, out):
    often = {"eval_strategy": "steps", "eval_steps": 2, "logging_steps": 3}
    trainer(7, num_train_epochs=1, include_num_input_tokens_seen=True, **often).train()
    assert re.findall(r"\] (\d) iter, . epoch \| [^\n]*eval_loss", out.getvalue())[:3] == list(
        "246"
    )
    assert re.findall(r"\] (\d) iter, . epoch \| loss", out.getvalue()) == list("36")
    assert recorder.snapshots[-1].tallies == {"tokens": 21} and "tokens 21 (" in out.getvalue()


@pytest.mark.parametrize(
    "strategies", [{}, {"eval_strategy": "epoch"}, {"logging_strategy": "epoch"}]
)
def test_a_stop_at_an_epochs_end(tmp_path, out, strategies):
    seen = {}

    def stop(bar, epoch):
        seen.update(bar.snapshot().metrics)
        bar.stop()

    trainer = make_trainer(tmp_path, 3, save_strategy="epoch", **strategies)
    attach(trainer, out=out, callbacks=[LambdaCallback(on_epoch_end=stop)])
    trainer.train()
    assert closings(out) == ["Stopped at 3 iter, 1 epoch"] and bool(seen) == bool(strategies)
    assert [path.name for path in tmp_path.glob("checkpoint*")] == ["checkpoint-3"]


def test_a_predict_that_calls_no_hook_at_its_end(tmp_path, out):
    trainer = make_trainer(tmp_path, 1)
    trainer.predict = lambda data: trainer.evaluation_loop(trainer.get_test_dataloader(data), "")
    attach(trainer, out=out)
    trainer.predict([EXAMPLE] * 2)
    trainer.evaluate()
    assert closings(out) == ["predict: Finished 2 iter", "evaluate: Finished 3 iter"]


@pytest.mark.parametrize("epochs", [1, 3])
def test_batches_that_the_accumulation_does_not_divide(trainer, recorder, out, epochs):
    (fit := trainer(101, num_train_epochs=epochs, gradient_accumulation_steps=8)).train()
    assert recorder.snapshots[-1].fraction == 1
    assert closings(out) == [f"Finished {fit.state.global_step} iter, {epochs} epoch"]


@pytest.mark.parametrize("how", ["as is", "restoring callbacks", "released"])
def test_elapsed_time_goes_on_from_a_checkpoint(tmp_path, recorder, out, clock, how):
    class Ticking(transformers.TrainerCallback):
        def on_step_begin(self, *args, **kwargs):
            clock.now += 10

    attach(first := make_trainer(tmp_path, 4, Ticking(), save_steps=6), mode="off", clock=clock)
    first.train()
    if how == "released":  # whose checkpoints have no state of the bar's
        saved = json.loads((path := tmp_path / "checkpoint-6/trainer_state.json").read_text())
        del saved["stateful_callbacks"]["_Callback"]
        path.write_text(json.dumps(saved))
    second = make_trainer(
        tmp_path, 4, Ticking(), restore_callback_states_from_checkpoint=how == "restoring callbacks"
    )
    attach(second, clock=clock, **recorder.options(out))
    second.train(resume_from_checkpoint=str(tmp_path / "checkpoint-6"))
    assert recorder.snapshots[0].elapsed == (10 if how == "released" else 70)
    assert closings(out) == ["Finished 12 iter, 3 epoch"]


def test_a_pickle_of_the_first_release(tmp_path, capsys):
    make_trainer(tmp_path, 2, released_pickle("transformers"), num_train_epochs=1).train()
    assert "old: Finished 2" in capsys.readouterr().out


def test_pickling(tmp_path, capsys):
    attach(trainer := make_trainer(tmp_path, 2, num_train_epochs=1))
    callbacks = trainer.callback_handler.callbacks
    callbacks[-1] = pickle.loads(pickle.dumps(callbacks[-1]))
    trainer.train()
    assert capsys.readouterr().out.count("Finished 2 iter") == 1


SCRIPT = """
    from test_transformers import *
    class Holding(transformers.TrainerCallback):
        def on_prediction_step(self, *args, **kwargs):
            self.on_prediction_step = lambda *args, **kwargs: hold()
    trainer = make_trainer("out", 3, Holding(), num_train_epochs=2, eval_strategy="epoch")
    attach(trainer)
    trainer.train()
"""
CLOSING = r"Finished 6 iter, 2 epoch .* eval_loss="


def test_redirected(tmp_path):
    check_redirected(tmp_path, SCRIPT, CLOSING)


def test_on_a_pty(pty):
    check_on_a_pty(pty, SCRIPT, CLOSING)

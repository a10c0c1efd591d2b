import io
import json
import pickle
import re
from itertools import pairwise

import pytest
from following import (
    check_on_a_pty,
    check_redirected,
    check_signature,
    closings,
)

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


def scoring(trainer, *scores):
    remaining = iter(scores)
    trainer.compute_metrics = lambda predictions: {"score": next(remaining)}
    return trainer


def test_the_reason_for_early_stopping(trainer, out):
    strategies = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 9}
    best = {"metric_for_best_model": "score", "load_best_model_at_end": True}
    stopping = trainer(2, transformers.EarlyStoppingCallback(2), **strategies, **best)
    scoring(stopping, 3.0, 2.0, 1.0).train()
    reason = "eval_score did not improve in 2 evaluations"
    assert closings(out) == [f"Stopped ({reason}) at 6 iter, 3 epoch"]


@pytest.mark.parametrize(
    ("data", "often", "when"),
    [
        (2, {"eval_strategy": "epoch"}, "epoch 2"),
        (6, {"eval_strategy": "steps", "eval_steps": 2, "num_train_epochs": 1}, "iteration 4"),
        (Stream(), {"eval_strategy": "steps", "eval_steps": 2, "max_steps": 6}, "iteration 4"),
    ],
)
def test_the_best_value(tmp_path, out, data, often, when):
    trainer = scoring(make_trainer(tmp_path, data, **often), 2.0, 1.0, 3.0)
    attach(trainer, out=out, minimize="eval_score")
    trainer.train()
    assert f"best eval_score 1 ({when})" in out.getvalue().splitlines()[-1]


@pytest.mark.parametrize("steps", [5, 6])
def test_the_last_evaluation_has_one_line_and_may_be_best(tmp_path, out, steps):
    trainer = make_trainer(tmp_path, 2, eval_strategy="epoch", max_steps=steps)
    attach(trainer := scoring(trainer, 3.0, 2.0, 1.0), out=out, minimize="eval_score")
    trainer.train()
    *lines, closing = out.getvalue().splitlines()
    assert "best eval_score 1 (epoch 3)" in closing
    assert sum("eval_score=1" in line and line.endswith("| best") for line in lines) == 1


def test_each_figure_is_shown_once(trainer, recorder, out):
    often = {"eval_strategy": "steps", "eval_steps": 2, "logging_steps": 2}
    trainer(5, num_train_epochs=1, include_num_input_tokens_seen=True, **often).train()
    *lines, closing = out.getvalue().splitlines()
    names = {"loss", "grad_norm", "learning_rate", "eval_loss"}
    assert set(recorder.snapshots[-1].metrics) == names
    assert set(re.findall(r"(\w+)=", closing)) == {*names, "train_loss"} and "tokens 15" in closing
    for figure in ("tokens_seen=6", "eval_samples_per_second=", "train_samples_per_second="):
        assert any(figure in line for line in lines)


def test_only_the_trainers_own_tqdm_bars_are_hidden(trainer, capsys):
    logging, described = transformers.utils.logging, []

    def hook(factory, args, kwargs):
        described.append(kwargs.get("desc"))
        return factory(*args, **kwargs)

    set_hook = getattr(logging, "set_tqdm_hook", lambda new: hook)  # It is new in version 5.
    before = set_hook(hook)
    try:
        mine = AtStep(1, lambda control: list(logging.tqdm([1], desc="mine")))
        trainer(2, mine, num_train_epochs=1, save_steps=1).train()
    finally:
        assert set_hook(before) is hook
    assert set(re.findall(r"([\w ]+): +\d+%", capsys.readouterr().err)) == {"mine"}
    assert "mine" in described or not hasattr(logging, "set_tqdm_hook")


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


def test_a_run_that_logs_by_steps_has_no_row_without_a_value(tmp_path, terminal, clock):
    class Slow(transformers.TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            clock.now += 5

    screen = terminal()
    trainer = make_trainer(tmp_path, 2, Slow(), num_train_epochs=5, logging_steps=5)
    attach(trainer, clock=clock)
    trainer.train()
    rows = [line for line in screen.lines if re.match(r" *(epoch )?\d", line)]
    assert [row.split()[0] for row in rows[:2]] == ["5", "10"]
    assert all(re.search(r"\d\.\d{4}", row) for row in rows)


def test_on_a_pty(pty):
    check_on_a_pty(pty, SCRIPT, r"Finished 2 epochs \(6 iter\).* eval_loss ")


def test_the_signature():
    check_signature(attach)


@pytest.mark.parametrize("data", [Stream(), 5], ids=["stream", "epochs"])
def test_training_evaluation_and_epochs_form_one_table(tmp_path, terminal, data):
    often = {"eval_strategy": "steps", "eval_steps": 2, "logging_steps": 2, "max_steps": 12}
    screen = terminal()
    trainer = make_trainer(tmp_path, data, include_num_input_tokens_seen=True, **often)
    attach(trainer, out=screen.out)
    trainer.train()
    table, _, closing = screen.text.partition("Finished")
    headers = [set(line.split()) for line in table.splitlines() if "elapsed" in line]
    assert all(later - earlier for earlier, later in pairwise(headers)) and len(headers) <= 3
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    assert sum(map(table.count, {f"{loss:.4f}" for loss in losses})) >= len(losses)
    assert not re.search(r"epoch \d.* 0\.\d{4}", table) and closing.count("tokens") == 1


@pytest.mark.parametrize("first_mode", ["live", "plain"])
def test_an_epochs_line_has_the_tokens_at_its_end(tmp_path, out, first_mode):
    often = {"logging_steps": 5, "save_steps": 5, "include_num_input_tokens_seen": True}
    attach(first := make_trainer(tmp_path, 4, **often), out=io.StringIO(), mode=first_mode)
    first.train()
    attach(second := make_trainer(tmp_path, 4, **often), out=out)
    second.train(resume_from_checkpoint=str(tmp_path / "checkpoint-5"))
    lines = [line for line in out.getvalue().splitlines() if " took " in line]
    assert [re.findall(r"tokens\w*=(\d+)", line) for line in lines] == [["24"], ["36"]]


def test_a_stream_that_ends_before_its_stated_length(trainer, recorder, out):
    class Overstated(Stream):
        def __len__(self):
            return 5

    trainer(Overstated(), num_train_epochs=3, eval_strategy="epoch").train()
    assert recorder.positions[4:] == [(step, step / 4) for step in range(5, 13)]
    assert re.findall(r"epoch (\d) took", out.getvalue()) == ["1", "2", "3"]
    assert closings(out) == ["Finished 12 iter, 3 epoch"]


def last_event(out):
    return json.loads(out.getvalue().splitlines()[-1])


EACH_EPOCH = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 3}


@pytest.mark.parametrize(
    ("arguments", "options", "best"),
    [
        ({"metric_for_best_model": "score"}, {}, ("eval_score", 3, 2)),
        ({"metric_for_best_model": "score", "greater_is_better": False}, {}, ("eval_score", 1, 1)),
        ({}, {"maximize": "score"}, ("eval_score", 3, 2)),
        ({"metric_for_best_model": "loss"}, {"maximize": "eval_score"}, ("eval_score", 3, 2)),
    ],
)
@pytest.mark.parametrize("resumes", [False, True])
def test_the_trainers_best_metric(tmp_path, out, arguments, options, best, resumes):
    for scores, checkpoint in [((1, 3, 2), None), ((2,), str(tmp_path / "checkpoint-4"))][
        : 1 + resumes
    ]:
        trainer = scoring(make_trainer(tmp_path, 2, **EACH_EPOCH, **arguments), *scores)
        attach(trainer, mode="json", out=out, **options)
        trainer.train(resume_from_checkpoint=checkpoint)
    assert tuple(last_event(out)["best"].values())[:3] == best


def test_the_ending_has_the_evaluation_of_the_model_that_was_loaded(tmp_path, out):
    best = {"metric_for_best_model": "score", "load_best_model_at_end": True}
    trainer = scoring(make_trainer(tmp_path, 2, **EACH_EPOCH, **best), 1.0, 3.0, 2.0, 0.0)
    attach(trainer, mode="json", out=out)
    trainer.train()
    metrics = last_event(out)["metrics"]
    assert (metrics["eval_score"], metrics["eval_loss"]) == (3, trainer.evaluate()["eval_loss"])


def test_an_epoch_that_max_steps_cuts_is_judged(tmp_path, out):
    trainer = scoring(make_trainer(tmp_path, 4, max_steps=6, eval_strategy="epoch"), 1.0, 2.0)
    attach(trainer, mode="json", out=out, maximize="score")
    trainer.train()
    assert last_event(out)["best"] == {"name": "eval_score", "value": 2, "epoch": 2, "iteration": 6}


def test_the_batches_that_a_resume_passes_over_take_no_time(tmp_path, out, clock):
    class Slow(torch.utils.data.IterableDataset):
        def __iter__(self):
            for _ in range(20):
                clock.now += 1
                skipping.extend(bar.snapshot().skipping for bar in bars[-1:])
                yield EXAMPLE

    bars = []
    for checkpoint in (None, str(tmp_path / "checkpoint-8")):
        skipping, trainer = [], make_trainer(tmp_path, Slow(), max_steps=12, save_steps=8)
        hook = LambdaCallback(on_train_start=bars.append)
        attach(trainer, mode="json", out=out, clock=clock, callbacks=[hook])
        trainer.train(resume_from_checkpoint=checkpoint)
    assert all(skipping[:8]) and not skipping[-1] and last_event(out)["elapsed"] <= 13

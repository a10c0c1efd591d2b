import pickle

import pytest
from following import check_on_a_pty, check_redirected, check_signature, closings

ppe = pytest.importorskip("pytorch_pfn_extras")

import torch

from progressbar_kit.integrations.pytorch_pfn_extras import ProgressBar


def make_manager(folder, bar, evaluate=lambda batch: ppe.reporting.report({"val": 1.0}), **options):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    manager = ppe.training.ExtensionsManager(
        model, optimizer, 2, iters_per_epoch=4, out_dir=str(folder), **options
    )
    validation = torch.utils.data.DataLoader(torch.ones(2, 2))
    manager.extend(
        ppe.training.extensions.Evaluator(validation, model, eval_func=evaluate, progress_bar=True)
    )
    manager.extend(bar)
    return manager


def train(manager, until=None):
    while not manager.stop_trigger and manager.iteration != until:
        with manager.run_iteration(step_optimizers=["main"]):
            loss = manager.models["main"](torch.ones(2)).sum()
            loss.backward()
            ppe.reporting.report({"loss": loss, "images": torch.ones(3)})


@pytest.fixture
def bar(recorder, out):
    return ProgressBar(**recorder.options(out))


def test_epochs_and_metrics(tmp_path, bar, recorder, out):
    train(make_manager(tmp_path, bar))
    assert recorder.positions == [(step, step / 4) for step in range(1, 9)]
    assert closings(out) == ["Finished 8 iter, 2 epoch"]
    assert set(recorder.snapshots[-1].metrics) == {"loss", "val"}


def test_a_step_limit_and_positional_arguments(tmp_path, out):
    train(make_manager(tmp_path, ProgressBar(None, 3, 10, out), stop_trigger=(6, "iteration")))
    assert closings(out) == ["Finished 6 iter, 1 epoch"] and out.getvalue().count("%") == 2


def test_a_break_and_a_mid_epoch_resume(tmp_path, bar, recorder, out):
    train(first := make_manager(tmp_path, ProgressBar(out=out)), until=5)
    first.finalize()
    second = make_manager(tmp_path, bar)
    second.load_state_dict(first.state_dict())
    train(second)
    assert recorder.positions == [(6, 1.5), (7, 1.75), (8, 2)]
    assert closings(out) == ["Stopped at 5 iter, 1 epoch", "Finished 8 iter, 2 epoch"]


def test_elapsed_time_goes_on_from_a_snapshot(tmp_path, recorder, out, clock):
    train(first := make_manager(tmp_path, ProgressBar(mode="off", clock=clock)), until=5)
    clock.now += 60
    second = make_manager(tmp_path, ProgressBar(clock=clock, **recorder.options(out)))
    second.load_state_dict(first.state_dict())
    train(second)
    assert (recorder.snapshots[0].elapsed, recorder.positions[0]) == (60, (6, 1.5))
    first.finalize()


def test_early_stopping(tmp_path, bar, out):
    triggers = ppe.training.triggers
    stop = triggers.EarlyStoppingTrigger(monitor="val", patience=1, max_trigger=(9, "epoch"))
    train(make_manager(tmp_path, bar, stop_trigger=stop))
    assert closings(out) == ["Stopped at 8 iter, 2 epoch"]


def test_an_exception_and_a_second_run(tmp_path, bar, out):
    with pytest.raises(ZeroDivisionError):
        train(make_manager(tmp_path, bar, lambda batch: 1 / 0))
    train(make_manager(tmp_path, bar))
    ends = ["Failed (ZeroDivisionError) at 3 iter, 0 epoch", "Finished 8 iter, 2 epoch"]
    assert closings(out) == ["validate: Failed (ZeroDivisionError) at 0 iter", *ends]


def test_the_engines_trainer_and_pickling(tmp_path, capsys):
    class Model(torch.nn.Linear):
        def forward(self, x):
            side = bar._follower.side
            nested.append(side and side.snapshot().fraction)
            return {"loss": super().forward(x).sum()}

    model, nested, bar = Model(2, 1), [], pickle.loads(pickle.dumps(ProgressBar()))
    ppe.to(model, "cpu")
    ppe.engine.create_trainer(
        model,
        torch.optim.SGD(model.parameters(), lr=0),
        1,
        evaluator=ppe.engine.create_evaluator(model, progress_bar=True),
        extensions=[bar],
        out_dir=str(tmp_path),
    ).run(*[[{"x": torch.ones(2)}] * 2] * 2)
    assert nested == [None, None, 0, 0.5]
    assert capsys.readouterr().out.splitlines()[-1].startswith("Finished 2 iter, 1 epoch")


SCRIPT = """
    from test_pytorch_pfn_extras import *
    calls = []
    train(make_manager("out", ProgressBar(None, 1), lambda batch: calls.append(calls and hold())))
"""
CLOSING = r"Finished 8 iter, 2 epoch .* loss="


def test_redirected(tmp_path):
    check_redirected(tmp_path, SCRIPT, CLOSING)


def test_on_a_pty(pty):
    check_on_a_pty(pty, SCRIPT, CLOSING)


def test_the_signature():
    check_signature(ProgressBar, without=["update_interval"])

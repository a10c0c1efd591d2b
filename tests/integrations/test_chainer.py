import pickle

import numpy as np
import pytest
from following import check_on_a_pty, check_redirected, check_signature, closings

chainer = pytest.importorskip("chainer")

from chainer import training

from progressbar_kit.integrations.chainer import ProgressBar


def iterator(examples, **options):
    data = [(np.ones(2, "float32"), np.int32(0))] * examples
    return chainer.iterators.SerialIterator(data, 2, **options)


def make_trainer(folder, stop, bar, **evaluator_options):
    """Its epochs are 2.5 iterations long."""
    model = chainer.links.Classifier(chainer.links.Linear(2, 2))
    updater = training.StandardUpdater(iterator(5), chainer.optimizers.SGD(0).setup(model))
    trainer = training.Trainer(updater, stop, str(folder))
    validation = iterator(4, repeat=False)
    trainer.extend(training.extensions.Evaluator(validation, model, **evaluator_options))
    trainer.extend(bar)
    return trainer


@pytest.fixture
def bar(recorder, out):
    return ProgressBar(**recorder.options(out))


def test_the_length_comes_from_the_stop_trigger(tmp_path, bar, recorder, out):
    trainer = make_trainer(tmp_path, (2, "epoch"), bar)
    trainer.run()
    assert recorder.positions == [(step, pytest.approx(step / 2.5)) for step in range(1, 6)]
    assert closings(out) == ["Finished 5 iter, 2 epoch"]
    assert " main/loss=" in out.getvalue() and " validation/main/loss=" in out.getvalue()
    assert trainer.get_extension("validation").eval_func is None


def test_positional_arguments(tmp_path, out):
    make_trainer(tmp_path, (7, "iteration"), ProgressBar((12, "iteration"), 3, 10, out)).run()
    shown = [line.split(" | ")[0][-6:] for line in out.getvalue().splitlines() if "%" in line]
    assert shown == ["25.00%", "50.00%"]


def test_a_stop_trigger_with_no_length(tmp_path, bar, out):
    make_trainer(tmp_path, lambda trainer: trainer.updater.iteration == 3, bar).run()
    assert closings(out) == ["Finished 3 iter, 1 epoch"]


def test_a_mid_epoch_resume(tmp_path, bar, recorder):
    first = make_trainer(tmp_path, (3, "iteration"), ProgressBar(mode="off"))
    first.run()
    chainer.serializers.save_npz(tmp_path / "saved.npz", first)
    second = make_trainer(tmp_path, (5, "iteration"), bar)
    chainer.serializers.load_npz(str(tmp_path / "saved.npz"), second)
    second.run()
    assert recorder.positions == [(4, pytest.approx(1.6)), (5, 2)]


@pytest.mark.parametrize("released", [False, True])
def test_elapsed_time_goes_on_from_a_snapshot(tmp_path, recorder, out, clock, released):
    first = make_trainer(tmp_path, (3, "iteration"), ProgressBar(mode="off", clock=clock))
    first.extend(lambda trainer: setattr(clock, "now", clock() + 10), name="tick")
    first.run()
    chainer.serializers.save_npz(path := tmp_path / "saved.npz", first)
    if released:  # whose snapshots have no state of the bar's
        saved = dict(np.load(path, allow_pickle=True))
        del saved["extensions/ProgressBar/progress"]
        np.savez(path, **saved)
    second = make_trainer(
        tmp_path, (5, "iteration"), ProgressBar(clock=clock, **recorder.options(out))
    )
    chainer.serializers.load_npz(str(path), second)
    second.run()
    assert recorder.snapshots[0].elapsed == (0 if released else 30)


def test_early_stopping(tmp_path, bar, out):
    stop = training.triggers.EarlyStoppingTrigger(patience=1, max_trigger=(9, "epoch"))
    make_trainer(tmp_path, stop, bar).run()
    assert closings(out) == ["Stopped at 5 iter, 2 epoch"]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_and_a_second_run(tmp_path, bar, out, error):
    def fail(*batch):
        raise error

    with pytest.raises(error):
        make_trainer(tmp_path, (2, "epoch"), bar, eval_func=fail).run()
    make_trainer(tmp_path, (1, "epoch"), bar).run()
    ends = [f"Failed ({error.__name__}) at 2 iter, 0 epoch", "Finished 3 iter, 1 epoch"]
    assert closings(out) == [f"validate: Failed ({error.__name__}) at 0 iter", *ends]


def test_pickling(tmp_path, capsys):
    make_trainer(tmp_path, (1, "epoch"), pickle.loads(pickle.dumps(ProgressBar()))).run()
    assert "Finished 3" in capsys.readouterr().out


SCRIPT = """
    from test_chainer import *
    calls = []
    def evaluate(*batch):
        calls.append(calls and hold())
    bar = ProgressBar(update_interval=1)
    make_trainer("out", (2, "epoch"), bar, eval_func=evaluate, progress_bar=True).run()
"""
CLOSING = r"Finished 5 iter, 2 epoch .* main/loss="


def test_redirected(tmp_path):
    check_redirected(tmp_path, SCRIPT, CLOSING)


def test_on_a_pty(pty):
    check_on_a_pty(pty, SCRIPT, CLOSING)


def test_the_signature():
    check_signature(ProgressBar, without=["update_interval"])

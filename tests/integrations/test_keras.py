"""These tests run on the back end that KERAS_BACKEND names: torch, jax or tensorflow."""

import json
import pickle
import re
from contextlib import suppress

import numpy as np
import pytest
from following import check_signature, closings
from harness import is_plain

keras = pytest.importorskip("keras")

from progressbar_kit.callbacks import LambdaCallback
from progressbar_kit.integrations.keras import ProgressBar

pytestmark = pytest.mark.filterwarnings("ignore")


def make_model(optimizer=None, **options):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile(optimizer or keras.optimizers.SGD(0.0), "mse", **options)
    return model


def data(batches):
    return np.ones((32 * batches, 2)), np.ones((32 * batches, 1))


@pytest.fixture(autouse=True)
def batches_in_order(request, monkeypatch):
    """Keras's threads report batches in any order, so a test that sees each step turns them off."""
    if {"recorder", "terminal"} & set(request.fixturenames):
        monkeypatch.setattr("keras.src.backend.IS_THREAD_SAFE", False, raising=False)


@pytest.fixture
def bar(recorder, out):
    return ProgressBar(**recorder.options(out))


def test_epochs_and_validation(bar, recorder, out, capsys):
    make_model().fit(*data(2), epochs=2, validation_data=data(3), callbacks=[bar])
    assert recorder.positions == [(1, 0.5), (2, 1), (3, 1.5), (4, 2)]
    assert closings(out) == ["Finished 4 iter, 2 epoch"] and " val_loss=" in out.getvalue()
    assert capsys.readouterr().out == ""


def test_accumulation_leaves_keras_counting_batches(bar, out):
    make_model(keras.optimizers.SGD(gradient_accumulation_steps=2)).fit(*data(4), callbacks=[bar])
    assert closings(out) == ["Finished 4 iter, 1 epoch"]


def test_a_step_limit(bar, out):
    make_model().fit(*data(9), epochs=2, steps_per_epoch=3, callbacks=[bar])
    assert closings(out) == ["Finished 6 iter, 2 epoch"]


def stream(batches, stated=None):
    import torch

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter([data(1)] * batches)

    if stated:
        Stream.__len__ = lambda self: stated
    return torch.utils.data.DataLoader(Stream(), None)


def test_a_stream(bar, recorder, out):
    make_model().fit(stream(4), epochs=2, callbacks=[bar])
    assert recorder.positions[1::4] == [(2, None), (6, 1.5)]
    assert closings(out) == ["Finished 8 iter, 2 epoch"]


def fit_short_epochs(out, recorder, *arguments, **options):
    """Fit for three epochs, and check that each has its line and counts toward the best value."""
    score = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update(score=[2.0, 3.0, 1.0][epoch])
    )
    bar = ProgressBar(maximize="score", **recorder.options(out))
    make_model().fit(*arguments, epochs=3, callbacks=[bar, score], **options)
    assert len(re.findall(r"^\[.* epoch \d.* score=", out.getvalue(), re.M)) == 3
    assert "best score 3 (epoch 2)" in out.getvalue().splitlines()[-1]


def test_steps_per_epoch_that_is_too_large(out, recorder):
    fit_short_epochs(out, recorder, *data(2), 32, steps_per_epoch=5)
    assert recorder.positions[-4:] == [(3, 1.5), (4, 2), (5, 2.5), (6, 3)]
    assert closings(out) == ["Finished 6 iter, 3 epoch"]


def test_a_stream_that_ends_before_its_stated_length(out, recorder):
    fit_short_epochs(out, recorder, stream(2, stated=5))
    assert recorder.positions[-4:] == [(3, 1.5), (4, 2), (5, 2.5), (6, 3)]
    assert closings(out) == ["Finished 6 iter, 3 epoch"]


def test_epochs_that_share_one_pass_over_the_data(out, recorder):
    fit_short_epochs(out, recorder, *data(4), 32, steps_per_epoch=3)  # 3, 1 and 3 batches.
    assert closings(out) == ["Finished 7 iter, 3 epoch"]


def test_the_eta_counts_the_last_validation(out, recorder, clock):
    class Slow(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            clock.now += 10

        on_test_batch_end = on_train_batch_end

    callbacks = [ProgressBar(clock=clock, **recorder.options(out)), Slow()]
    make_model().fit(*data(10), epochs=3, validation_data=data(10), callbacks=callbacks)
    last_epoch = [s for s in recorder.snapshots if not s.label and s.iteration > 20]
    assert [s.elapsed + s.eta for s in last_epoch[:10]] == pytest.approx([600] * 10, abs=15)


def test_steps_per_execution(bar, recorder):
    make_model(steps_per_execution=3).fit(*data(4), epochs=2, callbacks=[bar])
    assert recorder.positions == [(3, 0.75), (4, 1), (7, 1.75), (8, 2)]


def test_resuming(bar, recorder):
    make_model().fit(*data(2), epochs=3, initial_epoch=2, callbacks=[bar])
    assert recorder.positions == [(5, 2.5), (6, 3)]


def test_early_stopping(bar, out):
    stopper = keras.callbacks.EarlyStopping("loss", patience=1)
    make_model().fit(*data(3), epochs=9, callbacks=[bar, stopper])
    assert closings(out) == ["Stopped (loss did not improve in 1 epoch) at 6 iter, 2 epoch"]


def test_a_stop_for_a_loss_that_is_not_finite(bar, out):
    x, y = data(3)
    make_model().fit(x * np.nan, y, epochs=9, callbacks=[bar, keras.callbacks.TerminateOnNaN()])
    assert closings(out) == ["Stopped (loss is not finite) at 1 iter, 0 epoch"]
    assert "loss is nan at iteration 1\n" in out.getvalue()


def test_a_vector_shows_as_in_keras_own_bar(bar, out, capsys):
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2)])
    model.set_weights([np.zeros((2, 2)), np.array([1.0, 0.0])])
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=[keras.metrics.F1Score()])
    x, y = np.ones((64, 2)), np.tile([1.0, 0.0], (64, 1))
    model.fit(x, y)
    assert "f1_score: 0.5000" in capsys.readouterr().out
    model.fit(x, y, validation_data=(x, y), callbacks=[bar])
    model.evaluate(x, y, callbacks=[bar])
    shown = re.findall(r"f1_score=(\S+)", out.getvalue())
    assert len(shown) == 5 and set(shown) == {"0.5"} and capsys.readouterr().err == ""


def test_the_best_value(out, capsys):
    score = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update(score=[2.0, 3.0, 1.0][epoch])
    )
    model, bar = make_model(), ProgressBar(out=out, maximize="score")
    model.fit(*data(2), epochs=3, validation_data=data(1), callbacks=[bar, score])
    assert "best score 3 (epoch 2)" in out.getvalue().splitlines()[-1]
    model.evaluate(*data(1), callbacks=[bar])
    assert capsys.readouterr().err == ""


def test_an_exception_and_a_second_fit(bar, out):
    model, failing = make_model(), keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: 1 / 0)
    with suppress(ZeroDivisionError):  # not pytest.raises, which keeps the traceback alive
        model.fit(*data(3), epochs=2, callbacks=[bar, failing])
    (failed,) = closings(out)
    assert failed.startswith("Failed") and failed.endswith("at 3 iter, 1 epoch")
    model.fit(*data(2), callbacks=[bar])
    assert closings(out)[1:] == ["Finished 2 iter, 1 epoch"]


def test_evaluation_and_prediction_alone(bar, out):
    make_model().evaluate(*data(3), callbacks=[bar])
    make_model().predict(data(2)[0], callbacks=[bar])
    assert closings(out) == ["evaluate: Finished 3 iter", "predict: Finished 2 iter"]
    assert out.getvalue().count("loss=") == 1


def test_keras_may_still_dispatch_without_waiting_for_the_device(monkeypatch, bar, out):
    monkeypatch.setattr("keras.src.backend.IS_THREAD_SAFE", True, raising=False)
    assert keras.callbacks.CallbackList([bar])._async_train
    make_model().fit(*data(30), epochs=2, validation_data=data(9), callbacks=[bar])
    assert closings(out) == ["Finished 60 iter, 2 epoch"]


def test_a_batch_that_is_reported_late_does_not_move_the_count_back(bar, recorder):
    class OutOfOrder(keras.callbacks.CallbackList):
        def on_train_batch_end(self, batch, logs=None):
            super().on_train_batch_end([1, 0, 2][batch], logs)

    model = make_model()
    callbacks = OutOfOrder([bar], add_history=True, model=model, steps=3, epochs=1)
    model.fit(*data(3), callbacks=callbacks)
    assert [iteration for iteration, _ in recorder.positions] == [2, 3]


def learn(*callbacks):
    """Return the history, the evaluation and the predictions of a model that really learns."""
    keras.utils.set_random_seed(0)
    model, x = make_model(keras.optimizers.SGD(0.1)), np.random.rand(160, 2)
    y, options = x.sum(axis=1, keepdims=True), {"callbacks": list(callbacks), "verbose": 0}
    history = model.fit(x, y, 4, epochs=2, validation_data=(x, y), shuffle=False, **options).history
    return history, model.evaluate(x, y, **options), model.predict(x, **options).tolist()


def test_the_results_are_the_same_as_without_a_bar(out):
    class Peeking(ProgressBar):
        def on_train_batch_end(self, batch, logs=None):
            self.model.get_weights()
            super().on_train_batch_end(batch, logs)

    expected = learn()
    assert learn(ProgressBar(out=out)) == expected  # Keras may call this one from its threads.
    assert learn(ProgressBar(out=out, callbacks=[LambdaCallback()])) == expected
    assert learn(Peeking(out=out)) == expected
    ends = ["Finished 80 iter, 2 epoch", "evaluate: Finished 5 iter", "predict: Finished 5 iter"]
    assert closings(out) == ends * 3


def test_a_stop_from_the_bars_own_callback(out):
    stopper = LambdaCallback(on_batch_end=lambda bar, *at: at == (1, 1) and bar.stop("enough"))
    model = make_model()
    model.fit(*data(3), epochs=9, callbacks=[ProgressBar(out=out, callbacks=[stopper])])
    assert closings(out) == ["Stopped (enough) at 5 iter, 1 epoch"]
    assert int(model.optimizer.iterations.numpy()) == 5


def test_values_that_later_callbacks_add(bar, out):
    make_model().fit(*data(2), callbacks=[bar, keras.callbacks.ReduceLROnPlateau("loss")])
    assert out.getvalue().count("learning_rate=") == 2  # on the epoch's line and the last


def test_elapsed_time_goes_on_in_a_fit_that_continues(recorder, out, clock):
    tick = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: setattr(clock, "now", clock() + 5)
    )
    callbacks, model = [ProgressBar(clock=clock, **recorder.options(out)), tick], make_model()
    model.fit(*data(2), callbacks=callbacks)
    model.fit(*data(2), epochs=2, initial_epoch=1, callbacks=callbacks)
    assert recorder.snapshots[-1].elapsed == 5


def test_pickling(capsys):
    make_model().fit(*data(2), callbacks=[pickle.loads(pickle.dumps(ProgressBar(label="copy")))])
    assert "copy: Finished 2" in capsys.readouterr().out


def test_redirected(capfd):
    make_model().fit(*data(3), epochs=2, validation_data=data(2), callbacks=[ProgressBar()])
    *progress, last = (log := capfd.readouterr().out).splitlines()
    assert re.match(r"Finished 6 iter, 2 epoch .* loss=.* val_loss=", last)
    assert is_plain(log) and all(line.startswith("[") for line in progress)


def test_on_a_terminal(terminal, tick):
    class Looking(keras.callbacks.Callback):
        def on_test_batch_end(self, batch, logs=None):
            tick(1)
            during_validation.append(screen.text)

    screen, during_validation = terminal(columns=120), []
    callbacks = [ProgressBar(), Looking()]
    make_model().fit(*data(3), epochs=2, validation_data=data(2), callbacks=callbacks)
    for label in ("total", "validate"):
        assert len(re.findall(rf"^ *{label} .*\d%", during_validation[1], re.M)) == 1
    assert re.search(r"(?s)Finished 2 epochs \(6 iter\).* loss .* val_loss ", screen.text)
    assert "validate" not in screen.text and b"/step" not in screen.raw


def test_the_signature():
    check_signature(ProgressBar)


def test_only_the_training_bar_is_recorded(tmp_path, out):
    bar = ProgressBar(out=out, mode="off", record=(path := tmp_path / "run.jsonl"))
    make_model().evaluate(*data(3), callbacks=[bar])
    assert path.read_text() == ""  # Like any bar, it has only checked that it can write there.
    make_model().fit(*data(2), validation_data=data(3), callbacks=[bar])
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [r["iteration"] for r in records if r["event"] == "end"] == [2]
    assert "val_loss" in records[-1]["metrics"]

"""After a resume, `epochs()` does just what the unbroken job had left to do."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import DATA, Clock

from progressbar_kit import ProgressBar

LOADERS = {"sized": range, "unsized": lambda size: (index for index in range(size))}
KEYS = ("event", "iteration", "epoch", "elapsed", "metrics", "best", "outcome")


class Job:
    """Trains with a scheduler and validation, and saves after each batch and each epoch."""

    def __init__(self, options, loaders, scores, state=None, **how):
        clock, out = Clock(), io.StringIO()
        self.work, self.saves = [], []
        self.bar = bar = ProgressBar(mode="json", out=out, clock=clock, minimize="val", **options)
        if state:
            bar.load_state_dict(json.loads(state))
        with bar:
            for epoch in bar.epochs(**how):
                for number, loader in enumerate(loaders):
                    for index in bar.track(loader(), skip_done=True):
                        clock.now += 1
                        bar.average(loss=epoch + index)
                        self.did("batch", epoch, number, index)
                clock.now += 10
                bar.report(val=scores[epoch])
                self.did("validation", epoch)
        events = map(json.loads, out.getvalue().splitlines())
        self.lines = [
            [e.get(key) for key in KEYS] for e in events if e["event"] in ("epoch", "end")
        ]

    def did(self, *work):
        self.work.append(work)
        self.saves.append(json.dumps(self.bar.state_dict(), sort_keys=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("unit", ["epoch", "iteration"])
@settings(max_examples=12)
@given(
    size=st.integers(1, 4),
    amount=st.integers(1, 9),
    tells_size=st.booleans(),
    scores=st.lists(st.integers(0, 5), min_size=9, max_size=9),
)
def test_every_checkpoint_leaves_the_same_work_and_best(
    kind, unit, size, amount, tells_size, scores
):
    total = (amount / 2 if amount < 7 else amount - 6) if unit == "epoch" else amount
    options = {"total": (total, unit), "epoch_length": size if tells_size else None}
    job = options, [lambda: LOADERS[kind](size)], scores
    whole = Job(*job)
    for done, state in enumerate(whole.saves, 1):
        resumed = Job(*job, state)
        assert resumed.work == whole.work[done:]
        assert resumed.bar.snapshot().best == whole.bar.snapshot().best
        assert resumed.lines == whole.lines[-len(resumed.lines) :]


@pytest.mark.parametrize("kind", LOADERS)
def test_an_epoch_of_two_loaders(kind):
    job = {"total": (3, "epoch")}, [lambda: range(2), lambda: LOADERS[kind](3)], [2, 1, 3]
    whole = Job(*job)
    for done, state in enumerate(whole.saves, 1):
        assert Job(*job, state).work == whole.work[done:]


THREE_EPOCHS = {"total": (3, "epoch")}, [lambda: range(2)], [2, 1, 3]


@pytest.mark.parametrize("last_batch", [1, 7])
def test_the_rest_of_the_body_can_be_skipped(capsys, last_batch):
    whole = Job(*THREE_EPOCHS)
    resumed = Job(*THREE_EPOCHS, whole.saves[last_batch], finish_epoch=False)
    assert resumed.work == whole.work[last_batch + 2 :] and capsys.readouterr().err == ""


def test_also_after_the_last_step_of_a_run_in_steps():
    job = {"total": 3}, *THREE_EPOCHS[1:]
    assert Job(*job, Job(*job).saves[-2], finish_epoch=False).work == []


def test_a_job_that_is_stopped_again_at_once_still_has_the_body_to_run(make_bar):
    whole, bar = Job(*THREE_EPOCHS), make_bar((3, "epoch"))
    bar.load_state_dict(json.loads(whole.saves[1]))
    states = [bar.state_dict()]
    for _ in bar.epochs():
        states.append(bar.state_dict())
        break
    for state in map(json.dumps, states):
        assert Job(*THREE_EPOCHS, state).work == whole.work[2:]


def test_the_stored_state_of_version_4():
    state = (DATA / "state_v4_last_batch.json").read_text()
    assert Job(*THREE_EPOCHS, state).work == Job(*THREE_EPOCHS).work[5:]


def test_a_wrong_option_raises_at_once(make_bar):
    with pytest.raises(TypeError, match="finish_epoch must be"):
        make_bar().epochs(finish_epoch="yes")

"""A run that is resumed at any point gives the same lines as an unbroken one."""

import io
import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import Clock

from progressbar_kit import ProgressBar
from progressbar_kit.callbacks import LambdaCallback

EPOCHS = 3
KEYS = ("event", "iteration", "epoch", "elapsed", "metrics", "tallies", "best", "outcome", "text")


class Job:
    """One process's share of a run. It saves a state wherever `save` is called."""

    def __init__(self, size, losses, state=None, **options):
        self.size, self.losses, self.clock, self.out = size, losses, Clock(), io.StringIO()
        self.states = []
        self.bar = ProgressBar(
            mode="json", out=self.out, clock=self.clock, minimize="loss", **options
        )
        if state:
            self.bar.load_state_dict(json.loads(state))
        self.done = self.bar.snapshot().iteration

    def step(self, index):
        self.clock.now += 1
        self.bar.average(loss=self.losses[index], weight=1 + index % 2)
        self.bar.report(lr=1 / (1 + index), phase=f"p{index}")
        self.bar.tally(tokens=index)

    def validate(self, epoch):
        self.bar.report(val=epoch)

    def save(self):
        self.states.append(json.dumps(self.bar.state_dict(), allow_nan=False, sort_keys=True))

    def lines(self, after=-1):
        """Return the lasting lines that come after so many steps."""
        events = map(json.loads, self.out.getvalue().splitlines())
        # In a loop of update() calls, a notice comes before its step is counted.
        first = {"progress": math.inf, "end": 0, "notice": after + (self.style is not update_last)}
        return [
            [event.get(key) for key in KEYS]
            for event in events
            if event["iteration"] >= first.get(event["event"], after + 1)
        ]


def update_last(job):
    for index in range(job.done, EPOCHS * job.size):
        job.step(index)
        job.bar.update()
        if (index + 1) % job.size == 0:
            job.validate(index)
        job.save()


def update_first(job):
    for index in range(job.done, EPOCHS * job.size):
        job.clock.now += 1
        job.bar.update()
        job.clock.now -= 1
        job.step(index)
        if (index + 1) % job.size == 0:
            job.validate(index)
        job.save()


def one_long_pass(job):
    for index in job.bar.track(range(EPOCHS * job.size), skip_done=True):
        job.step(index)
        job.save()


def in_epochs(job, loader=range):
    for epoch in job.bar.epochs():
        for index in job.bar.track(loader(job.size), skip_done=True):
            job.step(epoch * job.size + index)
            index == job.size - 1 or job.save()  # After the last, validation is still to come.
        job.validate(epoch)
        job.save()


def in_epochs_of_a_generator(job):
    in_epochs(job, lambda size: (index for index in range(size)))


def in_passes(job):
    for epoch in range(job.bar.snapshot().epoch, EPOCHS):
        for index in job.bar.track(range(job.size), skip_done=True):
            job.step(epoch * job.size + index)
            job.save()


def logging_steps(job):
    for index in job.bar.track(range(EPOCHS * job.size), skip_done=True):
        job.step(index)
        index % 4 == 3 and job.bar.log(val=index)
        job.save()


STYLES = [update_last, update_first, one_long_pass, in_epochs, in_epochs_of_a_generator]
LOSSES = st.lists(st.sampled_from([-2.0, 0.1, 0.7, 3, 5.5, math.nan]), min_size=36, max_size=36)


def run(style, size, losses, state=None, saves_in_a_hook=False):
    options = {"total": (EPOCHS, "epoch")}
    if style in (update_last, update_first, one_long_pass):
        options["epoch_length"] = size
    if style is logging_steps:
        options = {"total": EPOCHS * size}
    if saves_in_a_hook:
        options["callbacks"] = [LambdaCallback(on_epoch_end=lambda *_: job.save())]
    job = Job(size, losses, state, **options)
    job.style = style
    with job.bar:
        style(job)
    return job


@pytest.mark.slow
@pytest.mark.parametrize("style", [*STYLES, in_passes, logging_steps])
@settings(max_examples=8)
@given(st.integers(2, 12), LOSSES)
def test_the_lines_after_a_resume_are_those_of_the_unbroken_run(style, size, losses):
    whole = run(style, size, losses)
    for state in whole.states:
        at = json.loads(state)["iteration"]
        assert run(style, size, losses, state).lines() == whole.lines(after=at)


@pytest.mark.slow
@pytest.mark.parametrize("style", [in_epochs, in_passes, one_long_pass])
def test_a_state_saved_by_on_epoch_end(style):
    losses = [float(index % 5) for index in range(12)]
    whole = run(style, 4, losses, saves_in_a_hook=True)
    for state in whole.states:
        at = json.loads(state)["iteration"]
        assert run(style, 4, losses, state).lines() == whole.lines(after=at)


@pytest.mark.parametrize("where", ["last item", "hook", "after the pass"])
def test_the_epoch_after_a_resume_has_its_own_time(make_bar, clock, out, where):
    def train(bar, states):
        for _ in bar.epochs():
            for index in bar.track(range(5), skip_done=True):
                clock.now += 10
                if index == 4 and where == "last item":
                    states.append(bar.state_dict())
            where == "after the pass" and states.append(bar.state_dict())

    states = []
    hook = LambdaCallback(on_epoch_end=lambda bar, _: states.append(bar.state_dict()))
    train(make_bar((2, "epoch"), mode="off", callbacks=[hook] * (where == "hook")), states)
    (resumed := make_bar((2, "epoch"))).load_state_dict(states[0])
    train(resumed, [])
    epochs = "12" if where == "last item" else "2"  # Then the first one's body was still to end.
    assert re.findall(r"epoch (\d) took (\S+)", out.getvalue()) == [(e, "0:00:50") for e in epochs]


def test_an_epoch_that_is_validated_after_the_resume_gets_its_line(make_bar, out):
    first = make_bar(4, epoch_length=2, mode="off")
    for loss in (1.0, 2.0):
        first.update()
        first.average(loss=loss)
    with make_bar(4, epoch_length=2) as second:
        second.load_state_dict(first.state_dict())
        second.report(val=7)
    assert "epoch 1 took 0s | loss=1.5 val=7\n" in out.getvalue()


def test_reported_values_are_kept(make_bar):
    values = {"b": 0.5, "a": 3, "text": "warm", "flag": True, "none": None, "inf": math.inf}
    (first := make_bar(mode="off")).report(values)
    second = make_bar(mode="off")
    second.load_state_dict(json.loads(json.dumps(first.state_dict(), allow_nan=False)))
    assert repr(second.snapshot().metrics) == repr(values)


@pytest.mark.parametrize("source", [range, lambda size: (index for index in range(size))])
@pytest.mark.parametrize("total", [5, (1, "epoch")])
def test_nothing_is_repeated_after_the_last_item(make_bar, source, total):
    first, second = (make_bar(total, epoch_length=5, mode="off") for _ in "12")
    for _ in first.track(source(5)):
        second.load_state_dict(first.state_dict())
    assert list(second.track(source(5), skip_done=True)) == []
    assert (second.snapshot().iteration, second.snapshot().epoch) == (5, 1)


def test_a_state_without_epochs_gives_consecutive_indexes_and_a_warning(make_bar, capsys):
    (first := make_bar(mode="off")).update(13)
    with make_bar((6, "epoch")) as bar:
        bar.load_state_dict(first.state_dict())
        indexes = [epoch for epoch in bar.epochs() if list(bar.track(range(4), skip_done=True))]
    assert indexes == [0, 1, 2] and bar.snapshot().iteration == 24
    assert "give the bar an epoch_length" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "epochs"), [(7, 1), (8, 2)])
def test_a_pass_is_one_epoch_unless_it_holds_two(make_bar, size, epochs):
    bar = make_bar((9, "epoch"), epoch_length=4)
    list(bar.track(range(size)))
    assert bar.snapshot().epoch_detail == epochs

import datetime
import io
from fractions import Fraction

import numpy as np
import pytest

import progressbar_kit
from progressbar_kit import IntervalTrigger, ProgressBar, Renderer, track

NAN, INF = float("nan"), float("inf")
WRONG = {
    "training_length": [
        -2,
        NAN,
        -INF,
        True,
        np.True_,
        "10",
        (1, "day"),
        (1,),
        (NAN, "epoch"),
        10**5000,
    ],
    "epoch_length": [0, -1, NAN, True, "3"],
    "total": [-2, "10"],
    "leave": [0, "yes"],
    "delay": [-1, None],
    "deadline": ["03:00", -1, NAN, True, datetime.date(2030, 1, 1)],
    "remember": [3, b"x", ""],
    "update_interval": [INF, 0, (0, "epoch"), -1, (1, 2), False],
    "bar_length": [0, 2.5, None],
    "out": ["log.txt", io.BytesIO(), 1],
    "mode": ["quiet", None, ["off"]],
    "label": [3],
    "unit": [None],
    "initial": [-1, NAN, None],
    "callbacks": [[print], print, None],
    "renderer": [print, Renderer],
    "clock": [0.0, datetime.datetime.now, lambda: None, lambda seconds: seconds],
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_arguments_are_named(name):
    for value in WRONG[name]:
        with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
            ProgressBar(**{name: value})


@pytest.mark.parametrize(
    ("name", "call"),
    [
        *(("n", lambda bar, n=n: bar.update(n)) for n in (-1, -0.5, NAN, INF, True, "1", None)),
        ("iterable", lambda bar: bar.track(5)),
        ("iterable", lambda bar: track(None)),
        ("total", lambda bar: track([], total=-2)),
        ("mode", lambda bar: track([], mode="loud")),
        ("name", lambda bar: bar.stage(1)),
        ("count", lambda bar: bar.update_to(-1)),
        ("weight", lambda bar: bar.average(loss=1.0, weight=-1)),
        ("weight", lambda bar: bar.average(loss=1.0, weight=np.float32(NAN))),
        ("b", lambda bar: bar.average(a=1.0, b="0.5")),
        ("a", lambda bar: bar.average(a=None)),
        ("a", lambda bar: bar.average(a=np.ones(2))),
        ("b", lambda bar: bar.tally(a=1, b=-1)),
        ("values", lambda bar: bar.report([("a", 1)])),
        ("values", lambda bar: bar.log({1: 1})),
        ("label", lambda bar: setattr(bar, "label", 1)),
        ("total", lambda bar: setattr(bar, "total", "x")),
        ("reason", lambda bar: bar.stop(1)),
        ("style", lambda bar: Renderer(style="round")),
        ("period", lambda bar: IntervalTrigger(-1, "epoch")),
        ("unit", lambda bar: IntervalTrigger(1, "week")),
    ],
)
def test_a_wrong_call_leaves_the_bar_as_it_was(make_bar, steps, name, call):
    bar = make_bar(10)
    steps(bar, 3)
    before = bar.snapshot()
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        call(bar)
    assert bar.snapshot() == before and not bar.stopped


@pytest.mark.parametrize(("theirs", "ours"), [("desc", "label="), ("file", "out=")])
def test_tqdms_spellings_name_ours(theirs, ours):
    for make in (ProgressBar, lambda **options: track([], **options)):
        with pytest.raises(TypeError, match=f"'{theirs}'; use {ours}"):
            make(**{theirs: None})


def test_one_length_only():
    with pytest.raises(TypeError, match="only one"):
        ProgressBar(1, total=1)


def test_a_wrong_mode_in_the_environment(monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_MODE", "loud")
    with pytest.raises(ValueError, match="PROGRESSBAR_KIT_MODE must be one of"):
        ProgressBar()


@pytest.mark.parametrize(
    ("given", "length"),
    [
        ((np.int64(5), "Steps"), (5, "iteration")),
        ((np.float32(2.5), "EPOCHS"), (2.5, "epoch")),
        ((Fraction(1, 2), "seconds"), (0.5, "second")),
    ],
)
def test_spellings_of_a_length(make_bar, given, length):
    class Outsider:
        def get_training_length(self):
            return given

    assert IntervalTrigger(*given).get_training_length() == length
    for form in (given, IntervalTrigger(*given), Outsider()):
        assert make_bar(form).snapshot().training_length == length


def test_the_public_names():
    names = ["IntervalTrigger", "ProgressBar", "Renderer", "SmoothRenderer", "Snapshot", "track"]
    assert progressbar_kit.__all__ == [*names, "track_file"]


@pytest.mark.parametrize("name", ["stage", "stop", "is_best", "paused"])
def test_a_tracked_iterable_points_to_its_bar(name):
    with pytest.raises(AttributeError, match=rf"no attribute '{name}'; use \.bar\.{name}$"):
        getattr(track([1], mode="off"), name)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ProgressBar().track([1], "label"),
        lambda: ProgressBar().track([1], label="label"),
        lambda: ProgressBar().track([1], total=1),
        *(
            lambda data=data: ProgressBar(data)
            for data in ([1, 2, 3], [1, 2], ["a", "b"], range(3), iter("ab"), np.ones(3), {1: 2})
        ),
    ],
)
def test_what_was_meant_for_track_points_to_it(call):
    with pytest.raises(TypeError, match=r"track\(items"):
        call()


def test_tqdms_names_are_not_listed_unless_they_work():
    class Mine(ProgressBar):
        def refresh(self):
            pass

    for thing in (ProgressBar(), track([1]), Mine()):
        assert [name for name in dir(thing) if not hasattr(thing, name)] == []
    assert {"update", "refresh"} <= set(dir(Mine())) and "set_postfix" not in dir(Mine())

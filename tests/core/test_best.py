"""The best value of a metric, and the means on `log` lines."""

import json
import math
import re

import pytest

from progressbar_kit import ProgressBar
from progressbar_kit.callbacks import LambdaCallback

VALUES = [math.nan, -1.0, -3.0, -math.inf, -3.0, 2.0, math.inf, 2.0]


def train(bar, values=VALUES):
    with bar:
        for epoch in bar.epochs():
            list(bar.track(range(2)))
            bar.report(val=values[epoch])
    return bar.snapshot().best


@pytest.mark.parametrize("mode", ["plain", "off"])
@pytest.mark.parametrize(
    ("option", "best"), [("minimize", ("val", -3, 3, 6)), ("maximize", ("val", 2, 6, 12))]
)
def test_the_first_best_finite_value_wins(make_bar, mode, option, best):
    assert train(make_bar((8, "epoch"), mode=mode, **{option: "val"})) == best


def test_a_log_marks_each_new_best_and_ends_with_the_best(make_bar, out):
    train(make_bar((8, "epoch"), minimize="val"))
    assert re.findall(r"epoch (\d) took .* \| best$", out.getvalue(), re.M) == ["2", "3"]
    assert out.getvalue().endswith("| best val -3 (epoch 3)\n")


def test_json_lines_have_the_best(make_bar, out):
    train(make_bar((3, "epoch"), minimize="val", mode="json"))
    events = [json.loads(line) for line in out.getvalue().splitlines()]
    assert [e["best"] and e["best"]["epoch"] for e in events if e["event"] == "epoch"] == [
        None,
        2,
        3,
    ]
    assert events[-1]["best"] == {"name": "val", "value": -3, "epoch": 3, "iteration": 6}


@pytest.mark.parametrize(("options", "epoch"), [({}, None), ({"epoch_length": 10}, 2)])
def test_log_lines_are_candidates_and_reports_are_not(make_bar, options, epoch):
    bar = make_bar(40, minimize="val", **options)
    for step in bar.track(range(1, 41)):
        step % 5 == 0 and bar.log(val=abs(step - 20))
        options or bar.report(val=-1)
    assert bar.snapshot().best == ("val", 0, epoch, 20)


def test_on_epoch_end_can_tell_that_its_epoch_is_the_best(make_bar):
    seen = []
    hook = LambdaCallback(on_epoch_end=lambda bar, _: seen.append(bar.snapshot().best.epoch))
    train(make_bar((3, "epoch"), maximize="val", callbacks=[hook]), [1, 3, 2])
    assert seen == [1, 2, 2]


@pytest.mark.parametrize(("options", "kept"), [({"minimize": "val"}, 1), ({"maximize": "val"}, 0)])
def test_a_resumed_bar_keeps_the_best_that_it_looks_for(make_bar, options, kept):
    best = train(first := make_bar((4, "epoch"), minimize="val"))
    (second := make_bar((8, "epoch"), **options)).load_state_dict(first.state_dict())
    assert second.snapshot().best == (best if kept else None)


def test_a_metric_that_never_comes_is_told_once(make_bar, capsys):
    assert train(make_bar((3, "epoch"), minimize="val_loss")) is None
    (warning,) = capsys.readouterr().err.splitlines()
    assert "no best 'val_loss'" in warning and warning.endswith("the metrics were: val")


@pytest.mark.parametrize(
    "options", [{"minimize": "a", "maximize": "b"}, {"minimize": True}, {"maximize": ""}]
)
def test_wrong_options(options):
    with pytest.raises(TypeError, match="imize"):
        ProgressBar(**options)


def test_a_log_line_has_the_exact_means_since_the_last(make_bar, out):
    with make_bar() as bar:
        for true_mean in (3, 2, 1):
            for step in bar.track(range(301)):
                bar.average(loss=step)
            assert bar.snapshot().metrics["loss"] == 250  # This is the recent mean.
            for value in (true_mean - 1, true_mean + 1):
                bar.average(val_loss=value)
            bar.log()
        bar.log(other=1)
    assert [line.split(" | ")[1] for line in out.getvalue().splitlines()[:4]] == [
        *(f"loss=150 val_loss={mean}" for mean in (3, 2, 1)),
        "other=1",
    ]
    assert bar.snapshot().metrics == {"loss": 150, "val_loss": 1, "other": 1}


def test_the_end_of_an_epochs_body_can_tell_too(make_bar):
    bar, seen = make_bar((3, "epoch"), maximize="val"), []
    for epoch in bar.epochs():
        list(bar.track(range(2)))
        bar.report(val=[1, 3, 2][epoch])
        seen.append(bar.snapshot().best.epoch)
    assert seen == [1, 2, 2]


@pytest.mark.parametrize("steps_after", [0, 2])
def test_a_log_before_any_step_belongs_to_the_epoch_of_its_body(make_bar, steps_after):
    bar = make_bar((4, "epoch"), minimize="val_loss")
    for epoch in bar.epochs():
        bar.log(val_loss=[3, 2, 1, 2][epoch])
        bar.update(steps_after)
    assert bar.snapshot().best[1:3] == (1, 3)


def test_a_best_from_a_log_line_is_named_by_its_step_also_after_a_resume(make_bar, out):
    with make_bar((2, "epoch"), epoch_length=10, minimize="val") as first:
        for step in first.track(range(1, 21)):
            step % 4 or first.log(val=step)
    with make_bar((2, "epoch"), minimize="val") as second:
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert out.getvalue().count("| best val 4 (iteration 4)\n") == 2
    assert second.snapshot().best == ("val", 4, 1, 4)


def by_update(bar):
    bar.update(3)


def by_break(bar):
    for index in bar.track(range(9)):
        if index == 3:
            break


@pytest.mark.parametrize("epoch_length", [None, 3])
@pytest.mark.parametrize("work", [by_update, by_break, lambda bar: None])
def test_save_if_best_works_however_the_body_counts(make_bar, work, epoch_length):
    counts = work in (by_update, by_break)
    bar, seen = (
        make_bar((3, "epoch"), maximize="val", epoch_length=(counts and epoch_length) or None),
        [],
    )
    for epoch in bar.epochs():
        work(bar)
        bar.report(val=[1, 3, 2][epoch])
        seen.append(bar.snapshot().best.epoch)
    assert seen == [1, 2, 2]


def test_a_running_mean_is_not_yet_the_best(make_bar):
    bar, seen = make_bar((2, "epoch"), minimize="loss", epoch_length=2), []
    for epoch in bar.epochs():
        for loss in (1 - epoch, 9):
            bar.average(loss=loss)
            bar.update()
            seen.append(bar.snapshot().best and bar.snapshot().best.value)
    assert seen == [None, 5, 5, 4.5]

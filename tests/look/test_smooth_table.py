"""The table of epochs and `log` lines, from events alone."""

import re

import pytest
from test_smooth import EIGHT, TRAINING, WIDTHS, counted, epoch, lasting
from wcwidth import wcswidth

from progressbar_kit._core.events import Event
from progressbar_kit.snapshot import Best

KERAS = {"accuracy": 0.6406, "loss": 0.6334, "precision": 0.703, "recall": 0.5062}
TWINS = {"accuracy": 0.6875, "loss": 0.611, "precision": 0.7692, "recall": 0.5882}
NAMINGS = [
    *(("{}", val) for val in ("val_{}", "val/{}", "{}_val", "eval_{}", "valid_{}", "test_{}")),
    *(("train_{}", "val_{}"), ("train/{}", "validation/{}"), ("{}/train", "{}/test")),
    ("Train {}", "Val {}"),
]


def with_twins(train="{}", val="val_{}"):
    return {
        **{train.format(name): value for name, value in KERAS.items()},
        **{val.format(name): value for name, value in TWINS.items()},
    }


def log(done, **metrics):
    return Event.log(TRAINING._replace(iteration=done, metrics=metrics), metrics)


def headers(*events):
    return [index for index, line in enumerate(lasting(*events)) if re.match(r"\D*$", line)]


def read(lines):
    """Give each value the name that a reader would: the word before it, or the title above it."""
    names, titles = {}, {}
    for line in lines:
        words = [(word[0], wcswidth(line[: word.end()])) for word in re.finditer(r"\S+", line)]
        if line.startswith("epoch"):
            titles = {end: word for word, end in words}
        split = next(
            (word for word, _ in words if re.fullmatch(r"train|e?val\w*n?|test", word)), ""
        )
        for (before, _), (word, end) in zip([("", 0), *words], words, strict=False):
            if re.fullmatch(r"0\.\d{4}", word):
                is_named = f"{before} {word}" in line
                names[float(word)] = {before} if is_named else {titles[end], split} - {""}
    return names


def test_epochs_form_a_table():
    assert lasting(
        epoch(1, True, loss=10.9, accuracy=0.9),
        epoch(2, loss=0.9037, accuracy=1.0),
        epoch(10, True, loss=9.87e-4),
    ) == [
        "epoch  time      loss  accuracy",
        "    1  0:42   10.9000    0.9000  best",
        "    2  0:42    0.9037    1.0000",
        "   10  0:42  9.87e-04            best",
    ]


def test_spare_room_goes_before_anything_is_folded():
    header, _ = lasting(epoch(1, **with_twins()), width=105)
    assert "  accuracy    loss  precision  recall  val_accuracy  val_loss" in header


def test_a_table_that_is_too_wide_folds_and_then_names_what_is_left():
    assert lasting(epoch(1, True, **with_twins(), lr=9e-4, gradient_norm=1.204, seen=12)) == [
        "epoch  time         accuracy      loss  precision   recall        lr  seen",
        "    1  0:42  train    0.6406    0.6334     0.7030   0.5062  9.00e-04    12",
        "             val      0.6875    0.6110     0.7692   0.5882                  best",
        "       gradient_norm 1.2040",
    ]


@pytest.mark.parametrize("naming", NAMINGS)
def test_the_usual_names_are_folded(naming):
    header, train, val = lasting(epoch(1, **with_twins(*naming)))
    assert header.split() == ["epoch", "time", *KERAS] and train.split()[2] == "train"
    assert val.split()[0] in naming[1].lower()
    assert list(map(float, val.split()[1:])) == list(TWINS.values())


@pytest.mark.parametrize(
    "metrics",
    [
        with_twins(),
        with_twins("{}/train", "{}/val"),
        {**with_twins(), "train_loss": 0.1, "test_loss": 0.2, "val/loss": 0.3, "p_val": 0.4},
        {"損失": 0.1, "val_損失": 0.2, "正解率🚀": 0.3, "val_正解率🚀": 0.4, "x" * 22: 0.5},
        dict(list(EIGHT.items())[1:-1]),
    ],
)
def test_no_value_stands_under_another_name(metrics):
    for width in range(31, 140):
        lines = lasting(epoch(1, True, **metrics), width=width)
        assert max(map(wcswidth, lines)) <= width
        seen = read(lines)
        for name, value in metrics.items():
            words = seen[round(value, 4)]
            assert words in ({name}, {name, "train"}, set(re.split("[_/]", name))), (width, name)


def test_validating_every_second_epoch_keeps_one_table():
    events = [epoch(n, **(KERAS if n % 2 else with_twins())) for n in range(1, 11)]
    for width in (40, 60, 80, 160):
        assert sum("time" in line for line in lasting(*events, width=width)) <= 2
    assert len(lasting(*events)) == 2 + 5 + 2 * 5


def test_the_header_returns_for_a_new_name_or_a_wider_value_and_every_20_rows():
    assert headers(*(epoch(n, loss=0.5) for n in range(1, 42))) == [0, 21, 42]
    assert headers(epoch(1, a=1), epoch(2, a=1, b=2), epoch(3, a=1), epoch(4, b=1)) == [0, 2]
    assert headers(epoch(1, a=1), epoch(2, a=123456789)) == [0, 2]


def test_logs_and_epochs_share_one_table_with_no_empty_row():
    assert lasting(
        log(100, loss=0.5, lr=1e-4),
        log(100, eval_loss=0.6),
        epoch(1),
        log(1000, loss=0.25, lr=0.0),
        epoch(2, eval_loss=0.4),
    ) == [
        "    iter  elapsed      loss        lr",
        "     100     2:11    0.5000  1.00e-04",
        "    iter  elapsed      loss        lr  eval_loss",
        "     100     2:11                         0.6000",
        "   1,000     2:11    0.2500  0.00e+00",
        " epoch 2     2:11                         0.4000",
    ]
    assert headers(*[epoch(1, loss=0.5), log(9, loss=0.5)] * 3) == [0, 2]


def test_a_column_keeps_scientific_notation_with_fixed_digits():
    lines = lasting(*(epoch(1, lr=lr, loss=0.5) for lr in (1e-3, 6e-4, 2.16e-4, 0.01)))
    assert [line.split()[2:] for line in lines[1:]] == [
        [lr, "0.5000"] for lr in ("0.00100", "6.00e-04", "2.16e-04", "1.00e-02")
    ]


def test_a_column_never_touches_its_neighbour():
    values = (0.5, 1.44e-3, -1.36e-3, 123.5, 9e-4, -9e-4, 1e100)
    events = [epoch(10**n, **with_twins(), lr=value, x=value) for n, value in enumerate(values)]
    for width in WIDTHS[10:]:
        assert not re.search(r"\d -?\d|\.\S*\.", "\n".join(lasting(*events, width=width)))


def test_the_times_of_epochs_keep_one_form():
    def times(*seconds):
        lines = lasting(*(Event.epoch(TRAINING, each) for each in seconds))
        return [line.split()[1] for line in lines if "time" not in line]

    assert times(2.6, 0.83, 12) == ["2.60s", "0.83s", "12.00s"]
    assert times(41.7, 0.83) == ["0:42", "0:01"]


def test_the_winning_cell_is_green_and_the_mark_is_on_its_line():
    for width in WIDTHS[10:]:
        lines = lasting(epoch(1, True, **with_twins()), width=width)
        green = [[p.text.strip() for p in line.pieces if p.style == "green"] for line in lines]
        assert sorted(text for texts in green for text in texts) == ["0.6110", "best"]
        assert ["0.6110", "best"] in green or width < 80


def test_log_lines_form_a_table_that_names_the_run_and_the_ranks():
    def log(done, ranks):
        snapshot = counted(done, 2000, label="fit", metrics={"a": 0.5, "b": 1}, ranks=ranks)
        return Event.log(snapshot, ["a"])

    assert lasting(log(10, "4 ranks"), log(1000, "4 ranks"), log(1500, "3 of 4 ranks")) == [
        "fit: iter  elapsed         a  (4 ranks)",
        "       10     0:02    0.5000",
        "    1,000     0:02    0.5000",
        "fit: iter  elapsed         a  (3 of 4 ranks)",
        "    1,500     0:02    0.5000",
    ]


def test_a_label_gives_way_to_the_columns():
    snapshot = TRAINING._replace(
        label="resnet50-large", metrics=with_twins(), best=Best("x", 1, 1, 1)
    )
    label, header, *_ = lasting(Event.epoch(snapshot, 42), width=64)
    assert label == "resnet50-large:" and header.split()[2:] == list(KERAS)

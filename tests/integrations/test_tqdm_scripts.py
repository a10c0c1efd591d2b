"""Scripts that have a tqdm for each epoch, and know nothing of us."""

import json
import re
import subprocess
import sys
import textwrap

import pytest
from harness import TIMEOUT

real = pytest.importorskip("tqdm")

from progressbar_kit import ProgressBar
from progressbar_kit._cli.watch import command
from progressbar_kit.integrations._tqdm_text import epoch_in, numbers_in
from progressbar_kit.integrations.tqdm import install

tqdm = real.tqdm


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Epoch 3/10", (3, 10, None)),
        ("Train Epoch: [3/10] Loss: 0.41", (3, 10, "Train")),
        ("[Fold 2 | epoch 003 / 100]", (3, 100, "Fold 2")),
        ("Training epoch 3 of 10", (3, 10, "Training")),
        ("EPOCH[3]/[10]", (3, 10, None)),
        ("train_ep=3/10", (3, 10, "train")),
        ("E3/10", (3, 10, None)),
        ("(3/10) epochs", (3, 10, None)),
        ("loss 0.4 epoch #3", (3, None, None)),
        ("Epoch 3 [10/50]", (3, None, None)),
        ("Epoch: [3][10/50]", (3, None, None)),
        ("Epoch 3: 10/50", (3, None, None)),
        *[(label, None) for label in ("Epochs", "step 3/10", "file 3/10", "best epoch 3", "1e3/4")],
    ],
)
def test_the_epoch_in_a_label(label, expected):
    assert epoch_in(label) == expected


def test_the_numbers_in_a_label_and_a_postfix():
    label = "Epoch: 3/10 iter: 5/50 | Loss: 0.41, val acc=93.5% lr 1.0e-3 on cuda"
    postfix = {"norm": "tensor(0.5000, grad_fn=<Mean>)", "seen": "12", "phase": "warm"}
    assert numbers_in(label, postfix) == {
        **{"Loss": 0.41, "val acc": 93.5, "lr": 0.001},
        **{"norm": 0.5, "seen": 12, "phase": "warm"},
    }


@pytest.fixture
def status(tmp_path, capsys):
    def read():
        capsys.readouterr()
        command.status(["--json", str(tmp_path / "run.jsonl")], "status")
        return json.loads(capsys.readouterr().out)

    return read


@pytest.fixture
def job(tmp_path, status):
    """Runs a script under `run`. Returns its bars' ends and its epochs as text, and its status."""

    def run(source, *options):
        (tmp_path / "train.py").write_text("from tqdm import *\n" + textwrap.dedent(source))
        ours = [sys.executable, "-m", "progressbar_kit", "run", "--record", "run.jsonl", *options]
        done = subprocess.run(
            [*ours, sys.executable, "train.py"], cwd=tmp_path, capture_output=True, timeout=TIMEOUT
        )
        lines = map(json.loads, filter(None, (tmp_path / "run.jsonl").read_text().splitlines()))
        found = filter(None, map(in_short, lines))
        return ", ".join(found), {**status(), "log": done.stderr.decode()}

    return run


def in_short(line):
    if line["event"] == "epoch":
        values = "".join(f" {name}={value}" for name, value in line["metrics"].items())
        return f"e{line['epoch']}{values}"
    if line["event"] == "end":
        done = f"{line['iteration']}" + (
            f"/{line['length'][0]}{line['length'][1][0]}" if line["length"] else ""
        )
        name = f"{'>' if line['nested'] else ''}{line['label'] or ''}"
        return f"{name} {line['outcome']} {done}".strip()
    return None


THREE = "e1 loss=1, e2 loss=2, e3 loss=3, finished 21/3e"
SCRIPTS = {
    "a label from the start": (
        """
        for k in range(1, 4):
            for x in (t := trange(7, desc=f"Epoch {k}/3")):
                t.set_postfix(loss=k)
        """,
        THREE,
    ),
    "a label after the first step, which counts from 0": (
        """
        for k in range(3):
            for x in (t := trange(7)):
                t.set_description(f"Epoch [{k}/3] loss: {k + 1}")
        """,
        THREE,
    ),
    "the last number in place of the total": (
        """
        for k in range(3):
            for x in (t := trange(7, desc=f"Epoch {k}/2")):
                t.set_postfix(loss=f"{k + 1}")
        """,
        THREE,
    ),
    "updates by hand, never closed": (
        """
        k = 0
        while (k := k + 1) < 4:
            t = tqdm(total=7)
            t.set_description(f"Epoch {k}/3")
            t.update(7)
            t.set_postfix(loss=k)
        """,
        THREE,
    ),
    "one tqdm that is reset": (
        """
        t = tqdm(total=7)
        for k in range(1, 4):
            t.set_description(f"Epoch {k}/3")
            t.reset()
            t.update(7)
            t.set_postfix(loss=k)
        """,
        THREE,
    ),
    "no terminal and disable=None": (
        """
        for k in range(1, 4):
            with tqdm(total=7, desc=f"Epoch {k}/3", disable=None) as t:
                t.update(7)
                t.set_postfix(loss=k)
        """,
        THREE,
    ),
    "numbers without the word": (
        """
        for k in range(1, 4):
            [*trange(7, desc=f"Train [{k}/3]", postfix={"loss": k})]
        """,
        THREE,
    ),
    "a last epoch that is tried again": (
        """
        for k, last in ((1, 7), (2, 3), (2, 7)):
            for x in trange(7, desc=f"Epoch {k}/2", postfix={"loss": k}):
                if x == last:
                    break
        """,
        "e1 loss=1, stopped 10/2e, e2 loss=2, finished 14/2e",
    ),
    "a bar that is tried again": (
        """
        for last in (3, 7):
            for x in trange(7):
                if x == last:
                    break
        """,
        "stopped 3/7i, finished 7/7i",
    ),
    "a resume": (
        """
        for k in range(2, 4):
            for x in (t := trange(7)):
                t.set_description(f"Epoch {k}/3 loss={k}")
        """,
        "e2 loss=2, e3 loss=3, finished 21/3e",
    ),
    "folds": (
        """
        for fold in "ab":
            for k in range(2):
                [*trange(7, desc=f"{fold}: Epoch {k}/2", postfix={"loss": k})]
        """,
        "e1 loss=0, e2 loss=1, a finished 14/2e, e1 loss=0, e2 loss=1, b finished 14/2e",
    ),
    "bars before, between and after": (
        """
        [*trange(5, desc="load")]
        for k in range(1, 3):
            for phase, size in (("Train", 7), ("Valid", 3)):
                [*trange(size, desc=f"{phase} Epoch {k}/2", postfix={"loss": size})]
        [*trange(3, desc="test")]
        """,
        "load finished 5/5i, >Valid Epoch 1/2 finished 3/3i, e1 loss=7 val_loss=3, "
        ">Valid Epoch 2/2 finished 3/3i, e2 loss=7 val_loss=3, Train finished 14/2e, "
        "test finished 3/3i",
    ),
    "early stopping": (
        """
        for k in range(1, 3):
            [*trange(7, desc=f"Epoch {k}/9", postfix={"loss": k})]
        """,
        "e1 loss=1, e2 loss=2, finished 14/9e",
    ),
    "rounds, with a validation of the same length": (
        """
        for k in range(1, 3):
            [*trange(7, postfix={"loss": k})]
            [*trange(7)]
        """,
        "finished 7/7i, finished 7/7i, e1 loss=1, > finished 7/7i, e2 loss=2, finished 14",
    ),
    "rounds of no known length, after a first validation": (
        """
        def validate():
            [*trange(2)]
        validate()
        for k in range(1, 3):
            [*tqdm(iter("abc"), "train", postfix={"loss": k})]
            validate()
        """,
        "finished 2/2i, train finished 3, finished 2/2i, e1 loss=1, > finished 2/2i, e2 loss=2, "
        "train finished 6",
    ),
    "a bar over the epochs, with their number in its label": (
        """
        for k in (t := trange(3)):
            t.set_description(f"Epoch {k + 1}/3")
        """,
        "Epoch 3/3 finished 3/3i",
    ),
    "a bar over all the steps": (
        """
        with tqdm(total=21) as t:
            for k in range(1, 4):
                t.set_description(f"Epoch {k}/3")
                t.update(7)
        """,
        "Epoch 3/3 finished 21/21i",
    ),
    "a bar over all the steps, with a label from the start": (
        """
        with tqdm(total=21, desc="Epoch 1/3") as t:
            for k in range(1, 4):
                t.set_description(f"Epoch {k}/3")
                t.set_postfix(loss=k)
                t.update(7)
        """,
        "e1 loss=1, e2 loss=2, e3 loss=3, finished 21/21i",
    ),
    "downloads of one size": (
        """
        for k in range(2):
            [*trange(7, unit="B")]
        """,
        "finished 7/7i, finished 7/7i",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_habits(job, name):
    source, expected = SCRIPTS[name]
    found, status = job(source)
    assert (found, status["state"]) == (expected, "finished")
    assert bool(status["log"]) == ("disable" not in name) and "warning" not in status["log"]


ROUNDS = """
    [*trange(5, desc="load")]
    for k in range(1, 9):
        for x in (t := trange(4, desc={})):
            t.set_postfix(loss=k)
            assert (k, x) != (3, 2), "boom"
"""


@pytest.mark.parametrize("label", ["None", "f'epoch {k}'"])
@pytest.mark.parametrize(("options", "fraction"), [([], None), (["--epochs", "5"], 0.5)])
def test_a_crash_in_a_round(job, label, options, fraction):
    found, status = job(ROUNDS.format(label), *options)
    expected = {"state": "failed", "reason": "AssertionError: boom", "epoch": 2, "eta": None}
    assert {**expected, "fraction": fraction, "metrics": {"loss": 3}}.items() <= status.items()
    assert found.startswith("load finished 5/5i, ") and "e1 loss=1, e2 loss=2, failed 10" in found


def test_an_epoch_that_is_left_stops_the_job(job):
    found, status = job("for x in trange(7, desc='Epoch 1/3'):\n if x == 2: break")
    assert (found, status["state"]) == ("stopped 2/3e", "stopped")


def test_a_bar_over_the_epochs_is_the_jobs_bar(job):
    _, status = job("""
        for k in trange(5):
            for x in (t := trange(4, desc=f"Epoch {k}/5")):
                t.set_postfix(loss=k)
                assert k < 2
    """)
    assert (status["fraction"], status["metrics"]) == (0.4, {"loss": 2})


def test_a_disabled_tqdm_behaves_as_ever(job):
    found, status = job("""
        import os
        for disable in (None, True):
            t = trange(3, desc=str(disable), disable=disable)
            assert ([*t], t.disable, t.n) == ([0, 1, 2], True, 0)
    """)
    assert (found, status["state"], status["log"]) == ("None finished 3/3i", "finished", "")


@pytest.fixture
def recorded(tick, monkeypatch, tmp_path):
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", str(tmp_path / "run.jsonl"))
    with install():
        yield


def train(tick, label, steps=20):
    for _ in tqdm(range(steps), label):
        tick(0.1), tick(0.9)  # The display sees a step at its next tick.


def test_the_eta_is_that_of_the_same_loop_with_epochs(tick, monkeypatch, tmp_path):
    def errors(name):
        lines = map(json.loads, (tmp_path / name).read_text().splitlines())
        own = [line for line in lines if line["event"] == "progress" and not line["nested"]]
        return [abs(line["elapsed"] + line["eta"] - 150) for line in own if line["elapsed"] > 35]

    with ProgressBar((5, "epoch"), record=tmp_path / "ours") as bar:
        for _ in bar.epochs():
            for _ in bar.track(range(20)):
                tick(0.1), tick(0.9)
            for _ in range(10):
                tick(1)
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", str(tmp_path / "tqdm"))
    with install():
        for epoch in range(1, 6):
            train(tick, f"Epoch {epoch}/5")
            train(tick, "validate", 10)
    ours, theirs = errors("ours"), errors("tqdm")
    assert len(theirs) > 10 and max(theirs) <= max(ours) + 2


@pytest.mark.parametrize(("total", "expected"), [("/5", "stalled"), ("", "running")])
def test_a_hang_between_two_epochs(recorded, tick, status, total, expected):
    for epoch in (1, 2):
        train(tick, f"Epoch {epoch}{total}")
    states = []
    for _ in range(2):
        for _ in range(9):
            tick(10)
        states.append(status()["state"])
    assert states == ["running", expected]


def test_on_a_terminal(terminal, tick):
    screen = terminal()
    with install():
        for epoch in (1, 2, 3):
            for step in (steps := tqdm(range(4), f"Epoch {epoch}/3")):
                steps.set_postfix(loss=1 / epoch)
                tick(1)
                if (epoch, step) == (2, 2):
                    midway = screen.text
    assert re.search(
        r"(?s)1 +4.00s +1.0000\n.*total .* 50%.*this epoch .* 50% +2/4.*0.5000", midway
    )
    assert re.search(r"3 +4.00s +0.3333\n.*Finished", screen.text) and "Epoch" not in screen.text


def test_rounds_that_may_be_over_leave_the_block(terminal, tick):
    screen = terminal()
    with install():
        for epoch in (1, 2):
            train(tick, f"Epoch {epoch}", 2)
        tick(0.1)
        assert "elapsed" in screen.text
        tick(2)
        assert "elapsed" not in screen.text


def test_inside_a_bar_of_ours_nothing_is_guessed(out):
    with install(), ProgressBar(out=out):
        for epoch in (1, 2):
            list(tqdm("ab", f"Epoch {epoch}/2", file=out))
    assert "Epoch 2/2: Finished 2 iter" in out.getvalue()

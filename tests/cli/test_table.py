"""The rows of `status`, and `watch` on many jobs."""

import io
import json
import os
import random
import re
import sys

import pytest
from harness import is_plain, needs_posix
from records import bar_line, encoded, job_line, under_run
from test_reading import ODD_TEXT, spoil
from wcwidth import wcswidth

from progressbar_kit._cli.watch import command


def training(event="progress", done=62, best=0.281, name="val_loss", **more):
    found = {"name": name, "value": best, "epoch": 1, "iteration": 1}
    epochs = {"epoch": done * 6 // 100, "length": [6, "epoch"], "best": found}
    return bar_line(event, done=done, **epochs, **more)


JOBS = {
    "failed": lambda: [
        training("end", 21, 0.912, outcome="failed", reason="RuntimeError", message="CUDA out of")
    ],
    "lost": lambda: [training(done=35, best=0.4021, ago=2470.1)],
    "stalled": lambda: [training(stall="in data", idle=134)],
    "running": lambda: [training(eta=4329)],
    "stopped": lambda: [training("end", outcome="stopped", reason="no gain")],
    "finished": lambda: [training("end", 100, 0.3355, elapsed=11091, ago=5)],
    "killed": lambda: under_run(training(done=84, best=0.2793), signal="SIGTERM"),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sweep").mkdir()

    def write_record(name, lines):
        path = tmp_path / "sweep" / f"{name}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encoded(JOBS[lines]() if isinstance(lines, str) else lines))

    return write_record


@pytest.fixture
def status(capsys):
    def run_status(*arguments):
        return command.status(arguments or ["sweep"], "status"), *capsys.readouterr()

    return run_status


@pytest.fixture
def between_reads(monkeypatch):
    """Takes functions, of which `watch` calls the next whenever it would sleep."""

    def plan(*steps):
        left = list(steps)
        monkeypatch.setattr(command, "sleep", lambda seconds: left.pop(0)())
        return left

    return plan


def test_the_rows(write, status):
    for number, state in enumerate(JOBS):
        write(f"lr-1e-{number}", state)
    write("queued", under_run())
    assert status()[1].splitlines() == [
        "job      state     done  epoch  best val_loss",
        "lr-1e-0  failed     21%    2/6         0.9120  RuntimeError: CUDA out of",
        "lr-1e-1  lost       35%    3/6         0.4021  no news for 41:10",
        "lr-1e-2  stalled    62%    4/6         0.2810  no step for 2:14 (in data)",
        "lr-1e-3  running    62%    4/6         0.2810  ETA 1:12:09",
        "lr-1e-4  stopped    62%    4/6         0.2810  no gain",
        "lr-1e-5  finished  100%    6/6         0.3355  took 3:04:51",
        "lr-1e-6  failed     84%    6/6         0.2793  killed by SIGTERM",
        "queued   running   no bar yet",
    ]


def test_losses_alerts_rounds_and_signals(write, status):
    nan = {"metrics": {"val_loss": 0.9, "loss": "nan"}, "not_finite_since": {"loss": 2}}
    write("a", [training("end", 100, 0.9, **nan)])
    left = training(
        "end", 84, outcome="stopped", metrics={"train/loss": 0.2511, "loss_of_boxes": 1}
    )
    write("b", under_run(left, exit_status=0, signals={"SIGTERM": 1}))
    rounds = {"length": None, "fraction": None, "eta": None, "last_epoch_seconds": 130}
    write("c", [bar_line(epoch=6, epoch_fraction=0.4, metrics={"Loss": 0.318}, **rounds)])
    code, shown, _ = status()
    assert code == 1 and shown.splitlines() == [
        "job  state        done  epoch    loss  best val_loss",
        "a    finished     100%    6/6     nan         0.9000  loss is nan since epoch 2",
        "b    interrupted   84%    6/6  0.2511         0.2810  left after SIGTERM",
        "c    running         ?      7  0.3180                 this epoch 40%, 2:10 each",
    ]
    assert json.loads(status("--json", "sweep/b.jsonl")[1])["signal"] == "SIGTERM"


def test_a_loss_that_has_been_nan_for_some_epochs(write, status, make_bar):
    with make_bar((6, "epoch"), record="sweep/a.jsonl") as bar:
        for epoch in bar.epochs():
            for _ in bar.track("ab"):
                bar.report(loss=float("nan") if epoch else 1.0, norm=1.0 if epoch else float("inf"))
    assert status()[1].endswith("  loss is nan since epoch 2\n")


def test_an_alert_changes_no_verdict(write, status):
    write("a", [training("end", 100, metrics={"loss": "nan"})])
    assert status()[0] == 0 and "loss is nan" in status()[1]


def test_a_job_that_stops_at_the_end_of_an_epoch(write, status, make_bar):
    with make_bar((6, "epoch"), record="sweep/a.jsonl") as bar:
        for epoch in bar.epochs():
            list(bar.track("ab"))
            if epoch == 3:
                bar.stop()
    assert " 4/6 " in status()[1]


def test_the_exact_mean_of_an_evaluation(write, status, make_bar):
    with make_bar(record="sweep/a.jsonl") as bar:
        for step in bar.track(range(1000)):
            bar.average(accuracy=float(step < 820))
    assert json.loads(status("--json", "sweep")[1])["means"] == {"accuracy": pytest.approx(0.82)}


def test_a_row_says_how_long_there_has_been_no_bar(write, status):
    write("a", under_run(training("end", 100, ago=130.2), job_line("alive")))
    assert "no bar for 2:10" in status()[1]


def test_a_bar_over_the_epochs_gains_the_inner_bars_metrics(write, status):
    outer = bar_line(label=None, done=2, total=5, length=[5, "iteration"])
    write("a", [outer, bar_line("end", bar=1, nested=True, metrics={"loss": 0.25})])
    assert re.search(r"40% +3/5 +0.2500", status()[1])


def test_a_bar_that_is_not_moving_has_no_eta(write, status):
    write("frozen", under_run(training(ago=90.5), job_line("alive")))
    write("paused", [training(paused=True)])
    rows = status()[1].splitlines()[1:]
    assert [row.split("  ")[-1] for row in rows] == ["bar silent for 1:30", "paused"]


def test_a_finished_job_took_as_long_as_its_process_or_its_resumed_bar(write, status):
    write("many", under_run(training("end", 100, elapsed=60), exit_status=0, seconds=600))
    write("none", under_run(exit_status=0, seconds=5))
    write("resumed", under_run(training("end", 100, elapsed=7200), exit_status=0, seconds=600))
    assert re.findall(r"took (\S+)", status()[1]) == ["10:00", "0:05", "2:00:00"]


def test_the_worst_state_gives_the_exit_status(write, status):
    found = []
    for state in ("finished", "stopped", "running", "stalled", "lost", "failed"):
        write(state, state)
        found.append((status()[0], command.main(["--once", "sweep"], "watch")))
    assert found == [(0, 0), (4, 0), (3, 0), (3, 0), (1, 1), (1, 1)]


@needs_posix
def test_bad_paths_do_not_hide_the_others(write, status):
    write("good", "failed")
    write("empty", [])
    write("newer", [job_line("start", version=2)])
    os.mkfifo("sweep/pipe.jsonl")
    os.mkdir("none")
    open("none/notes.txt", "w").close()
    code, shown, errors = status("sweep", "sweep/missing.jsonl", "sweep/good.jsonl", "none")
    causes = "no lines from a bar", "RuntimeError", "No such file", "version 2", "not a regular"
    rows = shown.splitlines()[1:]
    assert all(cause in row for cause, row in zip(causes, rows, strict=True))
    assert code == 2 and "none has no record" in errors
    empty = json.loads(status("--json", "sweep/empty.jsonl")[1])
    assert empty["state"] is None and "no lines" in empty["reason"]


def test_files_of_one_name_are_told_apart(write, status):
    write("a/run", "running")
    write("b/run", "running")
    assert re.findall(r"^\S+", status("sweep/b", "sweep/a")[1], re.M) == ["job", "a/run", "b/run"]


@needs_posix
def test_long_wide_and_odd_names_fit_and_line_up(write, status):
    names = [f"resnet50-{'augment-' * 9}seed{n}" for n in (1, 2)]
    for name in (*names, "学習率" * 9, "a\x1b[2J\nb"):
        write(name, [training(name="長い名前" * 9 + name[-1], stall=ODD_TEXT)])
    _, shown, _ = status()
    rows = shown.splitlines()[1:]
    assert is_plain(shown) and max(map(wcswidth, rows)) <= 80 and len(rows) == 4
    assert len({wcswidth(row[: row.index("62%")]) for row in rows}) == 1
    assert re.findall(r"res.*\.\.\..*seed(\d)  stalled", shown) == ["1", "2"]


def test_ascii(write, monkeypatch):
    write("a", "running")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    command.status(["sweep"], "status")
    assert b"######----   62%" in out.buffer.getvalue()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_stdout_keeps_the_verdict(write, monkeypatch, capsys, options):
    write("a", "stopped")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as broken:
        for out in (broken, None):
            monkeypatch.setattr(sys, "stdout", out)
            assert command.status([*options, "sweep"], "status") == 4
    assert capsys.readouterr().err == ""


def test_no_value_breaks_a_row(write, status):
    for seed in range(150):
        main = training("end", launched=True)
        lines = under_run(training("start"), training(), exit_status=1, summary=[main])
        lines.insert(3, bar_line("exception", launched=True, reason="a", message="b"))
        chance = random.Random(seed)
        write(seed, [spoil(line, chance) for line in lines[: chance.randint(1, 5)]])
        command.main(["--once", f"sweep/{seed}.jsonl"], "watch")
    assert is_plain(status()[1])
    rows = status()[1].splitlines()
    assert len(rows) == 151 and max(map(wcswidth, rows)) <= 80
    for line in status("--json", "sweep")[1].splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_watch_follows_a_folder_until_no_job_runs(write, between_reads, capsys):
    left = between_reads(
        lambda: write("a", "running"),
        lambda: write("b", "stalled"),
        lambda: write("a", "finished"),
        lambda: None,
        lambda: write("b", "killed"),
    )
    assert command.main(["sweep"], "watch") == 1 and not left
    shown, errors = capsys.readouterr()
    changes = [" ".join(row.split()[:2]) for row in shown.splitlines()]
    assert changes == ["job state", "a running", "b stalled", "a finished", "b failed"]
    assert errors == "Waiting for a record in sweep\n"


def test_watch_waits_for_a_folder_that_does_not_exist_yet(write, between_reads):
    between_reads(lambda: write("later/a", "lost"))
    assert command.main(["sweep/later"], "watch") == 1


def test_jobs_in_trouble_keep_their_rows(write, between_reads, terminal):
    screen, seen = terminal(rows=7), []
    for number in range(9):
        write(f"job{number}", {4: "stalled", 6: "lost", 8: "killed"}.get(number, "finished"))
    between_reads(lambda: (seen.extend(screen.lines), write("job4", "finished")))
    assert command.main(["sweep"], "watch") == 1
    assert [row.split()[0] for row in seen[1:-1]] == ["job0", "job4", "job6", "job8"]
    assert seen[-1] == "... and 5 finished"
    assert [row.split()[0] for row in screen.lines[1:]] == [f"job{n}" for n in range(9)]

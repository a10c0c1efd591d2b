"""The state and the main bar that `status` and `watch` find in a record."""

import json
import re
from pathlib import Path
from time import time

import pytest
from records import bar_line, encoded, job_line, record_line, under_run

from progressbar_kit._cli.watch import command
from progressbar_kit._cli.watch.reader import Reader
from progressbar_kit._stored.record import tail

DATA = Path(__file__).parents[1] / "data"
STATUSES = {"failed": 1, "interrupted": 1, "lost": 1, "stalled": 3, "running": 3, "stopped": 4}
WORKER, CHILD = {"pid": 11, "ppid": 5, "worker": True}, {"pid": 12, "ppid": 10}
INNER = {"bar": 1, "nested": True, "label": "inner"}
OOM = {"outcome": "failed", "reason": "RuntimeError", "message": "CUDA out of memory"}
LEFT_OPEN = {"outside_loop": True, "done": 100, "eta": 0, "elapsed": 500, "idle": 499}


def whole(run, outcome="finished", **more):
    start = bar_line("start", run, **{**more, "elapsed": 0, "done": 0})
    return [start, bar_line("end", run, outcome=outcome, **more)]


def raised(run="new", **more):
    """An exception in the process of the bar `run`, or else in one that had no bar."""
    line = bar_line("exception", run, **{**OOM, **more})
    return {key: value for key, value in line.items() if (run, key) != ("new", "bar")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def judge(path, capsys):
    """Returns the object of `status --json`, having checked the statuses of both commands."""

    def status_of(lines):
        path.write_bytes(lines if isinstance(lines, bytes) else encoded(lines))
        status = command.status(["--json", str(path)], "status")
        found = json.loads(capsys.readouterr().out)
        assert status == STATUSES.get(found["state"], 0)
        assert command.main(["--once", str(path)], "watch") == (status == 1)
        return {**found, "watched": capsys.readouterr().out}

    return status_of


# Each case gives the state, the label of the main bar, and a function that makes the lines.
CASES = {
    "an open bar": ("running", "a", lambda: [bar_line()]),
    "silence": ("lost", "a", lambda: [bar_line(ago=61)]),
    "a clock that is ahead": ("running", "a", lambda: [bar_line(ago=-5000)]),
    "no step": ("stalled", "a", lambda: [bar_line(stall="")]),
    "no step and then silence": ("lost", "a", lambda: [bar_line(stall="", ago=61)]),
    "an inner bar moves": (
        *("running", "a"),
        lambda: [bar_line(stall="", idle=90), bar_line(**INNER)],
    ),
    "an inner bar hangs": (
        *("stalled", "a"),
        lambda: [bar_line(idle=90), bar_line(stall="", idle=30, **INNER)],
    ),
    "the last run counts": ("stopped", "b", lambda: whole("a", elapsed=99) + whole("b", "stopped")),
    "an exception after the end": ("failed", "a", lambda: [*whole("a"), raised("a")]),
    "an exception before any bar": ("failed", None, lambda: [*whole("a"), raised(pid=20)]),
    "a new job after an exception": ("finished", "b", lambda: [raised(), *whole("b", pid=20)]),
    "a child's exception": ("finished", "a", lambda: [*whole("a"), raised(**CHILD)]),
    "a failure beside a bar that was left open": (
        *("failed", "inner"),
        lambda: [
            bar_line(**LEFT_OPEN),
            *whole("a", "failed", **INNER),
            bar_line("end", **LEFT_OPEN),
        ],
    ),
    "a worker's bar": ("running", "a", lambda: [bar_line(), *whole("w", "failed", **WORKER)]),
    "a child's bar": ("running", "a", lambda: [bar_line(), *whole("c", **CHILD)]),
    "a worker that starts first": (
        *("running", "a"),
        lambda: [bar_line("start", "w", **WORKER), bar_line(), bar_line("end", "w", **WORKER)],
    ),
    "only a worker has a bar": ("finished", "w", lambda: whole("w", **WORKER)),
    "rotation, before the outer bar's next line": ("running", "inner", lambda: whole("a", **INNER)),
    "an inner bar starts late": ("finished", "inner", lambda: whole("a") + whole("a", **INNER)),
    "an inner bar has long outlived the outer one": (
        *("finished", "inner"),
        lambda: [bar_line(ago=70, **INNER), bar_line("end", **INNER)],
    ),
    "rotation": ("running", "a", lambda: [*whole("a", **INNER), bar_line()]),
    "rotation, and the end": (
        *("failed", "a"),
        lambda: [*whole("a", **INNER), bar_line("end", **OOM)],
    ),
    "rotation of an old record": (
        *("running", None),
        lambda: [record_line("start", **INNER), record_line(), record_line("end", bar=1)],
    ),
    "run, before a bar": ("running", None, lambda: whole("old") + under_run()),
    "run, between bars": ("running", "b", lambda: under_run(*whole("a", elapsed=99), *whole("b"))),
    "run, after a failed bar": ("running", "a", lambda: under_run(*whole("a", "failed"))),
    "run, a sign of life": (
        *("running", "a"),
        lambda: under_run(*whole("a", ago=900), job_line("alive"), ago=900),
    ),
    "run, killed itself": ("lost", "a", lambda: under_run(*whole("a", ago=61), ago=61)),
    "run, no bar": ("finished", None, lambda: under_run(exit_status=0)),
    "run, a status": ("failed", "a", lambda: under_run(*whole("a"), exit_status=3)),
    "run, a signal": ("failed", "a", lambda: under_run(bar_line(), signal="SIGKILL")),
    "run, killed in a script": ("failed", "a", lambda: under_run(bar_line(), exit_status=0)),
    "run, a long bar and then a short one": (
        *("finished", "a"),
        lambda: under_run(*whole("a", elapsed=99), *whole("b"), exit_status=0),
    ),
    "run, a long bar and then a short one that is left": (
        *("stopped", "train"),
        lambda: under_run(
            *whole("tokenize", elapsed=99), *whole("train", "stopped"), exit_status=0
        ),
    ),
    "run, a bar is left and done again": (
        *("finished", "a"),
        lambda: under_run(
            *whole("a", "stopped", elapsed=99), *whole("b", label="a", pid=11), exit_status=0
        ),
    ),
    "run, one fold fails and the next finishes": (
        *("failed", "fold 1"),
        lambda: under_run(bar_line(run="fold 1"), *whole("fold 2", pid=11), exit_status=0),
    ),
    "run, a status after a short bar": (
        *("failed", "b"),
        lambda: under_run(*whole("a", elapsed=99), *whole("b"), exit_status=1),
    ),
    "run, a worker fails": (
        *("finished", "a"),
        lambda: under_run(
            *whole("a"), bar_line(run="w", **WORKER), raised(**WORKER), exit_status=0
        ),
    ),
    "run, a validation is left inside a bar that is updated by hand": (
        *("finished", "a"),
        lambda: under_run(
            bar_line("start", outside_loop=True, done=0, eta=None),
            *whole("a", "stopped", **INNER),
            bar_line("end", outside_loop=True, done=100, eta=0),
            exit_status=0,
        ),
    ),
    "run, a signal after the bars": (
        *("interrupted", "b"),
        lambda: under_run(
            *whole("a", "stopped", ago=9), *whole("b"), exit_status=0, signals={"SIGTERM": time()}
        ),
    ),
    "run, a signal and a status": (
        *("failed", "a"),
        lambda: under_run(*whole("a"), exit_status=143, signals={"SIGTERM": time()}),
    ),
    "run, a short bar comes last": (
        *("stopped", "a"),
        lambda: under_run(*whole("a", "stopped", elapsed=99), *whole("save"), exit_status=0),
    ),
    "run, a bar for each epoch": (
        *("finished", "epoch 10"),
        lambda: under_run(
            *whole("epoch  9", elapsed=99), *whole("epoch 10"), *whole("save"), exit_status=0
        ),
    ),
    "run, killed in a later epoch's bar": (
        *("failed", "epoch 2"),
        lambda: under_run(
            *(first := whole("epoch 1", elapsed=99, ago=9)),
            bar_line(run="epoch 2"),
            signal="SIGTERM",
            summary=first[1:],
        ),
    ),
    "run, a short bar of another length": (
        *("finished", "part 1"),
        lambda: under_run(
            *whole("part 1", elapsed=99),
            *whole("part 2", length=[3, "iteration"]),
            exit_status=0,
        ),
    ),
    "run, a short bar fails": (
        *("failed", "try"),
        lambda: under_run(*whole("try", "failed"), *whole("a", elapsed=99), exit_status=0),
    ),
    "run, the main bar fails and the status is 0": (
        *("failed", "a"),
        lambda: under_run(*whole("a", "failed", reason="SIGTERM"), exit_status=0),
    ),
    "run, a script hides the exception": (
        *("failed", "a"),
        lambda: under_run(*whole("a"), raised("a"), exit_status=0),
    ),
    "run, a script survives a helper": (
        *("finished", "a"),
        lambda: under_run(raised(pid=20), *whole("a"), exit_status=0),
    ),
    "run, an inner bar seems longer": (
        *("finished", "a"),
        lambda: under_run(
            bar_line("start"),
            *whole("a", "stopped", elapsed=99, **INNER),
            bar_line("end"),
            exit_status=0,
        ),
    ),
    "run, a worker lasts longer": (
        *("finished", "a"),
        lambda: under_run(*whole("w", "stopped", elapsed=99, **WORKER), *whole("a"), exit_status=0),
    ),
    "run, a library's bar is left open": (
        *("running", "inner"),
        lambda: under_run(bar_line(**LEFT_OPEN), bar_line(**INNER)),
    ),
    "run, a library's bar was left open": (
        *("stopped", "inner"),
        lambda: under_run(
            bar_line(**LEFT_OPEN),
            *whole("a", "stopped", **INNER),
            bar_line("end", **LEFT_OPEN),
            exit_status=0,
        ),
    ),
    "run, again": ("failed", None, lambda: under_run(exit_status=0) + under_run(exit_status=1)),
    "run, the earlier job ends late": (
        *("running", None),
        lambda: [*under_run(), *under_run(job="two"), job_line("end", signal="SIGTERM")],
    ),
    "run, and then a job without it": ("finished", "b", lambda: under_run() + whole("b")),
    "run, rotation": ("running", "a", lambda: under_run(*whole("a"))[1:]),
}


@pytest.mark.parametrize("name", CASES)
def test_state_and_main_bar(judge, name):
    state, label, make = CASES[name]
    found = judge(make())
    assert (found["state"], found["label"]) == (state, label)


def test_the_keys_of_json(judge, path):
    best = {"name": "loss", "value": 0.5, "epoch": 2, "iteration": 8}
    line = bar_line(ago=5, epoch=2, metrics={"loss": "nan"}, best=best, means={"hit": 0.82})
    *found, _ = judge([line]).items()
    assert found == [
        *[("file", str(path)), ("state", "running"), ("reason", None), ("exit_status", None)],
        *[("signal", None), ("age", pytest.approx(6, abs=1)), ("label", "a"), ("iteration", 10)],
        *[("epoch", 2), ("fraction", 0.1), ("elapsed", 10), ("eta", 90)],
        *[("metrics", {"loss": "nan"}), ("best", best)],
        *[("means", {"hit": 0.82}), ("alerts", ["loss is nan"])],
    ]


def test_the_reason_is_the_first_exception_and_not_the_launchers(judge):
    launcher = raised(pid=9, reason="ChildFailedError", message="====")
    found = judge(under_run(raised(), launcher, exit_status=1))
    assert (found["reason"], found["exit_status"]) == ("RuntimeError: CUDA out of memory", 1)
    assert found["watched"].endswith("job failed: RuntimeError: CUDA out of memory\n")


def test_a_signal_is_told_though_the_bar_had_stopped(judge):
    found = judge(under_run(*whole("a", "stopped", reason="no gain"), signal="SIGKILL"))
    assert (found["reason"], found["signal"], found["eta"]) == ("no gain", "SIGKILL", None)
    assert found["watched"].endswith("job failed: killed by SIGKILL\n")


def test_watch_shows_a_jobs_earlier_bars_but_not_its_workers(judge):
    train = whole("train")
    lines = under_run(*whole("load"), train[0], *whole("w", **WORKER), train[1], exit_status=0)
    watched = judge(under_run(*whole("old"), job="old") + lines)["watched"]
    assert re.findall(r"(\w+): Finished", watched) == ["load", "train"]


def test_watch_hides_a_bar_that_was_left_open(judge):
    watched = judge([bar_line(**LEFT_OPEN), bar_line(**INNER)])["watched"]
    assert re.findall(r"\] (\w+):", watched) == ["inner"]


def attempt(run, first, last, pid):
    start = bar_line("start", run, done=first * 10, epoch=first, pid=pid)
    epochs = range(first + 1, last + 1)
    return [start, *(bar_line("epoch", run, done=n * 10, epoch=n, pid=pid) for n in epochs)]


@pytest.mark.parametrize("wrap", [lambda *lines, job: list(lines), under_run], ids=["bare", "run"])
@pytest.mark.parametrize(
    ("attempts", "shown"),
    [
        ([(0, 3), (2, 4)], "a1 a2 b3 b4"),
        ([(0, 2), (2, 2), (2, 3), (3, 4)], "a1 a2 c3 d4"),
        ([(0, 3), (0, 1)], "b1"),
        ([(0, 3), (0, 1), (1, 2)], "b1 c2"),
    ],
)
def test_the_epochs_from_before_a_resume(judge, wrap, attempts, shown):
    lines = []
    for pid, (run, epochs) in enumerate(zip("abcd", attempts, strict=False), 10):
        lines += wrap(*whole("load" + run, pid=pid), *attempt(run, *epochs, pid), job=run)
    found = re.findall(r"(\w): epoch (\d) took", judge(lines)["watched"])
    assert " ".join(map("".join, found)) == shown


def test_epochs_that_were_shown_are_not_shown_again(path):
    reader, lines = Reader(str(path)), []
    for more, shown in ((attempt("a", 0, 2, 10), [1, 2]), (attempt("b", 2, 3, 11), [3])):
        path.write_bytes(encoded(lines := lines + more))
        reader.read()
        assert [line["epoch"] for _, line in reader.job.lasting.take()[1]] == shown


@pytest.fixture
def parsed(monkeypatch):
    """Counts the lines that `status` parses in a record, and returns its object too."""

    def count(path, lines, capsys):
        seen, parse = [], tail._parse
        monkeypatch.setattr(tail, "_parse", lambda line: seen.append(line) or parse(line))
        path.write_bytes(encoded(lines))
        command.status(["--json", str(path)], "status")
        return len(seen), json.loads(capsys.readouterr().out)

    return count


def test_only_the_end_of_a_long_record_is_read(parsed, path, capsys):
    main = {**whole("train", "stopped", elapsed=999)[1], "launched": True}
    short = [line for number in range(1000) for line in whole(f"eval {number}")]
    count, found = parsed(path, under_run(main, *short, exit_status=0, summary=[main]), capsys)
    assert count < 200 and (found["state"], found["label"]) == ("stopped", "train")


def test_an_earlier_release_left_the_loose_ends_out_of_its_summary(judge):
    long = {**whole("tokenize", elapsed=999)[1], "launched": True}
    short = [line for number in range(100) for line in whole(f"eval {number}")]
    lines = under_run(long, *whole("train", "stopped"), *short, exit_status=0, summary=[long])
    del lines[-1]["signals"]
    found = judge(lines)
    assert (found["state"], found["label"]) == ("stopped", "train")


def test_a_large_file_that_is_no_record_is_not_read(path, capsys):
    with open(path, "wb") as file:
        file.seek(1 << 23)
        file.write(b"\n" + encoded([bar_line()]))  # Only reading all of it would find this.
        file.truncate(1 << 24)
    assert command.status([str(path)], "status") == command.main([str(path)], "watch") == 2
    assert all("no lines from a bar" in said for said in capsys.readouterr())


@pytest.mark.parametrize("others", [INNER, {"run": "w", **WORKER}], ids=["inner", "workers"])
def test_the_main_bar_is_found_behind_a_flood_of_others(parsed, path, capsys, others):
    lines = [bar_line()] * 3000 + [bar_line("log", **others)] * 200
    count, found = parsed(path, lines, capsys)
    assert count < 1000 and (found["state"], found["label"]) == ("running", "a")


def test_a_record_of_version_1_keeps_its_verdicts(judge):
    lines = (DATA / "record_v1.jsonl").read_bytes().splitlines(keepends=True)
    ends = [index for index, line in enumerate(lines) if b'"event": "end"' in line]
    found = [judge(b"".join(lines[: last + 1]))["state"] for last in (ends[0] - 1, *ends)]
    assert found[1:] == ["stopped", "finished"] and found[0] in ("running", "lost")


def test_a_stored_record_of_a_job_under_run(judge):
    found = judge((DATA / "record_v1_run.jsonl").read_bytes())
    expected = {"state": "failed", "reason": "OSError: no room", "exit_status": 1, "label": "save"}
    assert expected.items() <= found.items()

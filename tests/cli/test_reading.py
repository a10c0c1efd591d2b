"""What `watch` makes of a file, which may hold anything."""

import io
import json
import os
import random
import re
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from harness import is_plain, needs_posix
from records import encoded, json_line, record_line

from progressbar_kit._cli.watch import command
from progressbar_kit._cli.watch.reader import Reader
from progressbar_kit._cli.watch.view import View
from progressbar_kit._display import environment
from progressbar_kit._stored.record import tail

DATA = Path(__file__).parents[1] / "data"
RECORD, OLD_LOG = DATA / "record_v1.jsonl", DATA / "json_log_v0.2.txt"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def once(path, capsys):
    """Runs `watch --once` on some bytes or lines, and returns its status, output and errors."""

    def watch(content=None):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else encoded(content))
        return command.main([str(path), "--once"], "watch"), *capsys.readouterr()

    return watch


def test_a_record_of_version_1(once):
    status, shown, _ = once(RECORD.read_bytes())
    heading, *lines = shown.splitlines()
    assert re.fullmatch(r"trainer, process \d+: started .*, resumed from iteration 8", heading)
    assert status == 0 and lines == [
        "[0:00:03] net: epoch 1 took 3s | loss=1 val_loss=0.5 | best",
        "[0:00:06] net: epoch 2 took 3s | loss=0.5 val_loss=0.4 | best",
        "[0:00:09] net: epoch 3 took 3s | loss=0.3333 val_loss=0.3 | best",
        "[0:00:10] net: grad is inf at iteration 14",
        "[0:00:10] net: 14 iter, 3 epoch | grad=inf note=unstable",
        "[0:00:12] net: epoch 4 took 3s | loss=0.25 grad=inf note=unstable val_loss=0.35",
        "net: Finished 16 iter, 4 epoch in 0:00:12 (1.3333 iters/sec) loss=0.25 val_loss=0.35"
        " grad=inf note=unstable | tokens 8.19K (683/sec) | time: forward 67% | data 0%"
        " | other 33% | best val_loss 0.3 (epoch 3)",
    ]


def test_a_json_log_of_an_earlier_release(once):
    status, shown, _ = once(OLD_LOG.read_bytes())
    assert status == 0 and shown.splitlines() == [
        "[0:00:01] epoch 1 took 1s | loss=1",
        "[0:00:04] 8 iter, 2 epoch | loss=0.5 accuracy=0.9",
        "[0:00:04] epoch 2 took 3.5s | loss=0.5 accuracy=0.9",
        "[0:00:05] epoch 3 took 1s | loss=0.3333",
        "Finished 12 iter, 3 epoch in 0:00:05 (2.177 iters/sec) loss=0.3333 accuracy=0.9",
    ]


FOREIGN = [
    *(b"", b"loading", b"\xff\x00\x1b[2J", b'["event"]', b'"event"', b'{"event": ', b"{}"),
    *(b'{"event": "end"}', b'{"event": "start", "version": "3.1"}', b'{"event": ["log"]}'),
    *(b'{"event": "epoch", "epoch": 7, "metrics": {}}', b'{"event": ' + b"[" * 100_000),
    b'{"event": "log", "iteration": ' + b"9" * 5000 + b"}",
]
CHANGES = {
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "other lines": lambda data: data.replace(b"\n", b"\n" + b"\n".join(FOREIGN) + b"\n"),
    "no last newline": bytes.rstrip,
    "an unfinished line": lambda data: data + data[data.index(b"{") :][:150],
}


@pytest.mark.parametrize("sample", [RECORD, OLD_LOG], ids=["record", "log"])
@pytest.mark.parametrize("change", CHANGES)
def test_what_changes_nothing(once, sample, change):
    assert once(CHANGES[change](sample.read_bytes())) == once(sample.read_bytes())


@pytest.mark.parametrize(
    ("make", "keys", "status", "words"),
    [
        (record_line, {"ago": 45}, 0, "10 iter / 100 iterations"),
        (record_line, {"ago": 250}, 1, "no news for 0:04:1"),
        (record_line, {"ago": -5000}, 0, "[0:00:1"),
        (record_line, {"event": "end", "ago": 9999}, 0, "Finished"),
        (record_line, {"event": "end", "outcome": "stopped", "reason": "why"}, 0, "Stopped (why)"),
        (record_line, {"event": "end", "outcome": "failed", "reason": "why"}, 1, "Failed (why)"),
        (json_line, {"ago": 250}, 1, "no news for 0:04:1"),
        (json_line, {"ago": 250, "elapsed": 9000}, 0, "[2:34:1"),
        (json_line, {"ago": 700, "elapsed": 9000}, 1, "no news for 0:11:4"),
    ],
)
def test_exit_status(once, make, keys, status, words):
    found, shown, errors = once([make(**keys)])
    assert (found, errors) == (status, "") and words in shown


def test_time_moves_on_between_lines(once):
    _, shown, _ = once([record_line(ago=30, stages={"data": 5}, show_stages=True)])
    assert re.match(r"\[0:00:4\d\].* ETA 0:0(1:00|0:5\d) \| time: data 50%", shown)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "has no record"),
        pytest.param(lambda path: os.mkfifo(path), "not a regular file", marks=needs_posix),
        (Path.touch, "no lines from a bar"),
        (lambda path: path.write_bytes(b"\n".join(FOREIGN)), "no lines from a bar"),
        (lambda path: path.write_text('{"event": "start", "version": 2}\n'), "version 2.*upgrade"),
    ],
)
def test_a_file_that_cannot_be_used(once, path, make, cause):
    make(path)
    status, shown, errors = once()
    assert (status, shown) == (2, "") and str(path) in errors and re.search(cause, errors)


def test_a_line_that_is_too_long_is_not_held(once, path):
    hidden = json.dumps(record_line("end", outcome="failed")).encode()
    long_line = b" " * 20 * tail.LONGEST_LINE + hidden + b"\n"
    path.write_bytes(encoded([record_line()]) + long_line + encoded([record_line(done=11)]))
    tracemalloc.start()
    status, shown, _ = once()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0 and "11 iter" in shown and peak < 5 * tail.LONGEST_LINE


def test_many_log_lines_do_not_push_out_the_epochs(once):
    logs = [record_line("log", metrics={"step": step}) for step in range(2005)]
    _, shown, _ = once([record_line("epoch", epoch=1), *logs])
    assert shown.startswith("(5 earlier lines are not shown)\n[0:00:10] epoch 1 took")
    assert re.findall(r"\| step=(\d+)\n", shown)[:2000] == list(map(str, range(5, 2005)))


def test_following_a_file_that_grows_shrinks_and_is_replaced(path):
    reader = Reader(str(path))

    def state_after(data):
        path.write_bytes(data)
        reader.read()
        return reader.job.last["run"], reader.job.last["iteration"]

    first, second = encoded([record_line("start")]), encoded([record_line(done=20)])
    assert state_after(first + second[:50]) == ("a", 10)
    assert state_after(first + second) == ("a", 20)
    assert state_after(b"") == ("a", 20)
    assert state_after(encoded([record_line("start", "b")])) == ("b", 10)
    assert state_after(encoded([record_line("start", "c"), *[record_line(run="c")] * 3])) == (
        "c",
        10,
    )
    assert reader.job.first["event"] == "start"


def test_a_line_that_is_seen_to_arrive_is_news_whatever_the_jobs_clock_says(path):
    reader, lines = Reader(str(path)), []
    for ago, is_overdue in ((3600, True), (3598, False)):
        lines.append(record_line(ago=ago))
        path.write_bytes(encoded(lines))
        reader.read()
        assert (reader.age > reader.job.overdue_after) == is_overdue


@pytest.mark.parametrize(
    ("lines", "status", "words"),
    [
        # An earlier job ends while the last one goes on.
        ([("start", "a"), ("start", "b"), ("end", "a")], 0, "10.00%"),
        # A full disk took the start line of the second run.
        ([("start", "a"), ("end", "a"), ("progress", "b")], 0, "10.00%"),
    ],
)
def test_two_jobs_in_one_record(once, lines, status, words):
    found, shown, _ = once([record_line(*line) for line in lines])
    assert found == status and words in shown and "Finished" not in shown


def epoch_line(epoch, **more):
    return json_line("epoch", epoch=epoch, **more)


JSON_LOGS = {
    "a run after one that ended": lambda: [
        epoch_line(7, ago=30),
        json_line("end", ago=30),
        epoch_line(1),
    ],
    "a run after a kill": lambda: [epoch_line(7, ago=30, elapsed=70, done=70), epoch_line(1)],
    "another job after a kill": lambda: [epoch_line(7, ago=30, label="old"), epoch_line(1)],
    "a nested bar": lambda: [
        epoch_line(1, ago=3),
        json_line(ago=1, elapsed=2, total=20, label="validate"),
        json_line("end", elapsed=3, total=10, label="validate"),
    ],
    "a nested bar with no label": lambda: [
        epoch_line(1, ago=3),
        json_line("end", elapsed=5, total=10),
    ],
    "a nested bar that writes first": lambda: [
        json_line(ago=9, elapsed=1, total=20, label="validate"),
        epoch_line(1, ago=3),
        json_line("end", elapsed=10, total=10, label="validate"),
    ],
    "a label that changes": lambda: [
        epoch_line(1, ago=5, label="a"),
        json_line(elapsed=15, done=15, label="b"),
    ],
}


@pytest.mark.parametrize("name", JSON_LOGS)
def test_the_last_outer_bar_of_a_json_log(once, name):
    status, shown, _ = once(JSON_LOGS[name]())
    assert re.findall(r"epoch (\d+) took", shown) == ["1"]
    assert status == 0 and "/ 100 iterations" in shown.splitlines()[-1] and "Finished" not in shown


ODD_TEXT = "\x1b]0;title\x07\x1b[2J\r\n\x9b\u202e\ud800{0}%s漢"
ODD_VALUES = [
    *(None, True, -1, 0, 1, 0.5, 5e-324, 1e-300, 1e9, 1e100, 1e308, 10**400, float("nan")),
    *(float("inf"), "", "nan", ODD_TEXT, "x" * 5000, [], {}, [[[]]], [ODD_TEXT]),
    *([n, unit] for n in (0, 1e-300, 1e100) for unit in ("epoch", "iteration", "second")),
]


def spoil(value, chance):
    if chance.random() < 0.12:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        spoiled = {key: spoil(each, chance) for key, each in value.items()}
        return (
            {**spoiled, ODD_TEXT: chance.choice(ODD_VALUES)} if chance.random() < 0.2 else spoiled
        )
    return value


@pytest.mark.slow
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("sample", [RECORD, OLD_LOG], ids=["record", "log"])
def test_no_value_breaks_the_display(monkeypatch, path, sample, live):
    lines = [json.loads(line) for line in sample.read_text().splitlines() if line.startswith("{")]
    terminal = environment.Terminal(None, "xterm-256color", can_redraw=live, wants_colour=False)
    monkeypatch.setattr(environment, "terminal_of", lambda out: terminal)
    for seed in range(25):
        chance, out = random.Random(seed), io.StringIO()
        view, reader = View(out), Reader(str(path))
        path.write_bytes(b"")
        for line in lines:
            line = {**line, "unit": chance.choice(["B", "iter"])}
            with open(path, "ab") as file:
                file.write(encoded([spoil(line, chance)]))
            with suppress(tail.UnusableFile):
                reader.read()
            if reader.job:
                view.show(reader.job, chance.choice([0, 5, 1e9]))
        view.close()
        our_codes = r"\x1b(\[[0-9]*[AKJ]|\[\?7[hl]|[78D])|\r" if live else "$^"
        assert "\x1b[2J" not in out.getvalue() and is_plain(re.sub(our_codes, "", out.getvalue()))


def test_another_programs_start_and_version_change_nothing(once):
    foreign = {"event": "start", "version": 2, "service": "tracker"}
    end = record_line("end")
    assert once([foreign, end, foreign])[:2] == (0, once([end])[1])


def test_a_line_may_follow_a_childs_unfinished_text(once):
    status, shown, _ = once(b"100%" + encoded([json_line("end", outcome="failed")]))
    assert status == 1 and "Failed" in shown


def test_the_outer_bar_is_followed_though_an_inner_bar_wrote_first(once):
    status, shown, _ = once(
        [
            json_line(label="inner", ago=3, elapsed=2, done=4, total=10),
            json_line(label="outer", ago=3, elapsed=2, done=0, total=2),
            json_line("end", label="inner", elapsed=5, done=10, total=10),
        ]
    )
    assert status == 0 and "outer" in shown and "Finished" not in shown

"""What a bar writes to its record, and that the record cannot harm the job."""

import gc
import io
import json
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from harness import needs_posix, run, script, wait_until

from progressbar_kit import ProgressBar, Snapshot, track
from progressbar_kit._stored.record import file as record_file
from progressbar_kit._stored.record import recorder as recorder_module
from progressbar_kit._stored.record.fields import to_keys
from progressbar_kit._stored.record.reading import to_event
from progressbar_kit.integrations._follower import Follower


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def read(path, *events):
    lines = [json.loads(line) for line in path.read_text().split("\n")[:-1]]
    return [line for line in lines if not events or line["event"] in events]


def events(path):
    return [line["event"] for line in read(path)]


@pytest.mark.parametrize("mode", ["auto", "live", "plain", "json", "off"])
def test_every_mode_gets_the_same_lines(make_bar, steps, path, mode):
    with make_bar((2, "epoch"), epoch_length=2, mode=mode, record=path, leave=False) as bar:
        for loss in (0.5, float("nan")):
            steps(bar, 1, 0.1)
            bar.report(loss=loss)
            steps(bar, 1, 0.1)
        bar.log(lr=0.1)
    assert events(path) == ["start", "epoch", "notice", "log", "epoch", "end"]
    assert [line["metrics"]["loss"] for line in read(path, "epoch")] == [0.5, "nan"]


def test_json_mode_gains_nothing(make_bar, steps, path, out):
    with make_bar(3, mode="json", record=path) as bar:
        steps(bar, 3)
    shown = [json.loads(line) for line in out.getvalue().splitlines()]
    assert {line["event"] for line in shown} == {"progress", "end"}
    assert "run" not in shown[-1] and shown[-1].items() <= read(path)[-1].items()


def test_a_line_gives_the_means_the_pause_and_a_logged_best_back(make_bar, steps, path):
    with make_bar(9, record=path, minimize="error") as bar:
        bar.log(error=0.5)
        bar.average(loss=2.0)
        steps(bar, 1)
        with bar.paused():
            bar.log(lr=0.1)
            own = bar.snapshot()
    read_back = [to_event(line).snapshot for line in read(path, "log")]
    assert [snapshot.paused for snapshot in read_back] == [False, True]
    assert read_back[1].means == {"loss": 2.0}
    assert (type(read_back[1].best), read_back[1].best) == (type(own.best), own.best)


def test_every_field_of_a_snapshot_is_written():
    assert {*to_keys(Snapshot()), "training_length"} >= set(Snapshot._fields)


def test_the_start_line(path, out):
    list(track(range(7), out=out, record=path))
    start = read(path)[0]
    expected = {"event": "start", "version": 1, "host": socket.gethostname(), "pid": os.getpid()}
    assert {**expected, "length": [7, "iteration"], "iteration": 0}.items() <= start.items()


def test_the_step_that_starts_a_bar_comes_after_its_start(path, out):
    bar = ProgressBar(100, initial=40, out=out, record=path)
    bar.update(5)
    bar.close()
    assert [line["iteration"] for line in read(path)] == [40, 45]


@pytest.mark.parametrize("started", [False, True])
def test_a_resumed_run_appends(make_bar, steps, clock, path, out, started):
    with make_bar(10, record=path) as first:
        steps(first, 4, 0.1)
    second = ProgressBar(10, out=out, clock=clock, record=path)
    if started:
        second.__enter__()
    second.load_state_dict(first.state_dict())
    second.close()
    starts = read(path, "start")
    assert (starts[0]["iteration"], starts[-1]["iteration"]) == (0, 4)
    assert starts[0]["run"] != starts[-1]["run"]


def test_progress_comes_every_2_to_30_seconds(make_bar, steps, path):
    with make_bar(mode="off", record=path, update_interval=1, delay=1e6) as bar:
        steps(bar, 5000)
    times = [line["elapsed"] for line in read(path, "start", "progress")]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert min(gaps) == 2 and max(gaps) == 20 and times[-1] > 4970


def test_progress_goes_on_in_a_stall(make_bar, steps, clock, path):
    bar = make_bar(100, mode="off", record=path)
    steps(bar, 20)
    with bar.stage("backward"):
        clock.now += 100
        wait_until(lambda: any(line["stall"] == "in backward" for line in read(path)))
    assert read(path)[-1]["idle"] == 100


def test_quick_epochs_without_metrics_are_thinned(make_bar, steps, path):
    with make_bar((1000, "epoch"), epoch_length=1, mode="off", record=path) as bar:
        steps(bar, 1000, 1 / 128)
    assert len(read(path, "epoch")) == 7


@pytest.mark.parametrize("mode", ["auto", "plain"])
def test_only_rank_0_records(monkeypatch, path, out, mode):
    monkeypatch.setenv("PMI_RANK", "1")
    list(track("ab", out=out, mode=mode, record=path))
    list(track("ab", out=out, mode=mode, record=path / "not on this machine"))
    assert not path.exists()


@pytest.mark.parametrize("make", [ProgressBar, lambda **options: track("ab", **options)])
@pytest.mark.parametrize("name", ["file/run.jsonl", "."])
def test_a_path_that_cannot_be_opened_raises_at_once(tmp_path, make, name):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="record cannot be opened") as caught:
        make(record=tmp_path / name)
    assert caught.value.filename == str(tmp_path / name)


def test_a_missing_folder_is_made(tmp_path, out):
    list(track("ab", out=out, record=tmp_path / "a" / "b" / "run.jsonl"))
    assert events(tmp_path / "a" / "b" / "run.jsonl") == ["start", "end"]


OTHER_FILES = [b"#!/bin/sh\npython train.py\n", b"x", b'{"event": "start", "time": 1}\n', b"\0\1"]


@pytest.mark.parametrize("content", OTHER_FILES)
def test_a_file_that_is_no_record_is_left_untouched(path, out, monkeypatch, capsys, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="something other than a record"):
        ProgressBar(record=path)
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", str(path))
    list(track("ab", out=out))
    assert path.read_bytes() == content and "other than a record" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["record_v1.jsonl", "record_v1_run.jsonl"])
@pytest.mark.parametrize(("before", "cut"), [(b"", 0), (b"\xef\xbb\xbf", 0), (b"\n", 0), (b"", 99)])
def test_an_earlier_record_is_appended_to(path, out, name, before, cut):
    path.write_bytes(before + (Path(__file__).parents[1] / "data" / name).read_bytes()[cut:])
    list(track("ab", "new", out=out, record=path))
    assert path.read_bytes().count(b'"new"') == 2


def test_a_bar_that_never_starts_writes_nothing(path):
    ProgressBar(record=path), track("ab", record=path)
    gc.collect()
    assert path.read_text() == ""


@needs_posix
def test_no_descriptor_or_thread_is_left(path, out):
    before = len(os.listdir("/dev/fd")), threading.active_count()
    loop = track("ab", out=out, record=path)
    for _ in range(30):
        list(loop)
    assert events(path) == ["start", "end"] * 30
    wait_until(lambda: threading.active_count() <= before[1])
    assert len(os.listdir("/dev/fd")) <= before[0]


def test_a_line_cut_short_does_not_spoil_the_next(path, out):
    path.write_text('{"event": "progress", "ti')
    list(track("ab", out=out, record=path))
    cut, start, _ = path.read_text().splitlines()
    assert cut == '{"event": "progress", "ti' and json.loads(start)["event"] == "start"


def test_bars_that_are_open_together_form_one_run(path, out):
    for _ in track("a", out=out, record=path):
        list(track("ab", out=out, record=path))
    lines = read(path)
    outer, inner = (line["bar"] for line in lines[:2])
    assert [line["bar"] for line in lines] == [outer, inner, inner, outer] and outer != inner
    assert [line["nested"] for line in lines[:2]] == [False, True]
    assert len({line["run"] for line in lines}) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(tmp_path):
    done = run(tmp_path, "for _ in range(3): print(sum(track(range(5), record='/dev/full')))")
    assert done.stdout.count("Finished 5") == 3 and done.stdout.count("10\n") == 3
    assert done.stderr == (
        "progressbar_kit: warning: lines are missing from /dev/full: No space left on device\n"
    )


@needs_posix
def test_a_hung_disk_holds_up_nothing(tmp_path):
    os.mkfifo(tmp_path / "hung")
    source = """
        never_read = os.open("hung", os.O_RDONLY | os.O_NONBLOCK)
        with ProgressBar(record="hung") as bar:
            for step in range(1000):
                bar.log(step=step)
        for _ in range(200):  # A second for each would outlast the test's timeout.
            list(track("ab", record="hung"))
        if not (child := os.fork()):
            list(track("ab", record="child.jsonl"))
            os._exit(0)
        os.waitpid(child, 0)
    """
    log = run(tmp_path, source).stdout
    assert log.count("step=") == 1001 and log.count("Finished 2") == 201
    assert events(tmp_path / "child.jsonl") == ["start", "end"]


def test_lines_wait_for_a_disk_that_comes_back(monkeypatch, make_bar, path):
    append, is_back = record_file.append, threading.Event()
    monkeypatch.setattr(record_file, "_TIMEOUT", 0.01)
    monkeypatch.setattr(record_file, "append", lambda *both: is_back.wait() and append(*both))
    with make_bar(record=path) as bar:
        bar.log(loss=1)
    assert not path.exists()
    is_back.set()
    wait_until(lambda: path.exists() and events(path) == ["start", "log", "end"])


@needs_posix
def test_a_stalled_terminal_does_not_silence_the_record(tmp_path, path, full_pipe):
    source = "with ProgressBar(9, record='run.jsonl') as bar: bar.log(loss=1); hold()"
    job = subprocess.Popen(script(tmp_path, source), cwd=tmp_path, stdout=full_pipe)
    try:
        wait_until(lambda: path.exists() and "progress" in events(path))
    finally:
        job.kill()
        job.wait()
    assert events(path)[:3] == ["start", "log", "progress"]


@needs_posix
def test_a_forked_child_does_not_write_its_parents_lines(tmp_path, path):
    source = """
        with ProgressBar(record="run.jsonl") as bar:
            bar.log(loss=1)
            if not (child := os.fork()):
                bar.log(loss=2)
                sys.exit()
            os.waitpid(child, 0)
    """
    run(tmp_path, source)
    assert events(path) == ["start", "log", "end"]


def test_a_bar_left_open_is_ended_at_exit(tmp_path, path):
    run(
        tmp_path,
        "bar = ProgressBar(9, mode='off', record='run.jsonl'); bar.update(); 1 / 0",
        status=1,
    )
    end = read(path)[-1]
    assert (end["outcome"], end["reason"]) == ("failed", "ZeroDivisionError")


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_framework_is_asked_for_metrics_that_only_the_record_needs(path, is_recorded):
    follower = Follower({"mode": "off", "record": path if is_recorded else None})
    follower.begin(None, 0)
    assert follower.wants_metrics(1) == is_recorded
    follower.end(None)


def test_pandas_reads_it(make_bar, steps, path):
    pandas = pytest.importorskip("pandas")
    for loss in (0.5, float("inf")):
        with make_bar(9, record=path, out=io.StringIO()) as bar:
            steps(bar, 3)
            bar.log(loss=loss)
    lines = pandas.read_json(path, lines=True)
    losses = lines[lines.event == "log"].metrics.str.get("loss").astype(float)
    assert list(losses) == [0.5, float("inf")] and lines.run.nunique() == 2


def test_keras_records_its_metrics_with_no_display(path):
    keras, numpy = pytest.importorskip("keras"), pytest.importorskip("numpy")
    from progressbar_kit.integrations.keras import ProgressBar as ProgressBarCallback

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    ones, callback = numpy.ones((4, 1)), ProgressBarCallback(mode="off", record=path)
    model.fit(ones, ones, epochs=2, validation_data=(ones, ones), callbacks=[callback])
    assert [set(line["metrics"]) for line in read(path, "epoch")] == [{"loss", "val_loss"}] * 2
    assert len(read(path, "start")) == 1


def test_bars_that_threads_open_at_once_form_one_run(path, monkeypatch):
    urandom, together = os.urandom, threading.Barrier(4)

    def slow_urandom(size):  # It lets the other threads in while the run gets its name.
        time.sleep(0.02)
        return urandom(size)

    def work():
        together.wait()
        with ProgressBar(record=path, mode="off"):
            together.wait()

    monkeypatch.setattr(os, "urandom", slow_urandom)
    with ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(work) for _ in range(4)]:
            future.result()
    starts = read(path, "start")
    assert len({line["run"] for line in starts}) == 1
    assert [line["nested"] for line in starts] == [False] * 4


def test_lines_keep_coming_when_the_users_clock_stands_still(make_bar, path, monkeypatch):
    make_bar(record=path)
    monkeypatch.setattr(recorder_module, "monotonic", lambda: time.monotonic() + 21)
    wait_until(lambda: events(path) == ["start", "progress"])


def test_a_clock_may_return_numpy_numbers(path, out):
    with ProgressBar(record=path, mode="json", out=out, clock=lambda: np.float32(time.monotonic())):
        time.sleep(0.01)
    assert events(path) == ["start", "end"] and json.loads(out.getvalue())["event"] == "end"


def test_the_start_line_is_from_before_the_update_that_starts_the_bar(path):
    bar = ProgressBar(10, record=path, mode="off")
    bar.update(9)
    bar.close()
    assert [(line["iteration"], line["fraction"]) for line in read(path)] == [(0, 0), (9, 0.9)]

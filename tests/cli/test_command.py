"""`watch` on a real job, which finishes, fails, stalls, is killed or is started again."""

import configparser
import importlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import TIMEOUT, is_plain, needs_posix, run, script, wait_until

pytestmark = pytest.mark.slow

WATCH = [sys.executable, "-m", "progressbar_kit", "watch", "run.jsonl"]
# The job writes lines and tells of a stall sooner than it would, which spares the tests the wait.
HURRY = """
    from progressbar_kit._core import meter
    from progressbar_kit._stored.record import recorder
    meter._SHORTEST_STALL, recorder._SECONDS_BETWEEN_FRAMES = 0.5, (0.1, 0.1)
"""
JOB = """
    with ProgressBar((3, "epoch"), epoch_length=10, record="run.jsonl", initial=FIRST) as bar:
        for step in range(FIRST, 30):
            time.sleep(0.01)
            bar.average(loss=1 / (1 + step // 10))
            bar.update()
            if step == 24:
                hold("job")
                assert not os.path.exists("fail")
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start_process(command, name):
        with open(tmp_path / name, "w") as log:
            processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def start_job(tmp_path, start):
    def start_and_wait(first=0):
        record = tmp_path / "run.jsonl"
        before = record.stat().st_size if record.exists() else 0
        job = start(script(tmp_path, f"FIRST = {first}", HURRY, JOB), "job.log")
        wait_until(lambda: record.exists() and b'"iteration": 25' in record.read_bytes()[before:])
        return job

    return start_and_wait


@pytest.fixture
def watch_on_a_pty(pty):
    return lambda *options, file="run.jsonl": pty(
        "", command=lambda job: [*WATCH[:-1], file, *options]
    )


def once(folder):
    done = subprocess.run([*WATCH, "--once"], cwd=folder, capture_output=True, timeout=TIMEOUT)
    assert done.stderr == b""
    return done.returncode, done.stdout.decode()


def make_older(record, seconds):
    lines = list(map(json.loads, record.read_text().splitlines()))
    older = [json.dumps({**line, "time": line["time"] - seconds}) + "\n" for line in lines]
    record.write_text("".join(older))


def test_a_job_that_finishes(tmp_path, watch_on_a_pty, start_job):
    terminal = watch_on_a_pty()
    terminal.wait_for("Waiting for a run to start in run.jsonl")
    job = start_job()
    terminal.wait_for(r"epoch 3/3 · iter 25/30")
    assert re.search(rf"process {job.pid}: started \d{{4}}-", terminal.text)
    assert re.search(
        r"^epoch +time +loss\n +1 .* 1.0000\n +2 .* 0.5000\n +total ━", terminal.text, re.M
    )
    status, state = once(tmp_path)
    assert status == 0 and " 83.33% | 25 iter, 2 epoch / 3 epochs" in state
    terminal.release("job")
    lines = terminal.finish()
    assert "Finished 3 epochs (30 iter)" in terminal.text and "total" not in terminal.text
    assert len([line for line in lines if re.match(r" +\d ", line)]) == 3


def test_a_job_that_fails_with_watch_redirected(tmp_path, start, start_job):
    start_job()
    watcher, log = start(WATCH, "watch.log"), tmp_path / "watch.log"
    wait_until(lambda: "25 iter" in log.read_text())
    (tmp_path / "fail").touch()
    (tmp_path / "job").touch()
    assert watcher.wait(TIMEOUT) == 1 and once(tmp_path)[0] == 1
    *_, last = log.read_text().splitlines()
    assert last.startswith("Failed (AssertionError) at 25 iter") and is_plain(log.read_text())


def test_a_job_that_stalls_and_ctrl_c(watch_on_a_pty, start_job):
    job = start_job()
    terminal = watch_on_a_pty()
    terminal.wait_for(r"no step for 0:\d\d")
    terminal.type("\x03")
    terminal.finish()
    assert "Traceback" not in terminal.text and "no news" not in terminal.text
    assert terminal.text.count("this epoch") == 1 and job.poll() is None


def test_a_job_that_is_killed_and_started_again(tmp_path, watch_on_a_pty, start_job):
    job = start_job()
    job.kill()
    job.wait()
    make_older(tmp_path / "run.jsonl", 250)
    status, state = once(tmp_path)
    assert (
        status == 1 and re.search(r"no news for 0:04:1\d \| 25 iter", state) and "ETA" not in state
    )

    terminal = watch_on_a_pty()
    terminal.wait_for(r"no news for 0:04:\d\d")
    assert "83%" in terminal.text and "ETA" not in terminal.text
    with open(tmp_path / "run.jsonl", "a") as record:
        record.write('{"event": "progress", "time": 1')
    start_job(first=20)
    terminal.wait_for(r"resumed from iteration 20\n(.*\n)*.*ETA")
    terminal.release("job")
    terminal.finish()
    assert "no news" not in terminal.text and "Finished 3 epochs" in terminal.text


@pytest.mark.parametrize(
    "renderer", ["None", "Renderer(20, 'blocks')", "SmoothRenderer(9, metrics=['val_*'])"]
)
def test_watch_draws_what_the_job_draws(tmp_path, pty, watch_on_a_pty, renderer):
    source = f"""
        from progressbar_kit import SmoothRenderer
        now = 0
        options = dict(record="run.jsonl", clock=lambda: now, renderer={renderer}, unit="img")
        with ProgressBar((3, "epoch"), label="net", minimize="val_loss", **options) as bar:
            for epoch in bar.epochs():
                for step in bar.track(range(4)):
                    if (epoch, step) == (2, 2):
                        now += 3
                        hold()
                    with bar.stage("forward"):
                        now += 3
                    bar.average(loss=1 / (1 + epoch))
                    bar.tally(tokens=512)
                bar.log(val_loss=0.3 + epoch / 10)
    """
    job = pty(source)
    drawn = job.wait_for(r"0:33")
    record = tmp_path / "run.jsonl"
    wait_until(lambda: '"elapsed": 33' in record.read_text())
    # With the job's clock ahead of ours, no time has passed since the last line.
    copy = tmp_path / "copy.jsonl"
    copy.write_text(record.read_text())
    make_older(copy, -1000)
    os.utime(copy, (time.time() + 1000,) * 2)
    heading, *watched = watch_on_a_pty("--once", file=copy.name).finish(release=False)
    assert watched == drawn and "process" in heading
    ended = job.finish()
    # A closing line keeps the widths of the block before it, which this `watch` has never drawn.
    watched = watch_on_a_pty("--once").finish()[1:]
    assert [re.sub(" +━+", "", row) for row in watched] == [
        re.sub(" +━+", "", row) for row in ended
    ]


def test_nested_bars_get_a_row_and_do_not_end_the_run(tmp_path, start, watch_on_a_pty):
    source = """
        for name in track(["first", "second"], "outer", record="run.jsonl"):
            for item in track(range(4), name, record="run.jsonl"):
                if (name, item) == ("second", 3):
                    hold("job")
    """
    start(script(tmp_path, HURRY, source), "job.log")
    wait_until((tmp_path / "run.jsonl").exists)
    terminal = watch_on_a_pty()
    terminal.wait_for(r"^outer .* 1/2 .*\n *second .* 3/4")
    terminal.release("job")
    _, closing = terminal.finish()
    assert re.match("outer +━+ Finished 2 iter", closing)


def test_the_bars_of_workers_get_rows(tmp_path, start, watch_on_a_pty):
    source = """
        import multiprocessing
        def work(name):
            for item in track(range(4), name):
                if item == 3:
                    hold("job")
        if __name__ == "__main__":
            with multiprocessing.Pool(2) as pool:
                list(track(pool.imap(work, ["left", "right"]), "all", total=2, record="run.jsonl"))
    """
    start(script(tmp_path, HURRY, source), "job.log")
    wait_until((tmp_path / "run.jsonl").exists)
    terminal = watch_on_a_pty()
    terminal.wait_for(r"^all .* 0/2 .*(\n +(left|right) .* 3/4.*){2}")
    terminal.release("job")
    assert len(terminal.finish()) == 2


def test_the_next_loop_of_a_job_is_followed(tmp_path, start):
    source = """
        for _ in track("a", "first", record="run.jsonl"):
            hold()
        for _ in track("a", "second", record="run.jsonl"):
            time.sleep(0.3)
    """
    watcher, log = start(WATCH, "watch.log"), tmp_path / "watch.log"
    start(script(tmp_path, source), "job.log")
    wait_until(lambda: "first: " in log.read_text())
    (tmp_path / "go").touch()
    assert watcher.wait(TIMEOUT) == 0
    assert re.findall(r"(\w+): Finished", log.read_text()) == ["first", "second"]


@needs_posix
def test_a_reader_that_leaves(tmp_path):
    run(
        tmp_path, "bar = ProgressBar(record='run.jsonl')\nfor n in range(999): bar.log(x='y' * 500)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(WATCH, cwd=tmp_path, **pipes) as watcher:
        watcher.stdout.readline()
        watcher.stdout.close()
        assert (watcher.stderr.read(), watcher.wait(TIMEOUT)) == (b"", 0)


def test_the_installed_command(monkeypatch, capsys):
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    scripts = setup["options.entry_points"]["console_scripts"]
    module, function = re.fullmatch(r"\s*progressbar-kit = (.+):(.+)", scripts).groups()
    monkeypatch.setattr("sys.argv", ["/bin/progressbar-kit", "watch", "--help"])
    with pytest.raises(SystemExit):
        getattr(importlib.import_module(module), function)()
    assert capsys.readouterr().out.startswith("usage: progressbar-kit watch [-h] [--once] PATH")

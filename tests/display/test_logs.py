"""Plain lines: their pace, their destinations, and the choice of a mode."""

import gzip
import io
import logging
import re
import subprocess
from itertools import pairwise

import pytest
from harness import is_plain, run, script, wait_until

from progressbar_kit import ProgressBar, Renderer, track

DATE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


def stamps(text):
    found = re.findall(r"^\[(\d+):(\d\d):(\d\d)\]", text, re.MULTILINE)
    return [int(h) * 3600 + int(m) * 60 + int(s) for h, m, s in found]


def test_a_line(make_bar, steps, out):
    bar = make_bar((10, "epoch"), epoch_length=100, initial=402)
    bar.report(loss=0.43121)
    steps(bar, 16, 0.25)
    assert re.sub(DATE, "DATE", out.getvalue()) == (
        "[0:00:02]  41.00% | 410 iter, 4 epoch / 10 epochs | 4 iters/sec | ETA 0:02:28"
        " | loss=0.4312 | started DATE, resumed from iteration 402\n"
        "[0:00:04]  41.80% | 418 iter, 4 epoch / 10 epochs | 4 iters/sec | ETA 0:02:26"
        " | loss=0.4312\n"
    )


def test_the_first_line_has_the_local_time_of_the_start(tmp_path):
    source = """
        print(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time())))
        with ProgressBar(2, update_interval=1) as bar:
            bar.update()
        print(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time())))
    """
    before, line, *_, after = run(tmp_path, source, env={"TZ": "XXX-7"}).stdout.splitlines()
    assert before <= re.search(f" \\| started ({DATE})$", line)[1] <= after


def test_the_first_line_after_a_loaded_state_says_where_it_resumed(make_bar, steps, out):
    first = make_bar(100, mode="off")
    steps(first, 30)
    second = make_bar(100, delay=5)
    second.load_state_dict(first.state_dict())
    steps(second, 20)
    first_line, *others = out.getvalue().splitlines()
    assert first_line.endswith(", resumed from iteration 30")
    assert others and "started" not in "".join(others)


def test_a_short_bar_writes_only_its_closing_line(out):
    list(track("ab", out=out))
    assert re.fullmatch(r"Finished [^|]*\n", out.getvalue())


def test_the_gap_is_a_tenth_of_the_elapsed_time(make_bar, steps, out):
    steps(make_bar(), 4000)
    for earlier, later in pairwise(stamps(out.getvalue())):
        assert later - earlier == pytest.approx(min(max(earlier / 10, 2), 300), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seconds", "epoch_length"), [(60, 1), (20, 16), (100, 10), (100, 864), (100, None)]
)
def test_three_days(make_bar, clock, out, seconds, epoch_length):
    with make_bar(total := 3 * 86400 // seconds, epoch_length=epoch_length) as bar:
        for step in range(1, total + 1):
            clock.now += seconds
            bar.report(loss=1 / step)
            bar.update()
    log = out.getvalue()
    assert len(log) < 250_000 and is_plain(log)
    assert max(b - a for a, b in pairwise([0, *stamps(log), 3 * 86400])) <= 300


def test_long_epochs_get_a_line_with_their_validation(make_bar, clock, out):
    bar = make_bar((3, "epoch"))
    for epoch in bar.epochs():
        for _ in bar.track(range(2)):
            clock.now += 20
        clock.now += 5
        bar.report(accuracy=epoch)
    assert re.findall(r"\] (epoch .*)", out.getvalue()) == [
        f"epoch {epoch + 1} took 0:00:45 | accuracy={epoch}" for epoch in range(3)
    ]


def test_a_stalled_loop_still_logs(make_bar, tick, out):
    make_bar(10).update(3)
    tick(100)
    assert out.getvalue().startswith("[0:01:40]  30.00% | 3 iter")


def test_a_nested_bar_is_silent_unless_it_outlasts_the_gap(make_bar, steps, clock, out):
    steps(make_bar(), 1000)
    for label, seconds in (("quick", 5), ("slow", 15)):
        for _ in track(range(10), label, out=out, clock=clock):
            clock.now += seconds
    assert "quick" not in out.getvalue()
    assert "] slow: " in out.getvalue() and "slow: Finished 10 iter" in out.getvalue()


@pytest.mark.parametrize(
    ("interval", "counts"),
    [(4, [4, 15, 16]), ((0.5, "epoch"), [5, 15]), ((0.07, "second"), [])],
)
def test_update_interval(make_bar, out, interval, counts):
    bar = make_bar(100, epoch_length=10, update_interval=interval)
    for n in (1, 1, 1, 1, 1, 10, 1, 1):
        bar.update(n)
    assert list(map(int, re.findall(r"(\d+) iter,", out.getvalue()))) == counts


def test_an_interval_in_seconds(make_bar, steps, out):
    steps(make_bar(update_interval=(30, "second")), 100)
    assert stamps(out.getvalue()) == [30, 60, 90]


@pytest.mark.slow
def test_an_interval_is_exact_in_a_fast_loop(out):
    list(track(range(100_000), out=out, update_interval=12_345))
    assert re.findall(r"(\d+) iter /", out.getvalue()) == [str(12_345 * k) for k in range(1, 9)]


def test_a_logger(caplog):
    caplog.set_level(logging.INFO)
    list(track("ab", "100%s", out=logging.getLogger("job"), update_interval=2))
    line, closing = caplog.messages
    assert "100%s: 100.00% | 2 iter" in line and closing.startswith("100%s: Finished 2 iter")


def test_a_compressed_file(tmp_path):
    with gzip.open(tmp_path / "log.gz", "wt") as log:
        list(track("ab", out=log))
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()).startswith(b"Finished 2")


def test_a_renderer_of_ones_own(make_bar, steps, out):
    class Terse:
        def render(self, snapshot, width):
            return [f"at {snapshot.iteration}", "two\nlines"]

    steps(make_bar(renderer=Terse()), 2)
    assert out.getvalue() == "at 2 | two\\nlines\n"


@pytest.mark.parametrize(
    ("options", "drawn"),
    [({"bar_length": 6}, "━━━───"), ({"renderer": Renderer(4, "blocks")}, "[██  ]")],
)
def test_live_can_be_forced(make_bar, out, options, drawn):
    make_bar(2, mode="live", update_interval=1, **options).update()
    assert drawn in out.getvalue() and "\x1b7" in out.getvalue()


@pytest.mark.parametrize(
    ("env", "mode", "draws"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2"}, "auto", False),
        ({"RANK": "16"}, "auto", True),
        ({"RANK": "16", "WORLD_SIZE": "2"}, "auto", True),
        ({"RANK": "16", "SLURM_PROCID": "1"}, "auto", False),
        ({"LOCAL_RANK": "1", "WORLD_SIZE": "2"}, "auto", False),
        ({"LOCAL_RANK": "0", "NODE_RANK": "1", "WORLD_SIZE": "2"}, "auto", False),
        ({"LOCAL_RANK": "0", "WORLD_SIZE": "2"}, "auto", True),
        ({"PMI_RANK": "3"}, "auto", False),
        ({"OMPI_COMM_WORLD_RANK": "1"}, "auto", False),
        ({"SLURM_PROCID": "1"}, "auto", False),
        ({"RANK": "0", "SLURM_PROCID": "1"}, "auto", True),
        ({"RANK": "first", "SLURM_ARRAY_TASK_ID": "4"}, "auto", True),
        ({"PMI_RANK": "1"}, "plain", True),
        ({"PMI_RANK": "1", "PROGRESSBAR_KIT_MODE": "plain"}, "auto", True),
        ({"PROGRESSBAR_KIT_MODE": "off"}, "auto", False),
        ({"PROGRESSBAR_KIT_MODE": "off"}, "plain", True),
    ],
)
def test_rank_and_mode(monkeypatch, out, env, mode, draws):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    list(track("ab", out=out, mode=mode))
    assert bool(out.getvalue()) == draws


def test_stdout_is_taken_when_the_bar_starts(monkeypatch):
    bar = ProgressBar()
    monkeypatch.setattr("sys.stdout", later := io.StringIO())
    bar.close()
    assert later.getvalue().startswith("Finished")


def test_lines_wait_for_the_jobs_own_to_end(tmp_path):
    source = """
        with ProgressBar(2, update_interval=1) as bar:
            print("before")
            print("step", end="")
            bar.update()
            print(" ok")
            print("unfinished", end="", flush=True)
            bar.update()
    """
    log = run(tmp_path, source, env={"FORCE_COLOR": "1"}).stdout
    starts = [line[:10] for line in log.splitlines()]
    assert [re.sub(r"\[.*", "[", start) for start in starts] == [
        *("before", "step ok", "[", "unfinished", "[", "Finished 2")
    ]
    assert is_plain(log)


def test_progress_is_in_the_file_after_a_kill(tmp_path):
    command = script(tmp_path, "for item in track(range(10)):\n    item < 4 or hold()")
    with open(tmp_path / "log", "w") as log:
        job = subprocess.Popen(command, stdout=log, cwd=tmp_path)
    try:
        wait_until((tmp_path / "log").read_text)
    finally:
        job.kill()
        job.wait()
    assert re.fullmatch(r"(\[.*\]  40.00% \| 4 iter .*\n)+", (tmp_path / "log").read_text())

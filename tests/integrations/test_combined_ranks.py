"""The figures of two and three real gloo processes, which share a ``tcp://`` store."""

import json
import os
import socket
import subprocess

import pytest
from harness import TIMEOUT, needs_posix, script
from pytest import approx

pytest.importorskip("torch")
pytestmark = needs_posix

START = """
    import math, threading, torch
    from progressbar_kit._processes import rank_watcher
    from progressbar_kit.integrations.torch import watch_ranks
    rank, world, port = map(int, sys.argv[1:])
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", None, world, rank)
    barrier = torch.distributed.barrier

    def wait_for_calls(owner, name, how_many):  # These are calls by the watcher's thread.
        calls, original = threading.Semaphore(0), getattr(owner, name)
        setattr(owner, name, lambda *arguments: (original(*arguments), calls.release())[0])
        for _ in range(how_many):
            calls.acquire()
"""


def launch(folder, source, world=2, mode="json"):
    """Return rank 0's lines, having checked that no rank wrote anything else."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, ranks = script(folder, START, source), []
    for rank in range(world):
        env = {**os.environ, "PROGRESSBAR_KIT_MODE": "auto" if rank else mode}
        arguments = [*command, *map(str, (rank, world, port))]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        ranks.append(subprocess.Popen(arguments, cwd=folder, env=env, text=True, **pipes))
    try:
        (log, errors), *others = [rank.communicate(timeout=TIMEOUT) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert (errors, others) == ("", [("", "")] * (world - 1))
    return [json.loads(line) if mode == "json" else line for line in log.splitlines()]


def of_kind(events, *kinds):
    return [event for event in events if event["event"] in kinds]


TRAINING = """
    with ProgressBar((3, "epoch"), minimize="loss") as bar:
        watch_ranks(bar, combine=COMBINE)
        for epoch in bar.epochs():
            for step in bar.track(range(5)):
                bar.average(loss=torch.tensor(rank * (2.0 - epoch) + epoch / 10), weight=rank + 1)
                bar.tally(samples=10 * (rank + 1))
            bar.report(rank=rank)
            barrier()
"""


@pytest.mark.parametrize(("world", "mean_rank", "samples"), [(2, 2 / 3, 150), (3, 4 / 3, 300)])
def test_epoch_lines_and_the_closing_line_are_exact(tmp_path, world, mean_rank, samples):
    events = of_kind(launch(tmp_path, TRAINING.replace("COMBINE", "True"), world), "epoch", "end")
    assert [(e["metrics"], e["tallies"], e["ranks"]) for e in events] == [
        (
            {"loss": approx(mean_rank * (2 - epoch) + epoch / 10), "rank": 0},
            {"samples": samples * (epoch + 1)},
            f"{world} ranks",
        )
        for epoch in (0, 1, 2, 2)
    ]
    assert events[-1]["best"]["epoch"] == 3  # By rank 0's own loss it would be the first.


def test_without_combining_the_lines_say_whose_figures_they_have(tmp_path):
    lines = launch(tmp_path, TRAINING.replace("COMBINE", "False"), mode="plain")
    assert len(lines) >= 4 and all("rank 0 of 2" in line for line in lines)
    assert "loss=0.2" in lines[-1] and "samples 150" in lines[-1]


def test_log_lines_and_live_figures(tmp_path):
    source = """
        with ProgressBar(30) as bar:
            watch_ranks(bar, combine=True)
            for step in bar.track(range(1, 31)):
                bar.average(loss=step + 100.0 * rank)
                step % 10 or bar.log()
                if step == 15:
                    while rank == 0 and bar.snapshot().metrics["loss"] != 63:
                        time.sleep(0.05)
                    barrier()
                    rank or bar.report(alone=1)
    """
    events = of_kind(launch(tmp_path, source), "log", "end")
    assert [(e["metrics"]["loss"], e["ranks"]) for e in events] == [
        (mean, "2 ranks") for mean in (55.5, 65.5, 75.5, 75.5)
    ]


def test_a_state_saved_just_after_a_line_has_its_best_value(tmp_path):
    source = """
        with ProgressBar(2, minimize="loss") as bar:
            watch_ranks(bar, combine=True)
            for loss in bar.track([3.0, 1.0]):
                barrier()
                time.sleep(rank * 0.3)
                bar.average(loss=loss + rank)
                bar.log()
                best = bar.state_dict()["best"]
                rank or print(f'{{"event": "saved", "best": {best and best["value"]}}}')
    """
    assert [event["best"] for event in of_kind(launch(tmp_path, source), "saved")] == [3.5, 1.5]


def test_means_over_different_steps_are_not_combined(tmp_path):
    source = """
        with ProgressBar(20) as bar:
            watch_ranks(bar, combine=True)
            for step in bar.track(range(1, 21)):
                barrier()
                bar.average(loss=step + 100.0 * rank)
                if step % 10 == 0 or (step, rank) == (8, 0):
                    bar.log({} if rank else {"only_here": 1})
    """
    events = of_kind(launch(tmp_path, source), "log")
    assert [(e["metrics"]["loss"], e["ranks"]) for e in events] == [
        (4.5, "1 of 2 ranks"),
        (9.5, "1 of 2 ranks"),
        (65.5, "2 ranks"),
    ]


def test_a_dead_rank_is_left_out_and_the_loop_does_not_wait(tmp_path):
    source = """
        with ProgressBar((3, "epoch")) as bar:
            watch_ranks(bar, combine=True)
            barrier()
            rank == 2 and os._exit(0)
            for epoch in bar.epochs():
                for step in bar.track(range(5)):
                    bar.average(loss=float(rank))
            rank or print('{"event": "loop over"}')
    """
    events = of_kind(launch(tmp_path, source, 3), "loop over", "epoch", "end")
    assert [e["event"] for e in events] == ["loop over", "epoch", "epoch", "epoch", "end"]
    assert {(e["metrics"]["loss"], e["ranks"]) for e in events[1:]} == {(0.5, "2 of 3 ranks")}


def test_a_nan_on_any_rank_is_told_with_the_rank(tmp_path):
    source = """
        with ProgressBar(10) as bar:
            watch_ranks(bar)
            for step in bar.track(range(1, 11)):
                bar.average(loss=math.nan if (rank, step) == (1, 7) else 1.0)
                bar.report(norm=math.inf if (rank, step) == (0, 2) else 1.0)
            barrier()
    """
    assert [event["text"] for event in of_kind(launch(tmp_path, source), "notice")] == [
        "norm is inf on rank 0 at iteration 2",
        "loss is nan on rank 1 at iteration 7",
    ]


def test_an_earlier_bars_reports_blame_nobody(tmp_path):
    source = """
        now, rank_watcher.seconds_between_reports = 0, lambda world: 0.1
        with ProgressBar(mode="off") as bar:
            watch_ranks(bar)
            wait_for_calls(rank_watcher, "publish", 1)
            barrier()
        with ProgressBar(99, clock=lambda: now, leave=False) as bar:
            if rank == 0:  # The other rank has yet to begin its second bar.
                watch_ranks(bar)
                for now in range(1, 9):
                    bar.update()
                now += 60
                wait_for_calls(rank_watcher.Judge, "look", rank_watcher._MISSED_REPORTS + 2)
                print(f'{{"event": "stall", "where": "{bar.snapshot().stall}"}}')
            barrier()
    """
    (stall,) = of_kind(launch(tmp_path, source), "stall")
    assert "rank 1" not in stall["where"] and stall["where"] != "None"


def test_each_restart_and_each_bar_has_keys_of_its_own(monkeypatch):
    from progressbar_kit._processes.rank_store import next_prefix

    before = [next_prefix(), next_prefix()]
    monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", "1")
    assert before[0] != before[1] and next_prefix().split("/")[1] != before[0].split("/")[1]


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_the_others_end_quietly_after_the_stores_host(tmp_path, ending):
    source = f"""
        with ProgressBar(leave=False) as bar:
            watch_ranks(bar, combine=True)
            bar.average(loss=1.0)
            wait_for_calls(rank_watcher, "publish", 1)
            barrier()
            if rank == 0:
                print('{{"event": "host ends"}}', flush=True)
                {ending}
            else:
                while any("ranks" in thread.name for thread in threading.enumerate()):
                    time.sleep(0.01)
                bar.log()
    """
    assert of_kind(launch(tmp_path, source), "host ends", "end") == [{"event": "host ends"}]

"""The bars that workers make for themselves are rows in their parent's block."""

import json
import multiprocessing
import os
import re
import signal
import sys

import pytest
from harness import needs_executor, needs_posix, run, wait_until

pytestmark = pytest.mark.interpreter

METHODS = multiprocessing.get_all_start_methods()
WORK = """
    import multiprocessing, warnings
    from concurrent.futures import ProcessPoolExecutor
    from progressbar_kit import track_file
    from progressbar_kit._display.display import DISPLAY
    warnings.simplefilter("ignore", DeprecationWarning)

    def shard(index):
        with ProgressBar(4, label=f"shard{index}") as bar:
            bar.report(loss=0.25)
            bar.update()
            open(f"in{index}", "w").close()
            hold("seen")

    def short(index):
        return sum(track(range(3), "short"))

    def until(condition):
        while not condition():
            time.sleep(0.01)
"""
TWO_ROWS = r"(?s)shards.*(^ +shard\d [^\n]*25%[^\n]*1/4[^\n]*loss 0.25.*){2}"
POOLS = {
    "Pool": "with context.Pool(2) as pool:\n list(track(pool.imap(shard, range(2)), 'shards'))",
    "executor": "with ProgressBar(label='shards'), ProcessPoolExecutor(2, context) as pool:\n"
    " list(pool.map(shard, range(2)))",
    "Process": "workers = [context.Process(target=shard, args=[i]) for i in range(2)]\n"
    "[worker.start() for worker in workers]; hold('in0'); hold('in1')\n"
    "[worker.join() for worker in track(workers, 'shards')]",
}


def main(source, method="spawn"):
    lines = [f"context = multiprocessing.get_context('{method}')", *source.splitlines()]
    return "if __name__ == '__main__':\n" + "".join(f"    {line}\n" for line in lines)


def see_rows_come_and_go(terminal, rows=TWO_ROWS):
    terminal.wait_for(rows)
    terminal.release("seen")
    return terminal.finish()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
def test_rows_with_metrics_come_and_go(pty, tmp_path_factory, pool, method):
    temporary = tmp_path_factory.mktemp("t")
    terminal = pty([WORK, main(pool, method)], columns=100, env={"TMPDIR": str(temporary)})
    lines = see_rows_come_and_go(terminal)
    # A worker that began before the parent's bar may have logged a line by then.
    assert [line for line in lines if "shards" in line] == lines[-1:]
    assert pool == POOLS["Process"] or len(lines) == 1
    assert os.listdir(temporary) == []


def test_joblib(pty):
    pytest.importorskip("joblib")
    source = """
        from joblib import Parallel, delayed
        with ProgressBar(label="shards"):
            Parallel(2)(delayed(shard)(index) for index in range(2))
    """
    assert len(see_rows_come_and_go(pty([WORK, source], columns=100))) == 1


def test_a_bare_fork_and_a_file(pty):
    source = """
        with ProgressBar(label="parent"):
            if os.fork() == 0:
                with track_file(__file__, "rb", label="reading") as file:
                    file.read(1)
                    hold("seen")
                os._exit(0)
            os.wait()
    """
    assert len(see_rows_come_and_go(pty([WORK, source]), r"parent.*\n +reading")) == 1


def test_a_parent_that_only_expects_workers(pty):
    source = """from progressbar_kit.integrations._hidden_bar import expect_workers
close = expect_workers()
with context.Pool(2) as pool:
    pool.map(shard, range(2), 1)
    list(track("ab", "own"))
    close()
    pool.apply(short, [0])"""
    own, short = see_rows_come_and_go(pty([WORK, main(source)], columns=100), r"shard\d.*\n.*shard")
    assert re.match("own.*Finished", own) and short.startswith("short: Finished 3")


@pytest.mark.parametrize("method", METHODS)
def test_a_log_gets_short_bars_only_while_the_parent_has_none(tmp_path, method):
    source = """with context.Pool(2) as pool:
    pool.apply(short, [0])
    with ProgressBar(update_interval=99) as bar:
        pool.map(short, range(300))
        assert bar.snapshot().iteration == 0
    pool.apply(short, [0])"""
    done = run(tmp_path, WORK, main(source, method))
    ends = re.findall(r"^(\w*):? ?Finished", done.stdout, re.MULTILINE)
    assert ends == ["short", "", "short"] and done.stderr == ""


@pytest.mark.parametrize("mode", ["plain", "json"])
def test_a_bar_that_lasts_or_fails_shows_in_a_log(tmp_path, mode):
    work = """
        def lasts_and_fails():
            now = 0
            for now in track([0, 1000, 1000], "long", clock=lambda: now):
                pass
            with ProgressBar(label="bad"):
                raise KeyError
    """
    source = f"""with ProgressBar(mode="{mode}"), context.Pool(1) as pool:
    pool.apply_async(lasts_and_fails).wait()"""
    text = run(tmp_path, WORK, work, main(source)).stdout
    if mode == "json":
        events = [(line["label"], line["event"]) for line in map(json.loads, text.splitlines())]
        assert {("long", "progress"), ("long", "end"), ("bad", "end")} <= set(events)
    else:
        assert re.search(r"(?s)\] long: .*long: Finished.*bad: Failed \(KeyError", text)


def test_a_worker_that_sends_its_output_elsewhere_keeps_its_lines(tmp_path):
    work = """
        def logged():
            with open("log", "w") as sys.stdout:
                short(0)
            sys.stdout = sys.__stdout__
            list(track("ab", mode="json"))
    """
    source = "with ProgressBar(), context.Pool(1) as pool:\n pool.apply(logged)"
    assert '"finished"' in run(tmp_path, WORK, work, main(source)).stdout
    assert "short: Finished 3" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("method", METHODS)
def test_prints_and_failures_stay_whole_above_the_block(pty, method):
    work = """
        def talk():
            with ProgressBar(label="talk\\x1b[2J\\n"):
                hold("seen")
                print("a\\nb\\nc")
                print("d", "e", file=sys.stderr)
                raise KeyError
    """
    source = """with context.Pool(1) as pool, ProgressBar(9, label="parent"):
    pool.apply_async(talk).wait()"""
    terminal = pty([WORK, work, main(source, method)], columns=120)
    *printed, failed, _ = see_rows_come_and_go(terminal, r"talk\\x1b\[2J\\n")
    assert printed == ["a", "b", "c", "d e"] and re.fullmatch(r"talk\S+ Failed [^━─]*", failed)


def test_rows_that_do_not_fit_are_counted(pty):
    source = (
        "with ProgressBar(label='shards'), context.Pool(6) as pool:\n pool.map(shard, range(6))"
    )
    terminal = pty([WORK, main(source)], rows=5)
    assert len(see_rows_come_and_go(terminal, r"(?s)shards.*shard\d.*4 more bars hidden")) == 1


@needs_executor
def test_a_killed_workers_row_goes(tmp_path):
    source = """with ProgressBar():
    (worker := context.Process(target=shard, args=[0])).start()
    until(lambda: [row.label for row in DISPLAY.worker_rows()] == ["shard0"])
    worker.kill()
    until(lambda: not DISPLAY.worker_rows())"""
    run(tmp_path, WORK, main(source))


def test_a_moving_worker_keeps_the_parent_from_being_stalled(tmp_path):
    source = """now = 0
with context.Pool(1) as pool, ProgressBar(9, clock=lambda: now) as bar:
    now = 1
    bar.update()
    now = 100
    assert bar.snapshot().stall is not None
    pool.apply(short, [0])
    until(lambda: bar.snapshot().stall is None)"""
    run(tmp_path, WORK, main(source))


@pytest.mark.parametrize("sent", ["SIGSTOP", "SIGKILL"])
def test_a_worker_never_waits_for_its_parent(pty, tmp_path, sent):
    work = """
        import signal
        def busy(remote):
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            shard(0)
            for index in range(500):
                list(track("ab", leave=False))
                remote.report(text="x" * 1000)
                remote.update()
            open("done", "w").close()
    """
    source = """with ProgressBar() as bar:
    (worker := context.Process(target=busy, args=[bar.remote()])).start()
    worker.join()"""
    terminal = pty([WORK, work, main(source)])
    terminal.wait_for("shard0")
    terminal.process.send_signal(getattr(signal, sent))
    terminal.release("seen")
    wait_until((tmp_path / "done").exists)
    if sent == "SIGSTOP":
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("Finished 500")


def test_another_job_is_no_worker_and_its_workers_are_its_own(tmp_path):
    source = """import subprocess
if len(sys.argv) == 1:
    with ProgressBar(leave=False):
        subprocess.run([sys.executable, __file__, "other"], check=True)
else:
    with context.Pool(1) as pool:
        pool.apply(short, [0])
    list(track("ab", "other"))"""
    text = run(tmp_path, WORK, main(source)).stdout
    assert "short: Finished" in text and "other: Finished" in text


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs to change its user")
def test_another_users_process_cannot_join(tmp_path):
    work = """
        def as_nobody():
            os.setuid(65534)
            short(0)
    """
    source = "with ProgressBar(), context.Pool(1) as pool:\n pool.apply(as_nobody)"
    done = run(tmp_path, WORK, work, main(source))
    assert "short: Finished" in done.stdout and done.stderr == ""


def test_what_a_worker_writes_is_only_input(tmp_path):
    work = """
        from progressbar_kit._processes import shared_memory
        def scribble(remote):
            remote.update()
            remote._memory.count[0] = float("nan")
            remote._memory.write({"a": 1, "b": [1.0, {}], "c": [None, 2]})
            memory = shared_memory.attach((multiprocessing.parent_process().pid, "rows"))
            odd = {"label": "x" * 5000, "iteration": "many", "fraction": 7, "metrics": [1]}
            memory.write([3, odd, *[{}] * 100])
            hold()
    """
    source = """with ProgressBar(mode="live") as bar:
    context.Process(target=scribble, args=[bar.remote()], daemon=True).start()
    until(DISPLAY.worker_rows)
    first, *others = DISPLAY.worker_rows()
    assert (len(first.label), first.iteration, first.fraction, len(others)) == (1000, 0, None, 14)
    assert (bar.snapshot().iteration, bar.snapshot().metrics) == (0, {"b": "?"})"""
    assert run(tmp_path, WORK, work, main(source)).stderr == ""


@needs_posix
@pytest.mark.parametrize("has_proc", [True, False])
def test_systems_without_memfd_or_proc(tmp_path, tmp_path_factory, has_proc):
    setup = f"""
        from progressbar_kit._processes import shared_memory
        vars(os).pop("memfd_create", None)
        shared_memory._HAS_PROC &= {has_proc}
    """
    source = """with ProgressBar() as bar, context.Pool(1) as pool:
    pool.apply(short, [0])
    pool.apply(bar.remote().update)
    for entry in os.scandir(os.environ["TMPDIR"]):
        assert entry.stat().st_mode & 0o077 == 0
    if os.fork() == 0:
        bar.remote().update()
        os._exit(0)
    os.wait()"""
    temporary = tmp_path_factory.mktemp("t")
    done = run(tmp_path, WORK, setup, main(source), env={"TMPDIR": str(temporary)})
    assert "short" not in done.stdout and "Finished 2" in done.stdout
    assert done.stderr == "" and os.listdir(temporary) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_without_workers_nothing_is_shared(tmp_path):
    source = """
        import threading
        assert threading.active_count() == 1
        before = os.listdir("/proc/self/fd")
        with ProgressBar():
            assert os.listdir("/proc/self/fd") == before
    """
    run(tmp_path, source)

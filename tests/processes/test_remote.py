"""Worker processes that count through `bar.remote()`."""

import multiprocessing
import os
import pickle
import re

import pytest
from harness import needs_executor, needs_posix, run

from progressbar_kit import ProgressBar

pytestmark = pytest.mark.interpreter

WORK = """
    import multiprocessing, warnings
    from concurrent.futures import ProcessPoolExecutor
    warnings.simplefilter("ignore", DeprecationWarning)
    def work(remote):
        for index in remote.track(range(1000), "inner"):
            remote.update()
        remote.update(0.5)
        remote.report(last=index)
"""
POOLS = [
    pytest.param("context.Pool(2, maxtasksperchild=3)", id="Pool"),
    pytest.param("ProcessPoolExecutor(2, context)", id="executor", marks=needs_executor),
]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize("pool", POOLS)
def test_the_count_is_exact_with_the_results(tmp_path, tmp_path_factory, method, pool):
    source = f"""
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with {pool} as pool:
                # With no chunksize, Pool divides by its workers, which may all be being replaced.
                list(pool.map(abs, range(4), chunksize=1))  # it is there before the bars
                for _ in range(2):
                    with ProgressBar(8004) as bar:
                        list(pool.map(work, [bar.remote()] * 8, chunksize=1))
                        assert bar.snapshot().iteration == 8004
    """
    temporary = tmp_path_factory.mktemp("t")  # short, for the forkserver's socket
    done = run(tmp_path, WORK, source, env={"TMPDIR": str(temporary), "TEMP": str(temporary)})
    assert len(re.findall("Finished 8004 iter .* last=999", done.stdout)) == 2
    assert done.stderr == "" and os.listdir(temporary) == []


@needs_executor
def test_joblib(tmp_path):
    pytest.importorskip("joblib")
    source = """
        from joblib import Parallel, delayed
        for backend in ("loky", "threading"):
            with ProgressBar() as bar:
                Parallel(2, backend)(delayed(work)(bar.remote()) for _ in range(8))
    """
    assert run(tmp_path, WORK, source).stdout.count("Finished 8004 iter") == 2


@needs_posix
def test_children_forked_from_a_process_that_has_counted(tmp_path):
    source = """
        with ProgressBar() as bar:
            work(remote := bar.remote())
            for _ in range(4):
                if os.fork() == 0:
                    for _ in range(100):
                        work(remote)
                    sys.exit()
            for _ in range(4):
                os.wait()
    """
    assert "Finished 401200.5 iter" in run(tmp_path, WORK, source).stdout


def test_a_workers_loop_is_a_line_until_it_is_killed(pty):
    source = """
        def slow(remote):
            remote.update(3)
            for index in remote.track("abcd", "shard"):
                index == "a" or hold("never")
        if __name__ == "__main__":
            with ProgressBar(10) as bar:
                context = multiprocessing.get_context("spawn")
                worker = context.Process(target=slow, args=[bar.remote()])
                worker.start()
                hold("seen")
                worker.kill()
                hold()
    """
    terminal = pty([WORK, source])
    lines = terminal.wait_for(r"^ *shard [━╸─]+  25%")
    assert "30%" in lines[0]
    terminal.release("seen")
    terminal.wait_for(r"3/10.*\Z")
    assert re.search(r"Stopped at 3\b", terminal.finish()[0])


def test_after_the_bar_has_closed(tmp_path, out):
    with ProgressBar(out=out) as bar:
        remote = bar.remote()
        remote.update(2)
        sent = pickle.dumps(remote)
    with open(tmp_path / "data", "w+b") as data:  # may take the same descriptor
        data.write(bytes(50_000))
        for handle in (remote, pickle.loads(sent), bar.remote()):
            handle.update()
            handle.report(late=1)
            assert list(handle.track("ab")) == ["a", "b"]
    assert bar.snapshot().iteration == 2 and not any((tmp_path / "data").read_bytes())


@needs_posix
def test_without_memfd_only_the_owner_removes_the_file(tmp_path, tmp_path_factory):
    source = """
        import tempfile
        from progressbar_kit._processes import shared_memory
        shared_memory._HAS_PROC = False
        with ProgressBar() as bar:
            remote = bar.remote()
            if os.fork() == 0:
                remote.update()
                sys.exit()
            os.wait()
            assert len(os.listdir(tempfile.gettempdir())) == 2  # The other is for the rows.
    """
    temporary = tmp_path_factory.mktemp("t")
    done = run(tmp_path, WORK, source, env={"TMPDIR": str(temporary)})
    assert "Finished 1 " in done.stdout and done.stderr == "" and os.listdir(temporary) == []


@needs_posix
def test_a_worker_that_cannot_open_the_memory_warns_once(tmp_path, out):
    source = """
        import pickle, resource
        with open("handle", "rb") as file:
            sent = file.read()
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        for _ in range(3):
            pickle.loads(sent).update()
        # glibc opens a library to end a daemon thread at exit, and aborts if it cannot.
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    """
    with ProgressBar(out=out) as bar:
        (tmp_path / "handle").write_bytes(pickle.dumps(bar.remote()))
        warnings = run(tmp_path, source).stderr.splitlines()
    assert len(warnings) == 1 and all("cannot count" in line for line in warnings)


def test_a_workers_total_of_minus_one_is_unknown(make_bar, terminal, tick):
    screen = terminal()
    remote = make_bar(10, out=screen.out).remote()
    for _ in remote.track("ab", "shard", total=-1):
        tick(1)
        (row,) = [line for line in screen.lines if "shard" in line]
        assert "%" not in row and "ETA" not in row


def test_wrong_arguments_and_large_reports(make_bar):
    remote = (bar := make_bar()).remote()
    for call in (lambda: remote.update(-1), lambda: remote.track(3), lambda: remote.report(3)):
        with pytest.raises((TypeError, ValueError), match="must be"):
            call()
    for index in range(40):
        remote.report({f"text{index}": "x" * 5000})
    assert bar.snapshot().metrics["text39"] == "x" * 1000


@needs_posix
def test_a_fork_from_another_thread_during_a_late_import(tmp_path):
    source = """
        import threading, warnings
        from progressbar_kit.callbacks import LambdaCallback
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        def fork():
            if (child := os.fork()) == 0:
                import inspect
                os._exit(0)
            os.waitpid(child, 0)
        def in_the_middle(event, arguments):
            if event == "import" and arguments[0] == "dis" and not thread.ident:
                thread.start()
                time.sleep(0.2)
        thread = threading.Thread(target=fork)
        sys.addaudithook(in_the_middle)
        LambdaCallback(print)  # It imports inspect, which imports dis.
        thread.join()
        print("joined")
    """
    assert run(tmp_path, source).stdout == "joined\n"

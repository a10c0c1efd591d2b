"""Threads, forks and the interpreter's exit."""

import copy
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from harness import FORKS, needs_posix, run
from preemption import PACKAGE, points, switch

from progressbar_kit import ProgressBar

pytestmark = pytest.mark.interpreter


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.usefixtures("tick")
@pytest.mark.parametrize("amount", [1, 0.5])
def test_two_threads_count_exactly_wherever_they_switch(clock, amount):
    def count(bar, n):
        for seconds in (1, 0, 0):
            clock.now += seconds
            bar.update(n)
        bar.snapshot()

    def new_bar():
        return ProgressBar(epoch_length=2, mode="off")

    for point in points(lambda: partial(count, new_bar(), amount), inside=PACKAGE):
        bar = new_bar()
        switch(partial(count, bar, amount), partial(count, bar, 1), point)
        snapshot, total = bar.snapshot(), 3 * amount + 3
        assert (snapshot.iteration, snapshot.epoch) == (total, total // 2), point


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("amounts", [[1] * 8, [1, 2, 0.5, 1] * 2])
def test_eight_threads_count_exactly(out, amounts):
    """Without the GIL there are no switches to choose, so only a short stress test can tell."""

    def count(n):
        for index in range(10_000):
            bar.update(n)
            if index % 1000 == 0:
                bar.snapshot()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with (
            ProgressBar(epoch_length=1000, mode="live", out=out) as bar,
            ThreadPoolExecutor(8) as pool,
        ):
            list(pool.map(count, amounts))
    finally:
        sys.setswitchinterval(interval)
    assert bar.snapshot().iteration == 10_000 * sum(amounts)


@needs_posix
@pytest.mark.parametrize("live", [True, False])
def test_forking_while_frames_are_written(pty, tmp_path, live):
    if live:
        text = "\n".join(
            pty(FORKS.replace("bar.update()", "bar.update(); time.sleep(0.002)")).finish()
        )
    else:
        text = run(tmp_path, FORKS).stdout
    assert re.findall(r"child (\d+)\.", text) == list(map(str, range(15)))
    assert text.count("Finished") == 1 and not re.search("Stopped|Failed|elapsed", text)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool(pty, method):
    terminal = pty(
        f"""
        import multiprocessing, warnings
        from concurrent.futures import ProcessPoolExecutor, as_completed
        warnings.simplefilter("ignore", DeprecationWarning)
        def work(index):
            hold()
            print(f"result {{index}}.")
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with ProgressBar(6) as bar, ProcessPoolExecutor(2, context) as pool:
                list(bar.track(as_completed([pool.submit(work, i) for i in range(6)])))
    """,
        columns=120,
    )
    terminal.wait_for("ETA")
    lines = terminal.finish()
    assert sorted(re.findall(r"result (\d)\.", terminal.text)) == list("012345")
    assert "Finished 6" in lines[-1] and len(lines) == 7


def test_a_childs_own_bar_does_not_fight_the_block(pty):
    terminal = pty("""
        with ProgressBar(1):
            if os.fork() == 0:
                list(track("ab", "child", update_interval=1, leave=True))
                os._exit(0)
            os.wait()
    """)
    assert "child: Finished 2" in "".join(terminal.finish()) and b"] child" not in terminal.raw


@needs_posix
def test_updating_in_a_child_says_why_it_cannot_count(tmp_path):
    source = """
        with ProgressBar() as bar:
            for _ in range(100_000):
                bar.update()
            if os.fork() == 0:
                bar.update()
                bar.update()
                sys.exit()
            os.wait()
    """
    done = run(tmp_path, source)
    assert done.stderr.count("counts only in the process that made it") == 1
    assert done.stdout.count("Finished") == done.stdout.count("Finished 100000 iter") == 1


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_pickling_says_why_not(duplicate):
    with pytest.raises(TypeError, match=r"only in the process that made it.*as_completed"):
        duplicate(ProgressBar())


def test_exit_while_a_daemon_thread_counts(tmp_path):
    source = """
        import threading
        from progressbar_kit.callbacks import LambdaCallback
        hook = LambdaCallback(on_train_end=lambda bar: print("hook"))
        ProgressBar(label="left", callbacks=[hook]).update()
        bar = ProgressBar(update_interval=1, mode="live")
        def count():
            while True:
                bar.update()
        threading.Thread(target=count, daemon=True).start()
        while bar.snapshot().iteration < 10:
            time.sleep(0.01)
    """
    done = run(tmp_path, source)
    assert done.stderr == "" and "hook" in done.stdout and "left: Finished 1" in done.stdout


def test_a_bar_in_an_exit_handler_that_runs_after_ours(tmp_path):
    source = "import atexit; atexit.register(lambda: list(track('abc')))\n"
    (tmp_path / "late.py").write_text(source + "from progressbar_kit import track")
    command = "import subprocess; subprocess.run([sys.executable, 'late.py'], check=True)"
    assert run(tmp_path, command).stdout.startswith("Finished 3")

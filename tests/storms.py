"""Real signals, forks and exits at random moments. Run these with ``pytest tests/storms.py``.

They are left out of the usual run, since a fault shows only if a signal happens to land on it.
When one fails, add its scenario to `core/test_interrupts.py`, which tries chosen points.
"""

import re

import pytest
from harness import FORKS, needs_posix, run

INTERRUPTING = """
    import gc, io, random, signal, threading
    rng, armed = random.Random(0), False
    sys.unraisablehook = lambda info: None  # Python only prints one that lands in a finalizer

    def on_alarm(*_):
        global armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    def repeat(action):  # apart from the `try`, which Python 3.13 would skip at a loop's end
        while armed:
            action()

    def interrupt(action, within):
        global armed
        try:
            armed = True
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, within))
            repeat(action)
        except KeyboardInterrupt:
            pass

    signal.signal(signal.SIGALRM, on_alarm)
"""


@needs_posix
def test_the_count_after_an_interrupt(tmp_path):
    source = """
        def step():
            global done
            bar.update()
            done += 1
        for _ in range(1500):
            bar, done = ProgressBar(mode="off", epoch_length=50), 0
            interrupt(step, 0.001)
            assert bar.state_dict()["iteration"] - done in (0, 1)
            ProgressBar(mode="off").load_state_dict(bar.state_dict())
    """
    run(tmp_path, INTERRUPTING, source)


@needs_posix
@pytest.mark.parametrize("loop", ["range(10**9): bar.update()", "bar.track(range(10**9))"])
def test_a_signal_handler_may_save_and_count(tmp_path, loop):
    source = f"""
        import signal
        def on_alarm(*_):
            global extra
            state = bar.state_dict()
            ProgressBar(mode="off").load_state_dict(state)
            assert state["iteration"] - done - extra in (0, 1), (state["iteration"], done, extra)
            bar.update()
            extra += 1
            signal.setitimer(signal.ITIMER_REAL, 0.0001)
        signal.signal(signal.SIGALRM, on_alarm)
        bar, done, extra = ProgressBar(mode="off").__enter__(), 0, 0
        signal.setitimer(signal.ITIMER_REAL, 0.0001)
        for _ in {loop.replace(": ", ":" + chr(10) + " " * 12) + ":" * (":" not in loop)}
            done += 1
            if extra >= 2000:
                signal.signal(signal.SIGALRM, signal.SIG_IGN)  # first: `break` uncounts its item
                break
    """
    run(tmp_path, source)


@needs_posix
def test_interrupts_while_bars_start_draw_and_close(tmp_path):
    source = """
        def short_bars():
            with ProgressBar(3, update_interval=rng.choice([1, None]), mode="live") as bar:
                for _ in bar.track("ab"):
                    with bar.stage("inner"):
                        print("text")
                list(track("ab", mode="live"))
        for _ in range(3000):
            interrupt(short_bars, 0.001)
        gc.collect()
        while "write" in vars(sys.stdout) or threading.active_count() > 1:
            time.sleep(0.01)
        list(track("abc", "last", mode="live"))
    """
    done = run(tmp_path, INTERRUPTING, source)
    assert re.search("last.* Finished 3", done.stdout) and done.stderr == ""


@needs_posix
def test_interrupts_in_a_series_of_short_bars_on_a_terminal(tmp_path):
    source = """
        import subprocess
        master, slave = os.openpty()  # our own, since an emulator would not keep up
        reader = subprocess.Popen(["cat"], stdin=master, stdout=subprocess.DEVNULL)
        out = open(slave, "w")
        descriptors = len(os.listdir("/dev/fd"))
        sys.unraisablehook = lambda interrupt_in_a_finalizer: None
        for _ in range(3000):
            interrupt(lambda: list(track("ab", out=out, mode="live")), 0.0005)
        gc.collect()
        while "write" in vars(out) or threading.active_count() > 1:
            time.sleep(0.01)
        reader.kill()
        print(len(os.listdir("/dev/fd")) - descriptors, "leaked")
    """
    assert run(tmp_path, INTERRUPTING, source).stdout == "0 leaked\n"


def test_interrupted_prints_leave_the_terminal_free(pty):
    source = """
        def prints():
            print("text", end="\\r")
        with ProgressBar() as bar:
            for _ in range(2000):
                interrupt(prints, 0.0002)
            print()
            thread = threading.Thread(target=bar.log, kwargs={"seen": 1})
            thread.start()
            hold()
    """
    terminal = pty([INTERRUPTING, source])
    terminal.wait_for("seen")
    assert "Finished" in terminal.finish()[-1]


@needs_posix
def test_a_state_with_metrics_loads_after_an_interrupt(tmp_path):
    source = """
        def step():
            bar.average(loss=1.0)
            bar.update()
            bar.report(val=2.0)
        for _ in range(1500):
            bar = ProgressBar(mode="off", epoch_length=2, minimize="loss")
            interrupt(step, 0.001)
            ProgressBar(mode="off").load_state_dict(bar.state_dict())
    """
    run(tmp_path, INTERRUPTING, source)


def test_exits_while_a_daemon_thread_draws(tmp_path):
    source = """
        import random, threading
        bar = ProgressBar(update_interval=1, mode="live")
        def count():
            while True:
                bar.update()
        threading.Thread(target=count, daemon=True).start()
        time.sleep(random.uniform(0, 0.4))
    """
    for _ in range(30):
        assert run(tmp_path, source).stderr == ""


@needs_posix
def test_forks_while_lines_are_written(tmp_path):
    source = FORKS.replace("range(15)", "range(300)")
    assert run(tmp_path, source).stdout.count("child") == 300

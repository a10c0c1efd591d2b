"""Real signals at random moments, and other ways in which a job's own life crosses ours."""

import pytest
from harness import needs_posix, run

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
    assert "last: Finished 3" in done.stdout and done.stderr == ""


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
    assert terminal.finish()[-1].startswith("Finished")


@pytest.mark.parametrize("mode", ["off", "plain"])
def test_exit_while_a_daemon_thread_is_stuck_in_a_callback(tmp_path, mode):
    source = f"""
        import threading
        from progressbar_kit.callbacks import LambdaCallback
        inside = threading.Event()
        stuck = lambda *_: inside.set() or threading.Event().wait()
        hooks = LambdaCallback(on_batch_end=stuck, on_train_end=stuck)
        bar = ProgressBar(mode="{mode}", callbacks=[hooks])
        threading.Thread(target=bar.update, daemon=True).start()
        inside.wait()
    """
    assert run(tmp_path, source).stdout.count("Finished 1") == (mode == "plain")


@needs_posix
def test_the_training_timer_on_a_pipe_that_nobody_reads(tmp_path, full_pipe):
    source = """
        from progressbar_kit.callbacks import TrainingTimer
        ProgressBar(mode="off", callbacks=[TrainingTimer()]).close()
        sys.exit(7)
    """
    run(tmp_path, source, stdout=full_pipe, status=7)


def test_the_jobs_mocks_of_the_clock_are_its_own(tmp_path):
    source = """
        from unittest import mock
        sleep = time.sleep
        monotonic = mock.patch("time.monotonic", side_effect=[0, 5])
        with monotonic, mock.patch("time.time", side_effect=[1]):
            with ProgressBar(2, mode="live") as bar:
                bar.log(a=1)
                sleep(0.3)
                bar.update(2)
            assert (time.monotonic(), time.monotonic(), time.time()) == (0, 5, 1)
    """
    done = run(tmp_path, source)
    assert "0/2" in done.stdout and "Finished 2" in done.stdout and done.stderr == ""


@needs_posix
@pytest.mark.parametrize("patch_first", [True, False])
def test_gevent(tmp_path, patch_first):
    pytest.importorskip("gevent")
    patch = "from gevent import monkey; monkey.patch_all()\n"
    source = """
        import signal
        for _ in track(range(3), mode="live"):
            time.sleep(0.15)
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
    """
    if patch_first:
        (tmp_path / "sitecustomize.py").write_text(patch)
    done = run(tmp_path, patch * (not patch_first), source, env={"PYTHONPATH": str(tmp_path)})
    assert "ETA" in done.stdout and "Finished 3" in done.stdout and done.stderr == ""


def test_two_handles_on_one_file(tmp_path):
    source = """
        with open("log", "a") as one, open("log", "a") as other:
            first, second = ProgressBar(out=one).__enter__(), ProgressBar(out=other).__enter__()
            first.close()
            one.close()
            second.update(2)
            second.close()
    """
    assert run(tmp_path, source).stderr == "" and "Finished 2" in (tmp_path / "log").read_text()


def test_a_thousand_open_bars(tmp_path):
    source = """
        now = 0
        bars = [ProgressBar(clock=lambda: now).__enter__() for _ in range(1100)]
        now = 5
        bars[-1].update()
    """
    done = run(tmp_path, source)
    assert done.stderr == "" and "] 1 iter" in done.stdout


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

"""Interrupts at chosen points, and other ways in which a job's own life crosses ours."""

import gc
import os
import threading
import time
from functools import partial
from unittest import mock

import pytest
from harness import TIMEOUT, needs_posix, run, wait_until
from preemption import break_in, interrupt, points

from progressbar_kit import ProgressBar, track
from progressbar_kit._outputs import open_runs

pytestmark = pytest.mark.interpreter


class Job:
    """A bar, and the job's own count of the steps that it has finished."""

    def __init__(self, clock, **options):
        self.clock, self.done = clock, 0
        self.bar = ProgressBar(mode="off", **options)

    def updates(self):
        # The first steps are slow, so each reads the clock. Of the quick ones, only some do.
        for seconds in (1, 1, 0, 0, 0, 0):
            self.clock.now += seconds
            self.bar.update()
            self.done += 1

    def loop(self):
        for seconds in self.bar.track((1, 1, 0, 0, 0, 0)):
            self.clock.now += seconds
            self.done += 1

    def with_metrics(self):
        for _ in range(3):
            self.bar.average(loss=1.0)
            self.bar.update()
            self.done += 1
            self.bar.report(val=2.0)

    def saved_count(self):
        """Return the count in a state that is saved now, having checked that the state loads."""
        ProgressBar(mode="off").load_state_dict(state := self.bar.state_dict())
        return state["iteration"]


def is_free_for_another_thread(action):
    (thread := threading.Thread(target=action, daemon=True)).start()
    thread.join(TIMEOUT)
    return not thread.is_alive()


@pytest.mark.slow
@pytest.mark.usefixtures("tick")
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        (Job.updates, {"epoch_length": 4}),
        (Job.with_metrics, {"epoch_length": 2, "minimize": "loss"}),
    ],
)
def test_after_an_interrupt_the_state_loads_and_has_the_count(clock, steps, options):
    for point in points(lambda: partial(steps, Job(clock, **options)), most=400):
        job = Job(clock, **options)
        interrupt(partial(steps, job), point)
        assert job.saved_count() - job.done in (0, 1), point
        assert is_free_for_another_thread(job.bar.close), point


@pytest.mark.slow
@pytest.mark.usefixtures("tick")
@pytest.mark.parametrize("steps", [Job.updates, Job.loop])
def test_a_signal_handler_may_save_and_count(clock, steps):
    def handler():
        errors.append(job.saved_count() - job.done)
        job.bar.update()

    def started():
        job = Job(clock)
        job.bar.__enter__()
        return job

    for point in points(lambda: partial(steps, started()), most=400):
        job, errors = started(), []
        break_in(partial(steps, job), point, handler)
        assert errors in ([0], [1]) and job.saved_count() == 7, point


def nested_bars(interval):
    with ProgressBar(3, update_interval=interval) as bar:
        for _ in bar.track("ab"):
            with bar.stage("inner"):
                print("text")
        list(track("ab"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [partial(nested_bars, None), partial(nested_bars, 1), lambda: list(track("ab"))],
    ids=["nested", "nested with frames", "short"],
)
def test_interrupts_while_bars_start_draw_and_close(terminal, tick, scenario):
    screen, chosen = terminal(), points(lambda: scenario, most=200)
    descriptors = len(os.listdir("/dev/fd"))
    for point in chosen:
        interrupt(scenario, point)
    gc.collect()
    tick()
    assert "write" not in vars(screen.out) and len(os.listdir("/dev/fd")) <= descriptors
    list(track("abc", "last"))
    assert "last" in screen.lines[-1] and "Finished 3" in screen.lines[-1]
    assert "warning" not in screen.text
    assert open_runs() == []  # Later tqdms would be taken for nested in such a run.


@pytest.mark.parametrize("end", ["\r", "\n"])
def test_interrupted_prints_leave_the_terminal_free(terminal, tick, end):
    screen = terminal()
    with ProgressBar() as bar:

        def print_over_the_block():
            print()
            tick()
            return partial(print, "text", end=end)

        for point in points(print_over_the_block):
            interrupt(print_over_the_block(), point)
        print()
        bar.log(seen=1)
        assert "seen" in screen.text
    assert "Finished" in screen.lines[-1]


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


def test_the_jobs_mocks_of_the_clock_are_its_own(out, capsys):
    monotonic = mock.patch("time.monotonic", side_effect=[0, 5])
    with monotonic, mock.patch("time.time", side_effect=[1]):
        with ProgressBar(2, mode="live", out=out) as bar:
            bar.log(a=1)
            wait_until(lambda: "0/2" in out.getvalue())
            bar.update(2)
        assert (time.monotonic(), time.monotonic(), time.time()) == (0, 5, 1)
    assert "Finished 2" in out.getvalue() and capsys.readouterr().err == ""


@needs_posix
@pytest.mark.parametrize("patch_first", [True, False])
def test_gevent(tmp_path, patch_first):
    pytest.importorskip("gevent")
    patch = "from gevent import monkey; monkey.patch_all()\n"
    source = """
        import io, signal
        for _ in track(range(3), out=(out := io.StringIO()), mode="live"):
            while "ETA" not in out.getvalue():
                time.sleep(0.01)
        print(out.getvalue())
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
    """
    if patch_first:
        (tmp_path / "sitecustomize.py").write_text(patch)
    done = run(tmp_path, patch * (not patch_first), source, env={"PYTHONPATH": str(tmp_path)})
    assert "ETA" in done.stdout and "Finished 3" in done.stdout and done.stderr == ""


def test_two_handles_on_one_file(tmp_path, capsys):
    with open(tmp_path / "log", "a") as one, open(tmp_path / "log", "a") as other:
        first, second = ProgressBar(out=one).__enter__(), ProgressBar(out=other).__enter__()
        first.close()
        one.close()
        second.update(2)
        second.close()
    assert capsys.readouterr().err == "" and "Finished 2" in (tmp_path / "log").read_text()


def test_a_thousand_open_bars(tmp_path):
    source = """
        now = 0
        bars = [ProgressBar(clock=lambda: now).__enter__() for _ in range(1100)]
        now = 5
        bars[-1].update()
    """
    done = run(tmp_path, source)
    assert done.stderr == "" and "] 1 iter" in done.stdout

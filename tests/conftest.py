import gc
import inspect
import io
import os
import re
import sys
import time
from functools import cache
from pathlib import Path

import pytest
from harness import TIMEOUT, Pty, Terminal
from hypothesis import settings
from replay import Clock

from progressbar_kit import ProgressBar
from progressbar_kit._core import meter, shortcut
from progressbar_kit._display import display
from progressbar_kit._display.streams import terminal as terminal_stream
from progressbar_kit._stored.record import recorder as record
from progressbar_kit._util import worker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in (
    *("CI", "NO_COLOR", "FORCE_COLOR", "CLICOLOR_FORCE", "PROGRESSBAR_KIT_MODE"),
    *("PROGRESSBAR_KIT_RECORD", "COLORTERM", "FLUX_TASK_RANK"),
    *("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"),
    *("MV2_COMM_WORLD_RANK", "JSM_NAMESPACE_RANK", "HOROVOD_RANK", "PMIX_RANK", "PALS_RANKID"),
    *("WORLD_SIZE", "LOCAL_RANK", "NODE_RANK", "SLURM_JOB_END_TIME", "TF_BUILD", "TMUX"),
    *("PYTHONUNBUFFERED", "PYTHONIOENCODING", "COLUMNS", "LINES"),
    "PYTHONDONTWRITEBYTECODE",  # With it, each of hundreds of children would compile the package.
):
    os.environ.pop(name, None)
os.environ.update(TERM="xterm-256color", PYTHONUTF8="1")
os.environ.setdefault("KERAS_BACKEND", "torch")
# The tests run side by side on tiny arrays, so pools of threads would only spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.addoption("--list-skips", metavar="FILE", help="write the ids of skipped tests there")


@cache
def starts_a_process(function):
    return bool(re.search(r"run\(\s*tmp_path|script\(|subprocess", inspect.getsource(function)))


def pytest_collection_modifyitems(items):
    """Tests that start a process or import a framework are slow without saying so."""
    for item in items:
        starts_one = "pty" in item.fixturenames or starts_a_process(item.function)
        if starts_one or item.path.parent.name == "integrations" or item.path.stem == "test_docs":
            item.add_marker(pytest.mark.slow)
    gc.freeze()  # Each later collection would otherwise visit all that has been imported.


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workerinput"):  # xdist's main process hears of every skip.
        return
    skipped = config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    if path := config.getoption("--list-skips"):
        ids = sorted({report.nodeid for report in skipped})
        Path(path).write_text("".join(f"{each}\n" for each in ids))
    if config.getoption("--no-skips") and skipped:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=["shortcut", "no shortcut"])
def with_and_without_the_shortcut(request, monkeypatch):
    if request.param == "no shortcut":
        monkeypatch.setattr(shortcut, "SEQUENCES", ())


@pytest.fixture(autouse=True)
def lines_in_order(monkeypatch):
    """A job waits only 50 ms for its line to be written, which a busy machine can exceed."""
    monkeypatch.setattr(display, "_LINE_TIMEOUT", display.CLOSING_TIMEOUT)


@pytest.fixture
def short_timeouts(monkeypatch):
    """For a test whose stream is sure to be blocked, so that waiting for it only costs time."""
    monkeypatch.setattr(display, "_LINE_TIMEOUT", 0.05)
    monkeypatch.setattr(display, "CLOSING_TIMEOUT", 0.05)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def out():
    return io.StringIO()


@pytest.fixture
def tick(clock, monkeypatch):
    """Puts `clock` in place of the real clock, and lets the background threads tick only on demand.

    A bar with the default clock then runs the same code as in a real job. ``tick(seconds)`` moves
    the clock on, and has the display's thread and each record's thread tick once. When it returns,
    they have written all that was due.
    """
    workers, start = {display.DISPLAY._worker: None}, worker.Worker.start

    def start_and_note(self):
        workers[self] = None
        start(self)

    def tick(seconds=0):
        clock.now += seconds
        for each in workers.copy():
            done = []
            each.submit(lambda each=each, done=done: done.append(each._tick()), TIMEOUT)
            assert done, "the tick hung or raised"

    # The threads' own time stands still in the past, so their next tick never falls due.
    past = time.monotonic() - TIMEOUT
    with monkeypatch.context() as patch:
        patch.setattr(worker, "monotonic", lambda: past)
        patch.setattr(worker.Worker, "start", start_and_note)
        patch.setattr(meter, "real_clock", clock)
        patch.setattr(record, "monotonic", clock)
        tick()  # A tick that had already begun is over after this.
        yield tick
    for each in workers:
        each.finish(0)


@pytest.fixture
def make_bar(request, clock, out):
    """Started bars that log to `out` and follow `clock`.

    In a test that uses `tick`, they have the default clock. Otherwise `clock` is passed to them.
    """
    bars, defaults = [], {"clock": clock, "out": out}
    if "tick" in request.fixturenames:
        request.getfixturevalue("tick")
        del defaults["clock"]

    def make(*length, **options):
        bars.append(ProgressBar(*length, **{**defaults, **options}))
        return bars[-1].__enter__()

    yield make
    for bar in reversed(bars):
        bar.close()


@pytest.fixture
def steps(clock):
    def take(bar, how_many, seconds=1):
        for _ in range(how_many):
            clock.now += seconds
            bar.update()

    return take


@pytest.fixture
def pty(tmp_path):
    """Runs a script on a real pty with an emulated screen."""
    if os.name != "posix":
        pytest.skip("needs a pty")
    terminals = []

    def start(source, **options):
        terminals.append(Pty(tmp_path, source, **options))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.dispose()


@pytest.fixture
def terminal(monkeypatch, tick):
    """Opens a real pty with an emulated screen, as this process's stdout and stderr.

    The block is drawn only when the test calls `tick`.
    """
    if os.name != "posix":
        pytest.skip("needs a pty")
    terminals = []
    terminal_stream._in_colour.cache_clear()  # blessed reads variables such as COLORTERM only once.
    with monkeypatch.context() as patch:

        def open_one(**options):
            terminals.append(opened := Terminal(**options))
            patch.setattr(sys, "stdout", opened.out)
            patch.setattr(sys, "stderr", opened.err)
            return opened

        yield open_one
    tick()
    for opened in terminals:
        opened.dispose()
    terminal_stream._in_colour.cache_clear()


class Recorder:
    """A renderer that keeps each snapshot. With `options`, there is one for every step."""

    def __init__(self):
        self.snapshots = []

    def render(self, snapshot, width):
        self.snapshots.append(snapshot)
        return []

    def options(self, out):
        return {"renderer": self, "out": out, "update_interval": 1}

    @property
    def positions(self):
        return [(s.iteration, s.epoch_detail) for s in self.snapshots if not s.label]


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture
def full_pipe():
    """The writing end of a pipe whose reader has stopped reading."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)

"""Real things to test with: processes, and ptys whose screen pyte emulates."""

import ctypes
import os
import queue
import re
import select
import signal
import struct
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress
from time import monotonic, sleep

import pyte
import pytest

if os.name == "posix":
    import fcntl
    import termios

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs a pty, fork or signals")

# Wine 8 hangs in ProcessPoolExecutor, also with no bar.
UNDER_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
needs_executor = pytest.mark.skipif(UNDER_WINE, reason="needs ProcessPoolExecutor")

# This is for further cases of a costly test, whose first cases everybody runs.
only_in_ci = pytest.mark.skipif(not os.environ.get("TEST_ALL"), reason="needs TEST_ALL=1")

TIMEOUT = int(os.environ.get("TEST_TIMEOUT", 120))  # only ever reached by a failure

# A script calls hold("name") to wait until the test has seen enough and calls release("name").
# It waits longer for its lines than a real job does, as `lines_in_order` in conftest.py explains.
# This script forks 15 times while another thread draws.
FORKS = """
    import threading, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    with ProgressBar(update_interval=1) as bar:
        done = False
        def draw():
            while not done:
                bar.update()
        (thread := threading.Thread(target=draw)).start()
        for index in range(15):
            if (child := os.fork()) == 0:
                print(f"child {index}.")
                sys.exit()
            os.waitpid(child, 0)
        done = True
        thread.join()
"""

PRELUDE = """\
import os, sys, time
from progressbar_kit import ProgressBar, Renderer, track
from progressbar_kit._display import display as _display
_display._LINE_TIMEOUT = 1.0

def hold(name="go"):
    while not os.path.exists(name):
        time.sleep(0.01)

"""


def script(folder, *sources):
    path = folder / "job.py"
    path.write_text(PRELUDE + "\n".join(map(textwrap.dedent, sources)), encoding="utf-8")
    return [sys.executable, str(path)]


def run(folder, *sources, env=None, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    done = subprocess.run(
        script(folder, *sources),
        cwd=folder,
        env={**os.environ, **(env or {})},
        timeout=TIMEOUT,
        **options,
    )
    # Decoded here: text mode would hide carriage returns.
    done.stdout, done.stderr = (
        (data or b"").decode().replace(os.linesep, "\n") for data in (done.stdout, done.stderr)
    )
    assert status in (done.returncode, None), done.stderr
    return done


def wait_until(condition):
    deadline = monotonic() + TIMEOUT
    while not condition():
        assert monotonic() < deadline, "timed out"
        sleep(0.01)


def is_plain(text):
    return not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def take_terminal(descriptor):
    fcntl.ioctl(descriptor, termios.TIOCSCTTY, 0)
    # If pytest runs in the background or under nohup, it ignores these, and so would the job.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Screen(pyte.Screen):
    """A screen that keeps the rows that scroll off. `pyte.HistoryScreen` is many times slower."""

    def __init__(self, columns, rows):
        self.scrollback = []
        super().__init__(columns, rows)

    def index(self):
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom:
            self.scrollback.append(self._row(top))
        super().index()

    def erase_in_display(self, how=0, *args, **kwargs):
        super().erase_in_display(how, *args, **kwargs)
        if how == 3:
            self.scrollback.clear()

    def all_rows(self):
        return self.scrollback + [self._row(y) for y in range(self.lines)]

    def _row(self, y):
        row = self.buffer[y]
        used = min(max(row, default=-1) + 1, self.columns)
        return "".join(row[x].data for x in range(used)).rstrip()


class Emulated:
    """A real pty, and the screen that its output leads to."""

    def __init__(self, columns, rows):
        self.raw, self.screen = b"", Screen(columns or 80, rows or 24)
        self._stream = pyte.ByteStream(self.screen)
        self.master, self._slave = os.openpty()
        fcntl.ioctl(self._slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def lines(self):
        """The scrollback and the screen, without empty lines."""
        return [line for line in self.screen.all_rows() if line]

    @property
    def text(self):
        return "\n".join(self.lines)

    def resize(self, columns):
        """Only the job is told: pyte does not reflow."""
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.master)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def _feed(self, data):
        self.raw += data
        self._stream.feed(data)


class Terminal(Emulated):
    """A terminal for the test's own process, which writes to it through `out` and `err`.

    `lines` and `text` are always up to date. Call `read` before looking at `raw` or `screen`.
    """

    _MARK = b"\xff"  # This byte is never part of UTF-8.

    def __init__(self, columns=80, rows=24, encoding="utf-8"):
        super().__init__(columns, rows)
        self.out, self.err = (
            open(self._slave, "w", 1, encoding, closefd=False)  # noqa: SIM115
            for _ in range(2)
        )
        # A pty holds only a few kilobytes, so a thread must keep it from filling up.
        self._chunks = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    @property
    def lines(self):
        self.read()
        return super().lines

    def read(self):
        """Take in all that has been written. The kernel passes it on late, but in order."""
        os.write(self._slave, self._MARK)
        while self._MARK not in (data := self._chunks.get(timeout=TIMEOUT)):
            self._feed(data)
        self._feed(data.replace(self._MARK, b""))

    def dispose(self):
        self.out.close()
        self.err.close()
        os.close(self._slave)
        self._reader.join(TIMEOUT)
        os.close(self.master)

    def _drain(self):
        with suppress(OSError):
            while data := os.read(self.master, 65536):
                self._chunks.put(data)


class Pty(Emulated):
    """A script that runs in a process of its own, with the pty as its controlling terminal."""

    def __init__(self, folder, source, columns=80, rows=24, env=None, command=None, **streams):
        super().__init__(columns, rows)
        self.folder, slave = folder, self._slave
        job = script(folder, *([source] if isinstance(source, str) else source))
        environment = {**os.environ, **(env or {})}
        self.process = subprocess.Popen(
            command(job) if command else job,
            cwd=folder,
            env={name: value for name, value in environment.items() if value is not None},
            start_new_session=True,
            preexec_fn=lambda: take_terminal(slave),
            **{"stdin": slave, "stdout": slave, "stderr": slave, **streams},
        )
        os.close(slave)

    def read(self, seconds=0.05):
        """Take in what has been written. False once the terminal has no more writers."""
        while select.select([self.master], [], [], seconds)[0]:
            try:
                data = os.read(self.master, 65536)
            except OSError:
                return False
            if not data:
                return False
            self._feed(data)
            seconds = 0
        return True

    def wait_for(self, pattern):
        """Until the screen matches, and is not in the middle of a frame."""
        deadline = monotonic() + TIMEOUT
        while True:
            alive = self.read()
            if re.search(pattern, self.text, re.MULTILINE) and not self.screen.savepoints:
                return self.lines
            assert alive and monotonic() < deadline, f"no {pattern!r} in:\n{self.text}"

    def release(self, name="go"):
        (self.folder / name).touch()

    def finish(self, status=0, release=True):
        if release:
            self.release()
        deadline = monotonic() + TIMEOUT
        while self.read():
            assert monotonic() < deadline, f"still running:\n{self.text}"
        assert self.process.wait(TIMEOUT) == status, self.text
        return self.lines

    def dispose(self):
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if self.master is not None:
            os.close(self.master)

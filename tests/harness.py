"""Real processes to test with: redirected, or on a pty whose screen pyte emulates."""

import ctypes
import os
import re
import select
import signal
import struct
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import pyte
import pytest

if os.name == "posix":
    import fcntl
    import termios

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs a pty, fork or signals")

# Wine 8 hangs in ProcessPoolExecutor, also with no bar.
UNDER_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")
needs_executor = pytest.mark.skipif(UNDER_WINE, reason="needs ProcessPoolExecutor")

TIMEOUT = int(os.environ.get("TEST_TIMEOUT", 120))  # only ever reached by a failure

# A script calls hold("name") to wait until the test has seen enough and calls release("name").
PRELUDE = """\
import os, sys, time
from progressbar_kit import ProgressBar, Renderer, track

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
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_plain(text):
    return not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def take_terminal(descriptor):
    fcntl.ioctl(descriptor, termios.TIOCSCTTY, 0)
    # If pytest runs in the background or under nohup, it ignores these, and so would the job.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Pty:
    def __init__(self, folder, source, columns=80, rows=24, env=None, command=None, **streams):
        self.folder, self.raw = folder, b""
        self.screen = pyte.HistoryScreen(columns or 80, rows or 24, history=100_000)
        self._stream = pyte.ByteStream(self.screen)
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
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

    @property
    def lines(self):
        """The scrollback and the screen, without empty lines."""
        columns = range(self.screen.columns)
        rows = [
            *self.screen.history.top,
            *(self.screen.buffer[y] for y in range(self.screen.lines)),
        ]
        lines = ("".join(row[x].data for x in columns).rstrip() for row in rows)
        return [line for line in lines if line]

    @property
    def text(self):
        return "\n".join(self.lines)

    def read(self, seconds=0.05):
        """Take in what has been written. False once the terminal has no more writers."""
        while select.select([self.master], [], [], seconds)[0]:
            try:
                data = os.read(self.master, 65536)
            except OSError:
                return False
            if not data:
                return False
            self.raw += data
            self._stream.feed(data)
            seconds = 0
        return True

    def wait_for(self, pattern):
        """Until the screen matches, and is not in the middle of a frame."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            alive = self.read()
            if re.search(pattern, self.text, re.MULTILINE) and not self.screen.savepoints:
                return self.lines
            assert alive and time.monotonic() < deadline, f"no {pattern!r} in:\n{self.text}"

    def resize(self, columns):
        """Only the job is told: pyte does not reflow."""
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def release(self, name="go"):
        (self.folder / name).touch()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def finish(self, status=0, release=True):
        if release:
            self.release()
        deadline = time.monotonic() + TIMEOUT
        while self.read():
            assert time.monotonic() < deadline, f"still running:\n{self.text}"
        assert self.process.wait(TIMEOUT) == status, self.text
        return self.lines

    def dispose(self):
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if self.master is not None:
            os.close(self.master)

"""A bar that ends before its first frame and so writes only its closing line."""

import os
import re
import subprocess

import pytest
from harness import needs_posix, run, wait_until

from progressbar_kit import ProgressBar, track

BARS = 1200  # Their lines are more than the 64 kB that a pty may hold.
SERIES = f"""
    for index in range({BARS}):  # With the interval, one that the scheduler delays draws no frame.
        list(track("abc", f"é{{index}}", update_interval=9))
    open("done", "w").close()
    hold()
    assert os.get_blocking(1)
    sys.exit(7)
"""


def labels(terminal):
    """Of all that was written, which must be closing lines and nothing else."""
    lines = terminal.raw.decode().split("\r\n")[:-1]
    whole = (
        r"(.*) \x1b\[32m━+\x1b\[m \x1b\[32mFinished\x1b\[m 3 iter in \S+\x1b\[2m · \x1b\[m\S+ \S+"
    )
    return [(match := re.fullmatch(whole, line)) and match[1] for line in lines]


def test_a_terminal_that_fills_up_holds_nobody_and_loses_nothing(pty, tmp_path):
    terminal = pty(SERIES)
    wait_until((tmp_path / "done").exists)
    terminal.wait_for(f"é{BARS - 1}.* Finished")
    terminal.finish(7)
    assert labels(terminal) == [f"é{index}" for index in range(BARS)] and len(terminal.raw) > 2**16


def test_ctrl_s_before_the_first(pty):
    source = "print('ready'); hold('start'); print('unfinished', end='')"
    terminal = pty([source, SERIES], env={"PYTHONUNBUFFERED": None}, stderr=subprocess.DEVNULL)
    terminal.wait_for("ready")
    terminal.type("\x13")
    terminal.release("start")
    wait_until((terminal.folder / "done").exists)
    terminal.type("\x11")
    assert len(terminal.wait_for(f"é{BARS - 1}.* Finished")) == 1 + BARS


@needs_posix
@pytest.mark.parametrize("buffering", [1, 16384])
def test_buffered_text_that_a_stalled_terminal_has_no_room_for(tmp_path, buffering):
    source = f"""
        import contextlib, select
        master, slave = os.openpty()
        os.set_blocking(slave, False)
        while select.select([], [slave], [], 0.1)[1]:
            with contextlib.suppress(BlockingIOError):
                os.write(slave, b"x" * 100)
        while not select.select([], [slave], [], 0.01)[1]:  # a little room, and no reader
            os.read(master, 100)
        os.set_blocking(slave, True)
        out = open(slave, "w", {buffering})
        out.write("y" * 8000)
        list(track("abc", out=out, mode="live"))
        os._exit(7)
    """
    run(tmp_path, source, status=7)


def test_the_jobs_text_comes_in_order(terminal):
    screen = terminal()
    screen.out.reconfigure(line_buffering=False)
    print("before")
    list(track("abc", "first"))
    os.write(screen.out.fileno(), b"behind our back\n")
    for _ in track("abc", "second"):
        print("x", end="")
    lines = [re.sub(r"\W+Finished 3.*", " ended", line) for line in screen.lines]
    assert lines == ["before", "first ended", "behind our back", "xxx", "second ended"]


def test_warnings_and_delayed_lines_are_not_lost(terminal):
    screen = terminal()
    list(track("abc", "x" * 1001))
    with pytest.raises(KeyError), ProgressBar(delay=60) as bar:
        bar.log(seen=1)
        raise KeyError
    assert re.search("Finished 3.*texts are cut.*seen.*1.*Failed", "".join(screen.lines))

"""A bar that ends before its first frame and so writes only its closing line."""

import re
import subprocess

import pytest
from harness import needs_posix, run, wait_until

SERIES = """
    for index in range(3000):  # with the interval, one that the scheduler delays draws no frame
        list(track("abc", f"é{index}", update_interval=9))
    open("done", "w").close()
    hold()
    assert os.get_blocking(1)
    sys.exit(7)
"""


def labels(terminal):
    """Of all that was written, which must be closing lines and nothing else."""
    lines = terminal.raw.decode().split("\r\n")[:-1]
    whole = r"(.*): \x1b\[32mFinished\x1b\[m 3 iter in \S+\x1b\[2m · \x1b\[m\S+ \S+"
    return [(match := re.fullmatch(whole, line)) and match[1] for line in lines]


def test_a_terminal_that_fills_up_holds_nobody_and_loses_nothing(pty, tmp_path):
    terminal = pty(SERIES)
    wait_until((tmp_path / "done").exists)
    terminal.wait_for("é2999: Finished")
    terminal.finish(7)
    assert labels(terminal) == [f"é{index}" for index in range(3000)]


def test_ctrl_s_before_the_first(pty):
    source = "print('ready'); hold('start'); print('unfinished', end='')"
    terminal = pty([source, SERIES], env={"PYTHONUNBUFFERED": None}, stderr=subprocess.DEVNULL)
    terminal.wait_for("ready")
    terminal.type("\x13")
    terminal.release("start")
    wait_until((terminal.folder / "done").exists)
    terminal.type("\x11")
    assert len(terminal.wait_for("é2999: Finished")) == 1 + 3000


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


def test_the_jobs_text_comes_in_order(pty):
    source = """
        sys.stdout.reconfigure(line_buffering=False, write_through=False)
        print("before")
        list(track("abc", "first"))
        os.write(1, b"behind our back\\n")
        for _ in track("abc", "second"):
            print("x", end="")
    """
    lines = [line.split(" iter")[0] for line in pty(source).finish()]
    assert lines == ["before", "first: Finished 3", "behind our back", "xxx", "second: Finished 3"]


def test_warnings_and_delayed_lines_are_not_lost(pty):
    source = """
        list(track("abc", "x" * 1001))
        with ProgressBar(delay=60) as bar:
            bar.log(seen=1)
            raise KeyError
    """
    text = "".join(pty(source).finish(1))
    assert re.search("Finished 3.*texts are cut.*seen.*1.*Failed", text)

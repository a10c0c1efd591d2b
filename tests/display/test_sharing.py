"""The terminal is the job's: its text reads as it would with no bar."""

import copy
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from operator import methodcaller

import pytest
from harness import TIMEOUT, is_plain, run, wait_until
from tqdm.contrib import DummyTqdmFile

from progressbar_kit import ProgressBar
from progressbar_kit._display.sharing import channel

WRITES = {
    "return": ["saved 100%\r", "\n"],
    "overwritten": ["saving  10%\r", "saved\r", "\n"],
    "backspaces": ["spin |", "\b\b\b", "\n"],
    "tabs to the margin": ["a\t\t\t\t\t", "b", "c\n"],
    "colours to the margin": ["\x1b[31m" + "x" * 39, "y\x1b[m", "z\n"],
    "a wide one at the margin": ["x" * 39 + "学" + "y" * 38, "z\n"],
    "cursor up": ["one\ntwo\nthree\n", "\x1b[3A", "ONE\n", "\x1b[2B", "four\n"],
    "another tool's nested bars": ["\router", "\n", "\rinner", "\x1b[A", "\rOUTER", "\n\n"],
    "column": ["abcdef\x1b[1G", "X", "\n"],
}


@pytest.mark.parametrize("writes", WRITES.values(), ids=WRITES)
def test_however_a_line_is_left_or_taken_up(terminal, writes):
    def lines(mode):
        screen = terminal(columns=40)
        with ProgressBar(mode=mode, update_interval=1, leave=False) as bar:
            for text in writes:
                bar.update()
                print(text, end="", flush=True)
                bar.update()
                bar.update()
        return screen.lines

    assert lines("live") == lines("off")


def test_a_child_inside_suspended(terminal):
    screen = terminal()
    with ProgressBar(6, update_interval=1) as bar:
        for _ in range(6):
            bar.update()
            with bar.suspended():
                os.write(screen.out.fileno(), b"a\nb\nc\n")
                bar.update(0)
        bar.update()
        assert screen.lines[:-1] == list("abc") * 6 and "7/6" in screen.lines[-1]


def test_under_timeout_in_a_script_there_are_plain_lines(pty):
    source = "for _ in track('ab'):\n    hold()"
    terminal = pty(source, command=lambda job: ["sh", "-c", 'timeout 100 "$@"; true', "sh", *job])
    terminal.wait_for(r"^\[0:00:\d\d\] +0.00%")
    assert "Finished 2" in terminal.finish()[-1] and b"\x1b7" not in terminal.raw


def test_a_tee_gets_no_escape_codes(terminal, tick):
    class Tee(Log):
        def write(self, text):
            super().write(text)
            return screen.out.write(text)

        def __getattr__(self, name):
            return getattr(screen.out, name)

    screen = terminal()
    sys.stdout = log = Tee()
    with ProgressBar(1) as bar:
        tick(1)
        assert "ETA" in screen.text
        print("mine")
        bar.update()
    assert is_plain(log.text) and log.text.splitlines() == screen.lines and len(screen.lines) == 2


class Forwarding:
    def __init__(self, stream):
        object.__setattr__(self, "stream", stream)

    def __getattr__(self, name):
        return getattr(self.stream, name)

    def __setattr__(self, name, value):
        setattr(self.stream, name, value)


class MoreArguments(Forwarding):
    def write(self, text, urgent=False, *, level=0):
        return self.stream.write(text)


class SharedDict(MoreArguments):
    __dict__ = property(lambda self: self.stream.__dict__)


class Slots:
    __slots__ = ("stream",)
    __init__, __getattr__ = Forwarding.__init__, Forwarding.__getattr__
    write = MoreArguments.write


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("proxy", "write"),
    [
        (DummyTqdmFile, methodcaller("write", "aa\n", nolock=True)),
        (Forwarding, methodcaller("write", "aa\n")),
        (MoreArguments, methodcaller("write", "aa\n", True, level=2)),
        (SharedDict, methodcaller("write", text="aa\n")),
        (Slots, methodcaller("write", "aa\n", True, level=2)),
        (
            lambda out: Forwarding(DummyTqdmFile(MoreArguments(out))),
            methodcaller("write", "aa\n", True),
        ),
    ],
)
def test_a_proxy_for_stdout(terminal, monkeypatch, live, proxy, write):
    screen = terminal()
    monkeypatch.setattr(sys, "__stdout__", screen.out)
    sys.stdout = proxy(screen.out)
    before = sys.stdout.write, screen.out.write
    with ProgressBar(mode="auto" if live else "plain", update_interval=1 if live else 99) as bar:
        bar.update()
        print("one", end=" ")
        bar.log(seen=1)
        print("line")
        write(sys.stdout)
    lines = screen.lines
    if live:
        assert lines.pop(2).split()[::2] == ["1", "1"]  # This is the row under the table's header.
    first, logged, written, closing = lines
    assert (first, written) == ("one line", "aa") and "seen" in logged and "Finished" in closing
    assert before == (sys.stdout.write, screen.out.write)


def test_a_proxy_may_change_where_it_forwards_to():
    class Switching:
        def __getattr__(self, name):
            return getattr(target, name)

    target = first = io.StringIO()
    with ProgressBar(out=(proxy := Switching())) as bar:
        proxy.write("one ")
        bar.log(seen=1)
        proxy.write("line\n")
        target = io.StringIO()
        proxy.write("elsewhere\n")
    assert first.getvalue().startswith("one line\n") and target.getvalue() == "elsewhere\n"


def test_a_childs_lines_have_no_bar_text_after_them(terminal, tick):
    screen = terminal()
    with ProgressBar(5, update_interval=1) as bar:
        for digit in range(4):
            bar.update()
            for _ in range(2):
                os.write(screen.out.fileno(), b"%d\n" % digit)
                tick(0.1)
    assert screen.lines[:-1] == list("00112233")


@pytest.mark.parametrize("editor", ["", "import readline"])
def test_a_prompt_that_is_printed_before_input(pty, editor):
    source = """
        with ProgressBar(2, update_interval=1) as bar:
            for _ in range(2):
                bar.update()
                print("name? ", end="", flush=True)
                print("hello", input())
    """
    terminal = pty([editor, source])
    for before, name in (("^", "bob"), ("hello bob\n", "al")):
        terminal.wait_for(before + r"name\?\n.*%")
        # Keys that come before readline has turned the echo off would be shown twice.
        wait_until(lambda: terminal.echoes != bool(editor))
        terminal.type(f"{name}\n")
    assert terminal.finish()[:-1] == ["name? bob", "hello bob", "name? al", "hello al"]


def test_a_line_begun_on_stdout_and_ended_on_stderr(terminal):
    screen = terminal()
    with ProgressBar(update_interval=1) as bar:
        print("loading ", end="")
        print("failed", file=sys.stderr)
        bar.log(seen=1)
        assert screen.lines[0] == "loading failed" and "seen" in screen.text


REPLAY = """
    const {Terminal} = require("@xterm/headless");
    const terminal = new Terminal({cols: 100, rows: 24, allowProposedApi: true});
    (async () => {
        for (const step of JSON.parse(require("fs").readFileSync(0))) {
            if (typeof step === "number") terminal.resize(step, 24);
            else await new Promise(done => terminal.write(step, done));
        }
        const buffer = terminal.buffer.active;
        for (let y = 0; y < buffer.length; y++)
            console.log(buffer.getLine(y).translateToString(true));
    })();
"""


@pytest.mark.parametrize("printed", [0, 3, 40])
def test_narrowing_xterm_js(pty, printed):
    probe = ["node", "-e", "require('@xterm/headless')"]
    if not shutil.which("node") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs node, and @xterm/headless on NODE_PATH")
    source = f"""
        for index in range({printed}):
            print("line", index)
        with ProgressBar((2, "epoch"), epoch_length=10, update_interval=1, leave=False) as bar:
            for step in "abc":
                bar.update()
                hold(step)
            bar.update()
            print("after")
    """
    terminal, steps = pty(source, columns=100), []
    for count, (step, width) in enumerate(zip("abc", (50, 90, 30), strict=True), 1):
        terminal.wait_for(rf"(?s)ETA.*iter +{count}/20")
        steps += [terminal.raw.decode(), width]
        terminal.raw = b""
        terminal.resize(width)
        terminal.release(step)
    terminal.finish()
    recording = json.dumps([*steps, terminal.raw.decode()])
    screen = subprocess.check_output(
        ["node", "-e", REPLAY], input=recording, text=True, timeout=TIMEOUT
    )
    lines = [line.rstrip() for line in screen.rstrip().splitlines()]
    assert lines == [*(f"line {index}" for index in range(printed)), "after"]


if os.name == "nt":

    @pytest.mark.parametrize("env", [{}, {"TERM": "xterm"}, {"WT_SESSION": "1"}])
    def test_a_windows_console(tmp_path, env):
        source = """
            import ctypes, msvcrt
            from progressbar_kit._display.sharing.files import destination
            one, other = open("CONOUT$", "w"), open("CONOUT$", "w")
            kernel, mode = ctypes.windll.kernel32, ctypes.c_ulong()
            with ProgressBar(out=one):
                handle = ctypes.c_void_p(msvcrt.get_osfhandle(one.fileno()))
                kernel.GetConsoleMode(handle, ctypes.byref(mode))
            print(mode.value & 4, destination(one) == destination(other))
        """
        done = run(tmp_path, source, env=env, creationflags=subprocess.CREATE_NO_WINDOW)
        assert done.stdout == "4 True\n"


class Log:
    text = ""

    def write(self, text):
        self.text += text


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda log: pickle.loads(pickle.dumps(log))])
def test_a_checkpoint_may_hold_the_stream_that_a_bar_writes_to(duplicate):
    with ProgressBar(out=(log := Log())):
        log.write("before\n")
        restored = duplicate(log)
        restored.write("after\n")
        assert (log.text, restored.text) == ("before\n", "before\nafter\n")
        assert b"progressbar_kit" not in pickle.dumps(log)


@pytest.mark.usefixtures("short_timeouts")
def test_a_wrapper_that_needs_the_jobs_lock_does_not_hold_the_job_up(monkeypatch):
    monkeypatch.setattr(channel, "_TURN_TIMEOUT", 2 * TIMEOUT)
    jobs_lock, display_is_writing, got_the_lock = threading.RLock(), threading.Event(), []

    class Locking(Log):
        def write(self, text):
            display_is_writing.set()
            got_the_lock.append(jobs_lock.acquire(timeout=TIMEOUT))
            super().write(text)
            jobs_lock.release()

    with ProgressBar(out=(log := Locking())) as bar, jobs_lock:
        bar.log(loss=1)
        assert display_is_writing.wait(TIMEOUT)
        log.write("mine\n")
    wait_until(lambda: "Finished" in log.text)
    assert all(got_the_lock) and log.text.startswith("mine\n") and "loss=1" in log.text

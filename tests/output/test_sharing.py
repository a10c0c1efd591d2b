"""The terminal is the job's: its text reads as it would with no bar."""

import json
import os
import shutil
import subprocess

import pytest
from harness import TIMEOUT, is_plain, run

WRITES = {
    "return": ["saved 100%\r", "\n"],
    "overwritten": ["saving  10%\r", "saved\r", "\n"],
    "backspaces": ["spin |", "\b\b\b", "\n"],
    "tabs to the margin": ["a\t\t\t\t\t", "b", "c\n"],
    "colours to the margin": ["\x1b[31m" + "x" * 39, "y\x1b[m", "z\n"],
    "a wide one at the margin": ["x" * 39 + "学" + "y" * 38, "z\n"],
    "cursor up": ["one\ntwo\nthree\n", "\x1b[3A", "ONE\n", "\x1b[2B", "four\n"],
    "saved cursor": ["a\x1b7b\nc", "d\x1b8", "B\n\n"],
    "column": ["abcdef\x1b[1G", "X", "\n"],
}


@pytest.mark.parametrize("writes", WRITES.values(), ids=WRITES)
def test_however_a_line_is_left_or_taken_up(pty, writes):
    def screen(mode):
        source = f"""
            with ProgressBar(mode="{mode}", update_interval=1, leave=False) as bar:
                for text in {writes!r}:
                    bar.update()
                    print(text, end="", flush=True)
                    bar.update()
                    bar.update()
        """
        return pty(source, columns=40).finish()

    assert screen("live") == screen("off")


def test_a_child_inside_suspended(pty):
    terminal = pty("""
        import subprocess
        with ProgressBar(6, update_interval=1) as bar:
            for index in range(6):
                bar.update()
                with bar.suspended():
                    subprocess.run(["printf", "a\\\\nb\\\\nc\\\\n"])
                    bar.update(0)
            bar.update()
            hold()
    """)
    assert terminal.wait_for(r"\b7 iter / ")[:-3] == list("abc") * 6


def test_under_timeout_in_a_script_there_are_plain_lines(pty):
    source = "for _ in track('ab'):\n    hold()"
    terminal = pty(source, command=lambda job: ["sh", "-c", 'timeout 100 "$@"; true', "sh", *job])
    terminal.wait_for(r"^\[0:00:\d\d\] +0.00%")
    assert terminal.finish()[-1].startswith("Finished 2") and b"\x1b7" not in terminal.raw


def test_a_tee_gets_no_escape_codes(pty, tmp_path):
    terminal = pty("""
        class Tee:
            log = open("log", "w", 1)
            def write(self, text):
                self.log.write(text)
                return sys.__stdout__.write(text)
            def __getattr__(self, name):
                return getattr(sys.__stdout__, name)
        sys.stdout = Tee()
        with ProgressBar(1) as bar:
            hold()
            print("mine")
            bar.update()
    """)
    terminal.wait_for("total")
    lines, log = terminal.finish(), (tmp_path / "log").read_text()
    assert is_plain(log) and log.splitlines() == lines and len(lines) == 2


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
        terminal.wait_for(rf"(?s)\b{count} iter\b.*(finish|ETA)")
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
            from progressbar_kit._output.sharing.files import destination
            one, other = open("CONOUT$", "w"), open("CONOUT$", "w")
            kernel, mode = ctypes.windll.kernel32, ctypes.c_ulong()
            with ProgressBar(out=one):
                handle = ctypes.c_void_p(msvcrt.get_osfhandle(one.fileno()))
                kernel.GetConsoleMode(handle, ctypes.byref(mode))
            print(mode.value & 4, destination(one) == destination(other))
        """
        done = run(tmp_path, source, env=env, creationflags=subprocess.CREATE_NO_WINDOW)
        assert done.stdout == "4 True\n"

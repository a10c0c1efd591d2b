"""Whatever happens to the display, the job ends with its own exit status."""

import io
import os
import re
import subprocess
import threading

import pytest
from harness import TIMEOUT, needs_posix, run, wait_until

from progressbar_kit import ProgressBar, track

pytestmark = pytest.mark.interpreter

JOB = """
    for _ in track(range(20), update_interval=1):
        pass
    sys.exit(7)
"""


@needs_posix
def test_a_broken_pipe(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    timed = """
        from progressbar_kit.callbacks import TrainingTimer
        ProgressBar(callbacks=[TrainingTimer()]).close()
    """
    for setup in (timed, "import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)"):
        assert run(tmp_path, setup, JOB, stdout=writer, status=7).stderr == ""
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(tmp_path):
    with open("/dev/full", "w") as full:
        (warning,) = run(tmp_path, JOB, stdout=full, status=7).stderr.splitlines()
        assert "No space left" in warning
        run(tmp_path, JOB, stdout=full, stderr=full, status=7)


PRINTS = """
    with ProgressBar(mode=os.environ["MODE"], update_interval=1) as bar:
        for index in range({count}):
            os.write(2, b"print %d\\n" % index)
            print("x" * {size})
            bar.update()
"""
NO_ROOM = {
    "device": "os.dup2(os.open('/dev/full', os.O_WRONLY), 1)",
    "file": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
    "os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1)",
    "pipe": "reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 1)",
}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("setup", NO_ROOM.values(), ids=NO_ROOM)
@pytest.mark.parametrize(
    ("count", "size", "unbuffered", "status"),
    [(5, 10, "", 120), (2000, 100, "", None), (60, 5000, "", None), (5, 10, "1", 1)],
)
def test_the_job_meets_a_write_error_just_as_without_a_bar(
    tmp_path, setup, count, size, unbuffered, status
):
    def outcome(mode):
        env = {"MODE": mode, "PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
        done = run(tmp_path, setup, PRINTS.format(count=count, size=size), env=env, status=None)
        return done.returncode, re.findall(r"^(?:print \d+|\w+Error.*)", done.stderr, re.MULTILINE)

    expected = outcome("off")
    assert outcome("plain") == expected and expected[0] in ([status] if status else [1, 120])


def test_an_error_that_our_flush_met_still_reaches_the_job():
    class OverQuota(io.RawIOBase):
        is_full = True

        def writable(self):
            return True

        def write(self, data):
            if self.is_full:
                raise OSError("over quota")
            return len(data)

    out = io.TextIOWrapper(io.BufferedWriter(raw := OverQuota(), 4096))
    with ProgressBar(out=out) as bar:
        print("text", file=out)
        bar.log(seen=1)
    with pytest.raises(OSError, match="over quota"):
        print("more", file=out, flush=True)
    raw.is_full = False
    out.close()


def test_a_stream_that_its_owner_has_closed_is_no_fault(capsys):
    class Proxy:
        def write(self, text):
            return log.write(text)

    for mode in ("plain", "live", "json"):
        for proxied in (False, True):
            log = io.StringIO()
            with ProgressBar(out=Proxy() if proxied else log, mode=mode) as bar:
                log.close()
                bar.log(seen=1)
    assert capsys.readouterr().err == ""


def test_an_out_that_is_open_for_reading():
    class OnlyWrites(io.TextIOBase):
        def write(self, text):
            return len(text)

    with open(__file__) as file, pytest.raises(ValueError, match=r"out must be .* for writing"):
        ProgressBar(out=file)
    ProgressBar(out=OnlyWrites()).close()


@pytest.mark.parametrize(
    ("setup", "warnings"),
    [("sys.stdout.close()", 0), ("os.close(1)", 1), ("sys.stdout = sys.stderr = None", 0)],
)
def test_no_stdout(tmp_path, setup, warnings):
    assert len(run(tmp_path, setup, JOB, status=7).stderr.splitlines()) == warnings


def test_a_file_closed_in_the_middle(tmp_path):
    source = """
        with open("log", "w") as log:
            bar = ProgressBar(out=log, update_interval=1)
            bar.update()
        with open("data", "w"):  # takes the same descriptor
            bar.update()
    """
    assert run(tmp_path, source).stderr == ""
    assert (tmp_path / "data").read_text() == ""


def test_a_lost_terminal(pty):
    setup = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)\nbar = ProgressBar(5)"
    terminal = pty([setup, "bar.update(); hold()", JOB])
    terminal.wait_for("ETA")
    os.close(terminal.master)
    terminal.master = None
    terminal.release()
    assert terminal.process.wait(TIMEOUT) == 7


@pytest.mark.parametrize("mode", ["live", "plain"])
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: None, lambda: [1], lambda: exit(1)])
def test_a_bad_renderer_gives_way_to_the_default(out, capsys, mode, fault):
    class Broken:
        def render(self, snapshot, width):
            return fault()

    list(track(range(4), out=out, mode=mode, renderer=Broken(), update_interval=1))
    assert re.search(r"75(\.00)?%", out.getvalue()) and "Finished" in out.getvalue()
    assert capsys.readouterr().err.count("renderer failed") == 1


STALLED = """
    bar = ProgressBar(3000)
    bar.update()
    hold()
    for index in range(2999):
        if index % 100 == 0:
            list(track("ab"))
            time.sleep(0.02)
        bar.update()
    if os.fork() == 0:
        os._exit(0)
    bar.close()
    for _ in range(200):
        list(track("ab"))
    sys.exit(7)
"""


@needs_posix
def test_a_reader_that_stops_reading(tmp_path, full_pipe):
    (tmp_path / "go").touch()
    run(tmp_path, STALLED, stdout=full_pipe, status=7)


def test_ctrl_s(pty):
    terminal = pty(STALLED, stderr=subprocess.DEVNULL)
    terminal.wait_for("ETA")
    terminal.type("\x13")
    terminal.release()
    assert terminal.process.wait(TIMEOUT) == 7
    assert "Finished" not in terminal.text


@pytest.mark.usefixtures("short_timeouts")
def test_a_stream_that_blocks_gets_its_closing_line_later():
    class Blocked:
        text, opened = "", threading.Event()

        def write(self, text):
            self.opened.wait(TIMEOUT)
            self.text += text

    with ProgressBar(out=(out := Blocked()), mode="live") as bar:
        bar.update()
    assert out.text == ""
    out.opened.set()
    wait_until(lambda: "Finished" in out.text)


def test_without_threads(tmp_path):
    source = """
        import threading
        def refuse(self):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
    """
    assert "Finished 20" in run(tmp_path, source, JOB, status=7).stdout


def test_a_tick_while_the_stream_is_being_opened(tmp_path):
    source = """
        import io, threading
        from progressbar_kit._display.display import DISPLAY
        from progressbar_kit._display.streams.plain import PlainStream
        shown, redraw_all, open_stream = threading.Event(), DISPLAY._redraw_all, PlainStream.open
        def open_after_a_tick(stream):
            DISPLAY._redraw_all = lambda: (redraw_all(), shown.set())
            shown.wait()
            open_stream(stream)
        PlainStream.open = open_after_a_tick
        list(track("abc", out=(out := io.StringIO()), mode="live"))
        print(out.getvalue())
    """
    done = run(tmp_path, source)
    assert "Finished 3" in done.stdout and done.stderr == ""

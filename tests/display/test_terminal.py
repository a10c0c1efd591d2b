"""The live block on a real pty."""

import logging
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import TIMEOUT, is_plain

from progressbar_kit import ProgressBar, Renderer, track

HALFWAY = """
    with ProgressBar((2, "epoch"), epoch_length=5) as bar:
        bar.report(loss=0.5)
        bar.update(4)
        hold()
        bar.update(6)
"""


def halfway(bar, tick):
    bar.report(loss=0.5)
    tick(1)
    bar.update(4)
    tick()


def blocks(lines):
    return sum("%" in line and "this epoch" not in line for line in lines)


def test_one_block_and_then_a_table_and_one_line(terminal, tick):
    screen = terminal()
    with ProgressBar((2, "epoch"), epoch_length=5) as bar:
        halfway(bar, tick)
        lines = screen.lines
        assert lines[:2] == [
            f"     total {'━' * 11}{'─' * 17}  40%  0:01 elapsed · ETA 0:02",
            f"this epoch {'━' * 22}{'─' * 6}  80%           4/5 · 4.00 iters/sec",
        ]
        assert [line.strip() for line in lines[2:]] == ["epoch 1/2 · iter  4/10", "loss 0.5000"]
        tick(1)
        assert "0:02 elapsed" in screen.text  # Time moves in a stalled loop.
        bar.update(6)
    header, epoch, closing, values = screen.lines
    assert header.split() == ["epoch", "time", "loss"] and epoch.split()[::2] == ["2", "0.5000"]
    assert re.fullmatch(r"━+ Finished 2 epochs \(10 iter\) in 0:02 · .*", closing)
    assert values == "  loss 0.5000"


def test_the_classic_block_and_then_one_line(terminal, tick):
    screen = terminal()
    with ProgressBar((2, "epoch"), epoch_length=5, renderer=Renderer()) as bar:
        halfway(bar, tick)
        lines = screen.lines
        assert lines[:2] == [
            f"     total [{'#' * 20}{'.' * 30}] 40.00%",
            f"this epoch [{'#' * 40}{'.' * 10}] 80.00%",
        ]
        assert lines[2].startswith("         4 iter, 0 epoch / 2 epochs")
        assert lines[4:] == ["loss=0.5"] and screen.screen.buffer[1][12].fg == "cyan"
        tick(1)
        assert "elapsed 0:00:02" in screen.text  # Time moves in a stalled loop.
        bar.update(6)
    epoch, closing = screen.lines
    assert re.fullmatch(r"\[.*\] epoch 2 took .* \| loss=0.5", epoch)
    assert re.fullmatch(r"Finished 10 iter, 2 epoch in 0:00:02 \(.*\) loss=0.5", closing)


def test_epoch_lines_are_thinned(terminal, steps):
    screen = terminal()
    with ProgressBar((40, "epoch"), epoch_length=1) as bar:
        steps(bar, 40, 0.25)
    assert re.findall(r"(\d+) +0.25s", screen.text) == [str(number) for number in range(4, 41, 4)]


@pytest.mark.parametrize("rows", [8, 24])
def test_the_jobs_output_stays_whole_above_the_block(terminal, tick, rows):
    screen, logger = terminal(rows=rows), logging.Logger("job")
    logger.addHandler(logging.StreamHandler())  # It holds the stream from before the bar.
    with ProgressBar(60) as bar:
        for index in range(60):
            if index % 7 == 0:
                tick(0.1)
            print("print", index)
            logger.warning("log %d\nmore", index)
            print("warning", index, file=sys.stderr)
            bar.update()
        tick(0.1)
        messages = [
            m for i in range(60) for m in (f"print {i}", f"log {i}", "more", f"warning {i}")
        ]
        assert screen.lines[:-1] == messages and "100%" in screen.lines[-1]
    assert screen.lines[:-1] == messages


def test_streams_keep_their_nature_and_their_destinations(pty, tmp_path):
    source = """
        import itertools
        def state():
            streams = sys.stdout, sys.stderr
            return [(s, s.buffer, s.fileno(), s.encoding, s.isatty()) for s in streams]
        before, attributes = state(), dict(vars(sys.stdout))
        for order in itertools.permutations(range(3)):
            bars = [ProgressBar(mode=mode).__enter__() for mode in ("live", "plain", "live")]
            assert state() == before
            for index in order:
                bars[index].close()
            assert state() == before and vars(sys.stdout) == attributes
        with ProgressBar():
            print("to out")
            print("to err", file=sys.stderr)
    """
    with open(tmp_path / "err", "w") as err:
        lines = pty(source, stderr=err).finish()
    assert "to out" in lines and "to err" not in lines
    assert (tmp_path / "err").read_text() == "to err\n"


def test_a_wrapper_around_stdout_sees_the_bar_and_may_outlive_it(terminal):
    class Tee:
        seen = ""

        def write(self, text):
            Tee.seen += text
            return screen.out.write(text)

        def __getattr__(self, name):
            return getattr(screen.out, name)

    screen = terminal()
    sys.stdout = Tee()
    with ProgressBar(1, update_interval=1) as bar:
        bar.update()
        print("inside")
        inner = sys.stdout.write
        sys.stdout.write = lambda text: inner(text.upper())
    print("after", "Finished" in Tee.seen)
    inside, closing, after = screen.lines
    assert (inside, after) == ("inside", "AFTER TRUE") and "Finished 1" in closing


def test_partial_lines_stay_whole_also_at_the_margin(terminal):
    screen = terminal(columns=40)
    with ProgressBar(100, update_interval=1) as bar:
        for index in range(100):
            print(index % 10, end="", flush=True)
            bar.update()
        assert "".join(screen.lines[:3]) == "0123456789" * 10 and "100%" in screen.text
    assert "".join(screen.lines[:3]) == "0123456789" * 10 and "Finished" in screen.lines[3]


@pytest.mark.interpreter
@pytest.mark.parametrize(("editor", "keys"), [("", "bob"), ("import readline", "ob\x01b\x02")])
def test_input(pty, editor, keys):
    terminal = pty([editor, "for _ in track('a'):\n    print('hello', input('name? '))"])
    terminal.wait_for(r"name\?")
    terminal.type(keys)
    terminal.wait_for("bob")
    frames = terminal.raw.count(b"ETA")
    while terminal.raw.count(b"ETA") < frames + 2:  # Frames are drawn over the typing.
        assert terminal.read()
    terminal.type("\n")
    assert terminal.finish()[:-1] == ["name? bob", "hello bob"]


@pytest.mark.interpreter
def test_breakpoint(pty):
    terminal = pty("for item in track([41]):\n    breakpoint()\n    pass")
    terminal.wait_for(r"(?s)\(Pdb\).*ETA")
    terminal.type("p item + 1\n")
    terminal.wait_for(r"^42\n\(Pdb\)")
    terminal.type("c\n")
    assert terminal.finish()[-4:-1] == ["(Pdb) p item + 1", "42", "(Pdb) c"]


@pytest.mark.interpreter
def test_typed_ahead_keys_are_left_and_nothing_is_asked(pty):
    terminal = pty(["hold('typed')", HALFWAY, "print('got', input())"])
    terminal.type("early\n")
    terminal.release("typed")
    terminal.wait_for("ETA")
    assert terminal.finish()[-1] == "got early"
    sent = set(re.findall(rb"\x1b(?:\[[?\d;]*.|\(B|.)", terminal.raw))
    assert all(re.fullmatch(rb"\x1b([D78]|\(B|\[\d*[AJKm]|\[\?7[hl])", code) for code in sent)


def test_nothing_written_behind_our_back_is_lost(terminal, tick):
    screen = terminal()
    for index in track(range(30)):
        os.write(screen.out.fileno(), b"child %da\nchild %db\nnative " % (index, index))
        if index % 3:
            tick(0.1)
        os.write(screen.out.fileno(), b"%d.\n" % index)
        if index % 2:
            tick(0.1)
    text = screen.text
    for index in range(30):
        assert all(part in text for part in (f"d {index}a", f"d {index}b", f"native {index}."))


def test_a_tiny_terminal_says_how_much_is_hidden(terminal, tick):
    screen = terminal(columns=24, rows=4)
    with ProgressBar((2, "epoch"), epoch_length=5) as bar:
        bar.report(loss=0.5, accuracy=0.5, recall=0.5)
        halfway(bar, tick)
        first, second = screen.lines
        assert first.endswith("─  40%  ETA 0:02") and second == "  loss 0.5000 · +2 more"
        bar.update(6)
    assert "%" not in screen.text


def test_a_tiny_terminal_keeps_the_most_useful_classic_figures(terminal, tick):
    screen = terminal(columns=20, rows=3)
    with ProgressBar((2, "epoch"), epoch_length=5, renderer=Renderer()) as bar:
        halfway(bar, tick)
        assert len(screen.lines) == 2 and "40.00% ETA" in screen.text
        assert "4 iter" in " ".join(screen.lines)
        bar.update(6)
    assert "ETA" not in "".join(screen.lines)


def test_more_bars_than_rows(terminal, tick):
    screen = terminal(rows=5)
    with ExitStack() as stack:
        for index in range(30):
            stack.enter_context(ProgressBar(9, label=f"bar{index}"))
        tick(1)
        labels = [line.split()[0] for line in screen.lines]
        assert labels[:3] == ["bar0", "bar28", "bar29"] and "27 more bars hidden" in screen.text
    (closing,) = screen.lines
    assert re.match("bar0.* Stopped", closing)


def test_a_nested_bar_is_one_line_and_then_gone(terminal, tick):
    screen = terminal()
    with ProgressBar(2):
        for index in track(range(4), "validate"):
            tick(1)
            if index == 1:
                outer, inner = screen.lines
        assert "0/2" in outer and re.match(r"validate ━[━╸─]+  25%  1/4", inner)
        print("validated")
        assert re.fullmatch(r"validated\n.*0/2.*", screen.text)


def test_bars_of_several_threads_share_the_block(terminal, tick):
    def work(name):
        for _ in track("a", name):
            meeting.wait()
            meeting.wait()

    screen, meeting = terminal(), threading.Barrier(4, timeout=TIMEOUT)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(work, "XYZ")
        meeting.wait()
        tick(1)
        block = screen.lines
        meeting.wait()
        list(results)
    assert len(block) == 3 and all("ETA" in line for line in block)
    assert sorted(re.match(r"(\w).* Finished", line)[1] for line in screen.lines) == list("XYZ")


def test_wide_labels_and_many_metrics(terminal, tick):
    screen = terminal(columns=60)
    with ProgressBar(2, label="学習中 🚀" * 8) as bar:
        bar.report(**{f"metric{index}": index / 8 for index in range(20)})
        tick(1)
        lines = screen.lines
    assert re.match(r"(学習中 🚀)+\w*\.\.\. +─+ +0%", lines[0]) and blocks(lines) == 1
    shown = [field for line in lines[1:] for field in line.strip().split("    ")]
    assert shown == [f"metric{i} {i / 8:.4f}" for i in range(20)]


@pytest.mark.parametrize("mode", ["live", "plain"])
def test_users_text_stays_text(terminal, clock, mode):
    screen, text = terminal(columns=400), "a\n\x1b[2J{0}%s[b]"
    print("kept")
    with ProgressBar(2, label=text, unit=text, update_interval=1, mode=mode) as bar:
        bar.report(**{text: text})
        with bar.stage(text):
            clock.now += 1
            bar.update()
        bar.stop(text)
    lines = screen.lines
    assert lines[0] == "kept" and lines[-1].count(r"a\n\x1b[2J{0}%s[b]") == 7
    assert b"\x1b[2J" not in screen.raw


@pytest.mark.interpreter
@pytest.mark.parametrize("opening", ["with ProgressBar(5) as bar:", "if bar := ProgressBar(5):"])
def test_a_traceback_is_whole(pty, opening):
    terminal = pty(
        f"{opening}\n    bar.update()\n    hold()\n    raise KeyError('mine')", columns=200
    )
    terminal.wait_for("ETA")
    lines = terminal.finish(status=1)
    rest = [line for line in lines if "─ Failed (KeyError) at 1/5 iter" not in line]
    assert len(rest) == len(lines) - 1 == 4
    assert (rest[0], rest[-1]) == ("Traceback (most recent call last):", "KeyError: 'mine'")


@pytest.mark.interpreter
@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signals_leave_a_sane_terminal(pty, sent):
    sent = getattr(signal, sent)
    terminal = pty(HALFWAY)
    terminal.wait_for(r"(?s)40%.*ETA")
    modes = set(terminal.screen.mode)
    if sent == signal.SIGINT:
        terminal.type("\x03")
    else:
        terminal.process.send_signal(sent)
    while terminal.read():
        pass
    screen, lines = terminal.screen, terminal.finish(status=-sent)
    assert screen.mode == modes == type(screen)(1, 1).mode
    assert (
        not screen.cursor.hidden and screen.margins is None and screen.cursor.attrs.fg == "default"
    )
    if sent == signal.SIGINT:
        assert "Interrupted at 0/2 epochs" in lines[0] and lines[-1] == "KeyboardInterrupt"
        assert not blocks(lines)


def test_no_signal_handler_is_installed(pty):
    terminal = pty("""
        import signal
        handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
        before = handlers()
        for _ in track("a"):
            hold()
            print(handlers() == before)
    """)
    terminal.wait_for("ETA")
    assert terminal.finish()[0] == "True"


def shell(pty, source):
    options = {"env": {"PS1": "$ ", "HISTFILE": ""}, "columns": 200}
    terminal = pty(source, command=lambda job: ["bash", "--norc", "-i"], **options)
    terminal.wait_for(r"\$")
    return terminal


def test_in_the_background_it_draws_no_block_and_is_not_stopped(pty):
    terminal = shell(pty, "list(track(range(3), update_interval=1))")
    terminal.type(f"stty tostop; {sys.executable} job.py & wait $!; echo status $?\n")
    lines = terminal.wait_for(r"status \d")
    assert "status 0" in lines and "Finished 3" in terminal.text and b"\x1b7" not in terminal.raw


def test_ctrl_z_and_fg(pty):
    terminal = shell(pty, HALFWAY)
    terminal.type(f"{sys.executable} job.py\n")
    terminal.wait_for("ETA")
    terminal.type("\x1a")
    terminal.wait_for("Stopped")
    terminal.type("clear; fg; echo status $?\n")
    terminal.wait_for(r"(?s)job.py.*total")
    terminal.release()
    lines = terminal.wait_for(r"status \d")
    assert "Finished 2 epochs" in "".join(lines[: lines.index("status 0")])


@pytest.mark.parametrize(
    "options",
    [
        {"env": {"CI": "true"}},
        {"env": {"TF_BUILD": "True"}},
        {"env": {"TERM": "xterm-color", "JPY_PARENT_PID": "1"}},
        {"env": {"TERM": "dumb"}},
        {"env": {"TERM": None}},
        {"size": {"columns": 0, "rows": 0}},
    ],
)
def test_terminals_that_get_plain_lines(terminal, monkeypatch, options):
    for name, value in options.get("env", {}).items():
        monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    screen = terminal(**options.get("size", {}))
    list(track(range(5), update_interval=1))
    screen.read()
    text = screen.raw.decode().replace("\r\n", "\n")
    assert is_plain(text) and text.count("\n") == 6


@pytest.mark.parametrize(
    ("env", "coloured"),
    [
        ({"NO_COLOR": "1"}, False),
        ({"CI": "false"}, True),
        ({"JPY_PARENT_PID": "1"}, True),
        ({"TERM": "vt100"}, False),
        ({"TERM": "tmux-256color"}, True),
        ({"TERM": "newfangled"}, True),
    ],
)
def test_terminals_that_are_redrawn(terminal, monkeypatch, env, coloured):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    screen = terminal()
    list(track(range(5), update_interval=1, renderer=Renderer(style="blocks")))
    assert len(screen.lines) == 1 and "█".encode() in screen.raw
    assert bool(re.search(rb"\x1b\[3\dm", screen.raw)) == coloured


@pytest.mark.parametrize(("encoding", "label"), [("ascii", b"???"), ("latin-1", b"??\xe9")])
def test_narrow_encodings(terminal, encoding, label):
    screen = terminal(encoding=encoding)
    list(track(range(5), "学習é", update_interval=1, renderer=Renderer(style="blocks")))
    assert len(screen.lines) == 1 and b"#####" in screen.raw and label in screen.raw

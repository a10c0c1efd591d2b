"""The live block on a real pty."""

import re
import signal
import subprocess
import sys

import pytest
from harness import is_plain

HALFWAY = """
    with ProgressBar((2, "epoch"), epoch_length=5) as bar:
        bar.report(loss=0.5)
        bar.update(4)
        hold()
        bar.update(6)
"""
CLASSIC = HALFWAY.replace("epoch_length=5", "epoch_length=5, renderer=Renderer()")


def blocks(lines):
    return sum("%" in line and "this epoch" not in line for line in lines)


def test_one_block_and_then_a_table_and_one_line(pty):
    terminal = pty(HALFWAY)
    lines = terminal.wait_for(r"0:(?!00)\d\d elapsed")  # Time moves in a stalled loop.
    assert lines[:2] == [
        f"     total {'━' * 20}{'─' * 30}  40%",
        f"this epoch {'━' * 40}{'─' * 10}  80%",
    ]
    assert lines[2].strip().startswith("epoch 1/2 · iter  4/10") and len(lines) == 5
    header, epoch, closing = terminal.finish()
    assert header.split() == ["epoch", "time", "loss"] and epoch.split()[::2] == ["2", "0.5000"]
    assert re.fullmatch(r"Finished 2 epochs \(10 iter\) in 0:\d\d · .* · loss 0.5000", closing)


def test_the_classic_block_and_then_one_line(pty):
    terminal = pty(CLASSIC)
    lines = terminal.wait_for(r"elapsed 0:00:(?!00)")  # time moves in a stalled loop
    assert lines[:2] == [
        f"     total [{'#' * 20}{'.' * 30}] 40.00%",
        f"this epoch [{'#' * 40}{'.' * 10}] 80.00%",
    ]
    assert lines[2].startswith("         4 iter, 0 epoch / 2 epochs") and lines[4:] == ["loss=0.5"]
    assert terminal.screen.buffer[1][12].fg == "cyan"
    epoch, closing = terminal.finish()
    assert re.fullmatch(r"\[.*\] epoch 2 took .* \| loss=0.5", epoch)
    assert re.fullmatch(r"Finished 10 iter, 2 epoch in 0:00:\d\d \(.*\) loss=0.5", closing)


def test_epoch_lines_are_thinned(pty):
    terminal = pty("""
        now = 0
        with ProgressBar((40, "epoch"), epoch_length=1, clock=lambda: now) as bar:
            for _ in range(40):
                now += 0.25
                bar.update()
    """)
    numbers = re.findall(r"(\d+) +0.25s", "\n".join(terminal.finish()))
    assert numbers == [str(number) for number in range(4, 41, 4)]


@pytest.mark.parametrize("rows", [8, 24])
def test_the_jobs_output_stays_whole_above_the_block(pty, rows):
    source = """
        import logging, warnings
        logging.basicConfig(format="%(message)s")
        warnings.formatwarning = lambda message, *_: f"{message}\\n"
        with ProgressBar(60) as bar:
            hold("shown")
            for index in range(60):
                print("print", index)
                logging.warning("log %d\\nmore", index)
                warnings.warn(f"warning {index}")
                time.sleep(0.005)
                bar.update()
            hold()
    """
    terminal = pty(source, rows=rows)
    terminal.wait_for("ETA")
    terminal.release("shown")
    messages = [m for i in range(60) for m in (f"print {i}", f"log {i}", "more", f"warning {i}")]
    lines = terminal.wait_for("100%")
    assert lines[:-1] == messages and blocks(lines) == 1
    assert terminal.finish()[:-1] == messages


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


def test_a_wrapper_around_stdout_sees_the_bar_and_may_outlive_it(pty):
    terminal = pty("""
        class Tee:
            seen = ""
            def write(self, text):
                Tee.seen += text
                return sys.__stdout__.write(text)
            def __getattr__(self, name):
                return getattr(sys.__stdout__, name)
        sys.stdout = Tee()
        with ProgressBar(1, update_interval=1) as bar:
            bar.update()
            print("inside")
            inner = sys.stdout.write
            sys.stdout.write = lambda text: inner(text.upper())
        print("after", "Finished" in Tee.seen)
    """)
    inside, closing, after = terminal.finish()
    assert (inside, closing[:10], after) == ("inside", "Finished 1", "AFTER TRUE")


def test_partial_lines_stay_whole_also_at_the_margin(pty):
    source = """
        with ProgressBar(100, update_interval=1) as bar:
            for index in range(100):
                print(index % 10, end="", flush=True)
                bar.update()
            hold()
    """
    terminal = pty(source, columns=40)
    assert "".join(terminal.wait_for("100%")[:3]) == "0123456789" * 10
    lines = terminal.finish()
    assert "".join(lines[:3]) == "0123456789" * 10 and lines[3].startswith("Finished")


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


def test_breakpoint(pty):
    terminal = pty("for item in track([41]):\n    breakpoint()\n    pass")
    terminal.wait_for(r"(?s)\(Pdb\).*ETA")
    terminal.type("p item + 1\n")
    terminal.wait_for(r"^42\n\(Pdb\)")
    terminal.type("c\n")
    assert terminal.finish()[-4:-1] == ["(Pdb) p item + 1", "42", "(Pdb) c"]


def test_typed_ahead_keys_are_left_and_nothing_is_asked(pty):
    terminal = pty(["hold('typed')", HALFWAY, "print('got', input())"])
    terminal.type("early\n")
    terminal.release("typed")
    terminal.wait_for("ETA")
    assert terminal.finish()[-1] == "got early"
    sent = set(re.findall(rb"\x1b(?:\[[?\d;]*.|\(B|.)", terminal.raw))
    assert all(re.fullmatch(rb"\x1b([D78]|\(B|\[\d*[AJKm]|\[\?7[hl])", code) for code in sent)


def test_nothing_written_behind_our_back_is_lost(pty):
    terminal = pty("""
        import subprocess
        for index in track(range(30)):
            subprocess.run(["sh", "-c", f"echo child {index}a; echo child {index}b"])
            os.write(1, b"native ")
            time.sleep(0.02)
            os.write(1, b"%d.\\n" % index)
    """)
    text = "\n".join(terminal.finish())
    for index in range(30):
        assert all(part in text for part in (f"d {index}a", f"d {index}b", f"native {index}."))


def test_a_tiny_terminal_says_how_much_is_hidden(pty):
    terminal = pty(HALFWAY, columns=20, rows=3)
    first, second = terminal.wait_for(r"\+3")
    assert first.endswith("─  40%") and second == "  epoch 1/2 · +3"
    assert "%" not in "".join(terminal.finish())


def test_a_tiny_terminal_keeps_the_most_useful_classic_figures(pty):
    terminal = pty(CLASSIC, columns=20, rows=3)
    lines = terminal.wait_for("40.00% ETA")
    assert len(lines) == 2 and "4 iter" in " ".join(lines)
    assert "ETA" not in "".join(terminal.finish())


def test_more_bars_than_rows(pty):
    source = """
        bars = [ProgressBar(9, label=f"bar{index}").__enter__() for index in range(30)]
        hold()
    """
    terminal = pty(source, rows=5)
    labels = [line.split()[0] for line in terminal.wait_for("bar29")]
    assert labels[:3] == ["bar0", "bar28", "bar29"] and "27 more bars hidden" in terminal.text
    assert [line[:13] for line in terminal.finish()] == ["bar0: Stopped"]


def test_a_nested_bar_is_one_line_and_then_gone(pty):
    terminal = pty("""
        with ProgressBar(2):
            for index in track(range(4), "validate"):
                index < 1 or hold("seen")
            print("validated")
            hold()
    """)
    outer, inner = terminal.wait_for("25%")
    assert "0/2" in outer and re.match(r"validate ━[━╸─]+  25%  1/4", inner)
    terminal.release("seen")
    assert len(terminal.wait_for(r"validated\n.*0/2.*\Z")) == 2


def test_bars_of_several_threads_share_the_block(pty):
    terminal = pty("""
        from concurrent.futures import ThreadPoolExecutor
        def work(name):
            for _ in track("ab", name):
                hold()
        list(ThreadPoolExecutor(3).map(work, "XYZ"))
    """)
    assert len(terminal.wait_for(r"(?s)(ETA.*){3}")) == 3
    assert sorted(line[:11] for line in terminal.finish()) == [f"{n}: Finished" for n in "XYZ"]


def test_wide_labels_and_many_metrics(pty):
    source = """
        with ProgressBar(2, label="学習中 🚀" * 8) as bar:
            bar.report(**{f"metric{index}": index / 8 for index in range(20)})
            hold()
    """
    lines = pty(source, columns=60).wait_for("metric19 2.3750")
    assert "".join(lines[:2]).replace(" ", "") == "学習中🚀" * 8 and blocks(lines) == 1
    shown = [field for line in lines[3:] for field in line.strip().split(" · ")]
    assert shown == [f"metric{i} {i / 8:.4f}" for i in range(20)]


@pytest.mark.parametrize("mode", ["live", "plain"])
def test_users_text_stays_text(pty, mode):
    source = f"""
        text = "a\\n\\x1b[2J{{0}}%s[b]"
        print("kept")
        with ProgressBar(2, label=text, unit=text, update_interval=1, mode="{mode}") as bar:
            bar.report(**{{text: text}})
            with bar.stage(text):
                bar.update()
            bar.stop(text)
    """
    terminal = pty(source, columns=400)
    lines = terminal.finish()
    assert lines[0] == "kept" and lines[-1].count(r"a\n\x1b[2J{0}%s[b]") == 7
    assert b"\x1b[2J" not in terminal.raw


@pytest.mark.parametrize("opening", ["with ProgressBar(5) as bar:", "if bar := ProgressBar(5):"])
def test_a_traceback_is_whole(pty, opening):
    terminal = pty(
        f"{opening}\n    bar.update()\n    hold()\n    raise KeyError('mine')", columns=200
    )
    terminal.wait_for("ETA")
    lines = terminal.finish(status=1)
    rest = [line for line in lines if not line.startswith("Failed (KeyError) at 1 iter")]
    assert len(rest) == len(lines) - 1 == 4
    assert (rest[0], rest[-1]) == ("Traceback (most recent call last):", "KeyError: 'mine'")


@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signals_leave_a_sane_terminal(pty, sent):
    sent = getattr(signal, sent)
    terminal = pty(HALFWAY)
    terminal.wait_for("ETA")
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
        assert "Failed (KeyboardInterrupt)" in lines[0] and lines[-1] == "KeyboardInterrupt"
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
    assert lines[lines.index("status 0") - 1].startswith("Finished 2 epochs")


FIVE_FRAMES = "list(track(range(5), '学習é', update_interval=1, renderer=Renderer(style='blocks')))"


@pytest.mark.parametrize(
    "options",
    [
        {"env": {"CI": "true"}},
        {"env": {"TF_BUILD": "True"}},
        {"env": {"TERM": "xterm-color", "JPY_PARENT_PID": "1"}},
        {"env": {"TERM": "dumb"}},
        {"env": {"TERM": None}},
        {"columns": 0, "rows": 0},
    ],
)
def test_terminals_that_get_plain_lines(pty, options):
    terminal = pty(FIVE_FRAMES, **options)
    terminal.finish()
    text = terminal.raw.decode().replace("\r\n", "\n")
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
def test_terminals_that_are_redrawn(pty, env, coloured):
    terminal = pty(FIVE_FRAMES, env=env)
    assert len(terminal.finish()) == 1 and "█".encode() in terminal.raw
    assert bool(re.search(rb"\x1b\[3\dm", terminal.raw)) == coloured


@pytest.mark.parametrize(("encoding", "label"), [("ascii", b"???"), ("latin-1", b"??\xe9")])
def test_narrow_encodings(pty, encoding, label):
    terminal = pty(FIVE_FRAMES, env={"PYTHONIOENCODING": encoding}, stdin=subprocess.DEVNULL)
    assert len(terminal.finish()) == 1
    assert b"#####" in terminal.raw and label in terminal.raw

"""The default look on a real pty: its rows, its colours, and renderers of the user's."""

import re
import subprocess
import sys

import pytest

from progressbar_kit import ProgressBar

LOOP = """
    from progressbar_kit import SmoothRenderer
    with ProgressBar(4, label={label!r}, renderer=SmoothRenderer(colour={colour!r})) as bar:
        bar.update(2)
        bar.report(loss=0.5)
        hold()
        bar.update(2)
"""


def loop(label="fit", colour="cyan"):
    return LOOP.format(label=label, colour=colour)


def colour_of(terminal, text):
    """Return the colour of the first character of `text` on the screen."""
    row, line = next((y, line) for y, line in enumerate(terminal.screen.display) if text in line)
    return terminal.screen.buffer[row][line.index(text)].fg


@pytest.mark.parametrize("columns", [20, 45, 80, 200])
def test_wide_characters_fit_at_any_width(pty, columns):
    terminal = pty(loop("学習🚀"), columns=columns)
    lines = terminal.wait_for("loss 0.5000")
    assert lines[0].startswith("学習🚀") and "2/4" in terminal.text
    assert ("ETA" in terminal.text) == (columns > 20)
    assert (len(lines) == 1) == (columns == 200)
    assert re.fullmatch(r"学習🚀 ━+ Finished 4 iter in .* loss 0.5000", joined(terminal.finish()))


def joined(lines):
    return " ".join(" ".join(lines).split())


def test_colour_has_a_meaning(pty):
    terminal = pty(loop())
    terminal.wait_for("loss")
    assert [colour_of(terminal, text) for text in ("━", "─", "2/4")] == ["cyan", *["default"] * 2]
    assert b"\x1b[2mloss " in terminal.raw
    terminal.finish()
    assert colour_of(terminal, "Finished") == "green"


@pytest.mark.parametrize(
    ("colour", "env", "code"),
    [
        ("#ff8700", {"COLORTERM": "truecolor"}, "38;2;255;135;0"),
        ("#ff8700", {}, "38;5;208"),
        ("orange", {}, "38;5;214"),
        ("bright_blue", {}, "94"),
        ("bright_blue", {"TERM": "xterm"}, "34"),
        ("#00cd00", {"TERM": "xterm"}, "32"),
    ],
)
def test_colours_suit_the_terminals_depth(pty, colour, env, code):
    terminal = pty(loop(colour=colour), env={"COLORTERM": None, **env})
    terminal.wait_for("50%")
    assert f"\x1b[{code}m━".encode() in terminal.raw


def test_without_colour_and_in_ascii(pty):
    terminal = pty(loop(), env={"NO_COLOR": "1", "PYTHONIOENCODING": "ascii"})
    assert re.match(r"fit #+=?-+  50%  2/4 \| ", terminal.wait_for("50%")[0])
    terminal.finish()
    assert terminal.raw.isascii() and not re.search(rb"\x1b\[[\d;]*m", terminal.raw)


def test_colour_codes_in_a_label_are_dropped(pty):
    terminal = pty(loop("\x1b[32mtrain\x1b[0m"))
    assert terminal.wait_for("50%")[0].startswith("train ━")
    assert colour_of(terminal, "train") == "default"


COLOURED = """
    class Mine:
        def render(self, snapshot, width):
            return ["\\x1b[31mred \\x1b[1mbold\\x1b[2J" + "." * 200, "next"]
    with ProgressBar(2, renderer=Mine(), update_interval=1, mode={mode!r}) as bar:
        bar.update()
        hold()
"""


@pytest.mark.parametrize(
    ("mode", "env", "colour"),
    [("auto", {}, "red"), ("auto", {"NO_COLOR": "1"}, "default"), ("plain", {}, "default")],
)
def test_a_users_renderer_may_use_colour_codes_and_no_others(pty, mode, env, colour):
    terminal = pty(COLOURED.format(mode=mode), env=env, columns=150)
    assert terminal.wait_for("next")[0].startswith(r"red bold\x1b[2J...")
    assert (colour_of(terminal, "bold"), colour_of(terminal, "next")) == (colour, "default")


def test_a_pulse_moves_with_the_count(terminal, tick):
    screen, bars = terminal(), []
    with ProgressBar(label="scan") as bar:
        for steps in (1, 1, 0):
            bar.update(steps)
            tick(0.3)
            bars.append(re.match(r"scan (─*━+─*) \d iter · ", screen.text)[1])
    assert bars[0] != bars[1] == bars[2]


def test_trials_in_threads_line_up_and_their_tables_are_named(pty):
    terminal = pty("""
        from concurrent.futures import ThreadPoolExecutor
        def trial(name):
            with ProgressBar((3, "epoch"), epoch_length=2, label=name) as bar:
                for step in range(6):
                    bar.report(loss=float(len(name)))
                    bar.update()
                    step != 2 or hold()
        list(track(ThreadPoolExecutor(2).map(trial, ["a", "bb"]), "sweep", total=2))
    """)
    block = terminal.wait_for(r"(?s)sweep(.*epoch 2/3.*loss){2}")[-5:]
    assert [line.split()[0] for line in block[2::2]] == ["loss", "loss"]
    block = [block[0], *block[1::2]]
    assert sorted(line.split()[0] for line in block) == ["a", "bb", "sweep"]
    assert len({(line.index("%"), line.index("ETA")) for line in block}) == 1
    losses = {"a:": [], "bb:": []}
    for first, *cells in map(str.split, terminal.finish()):
        if cells == ["epoch", "time", "loss"]:
            name = first
        elif first.isdigit():
            losses[name].append(cells[-1])
    assert losses == {"a:": ["1.0000"] * 3, "bb:": ["2.0000"] * 3}


@pytest.mark.parametrize(
    ("style", "drawn"),
    [([], "━"), (["--style=classic"], "#"), (["--style=blocks"], "█"), (["--style=line"], "#")],
)
def test_the_demos_styles(pty, style, drawn):
    command = [sys.executable, "-m", "progressbar_kit", "--epochs=99", *style]
    pty("", command=lambda _: command, stdin=subprocess.DEVNULL).wait_for(drawn)


def test_the_best_epoch_is_marked_and_named(pty):
    lines = pty("""
        with ProgressBar((3, "epoch"), minimize="loss") as bar:
            for epoch in bar.epochs():
                bar.update()
                bar.report(loss=[0.5, 0.25, 0.75][epoch])
    """).finish()
    assert [line.endswith("  best") for line in lines[1:4]] == [True, True, False]
    assert lines[-1].strip() == "best loss 0.2500 (epoch 2)"


def test_a_stall_turns_the_bar_yellow(pty):
    terminal = pty("""
        now = 0
        with ProgressBar(40, clock=lambda: now) as bar:
            for _ in range(20):
                now += 1
                bar.update()
            with bar.stage("save"):
                now += 134
                hold()
    """)
    terminal.wait_for(r"no step for 2:14 \(in save\)")
    assert colour_of(terminal, "━") == colour_of(terminal, "no step") == "brown"  # pyte's yellow

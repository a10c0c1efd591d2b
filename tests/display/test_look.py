"""The default look on a real pty: its rows, its colours, and renderers of the user's."""

import re
import subprocess
import sys
from contextlib import suppress

import pytest
from harness import only_in_ci

from progressbar_kit import ProgressBar, SmoothRenderer, track


@pytest.fixture
def halfway(terminal, tick, make_bar, monkeypatch):
    """Returns a terminal, and the half-done bar that is drawn on it."""

    def start(label="fit", colour="cyan", env=(), **options):
        for name, value in dict(env).items():
            monkeypatch.setenv(name, value)
        screen = terminal(**options)
        bar = make_bar(4, label=label, renderer=SmoothRenderer(colour=colour), out=screen.out)
        bar.report(loss=0.5)
        tick(1)
        bar.update(2)
        tick(1)
        screen.read()
        return screen, bar

    return start


def finish(bar):
    bar.update(2)
    bar.close()


def colour_of(terminal, text):
    """Return the colour of the first character of `text` on the screen."""
    terminal.read()
    row, line = next((y, line) for y, line in enumerate(terminal.screen.display) if text in line)
    return terminal.screen.buffer[row][line.index(text)].fg


@pytest.mark.parametrize("columns", [20, 45, 80, 200])
def test_wide_characters_fit_at_any_width(halfway, columns):
    screen, bar = halfway("学習🚀", columns=columns)
    assert screen.lines[0].startswith("学習🚀") and "loss 0.5000" in screen.text
    assert "50%" in screen.text and bool(re.search("2/4.*ETA", screen.text)) == (columns > 20)
    assert (len(screen.lines) == 1) == (columns == 200)
    finish(bar)
    assert re.fullmatch(r"学習🚀 ━+ Finished 4 iter in .* loss 0.5000", joined(screen.lines))


def joined(lines):
    return " ".join(" ".join(lines).split())


def test_colour_has_a_meaning(halfway):
    screen, bar = halfway()
    assert [colour_of(screen, text) for text in ("━", "─", "2/4")] == ["cyan", *["default"] * 2]
    assert b"\x1b[2mloss " in screen.raw
    finish(bar)
    assert colour_of(screen, "Finished") == colour_of(screen, "━") == "green"


@pytest.mark.parametrize(
    ("error", "word", "colour"),
    [(KeyError, "Failed (KeyError)", "red"), (KeyboardInterrupt, "Interrupted", "brown")],
)
def test_an_error_colours_the_bar(halfway, error, word, colour):
    screen, bar = halfway()
    with suppress(error), bar:
        raise error
    assert f"─ {word} at 2/4 iter after 0:02" in screen.lines[0]
    assert colour_of(screen, word) == colour_of(screen, "━") == colour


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
def test_colours_suit_the_terminals_depth(halfway, colour, env, code):
    screen, _ = halfway(colour=colour, env={"COLORTERM": "", **env})
    assert f"\x1b[{code}m━".encode() in screen.raw


def test_without_colour_and_in_ascii(halfway):
    screen, bar = halfway(env={"NO_COLOR": "1"}, encoding="ascii")
    assert re.match(r"fit #+=?-+  50%  2/4 \| ", screen.lines[0])
    finish(bar)
    assert re.match(r"fit #+ Finished 4 iter in 0:02 \| ", screen.lines[0])
    assert screen.raw.isascii() and not re.search(rb"\x1b\[[\d;]*m", screen.raw)


def test_colour_codes_in_a_label_are_dropped(halfway):
    screen, _ = halfway("\x1b[32mtrain\x1b[0m")
    assert screen.lines[0].startswith("train ━") and colour_of(screen, "train") == "default"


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


def test_the_block_has_four_rows_all_through_training_and_validation(terminal, tick):
    screen, heights = terminal(), set()
    names = "accuracy", "loss", "precision", "recall"

    def look():
        tick(0.1)
        heights.add(len(screen.text.partition("     total ")[2].splitlines()))

    with ProgressBar((3, "epoch"), minimize="val_loss") as bar:
        for epoch in bar.epochs():
            for step in bar.track(range(3)):
                bar.average(dict.fromkeys(names, 1 / (1 + epoch + step)))
                look()
            for _ in track("ab", "validate"):
                bar.average({f"val_{name}": 1 / (1 + epoch) for name in names})
                look()
                assert "validate" in screen.lines[-3] and "val_loss" in screen.lines[-1]
            look()
    assert heights == {4}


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
    [
        ([], "━"),
        pytest.param(["--style=classic"], "#", marks=only_in_ci),
        pytest.param(["--style=blocks"], "█", marks=only_in_ci),
        pytest.param(["--style=line"], "#", marks=only_in_ci),
    ],
)
def test_the_demos_styles(pty, style, drawn):
    command = [sys.executable, "-m", "progressbar_kit", "--epochs=99", *style]
    pty("", command=lambda _: command, stdin=subprocess.DEVNULL).wait_for(drawn)


def test_the_best_epoch_is_marked_and_named(terminal):
    screen = terminal()
    with ProgressBar((3, "epoch"), minimize="loss") as bar:
        for epoch in bar.epochs():
            bar.update()
            bar.report(loss=[0.5, 0.25, 0.75][epoch], lr=0.1)
    assert [line.endswith("  best") for line in screen.lines[1:4]] == [True, True, False]
    assert [colour_of(screen, text) for text in ("0.2500", "0.1000", "0.7500")] == [
        *("green", "default", "default")
    ]
    assert screen.lines[-1].strip() == "best loss 0.2500 (epoch 2)"


def test_a_stall_or_a_pause_turns_the_bar_yellow(terminal, tick):
    screen = terminal()
    with ProgressBar(40) as bar:
        for _ in range(20):
            tick(1)
            bar.update()
        tick()
        with bar.paused():
            tick(1)
            assert colour_of(screen, "━") == colour_of(screen, "paused") == "brown"  # pyte's yellow
        with bar.stage("save"):
            tick(134)
            assert "no step for 2:14 (in save)" in screen.text
            assert colour_of(screen, "━") == colour_of(screen, "no step") == "brown"

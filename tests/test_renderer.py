import json
import math
import re

import pytest
from harness import is_plain
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import DATA
from wcwidth import wcswidth

from progressbar_kit import Renderer, Snapshot, phrases
from progressbar_kit.renderer import compact

TOTAL = (100, "iteration")


def with_our_differences(lines, elapsed):
    """Elapsed time follows the status, and the ETA is rounded up to whole seconds."""
    speed, hours, minutes, seconds = re.fullmatch(r"(.*: )(\d+):(\d+):(.*)\.", lines[3]).groups()
    eta = math.ceil(int(hours) * 3600 + int(minutes) * 60 + float(seconds))
    status = f"{lines[2]}, elapsed 0:{int(elapsed // 60):02}:{int(elapsed % 60):02}"
    return [*lines[:2], status, f"{speed}0:{eta // 60:02}:{eta % 60:02}."]


@pytest.mark.parametrize("run", json.loads((DATA / "chainer_frames.json").read_text()))
def test_chainers_frames(run, make_bar, steps, clock):
    bar = make_bar(run["training_length"], epoch_length=run["epoch_length"], mode="off")
    for frame in run["frames"]:
        steps(bar, frame["iteration"] - bar.snapshot().iteration, run["seconds_per_iteration"])
        drawn = Renderer().render(bar.snapshot(), 80)
        assert drawn == with_our_differences(frame["lines"], clock.now)


def test_what_is_unknown_is_a_question_mark(make_bar):
    assert Renderer(10).render(make_bar((3, "epoch")).snapshot(), 80) == [
        "     total [..........]      ?",
        "this epoch [..........]      ?",
        "         0 iter, 0 epoch / 3 epochs, elapsed 0:00:00",
        "         ? iters/sec. Estimated time to finish: ?.",
    ]


def test_no_length_means_no_bar_and_no_eta(make_bar, steps):
    bar = make_bar(label="resize", unit="img")
    steps(bar, 4, 0.5)
    lines = ["resize", "         4 img, elapsed 0:00:02", "         2 img/sec."]
    assert Renderer().render(bar.snapshot(), 80) == lines


def test_marks_are_exact():
    for done in range(101):
        line = Renderer().render(Snapshot(fraction=done / 100, training_length=TOTAL), 80)[0]
        assert line.count("#") == done // 2


def test_100_percent_only_when_done(make_bar):
    bar = make_bar(100_000, initial=99_999)
    assert Renderer(5).render(bar.snapshot(), 80)[0] == "     total [####.] 99.99%"


def test_a_finished_runs_epoch_bar_is_full(make_bar, steps):
    bar = make_bar((2, "epoch"), epoch_length=3)
    steps(bar, 6)
    assert Renderer(5).render(bar.snapshot(), 80)[1] == "this epoch [#####] 100.00%"


def test_blocks_are_smooth():
    snapshot = Snapshot(fraction=0.45, training_length=TOTAL)
    assert Renderer(10, "blocks").render(snapshot, 80)[0] == "     total [████▌     ] 45.00%"


def test_numbers_are_the_last_to_go(make_bar, steps):
    bar = make_bar((10, "epoch"), epoch_length=100)
    steps(bar, 410)
    text = " ".join(Renderer().render(bar.snapshot(), 20))
    for figure in ("41.00%", "10.00%", "410 iter", "4 epoch", "0:06:50", "1 iters", "0:09:50"):
        assert figure in text


def test_metrics_keep_their_order_and_wrap():
    metrics = {f"m{index}": index + 0.5 for index in reversed(range(20))}
    lines = Renderer().render(Snapshot(metrics=metrics), 30)[2:]
    assert " ".join(lines).split() == [f"{name}={value}" for name, value in metrics.items()]


texts = st.text(max_size=30) | st.text("\n\r\x1b[2J{}%s日本👩‍🔬❤️\u202e\x9b\udcff ", max_size=30)
amounts = st.floats(0, 1e100) | st.integers(0, 10**30)
fractions = st.none() | st.floats(0, 1)
snapshots = st.builds(
    Snapshot,
    iteration=amounts,
    epoch=st.none() | st.integers(0, 10**9),
    fraction=fractions,
    epoch_fraction=fractions,
    elapsed=amounts,
    speed=st.none() | st.floats(0),
    eta=st.none() | amounts,
    metrics=st.dictionaries(texts, st.floats() | st.integers() | st.none() | texts, max_size=4),
    stages=st.dictionaries(texts, amounts, max_size=3),
    show_stages=st.booleans(),
    training_length=st.none() | st.tuples(amounts, st.sampled_from(["iteration", "epoch"])),
    label=st.none() | texts,
    unit=texts,
)


@settings(max_examples=250)
@given(snapshots, st.integers(0, 130), st.sampled_from(["classic", "blocks"]), st.integers(1, 3))
def test_any_snapshot_fits_and_is_harmless(snapshot, width, style, rows):
    renderer = Renderer(style=style)
    short = compact(renderer, snapshot, width, rows)
    assert len(short) <= rows
    block = renderer.render(snapshot, width) + short
    assert all(0 <= wcswidth(line) <= width for line in block)
    closing = phrases.closing_line(snapshot, "Stopped", snapshot.label, snapshot.speed)
    for line in [*block, closing, phrases.log_line(snapshot), phrases.epoch_line(snapshot, 1)]:
        assert is_plain(line) and line.encode().decode().splitlines() in ([line], [])

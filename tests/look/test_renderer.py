import json
import math
import re
import time

import pytest
from harness import is_plain
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import DATA
from wcwidth import wcswidth

from progressbar_kit import Renderer, Snapshot
from progressbar_kit._core.events import Event, Outcome
from progressbar_kit._look import plain
from progressbar_kit._look.classic import compact
from progressbar_kit._util.formatting import clip
from progressbar_kit.snapshot import Best

TOTAL = (100, "iteration")


def with_our_differences(lines, elapsed):
    """More follows the status, and the ETA is rounded up to whole seconds."""
    speed, hours, minutes, seconds = re.fullmatch(r"(.*: )(\d+):(\d+):(.*)\.", lines[3]).groups()
    eta = math.ceil(int(hours) * 3600 + int(minutes) * 60 + float(seconds))
    status = f"{lines[2]}, elapsed 0:{int(elapsed // 60):02}:{int(elapsed % 60):02}"
    status += ", 2.00 sec/iter" * (speed.split()[0] == "0.5")
    ends = " (ends then)" * (eta > 600)
    return [*lines[:2], status, f"{speed}0:{eta // 60:02}:{eta % 60:02}.{ends}"]


@pytest.mark.parametrize("run", json.loads((DATA / "chainer_frames.json").read_text()))
def test_chainers_frames(run, make_bar, steps, clock):
    bar = make_bar(run["training_length"], epoch_length=run["epoch_length"], mode="off")
    for frame in run["frames"]:
        steps(bar, frame["iteration"] - bar.snapshot().iteration, run["seconds_per_iteration"])
        drawn = Renderer().render(bar.snapshot(), 80)
        drawn[3] = re.sub(r"ends (\w+ )?\d\d:\d\d", "ends then", drawn[3])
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


def text_of(**fields):
    return "\n".join(Renderer().render(Snapshot(**{"training_length": TOTAL, **fields}), 100))


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"eta": 2333 * 3600 + 1158}, "finish: 97 days 5:19:18."),
        ({"eta": 47 * 3600}, "finish: 47:00:00."),
        ({"speed": 1 / 14}, "elapsed 0:00:00, 14.0 sec/iter\n"),
        ({"metrics": {"a": 0.99996, "b": 1.00002, "c": 1e-9, "d": 1.0}}, "a=0.99996  b=1.00002  "),
        ({"fraction": 1e-7}, " 0.01%"),
        ({"tallies": {"tokens": 10.5e6}, "tally_rates": {"tokens": 41200}}, "10.5M (41.2K/sec)"),
        (
            {"iteration": 10.5e6, "training_length": (3e11, "iteration"), "unit": "tok"},
            "10.5M / 300B tok",
        ),
        ({"iteration": 99_999_999, "training_length": None, "unit": "tok"}, "99999999 tok"),
        ({"iteration": 999_600, "unit": "B"}, "1.00 MB / 100 B"),
    ],
)
def test_numbers_large_and_small(fields, shown):
    assert shown in text_of(**fields)


@pytest.mark.parametrize("style", ["classic", "line"])
def test_bytes_are_scaled(style):
    copying = Snapshot(
        133169152, speed=128605092, training_length=(419430400, "iteration"), unit="B"
    )
    text = " ".join(Renderer(style=style).render(copying, 80))
    assert "133 MB / 419 MB" in text and "129 MB/sec" in text


def test_a_long_eta_gives_the_time_of_day():
    assert "ends" not in text_of(eta=600)
    for eta, form in ((601, "%H:%M"), (2 * 86400, "%a %H:%M"), (30 * 86400, "%b %d %H:%M")):
        before, text = time.time(), text_of(eta=eta)
        times = [time.strftime(form, time.localtime(now + eta)) for now in (before, time.time())]
        assert any(f"{end})" in text for end in times)


def test_on_one_line_the_label_is_cut_first():
    snapshot = Snapshot(41, fraction=0.41, speed=4, eta=15, training_length=TOTAL, label="x" * 200)
    (line,) = Renderer(style="line").render(snapshot, 80)
    assert re.fullmatch(r"x+\.\.\. \[####\.{6}\] 41.00% ETA 0:00:15 41/100 4 iters/sec", line)
    (line,) = Renderer(style="line").render(snapshot._replace(metrics={"loss": 0.25}), 80)
    assert line.endswith("41/100 loss=0.25") and len(line) == 80


texts = st.text(max_size=30) | st.text("\n\r\x1b[2J{}%s日本👩‍🔬❤️\u202e\x9b\udcff ", max_size=30)
amounts = st.floats(0, 1e100) | st.integers(0, 10**30)
fractions = st.none() | st.floats(0, 1)
snapshots = st.builds(
    Snapshot,
    iteration=amounts,
    epoch=st.none() | st.integers(0, 10**9),
    epoch_detail=st.none() | amounts,
    epoch_length=st.none() | amounts,
    step_speed=st.none() | st.floats(0),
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
    unit=texts | st.just("B"),
    tallies=st.dictionaries(texts, amounts, max_size=2),
    idle=amounts,
    stall=st.none() | texts,
    deadline_fraction=fractions,
    slow_rank=st.none() | texts,
    best=st.none() | st.builds(Best, texts, st.floats(), st.none() | st.integers(1), amounts),
)


@pytest.mark.slow
@settings(max_examples=250)
@given(
    snapshots,
    st.integers(0, 130),
    st.sampled_from(["classic", "blocks", "line"]),
    st.integers(1, 3),
)
def test_any_snapshot_fits_and_is_harmless(snapshot, width, style, rows):
    renderer = Renderer(style=style)
    short = compact(renderer, snapshot, width, rows)
    assert len(short) <= rows
    block = renderer.render(snapshot, width) + short
    assert all(0 <= wcswidth(line) <= width for line in block)
    events = (
        Event.end(snapshot, Outcome.STOPPED, snapshot.label),
        Event.frame(snapshot),
        Event.epoch(snapshot, 1),
        Event.log(snapshot, snapshot.metrics),
        Event.notice(snapshot, snapshot.unit),
    )
    for line in [*block, *map(plain.line, events)]:
        assert is_plain(line) and line.encode().decode().splitlines() in ([line], [])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("\x1b[32mtrain\x1b[0m", "train"),
        ("\x1b[1;38;2;1;2;3mtrain\x1b(B\x1b[m", "train"),
        ("\x1b[38:5:9mtrain\x1b[m\x0f\n", r"train\n"),
        ("\x1b[2Jtrain\x1b[3", r"\x1b[2Jtrain\x1b[3"),
    ],
)
def test_colour_codes_are_dropped_and_other_codes_are_spelled_out(given, shown):
    assert Renderer().render(Snapshot(label=given), 80)[0] == shown


def test_a_joined_emoji_is_never_split():
    scientist = "👩‍🔬"
    for width in range(2, 12):
        assert clip(scientist * 9, width) == scientist * (width // 2)


def test_the_best_value_and_the_ranks_go_at_the_end_of_plain_lines():
    before = Snapshot(20, 2, metrics={"loss": 0.5}, stages={"data": 1}, show_stages=True)
    after = before._replace(best=Best("loss", 0.25, 1, 10), ranks="rank 0 of 4")

    def added(make, **changes):
        old = plain.line(make(before))
        return plain.line(make(after)._replace(**changes)).removeprefix(old)

    both = " | best loss 0.25 (epoch 1) | rank 0 of 4"
    assert added(Event.frame) == added(lambda s: Event.end(s, Outcome.FINISHED, None)) == both
    for make in (lambda s: Event.epoch(s, 1), lambda s: Event.log(s, ["loss"])):
        assert added(make) == " | rank 0 of 4"
        assert added(make, is_best=True) == " | rank 0 of 4 | best"


def test_the_block_shows_the_best_value_and_whose_metrics_it_has():
    text = text_of(metrics={"loss": 0.5}, best=Best("loss", 0.25, None, 10), ranks="3 of 4 ranks")
    assert text.endswith("loss=0.5  best loss 0.25 (iteration 10)  3 of 4 ranks")
    assert "ranks" not in text_of(ranks="3 of 4 ranks")

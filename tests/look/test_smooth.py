"""The layout of SmoothRenderer, from snapshots and events alone."""

import copy
import pickle
import re

import pytest
from harness import is_plain
from hypothesis import given, settings
from hypothesis import strategies as st
from test_renderer import snapshots
from wcwidth import wcswidth

from progressbar_kit import ProgressBar, Renderer, SmoothRenderer, Snapshot
from progressbar_kit._core.events import Event, Outcome
from progressbar_kit._display.block import Part, fit
from progressbar_kit._look.layout import Layout
from progressbar_kit._look.smooth.fields import NAMES
from progressbar_kit.snapshot import Best

WIDTHS = range(20, 201)


def counted(done, total, **more):
    known = {"fraction": done / total, "training_length": (total, "iteration")}
    return Snapshot(done, **{"elapsed": 2, "speed": 97.068, "eta": 1.5, **known, **more})


LOOP = counted(158, 300, label="resize")
SCAN = Snapshot(12408, elapsed=6.2, speed=1931, label="scan", unit="file")
EIGHT = {f"metric{index}": index / 7 for index in range(8)}
TRAINING = Snapshot(
    iteration=634,
    epoch=3,
    epoch_detail=3.17,
    fraction=3.17 / 6,
    epoch_fraction=0.17,
    epoch_length=200,
    elapsed=131,
    speed=4.84,
    eta=117,
    metrics={"loss": 0.0949, "accuracy": 0.9782},
    stages={"data": 5, "forward": 100},
    show_stages=True,
    training_length=(6, "epoch"),
    best=Best("val_loss", 0.1357, 2, 400),
)


def render(snapshot, width=80, **options):
    return SmoothRenderer(**options).render(snapshot, width)


def text(snapshot, width=200, **options):
    return "\n".join(render(snapshot, width, **options))


def layout(renderer=None, encoding="utf-8"):
    return Layout(renderer or SmoothRenderer(), encoding, lambda _, message: pytest.fail(message))


def bar_length(line):
    return len(re.search("[━╸─]+", line)[0])


def epoch(number, is_best=False, **metrics):
    snapshot = TRAINING._replace(epoch=number, metrics=metrics)
    return Event.epoch(snapshot, 42)._replace(is_best=is_best)


def lasting(*events, width=80, **options):
    bar = layout(SmoothRenderer(**options))
    return [line for event in events for line in bar.lines_above_block(event, width)]


def stacked(outer, *inner, width=80, rows=24, bar=None):
    """The block of a bar and those nested in it, on a terminal of this size."""
    nested = [Part(layout(), snapshot, True, False) for snapshot in inner]
    return fit([Part(bar or layout(), outer, False, True), *nested], width, rows - 1)


def test_a_loop_is_one_row_whose_bar_uses_the_width():
    assert render(LOOP) == [
        "resize ━━━━━━━━━━━━━╸────────────  53%  158/300 · 97.1 iters/sec · ETA 0:02"
    ]
    assert all(len(render(LOOP, width)) == 1 for width in WIDTHS)
    assert bar_length(text(LOOP, 160)) == 50 and bar_length(text(LOOP, bar_length=90)) == 90
    assert "0:02 elapsed" in text(LOOP, 160)


def test_a_download_is_one_row():
    (line,) = render(counted(133e6, 419e6, speed=12.94e6, unit="B"))
    assert line.endswith("133/419 MB · 12.9 MB/sec · ETA 0:02")


def test_a_run_with_epochs_takes_four_rows_and_one_for_the_stages():
    assert render(TRAINING) == [
        "     total ━━━━━━━━━━━━━━╸─────────────  53%  2:11 elapsed · ETA 1:57",
        "this epoch ━━━━╸───────────────────────  17%        34/200 · 4.84 iters/sec",
        "           epoch 4/6 · iter   634/1,200 · best val_loss 0.1357 (epoch 2)",
        "           loss 0.0949    accuracy 0.9782",
        "           forward 76% · data 4% · other 20%",
    ]


FOUR = {"accuracy": 0.64, "loss": 0.63, "precision": 0.7, "recall": 0.5}
TWINS = {f"val_{name}": 0.9 for name in FOUR}
FITTING = TRAINING._replace(show_stages=False, metrics=FOUR)
VALIDATING = FITTING._replace(iteration=800, epoch=4, epoch_detail=4, epoch_fraction=1.0)


@pytest.mark.parametrize("label", [None, "fit", "resnet50-b64"])
@pytest.mark.parametrize("eta", [117, 5000])
def test_a_label_or_a_long_run_adds_no_row(label, eta):
    lines = render(FITTING._replace(label=label, eta=eta))
    assert len(lines) == 4 and (label or "") in lines[2] and "recall" in lines[3]
    assert (" · ends " in "".join(lines)) == (eta > 600)


def test_a_metric_that_the_table_has_shown_takes_no_row():
    bar = layout()
    bar.lines_above_block(epoch(3, **dict.fromkeys(FOUR, 0.1), **TWINS), 80)
    later = FITTING._replace(metrics={**TWINS, **FOUR})
    assert bar.block(later, 80) == render(FITTING)
    assert len(wide := bar.block(later, 200)) == 4 and "val_recall 0.9000" in wide[3]
    given_again = later._replace(metrics={**later.metrics, "val_loss": 0.8})
    assert "val_loss 0.8000" in "".join(bar.block(given_again, 80))


@pytest.mark.parametrize("outer", [VALIDATING, FITTING], ids=["at its end", "in the middle"])
def test_validation_takes_the_place_of_the_epochs_bar(outer):
    validate = counted(5, 10, label="validate")
    first, second, *_ = stacked(outer, validate)
    assert second == "  validate ━━━━━━━━━━━━━━──────────────  50%          5/10 · 97.1 iters/sec"
    assert first == render(outer)[0]
    with_own = validate._replace(metrics={"val_f1": 0.25}, label="Validation DataLoader 0")
    for width in WIDTHS[20:]:
        height = len(stacked(outer, width=width))
        assert len(stacked(outer, validate, width=width)) == height
        lines = stacked(outer._replace(metrics={**FOUR, **TWINS}), with_own, width=width)
        assert len(lines) == height and "val_f1 0.2500" in "".join(lines)
        assert lines[0].index("%") == lines[1].index("%")


def test_a_nested_loop_that_trains_hides_no_metric():
    shown = "".join(stacked(FITTING, counted(5, 10, label="train", metrics=EIGHT)))
    assert all(name in shown for name in (*FOUR, *EIGHT))


@pytest.mark.parametrize("width", [50, 80, 100, 160])
@pytest.mark.parametrize("scores", [{"bleu": 0.3, "rouge": 0.4}, {"val_loss": 0.3}, TWINS])
@pytest.mark.parametrize("trained", [FOUR, {"loss": 0.5, "lr": 0.1}, EIGHT])
def test_metrics_keep_their_places_through_the_end_of_an_epoch(width, scores, trained):
    def places(snapshot, **metrics):
        lines = bar.block(snapshot._replace(metrics=metrics), width)
        found = [
            (y, re.search(rf"\b{name} \d", line))
            for name in trained
            for y, line in enumerate(lines)
        ]
        return len(lines), [(y, match.start()) for y, match in found if match]

    bar = layout()
    before = places(FITTING, **trained)
    assert len(before[1]) == len(trained)
    assert places(VALIDATING, **trained, **scores) == before
    bar.lines_above_block(epoch(4, **trained, **scores), width)
    assert places(VALIDATING._replace(epoch_fraction=0), **trained, **scores) == before


def test_past_its_total_a_bar_has_no_percentage_and_no_eta():
    past = counted(14, 5, fraction=1, eta=None)
    for lines in (render(past), stacked(LOOP, past)[1:], stacked(FITTING, past)[1:2]):
        assert "14/5" in lines[0] and not re.search("%|ETA", lines[0])
    assert not re.search("%|ETA", render(FITTING._replace(fraction=1, eta=None))[0])
    assert re.search("100%.*ETA 0:30", render(VALIDATING._replace(fraction=1, eta=30))[0])


@pytest.mark.parametrize("snapshot", [LOOP, FITTING])
def test_past_a_length_in_seconds_a_bar_gives_the_overrun(snapshot):
    past = snapshot._replace(training_length=(120, "second"), elapsed=135, fraction=1, eta=None)
    for width in WIDTHS[40:]:
        assert "2:15 elapsed · 0:15 over" in text(past, width), width
        assert not re.search("100%|ETA", text(past, width))


def test_this_epoch_has_the_speed_of_the_steps(terminal, tick, clock):
    screen = terminal()
    with ProgressBar((3, "epoch")) as bar:
        for number in bar.epochs():
            for step in bar.track(range(100)):
                if step % 5 == 0:
                    tick(0)
                if (number, step) == (2, 10):
                    shown, snapshot = screen.text, bar.snapshot()
                clock.now += 0.02
            tick(4)
    assert re.search("this epoch .* 50.0 iters/sec", shown) and snapshot.speed < 30


def test_skipping_is_an_alert_in_every_look():
    alert, skipping = "skipping what was done", FITTING._replace(skipping=True)
    assert alert in text(skipping, 80) and "iters/sec" not in text(skipping, 80)
    assert render(LOOP._replace(skipping=True))[0].endswith(f"158/300 · {alert}")
    assert alert in Renderer().render(skipping, 80)
    (before,), (after,) = (layout().lines(Event.frame(each), 80) for each in (FITTING, skipping))
    assert after == f"{before} | {alert}"


def test_a_pause_takes_the_place_of_the_speed():
    assert render(LOOP._replace(paused=True))[0].endswith("53%  158/300 · paused")
    lines = render(FITTING._replace(paused=True))
    assert lines[1].endswith("34/200 · paused") and len(lines) == 4
    assert len(stacked(VALIDATING._replace(paused=True), counted(5, 10))) == 4


@pytest.mark.parametrize(
    ("snapshot", "shown"),
    [
        (counted(21, 40, unit="file"), " 21/40 file · 97.1 file/sec"),
        (counted(12, 20, epoch=0, epoch_fraction=0.1), "epoch 1 · iter 12/20"),
        (TRAINING._replace(epoch=4, epoch_detail=4, epoch_fraction=1.0), "epoch 4/6"),
        (TRAINING._replace(epoch=6, epoch_fraction=None), "epoch 6/6"),
        (TRAINING._replace(iteration=640), "iter   640/1,206"),  # An earlier epoch was longer.
        (TRAINING._replace(epoch_length=None), "iter 634 · best"),
        (counted(10.5e6, 3e11, unit="tok"), "10.5M/300B tok"),
        (counted(5e5, 2e9, unit="B"), "0.00/2.00 GB"),
        (counted(5, 900, unit="B"), "5/900 B"),
        (LOOP._replace(speed=1 / 1.49), "1.49 sec/iter"),
        (LOOP._replace(speed=99.96), " 100 iters/sec"),
        (LOOP._replace(speed=1934), "1,930 iters/sec"),
        (LOOP._replace(speed=87_912), "87.9K iters/sec"),
        (LOOP._replace(speed=None, eta=None), "? iters/sec"),
        (LOOP._replace(eta=17_582), "ETA 4:53:02 · ends "),
        (LOOP._replace(eta=76 * 3600), "ETA 3d 04h"),
        (LOOP._replace(stall="in data", idle=134), "no step for 2:14 (in data)"),
        (LOOP._replace(deadline_fraction=0.8), "will reach 80% by the deadline"),
        (LOOP._replace(best=Best("loss", 0.5, None, 1500)), "best loss 0.5000 (iteration 1,500)"),
        (LOOP._replace(tallies={"tok": 1.07e9}, tally_rates={"tok": 87900}), "1.07B (87.9K/sec)"),
        (LOOP._replace(metrics={"a": 1}, ranks="rank 0 of 4"), "rank 0 of 4 · a 1"),
    ],
)
def test_wording(snapshot, shown):
    assert shown in text(snapshot)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        *((1.0, "1.0000"), (0.001, "0.00100"), (-999.5, "-999.5000"), (-0.0, "0.0000")),
        *((1.44e-3, "0.00144"), (-1.36e-3, "-0.00136"), (0.009999, "0.0100"), (0.0144, "0.0144")),
        *((3e-4, "3.00e-04"), (2.874e-4, "2.87e-04"), (1234.5, "1.23e+03"), (1000.0, "1.00e+03")),
        *((12345, "12345"), (True, "True"), (float("nan"), "nan"), ("1.10", "1.10")),
    ],
)
def test_metric_values(value, shown):
    assert text(Snapshot(metrics={"m": value}), fields=["metrics"]) == f"m {shown}"


def test_the_bar_moves_in_half_columns_and_is_full_only_at_the_end():
    bars = [text(counted(done, 1000), fields=["bar"], bar_length=10) for done in range(1001)]
    assert len(set(bars)) == 21 and bars[999:] == ["━━━━━━━━━╸", "━━━━━━━━━━"]
    assert text(counted(999, 1000), fields=["percent"]) == " 99%"
    assert text(counted(1, 1000), fields=["percent"]) == "  0%"


@pytest.mark.parametrize("width", [70, 80, 100, 160])
def test_nothing_jitters(width):
    def frame(done, speed, loss=0.5):
        timing = {"elapsed": done, "eta": 1200 - done, "speed": speed}
        return render(counted(done, 1200, label="fit", metrics={"loss": loss}, **timing), width)

    steady = [frame(done, speed)[0] for done in (1, 99, 599) for speed in (9.9, 10.1, 101)]
    assert len({(line.index("%"), line.index("iters/sec")) for line in steady}) == 1
    wild = [frame(7, speed, loss) for speed in (None, 0.1, 5e4) for loss in (1e-7, 0.5, 123.4)]
    assert len({(len(lines), bar_length(lines[0])) for lines in wild}) == 1


@pytest.mark.parametrize("width", [60, 80, 160])
def test_a_metrics_sign_and_size_move_nothing_after_it(width):
    def places(draw, snapshot, value):
        lines = draw(snapshot._replace(metrics={"gain": value, "next": 0.5}))
        return tuple(line.find("next") for line in lines)

    values = (0.5, -0.5, 12.5, -999.5, 1e-7, -2.16e-4, 1e9, float("nan"), 7, -12345, "text")
    for draw in (lambda s: render(s, width), lambda s: stacked(LOOP, s, width=width)):
        for snapshot in (LOOP, FITTING):
            (same,) = {places(draw, snapshot, value) for value in values}
            assert max(same) > 0


def test_the_pulse_moves_only_while_the_count_does():
    def pulse(elapsed, idle):
        return text(SCAN._replace(elapsed=elapsed, idle=idle), fields=["bar"], bar_length=24)

    assert text(SCAN, 80) == (
        "scan ───────────────━━━━━━──── 12,408 file · 1,930 file/sec · 0:06 elapsed"
    )
    for step in (0.1, 0.5, 1, 2):
        assert all(pulse(n * step, 0) != pulse((n + 1) * step, 0) for n in range(30))
    assert len({pulse(3 + idle / 10, idle / 10) for idle in range(30)}) == 1
    assert all(re.fullmatch("─*━{1,6}─*", pulse(n / 10, 0)) for n in range(30))


def test_all_metrics_are_shown_and_lines_break_only_between_fields():
    wanted = [f"{name} {value:.4f}" for name, value in EIGHT.items()]
    for width in WIDTHS:
        for snapshot in (LOOP._replace(metrics=EIGHT), TRAINING._replace(metrics=EIGHT)):
            end = Event.end(snapshot, Outcome.FINISHED, None)
            for lines in (render(snapshot, width), lasting(end, width=width)):
                assert re.findall(r"metric\d \S+", "\n".join(lines)) == wanted
                assert max(map(len, lines)) <= width


def test_hidden_metrics_are_counted():
    for rows in (1, 2, 3):
        lines = layout().block(LOOP._replace(metrics=EIGHT), 60, rows)
        (hidden,) = re.findall(r"\+(\d+) more$", lines[-1])
        assert len(lines) == rows and "".join(lines).count("metric") + int(hidden) == 8


def test_a_long_label_takes_the_place_of_the_speed_and_is_whole_at_the_end():
    named = LOOP._replace(label="model-00001-of-00004.safetensors")
    assert render(named) == [f"{named.label} ━━━━━━━━━─────────  53%  158/300 · ETA 0:02"]
    assert len(render(named._replace(metrics=FOUR))) == 2
    bar, endless = layout(), LOOP._replace(label="x" * 70)
    (line,) = bar.block(endless, 80)
    assert re.match(r"x{30,}\.\.\. ━.* 53%  158/300 · ETA 0:02$", line)
    assert endless.label in bar.lines_above_block(Event.end(endless, Outcome.FINISHED, None), 80)[0]


NAMES_OF_FILES = [
    None,
    *(f"Processing {'x' * n}" for n in (3, 9, 1, 40, 2, 70, 12)),
    "",
    "日本" * 30,
]


@pytest.mark.parametrize("width", [40, 60, 80, 120, 200])
@pytest.mark.parametrize("snapshot", [LOOP, SCAN, counted(158, 50_000)])
def test_a_label_that_changes_keeps_one_steady_row(width, snapshot):
    bar, starts = layout(), []
    for label in NAMES_OF_FILES * 2:
        (line,) = bar.block(snapshot._replace(label=label), width)
        starts.append((wcswidth(re.split("[━╸─]", line)[0]), bar_length(line)))
        assert line.startswith((label or "")[:4]) and ("/sec" in line or width < 80)
    assert starts == sorted(starts, key=lambda start: start[0])
    assert len(set(starts[len(NAMES_OF_FILES) :])) == 1


def test_labels_that_change_hold_a_run_with_epochs_still():
    outer, inner, shapes = layout(), layout(), []
    for label in NAMES_OF_FILES * 2:
        parts = [Part(outer, FITTING._replace(label=label), False, True)]
        lines = fit([*parts, Part(inner, LOOP._replace(label=label), True, False)], 80, 23)
        shapes.append((len(lines), lines[0], wcswidth(lines[2].split("epoch")[0])))
    assert len(set(shapes[len(NAMES_OF_FILES) :])) == 1


@pytest.mark.parametrize("width", [80, 100, 160])
@pytest.mark.parametrize("outcome", [Outcome.FINISHED, Outcome.STOPPED])
@pytest.mark.parametrize("labels", [[None], ["resize"], ["file 100", "x" * 60, "file 1"]])
def test_a_bar_ends_with_the_place_and_width_that_it_had(width, outcome, labels):
    bar = layout()
    for label in labels:
        (running,) = bar.block(LOOP._replace(label=label), width)
    end = Event.end(LOOP._replace(label=label), outcome, None)
    (closing,) = bar.lines_above_block(end, width)
    assert re.search("[━╸─]+", closing).span() == re.search("[━╸─]+", running).span()


def test_fields_choose_and_order_the_figures():
    snapshot = LOOP._replace(metrics={"loss": 0.5})
    assert text(snapshot, fields=["eta", "count"]) == "ETA 0:02 · 158/300"
    chosen = ["metrics", "percent", "bar", "label"]
    assert text(snapshot, fields=chosen, bar_length=2) == "loss 0.5000     53% ━─ resize"
    assert render(TRAINING, fields=["eta", "percent"]) == ["ETA 1:57 ·  53%"]
    assert render(TRAINING, fields=["label", "count", "bar", "eta"], bar_length=6) == [
        "           epoch 4/6 ━━━─── ETA 1:57",
        "this epoch    34/200 ━─────",
    ]


def test_metrics_choose_and_order_the_metrics():
    values = {"loss": 1, "val_loss": 2, "lr": 3, "val_acc": 4, "f[0]": 5}
    wanted = ["val_*", "f[0]", "*loss", "absent"]
    shown = text(Snapshot(metrics=values), fields=["metrics"], metrics=wanted)
    assert shown == "val_loss 2         val_acc 4         f[0] 5         loss 1"
    assert lasting(epoch(1, **values), metrics=["lr"])[0].split() == ["epoch", "time", "lr"]


@pytest.mark.parametrize(
    ("options", "error", "hint"),
    [
        ({"colour": "cyann"}, ValueError, "'magenta', 'cyan'.*#rrggbb"),
        ({"colour": "#12345"}, ValueError, "#rrggbb"),
        ({"colour": "clear"}, ValueError, "#rrggbb"),
        ({"colour": 3}, TypeError, "colour"),
        ({"fields": ["bar", "rate"]}, ValueError, "'speed', 'elapsed'.*not 'rate'"),
        ({"fields": "bar"}, TypeError, "'label', 'bar'"),
        ({"fields": []}, ValueError, "'label', 'bar'"),
        ({"fields": ["bar", "bar"]}, ValueError, "at most once"),
        ({"metrics": "loss"}, TypeError, "a list of names"),
        ({"metrics": [1]}, TypeError, "a list of names"),
        ({"bar_length": 0}, ValueError, "bar_length"),
    ],
)
def test_wrong_options_raise_at_once(options, error, hint):
    with pytest.raises(error, match=hint):
        SmoothRenderer(**options)


class Preset(SmoothRenderer):
    def __init__(self):
        super().__init__(10, colour="orange", fields=iter(["bar", "count"]))


@pytest.mark.parametrize("renderer", [SmoothRenderer(7), Preset(), Renderer(7, "blocks")])
def test_renderers_and_their_lines_can_be_pickled(renderer):
    lines = renderer.render(LOOP, 80)
    assert pickle.loads(pickle.dumps(renderer)).render(LOOP, 80) == lines
    assert pickle.loads(pickle.dumps(lines)) == copy.deepcopy(lines) == lines


@pytest.mark.parametrize("renderer", [SmoothRenderer(fields=["bar"], metrics=[]), Preset()])
def test_plain_lines_do_not_depend_on_the_renderer(renderer):
    end = Event.end(TRAINING, Outcome.FINISHED, None)
    for event in (Event.frame(TRAINING), epoch(1, loss=0.5), end):
        assert layout(renderer).lines(event, 120) == layout(Renderer()).lines(event, 120)


def test_a_subclass_may_add_lines():
    class WithMemory(SmoothRenderer):
        def render(self, snapshot, width):
            return [*super().render(snapshot, width), "\x1b[31m3 GB\x1b[0m\x1b[2J"]

    bar = layout(WithMemory(), "ascii")
    assert bar.block(LOOP, 80) == [*layout(None, "ascii").block(LOOP, 80), r"3 GB\x1b[2J"]
    assert bar.lines_above_block(epoch(1, loss=0.5), 80) == lasting(epoch(1, loss=0.5))


def test_endings_keep_their_bar_in_the_outcomes_colour():
    lines = lasting(
        Event.end(counted(300, 300, label="resize"), Outcome.FINISHED, None),
        Event.end(counted(275, 3000, label="resize"), Outcome.STOPPED, None),
        Event.end(LOOP, Outcome.FAILED, "KeyError"),
        Event.end(LOOP, Outcome.FAILED, "KeyboardInterrupt"),
        Event.end(SCAN, Outcome.FAILED, "OSError"),
    )
    assert lines == [
        "resize ━━━━━━━━━━━━━━━━━━━━━━━━ Finished 300 iter in 0:02 · 97.1 iters/sec",
        "resize ━━────────────────────── Stopped at 275/3,000 iter after 0:02",
        "resize ━━━━━━━━━━━━╸─────────── Failed (KeyError) at 158/300 iter after 0:02",
        "resize ━━━━━━━━━━━━╸─────────── Interrupted at 158/300 iter after 0:02",
        "scan ──────────────────────── Failed (OSError) at 12,408 file after 0:06",
    ]
    colours = [piece.style for line in lines for piece in line.pieces if piece.bar]
    assert colours == ["green", "yellow", "red", "yellow", "red"]


def test_an_early_end_names_a_total_of_any_kind():
    assert lasting(Event.end(TRAINING, Outcome.STOPPED, "no gain")) == [
        "━━━━━━━━━━╸───────── Stopped (no gain) at 3/6 epochs (634/1,200 iter) after 2:11",
        "  loss 0.0949 · accuracy 0.9782",
        "  best val_loss 0.1357 (epoch 2)",
        "  forward 76% · data 4% · other 20%",
    ]
    timed = Event.end(LOOP._replace(training_length=(600, "second")), Outcome.STOPPED, None)
    assert "Stopped at 158 iter after 0:02 of 10:00" in lasting(timed)[0]


def test_a_closing_line_follows_the_options_and_names_the_ranks():
    end = Event.end(LOOP._replace(elapsed=0.25, ranks="rank 0 of 2"), Outcome.FINISHED, None)
    assert lasting(end, fields=["count"]) == ["resize: Finished 158 iter in 0.25s · rank 0 of 2"]
    assert bar_length(lasting(end, bar_length=5)[0]) == 5


def test_the_closing_line_tells_the_exact_mean_from_the_recent_one():
    scored = LOOP._replace(metrics={"acc": 0.9546, "f1": 0.5}, means={"acc": 0.9515, "f1": 0.50001})
    end = Event.end(scored, Outcome.FINISHED, None)
    assert lasting(end)[1] == "  acc 0.9515 (mean of all) · acc 0.9546 (recent mean) · f1 0.5000"
    assert "acc 0.9515 (mean since the last log)" in lasting(Event.log(scored, []), end)[-1]


def test_a_value_that_is_only_rank_0s_is_marked_everywhere():
    shared = TRAINING._replace(metrics={"loss": 0.5, "acc": 0.25}, ranks="2 ranks")
    mixed = shared._replace(own_metrics=("acc",))
    makers = [lambda s: Event.epoch(s, 1), lambda s: Event.log(s, ["loss", "acc"])]
    makers.append(lambda s: Event.end(s, Outcome.FINISHED, None))
    for lines in (render(mixed), *(lasting(make(mixed)) for make in makers)):
        assert re.findall(r"(\S+) \(rank 0\)", "\n".join(lines)) == ["0.2500"]
    for make in (Event.frame, *makers):
        (before,), (after,) = (layout().lines(make(each), 80) for each in (shared, mixed))
        assert after == f"{before} | rank 0 only: acc"
    assert "rank 0 only" not in layout().lines(Event.log(mixed, ["loss"]), 80)[0]
    assert "rank 0 only: acc" in "".join(Renderer().render(mixed, 80))


def test_a_reason_that_is_wider_than_a_line_breaks_between_words():
    why = "the loss did not improve in a very large number of epochs, so we gave up"
    for width in WIDTHS[10:]:
        lines = lasting(Event.end(LOOP, Outcome.STOPPED, why), width=width)
        assert f"Stopped ({why}) at 158/300 iter" in " ".join(map(str.strip, lines))
        assert max(map(len, lines)) <= width


def test_a_notice():
    notice = Event.notice(LOOP, "no step for 2:14 (in data)")
    assert lasting(notice) == ["! resize: no step for 2:14 (in data) · 0:02 elapsed"]


SWEEP = [
    counted(2, 8, label="sweep", eta=540),
    TRAINING._replace(label="試行 2", show_stages=False),
    TRAINING._replace(label="trial 3", stall="in data", idle=134, metrics={}, best=None, stages={}),
]


def side_by_side(snapshots, width, rows):
    return fit([Part(layout(), each, False, False) for each in snapshots], width, rows - 1)


def test_several_bars_line_up():
    assert side_by_side(SWEEP, 80, 6) == [
        "sweep   ━━━━─────────────  25%        2/8 · ETA 9:00",
        "試行 2  ━━━━━━━━╸────────  53%  epoch 4/6 · ETA 1:57 · loss 0.0949 · +2 more",
        "trial 3 ━━━━━━━━╸────────  53%  epoch 4/6 · no step for 2:14 (in data) · +1 more",
    ]
    for width in WIDTHS[5:]:
        for height in (6, 24):
            rows = [row for row in side_by_side(SWEEP, width, height) if re.match(r"\S.*%", row)]
            assert len(rows) >= 3 and len({wcswidth(row.split("%")[0]) for row in rows[:3]}) == 1


def test_a_bar_of_unknown_length_keeps_its_count_among_others():
    for width in WIDTHS[10:]:
        *_, row = side_by_side([*SWEEP, SCAN], width, 24)
        assert "12,408 file" in row and len(row) <= width


GAN = {"generator_loss": 0.3334, "discriminator_loss": 0.8718, "penalty": 1.204}
EPOCHS, BATCHES = counted(2, 5, label="epochs", eta=190), counted(40, 200, label="train")


def test_two_nested_bars_line_up_and_show_their_metrics():
    assert stacked(EPOCHS, BATCHES._replace(metrics=GAN)) == [
        "epochs  ━━━━━━━━━━───────────────  40%      2/5 · 97.1 iters/sec · ETA 3:10",
        "  train ━━━━━────────────────────  20%   40/200 · 97.1 iters/sec · ETA 0:02",
        "        generator_loss 0.3334    discriminator_loss 0.8718    penalty 1.2040",
    ]
    for width in WIDTHS[10:]:
        shown = "\n".join(stacked(EPOCHS, BATCHES._replace(metrics=GAN), width=width))
        assert all(f"{name} {value:.4f}" in shown for name, value in GAN.items())
        assert "+" not in shown


@pytest.mark.parametrize("bars", [(LOOP,), (FITTING,), (EPOCHS, BATCHES), (EPOCHS, LOOP, BATCHES)])
def test_metrics_are_hidden_only_beyond_half_of_the_terminal(bars):
    many = {f"metric_number_{index}": 0.5 for index in range(30)}
    *outer, last = bars
    needed = len(stacked(*outer, last._replace(metrics=many), rows=100))
    for rows in range(8, 40):
        lines = stacked(*outer, last._replace(metrics=many), rows=rows)
        hidden = sum(map(int, re.findall(r"\+(\d+) more$", lines[-1])))
        assert len(lines) == min(needed, rows // 2)
        assert "".join(lines).count("metric_number") + hidden == 30


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "cp437", "shift_jis"])
def test_the_layout_is_the_same_in_ascii(encoding):
    for snapshot in (LOOP, SCAN, TRAINING):
        lines = layout(None, encoding).block(snapshot, 80)
        assert all(line.isascii() for line in lines)
        assert list(map(len, lines)) == list(map(len, render(snapshot)))
    assert (
        "resize #############=------------  53%  158/300 | "
        in layout(None, encoding).block(LOOP, 80)[0]
    )


@pytest.mark.slow
@settings(max_examples=200)
@given(
    snapshots,
    st.integers(0, 200),
    st.none() | st.lists(st.sampled_from(NAMES), min_size=1, unique=True),
    st.integers(1, 6),
)
def test_any_snapshot_fits_and_is_harmless(snapshot, width, fields, rows):
    bar = layout(SmoothRenderer(fields=fields))
    short, whole = bar.block(snapshot, width, rows), bar.block(snapshot, width)
    assert len(short) <= rows
    lines = short + whole
    for bars in ((snapshot, snapshot), (TRAINING, snapshot), (snapshot, TRAINING, SCAN)):
        block = stacked(*bars, width=width, rows=rows + 1, bar=bar)
        assert len(block) <= rows
        lines += block + stacked(*bars, width=width, bar=bar)
    for event in (
        Event.end(snapshot, Outcome.STOPPED, snapshot.label),
        Event.epoch(snapshot, 1)._replace(is_best=True),
        Event.log(snapshot, snapshot.metrics),
        Event.notice(snapshot, snapshot.unit),
    ):
        lines += bar.lines_above_block(event, width)
    assert all(0 <= wcswidth(line) <= width and is_plain(line) for line in lines)

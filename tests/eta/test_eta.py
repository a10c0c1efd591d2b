import json
import math
import random
from itertools import accumulate, pairwise
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from replay import DATA, Clock, ours, recordings, replay, score, whole_run_mean

from progressbar_kit import ProgressBar
from progressbar_kit._eta.estimator import Estimator
from progressbar_kit._eta.speed import SpeedWindow


@pytest.fixture
def make_bar(make_bar):
    return lambda *length, **options: make_bar(*length, mode="off", **options)


def eta(bar):
    return bar.snapshot().eta


def test_it_covers_the_whole_run(make_bar, steps):
    bar = make_bar((10, "epoch"), epoch_length=100)
    steps(bar, 150)
    assert eta(bar) == approx(850)


def test_earlier_iterations_are_not_speed(make_bar, steps):
    bar = make_bar(1000, initial=900)
    steps(bar, 10, 6)
    assert (bar.snapshot().fraction, eta(bar)) == approx((0.91, 540))


@pytest.mark.parametrize("warm_up", [[60], [60, 20, 4]])
def test_warm_up_is_discounted(make_bar, steps, warm_up):
    bar = make_bar(100)
    for seconds in warm_up + [1] * (10 - len(warm_up)):
        steps(bar, 1, seconds)
    assert eta(bar) == approx(90, rel=0.1)
    assert bar.snapshot().speed == approx(1, rel=0.2)


def test_steps_longer_than_the_window(make_bar, steps, clock):
    bar = make_bar(20)
    steps(bar, 3, 60)
    assert (eta(bar), bar.snapshot().speed) == approx((17 * 60, 1 / 60))
    clock.now += 45
    assert (eta(bar), bar.snapshot().speed) == approx((17 * 60 - 45, 1 / 60))


def test_validation_is_expected_and_counted_down(make_bar, steps, clock):
    bar = make_bar((10, "epoch"), epoch_length=100)
    steps(bar, 100)
    clock.now += 50
    steps(bar, 100)
    for _ in range(5):
        clock.now += 10
        assert eta(bar) == approx(1450 - clock.now)
    assert (clock.now, eta(bar)) == approx((300, 1150))


@pytest.mark.parametrize(
    ("options", "period", "before_update"),
    [
        ({}, 150, False),
        ({}, 137, False),
        ({"epoch_length": 100}, 100, True),
        ({"epoch_length": 100}, 300, False),
        ({"epoch_length": 100}, 170, False),
    ],
)
def test_periodic_pauses(make_bar, clock, options, period, before_update):
    bar = make_bar(2000, **options)
    lengths = [1 + 40 * (i > 0 and (i + before_update) % period == 0) for i in range(2000)]
    for index, seconds in enumerate(lengths):
        clock.now += seconds
        bar.update()
        if index > 2 * period + 1 and index % 50 == 0:
            assert eta(bar) == approx(sum(lengths) - clock.now, abs=2 + 40 * (period == 170))


def test_steps_that_grow_within_each_epoch_do_not_mislead():
    run = run_of(1 + index % 100 / 25 for index in range(1000))
    assert score(ours, run, every=5) < 0.03


def test_a_generator_in_its_second_epoch(make_bar, clock):
    bar = make_bar((4, "epoch"))
    for epoch in bar.epochs():
        for index in bar.track(index for index in range(10)):
            now = bar.snapshot()
            if (epoch, index) == (0, 5):
                assert (now.fraction, now.epoch_fraction, now.eta) == (None, None, None)
            if (epoch, index) == (1, 5):
                assert (now.fraction, now.epoch_fraction, now.eta) == approx((0.375, 0.5, 25))
            clock.now += 1


@pytest.mark.parametrize(("total", "n", "times"), [(39, 1, 39), (1, 1 / 9, 9), (0.8, 0.1, 8)])
def test_the_end_is_100_percent(make_bar, clock, total, n, times):
    bar = make_bar(total)
    for _ in range(times):
        clock.now += 1
        bar.update(n)
    assert (bar.snapshot().fraction, eta(bar)) == (1, 0)


@pytest.mark.parametrize("instant", [0, 1e-6, 1e-3])
def test_skipped_items_are_discounted(make_bar, steps, clock, instant):
    bar = make_bar(600)
    steps(bar, 500, instant)
    for done in range(501, 506):
        assert bar.snapshot().iteration == done - 1
        steps(bar, 1, 10)
    assert eta(bar) == approx(950, rel=0.01)
    clock.now += 7
    assert bar.snapshot().elapsed == approx(57, abs=0.6)


def test_a_jump_in_the_middle_is_discounted(make_bar, steps):
    bar = make_bar(1000)
    steps(bar, 100)
    bar.update(500)
    steps(bar, 10)
    assert eta(bar) == approx(390)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"epoch_length": 100}, {"epoch_length": 400}])
@pytest.mark.parametrize("seconds", [0.5, 1.3, 2, 4])
def test_a_lasting_change_is_followed(make_bar, steps, options, seconds):
    bar = make_bar(2000, **options)
    steps(bar, 1000)
    steps(bar, 200, seconds)
    assert eta(bar) == approx(800 * seconds, rel=0.15)


def test_a_tenfold_change_is_followed_with_caution(make_bar, steps):
    faster = make_bar(2000)
    steps(faster, 1000)
    steps(faster, 200, 0.1)
    assert eta(faster) == approx(80, rel=0.3)
    slower = make_bar(2000)
    steps(slower, 1000)
    steps(slower, 200, 10)
    assert eta(slower) == approx(2.5 * 3000 / 1200 * 800)
    steps(slower, 300, 10)
    assert eta(slower) == approx(5000, rel=0.05)


def test_a_stall_raises_it_and_is_then_forgotten(make_bar, steps, clock):
    bar = make_bar(1000)
    steps(bar, 333)
    etas = []
    for _ in range(6):
        clock.now += 50
        etas.append(eta(bar))
    assert etas == sorted(set(etas)) and etas[0] > 667 and bar.snapshot().speed < 0.1
    steps(bar, 7)
    assert eta(bar) == approx(660)


def test_a_guessed_period_is_dropped_when_it_fails(make_bar, steps, clock):
    bar = make_bar(1000)
    steps(bar, 100)
    clock.now += 50
    steps(bar, 50)
    assert eta(bar) == approx(850 + 8 * 50)
    steps(bar, 60)
    assert eta(bar) == approx(790)


NOISES = {
    "even": lambda rng: rng.uniform(0.5, 1.5),
    "long tail": lambda rng: rng.lognormvariate(0, 1),
    "cache misses": lambda rng: 2 if rng.random() < 0.3 else 0.01,
    "rare stalls": lambda rng: 20 if rng.random() < 0.03 else 1,
}


def run_of(seconds):
    return {"epochs": None, "epoch_length": None, "iteration_ends": list(accumulate(seconds))}


def noisy_run(noise, seed):
    rng = random.Random(seed)
    return run_of(NOISES[noise](rng) for _ in range(2000))


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_it_is_sound_where_nothing_repeats(noise):
    assert fmean(score(ours, noisy_run(noise, seed), every=5) for seed in range(3)) < 0.05


@pytest.mark.slow
def test_it_does_not_jitter():
    ends = [
        (eta - left) / whole for eta, left, whole in replay(ours, noisy_run("even", 0), every=1)
    ]
    assert max(abs(one - other) for one, other in pairwise(ends)) < 0.01


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from([500, 10**12, (7.5, "epoch")]),
    st.sampled_from([None, 0.5, 1, 7, 62.5]),
    st.lists(
        st.tuples(
            st.sampled_from([1, 1, 1, 0, 0.1, 40, 10**9]),
            st.sampled_from([0, 1e-6, 0.002, 1, 1, 1, 30, 1e6, -1]),
            st.integers(1, 12),
        ),
        max_size=25,
    ),
)
def test_any_history_gives_a_sane_eta_and_a_loadable_state(length, epoch_length, bursts):
    clock = Clock()
    with ProgressBar(length, epoch_length=epoch_length, mode="off", clock=clock) as bar:
        for n, seconds, times in bursts:
            for _ in range(times):
                bar.update(n)
                clock.now += seconds
            now = bar.snapshot()
            assert 0 <= (now.eta or 0) < math.inf and 0 <= (now.speed or 0) < math.inf
    resumed = ProgressBar(length, epoch_length=epoch_length, mode="off", clock=clock)
    resumed.load_state_dict(json.loads(json.dumps(bar.state_dict(), allow_nan=False)))
    assert resumed.snapshot() == bar.snapshot()


def test_a_speed_window_loads_after_the_count_fell_in_no_time():
    window, resumed = SpeedWindow(0, 0), SpeedWindow(0, 0)
    for now, count in [(1, 5), (2, 9), (2, 7), (3, 11)]:
        window.add(now, count)
    resumed.load(window.save())
    assert resumed.speed(3) == 4


@pytest.mark.slow
def test_real_runs():
    """The limit was fitted to our own result, so it only guards against regressions."""
    runs = recordings("eta").values()
    assert fmean(score(ours, run) for run in runs) < 0.042
    assert fmean(score(ours, run, slowdown=60, every=6) for run in runs) < 0.042


@pytest.mark.slow
def test_other_real_runs():
    """This limit too only guards against regressions."""
    runs = recordings("eta_more").values()
    assert sum(score(ours, run) for run in runs) < 0.75 * sum(
        score(whole_run_mean, r) for r in runs
    )


@pytest.mark.slow
def test_what_it_remembers_is_bounded(make_bar, steps, clock):
    bar = make_bar((100_000, "epoch"), epoch_length=5)
    for _ in range(3000):
        steps(bar, 5, 30)
        clock.now += 600
    assert len(json.dumps(bar.state_dict())) < 10_000


def test_a_freak_pause_is_not_expected_again(make_bar, steps, clock):
    bar = make_bar((10, "epoch"), epoch_length=100)
    for pause in (50, 50, 5000, 50):
        steps(bar, 100)
        clock.now += pause
    steps(bar, 10)
    assert eta(bar) == approx(590 + 5 * 50, abs=70)


@pytest.mark.slow
@pytest.mark.parametrize("parts", [1, 20])
def test_an_evaluation_inside_a_large_update(make_bar, clock, parts):
    lengths = [1300 if index % 10 == 9 else 330 for index in range(100)]
    bar, worst = make_bar(20_000), 0
    for index, seconds in enumerate(lengths):
        for _ in range(parts):
            clock.now += seconds / parts
            bar.update(200 // parts)
            worst = max(worst, abs(eta(bar) + clock.now - sum(lengths)) * (index > 10))
    assert worst < 0.05 * sum(lengths)


def test_a_short_slow_stretch_is_no_new_pace(make_bar, steps):
    bar = make_bar(90_000)
    steps(bar, 7333)
    for _ in range(50):
        steps(bar, 1, 35)
        assert eta(bar) < 85_000
    steps(bar, 2)
    assert eta(bar) == approx(82_615)


@pytest.mark.slow
@pytest.mark.parametrize("steps_to_double", [1000, 2000])
def test_a_pace_that_keeps_climbing(steps_to_double):
    run = run_of(1 + index / steps_to_double for index in range(2000))
    assert score(ours, run, every=5) < 0.75 * score(whole_run_mean, run, every=5)


def test_a_long_slowdown_is_forgotten_soon_after_it_passes():
    run = run_of(2 if 500 <= index < 900 else 1 for index in range(2000))
    # It passes with 1,100 s left, which the mean then takes for 1,589.
    errors = [
        abs(eta - left) / whole for eta, left, whole in replay(ours, run, every=5) if left < 750
    ]
    assert max(errors) < 0.03


def test_an_old_state_with_only_a_first_sample_gives_an_eta():
    state = json.loads((DATA / "state_v2.json").read_text())["timing"]["eta"]
    state.update(first=[2, 6.0], pace=[[0, 0.0]], recent=[])
    state["epoch_pauses"]["seen"] = []
    estimator = Estimator(0, 0)
    estimator.load(state)
    assert estimator.time_left(state["time"], 100, None) == approx(300)


@pytest.mark.parametrize("key", ["speed", "pace", "recent", "seen"])
def test_a_huge_list_in_a_state_is_refused(make_bar, key):
    state = json.loads((DATA / "state_v2.json").read_text())
    timing = state["timing"]
    holder = next(
        part for part in (timing, timing["eta"], timing["eta"]["step_pauses"]) if key in part
    )
    holder[key] = [[0, 0]] + [[1, 1]] * 1_000_000
    with pytest.raises(ValueError, match=f"{key} must have at most 1000 points"):
        make_bar().load_state_dict(state)


@pytest.mark.parametrize("is_regular", [True, False])
@pytest.mark.parametrize("seed", [0, 3])
def test_pauses_near_the_threshold_are_counted_once(make_bar, clock, is_regular, seed):
    rng = random.Random(seed)
    slow = [index % 10 == 9 if is_regular else rng.random() < 0.1 for index in range(5000)]
    lengths = [rng.uniform(0.15, 0.45) if is_slow else rng.uniform(0, 0.02) for is_slow in slow]
    bar, duration, errors = make_bar(5000), sum(lengths), []
    for done, seconds in enumerate(lengths, 1):
        clock.now += seconds
        bar.update()
        if done >= 250 and done % 23 == 0:
            guesses = eta(bar), clock.now / done * (5000 - done)
            errors.append([abs(guess - duration + clock.now) for guess in guesses])
    our_worst, worst_of_the_mean = map(max, zip(*errors, strict=True))
    assert our_worst < 2 * worst_of_the_mean

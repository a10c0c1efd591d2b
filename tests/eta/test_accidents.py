"""One disturbance in a steady run must not wreck the ETA."""

import json
import random
from itertools import accumulate

import pytest
from harness import only_in_ci
from pytest import approx
from replay import Clock

from progressbar_kit import ProgressBar, track
from progressbar_kit._eta.estimator import Estimator


def etas(seconds, looks, total=None, epoch_length=None):
    """Take steps of these lengths, and return the ETA after each step that is in `looks`."""
    clock, found = Clock(), {}
    options = {"epoch_length": epoch_length, "mode": "off", "clock": clock}
    with ProgressBar(total or len(seconds), **options) as bar:
        for done, length in enumerate(seconds[: max(looks)], 1):
            clock.now += length
            bar.update()
            if done in looks:
                found[done] = bar.snapshot().eta
    return found


def with_stall(total, step, stall):
    """Return one-second steps, of which number `step` takes `stall` seconds more."""
    return [1 + stall * (number == step) for number in range(1, total + 1)]


@pytest.mark.slow
@pytest.mark.parametrize("step", [16_600, 16_601, 600, 601, 1000, 1001, 2001])
def test_a_stall_at_the_end_of_a_late_epoch_is_an_accident(step):
    looks = range(step + 1, step + 150)
    found = etas(with_stall(20_000, step, 450), looks, epoch_length=100)
    assert found == approx({done: 20_000 - done for done in looks})


@pytest.mark.parametrize("epoch", [1, 2, 5])
@pytest.mark.parametrize("before_update", [False, True])
def test_a_pause_at_the_end_of_an_early_epoch_is_expected_again(epoch, before_update):
    seconds, look = with_stall(3000, epoch * 100 + 1 - before_update, 50), epoch * 100 + 10
    to_come = 30 // epoch - 2 + before_update
    assert etas(seconds, [look], epoch_length=100)[look] == approx(3000 - look + 50 * to_come)


@pytest.mark.slow
@pytest.mark.parametrize("total", [300, 600, pytest.param(2000, marks=only_in_ci)])
def test_few_places_of_a_freeze_mislead(total):
    steady, misleading = Estimator(0, 0), 0
    for done in range(total - 5):
        frozen = Estimator(0, 0)
        frozen.load(steady.save())
        for count in range(done + 1, done + 4):
            frozen.add(1800 + count, count, None)
        left = total - count
        misleading += frozen.time_left(1800 + count, left, None) != approx(left)
        steady.add(done + 1, done + 1, None)
    assert misleading <= 0.02 * total


@pytest.mark.slow
@pytest.mark.parametrize("step", [100, 150, 500, 1000, 2500, 3000, 4096])
@pytest.mark.parametrize("epoch_length", [None, 777])
def test_a_first_evaluation_at_a_round_step_is_expected_again(step, epoch_length):
    look, total = step + 10, 5 * step
    found = etas(with_stall(total, step + 1, 60), [look], epoch_length=epoch_length)
    assert found[look] == approx(total - look + 3 * 60)


@pytest.mark.slow
@pytest.mark.parametrize("instant", [0, 1e-6, 3e-6, 1e-5, 1e-4, 1e-3, 1e-2])
@pytest.mark.parametrize(("before", "cached"), [(0, 400), (0, 37), (0, 555), (2, 400), (300, 400)])
def test_cached_items_say_nothing_about_the_pace(instant, before, cached):
    seconds, look = [1] * before + [instant] * cached + [1] * 600, before + cached + 10
    assert etas(seconds, [look])[look] == approx(590, rel=0.2)


@pytest.mark.parametrize(("before", "instant"), [(10, 0.01), (50, 0.03), (20, 0.02)])
def test_real_steps_before_a_long_skip_tell_that_it_is_over(before, instant):
    seconds, look = [1] * before + [instant] * 400 + [1] * 600, before + 410
    assert etas(seconds, [look])[look] == approx(590, rel=0.2)


@pytest.mark.parametrize(("instant", "real"), [(1e-6, 0.01), (1e-4, 0.01), (1e-5, 0.05), (0, 0.1)])
def test_cached_items_before_quick_steps(instant, real):
    assert etas([instant] * 5000 + [real] * 2000, [5200])[5200] == approx(1800 * real, rel=0.2)


def test_cached_items_in_a_tracked_loop(clock):
    items = track(range(1000), mode="off", clock=clock)
    for item in items:
        eta = items.bar.snapshot().eta
        if item == 410:
            break
        clock.now += 1e-5 if item < 400 else 1
    assert eta == approx(590, rel=0.2)


def test_items_that_stay_fast_are_the_new_pace():
    assert etas([1] * 100 + [0.01] * 20_000, [5000])[5000] == approx(151, rel=0.2)


def test_stalls_close_together_are_no_rhythm():
    seconds = [1 + 100 * (step in (1233, 1243, 1253)) for step in range(5000)]
    found = etas(seconds, range(1235, 1400))
    assert all(eta < 1.25 * (5000 - done) for done, eta in found.items())


def test_an_accident_does_not_break_a_rhythm():
    seconds = [1 + 50 * (step % 200 == 0 < step) + 1800 * (step == 1111) for step in range(3000)]
    for done, eta in etas(seconds, [1120, 1250, 1450, 2050]).items():
        assert eta == approx(sum(seconds[done:]), rel=0.05)


def disturbed_run(seed):
    """Return a steady run's step lengths, its epoch length, and where its disturbance lies."""
    rng = random.Random(seed)
    total, pace = rng.choice([1000, 2000]), rng.choice([0.2, 1, 30])
    jitter = rng.choice([0, 0.05, 0.2])
    seconds = [pace * rng.uniform(1 - jitter, 1 + jitter) for _ in range(total)]
    start = rng.choice([0, rng.randrange(10), rng.randrange(total // 2), 100 * rng.randrange(5)])
    steps, factor = rng.choice(
        [
            (1, 10 ** rng.uniform(0.5, 4)),  # The job freezes.
            (rng.randint(2, 5), 10 ** rng.uniform(0.5, 3)),  # It stutters.
            (rng.randint(5, total // 20), 10 ** rng.uniform(0.1, 1.5)),  # It slows down.
            (rng.randint(5, total // 20), 10 ** -rng.uniform(0.1, 1.5)),  # It speeds up.
            (rng.randint(5, total // 4), rng.choice([0, 1e-6, 1e-4, 1e-3])),  # It skips items.
        ]
    )
    seconds[start : start + steps] = [step * factor for step in seconds[start : start + steps]]
    return seconds, rng.choice([None, 100, 250]), start, start + steps


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[only_in_ci] * (seed >= 30)) for seed in range(120)]
)
def test_any_one_disturbance(seed):
    seconds, epoch_length, start, over = disturbed_run(seed)
    total, ends = len(seconds), list(accumulate(seconds))
    recovered = over + total // 5
    # A pause where validation may come is expected again, until it has failed to come once.
    if any(step % 50 == 0 or step in (256, 512) for step in (start, start + 1, over)) or (
        epoch_length and start // epoch_length < over // epoch_length
    ):
        recovered = max(recovered, 2.1 * over + (epoch_length or 0))
    clock = Clock()
    with ProgressBar(total, epoch_length=epoch_length, mode="off", clock=clock) as bar:

        def check(done):
            eta, left = bar.snapshot().eta, ends[-1] - clock.now
            assert (eta or 0) <= 3 * max(left, clock.now / done * (total - done))
            if recovered <= done < total - 10:
                assert eta == approx(left, rel=0.3)

        for done, end in enumerate(ends[:-1], 1):
            clock.now = end
            bar.update()
            if abs(done - over) < 10 or done % 13 == 0:
                check(done)
                clock.now += 0.9 * seconds[done]  # Look during the next step too.
                check(done)


@pytest.mark.parametrize("seed", range(20))
def test_a_resumed_estimator_goes_on_like_an_unbroken_one(seed):
    seconds, length, _, over = disturbed_run(seed)
    unbroken, resumed = Estimator(0, 0), Estimator(0, 0)
    for done, now in enumerate(accumulate(seconds[: over + 50]), 1):
        epochs = length and (length, done / length)
        unbroken.add(now, done, epochs)
        resumed.add(now, done, epochs)
        if abs(done - over) < 8 or done % 50 == 0:
            saved, resumed = json.loads(json.dumps(resumed.save())), Estimator(0, 0)
            resumed.load(saved)
            assert resumed.time_left(now + 9, 500, epochs) == unbroken.time_left(
                now + 9, 500, epochs
            )
    assert resumed.save() == unbroken.save()

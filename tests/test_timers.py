import itertools

import pytest

from progressbar_kit.timers import AbsTimer, NamedTimer, ParallelTimer, Timer, speed_str, time_str

TIMERS = [Timer, AbsTimer, NamedTimer, ParallelTimer]
MODES = ["pace", "speed", "counter", "timer"]


def test_time_str():
    cases = {4.2e-6: "4.2us", 420e-6: "420us", 1.5: "1.5s", 2520: "42min", 9e5: "250h"}
    rounding_up = {0.9996: "1.0s", 59.7: "1.0min", 9.97: "10s", 999.9e-6: "1.0ms", 3599: "1.0h"}
    for seconds, text in {**cases, **rounding_up, float("nan"): "?"}.items():
        assert time_str(seconds) == f"{text}/iter"


def test_speed_str():
    cases = {2.5e6: "2.5Mx/s", 1500: "1.5Kx/s", 12.5: "12.5x/s", 0.5: "30.0x/min", 0: "0.0x/s"}
    slow = {1 / 600: "6.0x/h", 1e-4: "8.6x/day", 999.97: "1.0Kx/s", 0.9999: "1.0x/s"}
    for rate, text in {**cases, **slow}.items():
        assert speed_str(rate, "x") == text


def test_the_four_modes(clock):
    timer = Timer(clock=clock)
    clock.now = 18
    timer.add(1500)
    shown = [str(timer) for timer.mode in MODES]
    assert shown == ["12ms/iter", "83.3iter/s", "1.5Kiter", "18s"]


@pytest.mark.parametrize(("count", "text"), [(0, "0iter"), (0.5, "0.5iter"), (12, "12iter")])
def test_a_count_is_not_a_rate(count, text):
    timer = Timer(mode="counter")
    timer.add(count)
    assert str(timer) == text


@pytest.mark.parametrize("kind", TIMERS)
def test_nothing_recorded_and_wrong_modes(kind, clock):
    shown = [str(kind(mode=mode, clock=clock)) for mode in MODES]
    named = kind in (NamedTimer, ParallelTimer)
    assert shown == (["0.0s"] * 4 if named else ["?/iter", "?iter/s", "0iter", "0.0s"])
    assert kind().speed is None
    with pytest.raises(ValueError, match="mode must be"):
        kind(mode="fast")


@pytest.mark.parametrize("kind", TIMERS)
def test_no_time_is_lost_between_laps(kind):
    readings = itertools.count()
    timer = kind(clock=lambda: next(readings))
    for lap in range(1, 6):
        timer.add("a" if kind in (NamedTimer, ParallelTimer) else lap)
    assert timer.time == 5 == next(readings) - 1


@pytest.mark.parametrize(("reset", "seconds"), [(False, 5), (True, 3)])
def test_clear(clock, reset, seconds):
    timer = Timer(clock=clock)
    timer.add(9)
    clock.now = 2
    timer.clear(reset=reset)
    clock.now = 5
    timer.add()
    assert (timer.count, timer.time) == (1, seconds)


def test_abs_timer_resumed_and_set_back(clock):
    timer = AbsTimer(clock=clock)
    timer.add(900)
    timer.clear(reset=True)
    clock.now = 5
    timer.add(910)
    assert (timer.count, timer.speed) == (10, 2)
    clock.now = 6
    timer.add(100)
    clock.now = 8
    timer.add(108)
    assert (timer.count, timer.speed) == (8, 4)


def test_named_timer(clock):
    timer = NamedTimer(clock=clock)
    for _ in range(100):
        clock.now += 0.01
        timer.add("data")
        clock.now += 0.03
        timer.add("forward")
    assert str(timer) == "4.0s (forward=30ms/iter[75%]; data=10ms/iter[25%])"
    timer.mode = "counter"
    assert str(timer) == "4.0s (data=100iter[50%]; forward=100iter[50%])"
    clock.now += 1
    timer.add("a", update_time=False)
    timer.add("b")
    assert timer.total_time() == timer.time == pytest.approx(6)


def test_parallel_timer(clock):
    timer = ParallelTimer(mode="timer", clock=clock)
    for clock.now, name in ((1, "a"), (2, "b"), (4, "a")):
        timer.add(name)
    assert str(timer) == "4.0s (a=4.0s[100%]; b=2.0s[50%])" and timer.total_time() == 4

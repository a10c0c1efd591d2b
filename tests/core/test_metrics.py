import threading
from decimal import Decimal

import numpy as np
import pytest
from harness import wait_until

from progressbar_kit._util.formatting import MAX_NAMES, MAX_TEXT


class Tensor:
    def __init__(self, value, conversions):
        self.value, self.conversions = value, conversions

    def item(self):
        self.conversions.append(threading.current_thread())
        return self.value


def test_kinds_of_value(make_bar, out):
    with make_bar() as bar:
        bar.report(a=np.float32(0.5), b=np.int64(7), c=True, d=None, e="x", f=Decimal("1.5"))
        bar.report(self=float("nan"), big=123456.7, small=1e-7, a=np.array([0.25]), pair=(1, 2))
    assert out.getvalue().endswith(
        " a=0.25 b=7 c=True d=None e=x f=1.5 self=nan big=123457 small=1e-07 pair=(1, 2)\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["plain", "off"])
def test_a_device_is_read_once_a_second_in_the_callers_thread(make_bar, clock, out, mode):
    conversions = []
    with make_bar(mode=mode) as bar:
        for step in range(1, 50_001):
            clock.now += 0.001
            bar.report(step=Tensor(step, conversions))
            bar.update()
        clock.now += 100  # a pause, in which the display cannot ask the device
        mode == "off" or wait_until(lambda: "[0:02:30]" in out.getvalue())
    if mode == "off":
        assert not conversions
        return
    lines = [line for line in out.getvalue().splitlines() if "step=" in line]
    assert len(conversions) <= 51 + len(lines) and set(conversions) == {threading.current_thread()}
    assert lines[-1].endswith("step=50000")
    for line in lines[:-1]:
        count, shown = int(line.split()[1]), int(line.rpartition("=")[2].split()[0])
        assert count - shown <= 1100


def test_numpy_values_are_as_current_as_floats(make_bar, clock, out):
    bar = make_bar()
    for step in range(189):
        bar.report(as_float=float(step), as_numpy=np.float32(step), as_array=np.array(step))
    clock.now += 3
    wait_until(out.getvalue)
    assert "as_float=188 as_numpy=188 as_array=188" in out.getvalue()


def test_a_live_bar_catches_up_with_a_tensor(make_bar, out):
    bar = make_bar(mode="live")
    bar.report(loss=Tensor(1, []))
    bar.report(loss=Tensor(2, []))
    wait_until(lambda: bar.update() or "loss 2" in out.getvalue())


def test_a_value_that_cannot_be_shown(make_bar, out, capsys):
    class Hostile:
        def __str__(self):
            raise RuntimeError

    with make_bar() as bar:
        bar.report(a=Hostile(), b=np.zeros(3), c=10**5000, fine=1)
    assert out.getvalue().endswith("a=? b=? c=? fine=1\n")
    assert capsys.readouterr().err.count("cannot be shown") == 1


def test_limits_warn_once_and_bound_memory(make_bar, capsys):
    with make_bar(label="x" * 10**6) as bar:
        for index in range(2 * MAX_NAMES):
            bar.report(**{f"m{index}": "y" * 2 * MAX_TEXT})
            with bar.stage(f"s{index}"):
                pass
    now = bar.snapshot()
    assert (len(now.metrics), len(now.stages)) == (MAX_NAMES, MAX_NAMES + 1)
    assert len(now.label) == len(now.metrics["m0"]) == MAX_TEXT
    warnings = capsys.readouterr().err.splitlines()
    assert len(warnings) == len(set(warnings)) == 3

"""MLX's arrays in `report`, `average` and `tally`."""

import pytest

mx = pytest.importorskip("mlx.core")


@pytest.mark.parametrize("mode", ["plain", "off"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_means_and_tallies(make_bar, clock, mode, dtype):
    bar = make_bar((1, "epoch"), mode=mode)
    for step in bar.track(range(600)):
        clock.now += 0.01
        value = mx.array([1 + 2 * (step % 2)], getattr(mx, dtype))
        bar.report(latest=value)
        bar.average(loss=value, weight=mx.array(2))
        bar.tally(tokens=value)
        value += 100
    assert bar.snapshot().metrics == {"latest": 3, "loss": 2}
    assert bar.snapshot().tallies == {"tokens": 1200}

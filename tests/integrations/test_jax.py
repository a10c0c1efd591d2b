"""JAX's arrays in `report`, `average` and `tally`."""

import pytest

jax = pytest.importorskip("jax")


@pytest.mark.parametrize("shape", [(), (1,)])
def test_values_that_the_job_donates_to_its_next_step(make_bar, shape):
    bar, step = make_bar(mode="off"), jax.jit(lambda x: x + 1, donate_argnums=0)
    value = jax.numpy.ones(shape)
    for _ in range(3):
        bar.report(latest=value)
        bar.average(mean=value)
        bar.average(weighted=value, weight=value)
        bar.tally(tokens=value)
        donated, value = value, step(value)
        assert donated.is_deleted()
    assert bar.snapshot().metrics == {"latest": 3, "mean": 2, "weighted": 14 / 6}
    assert bar.snapshot().tallies == {"tokens": 6}

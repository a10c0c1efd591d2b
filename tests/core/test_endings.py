"""What the closing line says when `close` is called by hand."""

from contextlib import closing, suppress

import pytest

from progressbar_kit import ProgressBar, track


@pytest.mark.parametrize(
    ("done", "error"), [(2, KeyError), (2, KeyboardInterrupt), (3, KeyboardInterrupt)]
)
def test_close_in_a_finally_clause_fails(out, done, error):
    bar = ProgressBar(3, out=out)
    with pytest.raises(error):
        try:
            bar.update(done)
            raise error
        finally:
            bar.close()
    assert out.getvalue().startswith(f"Failed ({error.__name__}) at {done} iter")


def test_so_does_closing_a_tracked_iterator(out):
    with pytest.raises(KeyError), closing(track(iter("abc"), out=out)) as items:
        for item in items:
            {"a": 1}[item]
    assert out.getvalue().startswith("Failed (KeyError) at 1 iter")


def test_a_bar_inside_an_except_clause_does_not_fail_by_it(out):
    try:
        raise KeyError
    except KeyError:
        (bar := ProgressBar(3, out=out)).update(3)
        bar.close()
    assert out.getvalue().startswith("Finished 3 iter")


@pytest.mark.parametrize("ending", [StopIteration(), SystemExit(0)])
def test_the_end_of_the_data_and_a_clean_exit_are_no_failures(out, ending):
    (bar := ProgressBar(out=out)).update(3)
    with suppress(type(ending)), closing(bar):
        raise ending
    assert out.getvalue().startswith("Finished 3 iter")


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ({"total": 5}, 5),
        ({"total": 5, "unit": "B"}, 5),
        ({"total": (1, "epoch"), "epoch_length": 5}, 5),
        ({"total": (1.5, "epoch"), "epoch_length": 3}, 5),
    ],
)
def test_past_a_total_that_was_too_small_there_is_no_eta(make_bar, steps, out, options, last):
    steps(bar := make_bar(**options, update_interval=1), last)
    assert (bar.snapshot().fraction, bar.snapshot().eta) == (1, 0)
    for _ in range(9):
        steps(bar, 1)
        assert (bar.snapshot().fraction, bar.snapshot().eta) == (1, None)
    assert bar.total == options["total"]
    progress = [line for line in out.getvalue().splitlines() if "%" in line]
    assert "100.00% | 14" in progress[-1] and "| ETA ?" in progress[-1]


def test_a_total_that_is_raised_in_time_brings_the_eta_back(make_bar, steps):
    steps(bar := make_bar(5), 14)
    bar.total = 20
    assert bar.snapshot().eta == pytest.approx(6)


def test_a_total_of_minus_one_is_unknown(make_bar, out):
    with make_bar(100, unit="B") as bar:
        bar.total = -1
        bar.update_to(8192)
    assert (bar.total, bar.snapshot().fraction, ProgressBar(-1).total) == (None, None, None)
    assert out.getvalue().startswith("Finished 8.19 kB")
    with pytest.raises(ValueError, match="total must be"):
        bar.total = -2

"""What the closing line says when `close` is called by hand."""

from contextlib import closing, suppress

import pytest

from progressbar_kit import ProgressBar, track


@pytest.mark.parametrize("done", [2, 3])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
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

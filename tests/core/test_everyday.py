"""What people do with a bar in a plain loop."""

import math
from collections import deque

import pytest
from harness import wait_until

from progressbar_kit import ProgressBar, track

pytestmark = pytest.mark.usefixtures("with_and_without_the_shortcut")


def test_label_and_total_can_be_set(make_bar, steps, out):
    with make_bar(total=50) as bar:
        steps(bar, 20)
        assert (bar.total, bar.label) == (50, None)
        bar.total, bar.label = 80, "x"
        assert (bar.total, bar.snapshot().fraction, bar.snapshot().eta) == (80, 0.25, 60)
        for given, read in (
            ((2, "epochs"), (2, "epoch")),
            (math.inf, None),
            (None, None),
            (20, 20),
        ):
            bar.total = given
            assert bar.total == read
    assert "x: Finished 20" in out.getvalue()


def test_a_new_total_ends_the_epochs(make_bar):
    bar = make_bar(100)
    for _ in bar.epochs():
        for _ in bar.track(range(10)):
            bar.total = 13
    assert bar.snapshot().iteration == 13


def test_update_to_may_go_back(make_bar, clock):
    bar = make_bar(100, epoch_length=10)
    for count in (*range(2, 42, 2), 0, 2, 4):
        clock.now += count > 0
        bar.update_to(count)
    now = bar.snapshot()
    assert (now.iteration, now.epoch, now.speed, now.eta) == (4, 0, 2, pytest.approx(48))


@pytest.mark.parametrize("options", [{}, {"update_interval": 999}])
def test_the_length_follows_a_list(out, options):
    tracked = track(items := list(range(10)), out=out, **options)
    for _ in tracked:
        len(items) < 43 and items.extend("abc")
        assert tracked.bar.total == len(items) and tracked.bar.snapshot().fraction < 1
    assert out.getvalue().startswith("Finished 43")


@pytest.mark.parametrize("total", [0, math.inf])
def test_lengths_that_are_not_known(make_bar, out, total):
    with make_bar(total=total) as bar:
        bar.update(5)
    now = bar.snapshot()
    assert (now.fraction, now.eta, now.training_length) == (None, None, None)
    assert out.getvalue().startswith("Finished 5")


@pytest.mark.parametrize("options", [{"delay": 60}, {"leave": False}])
def test_short_loops_can_leave_nothing_but_a_failure(out, options):
    for _ in range(30):
        list(track("abc", out=out, **options))
    assert out.getvalue() == ""
    with pytest.raises(KeyError), ProgressBar(out=out, **options):
        raise KeyError
    assert out.getvalue().startswith("Failed (KeyError)")


def test_a_delayed_bar_catches_up(make_bar, steps, out):
    bar = make_bar(delay=10)
    bar.log(early=1)
    steps(bar, 9)
    assert out.getvalue() == ""
    steps(bar, 3)
    wait_until(lambda: "iters/sec" in out.getvalue())
    assert out.getvalue().startswith("[0:00:00] 0 iter | early=1\n")


def test_a_nested_bar_may_leave_its_line(make_bar, out):
    make_bar()
    list(track("ab", out=out, leave=True))
    assert out.getvalue().startswith("Finished 2")


def test_the_wrapper_reports_to_its_loops_bar(out):
    with track([1.0, 3.0], out=out) as tracked:
        tracked.bar.label = "first"
        for value in tracked:
            tracked.average(mean=value)
            tracked.report({"a/b": value})
        tracked.report(too_late=1)
    del tracked
    (line,) = out.getvalue().splitlines()
    assert line.startswith("first: Finished 2") and line.endswith("mean=2 a/b=3")


@pytest.mark.parametrize(
    "kind", [list, tuple, set, dict.fromkeys, deque, iter, lambda items: items]
)
def test_stop_ends_the_wrappers_loop(out, kind):
    tracked, seen = track(source := kind(range(9)), out=out), []
    for item in tracked:
        seen.append(item)
        item == 2 and tracked.bar.stop("enough")
    assert seen == [0, 1, 2] and out.getvalue().startswith("Stopped (enough) at 3 ")
    assert kind is not iter or next(source) == 3


def test_a_plain_loop_is_one_line(pty):
    terminal = pty(
        """
        tracked = track(range(4), "resize")
        for index in tracked:
            tracked.report(loss=0.5)
            index < 1 or hold()
    """,
        columns=120,
    )
    (line,) = terminal.wait_for("25%")
    assert line.startswith("resize ") and "loss 0.5000" in line


def test_the_main_threads_bar_stays_among_many(pty):
    terminal = pty("""
        from concurrent.futures import ThreadPoolExecutor, as_completed
        def work(index):
            for _ in track("ab", f"job{index}"):
                hold()
        with ThreadPoolExecutor(32) as pool:
            futures = [pool.submit(work, index) for index in range(32)]
            list(track(as_completed(futures), "overall", total=32))
    """)
    lines = terminal.wait_for("11 more bars hidden")
    assert len(lines) == 23 and lines[0].startswith("overall")

"""Small rules of a run, each of which one slip in one line would break."""

import json
import sys
from itertools import islice

import pytest
from harness import needs_posix, run

from progressbar_kit import ProgressBar
from progressbar_kit.callbacks import LambdaCallback

pytestmark = pytest.mark.usefixtures("tick")


def events(out, kind):
    return [e for e in map(json.loads, out.getvalue().splitlines()) if e["event"] == kind]


@pytest.mark.parametrize(
    ("code", "outcome"), [(7, "failed"), ("why", "failed"), (0, "stopped"), (None, "stopped")]
)
def test_an_exit_is_a_failure_unless_its_status_is_zero(make_bar, out, code, outcome):
    with pytest.raises(SystemExit), make_bar(5, mode="json"):
        sys.exit(code)
    assert events(out, "end")[0]["outcome"] == outcome


def test_a_crash_after_a_stop_is_a_failure(make_bar, out):
    with pytest.raises(OSError), make_bar(5, mode="json") as bar:
        bar.stop("no gain")
        raise OSError("cannot save")
    (end,) = events(out, "end")
    assert (end["outcome"], end["reason"]) == ("failed", "OSError")


def test_epochs_that_end_together_share_their_time(make_bar, clock, out):
    with make_bar((4, "epoch"), epoch_length=10) as bar:
        clock.now += 120
        bar.update(40)
    assert "epoch 4 took 0:00:30" in out.getvalue()


def test_a_flag_is_never_the_best_value(make_bar):
    bar = make_bar(maximize="score")
    for score in (0.5, True):
        bar.log(score=score)
    assert bar.snapshot().best.value == 0.5


def test_a_tallys_rate_after_a_resume_leaves_the_saved_total_out(make_bar, clock):
    (first := make_bar(mode="off")).tally(tokens=1_000_000)
    (resumed := make_bar(mode="off")).load_state_dict(first.state_dict())
    for _ in range(3):
        clock.now += 1
        resumed.tally(tokens=10)
    assert resumed.snapshot().tally_rates == {"tokens": pytest.approx(10)}


def test_a_first_step_is_overdue_after_five_minutes(make_bar, clock):
    bar = make_bar(10)
    clock.now += 299
    assert bar.snapshot().stall is None
    clock.now += 2
    assert bar.snapshot().stall == ""


def test_the_first_reason_to_stop_stands(make_bar, out):
    with make_bar(5, mode="json") as bar:
        bar.stop("first")
        bar.stop("second")
    assert events(out, "end")[0]["reason"] == "first"


def test_a_count_that_goes_back_is_drawn_when_its_interval_is_over(make_bar, clock, out):
    bar = make_bar(10, mode="json", update_interval=(5, "second"))
    bar.update(6)
    clock.now += 5
    bar.update_to(2)
    assert [event["iteration"] for event in events(out, "progress")] == [2]


def test_a_stop_ends_the_hooks_of_epochs_that_one_update_passes(make_bar):
    def on_epoch_end(bar, epoch):
        ended.append(epoch)
        if epoch == 1:
            bar.stop()

    ended, hooks = [], LambdaCallback(on_epoch_end=on_epoch_end)
    make_bar(epoch_length=2, callbacks=[hooks]).update(10)
    assert ended == [0, 1]


def test_a_run_that_fails_does_not_warn_that_it_has_no_best_value(out, capsys):
    with pytest.raises(KeyError), ProgressBar(minimize="loss", out=out):
        raise KeyError
    assert capsys.readouterr().err == ""


def test_a_value_that_is_not_finite_is_not_told_again_after_a_resume(make_bar, out):
    (first := make_bar(mode="json")).report(loss=float("nan"))
    (resumed := make_bar(mode="json")).load_state_dict(first.state_dict())
    resumed.report(loss=float("nan"))
    assert len(events(out, "notice")) == 1


def test_a_value_on_a_device_is_read_once_a_second(make_bar, clock):
    class OnDevice:
        def item(self):
            reads.append(clock.now)
            return 1.0

    reads, bar = [], make_bar()
    for _ in range(9):
        bar.report(loss=OnDevice())
        clock.now += 0.25
    assert reads == [0, 1, 2]


def test_the_items_that_a_resumed_pass_skips_do_not_add_to_its_total(make_bar):
    bar = make_bar(initial=3)
    totals = [bar.snapshot().training_length for _ in bar.track(range(5), skip_done=True)]
    assert totals == [(5, "iteration")] * 2


def test_a_stall_takes_at_least_five_seconds(make_bar, steps, clock):
    steps(bar := make_bar(), 20, 0.125)
    bar.snapshot()
    clock.now += 4.5
    assert bar.snapshot().stall is None
    clock.now += 1
    assert bar.snapshot().stall == ""


def test_a_loop_over_epochs_that_counts_nothing_never_stalls(make_bar, clock):
    bar = make_bar((2, "epoch"))
    for _ in bar.epochs():
        clock.now += 1000
        assert bar.snapshot().stall is None


def test_the_end_has_the_mean_rates_of_the_whole_run(make_bar, clock, out):
    with make_bar() as bar:
        for seconds in [100] + [1] * 100:
            clock.now += seconds
            bar.update(2)
            bar.tally(tokens=200)
    closing = out.getvalue().splitlines()[-1]
    assert "(1.01 iters/sec)" in closing and "(101/sec)" in closing


def test_a_deadline_that_has_passed_was_not_true(make_bar, steps):
    steps(bar := make_bar(100, deadline=20), 10)
    assert bar.snapshot().deadline_fraction == pytest.approx(0.2)
    steps(bar, 11)
    assert bar.snapshot().deadline_fraction is None


def test_the_memory_of_a_run_that_got_further_meanwhile_is_kept(make_bar, steps, tmp_path):
    short, long = (make_bar(remember=tmp_path / "pace.json") for _ in range(2))
    with short:
        with long:
            steps(long, 20)
        steps(short, 5)
    assert json.loads((tmp_path / "pace.json").read_text())["points"][-1][0] == 20


def test_epochs_toward_a_number_of_iterations_end_when_one_counts_nothing(make_bar):
    assert list(islice(make_bar(10).epochs(), 3)) == [0]


def test_a_finished_run_skips_the_whole_of_a_pass_that_is_longer_than_its_epoch(make_bar):
    bar = make_bar((1, "epoch"), epoch_length=4, initial=4)
    assert list(bar.track(range(5), skip_done=True)) == []


def test_an_epochs_line_comes_with_the_next_step_of_a_fast_loop(make_bar, steps, out):
    bar = make_bar(mode="json", epoch_length=2000)
    steps(bar, 1, 0.001)
    bar.report(loss=1.0)
    steps(bar, 2000, 0.001)
    assert len(events(out, "epoch")) == 1


@needs_posix
def test_a_workers_values_outlast_it_when_the_next_worker_takes_its_place(tmp_path):
    source = """
        with ProgressBar(mode="off") as bar:
            remote = bar.remote()
            for name in "ab":
                if os.fork() == 0:
                    remote.report({name: 1})
                    os._exit(0)
                os.wait()
            print(*bar.snapshot().metrics)
    """
    assert run(tmp_path, source).stdout == "a b\n"

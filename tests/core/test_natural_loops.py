"""Training loops as people write them before they have read the manual, with default options."""

import json
import queue
from itertools import count, islice

import pytest
from replay import DATA

from progressbar_kit import ProgressBar, track
from progressbar_kit.callbacks import LambdaCallback


def epoch_lines(out):
    events = map(json.loads, out.getvalue().splitlines())
    return {event["epoch"]: event["metrics"] for event in events if event["event"] == "epoch"}


def through_json(bar):
    return json.loads(json.dumps(bar.state_dict(), allow_nan=False))


# Resuming.


def in_epochs(bar, loader, **how):
    for epoch in bar.epochs():
        for index in bar.track(loader(epoch), **how):
            yield epoch, index


def in_a_range(bar, loader, **how):
    for epoch in range(bar.snapshot().epoch, 4):
        for index in bar.track(loader(epoch), **how):
            yield epoch, index


STEPS = [divmod(step, 10) for step in range(40)]
each_loop = pytest.mark.parametrize("loop", [in_epochs, in_a_range])


@pytest.fixture
def resumed(make_bar):
    def resume(loop, at, bar=None, loader=lambda epoch: range(10)):
        bar, second = bar or make_bar((4, "epoch")), make_bar((4, "epoch"))
        for step in loop(bar, loader):
            if step == STEPS[at - 1]:
                second.load_state_dict(through_json(bar))
        return second

    return resume


@each_loop
@pytest.mark.parametrize("at", [1, 15, 39])
@pytest.mark.parametrize("is_sized", [True, False])
def test_a_resumed_loop_must_say_whether_to_skip(resumed, loop, at, is_sized):
    class Loader:
        def __iter__(self):
            pytest.fail("the loader was started")

    if is_sized:
        Loader.__len__ = lambda self: 10
    bar = resumed(loop, at)
    with pytest.raises(ValueError, match=r"skip_done=True.*skip_done=False") as raised:
        next(loop(bar, lambda epoch: Loader()))
    assert f"{at % 10} items done and {10 - at % 10} left" in str(raised.value)
    assert bar.snapshot().iteration == at


@each_loop
def test_a_loader_of_just_the_rest_needs_no_option_however_often(resumed, loop):
    def rest(done):
        return lambda epoch: range(max(0, done - 10 * epoch), 10)

    bar = resumed(loop, 17, resumed(loop, 15), rest(15))
    assert list(loop(bar, rest(17))) == STEPS[17:]
    assert (bar.snapshot().iteration, bar.snapshot().fraction) == (40, 1)


@each_loop
@pytest.mark.parametrize("skip_done", [True, False])
def test_either_answer_is_obeyed(resumed, loop, skip_done):
    steps = list(loop(resumed(loop, 15), lambda epoch: range(10), skip_done=skip_done))
    assert steps == STEPS[15 if skip_done else 10 :]


@pytest.mark.parametrize("total", [100, 200])
def test_a_loop_over_steps_may_begin_where_it_was(make_bar, total):
    first, second, third = make_bar(100), make_bar(total), make_bar(total)
    for step in first.track(range(100)):
        if step == 29:
            second.load_state_dict(through_json(first))
            third.load_state_dict(through_json(first))
    assert list(second.track(range(30, total))) == list(range(30, total))
    with pytest.raises(ValueError, match="skip_done=True"):
        list(third.track(range(total)))


def test_a_state_saved_after_a_break_asks_too(make_bar):
    first, second = make_bar((4, "epoch")), make_bar((4, "epoch"))
    list(islice(in_epochs(first, lambda epoch: range(10)), 16))
    second.load_state_dict(through_json(first))
    with pytest.raises(ValueError, match="5 items done"):
        next(in_epochs(second, lambda epoch: range(10)))


@pytest.mark.parametrize("name", ["state_v3.json", "state_v4_last_batch.json"])
def test_a_state_of_an_earlier_release_asks_too(make_bar, name):
    (bar := make_bar((10, "epoch"))).load_state_dict(json.loads((DATA / name).read_text()))
    with pytest.raises(ValueError, match="skip_done=True"):
        next(in_epochs(bar, lambda epoch: range(100)))


def test_a_state_from_between_epochs_and_initial_need_no_answer(make_bar):
    first, second = make_bar((4, "epoch")), make_bar((4, "epoch"))
    for epoch in first.epochs():
        list(first.track(range(10)))
        epoch == 1 and second.load_state_dict(through_json(first))
    assert list(in_epochs(second, lambda epoch: range(10))) == STEPS[20:]
    third = make_bar((4, "epoch"), epoch_length=10, initial=15)
    assert list(in_epochs(third, lambda epoch: range(10))) == STEPS[10:]


@pytest.mark.parametrize("length", [(4, "epoch"), 40])
@pytest.mark.parametrize("epochs", [ProgressBar.epochs, lambda bar: range(2, 4)])
@pytest.mark.parametrize("loader", [lambda: range(10), lambda: (index for index in range(10))])
def test_a_run_may_begin_after_whole_epochs(make_bar, out, length, epochs, loader):
    with make_bar(length, initial=(2, "epoch"), mode="json") as bar:
        for epoch in epochs(bar):
            for _ in bar.track(loader()):
                bar.average(loss=epoch)
    end = json.loads(out.getvalue().splitlines()[-1])
    assert epoch_lines(out) == {3: {"loss": 2}, 4: {"loss": 3}}
    assert (end["outcome"], end["iteration"], end["fraction"]) == ("finished", 40, 1)


@pytest.mark.parametrize("loader", [lambda: range(10), lambda: (i for i in range(10)), list])
def test_the_eta_of_such_a_run_has_its_validations(make_bar, clock, loader):
    bar, etas = make_bar((60, "epoch"), initial=(50, "epoch")), {}
    for epoch in bar.epochs():
        etas[epoch] = bar.snapshot().eta
        for _ in bar.track(loader()):
            clock.now += 1
        clock.now += 30
    assert etas[53] == pytest.approx(7 * (len(list(loader())) + 30), rel=0.02)


@pytest.mark.parametrize("initial", [(1.5, "epoch"), (2, "second"), (-1, "epoch")])
def test_initial_takes_only_whole_epochs(initial):
    with pytest.raises(ValueError, match="initial"):
        ProgressBar(initial=initial)


@pytest.mark.parametrize("skip_done", [True, False])
def test_skipping_is_no_stall_no_pause_and_no_work(make_bar, clock, skip_done):
    def loader(first):
        for step in range(20_000):
            clock.now += 0.03
            if step < first:
                while_skipping.add((bar.snapshot().skipping, bar.snapshot().stall))
            if skip_done or step >= first:
                yield step

    while_skipping, earlier, bar = set(), make_bar(20_000, mode="off"), make_bar(20_000)
    for step in earlier.track(loader(0)):
        clock.now += 0.02
        if step == 4999:
            bar.load_state_dict(through_json(earlier))
            break
    for step in bar.track(loader(5000), skip_done=skip_done):
        clock.now += 0.02
        if step == 5300:
            now = bar.snapshot()
            break
    assert while_skipping == {(skip_done, None)} and not now.skipping and not now.paused
    assert (now.speed, now.eta) == pytest.approx((20, 14_700 * 0.05), rel=0.01)


# The best value.


def by_track(bar, size):
    list(bar.track(range(size)))


def by_update(bar, size):
    for _ in range(size):
        bar.update()


@pytest.mark.parametrize("length", [25, (2.5, "epoch")])
@pytest.mark.parametrize("work", [by_track, by_update])
@pytest.mark.parametrize("epochs", [ProgressBar.epochs, lambda bar: range(3)])
def test_an_epoch_that_the_length_cuts_is_judged(make_bar, out, length, work, epochs):
    answers = []
    with make_bar(length, epoch_length=10, minimize="val", mode="json") as bar:
        for epoch in epochs(bar):
            work(bar, min(10, 25 - 10 * epoch))
            bar.report(val=3 - epoch)
            answers.append(bar.is_best())
    assert answers == [True] * 3 and bar.snapshot().best == ("val", 1, 3, 25)
    assert epoch_lines(out) == {1: {"val": 3}, 2: {"val": 2}, 3: {"val": 1}}


def test_so_is_one_that_a_time_budget_cuts(make_bar, clock):
    with make_bar((2.5, "minute"), minimize="val") as bar:
        for epoch in bar.epochs():
            for _ in bar.track(range(10)):
                clock.now += 6
            bar.report(val=3 - epoch)
    assert bar.snapshot().best == ("val", 1, 3, 25)


@pytest.mark.parametrize(
    ("name", "best"), [("val", ("val", 1, 2, 13)), ("loss", ("loss", 2, 1, 10))]
)
def test_a_stopped_epoch_is_judged_only_by_its_validation(make_bar, name, best):
    with make_bar((5, "epoch"), minimize=name) as bar:
        for epoch in bar.epochs():
            for index in bar.track(range(10)):
                (epoch, index) == (1, 2) and bar.stop()
                bar.average(loss=2 - epoch)
            bar.report(val=2 - epoch)
    assert bar.snapshot().best == best


def test_a_break_after_validation_keeps_that_epochs_best(make_bar):
    with make_bar((5, "epoch"), minimize="val") as bar:
        for epoch in bar.epochs():
            bar.report(val=2 - epoch)
            if epoch == 1:
                break
    assert bar.snapshot().best[:3] == ("val", 1, 2)


def test_a_longer_run_goes_on_with_the_epoch_that_was_cut(make_bar):
    def train(bar, values):
        for epoch in bar.epochs():
            list(bar.track(range(10), skip_done=True))
            bar.report(val=values[epoch])
            yield bar.is_best(), through_json(bar)

    *_, (_, state) = train(make_bar(25, minimize="val"), [3, 2, 1])
    (bar := make_bar(40, minimize="val")).load_state_dict(state)
    assert [is_best for is_best, _ in train(bar, [0, 0, 1.5, 0.5])] == [False, True]


def test_is_best_follows_log_lines(make_bar):
    bar, answers = make_bar(10, maximize="score"), []
    for scores in bar.track([[1], [], [1], [3, 2], [float("nan")], [2, 4]]):
        for score in scores:
            bar.log(score=score)
        answers.append(bar.is_best())
    assert answers == [True, False, False, False, False, True]


def test_is_best_in_the_last_step_of_an_epoch_of_one_long_loop(make_bar):
    bar, saved = make_bar(30, epoch_length=10, minimize="val"), []
    for step in bar.track(range(1, 31)):
        step % 10 or bar.report(val=abs(step - 20))
        bar.is_best() and saved.append(step)
    assert saved == [10, 20]


@pytest.mark.parametrize(
    ("give", "epoch_length"),
    [(ProgressBar.report, None), (ProgressBar.average, None), (ProgressBar.report, 7)],
)
def test_is_best_after_a_validation_every_so_many_steps(make_bar, give, epoch_length):
    bar, saved = make_bar(20, epoch_length=epoch_length, minimize="val"), []
    for step in range(1, 21):
        bar.update()
        step % 4 or give(bar, val=abs(step - 13))
        bar.is_best() and saved.append(step)
    assert saved == [4, 8, 12] and bar.snapshot().best[1::2] == (1, 12)


def test_logging_a_steps_loss_keeps_the_epochs_mean(make_bar, out):
    with make_bar((1, "epoch"), mode="json") as bar:
        for step in bar.track(range(1, 101)):
            bar.average(loss=step)
            step % 50 or bar.log(loss=step)
    losses = [json.loads(line)["metrics"]["loss"] for line in out.getvalue().splitlines()]
    assert losses == [50, 100, 50.5, 50.5]


def test_text_given_to_log_is_pointed_to_print(make_bar):
    with pytest.raises(TypeError, match=r"use print\(\)"):
        make_bar().log("saved")


def test_is_best_needs_a_metric(make_bar):
    with pytest.raises(ValueError, match="minimize="):
        make_bar().is_best()


# The epoch that a value belongs to.


def reporting_first(bar, give):
    for _ in range(4):
        give()
        bar.update()


def updating_first(bar, give):
    for _ in range(4):
        bar.update()
        give()


def tracking(bar, give):
    for _ in bar.track(range(4)):
        give()


def zipping(bar, give):
    for _ in zip(range(4), bar.track(range(4)), strict=False):
        give()


@pytest.mark.parametrize("train", [reporting_first, updating_first, tracking, zipping])
@pytest.mark.parametrize("give", [ProgressBar.report, ProgressBar.average])
@pytest.mark.parametrize("epochs", [ProgressBar.epochs, lambda bar: range(4)])
@pytest.mark.parametrize("every", [1, 2])
def test_a_baseline_is_in_no_epoch(make_bar, out, train, give, epochs, every):
    def validate(score):
        give(bar, x=score)
        give(bar, x=score)

    with make_bar((4, "epoch"), epoch_length=4, minimize="x", mode="json") as bar:
        validate(0)
        for epoch in epochs(bar):
            bar.report(lr=epoch)
            train(bar, lambda steps=count(10 * epoch): bar.average(loss=next(steps)))  # noqa: B008
            (epoch + 1) % every or validate([5, 2, 3, 4][epoch])
            assert bar.is_best() == (epoch == 1 or (epoch, every) == (0, 1))
    assert epoch_lines(out) == {
        epoch + 1: {"lr": epoch, "loss": 10 * epoch + 1.5}
        | ({} if (epoch + 1) % every else {"x": x})
        for epoch, x in enumerate([5, 2, 3, 4])
    }
    assert bar.snapshot().best == ("x", 2, 2, 8)


def test_a_baseline_may_be_the_loops_own_first_round(make_bar, out):
    with make_bar((2, "epoch"), mode="json") as bar:
        for epoch in range(3):
            epoch and by_track(bar, 4)
            bar.report(val=epoch)
    assert epoch_lines(out) == {1: {"val": 1}, 2: {"val": 2}}


@pytest.mark.parametrize("train", [reporting_first, updating_first])
def test_values_of_steps_that_begin_late(make_bar, out, train):
    steps = count()
    with make_bar((3, "epoch"), epoch_length=4, mode="json") as bar:
        for _ in range(3):
            train(bar, lambda: (step := next(steps)) > 1 and bar.average(loss=step))
    assert epoch_lines(out) == {1: {"loss": 2.5}, 2: {"loss": 5.5}, 3: {"loss": 9.5}}


def test_a_baseline_after_a_resume_changes_no_epoch(make_bar, out):
    def train(bar, first):
        bar.average(val=100)
        for epoch in range(first, 3):
            bar.report(lr=epoch)
            by_track(bar, 4)
            bar.average(val=epoch)
            yield through_json(bar)

    state = next(train(make_bar((3, "epoch"), mode="off"), 0))
    with make_bar((3, "epoch"), mode="json") as bar:
        bar.load_state_dict(state)
        list(train(bar, 1))
    assert epoch_lines(out) == {2: {"lr": 1, "val": 1}, 3: {"lr": 2, "val": 2}}


def test_a_hook_gives_values_to_the_epoch_that_it_is_called_for(make_bar, out):
    hooks = LambdaCallback(
        on_epoch_start=lambda bar, epoch: bar.report(lr=epoch),
        on_epoch_end=lambda bar, epoch: bar.report(val=epoch),
    )
    with make_bar((2, "epoch"), mode="json", callbacks=[hooks]) as bar:
        for _ in range(2):
            by_track(bar, 3)
    assert epoch_lines(out) == {1: {"lr": 0, "val": 0}, 2: {"lr": 1, "val": 1}}


# Other habits.


@pytest.mark.parametrize("unit", ["epoch", "Epochs"])
def test_a_unit_named_epoch_is_no_length_in_epochs(unit):
    with pytest.raises(ValueError, match=r'write ProgressBar\(\(4, "epoch"\)\)'):
        ProgressBar(4, unit=unit).epochs()


@pytest.mark.usefixtures("with_and_without_the_shortcut")
def test_a_tracked_iterable_keeps_its_last_loops_figures(out):
    for hit in (hits := track([1, 0, 1, 1], out=out)):
        hits.average(accuracy=hit)
        hits.tally(seen=2)
        hit or hits.log(missed=1)
    assert hits.snapshot() == hits.bar.snapshot() and "missed=1" in out.getvalue()
    assert (hits.snapshot().means, hits.snapshot().tallies) == ({"accuracy": 1}, {"seen": 8})
    assert [hits.snapshot().tallies for _ in hits] == [{}] * 4


@pytest.mark.parametrize(("done", "ending"), [(3, "Finished"), (2, "Failed (Empty)")])
def test_close_in_the_except_clause_that_ends_the_work(make_bar, out, done, ending):
    (bar := make_bar(3)).update(done)
    try:
        queue.Queue().get_nowait()
    except queue.Empty:
        bar.close()
    assert out.getvalue().startswith(ending)


@pytest.mark.parametrize("where", ["last item", "validation"])
def test_a_crash_at_the_very_end_is_still_a_failure(make_bar, out, where):
    bar = make_bar((1, "epoch"))
    try:
        for _ in bar.epochs():
            for index in bar.track(range(3)):
                assert (index, where) != (2, "last item")
            raise AssertionError
    except AssertionError:
        bar.close()
    assert "Failed (AssertionError)" in out.getvalue()


@pytest.mark.parametrize("before", [0, 20])
@pytest.mark.parametrize("connecting", [0, 0.05])
def test_the_part_of_a_download_that_was_on_disk_is_no_work(
    make_bar, clock, out, before, connecting
):
    def download(megabytes):
        for _ in range(megabytes):
            clock.now += 1
            bar.update(1e6)

    with make_bar(400e6, unit="B", mode="json") as bar:
        download(before)
        clock.now += connecting
        bar.update_to(300e6)
        download(3)
        assert (bar.snapshot().speed, bar.snapshot().eta) == pytest.approx((1e6, 97), rel=0.02)
        download(97)
    assert json.loads(out.getvalue().splitlines()[-1])["speed"] == pytest.approx(1e6, rel=0.01)


def test_a_count_that_is_polled_keeps_its_speed(make_bar, clock, out):
    with make_bar(100) as bar:
        for done in (25, 50, 75, 100):
            clock.now += 10
            bar.update_to(done)
    assert out.getvalue().endswith("(2.5 iters/sec)\n")


def test_past_a_time_budget_there_is_no_eta(make_bar, clock):
    bar = make_bar((2, "hours"))
    clock.now += 7000
    assert (bar.total, bar.snapshot().eta) == ((7200, "second"), 200)
    clock.now += 300
    assert bar.snapshot().eta is None


def test_the_speed_of_the_steps_leaves_validation_out(make_bar, clock):
    bar, speeds = make_bar((3, "epoch")), []
    for _ in bar.epochs():
        for _ in bar.track(range(200)):
            clock.now += 0.02
            speeds.append(bar.snapshot().step_speed)
        clock.now += 8
    assert speeds[200:] == pytest.approx([50] * 400)


def test_an_outer_bar_ends_with_its_inner_bars_last_metrics(out):
    for epoch in (epochs := track(range(3), out=out)):
        epochs.report(lr=epoch)
        for step in (steps := track(range(300), out=out)):
            steps.average(loss=epoch + step)
            steps.report(lr=-1)
    assert out.getvalue().endswith(" lr=2 loss=151.5\n")

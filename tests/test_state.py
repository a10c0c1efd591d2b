import copy
import json

import pytest
from harness import run
from replay import DATA

from progressbar_kit import ProgressBar

# Ten epochs of 100 steps of 1 s, with 50 s of validation; saved in the body of step 250.
FIRST_HALF = """
    import json
    now = 1000.0
    with ProgressBar((10, "epoch"), clock=lambda: now, mode="off") as bar:
        for epoch in bar.epochs():
            for index in bar.track(range(100)):
                now += 1
                if (epoch, index) == (2, 49):
                    print(json.dumps(bar.state_dict()))
                    sys.exit()
            with bar.stage("validate"):
                now += 50
"""
VERSION_1 = json.loads((DATA / "state_v1.json").read_text())


@pytest.mark.parametrize("source", ["another process", "the version 1 fixture"])
def test_resuming_mid_epoch(source, tmp_path, clock):
    fresh = source == "another process"
    bar = ProgressBar((10, "epoch"), clock=clock, mode="off")
    bar.load_state_dict(json.loads(run(tmp_path, FIRST_HALF).stdout) if fresh else VERSION_1)
    clock.now += 500  # set-up before the start is not part of the run
    with bar:
        now = bar.snapshot()
        assert (now.iteration, now.epoch, now.epoch_detail, now.elapsed) == (250, 2, 2.5, 350)
        assert (now.speed, now.eta) == pytest.approx((1, 750 + 7 * 50), rel=0.01)
        assert now.stages["validate"] == 100
        seen = []
        for epoch in bar.epochs():
            for index in bar.track((index for index in range(100)), skip_done=True):
                seen.append(epoch * 100 + index)
                clock.now += 1
            if epoch == 2:
                assert bar.snapshot().eta == pytest.approx(700 + 7 * 50, rel=0.01)
            clock.now += 50
    assert seen == list(range(250, 1000))
    assert (bar.snapshot().elapsed, bar.snapshot().fraction) == (1500, 1)


@pytest.mark.parametrize("loader", [lambda: range(3), lambda: iter(range(3))])
def test_resuming_from_anywhere_does_each_item_once(make_bar, loader):
    bar, states, done = make_bar((3, "epoch")), [], 0
    for _ in bar.epochs():
        states.append((done, bar.state_dict()))
        for _ in bar.track(loader()):
            done += 1
            states.append((done, bar.state_dict()))
        states.append((done, bar.state_dict()))
    for done, state in states:
        bar = make_bar((3, "epoch"))
        bar.load_state_dict(json.loads(json.dumps(state)))
        rest = [e * 3 + i for e in bar.epochs() for i in bar.track(loader(), skip_done=True)]
        assert rest == list(range(done, 9)) and bar.snapshot().iteration == 9


def test_resuming_an_update_loop_keeps_the_mean_speed(make_bar, steps, out):
    first = make_bar(20, epoch_length=2.5, initial=4, mode="off")
    steps(first, 7, 0.5)
    with make_bar(20, epoch_length=2.5) as second:
        second.load_state_dict(first.state_dict())
        assert second.snapshot() == first.snapshot()
        steps(second, 9, 0.5)
    assert out.getvalue().endswith("Finished 20 iter, 8 epoch in 0:00:08 (2 iters/sec)\n")


def damaged(state):
    for key, value in state.items():
        yield {other: state[other] for other in state if other != key}
        for junk in ("x", -1, float("nan"), [["x"]], [[1, 2, 3]]):
            yield {**state, key: junk}
        if key == "eta":
            yield from ({**state, key: inner} for inner in damaged(value))


def test_a_damaged_state_is_refused_and_changes_nothing(make_bar, steps):
    bar = make_bar(10)
    steps(bar, 3)
    before = copy.deepcopy(bar.state_dict())
    for state in (None, [], "{}", {**VERSION_1, "iteration": 1}, *damaged(VERSION_1)):
        with pytest.raises((TypeError, ValueError), match="state must"):
            bar.load_state_dict(state)
        assert bar.state_dict() == before


def test_a_newer_state_is_refused_by_name(make_bar):
    with pytest.raises(ValueError, match="version 2, from a newer"):
        make_bar().load_state_dict({"version": 2})

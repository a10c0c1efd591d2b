import copy
import functools
import io
import json
import math
import operator
import pickle
from contextlib import suppress

import pytest
from harness import run
from hypothesis import example, given, settings
from hypothesis import strategies as st
from replay import DATA, Clock

from progressbar_kit import ProgressBar

# Ten epochs of 100 steps of 1 s, with 50 s of validation; saved in the body of step 250.
FIRST_HALF = """
    import json
    now = 1000.0
    with ProgressBar((10, "epoch"), clock=lambda: now, mode="off") as bar:
        for epoch in bar.epochs():
            for index in bar.track(range(100)):
                now += 1
                bar.average(loss=index)
                bar.tally(tokens=8)
                if (epoch, index) == (2, 49):
                    print(json.dumps(bar.state_dict()))
                    sys.exit()
            with bar.stage("validate"):
                now += 50
"""
VERSION_1 = json.loads((DATA / "state_v1.json").read_text())
VERSION_3 = json.loads((DATA / "state_v3.json").read_text())
VERSION_4 = json.loads((DATA / "state_v4_last_batch.json").read_text())
VERSION_2 = json.loads((DATA / "state_v2.json").read_text())


@pytest.mark.parametrize("version", ["from another process", 1, 2, 3, 5])
def test_resuming_mid_epoch(version, tmp_path, clock):
    if version == "from another process":
        saved = json.loads(run(tmp_path, FIRST_HALF).stdout)
    else:
        saved = json.loads((DATA / f"state_v{version}.json").read_text())
    bar = ProgressBar((10, "epoch"), clock=clock, mode="off")
    bar.load_state_dict(saved)
    clock.now += 500  # set-up before the start is not part of the run
    with bar:
        now = bar.snapshot()
        assert (now.iteration, now.epoch, now.epoch_detail, now.elapsed) == (250, 2, 2.5, 350)
        assert (now.speed, now.eta) == pytest.approx((1, 750 + 7 * 50), rel=0.01)
        assert now.stages["validate"] == 100
        assert version == 1 or (now.metrics, now.tallies) == ({"loss": 24.5}, {"tokens": 2000})
        seen = []
        for epoch in bar.epochs():
            for index in bar.track((index for index in range(100)), skip_done=True):
                seen.append(epoch * 100 + index)
                clock.now += 1
            if epoch == 2:
                assert bar.snapshot().eta == pytest.approx(700 + 8 * 50, rel=0.01)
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
        if key in ("eta", "timing", "metrics", "last_batch"):
            yield from ({**state, key: inner} for inner in damaged(value))


def test_a_damaged_state_is_refused_and_changes_nothing(make_bar, steps):
    bar = make_bar(10)
    steps(bar, 3)
    before = copy.deepcopy(bar.state_dict())
    for state in (
        None,
        [],
        "{}",
        {**VERSION_1, "iteration": 1},
        *damaged(VERSION_1),
        *damaged(VERSION_2),
        *damaged(VERSION_3),
        *damaged(VERSION_4),
    ):
        with pytest.raises((TypeError, ValueError), match="state must"):
            bar.load_state_dict(state)
        assert bar.state_dict() == before


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


@pytest.mark.parametrize("saved", [VERSION_1, VERSION_2, VERSION_3, VERSION_4], ids="1234")
@pytest.mark.parametrize(
    "junk", [nested(100_000), 10**400, 10**5000], ids=["deep", "e400", "e5000"]
)
def test_a_monstrous_value_anywhere_is_refused(make_bar, saved, junk):
    bar = make_bar(mode="off")
    before = bar.state_dict()
    for *path, last in numbers_in(saved):
        state = copy.deepcopy(saved)
        functools.reduce(operator.getitem, path, state)[last] = junk
        with suppress(ValueError):
            bar.load_state_dict(state)
            assert "eta" in path  # An older version's rule may be gone, and its number unread.
            bar.load_state_dict(before)
        assert bar.state_dict() == before


@pytest.mark.slow
@pytest.mark.parametrize("key", ["tallies", "stages", "means"])
def test_a_state_with_too_many_names_is_refused(make_bar, key):
    many = dict.fromkeys(map(str, range(500_000)), 1)
    with pytest.raises(ValueError, match=f"{key} must have a length of at most"):
        make_bar().load_state_dict({**VERSION_2, key: many})


def test_a_newer_state_is_refused_by_name(make_bar):
    with pytest.raises(ValueError, match="version 6, from a newer"):
        make_bar().load_state_dict({"version": 6})


EXTREMES = [0, 1e-300, 1e-9, 0.5, 1, 3, 10**18, 10**18 + 1, 1e30, 10**100]


def keep_going(state, clock, **options):
    with ProgressBar(clock=clock, out=io.StringIO(), update_interval=1, **options) as bar:
        bar.load_state_dict(json.loads(json.dumps(state, allow_nan=False)))
        for seconds in (1, 1, 1, 50, 50, 50, 1, 1e30, 1):
            clock.now += seconds
            bar.update()
            assert 0 <= (bar.snapshot().eta or 0) < math.inf
    ProgressBar(mode="off").load_state_dict(bar.state_dict())


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from([None, 10**100, (10**30, "epoch")]),
    st.sampled_from([None, 1e-300, 0.5, 7, 1e30]),
    st.lists(st.tuples(st.sampled_from(EXTREMES), st.sampled_from(EXTREMES)), max_size=12),
)
def test_what_we_save_loads(length, epoch_length, steps):
    clock, options = Clock(), {"total": length, "epoch_length": epoch_length}
    with ProgressBar(clock=clock, mode="off", **options) as bar:
        for n, seconds in steps:
            clock.now += seconds
            bar.update(n)
    keep_going(bar.state_dict(), Clock(), **options)


def numbers_in(state, path=()):
    if isinstance(state, (dict, list)):
        keys = state if isinstance(state, dict) else {0, len(state) - 1} if state else ()
        return [found for key in keys for found in numbers_in(state[key], (*path, key))]
    return [path] if type(state) in (int, float) else []


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.sampled_from(numbers_in(VERSION_2)), st.sampled_from(EXTREMES)), max_size=3
    )
)
@example([(("elapsed",), 10**30)])
def test_what_loads_runs(changes):
    state = copy.deepcopy(VERSION_2)
    for (*path, last), value in changes:
        functools.reduce(operator.getitem, path, state)[last] = value
    try:
        ProgressBar(mode="off").load_state_dict(state)
    except ValueError:
        return
    keep_going(state, Clock(), total=(10**40, "epoch"))


def test_pickles_of_the_first_release():
    trigger, renderer, snapshot, timer = pickle.loads((DATA / "classes_v1.pickle").read_bytes())
    assert trigger.get_training_length() == (3, "epoch") and timer.counts == {"data": 2}
    assert (snapshot.iteration, snapshot.tallies, snapshot.idle) == (4, {}, 0)
    assert renderer.render(snapshot, 80)[0] == "     total [████      ] 40.00%"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_snapshot_of_the_first_release_round_trips(duplicate):
    snapshot = pickle.loads((DATA / "classes_v1.pickle").read_bytes())[2]
    assert duplicate(snapshot) == snapshot and duplicate(snapshot).iteration == 4

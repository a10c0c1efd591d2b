"""Inside `epochs()`, the ETA reaches to the end of the last epoch's body."""

import json

import pytest
from pytest import approx

LOADERS = [range, lambda size: (index for index in range(size))]


def train(bar, clock, loader=range, validates=lambda epoch: True, size=100):
    """Return the ETA and the true time left at each second, and the run's duration."""
    etas, began = [], clock.now

    def work():
        etas.append((bar.snapshot().eta, clock.now))
        clock.now += 1

    with bar:
        for epoch in bar.epochs():
            for _ in bar.track(loader(size)):
                work()
            for _ in range(100 * validates(epoch)):
                work()
    return [(eta, clock.now - then) for eta, then in etas], clock.now - began


def assert_true(etas):
    assert [eta for eta, _ in etas] == approx([left for _, left in etas], abs=1.01)


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("length", [(4, "epoch"), 400, 350, (3.5, "epoch")])
def test_the_eta_is_true_once_a_validation_has_been_seen(make_bar, clock, loader, length):
    etas, _ = train(bar := make_bar(length, mode="off"), clock, loader)
    assert_true(etas[202:])  # Two steps show that the wait was a pause.
    assert bar.snapshot().eta == 0


@pytest.mark.parametrize("epochs", [6, 7])
def test_validation_in_every_second_epoch(make_bar, clock, epochs):
    bar = make_bar((epochs, "epoch"), mode="off")
    assert_true(train(bar, clock, validates=lambda epoch: epoch % 2)[0][302:])


def test_the_last_lines_have_no_time_left(make_bar, clock, out):
    train(make_bar((3, "epoch"), mode="json"), clock)
    last = {line["event"]: line for line in map(json.loads, out.getvalue().splitlines())}
    assert (last["epoch"]["eta"], last["end"]["eta"]) == (0, 0)


@pytest.mark.parametrize(("first", "second"), [(1, 1), (3, 3), (3, 2)])
def test_a_remembered_run_knows_it_from_the_first_step(make_bar, clock, tmp_path, first, second):
    for epochs in (first, second):
        bar = make_bar((epochs, "epoch"), mode="off", remember=tmp_path / "pace.json")
        etas, _ = train(bar, clock)
    assert_true(etas[:100] + etas[-100:])

"""The time inside `bar.paused()` counts for nothing."""

import json

import pytest


def test_every_figure_is_as_if_the_pause_had_not_happened(make_bar, clock, steps):
    def work(pause):
        with make_bar(20) as bar:
            bar.tally(tokens=10)
            steps(bar, 5)
            with bar.stage("wait"):
                clock.now += 1
                with bar.paused(), bar.stage("inside"):
                    clock.now += pause
                clock.now += 1
            steps(bar, 5)
            return bar.snapshot()

    assert work(3600) == work(0)
    assert (work(3600).elapsed, work(3600).stages["wait"]) == (12, 2)


def test_a_pause_is_no_stall_and_spends_no_budget(make_bar, clock, steps):
    steps(bar := make_bar((10, "second")), 4)
    with bar.paused():
        with bar.paused():
            clock.now += 50
        clock.now += 50
        during = bar.snapshot()
    assert (during.paused, during.stall, during.elapsed, during.eta) == (True, None, 4, 6)
    steps(bar, 1)
    assert (bar.snapshot().paused, bar.snapshot().fraction) == (False, 0.5)


def test_a_deadline_still_comes_closer(make_bar, clock, steps):
    steps(bar := make_bar(100, deadline=110), 10)
    assert bar.snapshot().deadline_fraction is None
    with bar.paused():
        clock.now += 55
        assert bar.snapshot().deadline_fraction == pytest.approx(0.55)
    assert bar.snapshot().deadline_fraction == pytest.approx(0.55)


@pytest.mark.parametrize("interval", [None, 1, (1, "second")])
def test_a_log_and_a_record_get_their_lines(make_bar, tick, out, tmp_path, interval):
    bar = make_bar(10, record=tmp_path / "job.jsonl", update_interval=interval)
    with bar.paused():
        for _ in range(360):
            tick(10)
    lines = out.getvalue().splitlines()
    assert len(lines) >= 12 and all(line.endswith("| paused") for line in lines)
    recorded = [json.loads(line) for line in (tmp_path / "job.jsonl").read_text().splitlines()]
    assert len(recorded) >= 180 and {line["elapsed"] for line in recorded} == {0}


@pytest.mark.parametrize("interval", [None, 5])
def test_the_block_says_paused_until_the_pause_ends(make_bar, terminal, tick, interval):
    screen = terminal()
    bar = make_bar(10, out=screen.out, update_interval=interval)
    with bar.paused():
        tick(1)
        assert "paused" in screen.text
    tick(1)
    assert "0/10" in screen.text and "paused" not in screen.text


def test_workers_still_count_and_report(make_bar):
    bar = make_bar(10)
    remote = bar.remote()
    with bar.paused():
        remote.update(2)
    remote.report(loss=0.5)
    assert (bar.snapshot().iteration, bar.snapshot().metrics) == (2, {"loss": 0.5})


def test_an_exception_ends_the_pause(make_bar, clock, out):
    with pytest.raises(KeyError), make_bar(10) as bar, bar.paused():
        clock.now += 100
        raise KeyError
    assert not bar.snapshot().paused
    assert out.getvalue().startswith("Failed (KeyError) at 0 iter in 0:00:00")


def test_a_log_keeps_its_pace_after_a_pause(make_bar, tick, out):
    bar = make_bar(10)
    with bar.paused():
        tick(3600)
    tick(300)
    assert [line.endswith("| paused") for line in out.getvalue().splitlines()] == [True, False]

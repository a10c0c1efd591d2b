"""`sync_ranks` gives two real gloo processes one answer to save or stop by."""

import pytest
from harness import needs_posix

pytest.importorskip("torch")

from test_combined_ranks import launch, of_kind

from progressbar_kit.integrations.torch import sync_ranks

# Over both ranks the losses are 3, 2, 2.5 and 1. By rank 0's own, the first would be the best.
JOB = """
    import json
    from progressbar_kit._processes import rank_figures
    from progressbar_kit.integrations.torch import sync_ranks
    LOSSES = [(0.0, 6.0), (1.0, 3.0), (0.5, 4.5), (1.0, 1.0)]

    def agree(name, bar):
        now, everyones = sync_ranks(bar), [None] * world
        answer = [now.means, now.tallies, list(now.best)]
        torch.distributed.all_gather_object(everyones, answer)
        assert everyones == [answer] * world
        rank or print(json.dumps({"event": name, "answer": answer}))

    def train(name, state=None):
        states = []
        with ProgressBar((4, "epoch"), minimize="val", label=name) as bar:
            state and bar.load_state_dict(state)
            watch_ranks(bar, combine=True)
            for epoch in bar.epochs():
                for _ in bar.track(range(2), skip_done=True):
                    bar.tally(samples=1)
                bar.average(val=torch.tensor(LOSSES[epoch][rank]))
                agree(name, bar)
                states.append(bar.state_dict())
        torch.distributed.broadcast_object_list(states)
        return states

    train("resumed", train("whole")[1])

    rank_figures.LINE_TIMEOUT = 0  # Rank 0 gives up on the other's part of each line at once.
    with ProgressBar(4, minimize="val", leave=False) as bar:
        watch_ranks(bar, combine=True)
        for step in bar.track(range(3)):
            rank and barrier()
            bar.average(val=LOSSES[step][rank])
            bar.log()
            while rank == 0 and bar.snapshot().best is None:
                time.sleep(0.01)
            rank or barrier()
    agree("late", bar)

    try:
        sync_ranks(ProgressBar())
    except ValueError as error:
        rank or print(json.dumps({"event": "refused", "answer": str(error)}))
"""


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("ranks"), JOB)


def answers(events, name):
    return [event["answer"] for event in of_kind(events, name)]


@needs_posix
def test_every_rank_gets_the_figures_of_all_with_the_epoch_at_hand(events):
    assert answers(events, "whole") == [
        [{"val": 3}, {"samples": 4}, ["val", 3, 1, 2]],
        [{"val": 2}, {"samples": 8}, ["val", 2, 2, 4]],
        [{"val": 2.5}, {"samples": 12}, ["val", 2, 2, 4]],
        [{"val": 1}, {"samples": 16}, ["val", 1, 4, 8]],
    ]
    lines = [event for event in of_kind(events, "epoch") if event["label"] == "whole"]
    assert [line["best"]["epoch"] for line in lines] == [1, 2, 2, 4]


@needs_posix
def test_a_resume_from_the_state_of_rank_0_keeps_the_best_of_all(events):
    assert answers(events, "resumed") == answers(events, "whole")[2:]


@needs_posix
def test_a_line_that_missed_a_rank_does_not_decide(events):
    assert answers(events, "late") == [[{"val": 2.5}, {}, ["val", 2, None, 2]]]


@needs_posix
def test_it_needs_combine(events):
    assert "watch_ranks(bar, combine=True)" in answers(events, "refused")[0]


def test_outside_a_distributed_job_it_is_a_snapshot(make_bar):
    (bar := make_bar(3)).average(loss=1)
    assert sync_ranks(bar) == bar.snapshot()
    with pytest.raises(TypeError, match="bar must be"):
        sync_ranks(None)


# The ranks count in step, as under DDP. Only rank 0 saves, while the other goes on or waits.
NATURAL = """
    import json
    LOSSES = [(0.0, 6.0), (1.0, 3.0), (0.5, 4.5), (1.0, 1.0)]

    def tell(name, answer):
        rank or print(json.dumps({"event": name, "answer": answer}))

    def train(name, give, state=None, waits=False):
        states, answers = [None], []
        with ProgressBar((4, "epoch"), minimize="val", label=name) as bar:
            state and bar.load_state_dict(state)
            watch_ranks(bar)
            for epoch in bar.epochs():
                for index in bar.track(range(5), skip_done=True):
                    barrier()
                    bar.average(loss=10.0 * rank + index, weight=1 + rank)
                    bar.tally(samples=1 + 9 * rank)
                    if (rank, epoch, index) == (0, 1, 2):
                        states[0] = json.loads(json.dumps(bar.state_dict()))
                    waits and barrier()
                bar.report(lr=0.1)
                give(bar, val=LOSSES[epoch][rank])
                before = bar.snapshot().best.epoch
                answers.append([before, bar.is_best(), bar.snapshot().best.epoch])
        everyones = [None] * world
        torch.distributed.all_gather_object(everyones, [answer[1] for answer in answers])
        assert everyones == everyones[:1] * world
        tell(name, answers)
        tell(f"own of {name}", bar.snapshot().own_metrics)
        torch.distributed.broadcast_object_list(states)
        return states[0]

    train("reported", ProgressBar.report)
    train("resumed", ProgressBar.average, train("averaged", ProgressBar.average))
    train("resumed after a wait", ProgressBar.average, train("", ProgressBar.average, waits=True))

    with ProgressBar(4, minimize="val", leave=False) as bar:
        watch_ranks(bar)
        for step in bar.track(range(4)):
            bar.average(val=LOSSES[step][rank])
            bar.log()
            tell("logged", bar.is_best())
"""


@pytest.fixture(scope="module")
def natural(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("ranks"), NATURAL)


@needs_posix
def test_a_reported_value_is_rank_0s_and_is_judged_at_once(natural):
    assert answers(natural, "reported") == [[[1, True, 1], *[[1, False, 1]] * 3]]
    assert answers(natural, "own of reported") == [["val"]]


@needs_posix
def test_is_best_is_by_the_mean_of_all_ranks(natural):
    (averaged,) = answers(natural, "averaged")
    assert [answer[1:] for answer in averaged] == [[True, 1], [True, 2], [False, 2], [True, 4]]
    assert averaged[0][0] == 1 and averaged[3][0] == 4  # A snapshot is never an epoch late.
    assert answers(natural, "logged") == [True, True, False, True]
    assert answers(natural, "own of averaged") == [[]]


@needs_posix
@pytest.mark.parametrize("name", ["resumed", "resumed after a wait"])
def test_a_resume_from_rank_0s_state_has_every_ranks_means_and_totals(natural, name):
    def lines(label):
        events = [event for event in of_kind(natural, "epoch", "end") if event["label"] == label]
        return [[event[key] for key in ("metrics", "tallies", "best")] for event in events]

    assert lines(name) == lines("averaged")[1:] and lines(name)[-1][1] == {"samples": 220}

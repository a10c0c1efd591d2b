import pytest

from progressbar_kit._processes.rank_blame import Report, hung_rank, slow_rank


def ranks(*busy):
    return {rank: Report(1, 5, "other", 0, 200, shares) for rank, shares in enumerate(busy)}


@pytest.mark.parametrize(
    ("reports", "verdict"),
    [
        (ranks({"forward": 0.3}, {"forward": 0.4}), None),
        (ranks({"data": 0.9}, {"data": 0.9}), None),
        (ranks({"data": 0.04}, {"data": 0.93}), "rank 1 is slow: data 93%"),
        (ranks({"optimizer": 0.8}, {"optimizer": 0.1}), "rank 0 is slow: optimizer 80%"),
        # As on a GPU, where the wait lands in a call of the user's.
        (ranks({"other": 0.95}, {"data": 0.9, "other": 0.05}), "rank 1 is slow: data 90%"),
        (ranks({"other": 0.9}, {"forward": 0.9}), None),
        (ranks({"other": 0.9}, {"other": 0.9}, {"forward": 0.9}), "rank 2 is slow: forward 90%"),
    ],
)
def test_who_is_slow(reports, verdict):
    assert (slow_rank(reports) or [0, None])[1] == verdict


@pytest.mark.parametrize(
    ("places", "silent", "verdict"),
    [
        ([(5, "backward", 1), (5, "data", 0)], [], "rank 1 in data"),
        ([(5, "backward", 1), (4, "backward", 1)], [], "rank 1 in backward"),
        ([(5, "other", 0), (5, "data", 0)], [], "rank 1 in data"),
        ([(5, "data", 0), (5, "data", 0)], [], None),
        ([(5, "backward", 1)], [1, 2], "rank 1 does not answer, and 1 more"),
    ],
)
def test_who_hangs(places, silent, verdict):
    reports = {rank: Report(1, *place, 200, {}) for rank, place in enumerate(places)}
    assert hung_rank(reports, silent) == verdict

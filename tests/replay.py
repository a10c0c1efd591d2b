"""Replaying recorded runs on an injected clock, and scoring an ETA on them.

The score of a run is |ETA - time left| / the run's duration, capped at 1 with unknown as 1,
averaged over snapshots taken every 0.1 s from a fifth of the iterations in.
"""

import json
from pathlib import Path
from statistics import fmean

from progressbar_kit import ProgressBar

DATA = Path(__file__).parent / "data"


class Clock:
    def __init__(self, now=0.0):
        self.now = now

    def __call__(self):
        return self.now


def recordings(folder):
    return {p.stem: json.loads(p.read_text()) for p in sorted((DATA / folder).glob("*.json"))}


def ours(run, clock):
    """Like each rival in the benchmark, returns a function to count and one to read the ETA."""
    length = (run["epochs"], "epoch") if run["epochs"] else len(run["iteration_ends"])
    bar = ProgressBar(length, epoch_length=run["epoch_length"], mode="off", clock=clock)
    return bar.__enter__().update, lambda: bar.snapshot().eta


def whole_run_mean(run, clock):
    ends = []
    total = len(run["iteration_ends"])
    return lambda: ends.append(clock()), lambda: clock() / len(ends) * (total - len(ends))


def replay(estimator, run, slowdown=1, every=0.1):
    """Yield (ETA, true time left, duration) at each scored snapshot."""
    ends = [end * slowdown for end in run["iteration_ends"]]
    clock = Clock()
    update, eta = estimator(run, clock)
    scored_from, looks = ends[len(ends) // 5 - 1], 1
    for done, end in enumerate(ends):
        while looks * every < end:
            clock.now = looks * every
            looks += 1
            estimate = eta() if done else None
            if clock.now >= scored_from:
                yield estimate, ends[-1] - clock.now, ends[-1]
        clock.now = end
        update()


def score(estimator, run, slowdown=1, every=0.1):
    return fmean(
        1 if eta is None else min(1, abs(eta - left) / duration)
        for eta, left, duration in replay(estimator, run, slowdown, every)
    )

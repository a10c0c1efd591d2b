"""Print the ETA's error on a folder of long runs, one JSON file each.

A run has `points` (pairs of iteration and second, one for each line of its log), `iterations`,
and, or else null: `epochs`, `epoch_length`, `logged_eta` (the framework's own, for each point)
and `same_job_as` (the name of another run).
"""

import io
import json
import tempfile
from bisect import bisect_right
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import tqdm
from replay import Clock

from progressbar_kit import ProgressBar

LOOKS = 1000
SCORED_FROM = 0.05
MOST_EVEN_STEPS = 120_000
SPIKE = 0.1


@contextmanager
def ours(run, clock, **options):
    length = (run["epochs"], "epoch") if run["epochs"] else run["iterations"]
    options.update(epoch_length=run["epoch_length"], mode="off", clock=clock)
    with ProgressBar(length, **options) as bar:
        yield bar.update, lambda done: bar.snapshot().eta


@contextmanager
def mean(run, clock):
    yield int, lambda done: clock() / done * (run["iterations"] - done)


@contextmanager
def real_tqdm(run, clock):
    with mock.patch("tqdm.std.time", clock):
        bar = tqdm.tqdm(total=run["iterations"], file=io.StringIO())
    with bar:
        yield (
            bar.update,
            lambda done: (bar.total - done) / (bar.format_dict["rate"] or done / clock()),
        )


@contextmanager
def logged(run, clock):
    counts = [count for count, _ in run["points"]]
    yield int, lambda done: run["logged_eta"][bisect_right(counts, done) - 1]


def evenly(points):
    last, then = 0, 0.0
    for count, now in points:
        for step in range(last + 1, count + 1):
            yield step, then + (now - then) * (step - last) / (count - last)
        last, then = count, now


def errors(estimator, run, points):
    """Return the share done and the error, as a share of the duration, at even times."""
    clock, duration, points = Clock(), run["points"][-1][1], iter(points)
    done, upcoming, found = 0, next(points), []
    with estimator(run, clock) as (update, eta):
        for look in range(LOOKS + 1):
            now = (look + 0.5) * duration / LOOKS
            while upcoming and upcoming[1] <= now:
                clock.now = upcoming[1]
                update(upcoming[0] - done)
                done, upcoming = upcoming[0], next(points, None)
            if look < LOOKS:
                clock.now = now
                guess = eta(done) if done or estimator not in (mean, real_tqdm, logged) else None
                error = 1 if guess is None else min(1, abs(guess + now - duration) / duration)
                found.append((done / run["iterations"], error))
    return found


def print_replay(title, runs, spread, estimators):
    print(f"\n{title:28}" + "".join(f"{estimator.__name__:>12}" for estimator in estimators))
    rows, spikes = [], []
    for name, run in runs.items():
        scored = [
            [error for done, error in errors(e, run, spread(run["points"])) if done >= SCORED_FROM]
            for e in estimators
        ]
        rows.append(list(map(fmean, scored)))
        spikes += [name] * (max(scored[0]) > max(scored[1]) + SPIKE)
        print(f"{name:28}" + "".join(f"{error:12.2%}" for error in rows[-1]))
    means = list(map(fmean, zip(*rows, strict=True)))
    print(f"{f'average of {len(rows)}':28}" + "".join(f"{error:12.2%}" for error in means))
    for column, rival in enumerate(estimators[1:], 1):
        wins = sum(row[0] < row[column] for row in rows)
        print(f"ours / {rival.__name__}: {means[0] / means[column]:.2f}, and better on {wins}")
    print(f"spikes: {', '.join(spikes) or 'none'}")


def print_remembered(runs):
    rows = []
    for run in runs.values():
        if earlier := runs.get(run["same_job_as"]):
            with tempfile.TemporaryDirectory() as folder:
                remembering = partial(ours, remember=Path(folder, "pace.json"))
                errors(remembering, earlier, earlier["points"])
                both = [errors(estimator, run, run["points"]) for estimator in (remembering, ours)]
            early = [fmean(error for done, error in one if done < SCORED_FROM) for one in both]
            rows.append([*early, *(fmean(error for _, error in one) for one in both)])
    if rows:
        means = [f"{fmean(column):.2%}" for column in zip(*rows, strict=True)]
        print(f"\n{len(rows)} runs after another of their job, with and without `remember`")
        print("first 5%: {} and {}; whole run: {} and {}".format(*means))


def print_table(folder):
    runs = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    rivals = ours, mean, real_tqdm
    short = {name: run for name, run in runs.items() if run["iterations"] <= MOST_EVEN_STEPS}
    with_eta = {name: run for name, run in runs.items() if run.get("logged_eta")}
    for title, chosen, spread, estimators in (
        ("As logged", runs, iter, rivals),
        ("Steps spread evenly", short, evenly, rivals),
        ("With an ETA in their log", with_eta, iter, (*rivals, logged)),
    ):
        if chosen:
            print_replay(title, chosen, spread, estimators)
    print_remembered(runs)

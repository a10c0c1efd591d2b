"""Print the ETA's error on recorded runs, beside the real tqdm and rich."""

import io
from collections import deque
from functools import partial
from statistics import fmean
from unittest import mock

import rich.progress
import tqdm
from replay import ours, recordings, score, whole_run_mean


def real_tqdm(run, clock):
    with mock.patch("tqdm.std.time", clock):
        bar = tqdm.tqdm(total=len(run["iteration_ends"]), file=io.StringIO())

    def eta():
        shown = bar.format_dict
        rate = shown["rate"] or shown["n"] / shown["elapsed"]  # as its format_meter does
        return (shown["total"] - shown["n"]) / rate

    return bar.update, eta


def real_rich(run, clock):
    progress = rich.progress.Progress(get_time=clock, disable=True)
    task = progress.add_task("", total=len(run["iteration_ends"]))
    return partial(progress.advance, task), lambda: progress.tasks[0].time_remaining


def chainer_window(run, clock, interval):
    """Chainer's rule: the speed over its last 100 frames, one every `interval` iterations."""
    frames, done = deque(maxlen=100), 0

    def update():
        nonlocal done
        done += 1
        if done % interval == 0:
            frames.append((done, clock()))

    def eta():
        if len(frames) < 2:
            return None
        (first, start), (last, end) = frames[0], frames[-1]
        return (len(run["iteration_ends"]) - last) * (end - start) / (last - first)

    return update, eta


ESTIMATORS = {
    "ours": ours,
    "tqdm": real_tqdm,
    "rich": real_rich,
    "mean": whole_run_mean,
    "Chainer/1": partial(chainer_window, interval=1),
    "Chainer/100": partial(chainer_window, interval=100),
}


def print_table():
    for folder in ("eta", "eta_more"):
        print(f"\nETA error, {folder:<17}" + "".join(f"{name:>12}" for name in ESTIMATORS))
        rows = []
        for name, run in recordings(folder).items():
            rows.append(
                [fmean(score(e, run, slow) for slow in (1, 60)) for e in ESTIMATORS.values()]
            )
            print(f"{name:28}" + "".join(f"{error:12.1%}" for error in rows[-1]))
        means = [fmean(column) for column in zip(*rows, strict=True)]
        print(f"{'mean':28}" + "".join(f"{error:12.2%}" for error in means))
        print(f"ours / best of tqdm and rich: {means[0] / min(means[1:3]):.2f}")
        print(f"ours / best of all others:    {means[0] / min(means[1:]):.2f}")

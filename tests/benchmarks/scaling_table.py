"""Memory and the cost of a snapshot, as a run gets longer in each way."""

import gc
import random
import sys
import timeit

from replay import Clock

from progressbar_kit import ProgressBar


def size(root):
    """The bytes of all the data that `root` holds."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not callable(item):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += gc.get_referents(item)
    return total


def after_updates(updates):
    bar = ProgressBar(2 * updates, mode="off")
    for _ in range(updates):
        bar.update()
    return bar


def after_epochs(epochs, epoch_length, seconds):
    clock, rng = Clock(), random.Random(0)
    bar = ProgressBar((2 * epochs, "epoch"), mode="off", clock=clock)
    for epoch in bar.epochs():
        if epoch == epochs:
            return bar
        for _ in bar.track(range(epoch_length)):
            clock.now += seconds * rng.uniform(0.9, 1.1)
        clock.now += seconds * 20


RUNS = {
    "10^6 updates": lambda: after_updates(10**6),
    "10^8 updates": lambda: after_updates(10**8),
    "an hour": lambda: after_epochs(10, 100, 3),
    "a month": lambda: after_epochs(10, 86_400, 3),
    "10 epochs": lambda: after_epochs(10, 10, 1),
    "1,000 epochs": lambda: after_epochs(1000, 10, 1),
    "100,000 epochs": lambda: after_epochs(100_000, 10, 1),
}


def print_table():
    print(f"\n{'After':16}{'memory, KB':>12}{'snapshot, us':>14}")
    for name, run in RUNS.items():
        bar = run()
        seconds = min(timeit.repeat(bar.snapshot, number=100, repeat=20)) / 100
        print(f"{name:16}{size(bar) / 1000:12.0f}{seconds * 1e6:14.0f}")

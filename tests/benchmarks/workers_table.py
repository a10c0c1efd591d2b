"""What bars cost a worker process, and what 64 busy workers cost their parent, on a real pty.

Run as a script, this file is the parent on the pty.
"""

import json
import multiprocessing
import sys
import time

from overhead_table import ROUNDS, cpu_seconds, on_a_pty

from progressbar_kit import ProgressBar, track

WORKERS, SECONDS = 64, 10


def items(n):
    for _ in track(item for item in range(n)):
        pass


def short_bars(n):
    for _ in range(n):
        for _ in track(range(3)):
            pass


def open_bars_for_ever(pause):
    while True:
        with ProgressBar(5, label="shard") as bar:
            for step in range(5):
                time.sleep(pause)
                bar.report(loss=1 / (step + 1))
                bar.update()


def resident_kilobytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmRSS"))


def measure_costs():
    """Return the least seconds for each of `n`, in the main process and in a worker."""
    costs = []
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for loop, n in ((items, 2_000_000), (short_bars, 300)):
            rounds = []
            for _ in range(ROUNDS):
                alone = cpu_seconds(loop, n)
                with ProgressBar():
                    rounds.append((alone, pool.apply(cpu_seconds, (loop, n))))
            costs.append([min(times) / n for times in zip(*rounds, strict=True)])
    return costs


def measure_parent(pause):
    """Return the parent's share of a core, and the growth of its memory after a warm-up."""
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool, ProgressBar(WORKERS):
        pool.map_async(open_bars_for_ever, [pause] * WORKERS, 1)
        time.sleep(SECONDS / 2)
        memory, seconds = resident_kilobytes(), cpu_seconds(time.sleep, SECONDS)
        return seconds / SECONDS, resident_kilobytes() - memory


def print_table():
    (item, bar), parents = on_a_pty(__file__)
    print(f"\n{'Workers':26}{'main process':>15}{'worker':>15}")
    print(f"{'track(generator), ns':26}{item[0] * 1e9:15.0f}{item[1] * 1e9:15.0f}")
    print(f"{'a bar of 3 items, ms':26}{bar[0] * 1e3:15.2f}{bar[1] * 1e3:15.2f}")
    for lasts, (share, growth) in zip(("0.05", "1"), parents, strict=True):
        print(f"{WORKERS} workers, bars of {lasts} s: {share:.1%} of a core, {growth:+} KB")


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump([measure_costs(), [measure_parent(0.01), measure_parent(0.2)]], file)

"""The time and the memory that `watch`, `status` and `run` take."""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from progressbar_kit import ProgressBar

MEGABYTES = 1, 100
RECORDS, MEGABYTES_EACH = 200, 10
# The child reports its own peak, since the one from wait4 may be that of its parent at the fork.
COMMAND = """
import sys, time
from progressbar_kit.__main__ import main
main()
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), int(peak) / 1000, file=sys.stderr)
"""
# This runs under `run`, so it can start Pythons with the startup folder and without it.
STARTS = """
import os, statistics, subprocess, sys, time
without = {**os.environ, "PYTHONPATH": os.environ["PYTHONPATH"].partition(os.pathsep)[2]}
del without["_PROGRESSBAR_KIT_STARTUP"]
def start(environment):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", ""], env=environment)
    return time.perf_counter() - began
print(1000 * statistics.median(start(os.environ) - start(without) for _ in range(200)))
"""
SHORT_BARS = {"all alike": "trange(3)", "of many lengths": "trange(3 + i % 50, desc=f'file {i}')"}


def cpu_seconds(command):
    before = os.times()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return sum(os.times()[2:4]) - sum(before[2:4])


def samples(folder):
    """Return, for each kind of file, its first line and the line that it repeats."""
    now, log, record = [0], io.StringIO(), folder / "sample.jsonl"
    with ProgressBar(10**6, out=log, mode="json", record=record, clock=lambda: now[0]) as bar:
        bar.report(loss=0.4312345, accuracy=0.912345, lr=3e-4)
        now[0] += 3
        bar.update()
        bar.log(loss=0.4212345)
    start, progress, logged, _ = record.read_text().splitlines(keepends=True)
    return {
        "a record of progress lines": (start, progress),
        "a record of log lines": (start, logged),
        'a mode="json" log': ("", log.getvalue().splitlines(keepends=True)[0]),
    }


def write(path, first, line, megabytes):
    with open(path, "w") as file:
        file.write(first)
        file.writelines(line for _ in range(megabytes * 10**6 // len(line)))


def print_row(title, *arguments):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], check=True, **streams)
    took, (cpu, memory) = time.perf_counter() - began, map(float, done.stderr.split())
    print(f"{title:56}{took:10.2f}{cpu:10.2f}{memory:12.0f}")


def print_table():
    if not os.path.exists("/proc/self/status"):
        return print("\nThe table for the commands needs Linux.")
    print(f"\n{'command':56}{'time, s':>10}{'CPU, s':>10}{'memory, MB':>12}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, sweep, kinds = folder / "large.jsonl", folder / "sweep", samples(folder)
        for title, lines in kinds.items():
            for megabytes in MEGABYTES:
                write(large, *lines, megabytes)
                print_row(f"watch --once, {megabytes} MB of {title}", "watch", large, "--once")
        sweep.mkdir()
        write(large, *kinds["a record of log lines"], MEGABYTES_EACH)
        for number in range(RECORDS):  # Links spare the disk 2 GB. Each is read as its own file.
            os.link(large, sweep / f"{number}.jsonl")
        print_row(f"status, {RECORDS} records of {MEGABYTES_EACH} MB", "status", sweep)
        run = ["run", "--record", folder / "job.jsonl"]
        print_row("run, a job that ends at once", *run, "true")
        print_row("run, a job of 20 seconds", *run, "sleep", "20")
        starts = [sys.executable, "-m", "progressbar_kit", *run, sys.executable, "-c", STARTS]
        print(f"A Python under run starts {float(subprocess.check_output(starts)):.1f} ms later.")
        for title, bar in SHORT_BARS.items():
            job = [sys.executable, "-c", f"from tqdm import *\nfor i in range(10_000): [*{bar}]"]
            record = folder / f"{title}.jsonl"
            plain = cpu_seconds(job)
            ours = cpu_seconds([sys.executable, "-m", "progressbar_kit", *run[:2], record, *job])
            size = record.stat().st_size / 1e6
            print(f"10,000 short tqdms, {title}: {ours / plain:.1f} times the CPU, {size:.2f} MB")

"""The CPU time and the memory that `watch --once` takes to open a large file."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from progressbar_kit import ProgressBar

MEGABYTES = 1, 100
# The child reports its own peak, since the one from wait4 may be that of its parent at the fork.
WATCH = """
import sys, time
from progressbar_kit._watch.command import main
main([sys.argv[1], "--once"], "watch")
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), int(peak) / 1000, file=sys.stderr)
"""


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


def measure(path, first, line, megabytes):
    with open(path, "w") as file:
        file.write(first)
        file.writelines(line for _ in range(megabytes * 10**6 // len(line)))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run([sys.executable, "-c", WATCH, path], check=True, **streams)
    return map(float, done.stderr.split())


def print_table():
    if not os.path.exists("/proc/self/status"):
        return print("\nThe table for watch needs Linux.")
    print(f"\n{'watch --once':32}{'file, MB':>10}{'CPU, s':>10}{'memory, MB':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for title, lines in samples(Path(folder)).items():
            for megabytes in MEGABYTES:
                seconds, memory = measure(Path(folder) / "large.jsonl", *lines, megabytes)
                print(f"{title:32}{megabytes:10}{seconds:10.2f}{memory:12.0f}")

"""CPU time that each bar adds to a loop while it draws on a real pty.

Run as a script, this file is the process on the pty.
"""

import fcntl
import json
import os
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from functools import partial
from statistics import median

ROUNDS = 15
WRAPPERS = {  # the import, and the wrapped `items`
    "ours": ("import progressbar_kit", "progressbar_kit.track(items)"),
    "progressbar2": ("import progressbar", "progressbar.progressbar(items)"),
    "tqdm": ("import tqdm", "tqdm.tqdm(items)"),
    "rich": ("import rich.progress", "rich.progress.track(items)"),
    "alive-progress": ("import alive_progress", "alive_progress.alive_it(items)"),
    "enlighten": ("import enlighten", "enlighten.Counter()(items)"),
}
OURS = "with progressbar_kit.ProgressBar(n) as bar:\n for i in range(n): "
TQDM = "with tqdm.tqdm(total=n) as bar:\n for i in range(n): "
UPDATERS = {
    "ours": OURS + "bar.update()",
    "progressbar2": "with progressbar.ProgressBar(max_value=n) as bar:\n"
    " for i in range(n): bar.increment()",
    "tqdm": TQDM + "bar.update()",
    "rich": "with rich.progress.Progress() as bar:\n task = bar.add_task('', total=n)\n"
    " for i in range(n): bar.advance(task)",
    "alive-progress": "with alive_progress.alive_bar(n) as bar:\n for i in range(n): bar()",
    "enlighten": "with enlighten.Counter(total=n) as bar:\n for i in range(n): bar.update()",
}
BARE = "for i in range(n): "


def wrapping(items):
    loops = {name: f"for i in {wrapped}: pass" for name, (_, wrapped) in WRAPPERS.items()}
    loops["bare"] = "for i in items: pass"
    return {name: f"items = {items}\n{loop}" for name, loop in loops.items()}


CASES = {
    "track(range)": wrapping("range(n)"),
    "track(list)": wrapping("[0] * n"),
    "track(generator)": wrapping("(i for i in range(n))"),
    "track(enumerate)": wrapping("enumerate(range(n))"),
    "update()": {"bare": BARE + "pass", **UPDATERS},
    "update(32)": {
        "bare": BARE + "pass",
        "ours": OURS.replace("(n) as", "(32 * n) as") + "bar.update(32)",
        "tqdm": TQDM.replace("=n", "=32 * n") + "bar.update(32)",
    },
    "update(0.001)": {
        "bare": BARE + "pass",
        "ours": OURS + "bar.update(0.001)",
        "tqdm": TQDM + "bar.update(0.001)",
    },
    "update_to(n)": {
        "bare": BARE + "pass",
        "ours": OURS + "bar.update_to(i)",
        "tqdm": TQDM + "bar.update()",
    },
    "report + update": {
        "bare": BARE + "x = i * 0.5",
        "ours": OURS + "x = i * 0.5; bar.report(loss=x); bar.update()",
        "tqdm": TQDM + "x = i * 0.5; bar.set_postfix(loss=x, refresh=False); bar.update()",
    },
    "average + update": {
        "bare": BARE + "x = i * 0.5",
        "ours": OURS + "x = i * 0.5; bar.average(loss=x); bar.update()",
        "tqdm": TQDM + "x = i * 0.5; bar.set_postfix(loss=x, refresh=False); bar.update()",
    },
    "a worker's update()": {
        "bare": BARE + "pass",
        "ours": OURS.replace(" for", " remote = bar.remote()\n for") + "remote.update()",
    },
    "bar.track (timed)": {
        "bare": BARE + "pass",
        "ours": OURS.replace("range(n)", "bar.track(range(n))") + "pass",
        "tqdm": "for i in tqdm.tqdm(range(n)): pass",
    },
    "a bar of 3 items": {
        name: f"items = range(3)\nfor _ in range(n):\n for i in {wrapped}: pass"
        for name, (_, wrapped) in {**WRAPPERS, "bare": ("", "items")}.items()
    },
}


def cpu_seconds(loop, n):
    began = time.process_time()  # of all threads, so drawing is included
    loop(n)
    return time.process_time() - began


def measure_loops():
    """Nanoseconds an item: the best of several rounds, in which the bars take turns."""
    results, modules = {}, {}
    exec("\n".join(statement for statement, _ in WRAPPERS.values()), modules)
    for case, sources in CASES.items():
        loops = {}
        for name, source in sources.items():
            exec("def loop(n):\n " + source.replace("\n", "\n "), modules)
            loop, n = modules["loop"], 4
            while cpu_seconds(loop, n) < 0.02 or cpu_seconds(loop, n) < 0.12:  # past a frame
                n *= 2
            loops[name] = partial(cpu_seconds, loop, n), n, []
        for _ in range(ROUNDS):
            for run, n, times in loops.values():
                times.append(run() / n * 1e9)
        bare = min(loops.pop("bare")[2])
        results[case] = {name: min(times) - bare for name, (_, _, times) in loops.items()}
    return results


def measure_slow_loop():
    """The share of a core that a bar takes in a loop of 10 ms steps, drawing included."""
    shares, modules = {}, {"time": time}
    exec("\n".join(statement for statement, _ in WRAPPERS.values()), modules)
    for name, source in {"bare": BARE + "pass", **UPDATERS}.items():
        exec("def loop(n):\n " + source.replace("\n", "\n ") + "; time.sleep(0.01)", modules)
        modules["loop"](20)
        began = time.perf_counter()
        shares[name] = cpu_seconds(modules["loop"], 500) / (time.perf_counter() - began) * 100
    bare = shares.pop("bare")
    return {name: share - bare for name, share in shares.items()}


def on_a_pty(*arguments):
    """Run Python with a last argument that names a file, and return the JSON it leaves there."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    unwanted = ("CI", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if name not in unwanted}
    with tempfile.NamedTemporaryFile("r") as result:
        process = subprocess.Popen(
            [sys.executable, *arguments, result.name],
            stdin=subprocess.DEVNULL,
            stdout=slave,
            stderr=slave,
            env={**env, "TERM": "xterm-256color"},
        )
        os.close(slave)
        last = b""
        with suppress(OSError):
            while data := os.read(master, 65536):
                last = (last + data)[-2000:]
        os.close(master)
        if process.wait():
            raise RuntimeError(last.decode(errors="replace"))
        return json.load(result)


def measure_start():
    times = {name: [] for name in WRAPPERS}
    for _ in range(ROUNDS):
        for name, (statement, wrapped) in WRAPPERS.items():
            source = (
                f"import sys, time; items = range(9); now = time.perf_counter; began = now()\n"
                f"{statement}; imported = now()\n"
                f"for i in {wrapped}:\n if i == 0: first = now()\n"
                f"open(sys.argv[1], 'w').write(str([imported - began, first - began]))"
            )
            times[name].append(on_a_pty("-c", source))
    return [{name: median(t[i] for t in times[name]) * 1e3 for name in times} for i in (0, 1)]


def print_table():
    import speedups.progressbar  # noqa: F401  (else progressbar2 would run without its C part)

    loops, slow = on_a_pty(__file__)
    imported, first = measure_start()
    short = {name: ns / 1e6 for name, ns in loops.pop("a bar of 3 items").items()}
    rows = {f"{case}, ns": row for case, row in loops.items()}
    rows["10 ms steps, % of a core"] = slow
    rows |= {"import, ms": imported, "import to first item, ms": first}
    rows["a bar of 3 items, ms"] = short
    print(f"\n{'Overhead':26}" + "".join(f"{name:>15}" for name in WRAPPERS) + "   ours / tqdm")
    for title, row in rows.items():
        cells = [
            f"{row[name]:.{2 if row[name] < 10 else 0}f}" if name in row else ""
            for name in WRAPPERS
        ]
        ratio = f"{row['ours'] / row['tqdm']:14.2f}" if "tqdm" in row else ""
        print(f"{title:26}" + "".join(f"{cell:>15}" for cell in cells) + ratio)


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump([measure_loops(), measure_slow_loop()], file)

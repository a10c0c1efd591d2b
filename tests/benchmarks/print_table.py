"""CPU time of the job's own print() while a bar is open, against the same with no bar.

Run as a script, this file is the process on the pty.
"""

import json
import sys
import tempfile
import time

from overhead_table import on_a_pty

ROUNDS, PRINTS = 7, 10_000
TEXTS = {
    "four words": ("step", 1200, "loss", 0.4312),
    "one string": ("step 1200 loss 0.4312",),
    "four CJK words": ("学習中", "損失", "検証の精度", "保存しました"),
    "colour": ("\x1b[32mstep\x1b[m", 1200, "loss", 0.4312),
}


def nanoseconds(words, file):
    began = time.process_time()  # This counts all threads, so drawing is included.
    for _ in range(PRINTS):
        print(*words, file=file)
    return (time.process_time() - began) / PRINTS * 1e9


def measure(words, file):
    """The best times without a bar and with one, from rounds in which they take turns."""
    from progressbar_kit import ProgressBar

    bare, with_bar = [], []
    for _ in range(ROUNDS):
        bare.append(nanoseconds(words, file))
        with ProgressBar(10, out=file):
            time.sleep(0.15)  # The first frame is drawn meanwhile.
            with_bar.append(nanoseconds(words, file))
    return min(bare), min(with_bar)


def print_table():
    print(f"\n{'One print, ns':32}{'no bar':>10}{'with a bar':>12}{'ratio':>8}")
    for title, (bare, with_bar) in on_a_pty(__file__).items():
        print(f"{title:32}{bare:10.0f}{with_bar:12.0f}{with_bar / bare:8.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryFile("w", encoding="utf-8") as log, open(sys.argv[1], "w") as result:
        places = {"on a terminal": sys.stdout, "to a file": log}
        times = {
            f"{name} {place}": measure(words, file)
            for place, file in places.items()
            for name, words in TEXTS.items()
        }
        json.dump(times, result)

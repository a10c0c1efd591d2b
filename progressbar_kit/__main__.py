"""The command line: `run`, `status` and `watch`, or else a demo that trains a small network."""

from __future__ import annotations

import argparse
import os
import sys

from progressbar_kit import __version__

from ._cli import demo
from ._cli.run.command import main as run
from ._cli.watch.command import main as watch
from ._cli.watch.command import status

COMMANDS = {"run": run, "status": status, "watch": watch}
COMMANDS_HELP = """commands, each with a --help of its own:
  run [--record FILE] COMMAND...  run any job with its tqdm bars drawn as ours
  status [--json] PATH...         print a row for each recorded job
  watch [--once] PATH...          follow recorded jobs from another shell"""


def main() -> int:
    """Run the command line, and return its exit status."""
    is_module = os.path.basename(sys.argv[0]) == "__main__.py"
    program = "python -m progressbar_kit" if is_module else "progressbar-kit"
    if sys.argv[1:] and (name := sys.argv[1]) in COMMANDS:
        return COMMANDS[name](sys.argv[2:], f"{program} {name}")
    parser = argparse.ArgumentParser(
        prog=program,
        description="With no command, train a small neural network with a progress bar.",
        epilog=COMMANDS_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"progressbar-kit {__version__}")
    demo.main(parser)
    return 0


if __name__ == "__main__":
    sys.exit(main())

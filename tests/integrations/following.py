"""What every framework's tests check in the same way."""

import pickle
import re
from pathlib import Path

from harness import is_plain, run
from replay import DATA

# So that a script can borrow the model of its test file.
PATHS = f"sys.path[:0] = {[str(folder) for folder in Path(__file__).parents[:2]]}"


def closings(out):
    """The closing lines, up to the time."""
    return re.findall(r"^((?:\w+: )?(?:Finished|Stopped|Failed).*) in \d+:", out.getvalue(), re.M)


def released_pickle(framework):
    """Its callback, with the label "old", as version 0.1.0 pickled it."""
    return pickle.loads(pickle.loads((DATA / "integrations_v1.pickle").read_bytes())[framework])


def check_redirected(folder, source, closing):
    (folder / "go").touch()
    done = run(folder, PATHS, source)
    *progress, last = done.stdout.splitlines()
    assert re.match(closing, last) and all(line.startswith("[") for line in progress)
    assert is_plain(done.stdout) and "\r" not in done.stderr


def check_on_a_pty(pty, source, closing):
    """The script holds in its second validation batch."""
    terminal = pty([PATHS, source], columns=120)
    lines = terminal.wait_for(r"^(validate|evaluate) +\[#")
    assert sum("total [" in line for line in lines) == 1
    assert sum("this epoch [" in line for line in lines) == 1
    assert any(re.match(closing, line) for line in terminal.finish())
    assert not re.search(r"total \[|it/s|ms/step|Epoch \d|\d+%\|", terminal.text)
    assert not re.search(rb"it/s|ms/step", terminal.raw)

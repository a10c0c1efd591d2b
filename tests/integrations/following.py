"""What every framework's tests check in the same way."""

import inspect
import re
from pathlib import Path
from typing import get_type_hints

from harness import is_plain, run

from progressbar_kit import ProgressBar

# So that a script can borrow the model of its test file.
PATHS = f"sys.path[:0] = {[str(folder) for folder in Path(__file__).parents[:2]]}"


def closings(out):
    """The closing lines, up to the time."""
    return re.findall(r"^((?:\w+: )?(?:Finished|Stopped|Failed).*) in \d+:", out.getvalue(), re.M)


def check_redirected(folder, source, closing):
    (folder / "go").touch()
    done = run(folder, PATHS, source)
    *progress, last = done.stdout.splitlines()
    assert re.match(closing, last) and all(line.startswith("[") for line in progress)
    assert is_plain(done.stdout) and "\r" not in done.stderr


def check_on_a_pty(pty, source, closing):
    """The script holds in its second validation batch. `closing` matches the last rows."""
    terminal = pty([PATHS, source], columns=120)
    lines = terminal.wait_for(r"^ *(validate|evaluate) .*\d%")
    assert sum(line.lstrip().startswith("total ") for line in lines) == 1
    # In the default look, validation takes the row of the epoch. Chainer's layout keeps that row.
    is_classic = any(line.lstrip().startswith("total [") for line in lines)
    assert sum(line.startswith("this epoch ") for line in lines) == is_classic
    assert re.search(closing, " ".join(terminal.finish()))
    assert not re.search(r"this epoch|it/s|ms/step|Epoch \d|\d+%\|", terminal.text)
    assert not re.search(rb"it/s|ms/step", terminal.raw)


def check_signature(public, without=()):
    """An integration names the bar's options, documents itself, and shows nothing private."""
    is_class = inspect.isclass(public)
    function = public.__init__ if is_class else public
    ours, bars = (inspect.signature(f).parameters for f in (function, ProgressBar.__init__))
    hints, bar_hints = get_type_hints(function), get_type_hints(ProgressBar.__init__)
    from_the_framework = {"self", "training_length", "total", "epoch_length", "initial"}
    for name in bars.keys() - from_the_framework:
        assert hints[name] == bar_hints[name], name
        assert name in without or ours[name].default == bars[name].default, name
    assert public.__doc__ and "Example" in public.__doc__
    if is_class:
        for kind in public.__mro__:
            if "progressbar_kit" in kind.__module__:
                check_class(kind)


def check_class(kind):
    assert not kind.__name__.startswith("_")
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            assert member.__doc__ and "return" in get_type_hints(member), name

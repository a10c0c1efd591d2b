"""What an editor and help() show of the public names."""

import importlib
import importlib.metadata
import inspect
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from harness import TIMEOUT

import progressbar_kit
from progressbar_kit import ProgressBar, _options, track

NEEDS = {"": None, ".callbacks": None, ".timers": None} | {
    f".integrations.{name}": name
    for name in ["tqdm", "torch", "lightning", "pytorch_lightning", "transformers", "keras"]
}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("progressbar_kit")


def members(name, thing):
    """Yield `thing` and, for a class, the public methods and properties that we wrote."""
    yield name, thing
    for kind in filter(is_ours, getattr(thing, "__mro__", ())):
        for attribute, member in vars(kind).items():
            function = getattr(member, "fget", member)
            if inspect.isfunction(function) and is_ours(function) and attribute[0] != "_":
                yield f"{name}.{attribute}", function


@pytest.fixture(params=NEEDS)
def public(request):
    if framework := NEEDS[request.param]:
        pytest.importorskip(framework)
    module = importlib.import_module(f"progressbar_kit{request.param}")
    things = {name: getattr(module, name) for name in module.__all__}
    if not request.param:
        with ProgressBar(mode="off") as bar:
            things |= {"tracked": type(track([])), "remote": type(bar.remote())}
    return [each for item in things.items() if callable(item[1]) for each in members(*item)]


def test_everything_has_a_docstring(public):
    # A framework calls the hooks of an integration, and documents them itself.
    ours = [(name, thing) for name, thing in public if not name.startswith("ProgressBar.on_")]
    assert ours and [name for name, thing in ours if not inspect.getdoc(thing)] == []


def test_type_hints_can_be_read(public):
    for _, thing in public:
        typing.get_type_hints(thing)
        if inspect.isclass(thing) and inspect.isfunction(thing.__init__):
            assert "return" in typing.get_type_hints(thing.__init__) or not is_ours(thing.__init__)


def test_help_shows_no_private_base_class(public):
    for name, thing in public:
        bases = [base.__name__ for base in getattr(thing, "__mro__", ()) if is_ours(base)]
        assert len(set(bases)) == len(bases), name
        assert [base for base in bases if base.startswith("_")] == [], name
    assert "Driven" not in pydoc.render_doc(ProgressBar)


@pytest.mark.parametrize("function", [ProgressBar, track, progressbar_kit.SmoothRenderer])
def test_the_docstring_names_every_argument(function):
    names = set(inspect.signature(function).parameters) - {"unknown"}
    assert names <= set(re.findall(r"\w+", function.__doc__))


@pytest.mark.parametrize(
    ("options", "others"),
    [
        (_options.TrackOptions, {"label"}),
        (_options.FileOptions, {"mode"}),
        (_options.FrameworkOptions, {"total", "epoch_length", "initial"}),
    ],
)
def test_type_checkers_know_every_option_of_the_bar(options, others):
    hints = typing.get_type_hints(ProgressBar.__init__)
    for name in ("training_length", "unknown", "return", *others):
        del hints[name]
    assert typing.get_type_hints(options) == hints


def test_the_docstring_of_track_names_every_option():
    assert _options.TrackOptions.__annotations__.keys() <= set(re.findall(r"\w+", track.__doc__))


def test_reprs():
    bar = ProgressBar(10, label="fit", mode="off")
    assert repr(bar) == "<ProgressBar label='fit' iteration=0 total=10 new>"
    bar.update(3)
    assert repr(bar.track([])) == (
        "<tracked list on <ProgressBar label='fit' iteration=3 total=10 running>>"
    )


def test_the_version_is_the_installed_one():
    assert progressbar_kit.__version__ == importlib.metadata.version("progressbar_kit")


PROGRAM = """\
import logging, sys
from progressbar_kit import ProgressBar, track
for item in track([1], out=sys.stderr, leave=False, mode="off"):
    ProgressBar((3, "epoch"), out=logging.getLogger()).update(item)
track([1], leave="banana")
track([1], lable=3)
track([1], mode="of")
ProgressBar(mode="of")
"""


@pytest.mark.slow
def test_mypy_rejects_wrong_options_and_no_others(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    source = Path(progressbar_kit.__file__).parents[1]
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {source}\nfollow_imports = silent")
    command = [sys.executable, "-m", "mypy", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)
    assert re.findall(r"^program.py:(\d+): error", done.stdout, re.M) == ["5", "6", "7", "8"]

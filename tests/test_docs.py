"""Every Python example of the manual runs by itself, and so does the demo."""

import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import TIMEOUT, is_plain

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.rst", *sorted((ROOT / "docs").glob("*.rst"))]


def examples():
    for page in PAGES:
        blocks = re.findall(
            r"^\.\. code:: python\n((?:\n|   .*\n)+)", page.read_text("utf-8"), re.M
        )
        for number, block in enumerate(blocks, 1):
            source = textwrap.dedent(block)
            needs = re.findall(r"(?:integrations\.|^from )(\w+)", source, re.M)
            for names in re.findall(r"^import (.*)", source, re.M):
                needs += re.findall(r"(?:^|, )(\w+)", names)
            needs = sorted(set(needs) - {"progressbar_kit", *sys.stdlib_module_names})
            yield pytest.param(source, needs, id="-".join([page.stem, str(number), *needs]))


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr.decode()
    return (done.stdout + done.stderr).decode().replace(os.linesep, "\n")


@pytest.mark.parametrize(("source", "needs"), list(examples()))
def test_example(source, needs, tmp_path):
    for framework in needs:
        if not importlib.util.find_spec(framework):
            pytest.skip(f"needs {framework}")
    (tmp_path / "example.py").write_text(source, encoding="utf-8")
    output = python(tmp_path, "example.py")
    assert output and "progressbar_kit: warning" not in output and "Failed" not in output
    assert ("Stopped" in output) == (".stop(" in source or "break" in source), output


DIE_WHILE_SAVING = """
import os, torch
saves = []
def save(state, path, whole_save=torch.save):
    whole_save(state, path)
    saves.append(path)
    if len(saves) == 4:  # This is the first save of the second epoch.
        os.truncate(path, 100)
        os._exit(0)
torch.save = save
"""


def test_the_resuming_recipe_survives_a_kill_while_it_saves(tmp_path):
    pytest.importorskip("torch")
    (recipe,) = [each.values[0] for each in examples() if 'torch.load("last.pt")' in each.values[0]]
    (tmp_path / "killed.py").write_text(DIE_WHILE_SAVING + recipe, encoding="utf-8")
    (tmp_path / "again.py").write_text(recipe, encoding="utf-8")
    assert "Finished" not in python(tmp_path, "killed.py")
    output = python(tmp_path, "again.py")
    assert "Finished 80 iter, 5 epoch" in output and "epoch 1 took" not in output


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_demo_learns(tmp_path):
    logs = [python(tmp_path, "-m", "progressbar_kit", "--epochs", n) for n in ("0.2", "2")]
    early, late = (float(re.findall(r"loss=(\S+)", log)[-1]) for log in logs)
    assert late < early / 2 and is_plain(logs[1])
    assert re.search(r"Finished 400 iter, 2 epoch .* accuracy=0.9.* time: .*forward", logs[1])
    assert "--epochs" in python(tmp_path, "-m", "progressbar_kit", "--help")

"""`run` from a real install, and around a job in another environment."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import TIMEOUT, needs_posix

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.slow, needs_posix]

TRAIN = """
import importlib.util, tqdm
for step in tqdm.trange(4, desc="été"):
    assert step < 2, f"package: {bool(importlib.util.find_spec('progressbar_kit'))}"
"""


def call(*arguments, cwd, status=0):
    done = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == status, done.stderr
    return done


def environment(folder, *packages):
    """Make a virtual environment with copies of these packages, and return its Python."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in packages:
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    return folder / "bin" / "python"


def build(source, kind):
    code = f"from setuptools import build_meta; print(build_meta.build_{kind}('dist'))"
    return source / "dist" / call(sys.executable, "-c", code, cwd=source).stdout.split()[-1]


def crash(python, job, folder):
    """Return what the job has written to stderr, and what `status` says of it."""
    folder.mkdir()
    (folder / "train.py").write_text(TRAIN)
    kit = [python, "-m", "progressbar_kit"]
    done = call(*kit, "run", "--record", "run.jsonl", *job, "train.py", cwd=folder, status=1)
    found = json.loads(call(*kit, "status", "--json", "run.jsonl", cwd=folder, status=1).stdout)
    return done.stderr, (found["label"], found["iteration"], found["reason"])


@pytest.mark.parametrize("kind", ["wheel", "sdist", "editable"])
def test_a_script_that_replaces_pythonpath(tmp_path, kind):
    pytest.importorskip("setuptools", minversion="70.1"), pytest.importorskip("pip")
    source = tmp_path / "source"
    shutil.copytree(ROOT / "progressbar_kit", source / "progressbar_kit")
    for name in ("setup.py", "setup.cfg", "MANIFEST.in", "README.rst", "progressbar_kit.pth"):
        shutil.copy(ROOT / name, source)
    if kind == "sdist":
        with tarfile.open(build(source, kind)) as archive:
            archive.extractall(tmp_path / "unpacked", filter="data")
        (source,) = (tmp_path / "unpacked").iterdir()
    wheel = build(source, "editable" if kind == "editable" else "wheel")
    python = environment(tmp_path / "env", "tqdm", "blessed", "wcwidth")
    pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    call(*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel, cwd=tmp_path)

    log, found = crash(python, ["env", "PYTHONPATH=.", python], tmp_path / "job")
    assert found == ("été", 2, "AssertionError: package: True") and "été: Stopped" in log
    outside = call(python, "-c", "import sys; print(*sys.modules)", cwd=tmp_path).stdout
    assert "_progressbar_kit_hooks" not in outside and "progressbar_kit" not in outside.split()


@pytest.mark.parametrize("packages", [["tqdm"], ["tqdm", "progressbar_kit"]])
def test_a_job_in_an_environment_that_cannot_draw_our_bars(tmp_path, packages):
    python = environment(tmp_path / "env", *packages)
    log, found = crash(sys.executable, [os.fspath(python)], tmp_path / "job")
    assert found == ("été", 2, f"AssertionError: package: {len(packages) == 2}")
    assert "été:   0%|" in log and "progressbar_kit:" not in log

"""Resizing, in tmux: pyte does not reflow lines as real terminals do."""

import shlex
import shutil
import subprocess
import tempfile

import pytest
from harness import script, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


@pytest.fixture
def tmux():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short

        def call(*arguments):
            command = ["tmux", "-S", f"{folder}/socket", "-f", "/dev/null", *map(str, arguments)]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout

        yield call
        call("kill-server")


@pytest.mark.parametrize("printed", [14, 40])  # on a screen that is part full, and full
def test_no_stale_rows(tmux, tmp_path, printed):
    source = f"""
        for index in range({printed}):
            print("line", index)
        with ProgressBar((2, "epoch"), epoch_length=10) as bar:
            bar.update(5)
            hold()
        hold("never")
    """
    command = shlex.join(script(tmp_path, source))
    tmux("new-session", "-d", "-x", 100, "-y", 24, "-c", tmp_path, command)

    def everything():
        return [line for line in tmux("capture-pane", "-p", "-S", "-").splitlines() if line]

    before = [f"line {index}" for index in range(printed)]
    for width, marks in ((100, 48), (40, 7), (90, 38), (30, 14), (100, 48)):
        tmux("resize-window", "-x", width, "-y", 24)
        bar = f"     total {'━' * (marks // 4) + '╸' * (marks // 2 % 2):─<{marks}}  25%"
        wait_until(lambda bar=bar: any(line.startswith(bar) for line in everything()))
        lines = everything()
        assert lines[:printed] == before and lines[printed].startswith(bar)
        assert "".join(lines).count("total") == 1
    (tmp_path / "go").touch()
    wait_until(lambda: "Stopped" in "".join(everything()))
    assert everything()[:-1] == before

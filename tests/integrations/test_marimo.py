"""Bars in a real marimo kernel, which `marimo export` runs."""

import json
import re
import subprocess
import sys

import pytest
from harness import TIMEOUT

pytest.importorskip("marimo")

# The first cell keeps what the kernel sends to the page from then on.
NOTEBOOK = """
import marimo
app = marimo.App()

@app.cell
def _():
    import io, json, time
    import marimo as mo
    from marimo._runtime.context import get_context
    from progressbar_kit import ProgressBar, track
    sent, _stream = [], get_context().stream
    write = _stream.write
    _stream.write = lambda message: (sent.append(json.loads(message)), write(message))
    return

@app.cell
def _():
    mo.output.append("mine")
    with ProgressBar((2, "epoch"), label="<b>fit</b>", minimize="loss") as bar:
        for _epoch in bar.epochs():
            for _step in bar.track(range(2)):
                bar.report(loss=1 / (1 + _epoch))
                while (_epoch, _step) == (1, 1) and "75%" not in str(sent):
                    time.sleep(0.01)
    captured = io.StringIO()
    _ = list(track("ab", out=captured))
    left_open = ProgressBar(5).__enter__()
    return

@app.cell
def _():
    count = len(sent)
    left_open.close()
    with open("seen.json", "w") as _file:
        json.dump([sent[:count], sent[count:], captured.getvalue()], _file)
    return

@app.cell
def _():
    _before = len(sent)
    for _ in track(range(3), "alone"):
        pass
    with open("alone.json", "w") as _file:
        json.dump([count, sent[_before:]], _file)
    return
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marimo")
    (folder / "book.py").write_text(NOTEBOOK)
    command = [sys.executable, "-m", "marimo", "export", "html", "book.py", "-o", "book.html"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=TIMEOUT)
    _, alone = json.loads((folder / "alone.json").read_text())
    return [*json.loads((folder / "seen.json").read_text()), alone]


def with_output(messages):
    return [message for message in messages if (message.get("output") or {}).get("data")]


def test_the_cell_gets_live_html_beside_its_own_output(seen):
    pages = [message["output"]["data"] for message in with_output(seen[0])]
    assert any('role="progressbar" aria-valuenow="75.0"' in page for page in pages)
    final = pages[-1]
    assert "mine" in final and final.count("Finished") == final.count(": epoch") == 1
    assert "&lt;b&gt;fit" in final and "<b>" not in final and "━" not in final


def test_a_bar_may_be_the_first_output_of_its_cell(seen):
    final = with_output(seen[3])[-1]["output"]["data"]
    assert final.count("alone") == final.count("Finished") == 1 and "warning" not in str(seen)


def test_updates_carry_the_ids_of_the_cells_own_output(seen):
    own, *ours = ((m["cell_id"], m["run_id"], m.get("execution_id")) for m in with_output(seen[0]))
    assert set(ours) == {own}


def test_a_cell_that_has_ended_is_left_alone(seen):
    assert with_output(seen[1]) == []


def test_another_stream_gets_plain_lines(seen):
    assert re.fullmatch(r"Finished 2 iter .*\n", seen[2])

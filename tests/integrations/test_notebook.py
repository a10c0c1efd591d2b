import re

import pytest

nbclient = pytest.importorskip("nbclient")

import nbformat

CELLS = [
    "import time, threading; from progressbar_kit import ProgressBar, track",
    """
with ProgressBar((2, "epoch"), label="<b>fit</b>", update_interval=1) as bar:
    for epoch in bar.epochs():
        for _ in bar.track(range(100)):
            time.sleep(0.011)
        list(track("ab", "validate"))
        bar.report(loss=0.5)
    print("mine")
print(bar.snapshot().elapsed)
""",
    "left_open = ProgressBar(5); left_open.update()",
    "for _ in track(range(3)): pass",
    "left_open.close(); failing = ProgressBar(5); failing.update(); 1 / 0",
    "import io; list(track('a', out=io.StringIO())); _ = list(track('a', mode='plain'))",
]


@pytest.fixture(scope="module")
def notebook():
    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data" and index == 1:
                updates.append(message["content"]["data"])
            if message["msg_type"] == "display_data" and index == 3:
                first_displays.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, cell, index)

    updates, first_displays = [], []
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    Client(book, timeout=120, allow_errors=True).execute()
    return [cell.outputs for cell in book.cells], updates, first_displays


def displays(outputs):
    shown = [output.data for output in outputs if output.output_type == "display_data"]
    return [data for data in shown if data["text/plain"]]


def test_one_output_holds_the_final_state(notebook):
    (final,) = displays(notebook[0][1])
    *epochs, closing = final["text/plain"].splitlines()
    assert re.fullmatch(r"<b>fit</b>: Finished 200 iter, 2 epoch .* loss=0.5", closing)
    assert len(epochs) == 2 and "\x1b" not in final["text/plain"]
    assert "&lt;b&gt;fit" in final["text/html"] and "<b>" not in final["text/html"]


def test_it_updates_in_place_a_few_times_a_second(notebook):
    outputs, updates, _ = notebook
    printed, seconds = "".join(output.get("text", "") for output in outputs[1]).split()
    assert printed == "mine" and 2 < len(updates) <= 3 * float(seconds) + 2
    assert any("this epoch [<span" in update["text/html"] for update in updates)


def test_each_cell_keeps_its_own_bars(notebook):
    ends = [displays(outputs)[0]["text/plain"].split(" in ")[0] for outputs in notebook[0][2:5]]
    assert ends == ["Stopped at 1 iter", "Finished 3 iter", "Failed (ZeroDivisionError) at 1 iter"]


def test_a_console_that_ignores_updates_sees_the_start_and_the_end(notebook):
    start, end = notebook[2]
    assert "0/3" in start and end.startswith("Finished 3 iter")


def test_other_streams_and_plain_mode_are_obeyed(notebook):
    (printed,) = notebook[0][5]
    assert re.fullmatch(r"Finished 1 iter .*\n", printed.text)

import re
from xml.etree import ElementTree

import pytest

nbclient = pytest.importorskip("nbclient")

import nbformat
from jupyter_client.manager import run_kernel

CELLS = [
    "import time, threading; from progressbar_kit import ProgressBar, SmoothRenderer, track",
    """
look = SmoothRenderer(colour="orange")
with ProgressBar((2, "epoch"), label="<b>fit</b>", update_interval=1, renderer=look) as bar:
    for epoch in bar.epochs():
        for _ in bar.track(range(100)):
            time.sleep(0.011)
        list(track("ab", "validate"))
        bar.report({"loss": 0.5, "$<i>$": 1})
    print("mine")
print(bar.snapshot().elapsed)
""",
    "left_open = ProgressBar(5); left_open.update()",
    "for _ in track(range(3)): pass",
    "left_open.close(); failing = ProgressBar(5); failing.update(); 1 / 0",
    "import io; list(track('a', out=io.StringIO())); _ = list(track('a', mode='plain'))",
    """
from IPython.display import clear_output, display
for wait in (False, True):
    for step in track(range(2), "plot"):
        clear_output(wait=wait)
        display(f"plot {step}")
        time.sleep(0.6)
""",
    """
with ProgressBar((3, "epoch"), minimize="loss") as bar:
    for epoch in bar.epochs():
        bar.update()
        bar.report(loss=[0.5, 0.25, 0.75][epoch])
""",
]


@pytest.fixture(scope="module")
def notebook():
    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data" and index == 1:
                updates.append(message["content"]["data"])
            if index == 6 and message["msg_type"] in ("display_data", "clear_output"):
                redrawn.append(message["content"].get("data", {}).get("text/plain", "cleared"))
            return super().process_message(message, cell, index)

    updates, redrawn = [], []
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    Client(book, timeout=120, allow_errors=True).execute()
    return [cell.outputs for cell in book.cells], updates, redrawn


def displays(outputs):
    return [output.data for output in outputs if output.output_type == "display_data"]


def test_one_output_holds_the_final_state(notebook):
    (final,) = displays(notebook[0][1])
    header, *epochs, closing, values = final["text/plain"].splitlines()
    assert re.match(r"<b>fit</b> ━+ Finished 2 epochs \(200 iter\) in", closing)
    assert header.split()[1:4] == ["epoch", "time", "loss"]
    assert len(epochs) == 2 and "loss 0.5000" in values and "\x1b" not in final["text/plain"]


def test_the_epochs_are_a_table_and_users_text_stays_text(notebook):
    html = displays(notebook[0][1])[0]["text/html"]
    page = ElementTree.fromstring(f"<div>{html}</div>")
    header, *rows = map(str.split, "".join(page.itertext()).splitlines()[:3])
    assert header == ["<b>fit</b>:", "epoch", "time", "loss", "$<i>$"]
    assert [(row[0], row[2]) for row in rows] == [("1", "0.5000"), ("2", "0.5000")]
    assert {element.tag for element in page.iter()} == {"div", "pre", "span"}


def test_it_draws_real_bars_in_place_a_few_times_a_second(notebook):
    outputs, updates, _ = notebook
    printed, seconds = "".join(output.get("text", "") for output in outputs[1]).split()
    assert printed == "mine" and 2 < len(updates) <= 3 * float(seconds) + 2
    html = "".join(update["text/html"] for update in updates)
    totals = list(map(float, re.findall(r'total <span role="progressbar".*?width:([\d.]+)%', html)))
    assert len(set(totals)) > 1 and totals == sorted(totals) and "━" not in html


def test_the_bar_comes_back_after_clear_output(notebook):
    for after in "\n".join(notebook[2]).split("cleared")[1:]:
        assert "'plot " in after and re.search(r"^plot .*/2", after, re.M)
    plot, bar = sorted(data["text/plain"] for data in displays(notebook[0][6]))
    assert plot == "'plot 1'" and re.match("plot ━+ Finished 2 iter", bar)


def test_each_cell_keeps_its_own_bars(notebook):
    lines = [displays(outputs)[0]["text/plain"] for outputs in notebook[0][2:5]]
    assert [re.match("[━╸─]+ (.*? iter)", line)[1] for line in lines] == [
        "Stopped at 1/5 iter",
        "Finished 3 iter",
        "Failed (ZeroDivisionError) at 1/5 iter",
    ]


def test_only_the_present_best_is_marked(notebook):
    (final,) = displays(notebook[0][7])
    rows = final["text/plain"].splitlines()[1:4]
    assert [row.endswith("best") for row in rows] == [False, True, False]
    rows = final["text/html"].splitlines()[1:4]
    coloured = [re.findall(r'"color:#\w+"> *(.*?)<', row) for row in rows]
    assert coloured == [[], ["0.2500", "best"], []]


def test_a_console_that_ignores_updates_sees_the_start_and_the_end():
    def note(message):
        if message["msg_type"] == "display_data":
            shown.append(message["content"]["data"]["text/plain"])

    shown = []
    with run_kernel() as console:
        source = f"{CELLS[0]}\n{CELLS[3]}"
        console.execute_interactive(source, allow_stdin=True, output_hook=note, timeout=120)
    start, end = shown
    assert "0/3" in start and re.match("━+ Finished 3 iter", end)


def test_other_streams_and_plain_mode_are_obeyed(notebook):
    (printed,) = notebook[0][5]
    assert re.fullmatch(r"Finished 1 iter .*\n", printed.text)

"""What a record says of a process that dies of an exception, without `run`."""

import json

import pytest
from harness import run

from progressbar_kit._cli.watch import command

pytestmark = [pytest.mark.slow, pytest.mark.interpreter]

CRASH = "raise RuntimeError('CUDA out of memory\\nTried to allocate')"
TRAIN = """
    for loss in (9.0, 1.0):
        with ProgressBar((2, "epoch"), record="run.jsonl") as bar:
            for epoch in bar.epochs():
                for step in bar.track(range(5)):
                    pass
                bar.log(loss=loss + epoch)
"""
JOBS = {
    "on the last item": f"for item in track('ab', record='run.jsonl'):\n if item == 'b': {CRASH}",
    "after the bar": f"list(track('ab', record='run.jsonl'))\n{CRASH}",
    "before the bar starts": f"bar = ProgressBar(record='run.jsonl')\n{CRASH}",
    "in the bar": f"with ProgressBar(record='run.jsonl'): {CRASH}",
}


def status(folder, capsys):
    path = str(folder / "run.jsonl")
    statuses = command.main([path, "--once"], "watch"), command.status([path, "--json"], "status")
    return *statuses, json.loads(capsys.readouterr().out.splitlines()[-1])["reason"]


@pytest.mark.parametrize("name", JOBS)
def test_the_job_has_failed(tmp_path, capsys, name):
    run(tmp_path, JOBS[name], status=1)
    assert status(tmp_path, capsys) == (1, 1, "RuntimeError: CUDA out of memory")
    lines = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    failures = [(e["reason"], e["message"]) for e in lines if e.get("outcome") == "failed"]
    assert failures == [("RuntimeError", "CUDA out of memory")]


def test_the_variable_names_the_record_of_a_job_that_made_no_bar(tmp_path, capsys):
    run(tmp_path, TRAIN, "try: 1 / 0\nexcept Exception: pass")
    assert status(tmp_path, capsys) == (0, 0, None)
    run(tmp_path, CRASH, status=1, env={"PROGRESSBAR_KIT_RECORD": "run.jsonl"})
    assert status(tmp_path, capsys) == (1, 1, "RuntimeError: CUDA out of memory")


@pytest.mark.parametrize("source", ["1 / 0", "1 +* 2"])
def test_an_error_that_the_module_code_caught(tmp_path, capsys, source):
    run(tmp_path, TRAIN, f"import code; code.InteractiveInterpreter().runsource('{source}')")
    assert status(tmp_path, capsys) == (0, 0, None)


def test_the_pandas_recipes_of_the_first_release_with_records(tmp_path):
    pandas = pytest.importorskip("pandas")
    run(tmp_path, TRAIN, CRASH, status=1)
    lines = pandas.read_json(tmp_path / "run.jsonl", lines=True)
    lines = lines[lines.run == lines.run.iloc[-1]]
    logs = lines[lines.event == "log"].set_index("iteration")
    loss = logs.metrics.str.get("loss").astype(float)
    assert loss.to_dict() == {5: 1, 10: 2} and loss.index.dtype == int
    epochs = lines[lines.event == "epoch"].set_index("epoch")
    assert list(epochs.index) == [1, 2] and epochs.index.dtype == int

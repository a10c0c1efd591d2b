"""`disable`, and the record that the environment asks for."""

import json

import pytest

from progressbar_kit import ProgressBar, track


def labels(path):
    lines = map(json.loads, path.read_text().splitlines())
    return [line["label"] for line in lines if line["event"] == "end"]


@pytest.mark.parametrize("mode", ["auto", "plain", "json", "live"])
def test_a_disabled_bar_counts_and_shows_nothing(out, mode):
    with ProgressBar(3, out=out, mode=mode, disable=True) as bar:
        bar.update(3)
        bar.log(loss=1)
    assert list(track("ab", out=out, mode=mode, disable=True)) == ["a", "b"]
    assert (bar.snapshot().iteration, out.getvalue()) == (3, "")
    list(track("ab", out=out, disable=False))
    assert "Finished 2 iter" in out.getvalue()


@pytest.mark.parametrize("value", [None, 1, "no"])
def test_disable_is_true_or_false(value):
    with pytest.raises(TypeError, match="disable must be True or False"):
        track([], disable=value)


def test_the_environment_records_every_bar_that_does_not_say_otherwise(tmp_path, monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", str(shared := tmp_path / "job.jsonl"))
    list(track("ab", "shown"))
    list(track("ab", "off", mode="off"))
    list(track("ab", "disabled", disable=True))
    list(track("ab", "own", record=tmp_path / "own.jsonl"))
    assert (labels(shared), labels(tmp_path / "own.jsonl")) == (["shown", "off"], ["own"])


def test_a_relative_path_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", "before-chdir.jsonl")
    for folder in (tmp_path, tmp_path / "outputs"):
        folder.mkdir(exist_ok=True)
        monkeypatch.chdir(folder)
        list(track("ab", folder.name))
    assert labels(tmp_path / "before-chdir.jsonl") == [tmp_path.name, "outputs"]


def test_a_path_that_cannot_be_opened_gives_one_warning(tmp_path, monkeypatch, capsys, out):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PROGRESSBAR_KIT_RECORD", str(tmp_path / "file" / "job.jsonl"))
    for _ in range(3):
        assert list(track("ab", out=out)) == ["a", "b"]
    (warning,) = capsys.readouterr().err.splitlines()
    assert "job.jsonl: " in warning and out.getvalue().count("Finished") == 3

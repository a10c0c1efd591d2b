"""A `remember` file on a disk that is slow."""

import json
import os
import threading

from harness import TIMEOUT


def test_a_slow_write_holds_up_no_step_and_does_not_land_last(
    tmp_path, make_bar, steps, monkeypatch
):
    path, replace = tmp_path / "pace.json", os.replace
    is_writing, may_go_on, counts = threading.Event(), threading.Event(), []

    def slow_replace(draft, target):
        is_writing.set()
        may_go_on.wait(TIMEOUT)
        replace(draft, target)
        counts.append(json.loads(path.read_text())["points"][-1][0])

    monkeypatch.setattr(os, "replace", slow_replace)
    with make_bar(100, remember=path) as bar:
        steps(bar, 3)
        assert is_writing.wait(TIMEOUT)
        steps(bar, 97)
        assert counts == []
        may_go_on.set()
    assert counts == sorted(counts) and counts[0] < counts[-1] == 100

import json
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import needs_posix, script, wait_until
from pytest import approx
from replay import DATA, Clock

from progressbar_kit import ProgressBar


def job(step):
    """Slower after step 300, and an evaluation after every 170th."""
    return (1 if step < 300 else 3) + 100 * (step % 170 == 0 and step > 0)


def errors(path, seconds=job, steps=1000, looks=None):
    """Return the ETA's error, as a share of the run, before each step that is in `looks`."""
    clock, whole, found = Clock(), sum(map(seconds, range(steps))), []
    looks = set(looks or range(steps))
    with ProgressBar(steps, mode="off", clock=clock, remember=path) as bar:
        for step in range(max(looks) + 1):
            if step in looks:
                eta = bar.snapshot().eta
                found.append(1 if eta is None else abs(eta - whole + clock.now) / whole)
            clock.now += seconds(step)
            bar.update()
    return found


def worst(path, seconds=job, steps=1000, start=0):
    """Return the largest error from the step `start` on. After a while, only some steps count."""
    looks = [*range(start, start + 30), *range(start, steps, 11), steps - 1]
    return max(errors(path, seconds, steps, looks))


def rehearse(path, seconds=job, steps=1000):
    """Run the job only so that it is remembered."""
    with ProgressBar(steps, mode="off", clock=(clock := Clock()), remember=path) as bar:
        for step in range(steps):
            clock.now += seconds(step)
            bar.update()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "pace.json"


@pytest.mark.slow
def test_the_second_run_knows_from_its_first_step(path):
    assert errors(path, looks=[50, 999])[0] > 0.5 and max(errors(path)) < 0.01
    assert os.listdir(path.parent) == [path.name] and path.stat().st_size < 20_000


@pytest.mark.slow
@pytest.mark.parametrize(("then", "now"), [(400, 0), (400, 200), (0, 400), (200, 400)])
def test_cached_items_in_one_run_do_not_scale_the_other(path, then, now):
    rehearse(path, lambda step: 0.001 if step < then else 1)
    assert worst(path, lambda step: 0.001 if step < now else 1, start=now + 10) < 0.35


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [3, 10, 20, 31, 100])
def test_an_early_freeze_does_not_scale_the_memory(path, frozen):
    rehearse(path, lambda step: 1)
    assert worst(path, lambda step: 1 + 1800 * (step == frozen), start=frozen + 2) < 0.01


@pytest.mark.slow
def test_the_first_format_opens(path):
    path.parent.mkdir()
    path.write_bytes((DATA / "remember_v1.json").read_bytes())
    assert worst(path) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.3, 2])
def test_it_is_scaled_to_todays_speed(path, factor):
    rehearse(path)
    assert worst(path, lambda step: factor * job(step), start=20) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("steps", [500, 2000])
def test_a_shorter_or_longer_run(path, steps):
    rehearse(path)
    assert worst(path, steps=steps) < 0.05
    assert worst(path) < 0.01  # and the short one has not cut the memory


@pytest.mark.slow
def test_another_batch_size_and_a_generators_first_epoch(path):
    def train(batches):
        clock, etas = Clock(), []
        with ProgressBar((5, "epoch"), mode="off", clock=clock, remember=path) as bar:
            for _ in bar.epochs():
                for _ in bar.track(iter(range(batches)) if batches == 100 else range(batches)):
                    clock.now += 100 / batches
                    etas.append(bar.snapshot().eta)
                clock.now += 60
        return etas

    train(100)
    assert train(100)[10] == approx(729, abs=3) and train(50)[10] == approx(718, abs=5)


@pytest.mark.slow
def test_wrong_memory_is_dropped_and_replaced(path):
    rehearse(path)
    assert worst(path, lambda step: 1, start=230) < 0.02
    assert worst(path, lambda step: 1) < 0.01


def test_a_run_that_is_killed_is_remembered(path, tmp_path):
    source = f"""
        now = 0
        bar = ProgressBar(1000, mode="off", clock=lambda: now, remember={str(path)!r})
        while True:
            now += 2
            bar.update()
            time.sleep(0.005)
    """
    process = subprocess.Popen(script(tmp_path, source))
    try:
        wait_until(path.exists)
    finally:
        process.kill()
        process.wait()
    assert errors(path, lambda step: 2, looks=[0])[0] < 0.01


@pytest.mark.slow
def test_several_runs_at_once(path, capsys):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rehearse, [path] * 8))
    assert worst(path) < 0.01 and os.listdir(path.parent) == [path.name]
    assert capsys.readouterr().err == ""


def test_only_the_first_rank_writes(path, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "1")
    rehearse(path, steps=10)
    assert not path.exists()


OURS = json.loads((DATA / "remember_v1.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        '{"lr": 0.1}',
        json.dumps(OURS)[:-9],
        json.dumps({**OURS, "version": 2}),
        json.dumps({**OURS, "points": [[0, 0], [5, 9], [4, 10]]}),
        json.dumps(OURS),
    ],
    ids=["deep", "foreign", "cut", "newer", "damaged", "read-only"],
)
def test_a_file_that_is_not_to_be_written(tmp_path, capsys, text):
    (path := tmp_path / "pace.json").write_text(text)
    text == json.dumps(OURS) and path.chmod(0o444)
    rehearse(path, steps=50)
    assert path.read_text() == text and capsys.readouterr().err.count("cannot remember") == 1


@needs_posix
def test_paths_that_are_no_files(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "pipe" / "inside"):
        assert errors(path, lambda step: 1, steps=9)[-1] == 0
        assert capsys.readouterr().err.count("cannot remember") == 1


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "\n"])
def test_an_empty_file_is_used(tmp_path, capsys, text):
    (path := tmp_path / "pace.json").write_text(text)
    rehearse(path)
    assert worst(path) < 0.01 and capsys.readouterr().err == ""


@needs_posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_rewriting_keeps_the_mode(tmp_path, mode):
    (path := tmp_path / "pace.json").touch()
    path.chmod(mode)
    for steps in (50, 100):
        rehearse(path, steps=steps)
        assert json.loads(path.read_text())["points"][-1][0] == steps
        assert stat.S_IMODE(path.stat().st_mode) == mode


@needs_posix
def test_rewriting_keeps_the_group(tmp_path):
    groups = {1234} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    (path := tmp_path / "pace.json").touch()
    os.chown(path, -1, group := groups.pop())
    rehearse(path, steps=50)
    assert path.stat().st_gid == group and path.stat().st_size > 0


@pytest.mark.slow
def test_the_size_limit_has_a_message_of_its_own(tmp_path, capsys):
    (path := tmp_path / "pace.json").write_text(text := json.dumps(OURS).ljust(2**20 + 1))
    rehearse(path, steps=50)
    assert path.read_text() == text and "larger than 1 MiB" in capsys.readouterr().err
    path.write_text(text[:-1])
    assert worst(path) < 0.01


def test_jobs_that_are_killed_while_writing_leave_no_growing_litter(tmp_path):
    (folder := tmp_path / "[runs]").mkdir()
    path, others = folder / "pace.json", ["pace.json.backup.tmp", "other.0123456789ab.tmp"]
    for name in others:
        (folder / name).touch()
    source = f"""
        import os
        os.replace = lambda draft, path: os._exit(9)
        for _ in track(range(3), mode="off", remember={str(path)!r}):
            time.sleep(0.01)
    """
    for _ in range(3):
        assert subprocess.run(script(tmp_path, source)).returncode == 9
        assert len(os.listdir(folder)) == len(others) + 1
    rehearse(path, steps=10)
    assert sorted(os.listdir(folder)) == sorted([*others, path.name])


@pytest.mark.slow
def test_the_memory_is_still_used_after_a_freeze(path):
    def frozen(step):
        return job(step) + 1800 * (step == 433)

    rehearse(path)
    assert worst(path, frozen, start=440) < 0.05

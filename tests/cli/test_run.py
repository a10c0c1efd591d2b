"""`progressbar-kit run` on real jobs."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import TIMEOUT, needs_posix, script, wait_until

import progressbar_kit
from progressbar_kit import ProgressBar
from progressbar_kit._cli.run import job_record
from progressbar_kit._cli.watch import command
from progressbar_kit._cli.watch.sweep import Sweep
from progressbar_kit._stored.record import file as record_file

pytestmark = pytest.mark.slow

KIT = [sys.executable, "-m", "progressbar_kit"]
RUN = [*KIT, "run", "--record", "run.jsonl"]


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=TIMEOUT, **options)


def lines():
    """`run` and its job may write at the same moment, which can leave an empty line."""
    return [json.loads(line) for line in Path("run.jsonl").read_text().splitlines() if line]


def verdict():
    sweep = Sweep(["run.jsonl"])
    sweep.read()
    (entry,) = sweep.entries
    return entry.state.value, entry.job.cause, (entry.job.main or {}).get("label")


def test_a_crash_shows_the_epoch_that_it_came_in():
    job = python("""
        from tqdm import tqdm
        for epoch in range(3):
            for step in tqdm(range(20), desc=f"epoch {epoch}"):
                assert (epoch, step) != (2, 0), "boom"
    """)
    run(*RUN, *job)
    assert verdict() == ("failed", "AssertionError: boom", None)
    assert lines()[-1]["seconds"] > 0 and lines()[-2]["epoch"] == 2


def test_the_version():
    assert run(*KIT, "--version").stdout == f"progressbar-kit {progressbar_kit.__version__}\n"


@needs_posix
@pytest.mark.interpreter
def test_the_job_cannot_tell(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    job = python("""
        import os, signal, sys
        print(sys.argv, input(), sys.path, sys.modules["sitecustomize"].MINE, os.getpgrp())
        print(signal.getsignal(signal.SIGHUP), os.fstat(int(sys.argv[1])).st_ino, file=sys.stderr)
        print("progressbar_kit" in sys.modules)
        sys.exit(7)
    """)
    with open("inherited", "w") as file:
        job += [str(file.fileno()), "--record", "--", "-h", ""]
        options = {"input": "typed\n", "pass_fds": [file.fileno()]}
        bare, ours = (run("nohup", *way, *job, **options) for way in ([], [*RUN, "--"]))
    assert (ours.stdout, ours.stderr, ours.returncode) == (bare.stdout, bare.stderr, 7)
    assert verdict() == ("failed", "exit status 7", None)


@pytest.mark.interpreter
@pytest.mark.parametrize("first", ["tqdm.auto", "progressbar_kit.integrations.tqdm"])
def test_tqdm_is_drawn_and_recorded_wherever_the_job_goes(first):
    job = python(f"""
        import importlib.util, os, time
        os.mkdir("elsewhere"), os.chdir("elsewhere")
        importlib.util.find_spec("tqdm")
        import {first}
        from tqdm import tqdm
        left_open = tqdm(desc="download", total=1)
        left_open.update()
        for item in tqdm("abc", "train"):
            time.sleep(0.3)
            break
    """)
    done = run(*RUN, *job)
    assert done.returncode == 0 and "train: Stopped at" in done.stderr and "|" not in done.stderr
    assert verdict() == ("stopped", None, "train")


@pytest.mark.parametrize("missing", ["progressbar_kit", "blessed"])
def test_a_python_that_lacks_a_package_keeps_its_tqdm(missing):
    job = python(f"import sys; sys.modules['{missing}'] = None; import tqdm; [*tqdm.trange(3)]")
    done = run(*RUN, *job)
    assert done.returncode == 0 and "100%|" in done.stderr and "Error" not in done.stderr


@pytest.mark.interpreter
def test_a_job_that_is_submitted_again_and_crashes_before_it_imports_us():
    ProgressBar(0, mode="off", record="run.jsonl").__enter__().close()
    done = run(*RUN, *python("raise OSError('no data\\nat all')"))
    assert done.returncode == 1 and done.stderr.endswith("OSError: no data\nat all\n")
    assert verdict() == ("failed", "OSError: no data", None)


# It names each signal at once, so that two cannot merge. After SIGVTALRM, which is sent to `run`
# last and passed on in its turn, no earlier one can still be on its way.
LISTENER = f"""
    import os, signal, sys
    signal.pthread_sigmask(signal.SIG_BLOCK, everything := signal.valid_signals())
    if sys.argv[1:]:
        os.setpgid(0, 0)
    print("ready", flush=True)
    while (got := signal.sigtimedwait(everything, {TIMEOUT}).si_signo) != signal.SIGVTALRM:
        print(signal.Signals(got).name, flush=True)
"""
WARNINGS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGQUIT", "SIGURG"]


def children(process):
    found = run("ps", "-A", "-o", "ppid=", "-o", "pid=").stdout.split()
    pairs = zip(found[::2], found[1::2], strict=True)
    return [int(pid) for parent, pid in pairs if int(parent) == process.pid]


def take_signals():
    for name in WARNINGS:  # pytest may run in the background or under nohup.
        signal.signal(signal.Signals[name], signal.SIG_DFL)


@needs_posix
@pytest.mark.parametrize("whom", ["run", "the group", "every process", "a group that the job left"])
def test_each_signal_reaches_the_job_once(whom):
    job = [*RUN, *python(LISTENER), *(["leave"] if "left" in whom else [])]
    options = {"start_new_session": True, "preexec_fn": take_signals}
    with subprocess.Popen(job, stdout=subprocess.PIPE, text=True, **options) as process:
        assert process.stdout.readline() == "ready\n"
        wait_until(lambda: len(children(process)) == 2)
        everyone = [*children(process), process.pid]
        if "left" in whom:
            wait_until(lambda: len(set(map(os.getpgid, everyone))) == 3)
        targets = {"run": [process.pid], "every process": everyone}.get(whom, [-process.pid])
        for name in WARNINGS:
            for target in targets:
                os.kill(target, signal.Signals[name])
            assert process.stdout.readline() == f"{name}\n"
        process.send_signal(signal.SIGVTALRM)
        assert process.stdout.read() == ""
    assert process.returncode == 0 and verdict() == ("interrupted", "left after SIGINT", None)


@needs_posix
@pytest.mark.parametrize(
    ("start", "name", "items", "expected"),
    [
        ([], "SIGTERM", 1, ("interrupted", "left after SIGTERM", "train")),
        ([], "SIGUSR1", 1, ("interrupted", "left after SIGUSR1", "train")),
        ([], "SIGUSR1", 9, ("finished", None, "train")),
        (["nohup"], "SIGHUP", 9, ("finished", None, "train")),
    ],
)
def test_a_job_that_saves_on_a_signal_and_exits_with_0(start, name, items, expected):
    job = python(f"""
        import os, signal, time, tqdm
        got = []
        signal.signal(signal.{name}, lambda *_: got.append(1))
        for step in tqdm.trange(3, desc="train"):
            if step == 0:
                os.kill(os.getppid(), signal.{name})
            while not got:
                time.sleep(0.01)
            if step == {items}:
                break
        [*tqdm.trange(1, desc="save")]
    """)
    assert run(*start, *RUN, *job).returncode == 0 and verdict() == expected


TRAIN = """
import os, sys, tqdm
how = sys.argv[1]
assert how != "early", "no data"
for step in tqdm.trange(3, desc=os.environ.get("LABEL")):
    assert (how, step) != ("raise", 1), "boom"
    if (how, step) == ("kill", 1):
        os.kill(os.getpid(), 9)
assert how != "late", "no room"
"""
SCRIPTS = {
    "train early | tee log": ("failed", "AssertionError: no data", None),
    "train kill; echo done": ("failed", "killed with its bar open", "train"),
    "train raise; score": ("failed", "AssertionError: boom", "train"),
    "train late; score": ("failed", "AssertionError: no room", "train"),
    "LABEL=; train raise; score": ("failed", "AssertionError: boom", None),
    "train kill || train raise || train well": ("finished", None, "train"),
    "train early || train well": ("finished", None, "train"),
    "train well; train early; true": ("failed", "AssertionError: no data", "train"),
}


@needs_posix
@pytest.mark.parametrize("text", SCRIPTS)
def test_a_shell_script_that_hides_the_status(text):
    Path("train.py").write_text(TRAIN)
    functions = """
        export LABEL=train
        train() { "$0" train.py $1; }
        score() { "$0" -c "import tqdm; [*tqdm.trange(5, desc='${LABEL:+score}')]"; }
    """
    done = run(*RUN, "sh", "-c", functions + text, sys.executable)
    assert done.returncode == 0 and verdict() == SCRIPTS[text]


@pytest.mark.parametrize(
    ("left", "again", "expected"),
    [(-1, -1, "finished"), (500, -1, "stopped"), (500, 700, "finished"), (9, 700, "finished")],
)
def test_thousands_of_short_bars(left, again, expected):
    job = python(f"""
        from tqdm import trange
        for index in range(2000):
            name = "odd" if index in ({left}, {again}) else str(index).translate("abcdefghij" * 6)
            for _ in trange(2, desc=name):
                if index == {left}:
                    break
    """)
    run(*RUN, *job)
    assert verdict()[0] == expected and os.path.getsize("run.jsonl") < 1e6


def test_a_bar_with_a_record_of_its_own_goes_to_both():
    source = "from progressbar_kit import track; [*track('ab', 'train', record='{}.jsonl')]"
    run(*RUN, *python(source.format("own")))
    assert verdict() == ("finished", None, "train") and '"end"' in Path("own.jsonl").read_text()
    run(*RUN, *python(source.format("./run")))
    assert [line["event"] for line in lines()] == ["job_start", "start", "end", "job_end"] * 2


@needs_posix
def test_the_slurm_recipe_submits_again_what_has_failed_and_is_not_queued(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "watching.rst").read_text("utf-8")
    recipe = re.search(r"(?s)for record in .*?done\n", manual)[0]
    tools = {
        "progressbar-kit": f'exec "{sys.executable}" -m progressbar_kit "$@"',
        "squeue": 'test "$*" = "--me --noheader --format=%j" && printf "a\\nlr,queued\\n"',
        "sbatch": 'echo "$1"',
    }
    for name, source in tools.items():
        Path(name).write_text(f"#!/bin/sh\n{source}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, job in (("a,b", "false"), ("lr,queued", "false"), ("well", "true")):
        run(*KIT, "run", "--record", f"sweep/{name}.jsonl", job)
    assert run("sh", "-ec", recipe).stdout == "--job-name=a,b\n"


def test_a_job_that_leaves_by_os_exit_was_not_killed():
    job = python("""
        import os, tqdm
        for step in tqdm.trange(3, desc="train"):
            os._exit(0)
    """)
    assert run(*RUN, *job).returncode == 0 and verdict() == ("stopped", None, "train")


@needs_posix
def test_a_script_with_no_first_line_is_run_as_by_env():
    Path("job").write_text('echo "$@"')
    Path("job").chmod(0o755)
    assert run(*RUN, "./job", "a b").stdout == "a b\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("given", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_job_keeps_its_locale(given):
    done = run(*RUN, "env", env={"LANG": "C", "PATH": os.environ["PATH"], **given})
    assert dict(re.findall(r"^(LC_\w+)=(.*)", done.stdout, re.M)) == given


def test_a_forgotten_file_name_does_not_spoil_the_script():
    Path("train.sh").write_text(source := "#!/bin/sh\ntouch ran\n")
    done = run(*KIT, "run", "--record", "./train.sh", "config.yaml")
    assert done.returncode == 2 and "./train.sh: it holds something other" in done.stderr
    assert Path("train.sh").read_text() == source


def test_the_folder_of_the_record_is_made():
    assert run(*KIT, "run", "--record", "a/b/run.jsonl", *python("")).returncode == 0
    assert "job_end" in Path("a/b/run.jsonl").read_text()


@pytest.mark.parametrize("module", ["tqdm", "lightning", "keras"])
def test_a_version_that_we_cannot_follow_is_left_alone(module):
    Path(f"{module}.py").write_text("__version__ = '1.0.2'")
    done = run(*RUN, *python(f"import {module}; print('ran')"))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "ran\n", 1)
    assert f"{module} 1.0.2 is left alone: it is older than" in done.stderr


@pytest.mark.interpreter
def test_no_file_of_the_job_is_run_in_place_of_a_standard_module(pty, tmp_path):
    """The job has a file for each standard module that it does not need itself."""
    needed = run(*python("import sys, tqdm; [*tqdm.trange(1)]; print(*sys.modules)")).stdout.split()
    for name in filter(find_spec, sys.stdlib_module_names - {*needed, "runpy"}):
        Path(f"{name}.py").write_text(f"open('ran', 'a').write('{name} '); MINE = True")
    own = next(name for name in ("json", "mmap") if name not in needed)  # We import it too.
    Path("train.py").write_text(
        f"import {own} as own, os, time, tqdm\n"
        "for step in tqdm.tqdm('ab', 'été'):\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "import statistics, random\n"
        "assert own.MINE and statistics.MINE and own is __import__(own.__name__)"
    )
    terminal = pty("", command=lambda _: [*RUN, sys.executable, "train.py"])
    terminal.wait_for("été .*─")
    terminal.finish()
    assert set(Path("ran").read_text().split()) <= {own, "statistics", "random"}
    assert verdict() == ("finished", None, "été")


@needs_posix
@pytest.mark.parametrize("name", ["TERM", "KILL", "PIPE"])
def test_run_dies_of_the_jobs_signal(tmp_path, name):
    (tmp_path / "job").write_text(f"#!/bin/sh\nkill -{name} $$")
    (tmp_path / "job").chmod(0o755)
    done = run(*RUN, "./job")
    assert (done.returncode, done.stderr) == (-signal.Signals[f"SIG{name}"], "")
    assert verdict() == ("failed", f"killed by SIG{name}", None)


def test_ctrl_c_on_a_terminal(pty):
    source = "from tqdm import tqdm\nfor item in tqdm('ab', 'train'): hold()"
    terminal = pty(source, command=lambda job: RUN + job)
    terminal.wait_for(r"train .*─")
    terminal.type("\x03")
    terminal.finish(-signal.SIGINT, release=False)
    assert terminal.text.count("Traceback") == 1
    assert verdict() == ("failed", "KeyboardInterrupt", "train")


def test_a_command_that_is_not_found():
    done = run(*RUN, "no-such-command")
    assert done.stderr == "progressbar_kit: cannot run no-such-command: command not found\n"
    assert done.returncode == 127 and verdict() == ("failed", "exit status 127", None)


@pytest.mark.parametrize(("rank", "status", "printed"), [("0", 2, ""), ("1", 0, "ran\n")])
def test_a_record_that_cannot_be_opened_matters_only_on_rank_0(monkeypatch, rank, status, printed):
    monkeypatch.setenv("PMI_RANK", rank)
    Path("file").touch()
    done = run(*KIT, "run", "--record", "file/run.jsonl", *python("print('ran')"))
    assert (done.returncode, done.stdout) == (status, printed)
    said = "cannot record in file/run.jsonl" if status else "this is rank 1, and only rank 0"
    assert said in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk():
    done = run(*KIT, "run", "--record", "/dev/full", "echo", "ran")
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


def test_a_hung_disk_is_not_waited_for(monkeypatch):
    append, is_back = job_record.append, threading.Event()
    monkeypatch.setattr(job_record, "_TIMEOUT", 0.01)
    monkeypatch.setattr(record_file, "append", lambda *both: is_back.wait() and append(*both))
    job_record.JobRecord("run.jsonl").end(0, {})
    assert not os.path.exists("run.jsonl")
    is_back.set()
    wait_until(lambda: os.path.exists("run.jsonl") and "job_end" in Path("run.jsonl").read_text())


def test_signs_of_life_and_the_end_repeat_the_longest_bar(monkeypatch, make_bar, steps):
    assert job_record._SECONDS_BETWEEN_SIGNS_OF_LIFE < 20
    monkeypatch.setattr(job_record, "_SECONDS_BETWEEN_SIGNS_OF_LIFE", 0.001)

    monkeypatch.setenv("_PROGRESSBAR_KIT_LAUNCHED", os.path.abspath("run.jsonl"))

    def bar(label, seconds):
        with make_bar(1, label=label, record="run.jsonl") as made:
            steps(made, 1, seconds)

    bar("of an earlier job", 99)
    record = job_record.JobRecord("run.jsonl")
    for label, seconds in (("load", 2), ("train", 9), ("save", 1)):
        bar(label, seconds)
    wait_until(lambda: '"summary": [{' in Path("run.jsonl").read_text())
    record.end(0, {})
    assert [line["label"] for line in lines()[-1]["summary"]] == ["train", "save"]


@needs_posix
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_watch_follows_a_job_with_a_pool_to_its_end(tmp_path, monkeypatch, capsys, method):
    source = f"""
        import multiprocessing
        from tqdm import tqdm
        def work(item):
            list(tqdm("ab", "worker"))
        if __name__ == "__main__":
            list(tqdm("ab", "load"))
            hold("load")
            with tqdm(desc="main", total=2) as bar:
                hold("main")
                with multiprocessing.get_context("{method}").Pool(1) as pool:
                    pool.map(work, range(3))
                bar.update()
            sys.exit(3)
    """
    shown, sleep = [], command.sleep

    def release_the_bars_that_were_shown(seconds):
        shown.append(capsys.readouterr().out)
        for label in re.findall(r"(load(?=: Finished)|main)", shown[-1]):
            (tmp_path / label).touch()
        sleep(0.02)

    monkeypatch.setattr(command, "_SECONDS_FOR_ANOTHER_RUN", -1)
    monkeypatch.setattr(command, "sleep", release_the_bars_that_were_shown)
    with subprocess.Popen(RUN + script(tmp_path, source), stderr=subprocess.DEVNULL) as job:
        try:
            assert command.main(["run.jsonl"], "watch") == 1
        finally:
            job.terminate()
    text = "".join(shown) + capsys.readouterr().out
    assert "main: Stopped" in text and "worker" not in text and text.endswith("exit status 3\n")
    assert sum(line["event"] == "end" and line["worker"] for line in lines()) == 3

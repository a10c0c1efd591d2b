import asyncio
import io
import re
import sys

import pytest
from following import closings
from harness import is_plain, run

real = pytest.importorskip("tqdm")

from progressbar_kit import ProgressBar
from progressbar_kit.integrations.tqdm import install, tqdm, trange


def test_it_is_a_tqdm(out):
    with tqdm(total=10, file=out, desc="fit", ncols=3, colour="red", bar_format="{n}") as bar:
        bar.update(7)
        bar.reset(total=4)
        bar.update(4)
        bar.set_postfix(loss=0.25, step=3, kind="a", refresh=False)
        bar.set_description("tune")
        assert isinstance(bar, real.tqdm) and (bar.n, bar.format_dict["total"]) == (4, 4)
        tqdm.write("mine", file=out)
    mine, closing = out.getvalue().splitlines()
    assert re.fullmatch(r"tune: Finished 4 iter in .* kind=a loss=0.25 step=3", closing)
    assert mine == "mine" and is_plain(out.getvalue())


def test_its_options(out, capsys):
    assert list(trange(3)) == [0, 1, 2] and capsys.readouterr().err.startswith("Finished 3")
    for quiet in ({"disable": True}, {"disable": None}, {"leave": False}, {"delay": 60}):
        assert len(list(trange(3, file=out, **quiet))) == 3
    assert out.getvalue() == ""
    with tqdm.wrapattr(io.BytesIO(bytes(2_000_000)), "read", total=2_000_000, file=out) as file:
        file.read()
    for _ in tqdm(iter("abc"), file=out):
        break
    with pytest.raises(KeyError), tqdm(total=3, initial=1, file=out):
        raise KeyError
    assert closings(out) == ["Finished 2.00 MB", "Stopped at 0 iter", "Failed (KeyError) at 1 iter"]


def test_install_and_its_undoing(out):
    from tqdm.asyncio import tqdm as for_asyncio
    from tqdm.auto import tqdm as automatic

    async def gather():
        return await for_asyncio.gather(*(asyncio.sleep(0, n) for n in range(3)), file=out)

    before, theirs = dict(vars(real.tqdm)), io.StringIO()
    earlier = real.tqdm(total=1, file=theirs)
    with install():
        install().close()
        assert list(automatic("ab", file=out)) == ["a", "b"] and asyncio.run(gather()) == [0, 1, 2]
        earlier.update()
        earlier.close()
        later = real.tqdm(total=2, file=out, leave=False)
    assert closings(out) == ["Finished 2 iter", "Finished 3 iter"] and is_plain(out.getvalue())
    assert "100%|" in theirs.getvalue()
    later.refresh()
    assert "0/2" in out.getvalue()
    later.close()
    assert all(
        vars(real.tqdm)[name] is method for name, method in before.items() if callable(method)
    )


CLIENTS = {
    "tqdm.contrib.concurrent": """
        from tqdm.contrib.concurrent import process_map, thread_map
        def main():
            assert thread_map(abs, range(5)) == process_map(abs, range(5), max_workers=2)
    """,
    "pandas": """
        import pandas, tqdm
        def main():
            tqdm.tqdm.pandas()
            pandas.Series(range(5)).progress_apply(abs)
            from progressbar_kit.integrations.tqdm import tqdm as ours
            ours.pandas()
            pandas.DataFrame({"a": range(5)}).progress_apply(sum, axis=1)
    """,
    "huggingface_hub": """
        from huggingface_hub.utils import tqdm
        def main():
            list(tqdm(range(5), name="hub"))
            with tqdm(total=5, desc="") as bar:
                bar.update(5)
    """,
}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients(tmp_path, client):
    pytest.importorskip(client)
    installing = """
        if __name__ == "__main__":
            from progressbar_kit.integrations.tqdm import install
            install()
            main()
    """
    done = run(tmp_path, CLIENTS[client], installing)
    assert done.stderr.count("Finished 5 iter") == 2 and is_plain(done.stderr) and not done.stdout


POOL = """
    import multiprocessing, tqdm
    def work(index):
        for item in tqdm.trange(4, desc=f"shard {index}", position=index):
            if item == 3:
                hold()
    if __name__ == "__main__":
        if "_PROGRESSBAR_KIT_STARTUP" not in os.environ:
            from progressbar_kit.integrations.tqdm import install
            install()
        with multiprocessing.get_context(METHOD).Pool(2) as pool:
            pool.map(work, range(2), chunksize=1)
            pool.close(), pool.join()  # A worker that is killed leaks the lock of its tqdm.
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("way", [[], [sys.executable, "-m", "progressbar_kit", "run"]])
def test_the_bars_of_a_pool_get_rows(pty, method, way):
    terminal = pty(POOL.replace("METHOD", repr(method)), command=lambda job: way + job)
    terminal.wait_for(r"(^ *shard \d .*─.* 3/4.*\n?){2}")
    assert terminal.finish() == [] and b"it/s" not in terminal.raw


def lines_halfway(screen, tick):
    with install(), ProgressBar(2):
        for index in real.tqdm(range(100), "library", leave=False):
            if index == 50:
                tick(3)
                lines = screen.lines
    return lines


def test_a_librarys_bar_nests_in_the_block(terminal, tick):
    screen = terminal()
    lines = lines_halfway(screen, tick)
    assert len(lines) == 2 and "0/2" in lines[0] and re.match(r" *library .* 50%", lines[1])
    assert len(screen.lines) == 1 and b"it/s" not in screen.raw


def test_a_librarys_bar_is_live_in_a_log(terminal, tick, monkeypatch):
    monkeypatch.setenv("CI", "true")
    screen = terminal(columns=120)
    assert "] library:  50.00% | 50 iter / 100 iterations" in "".join(lines_halfway(screen, tick))
    screen.read()
    assert is_plain(screen.raw.decode().replace("\r\n", "\n"))

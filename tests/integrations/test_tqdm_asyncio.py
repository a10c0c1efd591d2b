"""Our tqdm class does for asyncio what the class of `tqdm.auto` does."""

import asyncio

import pytest
from following import closings
from harness import run

automatic = pytest.importorskip("tqdm.auto")

from progressbar_kit.integrations.tqdm import tqdm


def test_it_has_every_public_name():
    assert [name for name in dir(automatic.tqdm) if name[0] != "_" and name not in dir(tqdm)] == []


def test_gather_and_as_completed(out):
    async def main():
        jobs = [asyncio.sleep(0.003 - n / 1000, n) for n in range(3)]
        assert await tqdm.gather(*jobs, desc="all", file=out) == [0, 1, 2]
        jobs = [asyncio.sleep(0, n) for n in range(2)]
        assert {await job for job in tqdm.as_completed(jobs, file=out)} == {0, 1}

    asyncio.run(main())
    assert closings(out) == ["all: Finished 3 iter", "Finished 2 iter"]


def test_async_for(out):
    async def letters(error=None):
        for letter in "ab":
            yield letter
        if error:
            raise error

    async def collect(source, **options):
        return [letter async for letter in tqdm(source, file=out, **options)]

    for source in (letters(), "ab"):
        assert asyncio.run(collect(source, total=9)) == ["a", "b"]
    assert asyncio.run(collect(letters(), disable=True)) == ["a", "b"]
    with pytest.raises(KeyError):
        asyncio.run(collect(letters(KeyError)))
    assert closings(out) == ["Finished 2 iter", "Finished 2 iter", "Failed (KeyError) at 2 iter"]


def test_send(out):
    def echo():
        yield (yield)

    next(source := echo())
    with tqdm(source, file=out) as bar:
        assert bar.send("back") == "back"


def test_a_plain_loop_neither_imports_asyncio_nor_starts_its_source_twice(tmp_path):
    source = """
        from progressbar_kit.integrations.tqdm import tqdm
        class Loader:
            def __iter__(self):
                print("started")
                return iter("ab")
        list(tqdm(Loader()))
        print("asyncio" in sys.modules)
    """
    assert run(tmp_path, source).stdout == "started\nFalse\n"

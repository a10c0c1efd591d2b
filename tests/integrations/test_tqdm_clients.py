"""What libraries do with tqdm. Each case runs on tqdm itself, and then under `install`."""

import asyncio
import gc
import io
import json
import re
import threading
import weakref
from contextlib import suppress

import pytest
from following import closings
from harness import TIMEOUT, run

real = pytest.importorskip("tqdm")

from tqdm.asyncio import tqdm as for_asyncio

from progressbar_kit import ProgressBar, track
from progressbar_kit.integrations.tqdm import install

tqdm = real.tqdm


def both(case):
    """Run ``case(file)`` twice. Return tqdm's last frame and our output. The results must agree."""
    theirs, ours = io.StringIO(), io.StringIO()
    expected = case(theirs)
    with install():
        assert case(ours) == expected
    return theirs.getvalue().rstrip("\n").rpartition("\r")[2], ours


def failing():
    yield 1
    raise KeyError("mine")


def source_raises(file):
    list(tqdm(failing(), file=file))


def source_raises_in_a_block(file):
    with tqdm(failing(), file=file) as bar:
        list(bar)


def body_raises_in_a_block(file):
    with tqdm(iter("abc"), file=file) as bar:
        for letter in bar:
            {"a": 1}[letter]


def closed_in_finally(file):
    bar = tqdm(file=file)
    try:
        bar.update()
        raise KeyError
    finally:
        bar.close()


def async_source_raises(file):
    async def loop():
        async for _ in for_asyncio(failing(), file=file):
            pass

    asyncio.run(loop())


@pytest.mark.parametrize(
    "loop",
    [
        *(source_raises, source_raises_in_a_block, async_source_raises),
        *(body_raises_in_a_block, closed_in_finally),
    ],
)
def test_an_exception_that_can_be_seen_is_a_failure(loop):
    def case(file):
        with pytest.raises(KeyError) as caught:
            loop(file)
        return caught.value.args

    assert closings(both(case)[1]) == ["Failed (KeyError) at 1 iter"]


def test_a_loop_that_is_left_never_says_finished():
    def case(file):
        with suppress(KeyError):
            for letter in tqdm(iter("abc"), file=file):
                {"a": 1}[letter]
        with tqdm(iter("abc"), file=file) as bar:
            for _ in bar:
                break
        return bar.n, bar.disable

    assert closings(both(case)[1]) == ["Stopped at 1 iter", "Stopped at 0 iter"]


def test_an_unrelated_exception_is_no_failure():
    def case(file):
        earlier, dropped = tqdm("a", file=file), tqdm(file=file, initial=3)
        try:
            raise KeyError
        except KeyError:
            list(earlier)
            tqdm(file=file, initial=2).close()
            del dropped

    assert closings(both(case)[1]) == ["Finished 1 iter", "Finished 2 iter", "Finished 3 iter"]


def test_an_iterator_outlives_its_bar():
    def case(file):
        items = iter(bar := tqdm("ab", file=file))
        bar.close()
        return list(items)

    assert closings(both(case)[1]) == ["Stopped at 0 iter"]


def test_a_source_that_ends_short_has_finished():
    async def loop(file):
        return [item async for item in for_asyncio(iter("abc"), total=9, file=file)]

    def case(file):
        with tqdm(iter("ab"), total=9, file=file) as bar:
            list(bar)
        return list(tqdm(iter("a"), total=9, file=file)), asyncio.run(loop(file))

    assert closings(both(case)[1]) == ["Finished 2 iter", "Finished 1 iter", "Finished 3 iter"]


@pytest.mark.parametrize("done", [0, 4, 10])
def test_a_bar_that_was_left_open_does_not_demote_later_bars(out, done):
    with install():
        left_open = tqdm(total=10, file=out, leave=False)
        left_open.update(done)
        list(track(range(3), "train", out=out))
        left_open.close()
    assert closings(out) == ["train: Finished 3 iter"]


def test_bars_inside_a_loop_or_a_block_are_nested(out):
    with install():
        for _ in tqdm("a", file=out):
            list(track("abc", out=out))
        with tqdm(file=out, initial=2):
            list(track("abc", out=out))
    assert closings(out) == ["Finished 1 iter", "Finished 2 iter"]


INSTALLED = """
    from tqdm.auto import tqdm
    from progressbar_kit.integrations.tqdm import install
    install()
"""
# This is what huggingface_hub.snapshot_download does.
DOWNLOAD = """
    from tqdm.contrib.concurrent import thread_map
    form = "{l_bar}{bar}| {n_fmt:>5}B / {total_fmt:>5}B{postfix:>12}"
    bars = [tqdm(desc=name, total=0, unit="B", unit_scale=True, bar_format=form) for name in "XY"]
    def fetch(size):
        bars[0].total += size
        bars[0].update(size)
    thread_map(fetch, [500], desc="Fetching")
"""


def test_a_complete_and_idle_bar_leaves_the_block_until_it_moves(terminal, tick):
    def shown():
        return re.findall(r"^([XY]) .*?(\d+%|$)", screen.text, re.MULTILINE)

    screen = terminal()
    with install():
        bars = [tqdm(desc=name, total=0, unit="B", unit_scale=True) for name in "XY"]
        bars[0].total += 500
        bars[0].update(500)
        tick(0.1)
        assert shown() == [("X", "100%"), ("Y", "")]
        with ProgressBar(2, label="train") as bar:
            bar.update()
            tick(2)
            assert shown() == [] and screen.text.startswith("train")
            bars[0].total += 500
            tick(0.1)
            assert shown() == [("X", "50%")]
            bar.update()
        assert re.match(r"train.* Finished 2 iter", screen.text)
        for left_open in bars:
            left_open.close()


def test_a_bar_whose_text_is_its_news_stays_in_the_block(terminal, tick):
    screen = terminal()
    with install():
        status = tqdm(total=0, bar_format="{desc}", desc="   status")
        busy, idle = tqdm(total=0, desc="busy"), tqdm(total=0, desc="idle")
        tick(0.1)
        assert "idle" in screen.text
        for step in range(4):
            busy.set_postfix(step=step)
            tick(0.5)
        assert re.match(r"   status.*\nbusy", screen.text) and "idle" not in screen.text
        for bar in (status, busy, idle):
            bar.close()


def test_a_later_crash_is_not_blamed_on_a_complete_bar(tmp_path):
    done = run(tmp_path, INSTALLED, DOWNLOAD, "1 / 0", status=1)
    assert "X: Finished 500 B" in done.stderr and "Failed" not in done.stderr


def test_reset_starts_a_new_clock_and_the_log_keeps_its_pace(tick, out, monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_MODE", "json")
    with install(), tqdm(total=5, file=out) as bar:
        for _ in range(3):
            bar.reset()
            tick(0.75)
        bar.reset(total=7)
        tick(0.25)
        bar.update(7)
    frame, end = map(json.loads, out.getvalue().splitlines())
    assert (frame["elapsed"], end["elapsed"], end["iteration"]) == (0.75, 0.25, 7)


@pytest.mark.parametrize(
    ("scale", "steps", "by_tqdm", "by_us"),
    [
        (64, 10, "640/640", "640"),
        (0.5, 10, "5.0/5.0", "5"),
        (True, 1500, "1.50k/1.50k", "1.50K"),
        (False, 1500, "1500/1500", "1500"),
    ],
)
def test_unit_scale(scale, steps, by_tqdm, by_us):
    def case(file):
        with tqdm(total=steps, unit_scale=scale, unit="img", file=file) as bar:
            bar.update(steps)
        return bar.n

    theirs, ours = both(case)
    assert by_tqdm in theirs and closings(ours) == [f"Finished {by_us} img"]


@pytest.mark.parametrize("text", ["1.10", "12e34", "007", "nan", "1_0", "a, b=c"])
@pytest.mark.parametrize("how", ["set_postfix", "set_postfix_str", "postfix="])
def test_text_in_a_postfix_stays_as_it_was_given(text, how):
    def case(file):
        with tqdm(file=file, postfix={"v": text} if how == "postfix=" else None) as bar:
            if how == "set_postfix":
                bar.set_postfix(v=text, refresh=False)
            elif how == "set_postfix_str":
                bar.set_postfix_str(f"v={text}")
        return bar.postfix

    theirs, ours = both(case)
    expected = "v=a b=c" if (how, text) == ("set_postfix_str", "a, b=c") else f"v={text}"
    assert f"v={text}" in theirs and ours.getvalue().endswith(f") {expected}\n")


def test_numbers_in_a_postfix_stay_numbers(out, monkeypatch):
    monkeypatch.setenv("PROGRESSBAR_KIT_MODE", "json")
    with install(), tqdm(file=out) as bar:
        bar.set_postfix({"loss": 0.123456}, step=12345, version="1.5")
    assert json.loads(out.getvalue())["metrics"] == {
        "loss": 0.123456,
        "step": 12345,
        "version": "1.5",
    }


@pytest.mark.parametrize("outer", [list, tqdm])
def test_values_in_a_long_description_are_shown(terminal, tick, outer):
    screen = terminal()
    with install():
        for _ in outer([0]):
            for _ in tqdm([0], " ".join(f"metric{n}=0.{n}25" for n in range(9))):
                tick(0.1)
                assert re.search(r"(?s)0/1.*metric0 0.025.*metric8 0.825", screen.text)


class Finding(tqdm):
    @property
    def format_dict(self):
        return {**super().format_dict, "found": self.n * 7}


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}, {found:03d} found]", "014 found"),
        ("GPU {{0}}: {percentage:3.0f}%|{bar}{r_bar}", "GPU {0}: 100%"),
        ("{l_bar}\x1b[32m{bar}\x1b[39m{r_bar}", None),
        ("\x1b[1;32m{n_fmt} files found\x1b[0m {bar}", "2 files found"),
        ("{desc}: {n} of {total} shards", "2 of 2 shards"),
        ("{bar} {postfix[0]}={postfix[1][value]:.1f}", "lr=0.5"),
        ("{l_bar}{bar}| {n_fmt:>5}B / {total_fmt:>5}B [{elapsed}<{remaining}, {rate_fmt}]", None),
    ],
)
def test_what_a_bar_format_adds_is_shown(form, note):
    def case(file):
        postfix = ["lr", {"value": 0}] if "postfix" in form else None
        for _ in Finding("ab", file=file, bar_format=form, postfix=postfix):
            if postfix:
                postfix[1]["value"] += 0.25

    theirs, ours = both(case)
    assert re.findall(r"note=(.*)", ours.getvalue()) == ([note] if note else [])
    assert (note or "") in theirs


@pytest.mark.parametrize("leave", [True, False])
def test_leave_may_be_set_later(leave):
    def case(file):
        with tqdm(total=1, file=file, leave=not leave) as bar:
            bar.update()
            bar.leave = leave

    theirs, ours = both(case)
    assert bool(theirs.strip()) == bool(ours.getvalue()) == leave


def test_leave_none_keeps_only_the_topmost_bar():
    def case(file):
        outer = tqdm(desc="outer", file=file, leave=None)
        list(tqdm("ab", file=file, leave=None))
        outer.close()

    theirs, ours = both(case)
    assert theirs.startswith("outer") and closings(ours) == ["outer: Finished 0 iter"]


def test_a_file_of_its_own_is_written_on_any_rank(monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    theirs, ours = both(lambda file: list(tqdm("ab", file=file)))
    assert "2/2" in theirs and closings(ours) == ["Finished 2 iter"]
    with install():
        list(tqdm("ab"))
        monkeypatch.setenv("PROGRESSBAR_KIT_MODE", "off")
        list(tqdm("ab", file=ours))
    assert capsys.readouterr() == ("", "") and len(closings(ours)) == 1


@pytest.mark.parametrize("method", ["status_printer", "display"])
def test_a_subclass_that_draws_elsewhere_is_left_to_tqdm(method):
    def case(file):
        received = []

        def display(self, *args, **kwargs):
            received.append(str(self))
            return tqdm.display(self, *args, **kwargs)

        own = {"status_printer": lambda self, file: received.append, "display": display}
        list(type("Window", (tqdm,), {method: own[method]})("ab", file=file, mininterval=0))
        assert "2/2" in received[-1]
        return [re.search(r"\d/2", text)[0] for text in received]

    assert closings(both(case)[1]) == []


def test_bars_in_reference_cycles_are_collected():
    def case(file):
        bars = []

        def litter():
            for _ in range(5):
                bar = tqdm(total=2, file=file)
                bar.update(2)
                bar.owner = {"bar": bar}
                bars.append(weakref.ref(bar))

        threads = [threading.Thread(target=litter) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        gc.collect()
        return [bar() for bar in bars]

    assert closings(both(case)[1]) == ["Finished 2 iter"] * 20


def test_a_bar_that_is_collected_does_not_wait_for_tqdms_lock(out):
    with install():
        bars = [tqdm(file=out, initial=1)]
        dropper = threading.Thread(target=bars.clear)
        with tqdm.get_lock():
            dropper.start()
            dropper.join(TIMEOUT)
            assert closings(out) == ["Finished 1 iter"]

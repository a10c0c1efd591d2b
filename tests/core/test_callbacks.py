import asyncio
import functools

import pytest

from progressbar_kit import ProgressBar, track
from progressbar_kit.callbacks import Callback, LambdaCallback, TrainingTimer

HOOKS = [name for name in vars(Callback) if name.startswith("on_")]
WHOLE = [
    "train_start",
    "epoch_start 0",
    "batch_start 0 0",
    "batch_end 0 0",
    "batch_start 0 1",
    "batch_end 0 1",
    "epoch_end 0",
    "epoch_start 1",
    "batch_start 1 0",
    "batch_end 1 0",
    "batch_start 1 1",
    "batch_end 1 1",
    "epoch_end 1",
    "train_end",
]


def recorder(events, act_at=None, action=ProgressBar.stop):
    def record(hook, bar, *indexes):
        events.append(" ".join([hook.removeprefix("on_"), *map(str, indexes)]))
        if events[-1] == act_at:
            action(bar)

    return LambdaCallback(**{hook: functools.partial(record, hook) for hook in HOOKS})


def by_epochs(bar):
    for _ in bar.epochs():
        for _ in bar.track("ab", skip_done=True):
            pass


def by_plain_loop(bar):
    for _ in range(bar.snapshot().epoch, 2):
        for _ in bar.track("ab", skip_done=True):
            pass


def by_async(bar):
    async def items():
        yield "a"
        yield "b"

    async def main():
        for _ in bar.epochs():
            async for _ in bar.track(items(), skip_done=True):
                pass

    asyncio.run(main())


def by_update(bar):
    while not bar.stopped and bar.snapshot().fraction < 1:
        bar.update()


def by_update_in_epochs(bar):
    for _ in bar.epochs():
        for _ in range(2 - bar.snapshot().iteration % 2):
            if not bar.stopped:
                bar.update()


TRACKING = [by_epochs, by_plain_loop, by_async]
DRIVERS = [*TRACKING, by_update, by_update_in_epochs]


def expected(events, drive):
    return [event for event in events if drive in TRACKING or "batch_start" not in event]


def drive_a_bar(drive, *callbacks, **options):
    options = {"epoch_length": 2, "mode": "off", "callbacks": callbacks, **options}
    with ProgressBar((2, "epoch"), **options) as bar:
        drive(bar)


@pytest.mark.parametrize("drive", DRIVERS)
def test_order(drive):
    drive_a_bar(drive, recorder(events := []))
    assert events == expected(WHOLE, drive)


@pytest.mark.parametrize("drive", DRIVERS)
def test_resuming(drive):
    drive_a_bar(drive, recorder(events := []), initial=3)
    assert events == expected(["train_start", "epoch_start 1", *WHOLE[-4:]], drive)


@pytest.mark.parametrize("drive", DRIVERS)
@pytest.mark.parametrize(
    ("stop_at", "then"),
    [
        ("train_start", ["train_end"]),
        ("epoch_start 1", ["epoch_end 1", "train_end"]),
        ("batch_start 1 0", ["batch_end 1 0", "epoch_end 1", "train_end"]),
        ("batch_end 0 0", ["epoch_end 0", "train_end"]),
        ("batch_end 0 1", ["epoch_end 0", "train_end"]),
        ("epoch_end 0", ["train_end"]),
        ("train_end", []),
    ],
)
def test_a_stop_from_each_hook(drive, stop_at, then):
    drive_a_bar(drive, recorder(events := [], stop_at))
    whole = expected(WHOLE, drive)
    assert events == (whole[: whole.index(stop_at) + 1] + then if stop_at in whole else whole)


@pytest.mark.parametrize("drive", DRIVERS)
@pytest.mark.parametrize("raise_at", ["train_start", "batch_end 0 1", "epoch_end 0", "train_end"])
def test_an_exception_reaches_the_caller_and_the_run_still_ends(drive, raise_at, out):
    callback = recorder(events := [], raise_at, lambda bar: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        drive_a_bar(drive, callback, mode="plain", out=out)
    whole = expected(WHOLE, drive)
    assert events == list(dict.fromkeys([*whole[: whole.index(raise_at) + 1], "train_end"]))
    assert out.getvalue().startswith("Failed (ZeroDivisionError)")


def test_top_level_track_is_one_epoch():
    list(track("ab", mode="off", callbacks=[recorder(events := [])]))
    assert events == [*WHOLE[:7], "train_end"]


def test_a_jump_passes_every_epoch():
    drive_a_bar(lambda bar: bar.update(4), recorder(events := []))
    assert [event for event in events if "batch" not in event] == [
        event for event in WHOLE if "batch" not in event
    ]


def test_list_order():
    calls = []
    drive_a_bar(by_update, *(LambdaCallback(lambda bar, n=n: calls.append(n)) for n in range(3)))
    assert calls == [0, 1, 2]


@pytest.mark.parametrize("function", [lambda bar: None, lambda a, b, c, d: None, 5])
def test_a_function_that_does_not_fit_its_hook(function):
    with pytest.raises(ValueError, match="on_batch_end must be a function of 3 arguments"):
        LambdaCallback(on_batch_end=function)


@pytest.mark.parametrize("timer_first", [True, False])
def test_training_timer(clock, capsys, timer_first):
    timer = TrainingTimer()
    tick = LambdaCallback(on_batch_end=lambda *_: setattr(clock, "now", clock.now + 30))
    callbacks = [timer, tick, recorder([], "batch_end 1 0")][:: 1 if timer_first else -1]
    drive_a_bar(by_epochs, *callbacks, clock=clock)
    assert (timer.start_time, timer.end_time, timer.training_time) == (0, 90, 90)
    drive_a_bar(by_epochs, timer, TrainingTimer(verbose=False), clock=clock)
    assert capsys.readouterr().out.splitlines() == [
        "Training stopped at epoch 1, batch 0",
        "Total training time: 0:01:30",
        "Total training time: 0:00:00",
    ]

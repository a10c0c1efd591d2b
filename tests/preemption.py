"""Break into a scenario at a chosen point, as a signal or another thread would.

Python runs a signal handler, or switches threads, when a function starts and when a call into C
returns. A profiler hears of both, so those events are the *points* of a scenario. Python also does
so at the end of a loop's body, which only the real signals of `storms.py` reach.
"""

import gc
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness import TIMEOUT

import progressbar_kit

PACKAGE = os.path.dirname(progressbar_kit.__file__)


def break_in(scenario, point, action, inside=""):
    """Run `scenario`, and call `action` at its `point`-th point. Return the points passed.

    Only the code of files whose paths start with `inside` has points.
    """
    passed = 0

    def on_event(frame, event, argument):
        nonlocal passed
        path = frame.f_code.co_filename
        if event in ("call", "c_return") and path.startswith(inside) and path != __file__:
            passed += 1
            if passed == point:
                action()

    gc.disable()  # A collection would run the finalizers of earlier scenarios in the middle.
    sys.setprofile(on_event)
    try:
        scenario()
    finally:
        sys.setprofile(None)
        gc.enable()
    return passed


def points(make_scenario, most=None, inside=""):
    """Return the numbers of all a scenario's points, or of a seeded sample of `most` of them."""
    make_scenario()()  # The first run imports modules and fills caches.
    every = range(1, break_in(make_scenario(), None, None, inside) + 1)
    assert every
    return sorted(random.Random(0).sample(every, min(most or len(every), len(every))))


def interrupt(scenario, point):
    """Run `scenario` until Ctrl-C arrives at `point`."""

    def press():
        raise KeyboardInterrupt

    def in_a_finalizer(unraisable):
        if unraisable.exc_type is not KeyboardInterrupt:  # Python only prints such an interrupt.
            hook(unraisable)

    hook, sys.unraisablehook = sys.unraisablehook, in_a_finalizer
    try:
        with suppress(KeyboardInterrupt):
            break_in(scenario, point, press)
    finally:
        sys.unraisablehook = hook


def switch(first, second, point):
    """Run `first`, and at its `point` inside the package, let another thread run `second`.

    `first` goes on when `second` has ended or needs a lock that `first` holds.
    """
    may_go_on, started = threading.Event(), []

    def notice_waiting(frame, event, function):
        lock = getattr(function, "__self__", None) if event == "c_call" else None
        if isinstance(lock, type(threading.RLock())) and function.__name__ == "acquire":
            if lock.acquire(blocking=False):
                lock.release()
            else:
                may_go_on.set()

    def run_second():
        sys.setprofile(notice_waiting)
        try:
            second()
        finally:
            sys.setprofile(None)
            may_go_on.set()

    def start_second():
        started.append(pool.submit(run_second))
        assert may_go_on.wait(TIMEOUT)

    with ThreadPoolExecutor(1) as pool:
        break_in(first, point, start_second, PACKAGE)
        (started[0] if started else pool.submit(second)).result(TIMEOUT)

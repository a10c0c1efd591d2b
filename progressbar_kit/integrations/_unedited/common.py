"""What the frameworks have in common under `run`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from ..._core.run import run_of
from ..._display.display import DISPLAY
from ...snapshot import Best
from .._follower import Follower

# These callbacks are recording a job that has output of its own, whose tqdms are not for us.
only_recording: WeakSet[object] = WeakSet()


@contextmanager
def harmless() -> Iterator[None]:
    """Keep a fault from the job, which has not asked for our code. It is also a decorator."""
    try:
        yield
    except Exception as error:
        DISPLAY.warn_once("framework", f"cannot follow the training: {error!r}")


def with_harmless_hooks(kind: type) -> type:
    """Apply `harmless` to the hooks that a callback's class has from our integration."""
    for name in dir(kind):
        hook: Callable[..., Any] = getattr(kind, name, None)  # type: ignore[assignment]
        if name.startswith("on_") and is_ours(hook):
            setattr(kind, name, harmless()(hook))
    return kind


def is_ours(thing: object) -> bool:
    """Say whether a class or a function is from this package, or from the job's copy of it."""
    return "progressbar_kit" in getattr(thing, "__module__", "")


def has_integration(callbacks: Iterable[object]) -> bool:
    return any(is_ours(base) for callback in callbacks for base in type(callback).__mro__)


def restore_best(follower: Follower, value: float | None) -> None:
    """Begin with the best value that the framework has from before a resume."""
    if follower.bar and follower.best_metric and follower.count and value is not None:
        values = {follower.best_metric: float(value)}
        run_of(follower.bar).meter.best.consider(values, None, follower.count, Best)

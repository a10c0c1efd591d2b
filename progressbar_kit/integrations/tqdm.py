"""A tqdm that draws through us, and `install`, which makes every tqdm in the process do so.

tqdm keeps all its own state and behaviour. Its drawing is turned off, and a bar of ours reads
that state whenever it is about to draw.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from .. import _checks as checks
from .._events import Outcome
from .._model.counter import snap
from .._run.driver import Driver
from ..bar import ProgressBar
from ..renderer import Renderer
from ._common import needs_extra

with needs_extra("tqdm"):
    from tqdm.std import tqdm as _base

__all__ = ["install", "tqdm", "trange"]

_UNITS = {"it": "iter", "iB": "B"}
_SHOWN = ("desc", "total", "unit", "postfix")
_MIRROR = "_progressbar_kit"  # the attribute of a tqdm whose drawing is ours
_NAMES = ("__init__", "__iter__", "__exit__", "close", "display", "clear", "moveto")
_attributes = {name: vars(_base)[name] for name in _NAMES}  # one is a descriptor
_originals: dict[str, Callable[..., Any]] = {name: getattr(_base, name) for name in _NAMES}
_installations: set[Installation] = set()


class _Mirror:
    """It holds the tqdm's attributes and not the tqdm, which must close when it is let go."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.iterated: float = 0  # tqdm's own loop brings `n` up to date only now and then
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self._state = state
        self._seen: tuple[object, ...] = ()
        self._bar = ProgressBar(
            initial=self._count(),
            out=getattr(state["fp"], "_wrapped", state["fp"]),
            leave=None if state["leave"] is None else bool(state["leave"]),
            delay=max(0, state["delay"]),
            renderer=Renderer(style="line"),
        )
        self._driver = Driver(self._bar)
        self._driver.follow(self._count, self.pull)
        self.pull()
        self._bar.__enter__()

    def pull(self) -> None:
        state = self._state
        with suppress(Exception):  # tqdm takes anything for these
            now = desc, total, unit, postfix = tuple(map(state.get, _SHOWN))
            if now != self._seen:
                self._seen = now
                self._bar.label = str(desc or "").strip().removesuffix(":") or None
                self._driver.set_unit(_UNITS.get(name := str(unit).strip(), name))
                self._driver.replace_metrics(_metrics(postfix))
                self._bar.total = snap(float(total)) if total and total > 0 else None

    def close(self) -> None:
        self._driver.close(self.outcome, self.error)

    def _count(self) -> float:
        try:
            return max(checks.number("n", float(self._state["n"])), self.iterated)
        except Exception:
            return self.iterated


def _metrics(postfix: object) -> dict[str, object]:
    """`set_postfix` has made them ``a=1, b=2``."""
    pairs = [part.partition("=") for part in str(postfix).split(", ")] if postfix else []
    if not all(name and sign for name, sign, _ in pairs):
        return {"note": str(postfix)}
    metrics: dict[str, object] = {}
    for name, _, text in pairs:
        metrics[name] = text
        with suppress(ValueError):
            if str(int(text)) == text:
                metrics[name] = int(text)
            continue
        with suppress(ValueError):
            metrics[name] = float(text)
    return metrics


@wraps(_originals["__init__"])
def _init(self: Any, *args: Any, **kwargs: Any) -> None:
    if not kwargs.get("gui"):  # windows and notebook widgets stay as they are
        setattr(self, _MIRROR, None)
    _originals["__init__"](self, *args, **kwargs)
    if _MIRROR in vars(self) and not self.disable:
        try:
            setattr(self, _MIRROR, _Mirror(vars(self)))
        except (KeyError, TypeError, ValueError):  # such as a file that takes bytes
            delattr(self, _MIRROR)


def _iter(self: Any) -> Iterator[Any]:
    items = _originals["__iter__"](self)
    if (mirror := getattr(self, _MIRROR, None)) is None:
        yield from items
        return
    mirror.iterated = self.n
    for item in items:
        try:
            yield item
        except GeneratorExit:
            mirror.outcome = Outcome.STOPPED
            items.close()
            raise
        mirror.iterated += 1


def _exit(self: Any, kind: object, error: BaseException | None, traceback: object) -> None:
    if mirror := getattr(self, _MIRROR, None):
        mirror.error = error
    _originals["__exit__"](self, kind, error, traceback)


def _close(self: Any) -> None:
    if (mirror := getattr(self, _MIRROR, None)) is None:
        _originals["close"](self)
        return
    file, self.fp = self.fp, io.StringIO()  # for the line end that tqdm writes
    try:
        _originals["close"](self)
    finally:
        self.fp = file
        setattr(self, _MIRROR, None)
        mirror.close()


def _unless_ours(name: str, result: object) -> Callable[..., Any]:
    def draw(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _MIRROR not in vars(self):
            return _originals[name](self, *args, **kwargs)
        if mirror := getattr(self, _MIRROR):
            mirror.pull()
        return result

    return draw


_OURS = {
    "__init__": _init,
    "__iter__": _iter,
    "__exit__": _exit,
    "close": _close,
    "display": _unless_ours("display", True),
    "clear": _unless_ours("clear", None),
    "moveto": _unless_ours("moveto", None),
}


class tqdm(_base):  # type: ignore[misc]
    """The real tqdm, drawn as a line of ours. Options that only concern looks are ignored."""

    __init__, __iter__, __exit__, close = _init, _iter, _exit, _close
    display, clear, moveto = _OURS["display"], _OURS["clear"], _OURS["moveto"]


def trange(*args: int, **kwargs: Any) -> tqdm:
    bar: tqdm = tqdm(range(*args), **kwargs)
    return bar


class Installation:
    """What `install` returns. tqdm is itself again once all of these are closed."""

    def close(self) -> None:
        if self not in _installations:
            return
        _installations.discard(self)
        if not _installations:
            for name, method in _attributes.items():
                setattr(_base, name, method)
            for bar in list(_base._instances):  # those still open go on in tqdm's own way
                if not isinstance(bar, tqdm) and (mirror := vars(bar).pop(_MIRROR, None)):
                    mirror.close()

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def install() -> Installation:
    """Make every tqdm bar from now on draw through us, also of classes imported earlier."""
    _installations.add(installation := Installation())
    for name, method in _OURS.items():
        setattr(_base, name, method)
    return installation

"""Shows tqdm's bars as ours: `tqdm` and `trange` for your code, and `install` for libraries'.

A tqdm keeps all its own state and behaviour. This module turns its drawing off, and gives it a
`Mirror`, which is a bar of ours that shows that state.
"""

from __future__ import annotations

import atexit
import io
import threading
from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import ExitStack
from functools import update_wrapper
from numbers import Number
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, overload
from weakref import WeakSet

from .._stored.record.file import record_paths
from .._stored.record.uncaught import uncaught_exception
from .._util.locks import import_late, register_at_fork
from ._follower import needs_extra
from ._tqdm_mirror import POSTFIX, Mirror
from ._tqdm_script import Script
from ._tqdm_workers import follow_workers
from ._unedited.common import only_recording

with needs_extra("tqdm"):
    from tqdm.std import tqdm as _base

if TYPE_CHECKING:
    from typing import TypedDict

    from typing_extensions import Self, Unpack

    class _LaterOptions(TypedDict, total=False):
        ncols: int | None
        mininterval: float | None
        maxinterval: float | None
        miniters: float | None
        ascii: bool | str | None
        disable: bool | None
        unit: str
        unit_scale: bool | float
        dynamic_ncols: bool
        smoothing: float | None
        bar_format: str | None
        initial: float
        position: int | None
        postfix: object
        unit_divisor: float
        write_bytes: bool
        lock_args: tuple[Any, ...] | None
        nrows: int | None
        colour: str | None
        delay: float
        gui: bool

    class _Options(_LaterOptions, total=False):
        desc: str | None
        total: float | None
        leave: bool | None
        file: Any


__all__ = ["install", "tqdm", "trange"]

_Item = TypeVar("_Item", covariant=True)

# A tqdm has the first attribute while we follow it, and the second if its drawing is ours.
_MIRROR, _IS_OURS = "_progressbar_kit_mirror", "_progressbar_kit_draws"
_NAMES = (
    *("__init__", "__iter__", "__enter__", "__exit__", "__del__", "close", "reset", "update"),
    *("set_description", "set_description_str", "set_postfix", "display", "clear", "moveto"),
)
# This class keeps tqdm's own methods, which `install` replaces.
_original: Any = type("Original", (), {name: vars(_base)[name] for name in _NAMES})
_status_printer = _base.status_printer
_installations: set[Installation] = set()
_mirrors: WeakSet[Mirror] = WeakSet()
_script = Script()
_undo = ExitStack()  # The last installation to close runs this.
register_at_fork(after_in_child=_script.forget)


def _mirror_of(bar: Any) -> Mirror | None:
    mirror: Mirror | None = vars(bar).get(_MIRROR)
    return mirror


def _draws_elsewhere(kind: Any) -> bool:
    """Say whether a subclass sends its bar somewhere of its own, such as a window or a logger."""
    usual = tqdm.display, _original.display
    return kind.status_printer is not _status_printer or kind.display not in usual


def _skipped_if_ours(name: str) -> Callable[..., None]:
    def draw(self: Any, *args: Any, **kwargs: Any) -> None:
        if _IS_OURS not in vars(self):
            getattr(_original, name)(self, *args, **kwargs)

    return draw


def _sets_the_label(name: str) -> Callable[..., None]:
    def set_label(self: Any, *args: Any, **kwargs: Any) -> None:
        getattr(_original, name)(self, *args, **kwargs)
        if mirror := _mirror_of(self):
            _script.changed(mirror)

    return set_label


def _follow(bar: Any, given: dict[str, Any]) -> None:
    """Give a new tqdm its mirror. One that we do not draw has it only for a record."""
    draws = _IS_OURS in vars(bar) and not bar.disable
    # With ``disable=None``, a tqdm turns itself off just because there is no terminal.
    is_wanted = not bar.disable or given.get("disable", False) is None
    if not (draws or (is_wanted and record_paths())):
        return
    try:
        setattr(bar, _MIRROR, mirror := Mirror(bar, given, draws=draws))
        _mirrors.add(mirror)
        _script.opened(mirror) if _installations else mirror.open_bar()
    except Exception:  # The file may take only bytes, for example. Then tqdm draws by itself.
        vars(bar).pop(_MIRROR, None)
        vars(bar).pop(_IS_OURS, None)


def _closing(bar: Any, items: Iterator[Any]) -> Generator[Any, None, None]:
    """Close a disabled tqdm at the end of its loop, as one that is enabled does by itself."""
    try:
        yield from items
    finally:
        tqdm.close(bar)


class tqdm(_base, Generic[_Item]):  # type: ignore[misc]
    """The real tqdm, with all its arguments and methods, but drawn as a bar of ours.

    It needs no `install`, and it serves asyncio as the class of ``tqdm.auto`` does. Options that
    only concern looks, such as ``ncols``, are ignored::

        for path in tqdm(paths, desc="resize"):
            resize(path)
    """

    # `install` puts the methods in `_NAMES` on tqdm's own class, so they cannot use `super`.

    @overload
    def __init__(
        self,
        iterable: Iterable[_Item] | AsyncIterable[_Item],
        desc: str | None = None,
        total: float | None = None,
        leave: bool | None = True,
        file: Any = None,
        **options: Unpack[_LaterOptions],
    ) -> None: ...
    @overload
    def __init__(self: tqdm[Any], iterable: None = None, **options: Unpack[_Options]) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        is_followed = not kwargs.get("gui") and not (only_recording or _draws_elsewhere(type(self)))
        if is_followed and (isinstance(self, tqdm) or all(each.draws for each in _installations)):
            setattr(self, _IS_OURS, True)
        _original.__init__(self, *args, **kwargs)
        if is_followed:
            _follow(self, {**dict(zip(("iterable", "desc"), args, strict=False)), **kwargs})

    def __iter__(self) -> Iterator[_Item]:
        items = _original.__iter__(self)
        if (mirror := _mirror_of(self)) is None:
            return cast("Iterator[_Item]", items)
        return mirror.iterate(_closing(self, items) if self.disable else items)

    def __enter__(self) -> Self:
        if mirror := _mirror_of(self):
            mirror.enter()
        return cast("Self", _original.__enter__(self))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if mirror := _mirror_of(self):
            mirror.release(error)
        _original.__exit__(self, kind, error, traceback)
        if self.disable and _mirror_of(self):  # A subclass's `close` may skip a closed tqdm.
            tqdm.close(self)

    def __del__(self: Any) -> None:
        if mirror := _mirror_of(self):
            mirror.release(None)
        if mirror and _IS_OURS in vars(self):
            # The collector may run while this thread holds one of our locks, for which the holder
            # of tqdm's lock waits. This bar needs no lock: it draws nothing, and tqdm's list is
            # weak.
            vars(self).update(_lock=threading.RLock(), _decr_instances=lambda bar: None)
        _original.__del__(self)

    def close(self: Any) -> None:
        if (mirror := _mirror_of(self)) is None:
            _original.close(self)
            return
        if file := _IS_OURS in vars(self) and vars(self).get("fp"):
            self.fp = io.StringIO()  # This takes the line end that tqdm writes.
        try:
            _original.close(self)
        finally:
            if file:
                self.fp = file
            if mirror.follow_close(self):
                setattr(self, _MIRROR, None)
                _script.closed(mirror)

    def update(self, n: float | None = 1) -> Any:
        if self.disable and (mirror := _mirror_of(self)):
            mirror.advance(n)
        return _original.update(self, n)

    def reset(self, *args: Any, **kwargs: Any) -> None:
        if mirror := _mirror_of(self):
            _script.before_reset(mirror)
        _original.reset(self, *args, **kwargs)
        if mirror:
            mirror.reset()
            _script.changed(mirror, was_reset=True)

    def set_postfix(self, ordered_dict: Any = None, refresh: bool = True, **kwargs: Any) -> None:
        # tqdm joins the values into one string, in which the text "1.10" looks like a number.
        given: Mapping[str, object] = {
            **dict(() if ordered_dict is None else ordered_dict),
            **dict(sorted(kwargs.items())),
        }
        values = {k: v if isinstance(v, Number) else str(v).strip() for k, v in given.items()}
        _original.set_postfix(self, values, False)
        if _IS_OURS in vars(self) or _mirror_of(self):
            setattr(self, POSTFIX, (self.postfix, values))
        if refresh:
            self.refresh()

    def display(self, *args: Any, **kwargs: Any) -> Any:
        if mirror := _mirror_of(self):
            mirror.read_format(self)
            _script.changed(mirror)
        return _IS_OURS in vars(self) or _original.display(self, *args, **kwargs)

    clear, moveto = _skipped_if_ours("clear"), _skipped_if_ours("moveto")
    set_description = _sets_the_label("set_description")
    set_description_str = _sets_the_label("set_description_str")

    # We do not inherit these from `tqdm.asyncio`. Importing asyncio is slow, and that class calls
    # iter() on every iterable at once, which would start a DataLoader's workers twice.

    _items: Any = None  # This is the iterator of ``async for``.

    @classmethod
    def as_completed(cls, fs: Iterable[Awaitable[Any]], **options: Any) -> Iterator[Any]:
        """Do what `asyncio.as_completed` does, with a bar."""
        return cast("Iterator[Any]", _for_asyncio().as_completed.__func__(cls, fs, **options))

    @classmethod
    async def gather(cls, *fs: Awaitable[Any], **options: Any) -> list[Any]:
        """Do what `asyncio.gather` does, with a bar."""
        return list(await _for_asyncio().gather.__func__(cls, *fs, **options))

    def send(self, value: object) -> Any:
        """Send `value` to the generator that the bar wraps."""
        return self.iterable.send(value)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Item:
        if self._items is None:
            self._items = (aiter if hasattr(self.iterable, "__aiter__") else iter)(self.iterable)
        items = self._items
        try:
            item: _Item = await anext(items) if hasattr(items, "__anext__") else next(items)
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):
                raise StopAsyncIteration from None
            raise
        self.update()
        return item


for _name in _NAMES:  # Libraries read tqdm's signatures, and `help` shows its docstrings.
    update_wrapper(vars(tqdm)[_name], getattr(_original, _name))


def _for_asyncio() -> Any:
    return import_late("tqdm.asyncio").tqdm


if TYPE_CHECKING:

    def trange(*args: int, **kwargs: Unpack[_Options]) -> tqdm[int]: ...

else:

    def trange(*args: int, **kwargs: Any) -> tqdm[int]:
        """Return ``tqdm(range(*args), **kwargs)``."""
        return tqdm(range(*args), **kwargs)


class Installation:
    """What `install` returns. Close it, or use it in a ``with`` statement, to undo the call."""

    draws = True  # Otherwise tqdm draws by itself, and its bars are only recorded.

    def close(self) -> None:
        """Give tqdm its own drawing back, unless another installation is still open."""
        if self not in _installations:
            return
        _installations.discard(self)
        if not _installations:
            for name in _NAMES:
                setattr(_base, name, vars(_original)[name])
            for bar in list(_base._instances):  # Those still open go on in tqdm's own way.
                if not isinstance(bar, tqdm) and (mirror := vars(bar).pop(_MIRROR, None)):
                    vars(bar).pop(_IS_OURS, None)
                    mirror.close()
            _script.end()
            _script.forget()
            _undo.close()

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def install() -> Installation:
    """Draw the tqdm bars that are made from now on as bars of ours, also those of libraries.

    A script that has a tqdm for each epoch gets one bar with epochs, and an ETA for the whole job.

    This covers worker processes, and classes that were imported earlier. Bars that draw somewhere
    of their own stay as they are: ``tqdm.rich``, notebook widgets, windows, and any other subclass
    that overrides ``display`` or ``status_printer``. To undo the call, close its result::

        with install():
            snapshot_download("bert-base-uncased")
    """
    return _install(Installation(), in_worker=install)


def take_over(*, draws: bool) -> None:
    """Do what `install` does, for `progressbar-kit run`, which reaches each worker by itself."""
    installation = Installation()
    installation.draws = draws
    _install(installation, in_worker=None)


def _install(installation: Installation, in_worker: Callable[[], object] | None) -> Installation:
    if installation.draws and not _installations:
        _undo.callback(follow_workers(in_worker))
    _installations.add(installation)
    for name in _NAMES:
        setattr(_base, name, vars(tqdm)[name])
    return installation


@atexit.register
def _close_those_that_are_done() -> None:
    """Keep an exception that ends the program from being blamed on bars that were complete."""
    for mirror in list(_mirrors):
        if mirror.is_done:
            mirror.close()
    _script.end(uncaught_exception())

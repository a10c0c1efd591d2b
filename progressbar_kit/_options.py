"""The options of `ProgressBar`, for the functions and classes that pass them on as keywords.

Type checkers and editors learn of them here. `ProgressBar` has their defaults and explains them.
"""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from ._look.layout import AnyRenderer
from ._util.options import AnyLength, Clock, Deadline, Mode, Out, Path
from .callbacks import Callback

if TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:
    Unpack = getattr(typing, "Unpack", typing.Optional)  # Python 3.10 only needs to evaluate it.


class _Common(TypedDict, total=False):
    unit: str
    leave: bool | None
    delay: float
    deadline: Deadline
    remember: Path
    record: Path
    minimize: str | None
    maximize: str | None
    callbacks: Iterable[Callback]
    renderer: AnyRenderer | None
    clock: Clock
    disable: bool


class _Shown(TypedDict, total=False):
    update_interval: AnyLength
    bar_length: int
    out: Out


class _Counted(_Common, _Shown, total=False):
    total: AnyLength
    epoch_length: float | None
    initial: float | tuple[float, str]


class TrackOptions(_Counted, total=False):
    mode: Mode


class FileOptions(_Counted, total=False):
    label: str | None


class ExtensionOptions(_Common, total=False):
    label: str | None
    mode: Mode


class FrameworkOptions(ExtensionOptions, _Shown, total=False):
    pass


def reusable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `options` from which several bars can be made."""
    if isinstance(options.get("callbacks"), Iterator):
        return {**options, "callbacks": tuple(options["callbacks"])}
    return dict(options)

"""The types of a bar's options, which `ProgressBar`, `track` and the integrations share.

They all exist at run time, so that `typing.get_type_hints` works on the public signatures. The
protocols stand in for `logging.Logger` and the like, whose modules would be slow to import.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from os import PathLike
from typing import Any, Literal, Protocol


class HasLength(Protocol):
    """An object that knows a length, such as an `IntervalTrigger`."""

    def get_training_length(self) -> tuple[float, str]: ...


class TextStream(Protocol):
    """Anything that text can be written to, such as `sys.stderr` or an open file."""

    def write(self, text: str, /) -> object: ...


class Logger(Protocol):
    """A `logging.Logger` or a `logging.LoggerAdapter`."""

    def info(self, message: object, /, *args: Any) -> object: ...


AnyLength = float | tuple[float, str] | HasLength | None
Clock = Callable[[], float]
Deadline = float | timedelta | datetime | None
Mode = Literal["auto", "live", "plain", "json", "off"]
Out = TextStream | Logger | None
Path = str | PathLike[str] | None

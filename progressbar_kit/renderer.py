"""The two looks that a bar can be given. Their layouts are in `_look`."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from ._look import classic
from ._look.smooth import block
from ._look.smooth.fields import NAMES, Bar, Room
from ._look.styled import check_colour
from ._util import checks
from .snapshot import Snapshot

__all__ = ["Renderer", "SmoothRenderer"]


class SmoothRenderer:
    """The look that a bar has on a terminal and in a notebook, unless it is given a renderer.

    Pass it to a bar as ``renderer=SmoothRenderer(...)``. Plain logs and JSON lines do not change.

    Args:
        bar_length: The most columns that the bar may take. It is shorter where room is short.
        colour: The bar's colour: a terminal colour such as ``"magenta"``, an X11 name such as
            ``"orange"``, or ``"#rrggbb"``.
        fields: The figures to show, in order, out of ``"label"``, ``"bar"``, ``"percent"``,
            ``"count"``, ``"speed"``, ``"elapsed"``, ``"eta"``, ``"metrics"`` and ``"stages"``.
            By default they are chosen to suit the run and the width.
        metrics: The metrics to show, in order, by name or by a pattern such as ``"val_*"``.
            By default all are shown.
    """

    def __init__(
        self,
        bar_length: int = 50,
        *,
        colour: str = "cyan",
        fields: Iterable[str] | None = None,
        metrics: Iterable[str] | None = None,
    ) -> None:
        self.bar_length = checks.whole("bar_length", bar_length, positive=True)
        self.colour = check_colour(colour)
        self.fields = None if fields is None else _check_fields(fields)
        takes = "a list of names, or of patterns such as 'val_*'"
        self.metrics = None if metrics is None else _check_strings("metrics", metrics, takes)

    def render(self, snapshot: Snapshot, width: int) -> list[str]:
        """Return the bar's lines as text without escape codes, none wider than `width` columns."""
        return block.together([Bar(self, snapshot, Room())], width, sys.maxsize, sys.maxsize)


def _check_fields(fields: object) -> tuple[str, ...]:
    takes = "a list of one or more of " + ", ".join(map(repr, NAMES)) + ", each at most once"
    names = _check_strings("fields", fields, takes)
    for name in names:
        checks.choice("each of fields", name, NAMES)
    if not names or len(set(names)) < len(names):
        raise ValueError(checks.wrong("fields", takes, list(names)))
    return names


def _check_strings(name: str, given: object, takes: str) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, (str, bytes)):
        strings = tuple(given)
        if all(isinstance(each, str) for each in strings):
            return strings
    raise TypeError(checks.wrong(name, takes, given))


class Renderer:
    """The layout of Chainer's progress bar. Pass it to a bar as ``renderer=Renderer(...)``.

    Args:
        bar_length: The most marks that a bar may have.
        style: ``"classic"`` draws bars in ASCII, and ``"blocks"`` in Unicode blocks.
            ``"line"`` puts everything in one line.
    """

    def __init__(self, bar_length: int = 50, style: str = "classic") -> None:
        self.bar_length = checks.whole("bar_length", bar_length, positive=True)
        self.style = checks.choice("style", style, ("classic", "blocks", "line"))

    def render(self, snapshot: Snapshot, width: int) -> list[str]:
        """Return the bar's lines as text without escape codes, none wider than `width` columns."""
        return classic.render(self, snapshot, width)

"""Lays out the module profiler's timings as a tree, in a table of 80 columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._util.formatting import clean, clip, text_width

_WIDTH = 80


class ModuleTiming(NamedTuple):
    """A module's class, its number of calls, and the seconds spent in it and its children."""

    class_name: str
    calls: int
    forward: float
    backward: float

    @property
    def seconds(self) -> float:
        """The seconds of the forward and the backward pass together."""
        return self.forward + self.backward


def table(
    timings: dict[str, ModuleTiming], samples: float | None, total: float | None, max_rows: int
) -> str:
    total = total or timings[""].seconds
    children: dict[str, list[str]] = {path: [] for path in timings}
    for path in filter(None, timings):
        children[path.rpartition(".")[0]].append(path)
    # A parent is never quicker than its child and comes first, so what is kept is still a tree.
    kept = set(sorted(timings, key=lambda path: -timings[path].seconds)[:max_rows])
    heading = f"{'seconds':>8}{'share':>7}{'forward':>9}{'backward':>9}"
    heading += f"{'us/sample':>10}" if samples else ""
    room = _WIDTH - len(heading)

    def row(name: str, timing: ModuleTiming, leaf: bool = False) -> str:
        share = f"{timing.seconds / total:.1%}" if total else "?"
        figures = _figure(timing.seconds, 8) + f"{share:>7}"
        figures += _figure(timing.forward, 9) + _figure(timing.backward, 9)
        if samples:
            figures += _figure(timing.seconds / samples * 1e6, 10, decimals=1)
        name = clip(name, room - 1) + ("*" if leaf else "")
        return name + " " * (room - text_width(name)) + figures

    def rows(path: str, depth: int) -> Iterator[str]:
        indent = " " * min(2 * depth, room // 3)
        name = _name(path, timings[path].class_name, room - 1 - len(indent))
        yield row(indent + name, timings[path], leaf=not children[path])
        folded = [timings[child] for child in children[path] if child not in kept]
        for child in children[path]:
            if child in kept:
                yield from rows(child, depth + 1)
        if 0 < len(folded) < len(children[path]):
            forward, backward = sum(t.forward for t in folded), sum(t.backward for t in folded)
            yield row(f"{indent}  ({len(folded)} more)", ModuleTiming("", 0, forward, backward))

    return "\n".join(["module".ljust(room) + heading, *rows("", 0)])


def _name(path: str, class_name: str, width: int) -> str:
    """Where the whole path is too long, drop its start, which the rows above show."""
    name = clean(f"{path} ({class_name})" if path else class_name)
    while text_width(name) > width and "." in name.lstrip("."):
        name = "." + name.lstrip(".").split(".", 1)[1]
    return name


def _figure(value: float, width: int, decimals: int = 3) -> str:
    text = f"{value:.{decimals}f}"
    return (text if len(text) < width else f"{value:.3g}").rjust(width)

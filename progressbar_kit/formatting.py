"""Numbers and users' text, turned into text that is safe to show."""

from __future__ import annotations

import math
from collections.abc import Iterable

MAX_TEXT = 1000
MAX_NAMES = 256

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
)
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


class Accented(str):
    """A line with one stretch that a stream may colour. As a string it is plain text."""

    start: int
    end: int
    colour: str


def accent(before: str, coloured: str, after: str, colour: str) -> Accented:
    line = Accented(before + coloured + after)
    line.start, line.end, line.colour = len(before), len(before) + len(coloured), colour
    return line


def clean(text: str) -> str:
    """Spell out what a terminal would act on, as in ``\\n`` and ``\\x1b``."""
    if text.isprintable():
        return text
    # The round trip spells out lone surrogates, which file names can have.
    return text.translate(_ESCAPES).encode(errors="backslashreplace").decode()


def text_width(text: str) -> int:
    """The terminal columns that clean text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth, wcwidth  # blessed brings it; slow to import

    # Terminals disagree about joined emoji, so allow for the wider reading.
    return max(wcswidth(text), sum(max(0, wcwidth(character)) for character in text))


def clip(text: str, width: int) -> str:
    if text_width(text) <= width:
        return text
    fits, too_long = 0, len(text)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        if text_width(text[:middle]) <= width:
            fits = middle
        else:
            too_long = middle
    return text[:fits]


def wrap(pieces: Iterable[str], width: int, separator: str = " ") -> list[str]:
    """Lay pieces out in lines, breaking a piece only if it is wider than a whole line."""
    lines: list[str] = []
    for piece in pieces:
        if lines and text_width(joined := lines[-1] + separator + piece) <= width:
            lines[-1] = joined
            continue
        while piece:
            head = clip(piece, width)
            lines.append(head)
            piece = piece[len(head) or 1 :]
    return lines


def duration(seconds: float) -> str:
    """Hours, minutes and whole seconds, as in ``72:00:05``."""
    minutes, whole_seconds = divmod(int(seconds + 1e-6), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}"


def time_left(seconds: float | None) -> str:
    """Rounded up, so that zero means done."""
    return "?" if seconds is None else duration(math.ceil(seconds - 1e-6))


def percent(fraction: float | None) -> str:
    if fraction is None:
        return "?"
    return f"{fraction if fraction >= 1 else min(fraction, 0.9999):.2%}"


def count(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.10g}"


def rate(per_second: float | None) -> str:
    if per_second is None:
        return "?"
    return f"{per_second:.0f}" if 99_999 < per_second < 1e12 else f"{per_second:.5g}"


def metric(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 9999 < abs(value) < 1e9 else f"{value:.4g}"
    return clean(str(value))

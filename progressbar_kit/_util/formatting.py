"""Writes numbers as text, makes users' text safe to show, and measures and cuts text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from .locks import import_late

MAX_TEXT = 1000
MAX_NAMES = 256
_DAY = 86400

# These are the control characters, line separators, and the marks that reorder text.
_UNSAFE = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
)
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
# Terminfo ends a colour with a reset of the character set too: ``ESC ( B`` or ``SI``.
COLOUR_CODE = re.compile(r"(?:\x1b\(B)?(\x1b\[[0-9;:]*m)\x0f?")
# This matches ASCII, and the dot, lines and blocks that our bars are drawn with.
_ONE_COLUMN_EACH = re.compile("[ -~\u00b7\u2500-\u259f]*")


def strip_colours(text: str) -> str:
    """Drop the colour codes from `text`, and keep everything else."""
    return COLOUR_CODE.sub("", text) if "\x1b" in text else text


def clean(text: str) -> str:
    """Drop colour codes, and spell out what else a terminal would act on, as in ``\\n``."""
    if text.isprintable():
        return text
    # The round trip spells out lone surrogates, which file names can have.
    return strip_colours(text).translate(_ESCAPES).encode(errors="backslashreplace").decode()


def text_width(text: str) -> int:
    """Return the number of terminal columns that clean text takes."""
    if text.isascii() or _ONE_COLUMN_EACH.fullmatch(text):
        return len(text)
    import wcwidth  # It is slow to import, and most jobs never need it.

    return wcwidth.width(text)


def prepare_to_measure() -> None:
    """Import what `text_width` needs for text beyond ASCII. Call it in the job's thread.

    Beside a busy loop, the display's thread would take seconds over the import.
    """
    with suppress(ImportError):  # A job that `run` only records need not have it.
        import_late("wcwidth")


def shorten(text: str, width: int) -> str:
    """Cut `text` to `width` columns, and end it with three dots if anything was cut."""
    if width < 4 or text_width(text) <= width:
        return clip(text, width)
    return clip(text, width - 3) + "..."


def clip(text: str, width: int) -> str:
    """Return the start of `text` that fits in `width` columns. A joined emoji stays whole."""
    if text.isascii() or _ONE_COLUMN_EACH.fullmatch(text):
        return text[: max(0, width)]
    if text_width(text) <= width:  # wcwidth would drop marks of no width at the very end.
        return text
    import wcwidth

    return wcwidth.clip(text, 0, max(0, width), fillchar="")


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


def hours(seconds: float) -> str:
    """Write hours, minutes and whole seconds, as in ``72:00:05``."""
    minutes, whole_seconds = divmod(int(seconds + 1e-6), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"


def duration(seconds: float) -> str:
    """Like `hours`, but write more than two days as in ``3 days 0:00:05``."""
    if seconds <= 2 * _DAY:
        return hours(seconds)
    days, rest = divmod(int(seconds + 1e-6), _DAY)
    return f"{days} days {hours(rest)}"


def time_left(seconds: float | None) -> str:
    """Write a duration rounded up, so that zero means done."""
    return "?" if seconds is None else duration(math.ceil(seconds - 1e-6))


def percent(fraction: float | None, decimals: int = 2) -> str:
    """Write a percentage, which is never rounded up to 100%, nor down to 0.00%."""
    if fraction is None:
        return "?"
    if 0 < fraction < 1:  # A whole 1% would be too much to claim for a run that has just begun.
        fraction = min(max(fraction, 0.0001), 1 - 10 ** -(decimals + 2))
    return f"{fraction:.{decimals}%}"


def count(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.10g}"


def scaled(value: float, suffixes: Sequence[str] = ("", "K", "M", "B", "T")) -> str:
    """Write a number in three digits, as in ``10.5M``."""
    power = 0
    while value >= 999.5 and power < len(suffixes) - 1:
        value, power = value / 1000, power + 1
    return (f"{value:#.3g}".rstrip(".") if power else _digits(value, 3)) + suffixes[power]


def scaled_bytes(value: float) -> str:
    return scaled(value, (" B", " kB", " MB", " GB", " TB", " PB"))


def metric(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 9999 < abs(value) < 1e9 else _digits(value, 4)
    return clean(str(value))


def _digits(value: float, digits: int) -> str:
    """Write `digits` significant digits, or more if the value would be rounded to 1."""
    while (text := f"{value:.{digits}g}") in ("1", "-1") and abs(value) != 1:
        digits += 1
    return text

"""Finds the information in a tqdm's postfix and ``bar_format``, so that our bar can show it."""

from __future__ import annotations

import re
from functools import lru_cache
from string import Formatter

from .._util.formatting import strip_colours

# Our bar shows these fields anyway. The first group also ends a phrase of the format.
_WHOLE_PARTS = {"bar", "l_bar", "r_bar", "desc", "postfix"}
_FIGURES = {
    *("n", "n_fmt", "total", "total_fmt", "percentage", "unit", "unit_divisor"),
    *("elapsed", "elapsed_s", "remaining", "remaining_s"),
    *("rate", "rate_fmt", "rate_noinv", "rate_noinv_fmt", "rate_inv", "rate_inv_fmt"),
}
_SEPARATOR = re.compile(r"[|\[\]]|, ")
_MARK = "\0"
_UNIT = re.compile(r"\b(?:i?B|it|s)\b")


def split_postfix(text: str) -> dict[str, object]:
    """Return the values of a postfix such as ``a=1, b=2``. Any other text becomes a note."""
    pairs = [part.partition("=") for part in text.split(", ")]
    values: dict[str, object] = {name: value for name, sign, value in pairs if name and sign}
    if len(values) == len(pairs):
        return values
    return {"note": text} if text else {}


@lru_cache(maxsize=64)
def has_only_text(bar_format: str) -> bool:
    """Say whether a format, such as ``"{desc}"``, shows no bar and none of tqdm's figures."""
    names = {name for _, name, _, _ in Formatter().parse(bar_format)}
    return bool(names) and names.isdisjoint({"bar", "l_bar", "r_bar", *_FIGURES})


@lru_cache(maxsize=64)
def own_phrases(bar_format: str) -> str:
    """Return a format that keeps only the phrases which have words or fields of their own.

    ``"{l_bar}{bar}| {n}/{total} [{elapsed}, {found} found]"`` gives ``"{found} found"``.
    """
    marked = ""  # This is the format, with a mark wherever a phrase ends.
    for literal, name, spec, conversion in Formatter().parse(strip_colours(bar_format)):
        marked += _SEPARATOR.sub(_MARK, literal).replace("{", "{{").replace("}", "}}")
        if name in _WHOLE_PARTS:
            marked += _MARK
        elif name is not None:
            marked += "{" + name + (f"!{conversion}" if conversion else "") + f":{spec}}}"
    return ", ".join(phrase.strip(" :,") for phrase in marked.split(_MARK) if _is_own(phrase))


def _is_own(phrase: str) -> bool:
    return any(
        name not in (None, *_FIGURES) or any(map(str.isalnum, _UNIT.sub("", literal)))
        for literal, name, _, _ in Formatter().parse(phrase)
    )

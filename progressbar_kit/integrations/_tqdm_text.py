"""Finds the information in a tqdm's postfix and ``bar_format``, so that our bar can show it."""

from __future__ import annotations

import re
from functools import lru_cache
from string import Formatter

from .._formatting import strip_colours

# Our bar shows these fields anyway. The first group also ends a phrase of the format.
_WHOLE_PARTS = {"bar", "l_bar", "r_bar", "desc", "postfix"}
_FIGURES = {
    *("n", "n_fmt", "total", "total_fmt", "percentage", "unit", "unit_divisor"),
    *("elapsed", "elapsed_s", "remaining", "remaining_s"),
    *("rate", "rate_fmt", "rate_noinv", "rate_noinv_fmt", "rate_inv", "rate_inv_fmt"),
}
_SEPARATOR = re.compile(r"[|\[\]]|, ")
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
    phrases, is_own = [""], [False]

    def start_phrase() -> None:
        phrases.append("")
        is_own.append(False)

    for literal, name, spec, conversion in Formatter().parse(strip_colours(bar_format)):
        for index, text in enumerate(_SEPARATOR.split(literal)):
            if index:
                start_phrase()
            phrases[-1] += text.replace("{", "{{").replace("}", "}}")
            is_own[-1] |= any(map(str.isalnum, _UNIT.sub("", text)))
        if name in _WHOLE_PARTS:
            start_phrase()
        elif name is not None:
            phrases[-1] += "{" + name + (f"!{conversion}" if conversion else "") + f":{spec}}}"
            is_own[-1] |= name not in _FIGURES
    kept = [phrase for phrase, keep in zip(phrases, is_own, strict=True) if keep]
    return ", ".join(phrase.strip(" :,") for phrase in kept)

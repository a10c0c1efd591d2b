"""Finds the information in a tqdm's label, postfix and ``bar_format``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import NamedTuple

from .._util.formatting import strip_colours

# Our bar shows these fields anyway. The first group also ends a phrase of the format.
_WHOLE_PARTS = {"bar", "l_bar", "r_bar", "desc", "postfix"}
_FIGURES = {
    *("n", "n_fmt", "total", "total_fmt", "percentage", "unit", "unit_divisor"),
    *("elapsed", "elapsed_s", "remaining", "remaining_s"),
    *("rate", "rate_fmt", "rate_noinv", "rate_noinv_fmt", "rate_inv", "rate_inv_fmt"),
}
_SEPARATOR = re.compile(r"[|\[\]]|, ")
_LONGEST_LABEL = 40
_MARK = "\0"
_UNIT = re.compile(r"\b(?:i?B|it|s)\b")

_N, _OF_TOTAL = r"(?P<number>\d{1,9})", r"(?:\s*(?:/|of|out of)\s*|\|)\[?\s*(?P<total>\d{1,9})"
_EPOCHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![a-z])(?<!best.)(?:epoch|epo?)[\s:=#.\[(_-]*{_N}(?:\]?{_OF_TOTAL})?",
        rf"(?<![a-z0-9])(?:epochs|e)[\s:=\[(]*{_N}{_OF_TOTAL}",
        rf"{_N}{_OF_TOTAL}[\s\])]*epochs?\b",
    )
]
_BARE_EPOCH = re.compile(rf"\W*(?:train(?:ing)?)?\W*{_N}{_OF_TOTAL}\W*(?:train(?:ing)?)?", re.I)
_EVALUATION = re.compile(r"(?<![a-z])(?:val(?!ue)|eval|test|dev\b)", re.IGNORECASE)
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_WHOLE_NUMBER = re.compile(rf"(?:tensor\()?({_NUMBER})(?:%|(?:, .*)?\))?", re.IGNORECASE)
# A name needs a colon or an equals sign, unless its value has a point. A share is not a value.
_PAIR = re.compile(
    r"\b((?:(?:train|val|valid|test|avg) )?[^\W\d][\w/@-]*)(?:\s*[:=]\s*|\s+(?=-?\d+\.\d|nan\b))"
    rf"({_NUMBER})(?![\w.]*\d|[a-z]|\s*/)",
    re.IGNORECASE,
)


class NamedEpoch(NamedTuple):
    """What a label says of an epoch."""

    number: int  # The script may count from 0 or from 1.
    total: int | None
    label: str | None  # These are the words before the epoch, such as "Fold 2".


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


@lru_cache(maxsize=64)
def epoch_in(label: str) -> NamedEpoch | None:
    """Return the epoch that a label names, as "Epoch 3/10" and "Train Epoch: [3][10/50]" do."""
    found = next(filter(None, (pattern.search(label) for pattern in _EPOCHS)), None)
    if found is None:
        return None
    before = label[: found.start()].strip(" [(|:,-_")
    total = int(found["total"] or 0) or None
    return NamedEpoch(int(found["number"]), total, None if _PAIR.search(before) else before or None)


def bare_epoch_in(label: str) -> NamedEpoch | None:
    """Read a label such as "Train [3/10]". If it came after a step, that would be the batch."""
    found = _BARE_EPOCH.fullmatch(label)
    return NamedEpoch(int(found["number"]), int(found["total"]) or None, None) if found else None


@lru_cache(maxsize=64)
def without_figures(label: str) -> str:
    """Return the words of a label, which stay the same from one epoch to the next."""
    return " ".join(re.findall(r"[^\W\d]+", _PAIR.sub("", label)))


def is_evaluation(label: str) -> bool:
    return _EVALUATION.search(without_figures(label)) is not None


def numbers_in(label: str, postfix: Mapping[str, object]) -> dict[str, object]:
    """Return the pairs of a label, such as "Loss: 0.41", and a postfix with its numbers read."""
    for pattern in _EPOCHS:
        label = pattern.sub("|", label)
    values = {**dict(_PAIR.findall(label)), **postfix}
    if isinstance(note := values.get("note"), str) and (pairs := _PAIR.findall(note)):
        del values["note"]
        values.update(pairs)
    return {name: _as_number(value) for name, value in values.items() if name.lower() != "epoch"}


def split_label(label: str) -> tuple[str, dict[str, object]]:
    """Take the pairs out of a label that reports on training, or that is too long to show.

    Any other label stays whole, since its pairs may be what names the bar, as "lr=0.1" does.
    """
    if (len(label) <= _LONGEST_LABEL and "loss" not in label.lower()) or not _PAIR.search(label):
        return label, {}
    values = {name: _as_number(value) for name, value in _PAIR.findall(label)}
    return _PAIR.sub("", label).strip(" |,;:-"), values


def _as_number(value: object) -> object:
    """Read a number that the script has formatted, or that tqdm got from a tensor."""
    if not isinstance(value, str) or not (found := _WHOLE_NUMBER.fullmatch(value.strip())):
        return value
    return int(found[1]) if found[1].isdecimal() else float(found[1])

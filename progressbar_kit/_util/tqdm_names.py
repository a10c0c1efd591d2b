"""Answers for people who type tqdm's names: each error says how to do the same with our API."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NoReturn

from .locks import import_late

_ARGUMENTS = {
    "desc": "label=",
    "description": "label=",
    "file": "out=",
    "miniters": "update_interval=",
    "mininterval": 'update_interval=(n, "second")',
    "postfix": "bar.report()",
    "bar_format": "renderer=SmoothRenderer(fields=...)",
    "colour": "renderer=SmoothRenderer(colour=...)",
    "ascii": "renderer=Renderer()",
    "ncols": "bar_length=",
    "unit_scale": 'unit="B" for bytes; other large counts are scaled unasked',
    "iterable": "track(iterable)",
}
# In these, "{bar}" is the way from the object at hand to its bar.
_ATTRIBUTES = {
    "set_postfix": "use .report(loss=value), or .average(loss=value) for a mean",
    "set_postfix_str": "use .report(note=text)",
    "set_description": "set .label = text",
    "set_description_str": "set .label = text",
    "update": "items count by themselves; to count more, use {bar}.update(n)",
    "n": "read {bar}.snapshot().iteration, and set it with {bar}.update_to(count)",
    "write": "use print(), whose lines appear above the bar",
    "reset": "use {bar}.update_to(0) and set .total = n, or make a new bar",
    "unpause": "put the wait inside `with {bar}.paused():`",
    "refresh": "the bar redraws by itself",
}


def refuse_argument(name: str, known: Collection[str]) -> NoReturn:
    """Raise for an unknown keyword argument, with our name for it or the likeliest spelling."""
    hint = ""
    if name in _ARGUMENTS:
        hint = f"; use {_ARGUMENTS[name]}"
    elif close := import_late("difflib").get_close_matches(name, known, 1):
        hint = f"; did you mean {close[0]!r}?"
    raise TypeError(f"unexpected keyword argument {name!r}{hint}")


def missing_attribute(owner: str, name: str, way_to_bar: str) -> AttributeError | None:
    """Return the error for one of tqdm's attributes, or None if `name` is not one."""
    if name not in _ATTRIBUTES:
        return None
    advice = _ATTRIBUTES[name].format(bar=way_to_bar)
    return AttributeError(f"{owner} has no attribute {name!r}, which is tqdm's; {advice}")


class _Missing:
    """A descriptor that raises for one of tqdm's attributes, unless the user has set it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.__doc__ = f"Only tqdm has this. Instead, {_ATTRIBUTES[name].format(bar='bar')}."

    def __get__(self, instance: object, owner: type) -> Any:
        raise missing_attribute(owner.__name__, self._name, "")  # type: ignore[misc]


class _MissingCount(_Missing):
    """People set `n` to move a tqdm, so setting it must not pass in silence."""

    def __set__(self, instance: object, value: object) -> None:
        self.__get__(instance, type(instance))


def add_error_for_n(kind: type) -> None:
    kind.n = _MissingCount("n")  # type: ignore[attr-defined]


def names_that_work(instance: object) -> list[str]:
    """Return the names for `dir`, without tqdm's, which a shell should not offer."""
    names = object.__dir__(instance)
    return [name for name in names if name not in _ATTRIBUTES or hasattr(instance, name)]


def add_errors_for_methods(kind: type) -> None:
    """Have a class explain tqdm's methods. A `__getattr__` would slow every `update()` down."""
    for name in _ATTRIBUTES.keys() - vars(kind).keys():
        setattr(kind, name, _MissingCount(name) if name == "n" else _Missing(name))

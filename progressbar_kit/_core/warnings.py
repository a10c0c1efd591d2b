"""Applies the limits on texts and names, and keeps warnings for the display to give once."""

from __future__ import annotations

from collections.abc import Collection

from .._util.formatting import MAX_NAMES, MAX_TEXT, prepare_to_measure, strip_colours


class Warnings:
    def __init__(self) -> None:
        self._kinds: set[str] = set()
        self._untold: list[str] = []

    def add(self, kind: str, message: str) -> None:
        if kind not in self._kinds:
            self._kinds.add(kind)
            self._untold.append(message)

    def take(self) -> list[str]:
        untold, self._untold = self._untold, []
        return untold

    def bounded(self, text: str) -> str:
        """Drop the text's colour codes and cut it to the limit. All users' text comes this way."""
        text = strip_colours(text)
        if not text.isascii():
            prepare_to_measure()
        if len(text) > MAX_TEXT:
            self.add("text", f"texts are cut to {MAX_TEXT} characters")
        return text[:MAX_TEXT]

    def has_room(self, kind: str, names: Collection[str], name: str) -> bool:
        if name in names or len(names) < MAX_NAMES:
            return True
        self.add(kind, f"only the first {MAX_NAMES} {kind} names are shown")
        return False

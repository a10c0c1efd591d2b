"""The one shortcut: `track` over a range, a list or a tuple runs no Python code for an item.

The loop takes its items straight from the sequence's own iterator, and the display asks that
iterator how far it is. Nothing depends on this: with `SEQUENCES` empty, `track` is only slower.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import chain, compress, repeat
from operator import length_hint
from typing import Any

from .._util.checks import size_of
from .counter import HAS_GIL
from .passes import OwnBarPass, PassState
from .run import Run

SEQUENCES: tuple[type, ...] = (range, list, tuple)


def applies_to(iterable: object, run: Run) -> bool:
    """Say whether the shortcut can serve a loop over `iterable`."""
    is_sequence = type(iterable) in SEQUENCES and bool(size_of(iterable))
    # Without the GIL, threads cannot share a `chain`.
    return is_sequence and HAS_GIL and not run.needs_every_step()


class _Chain(chain):  # type: ignore[type-arg]
    """A `chain` that can have attributes and weak references."""

    keeps_alive: tuple[object, ...]


class SequencePass(OwnBarPass):
    """From the start one item is taken to be in hand, so each further one completes a step."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._source = self._items = self._countdown = iter(self.iterable)
        if type(self.iterable) is list:
            # A list may shrink, and then its iterator cannot tell how many items it has given.
            self._countdown = repeat(True, sys.maxsize)
            self._items = compress(self._source, self._countdown)
        self._hint_at_start = length_hint(self._countdown)

    def loop(self, bar: object) -> Iterator[Any]:
        """Open the bar, and return the iterator for the loop."""
        # `chain` is safe to share between threads only on two conditions. Python code may run after
        # the items but never before them, or a second thread can move `chain` on past all of them.
        # And we must hold `end`, or `chain` can free it while another thread is still calling it.
        end: Iterator[Any] = iter(self._on_end, None)
        items = _Chain(self._items, end)
        items.keeps_alive = end, bar
        self.open()
        self._counter.take_item(self)
        if self.run.stopped:
            self.halt()
        return self.add_loop(items, None)

    def leave(self) -> None:
        self._put_back_if_none_taken()
        super().leave()

    def halt(self) -> None:
        """Exhaust the sequence's iterator, so that the loop ends at its next item."""
        self._countdown = repeat(True, length_hint(self._countdown))  # This freezes the count.
        self._source.__setstate__(len(self.iterable))
        deque(self._source, 0)

    def _on_end(self) -> None:
        self._put_back_if_none_taken()
        self.end(exhausted=not self.run.stopped)

    def _taken(self) -> int:
        return self._hint_at_start - length_hint(self._countdown)

    def _read_fast_steps(self) -> int:
        return max(0, self._taken() - 1)

    def _put_back_if_none_taken(self) -> None:
        if self.in_hand and not self._taken() and self.state is PassState.OPEN:
            self.in_hand = 0

"""What `track` returns."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Generic, TypeVar

from .loops import size_of

Item = TypeVar("Item")


class Tracked(Generic[Item]):
    """An iterable for `for` or `async for`. Each loop over it is a pass of its own."""

    def __init__(
        self,
        iterable: Any,
        begin: Callable[[], Iterator[Item]],
        begin_async: Callable[[], AsyncIterator[Item]],
    ) -> None:
        self._iterable, self._begin, self._begin_async = iterable, begin, begin_async
        self._stepped: Iterator[Item] | None = None

    def __iter__(self) -> Iterator[Item]:
        # Not kept here, so that the end of the `for` statement is also the end of the pass.
        stepped, self._stepped = self._stepped, None
        return stepped or self._begin()

    def __aiter__(self) -> AsyncIterator[Item]:
        return self._begin_async()

    def __next__(self) -> Item:
        self._stepped = iter(self)
        return next(self._stepped)


class SizedTracked(Tracked[Item]):
    def __len__(self) -> int:
        return len(self._iterable)


def tracked(
    iterable: Any,
    begin: Callable[[], Iterator[Item]],
    begin_async: Callable[[], AsyncIterator[Item]],
) -> Tracked[Item]:
    kind = Tracked if size_of(iterable) is None else SizedTracked
    return kind(iterable, begin, begin_async)

"""Lets us see what the job writes to a stream, and write our own text to the same place.

A tap replaces `write` on the stream object itself. Unlike a proxy in `sys.stdout`, that reaches
log handlers and all else that already holds the stream, and the stream stays the same object.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

from . import files


class Tap:
    """Hands each write of the job's to ``on_write(tap, text)``, which must pass it on.

    `install` and `remove` may be repeated, so an interrupt in either does no harm.
    """

    def __init__(self, stream: Any, on_write: Callable[..., Any]) -> None:
        self.stream = stream
        self.original = stream.write
        self.is_bare = files.is_bare_file(stream)
        self.last_text = "\n"
        self._write = partial(on_write, self)
        self._was_patched = "write" in getattr(stream, "__dict__", ())
        self._is_installed = False

    @property
    def is_mid_line(self) -> bool:
        return not self.last_text.endswith("\n")

    def install(self) -> None:
        """Replace the stream's `write`, unless it has `__slots__` or only forwards `write`."""
        if not self._is_installed:
            # These calls bypass a proxy's `__getattr__` and `__setattr__`. They would put the tap
            # on the stream behind the proxy, and the two would call each other for ever.
            with suppress(Exception):
                object.__getattribute__(self.stream, "write")
                if not isinstance(getattr(type(self.stream), "write", None), property):
                    object.__setattr__(self.stream, "write", self._stand_in())
            self._is_installed = True

    def remove(self) -> None:
        """Give the stream its own `write` back, unless somebody has patched over ours."""
        with suppress(Exception):
            if self.stream.write == self._stand_in():
                if self._was_patched:
                    object.__setattr__(self.stream, "write", self.original)
                else:
                    object.__delattr__(self.stream, "write")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Stand in for a `write` that may take any arguments. The first is taken for the text."""
        text = next(iter([*args, *kwargs.values()]), None)
        return self._write(text, lambda _: self.original(*args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        """Have a copy or a pickle of the stream get the stream's own `write` in our place."""
        return itemgetter(0), ([self.original],)

    def flush_for_job(self) -> None:
        """Send the job's buffered text ahead of ours, unless that is sure to fail.

        Only a real file is flushed. A wrapper's `flush` may do anything, such as log its last
        write once more, and a standard stream behind it has a tap of its own.
        """
        if isinstance(self.stream, io.TextIOWrapper):
            with suppress(Exception):
                files.raise_if_unwritable(self.stream)
                self.stream.flush()

    def write_ours(self, text: str) -> None:
        if self.is_bare:
            files.write_unbuffered(self.stream, text)
        else:
            files.raise_if_unwritable(self.stream)
            self.original(text)
            if hasattr(self.stream, "flush"):
                self.stream.flush()

    def _stand_in(self) -> Callable[..., Any]:
        return self._write if self.is_bare else self

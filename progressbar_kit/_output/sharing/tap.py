"""Lets us see what the job writes to a stream, and write our own text to the same place.

A tap replaces `write` on the stream object itself. Unlike a proxy in `sys.stdout`, that reaches
log handlers and all else that already holds the stream, and the stream stays the same object.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from . import files

if TYPE_CHECKING:
    from .channel import Channel


class Tap:
    """`install` and `remove` may be repeated, so an interrupt in either does no harm."""

    def __init__(self, stream: Any, channel: Channel) -> None:
        self.stream = stream
        self.is_bare = files.is_bare_file(stream)
        self.last_text = "\n"
        self.flush_failed = False
        self._original = stream.write
        self._channel = channel
        self._was_patched = "write" in getattr(stream, "__dict__", ())
        self._is_installed = False
        self._error_for_job: OSError | None = None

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
                    object.__setattr__(self.stream, "write", self._original)
                else:
                    object.__delattr__(self.stream, "write")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Stand in for a `write` that may take any arguments. The first is taken for the text."""
        text = next(iter([*args, *kwargs.values()]), None)
        return self.write(text, lambda _: self._original(*args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        """Have a copy or a pickle of the stream get the stream's own `write` in our place."""
        return itemgetter(0), ([self._original],)

    def write(self, text: Any, original: Callable[[Any], Any] | None = None, /) -> Any:
        """Pass on a write of the job's, while the display's thread is kept from writing.

        Every word of every print comes through here, so the usual case calls nothing else of
        ours. The lock is taken as in `_locks.within`.
        """
        channel, original = self._channel, original or self._original
        if not isinstance(text, str) or not text:
            return original(text)
        if error := self._error_for_job:
            self._error_for_job = None
            raise error
        lock = channel.lock
        try:
            has_turn = lock.acquire(False) or channel.wait_for_turn()
            self.last_text = text
            if (channel.screen or channel.waiting) and has_turn and not channel.is_writing:
                return channel.write_for_job(self, text, original)
            return original(text)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # We never had the lock.
                pass

    def flush_for_job(self) -> None:
        """Send the job's buffered text ahead of ours, without hiding an error from the job."""
        if self.flush_failed:  # Each further try could drop more of the job's text.
            return
        with suppress(Exception):
            files.raise_if_unwritable(self.stream)
            try:
                self.stream.flush()
            except OSError as error:
                # Python keeps a short text in its buffer, where the job will meet the error for
                # itself. It drops a long text, and then a second flush has nothing to fail on.
                self.flush_failed = True
                self.stream.flush()
                self._error_for_job = error

    def write_ours(self, text: str) -> None:
        if self.is_bare:
            files.write_unbuffered(self.stream, text)
        else:
            files.raise_if_unwritable(self.stream)
            self._channel.call_wrapper(self._original, text)
            if hasattr(self.stream, "flush"):
                self.stream.flush()
        self.flush_failed = self._error_for_job is not None

    def _stand_in(self) -> Callable[..., Any]:
        return self.write if self.is_bare else self

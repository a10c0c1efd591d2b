"""`track_file`: a file for reading, whose bar counts its bytes.

The file is the usual stack of `io` objects. At the bottom, `_CountingReader` reads from the real
file and moves the bar. A buffer lies over that, and in text mode a decoder lies over the buffer.
"""

from __future__ import annotations

import io
import math
import os
import stat
import sys
from contextlib import ExitStack, suppress
from typing import IO, Any, BinaryIO, Literal, TextIO, overload

from ._core.events import Outcome, ending_by
from ._core.run import run_of
from ._options import FileOptions, Unpack
from ._util import checks
from .bar import ProgressBar

__all__ = ["track_file"]

_LARGEST_READ = 1 << 20  # A call that reads the whole file moves the bar this often.
# A reader that seeks skips padding and headers. So it is enough if it reads from every part of this
# size, which is more than the padding at the end of a tar archive.
_PART = 1 << 14
_TAR_BLOCK, _TAR_RECORD = 512, 10240

_File = str | bytes | os.PathLike[Any] | IO[bytes] | io.IOBase


@overload
def track_file(
    file: _File, mode: Literal["rb"] = "rb", **options: Unpack[FileOptions]
) -> BinaryIO: ...
@overload
def track_file(
    file: _File,
    mode: Literal["r", "rt"],
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **options: Unpack[FileOptions],
) -> TextIO: ...
def track_file(
    file: _File,
    mode: Literal["rb", "r", "rt"] = "rb",
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **options: Unpack[FileOptions],
) -> BinaryIO | TextIO:
    """Open a file for reading, with a bar that counts its bytes and follows ``seek``.

    Example::

        with track_file("rows.csv", "r", newline="") as file:
            rows = list(csv.reader(file))

    Args:
        file: A path, or an open binary file such as a pipe or an HTTP response.
        mode: "rb" to read bytes, or "r" to read text. This is the file's mode. To turn the bar
            off, pass `disable`. Its other modes are set with the variable PROGRESSBAR_KIT_MODE.
        label: Text to show before the bar. By default it is the file's name.
        encoding, errors, newline: As for `open`, when reading text.
        total: The size in bytes. By default it is that of a file on disk, a `BytesIO` or a
            response of `urllib`. With no size, the bar shows a count and a speed but no ETA.
        initial: The count at the start. By default it is the position of an open file.

    ``help(ProgressBar)`` explains the other options.

    Returns:
        A file for reading, which has no ``fileno``. Closing it closes the bar, and closes `file`
        only if that was a path. The bar has finished if the reader has come to the end, or has
        read the whole file in any order.
    """
    if mode in ("off", "plain", "json", "live", "auto"):
        raise ValueError(
            f"mode must be the file's mode, 'rb' or 'r', not {mode!r}; "
            "to hide this bar, pass disable=True; to choose its mode, set PROGRESSBAR_KIT_MODE"
        )
    is_binary = checks.choice("mode", mode, ("rb", "r", "rt")) == "rb"
    if is_binary and (encoding, errors, newline) != (None, None, None):
        raise ValueError('encoding, errors and newline need mode="r"')
    is_path = isinstance(file, (str, bytes, os.PathLike))
    if not is_path:
        _check_open_file(file)

    with ExitStack() as on_error:
        source: Any = on_error.enter_context(open(file, "rb", 0)) if is_path else file  # type: ignore[arg-type]
        start = source.tell() if _can_seek(source) else 0
        size, given = _size_of(source), {k: v for k, v in options.items() if v is not None}
        initial = checks.number("initial", given.get("initial", 0)) or start
        total = max(0, initial + size - start) if size else None
        defaults: dict[str, Any] = {"label": _name_of(source), "unit": "B", "total": total}
        bar = ProgressBar(**{**defaults, **given, "initial": initial})
        raw = _CountingReader(source, is_path, bar, start, size)
        tracked = _BinaryFile(raw) if is_binary else _TextFile(raw, encoding, errors, newline)
        bar.__enter__()
        run_of(bar).outside_loop = True
        on_error.pop_all()
    return tracked


class _CountingReader(io.RawIOBase):
    """Reads from `source`, and keeps the count of `bar` at its position."""

    mode = "rb"

    def __init__(
        self, source: Any, owns_source: bool, bar: ProgressBar, start: int, size: int | None
    ) -> None:
        self._source, self._owns_source, self._bar, self._size = source, owns_source, bar, size
        self._run, self._counter = run_of(bar), run_of(bar).meter.counter
        self._position = start
        # With `initial`, the count is not the position.
        self._offset = self._counter.read() - start
        self._end = size or None  # A read that finds nothing more corrects this.
        # Each part has a flag, which a read sets. The parts are counted from the end of the file.
        self._parts_read = bytearray(math.ceil(max(0, (size or 0) - start) / _PART))
        self.has_sought = False  # The reader has sought, if only within the buffer.
        self._pid = os.getpid()
        self._is_looping = False
        self._error: BaseException | None = None
        # `read1` returns what a pipe has, where `read` would wait to fill our buffer.
        self._read = source.read1 if _has_read1(source) else source.read

    @property
    def name(self) -> Any:
        return self._source.name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return _can_seek(self._source)

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int | None:
        try:
            data = self._read(min(len(buffer), _LARGEST_READ))
        except BaseException as error:
            self._error = error
            raise
        self._error = None
        if data is None:  # A file that does not block has nothing yet.
            return None
        buffer[: len(data)] = data
        start, self._position = self._position, self._position + len(data)
        if data:
            self._jump_to(start)  # The reader may have sought the end, which moved no count.
            self._bar.update(len(data))
        if data and self._size:
            last = min((self._size - 1 - start) // _PART, len(self._parts_read) - 1)
            for part in range(max(0, self._size - self._position) // _PART, last + 1):
                self._parts_read[part] = True
        elif not data and not _still_promised(self._source):
            self._end = self._position
        if not data or (self._position == self._size and not self._is_looping):
            self._run.outside_loop = True
        return len(data)

    def readall(self) -> bytes:
        # The inherited method reads in small pieces, which is slow.
        whole, piece = io.BytesIO(), memoryview(bytearray(_LARGEST_READ))
        while count := self.readinto(piece):
            whole.write(piece[:count])
        if missing := _still_promised(self._source):
            # The response's own read() raises this, though it does not when it is read in pieces.
            self._error = sys.modules["http.client"].IncompleteRead(whole.getvalue(), missing)
            raise self._error
        return whole.getvalue()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._source.seek(offset, whence)
        self._position = int(self._source.tell())
        if whence != os.SEEK_END:  # Libraries seek there only to learn the size.
            self._jump_to(self._position)
        return self._position

    def nest_later_bars(self, *, is_loop: bool) -> None:
        """Nest them in ours until the last byte is read, or a ``for`` loop has its last line."""
        self._is_looping |= is_loop
        self._run.outside_loop = False

    def note_end_of_with(self, error: BaseException | None) -> None:
        """Fail by `error`, even if the file was read whole, as it is before it is parsed."""
        self._error = error or self._error

    def finish(self, position: int) -> None:
        """Close the bar. The reader has come to `position`, and the buffer may have read on."""
        if os.getpid() != self._pid:  # A forked child shares its parent's position in the file.
            return
        try:
            with suppress(OSError, ValueError):  # Its owner may have closed the source already.
                if not self._owns_source and position != self._position and self.seekable():
                    self._source.seek(position)
        finally:
            is_whole = self._is_read_whole(position)
            self._jump_to(max(position, self._end or 0) if is_whole else position)
            error, self._error = self._error or self._run.error_at_hand(), None
            self._run.close(ending_by(error, Outcome.FINISHED if is_whole else None))

    def close(self) -> None:
        super().close()
        if self._owns_source:
            self._source.close()

    def _jump_to(self, position: int) -> None:
        if (count := max(0, position + self._offset)) != self._counter.read():
            self._run.meter.jump_to(count)
            self._run.meter.sample()
            self._run.frame_if_due()

    def _is_read_whole(self, position: int) -> bool:
        """Return whether the reader has come to the end, or has been all over the file."""
        if (end := self._end) is None:
            return False
        # A tar archive that is read as a stream may have padding left, up to a whole record.
        may_be_tar = position and position % _TAR_BLOCK == 0 and end % _TAR_RECORD == 0
        padding = _TAR_RECORD if may_be_tar else 0
        return position >= end - padding or (self.has_sought and all(self._parts_read))


class _Observed(io.IOBase):
    """Tells the `_CountingReader` at the bottom of the stack how the file is used."""

    _reader: _CountingReader

    def __iter__(self) -> Any:
        self._reader.nest_later_bars(is_loop=True)
        return super().__iter__()

    def __enter__(self) -> Any:
        self._reader.nest_later_bars(is_loop=False)
        return super().__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._reader.note_end_of_with(error)
        self.close()


class _BinaryFile(_Observed, io.BufferedReader):
    def __init__(self, reader: _CountingReader) -> None:
        super().__init__(reader)
        self._reader = reader

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._reader.has_sought = True
        return super().seek(offset, whence)

    def close(self) -> None:
        try:
            if not self.closed:
                self._reader.finish(self.tell())
        finally:
            super().close()


class _TextFile(_Observed, io.TextIOWrapper):
    mode = "r"

    def __init__(self, reader: _CountingReader, *decoding: Any) -> None:
        self._reader = reader
        super().__init__(_BinaryFile(reader), *decoding)


def _check_open_file(file: Any) -> None:
    takes = "a path, or a binary file that is open for reading"
    checks.has_method("file", file, "read", takes)
    if isinstance(file, io.TextIOBase) or isinstance(getattr(file, "buffer", None), io.IOBase):
        raise TypeError(checks.wrong("file", takes, file))
    if getattr(file, "closed", False) or not getattr(file, "readable", lambda: True)():
        raise ValueError(checks.wrong("file", takes, file))


def _can_seek(source: Any) -> bool:
    try:
        return bool(source.seekable())
    except AttributeError:  # A member of a streamed tar archive has the method, and raises this.
        return False


def _has_read1(source: Any) -> bool:
    """A subclass of `BufferedIOBase` inherits a `read1` that only raises."""
    return getattr(type(source), "read1", None) not in (None, io.BufferedIOBase.read1)


def _name_of(source: Any) -> str | None:
    name = getattr(source, "name", None)
    is_path = isinstance(name, (str, bytes, os.PathLike))
    return os.path.basename(os.fsdecode(name)) or None if is_path else None  # type: ignore[arg-type]


def _size_of(source: Any) -> int | None:
    """Return the size, if it can be had for nothing. Seeking to the end may decompress a file."""
    if isinstance(source, io.BytesIO):  # Its `getbuffer` would copy bytes that it shares.
        position, size = source.tell(), source.seek(0, os.SEEK_END)
        source.seek(position)
        return size
    if isinstance(raw := getattr(source, "raw", source), io.FileIO):
        with suppress(OSError):
            status = os.fstat(raw.fileno())
            return status.st_size if stat.S_ISREG(status.st_mode) else None
    return _still_promised(source)


def _still_promised(source: Any) -> int | None:
    """For a response of `urllib`, return how many bytes the server has yet to send."""
    client = sys.modules.get("http.client")
    return source.length if client and isinstance(source, client.HTTPResponse) else None

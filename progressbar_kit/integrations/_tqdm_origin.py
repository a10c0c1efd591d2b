"""Where in a script a tqdm was made. That tells its bars apart when their labels do not."""

from __future__ import annotations

import dis
import sys
from functools import lru_cache
from types import CodeType, FrameType

_NOT_THE_SCRIPT = ("tqdm", __name__.partition(".")[0])


class Origin:
    """The calls that have led to the tqdm which is being made. It keeps no frame alive."""

    def __init__(self) -> None:
        self._calls: list[tuple[CodeType, int]] = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_SCRIPT:
                self._calls.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        code, offset = self._calls[0]
        self.place = code.co_filename, code.co_firstlineno, offset

    @property
    def is_in_a_library(self) -> bool:
        return "site-packages" in self.place[0] or "dist-packages" in self.place[0]

    @property
    def is_in_a_loop(self) -> bool:
        """Whether a ``for`` statement is around the call, as one over the epochs would be."""
        return any(offset in loop for code, offset in self._calls for loop in _loops_of(code))


@lru_cache(maxsize=256)
def _loops_of(code: CodeType) -> list[range]:
    steps = dis.get_instructions(code)
    return [range(step.offset, step.argval) for step in steps if step.opname == "FOR_ITER"]

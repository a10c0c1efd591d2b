"""Decides which epoch a value belongs to, in a loop that does not use `bar.epochs()`.

Such a loop gives values between one epoch's last step and the next one's first, and the bar is not
told where the one ends. Nor can their order or their names tell, but their place in the code can::

    bar.report(val=...)  # This line never runs again, so it is a baseline, and in no epoch.
    for epoch in range(3):
        bar.report(lr=...)  # This line is above the step, so it belongs to the epoch that begins.
        for batch in loader:
            bar.update()
        bar.report(val=...)  # This line is below the step, so it belongs to the epoch that ended.
"""

from __future__ import annotations

import sys
from enum import Enum
from types import FrameType

# A place is the code and the line of each of the job's frames, from the outermost in.
Place = tuple[tuple[int, int], ...]

_PACKAGE = __name__.partition(".")[0] + "."


class Given(Enum):
    """When a name has been given so far. The values are those of a saved state."""

    BEFORE_ANY_STEP = False
    AMONG_STEPS = True
    ONLY_BETWEEN_EPOCHS = None


class Placement:
    """Finding a place is slow, so that is done only for the names that are not `settled`."""

    def __init__(self) -> None:
        self.given: dict[str, Given] = {}
        self.settled: set[str] = set()  # These go to the current epoch, with nothing to decide.
        self.opening: set[str] = set()  # Between two epochs, these were last given for the next.
        # These came before any step, from these places. Each is a baseline unless it comes again.
        self.unconfirmed: dict[str, set[Place]] = {}
        self._step: Place = ()

    def note_step(self) -> None:
        """Note that the caller is where the job takes its steps."""
        self._step = _place()

    def before_any_step(self, name: str, *, is_in_epoch: bool) -> None:
        """Note a value. `is_in_epoch` says that a resumed epoch already has that name."""
        self.given.setdefault(name, Given.BEFORE_ANY_STEP)
        if name in self.unconfirmed or not is_in_epoch:
            self.unconfirmed.setdefault(name, set()).add(_place())

    def among_steps(self, name: str) -> None:
        """Note a value that belongs to the current epoch, as will the next ones of its name."""
        if self.given.get(name) is not Given.BEFORE_ANY_STEP:
            self.given[name] = Given.AMONG_STEPS
        self.settled.add(name)

    def between_epochs(self, name: str) -> bool:
        """Note a value, and return whether it belongs to the epoch that begins."""
        given = self.given.setdefault(name, Given.ONLY_BETWEEN_EPOCHS)
        is_above = _is_above(_place(), self._step)
        if is_above is None:  # The step may be in another thread, or in the run before a resume.
            is_above = given is Given.BEFORE_ANY_STEP
        # What the first epoch did not begin with is validation, even at the top of the loop.
        if opens := is_above and given is not Given.ONLY_BETWEEN_EPOCHS:
            self.opening.add(name)
        else:
            self.opening.discard(name)
        return opens

    def was_a_baseline(self, name: str) -> bool:
        """After a step, say whether the earlier values of `name` came from somewhere else."""
        places = self.unconfirmed.pop(name, None)
        return places is not None and _place() not in places


def _place() -> Place:
    place = []
    frame: FrameType | None = sys._getframe(2)
    while frame:
        if not str(frame.f_globals.get("__name__")).startswith(_PACKAGE):
            place.append((id(frame.f_code), frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(reversed(place))


def _is_above(place: Place, other: Place) -> bool | None:
    """Compare the lines of the function in which two places part, if there is one."""
    for (code, line), (other_code, other_line) in zip(place, other, strict=False):
        if code != other_code:
            break
        if line != other_line:
            return line < other_line
    return None

"""Works out which items of a tracked loop an earlier run has done, for ``skip_done``.

A loaded state puts the count and the epoch back. What remains is the loop: its iterable may start
again from its first item, or may have been made to hold only what is left, and only the job knows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._util.formatting import count as format_count
from .position import Owner, Position, is_about_one_epoch

_CANNOT_TELL = (
    "the loaded state was saved inside this loop, with {done} items done{left}, but this iterable "
    "has {size}. If it starts again from its first item, write bar.track(..., skip_done=True) to "
    "pass over those that were done. If it resumes by itself, or the loop skips them, write "
    "skip_done=False"
)


class LastPass(NamedTuple):
    """Where the latest pass lies in the count. A state holds this."""

    start: float | None = None  # Its first item followed this count, even if it was skipped.
    end: float | None = None  # It is infinite for a pass of unknown size, and None after the end.
    length: float | None = None  # The number of items in the last pass that ran out.


class Resume:
    """Follows each pass for the next saved state. `saved` is from the state that was loaded."""

    def __init__(self, saved: LastPass) -> None:
        self.last_pass = self._saved = saved
        self._passed_over: float = 0  # An epoch of several passes shares the done items out.

    def pass_opens(
        self, position: Position, count: float, size: int | None, skip_done: bool | None
    ) -> int:
        """Return how many items a new pass must discard, or raise if the job must say so."""
        done = self._items_done(position, count, size)
        if skip_done is None and done and self._saved.end is not None:
            self._check_is_the_rest(position, count, size, done)
        to_skip = done if skip_done else 0
        if not skip_done or position.owner is Owner.COUNT:
            self._passed_over = math.inf
        end = math.inf if size is None else count + max(0, size - to_skip)
        # If the last pass was one epoch, so will this be. Otherwise its length tells nothing.
        length = self.last_pass.length if self.last_pass.length == position.epoch_length else None
        self.last_pass = LastPass(max(0, count - done), end, length)
        return to_skip

    def pass_runs_out(self, items: int) -> None:
        """Note that the pass has had all of its `items`, counting those that it discarded."""
        self._passed_over += items
        self.last_pass = self.last_pass._replace(end=None, length=items)

    def _items_done(self, position: Position, count: float, size: int | None) -> int:
        resumed_at, length = position.resumed_at, position.epoch_length
        if not resumed_at or resumed_at < position.start or self._passed_over == math.inf:
            return 0
        # With no size, a pass is one epoch unless the earlier run was in a longer pass.
        is_one_epoch = length and (
            self._saved.start is None if size is None else is_about_one_epoch(size, length)
        )
        if position.owner is Owner.COUNT and not is_one_epoch:
            return self._items_done_of_a_long_pass(position, resumed_at, size)
        if count == position.start and position.reached(count, 0):
            return math.floor(size or length or 0)  # There is no next epoch, so this is the last.
        return math.floor(max(0, resumed_at - position.start - self._passed_over))

    def _items_done_of_a_long_pass(self, position: Position, count: float, size: int | None) -> int:
        done = count - (self._saved.start or 0)
        # If the earlier pass had just run out and the run goes on, this pass is a new one.
        goes_on = not position.reached(count, 0) if position.given else bool(position.epoch_length)
        if size and (done > size or (done == size and goes_on)):
            done %= size
        elif size is None and done == self._saved.length and goes_on:
            done = 0
        return math.floor(done)

    def _check_is_the_rest(
        self, position: Position, count: float, size: int | None, done: int
    ) -> None:
        """Raise unless `size` shows that the iterable holds just the items that are left."""
        start, end = self._saved.start or 0, self._saved.end or 0
        left = [end - count] if count <= end < math.inf else []
        if position.epoch_length and not left:
            left.append(position.start + position.epoch_length - count)
        if position.owner is Owner.COUNT and position.given and position.unit == "iteration":
            left.append(position.given[0] - count)  # The run may have been made longer.
        if size in left and size != end - start and done == count - start:
            return
        raise ValueError(
            _CANNOT_TELL.format(
                done=done,
                left=f" and {format_count(left[0])} left" if left else "",
                size="no len()" if size is None else f"{size} items",
            )
        )

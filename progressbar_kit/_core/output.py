"""What a run needs of the places that its events go to, which are the display and the records."""

from __future__ import annotations

import math

from .events import EndedEpoch, Event, Outcome

SECONDS_BETWEEN_EPOCH_LINES = 1.0  # This thins the lines of epochs that have no metrics.


class Output:
    """Receives one run's events. No method may raise, or keep the job waiting for long."""

    @property
    def is_live(self) -> bool:
        """Whether the bar is redrawn in place, on a terminal or in a notebook."""
        return False

    @property
    def keeps_up(self) -> bool:
        """Whether a thread samples the run often, so that the loop need do so only rarely."""
        return False

    def open(self, first: float) -> None:
        """Begin with a run that starts at the iteration `first`."""
        raise NotImplementedError

    def restart(self, first: float) -> None:
        """Go on from a state that was just loaded, at the iteration `first`."""
        raise NotImplementedError

    def add(self, event: Event) -> None:
        """Take an epoch's line, a `log` line or a notice."""
        raise NotImplementedError

    def takes_epoch(self, ended: EndedEpoch, *, has_metrics: bool, always: bool) -> bool:
        """Say whether this epoch gets a line here. Short epochs would otherwise be a flood."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Make a frame, if one is due that no thread can make. The meter has just been sampled."""

    def iterations_to_frame(self) -> float:
        """Return how far the loop may count before it must call `after_step`."""
        return math.inf

    def takes_end(self, outcome: Outcome) -> bool:
        """Say whether the closing line is wanted here."""
        return True

    def close(self, end: Event | None) -> None:
        """Take the closing line, if it is wanted, and wait a moment for it to be written."""
        raise NotImplementedError

"""Decides which epochs get a line, on the display and in the record.

An epoch with metrics always does, up to a thousand of them. Any other epoch does only if that
cannot flood the output.
"""

from __future__ import annotations

from .._core.events import EndedEpoch
from .panel import Panel

_NEVER_THINNED = 1000
_SECONDS_BETWEEN_LINES = 1.0  # This holds on a terminal and in a record. A log sets its own gap.


class EpochLines:
    """Remembers when each output last had an epoch's line, starting at the time `elapsed`."""

    def __init__(self, elapsed: float) -> None:
        self._with_metrics = 0
        self._shown_at = self._recorded_at = elapsed

    def choose(
        self, ended: EndedEpoch, has_metrics: bool, panel: Panel | None
    ) -> tuple[bool, bool]:
        """Return whether the epoch's line is to be shown, and whether it is to be recorded."""
        always = has_metrics and self._with_metrics < _NEVER_THINNED
        self._with_metrics += always
        shown = panel is not None and (always or self._suits(panel, ended, has_metrics))
        recorded = always or shown or ended.at - self._recorded_at >= _SECONDS_BETWEEN_LINES
        if shown:
            self._shown_at = ended.at
        if recorded:
            self._recorded_at = ended.at
        if panel:  # A log's next progress line mentions an epoch that got no line.
            is_left_out = not (shown or panel.stream.live)
            panel.short_epoch = (ended.number, ended.seconds) if is_left_out else None
        return shown, recorded

    def _suits(self, panel: Panel, ended: EndedEpoch, has_metrics: bool) -> bool:
        if panel.outer and ended.fraction == 1 and panel.leave is not False:
            return True  # A nested bar leaves at least its last epoch.
        since = ended.at - self._shown_at
        if panel.stream.live:
            return not panel.outer and since >= _SECONDS_BETWEEN_LINES
        return (since if has_metrics else ended.seconds) >= panel.gap_at(ended.at)

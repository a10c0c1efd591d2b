"""The lines of a record: those of ``mode="json"``, with what `watch` needs to draw the bar.

docs/watching.rst describes the format, and `_watch/lines.py` reads it. New keys may be added
freely. Any other change needs a new `VERSION`, whose start line must still have an "iteration".
"""

from __future__ import annotations

import _socket  # `socket` itself is slow to import, and adds nothing to gethostname.
import json
import os
from collections.abc import Mapping

from ..._events import Event, Kind
from ..._layout import AnyRenderer
from ...renderer import Renderer, SmoothRenderer
from ..streams.json_lines import as_dict, strict

VERSION = 1
START = "start"

_FIELDS = (
    *("unit", "epoch_detail", "epoch_fraction", "show_stages", "scaled"),
    *("idle", "stall", "deadline_fraction", "slow_rank"),
)


def line(event: Event, extras: Mapping[str, object]) -> str:
    """Word `event`, with `extras` added to its keys."""
    snapshot, keys = event.snapshot, as_dict(event)
    keys["length"] = snapshot.training_length
    for field in _FIELDS:
        keys[field] = strict(getattr(snapshot, field))
    keys["tally_rates"] = {name: strict(rate) for name, rate in snapshot.tally_rates.items()}
    if event.kind is Kind.EPOCH and event.epoch_took:
        keys.update(epoch_seconds=event.epoch_took[1], is_best=event.is_best)
    elif event.kind is Kind.LOG:
        keys.update(logged=list(event.logged), is_best=event.is_best)
    return json.dumps({**keys, **extras}, allow_nan=False)


def start_extras(renderer: AnyRenderer, is_nested: bool) -> dict[str, object]:
    """Return the keys that turn a progress line into a start line."""
    return {
        "event": START,
        "version": VERSION,
        "host": _socket.gethostname(),
        "pid": os.getpid(),
        "nested": is_nested,
        "renderer": _options_of(renderer),
    }


def _options_of(renderer: AnyRenderer) -> dict[str, object] | None:
    if isinstance(renderer, SmoothRenderer):
        names = ["bar_length", "colour", "fields", "metrics"]
    elif type(renderer) is Renderer:
        names = ["bar_length", "style"]
    else:
        return None
    return {name: getattr(renderer, name) for name in names}

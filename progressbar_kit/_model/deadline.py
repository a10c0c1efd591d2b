"""When the process will be ended from outside."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from time import time
from typing import Any

from .. import _checks as checks

# Asked when the bar starts: the seconds from then to the deadline.
Deadline = Callable[[], float]


def parse_deadline(value: Any) -> Deadline | None:
    if value is None:
        end = os.environ.get("SLURM_JOB_END_TIME", "").strip()
        return (lambda: float(end) - time()) if end.isdecimal() else None
    datetime = sys.modules.get("datetime")  # whoever has one has imported it
    if datetime and isinstance(value, datetime.datetime):
        moment: float = value.timestamp()
        return lambda: moment - time()
    if datetime and isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    try:
        seconds = checks.number("deadline", value)
    except TypeError:
        takes = "seconds, a timedelta, a datetime or None"
        raise TypeError(checks.wrong("deadline", takes, value)) from None
    return lambda: seconds

"""Lets each integration take the bar's options without listing them again.

Type checkers and editors learn of the options from the classes here, and `help` and `inspect` from
`takes_bar_options`.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, get_type_hints

from .._util.locks import Method
from .._util.options import AnyLength, Mode, Out
from ..bar import CommonOptions, ProgressBar

if TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:
    Unpack = None  # Python 3.10 lacks it, and `takes_bar_options` removes its only uses.

FROM_THE_FRAMEWORK = ("training_length", "total", "epoch_length", "initial")


class ExtensionOptions(CommonOptions, total=False):
    mode: Mode


class FrameworkOptions(ExtensionOptions, total=False):
    update_interval: AnyLength
    bar_length: int
    out: Out


def takes_bar_options(function: Method) -> Method:
    """In the signature of `function`, put the bar's options in the place of ``**options``."""
    signature = inspect.signature(function)
    _, *options = inspect.signature(ProgressBar.__init__).parameters.values()
    *own, _ = signature.parameters.values()
    added = [o for o in options if o.name not in (*signature.parameters, *FROM_THE_FRAMEWORK)]
    vars(function)["__signature__"] = signature.replace(parameters=own + added)
    hints = get_type_hints(ProgressBar.__init__)
    del function.__annotations__["options"]
    function.__annotations__.update({option.name: hints[option.name] for option in added})
    return function

"""Lets each integration take the bar's options without listing them again.

Type checkers learn of them from the package's `_options.py`. `takes_bar_options` tells `help` and
`inspect`, which tools such as LightningCLI need to build a callback from a configuration.
"""

from __future__ import annotations

import inspect
from typing import get_type_hints

from .._util.locks import Method
from ..bar import ProgressBar

FROM_THE_FRAMEWORK = ("training_length", "total", "epoch_length", "initial")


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

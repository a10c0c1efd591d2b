"""Numbers as frameworks hand them over. Reading one that is on a GPU waits for the GPU."""

from __future__ import annotations

import math
import sys
from numbers import Real
from typing import Any

from .. import _checks as checks


def is_being_compiled() -> bool:
    """True while torch.compile traces the caller, to which it is a constant."""
    compiler: Any = getattr(sys.modules.get("torch"), "compiler", None)
    return hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling() is True


def is_on_a_device(value: Any) -> bool:
    """Whatever has `item()` is taken to be, unless it is known to be in main memory."""
    if not hasattr(value, "item") or isinstance(value, Real) or type(value).__module__ == "numpy":
        return False
    device = getattr(value, "device", None)
    return getattr(device, "type", device) != "cpu"


def detached(value: Any) -> Any:
    """So that no autograd graph stays alive."""
    return value.detach() if hasattr(value, "detach") else value


def plain(value: Any) -> object:
    """None, an int, a float or text."""
    if hasattr(value, "item"):
        value = value.item()
    if value is None or (isinstance(value, int) and abs(value) < 1e18):
        return value
    return float(value) if hasattr(value, "__float__") else str(value)


def summand(name: str, value: Any, *, amount: bool = False) -> Any:
    """Check a number that is to be added up. One on a device stays there, in 32 bits or more.

    An `amount` must be finite and not negative, which only the host can tell without waiting.
    """
    if hasattr(value, "item"):
        if math.prod(getattr(value, "shape", ())) != 1:
            raise ValueError(checks.wrong(name, "a single number", value))
        if is_on_a_device(value) and hasattr(value, "reshape"):
            value = detached(value).reshape(())
            if "64" in str(value.dtype):
                return value
            return value.float() if hasattr(value, "float") else value.astype("float32")
        value = value.item()
    if amount:
        return checks.number(name, value)
    if not hasattr(value, "__float__") or isinstance(value, (str, complex)):
        raise TypeError(checks.wrong(name, "a number", value))
    return float(value)


def on_host(value: Any) -> Any:
    return value if isinstance(value, (int, float)) else value.item()

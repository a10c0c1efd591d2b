"""Numbers as frameworks hand them over: floats, and NumPy, torch, JAX or MLX scalars.

Reading a value that is on a GPU waits for the GPU, so such a value is kept as it is until it has
to be shown. This module imports no framework.
"""

from __future__ import annotations

import copy
import math
import sys
from numbers import Real
from typing import Any

from .._util import checks


def is_being_compiled() -> bool:
    """Say whether torch.compile is tracing the caller. To the tracer, the answer is a constant."""
    if "torch" not in sys.modules:
        return False
    compiler: Any = getattr(sys.modules["torch"], "compiler", None)
    return hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling() is True


def is_on_a_device(value: Any) -> bool:
    """Whatever has `item()` is taken to be on a device, unless it is known to be in main memory."""
    if not hasattr(value, "item") or isinstance(value, Real) or type(value).__module__ == "numpy":
        return False
    device = getattr(value, "device", None)
    return getattr(device, "type", device) != "cpu"


def is_lazy(value: Any) -> bool:
    """Say whether sums of such values pile up as a graph until they are read, as in MLX."""
    return type(value).__module__.startswith("mlx.")


def private_copy(value: Any) -> Any:
    """Copy a value on its device, without its autograd graph. The job may change the original."""
    # In torch, `copy.copy` shares the buffer. In JAX it is `clone` that does, and the job may
    # donate that buffer to its next step.
    if hasattr(value, "detach") and hasattr(value := value.detach(), "clone"):
        return value.clone()
    return copy.copy(value)


def plain(value: Any) -> object:
    """Return the value as None, an int, a float or text. This waits for its device."""
    if hasattr(value, "item"):
        value = value.item()
    if value is None or (isinstance(value, int) and abs(value) < 1e18):
        return value
    return float(value) if hasattr(value, "__float__") else str(value)


def summand(name: str, value: Any) -> Any:
    """Check a number that is to be added up. Return a float, or a value still on its device."""
    if is_on_a_device(value := _single(name, value)):
        return value
    if not hasattr(value, "__float__") or isinstance(value, (str, complex)):
        raise TypeError(checks.wrong(name, "a number", value))
    return float(value)


def amount(name: str, value: Any) -> Any:
    """Like `summand`, for a number that must be finite and not negative.

    Only a value in main memory can be checked for that without waiting.
    """
    if is_on_a_device(value := _single(name, value)):
        return value
    return checks.number(name, value)


def on_host(value: Any) -> Any:
    """Return a sum as a Python number. This waits for its device."""
    return value if isinstance(value, (int, float)) else value.item()


def _single(name: str, value: Any) -> Any:
    """Unwrap an array of one number. One on a device stays there, in 32 bits or more."""
    if not hasattr(value, "item"):
        return value
    if math.prod(getattr(value, "shape", ())) != 1:
        raise ValueError(checks.wrong(name, "a single number", value))
    if not (is_on_a_device(value) and hasattr(value, "reshape")):
        return value.item()
    value = (value.detach() if hasattr(value, "detach") else value).reshape(())
    if "64" in str(value.dtype):
        return value
    if hasattr(value, "float"):
        return value.float()
    # MLX takes only its own types, which the array API's namespace gives.
    has_namespace = hasattr(value, "__array_namespace__")
    return value.astype(value.__array_namespace__().float32 if has_namespace else "float32")

"""For PyTorch: which layer takes the time, and which rank holds the others up."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from .._util import checks
from ._follower import needs_extra
from ._module_table import ModuleTiming, table

with needs_extra("torch"):
    import torch
    from torch.nn.modules import module as hooks

from ._ranks import sync_ranks, watch_ranks

__all__ = ["ModuleProfiler", "ModuleTiming", "sync_ranks", "watch_ranks"]


class _Calls(threading.local):
    """The forward calls that are running in one thread."""

    def __init__(self) -> None:
        # Each has the module, its path, its start by `_clock`, and the next autograd node's number.
        self.stack: list[tuple[Any, str, float, int]] = []
        self.timed_nodes: set[int] = set()
        self.charged = 0.0  # These seconds were given to a module, or spent on profiling.


class ModuleProfiler:
    """A context manager that times each module of `model`, forward and backward.

    It changes no output or gradient, and leaves no hook behind. On an accelerator it synchronises
    around each module, which makes the times true and the step slower.

    Example::

        with ModuleProfiler(model) as profiler:
            model(batch).sum().backward()
        print(profiler.summary())
    """

    # Backward is timed on the autograd nodes that a module's forward made, since module backward
    # hooks crash on in-place operations.

    def __init__(self, model: torch.nn.Module) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(checks.wrong("model", "a torch.nn.Module", model))
        self._model = model
        self._handles: list[Any] = []
        self._prune_at = 0
        self._devices: set[Any] = set()
        self._running = _Calls()
        self._find_modules()
        self.reset()

    def __enter__(self) -> ModuleProfiler:
        if self._handles:
            raise RuntimeError("this ModuleProfiler is already running")
        self._find_modules()
        self._running = _Calls()
        self._devices = _accelerators_of(self._model)
        # Global hooks: hooks on a transformer layer turn off its fused path, changing its output.
        self._handles = [
            hooks.register_module_forward_pre_hook(self._before_forward),
            hooks.register_module_forward_hook(self._after_forward, always_call=True),
        ]
        return self

    def __exit__(self, *error: object) -> None:
        while self._handles:
            self._handles.pop().remove()

    def reset(self) -> None:
        """Forget the times so far, as after warming up."""
        self._calls: Counter[str] = Counter()
        self._forward: defaultdict[str, float] = defaultdict(float)
        self._backward: defaultdict[str, float] = defaultdict(float)

    def timings(self) -> dict[str, ModuleTiming]:
        """Return a `ModuleTiming` for each module, which includes the module's children.

        The keys are attribute paths such as "layer1.conv", with "" for the model itself.
        """
        forward, backward = self._forward.copy(), self._backward.copy()
        for path in reversed(self._modules):
            if path:
                parent = path.rpartition(".")[0]
                forward[parent] += forward[path]
                backward[parent] += backward[path]
        return {
            path: ModuleTiming(
                type(module).__name__, self._calls[path], forward[path], backward[path]
            )
            for path, module in self._modules.items()
        }

    def summary(
        self, samples: float | None = None, total: float | None = None, *, max_rows: int = 50
    ) -> str:
        """Return a table of the model's modules and their times, as text.

        Args:
            samples: The number of samples that were run. It adds a column of time per sample.
            total: The seconds that count as 100%. By default they are the model's own.
            max_rows: The most modules to list. The quickest of the rest are folded together.
        """
        if samples is not None:
            samples = checks.number("samples", samples, positive=True)
        if total is not None:
            total = checks.number("total", total, positive=True)
        return table(
            self.timings(), samples, total, checks.whole("max_rows", max_rows, positive=True)
        )

    def _find_modules(self) -> None:
        self._modules = dict(self._model.named_modules(remove_duplicate=False))
        self._paths: dict[int, list[str]] = {}
        for path, module in self._modules.items():
            self._paths.setdefault(id(module), []).append(path)

    def _clock(self) -> float:
        """Return the time less the seconds already charged, so that none is charged twice."""
        for device in self._devices:
            if device.type == "mps":  # There is only one, so its function takes no device.
                torch.mps.synchronize()
            else:
                getattr(torch, device.type).synchronize(device)
        return time.perf_counter() - self._running.charged

    def _before_forward(self, module: Any, inputs: object) -> None:
        if paths := self._paths.get(id(module)):
            stack = self._running.stack
            # A shared module is charged under the parent that calls it.
            caller = f"{stack[-1][1]}." if stack else "."
            path = next((path for path in paths if path.startswith(caller)), paths[0])
            stack.append((module, path, self._clock(), torch.autograd._get_sequence_nr()))

    def _after_forward(self, module: Any, inputs: object, output: object) -> None:
        running = self._running
        if not running.stack or running.stack[-1][0] is not module:
            return
        _, path, began, first_node = running.stack.pop()
        ended = self._clock()
        self._calls[path] += 1
        self._forward[path] += ended - began
        self._time_nodes(path, output, first_node)
        if not running.stack:
            running.timed_nodes.clear()
        running.charged = time.perf_counter() - began

    def _time_nodes(self, path: str, output: object, first_node: int) -> None:
        """Hook the nodes made during this call that no child has hooked."""
        made = range(first_node, torch.autograd._get_sequence_nr())
        timed, seen = self._running.timed_nodes, set()
        nodes = [tensor.grad_fn for tensor in _tensors(output)] if made else []
        while nodes:
            node = nodes.pop()
            if node is not None and (number := node._sequence_nr()) in made and number not in seen:
                seen.add(number)
                nodes.extend(earlier for earlier, _ in node.next_functions)
                if number not in timed:
                    timed.add(number)
                    self._time_node(path, node)
        if len(self._handles) > self._prune_at:  # drop those of graphs that are gone
            self._handles = [h for h in self._handles if h.hooks_dict_ref() is not None]
            self._prune_at = 2 * len(self._handles) + 1000

    def _time_node(self, path: str, node: Any) -> None:
        began = 0.0

        def before(gradients: object) -> None:
            nonlocal began
            began = self._clock()

        def after(inputs: object, outputs: object) -> None:
            seconds = self._clock() - began
            self._backward[path] += seconds
            self._running.charged += seconds

        self._handles += node.register_prehook(before), node.register_hook(after)


def _accelerators_of(model: Any) -> set[Any]:
    """Return the devices to wait for. A model with no tensors of its own may still use CUDA."""
    devices = {tensor.device for tensor in (*model.parameters(), *model.buffers())} - {
        torch.device("cpu")
    }
    if not devices and torch.cuda.is_initialized():
        return {torch.device("cuda")}
    return {device for device in devices if hasattr(getattr(torch, device.type, 0), "synchronize")}


def _tensors(output: object) -> Iterator[Any]:
    if isinstance(output, torch.Tensor):
        yield output
    elif isinstance(output, (list, tuple)):
        for part in output:
            yield from _tensors(part)
    elif isinstance(output, Mapping):
        yield from _tensors(list(output.values()))
    elif is_dataclass(output):
        yield from _tensors([getattr(output, name, None) for name in output.__dataclass_fields__])

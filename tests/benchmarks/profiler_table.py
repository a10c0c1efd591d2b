"""What ModuleProfiler costs, and whether it ranks layers as torch.profiler does."""

import time
from collections import Counter
from contextlib import nullcontext
from statistics import correlation

import torch
from models import cnn, transformer

from progressbar_kit.integrations.torch import ModuleProfiler

MODELS = {
    "residual CNN": lambda: cnn(width=32, batch=16, size=32),
    "transformer": lambda: transformer(width=128, batch=8, size=64),
    "tiny transformer": transformer,
}
STEPS = 10


def train(model, x, context):
    with context:
        began = time.perf_counter()
        for _ in range(STEPS):
            model(x).sum().backward()
        return (time.perf_counter() - began) / STEPS


def by_torch_profiler(model, x, paths):
    """Each module's forward range, and the backward nodes that share its sequence numbers."""
    ranges, handles = [], []
    for path in paths:
        module = model.get_submodule(path)

        def enter(*_, path=path):
            ranges.append(torch.profiler.record_function(path).__enter__())

        handles.append(module.register_forward_pre_hook(enter))
        handles.append(module.register_forward_hook(lambda *_: ranges.pop().__exit__(*[None] * 3)))
    train(model, x, profile := torch.profiler.profile())
    for handle in handles:
        handle.remove()
    seconds, owners = Counter(), {}
    for event in profile.events():  # in order of time
        if event.name in paths:
            seconds[event.name] += event.cpu_time_total
        elif event.name.startswith("autograd::engine::evaluate_function"):
            seconds[owners.get(event.sequence_nr)] += event.cpu_time_total
        elif event.sequence_nr >= 0 and not event.fwd_thread:
            owner = event
            while owner and owner.name not in paths:
                owner = owner.cpu_parent
            owners[event.sequence_nr] = owner and owner.name
    return [seconds[path] for path in paths]


def ranks(values):
    return [sorted(values).index(value) for value in values]


def print_table():
    torch.set_num_threads(1)
    print(f"\n{'Profiler':18}{'step, ms':>10}{'ours':>8}{'torch':>8}{'rank correlation':>18}")
    for name, make in MODELS.items():
        model, x = make()
        profiler = ModuleProfiler(model)
        contexts = nullcontext, lambda ours=profiler: ours, torch.profiler.profile
        rounds = [[train(model, x, context()) for context in contexts] for _ in range(9)]
        bare, ours, theirs = map(min, zip(*rounds, strict=True))
        called = {path: timing for path, timing in profiler.timings().items() if timing.calls}
        leaves = [p for p in called if p and not any(o.startswith(f"{p}.") for o in called)]
        agreement = correlation(
            ranks([called[path].seconds for path in leaves]),
            ranks(by_torch_profiler(model, x, leaves)),
        )
        overheads = f"{ours / bare - 1:+8.0%}{theirs / bare - 1:+8.0%}"
        print(f"{name:18}{bare * 1e3:10.1f}{overheads}{agreement:18.2f}")

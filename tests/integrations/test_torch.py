import sys
import time
import weakref

import pytest

torch = pytest.importorskip("torch")

from models import cnn, transformer
from torch import nn
from torch.utils.checkpoint import checkpoint

from progressbar_kit.integrations.torch import ModuleProfiler

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture
def slow(monkeypatch, clock):
    """Makes layers that take whole seconds, on a clock that otherwise stands still."""
    monkeypatch.setattr(time, "perf_counter", clock)

    class Delay(torch.autograd.Function):
        @staticmethod
        def forward(context, x, forward, backward):
            clock.now += forward
            context.backward = backward
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            clock.now += context.backward
            return gradient, None, None

    class Slow(nn.Module):
        def __init__(self, forward=0, backward=0):
            super().__init__()
            self.delays = forward, backward

        def forward(self, x):
            return Delay.apply(x, *self.delays)

    return Slow


def times(profiler):
    return {path: (t.forward, t.backward) for path, t in profiler.timings().items() if t.seconds}


@pytest.mark.parametrize(
    ("make", "group", "leaf"), [(cnn, "blocks", "norm"), (transformer, "layers", "dropout")]
)
def test_slow_layers_are_found_in_the_right_column(slow, make, group, leaf):
    model, x = make()
    setattr(getattr(model, group)[0], leaf, slow(forward=3))
    setattr(getattr(model, group)[1], leaf, slow(backward=5))
    with ModuleProfiler(model) as profiler:
        slow(100, 100)(model(x)).sum().backward()  # the loss is not the model's
    assert times(profiler) == {
        **dict.fromkeys(["", group], (3, 5)),
        **dict.fromkeys([f"{group}.0", f"{group}.0.{leaf}"], (3, 0)),
        **dict.fromkeys([f"{group}.1", f"{group}.1.{leaf}"], (0, 5)),
    }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [cnn, transformer])
def test_results_are_unchanged(make, device):
    def results():
        torch.manual_seed(0)
        model.train().zero_grad()
        (output := model(x)).square().sum().backward()
        model.load_state_dict(state)
        with torch.no_grad():
            inference = model.eval()(x)
        return [output, inference, *(p.grad.clone() for p in model.parameters() if p.requires_grad)]

    model, x = (part.to(device) for part in make())
    next(model.parameters()).requires_grad_(False)
    state = {name: value.clone() for name, value in model.state_dict().items()}
    with torch.backends.cudnn.flags(deterministic=True):
        without = results()
        with ModuleProfiler(model) as profiler:
            assert all(map(torch.equal, without, results()))
    top = profiler.timings()[""]
    assert top.calls == 2 and top.forward > 0 and top.backward > 0


def test_every_hook_is_gone_also_after_an_exception(slow):
    model = nn.Sequential(nn.Linear(2, 2), slow(1, 1))
    with pytest.raises(RuntimeError), ModuleProfiler(model) as profiler:
        pending = model(torch.ones(2))
        model(torch.ones(3))
    pending.sum().backward()
    model(torch.ones(2))
    assert times(profiler)[""] == (1, 0)
    assert not nn.modules.module._global_forward_hooks
    assert not nn.modules.module._global_forward_pre_hooks


def test_shared_modules_and_structured_outputs(slow):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            shared = slow(1, 2)
            self.left, self.right = nn.Sequential(shared, shared), nn.Sequential(shared)

        def forward(self, x):
            return {"a": (self.left(x), None), "b": [self.right(slow(10, 20)(x))]}

    with ModuleProfiler(model := Model()) as profiler:
        output = model(torch.ones(1, requires_grad=True))
        (output["a"][0] + output["b"][0]).backward()
    assert times(profiler) == {
        "": (13, 26),
        **dict.fromkeys(["left", "left.0"], (2, 4)),
        **dict.fromkeys(["right", "right.0"], (1, 2)),
    }


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_counts_the_second_forward_once(slow, clock, reentrant):
    class Model(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    with ModuleProfiler(model := Model(slow(1, 4), nn.Tanh())) as profiler:
        model(torch.ones(1, requires_grad=True)).backward()
    assert times(profiler)["0"] == (2, 4) and profiler.timings()[""].seconds == clock.now == 6


def test_the_summary(slow, monkeypatch):
    model = nn.Sequential(slow(1, 0), nn.Sequential(slow(1, 2)))
    with ModuleProfiler(model) as profiler:
        for _ in range(2):
            profiler.reset()
            model(torch.ones(1, requires_grad=True)).backward()
    assert profiler.summary(samples=1000, total=8).splitlines() == [
        "module                                seconds  share  forward backward us/sample",
        "Sequential                              4.000  50.0%    2.000    2.000    4000.0",
        "  0 (Slow)*                             1.000  12.5%    1.000    0.000    1000.0",
        "  1 (Sequential)                        3.000  37.5%    1.000    2.000    3000.0",
        "    1.0 (Slow)*                         3.000  37.5%    1.000    2.000    3000.0",
    ]
    assert "100.0%" in profiler.summary() and "?" in ModuleProfiler(model).summary()
    for wrong in ({"samples": 0}, {"total": -1}, {"max_rows": 0}):
        with pytest.raises(ValueError, match="must be"):
            profiler.summary(**wrong)
    with pytest.raises(TypeError, match="model must be"):
        ModuleProfiler(sys)


def test_a_large_model_is_folded_and_keeps_its_slow_layer(slow):
    model, x = transformer(layers=60)
    model.layers[41].dropout = slow(forward=1)
    with ModuleProfiler(model) as profiler:
        model(x)
    lines = profiler.summary(samples=2).splitlines()
    assert len(lines) < 60 and max(map(len, lines)) == 80
    assert any("layers.41.dropout (Slow)*" in line for line in lines) and "more)" in lines[-1]


def test_a_reported_loss_keeps_no_graph(make_bar, out):
    class Marker:
        pass

    with make_bar() as bar:
        for value in (1.0, 2.0):
            loss = torch.tensor(value, requires_grad=True) * 2
            loss.grad_fn.metadata["marker"] = marker = Marker()
            bar.report(loss=loss)
        graph = weakref.ref(marker)
        del loss, marker
        assert graph() is None
    assert out.getvalue().endswith("loss=4\n")


@pytest.mark.parametrize("kind", ["mps", "xpu", "cuda"])
def test_it_waits_for_whichever_accelerator_holds_the_model(monkeypatch, kind):
    class Elsewhere(torch.Tensor):
        device = torch.device(kind)

    waits, model = [], torch.nn.ReLU()
    model.register_buffer("weights", torch.ones(1).as_subclass(Elsewhere))
    wait = (lambda: waits.append(kind)) if kind == "mps" else (lambda on: waits.append(on.type))
    monkeypatch.setattr(getattr(torch, kind), "synchronize", wait)
    with ModuleProfiler(model):
        model(torch.ones(1))
    assert waits == [kind, kind]

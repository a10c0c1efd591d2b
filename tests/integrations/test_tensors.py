"""Torch's values in `report`, `average` and `tally`, and our calls inside compiled code."""

import gc
import weakref

import pytest

torch = pytest.importorskip("torch")


class OnADevice(torch.Tensor):
    """A real tensor that says it is on a GPU, and counts the reads that would wait for one."""

    reads = 0

    @property
    def device(self):
        return torch.device("cuda")

    def item(self):
        OnADevice.reads += 1
        return super().item()


def on_a_device(value, dtype=torch.bfloat16):
    return torch.tensor(value, dtype=dtype).as_subclass(OnADevice)


@pytest.mark.parametrize("make", [on_a_device, lambda x: torch.tensor([x], dtype=torch.bfloat16)])
@pytest.mark.parametrize("length", [None, (1, "epoch")])
def test_sums_have_32_bits_and_a_device_is_seldom_read(make_bar, clock, out, make, length):
    OnADevice.reads = 0
    with make_bar(length) as bar:
        for _ in bar.track(range(3000)):
            clock.now += 0.001
            bar.average(loss=make(1.5), weight=make(2.0))
            bar.tally(tokens=make(3.0))
    assert OnADevice.reads < 30
    assert "loss=1.5 | tokens 9.00K" in out.getvalue()
    assert (bar.snapshot().metrics, bar.state_dict()["tallies"]) == (
        {"loss": 1.5},
        {"tokens": 9000},
    )


def test_a_mean_on_a_device_keeps_a_brief_nan(make_bar, clock, out):
    with make_bar((1, "epoch")) as bar:
        for step in bar.track(range(500)):
            clock.now += 0.001
            bar.average(loss=on_a_device(float("nan") if step == 200 else 1.0))
    assert out.getvalue().count("loss is nan") == 1


@pytest.mark.parametrize("kind", [torch.Tensor, OnADevice])
def test_no_graph_is_kept(make_bar, kind):
    bar, weight = make_bar(), torch.ones(1, requires_grad=True)
    for _ in range(3):
        saved = torch.ones(1)
        loss, gone = (weight * saved).sum().as_subclass(kind), weakref.ref(saved)
        bar.average(loss=loss)
        del saved, loss
        gc.collect()
        assert gone() is None


def test_cpu_values_are_as_current_as_floats(make_bar, steps, out):
    bar = make_bar()
    for step in range(189):
        bar.report(as_tensor=torch.tensor(step))
    steps(bar, 1, 3)
    assert "as_tensor=188" in out.getvalue()


def test_inside_a_compiled_function_the_graph_is_the_same(make_bar):
    def plain(x):
        return x.sin().sum() * 2

    def with_a_bar(x):
        with bar.stage("forward"):
            loss = x.sin().sum()
        bar.report(loss=loss, lr=0.1)
        bar.average(mean=loss)
        bar.tally(tokens=3)
        bar.log(loss=loss)
        return loss * 2

    def backend(graph, inputs):
        graphs.append([node.target for node in graph.graph.nodes][1:])
        return graph

    bar, graphs = make_bar(), []
    for function in (plain, with_a_bar):
        compiled = torch.compile(function, backend=backend, fullgraph=True)
        for _ in range(3):
            assert compiled(torch.ones(2)) == plain(torch.ones(2))
            bar.update()
    assert len(graphs) == 2 and graphs[0] == graphs[1]


def test_a_value_is_shown_as_it_was_reported(make_bar):
    bar, loss = make_bar(mode="off"), on_a_device(1.0)
    OnADevice.reads = 0
    bar.report(latest=loss)
    bar.average(mean=loss)
    loss += 5
    assert OnADevice.reads == 0 and bar.snapshot().metrics == {"latest": 1, "mean": 1}

"""What `explain` says of `torch.compile`, and what it leaves as it was."""

import pytest
import torch
from torch import nn

import lanewise as lw
from lanewise.torch import accelerate
from tests.support.backend import compiled, randn


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Tanh())])

    def forward(self, x):
        y = self.blocks[0](x)
        torch._dynamo.graph_break()
        spectrum = torch.special.airy_ai(torch.special.i0e(y * 2))
        return spectrum + 1


def test_lines_modules_fallbacks_and_breaks():
    model, x = compiled(Spectral(), strict=False), randn(4, 8)
    for _ in range(2):  # the call that compiles, and a later one
        before = lw.counters()["fallbacks"]
        explanation = lw.explain(model, x)
        first, second, third = explanation.kernels
        assert [k.operators for k in explanation.kernels] == [["tanh"], ["mul"], ["add"]]
        line = first.operations[0].line
        assert (line.module, line.text) == ("blocks.0.0", "y = self.blocks[0](x)")
        assert "graph breaks" in second.reason and "fallback" in third.reason
        names = [fallback.name.split()[0] for fallback in explanation.fallbacks]
        assert names == ["aten.special_i0e.default", "aten.special_airy_ai.default"]
        assert sum(f.calls for f in explanation.fallbacks) == lw.counters()["fallbacks"] - before
        assert explanation.fallbacks[0].line.text.startswith("spectrum = torch.special.airy_ai(")
        (graph_break,) = explanation.graph_breaks
        assert graph_break.line.text == "torch._dynamo.graph_break()"
        assert "\n" not in graph_break.reason
        assert str(explanation).startswith("Spectral(float32[4, 8])\n3 kernels, 2 fallbacks, 1 ")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_buffers_arguments_and_the_generator_are_put_back(mode):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(3))

        def forward(self, x):
            return x.mul_(2) + self.calls.add_(1) + torch.rand(3)

    model = Counting()
    with mode():
        x, state = torch.ones(3), torch.get_rng_state()
        assert lw.explain(compiled(model, strict=False), x).fallbacks
    assert (x.tolist(), model.calls.tolist()) == ([1, 1, 1], [0, 0, 0])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_tensor_that_the_call_builds_and_keeps_is_not_undone():
    kept = []

    def build(x):
        table = x * 2
        torch._dynamo.graph_break()
        kept.append(table.add_(5))

    lw.explain(compiled(build), torch.ones(3))
    assert kept[0].tolist() == [7, 7, 7]


def test_what_freezing_computes_once_is_not_a_cost_of_the_call():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.log_scale = nn.Parameter(torch.ones(8))

        def forward(self, x):
            return x * self.log_scale.exp()

    model = torch.compile(Scale(), backend="lanewise", options={"freeze": True})
    with torch.no_grad():
        (kernel,) = lw.explain(model, randn(4, 8)).kernels
    assert (kernel.operators, kernel.bytes_read, kernel.bytes_written) == (["mul"], 160, 128)


def test_accelerated_operators_show_as_kernels_or_fallbacks():
    def medians(large, small):
        return large.median(0), small.median(0)

    with accelerate():
        explanation = lw.explain(medians, randn(9, 512), randn(9, 2))
    (kernel,), (fallback,) = explanation.kernels, explanation.fallbacks
    assert (kernel.operators, fallback.name) == (["median"], "aten.median.dim")
    assert kernel.operations[0].line == fallback.line
    assert fallback.line.text == "return large.median(0), small.median(0)"

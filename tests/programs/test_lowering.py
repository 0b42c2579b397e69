"""Cutting an exported graph into pieces must keep every write, and trace no layer twice."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor

import lanewise as lw
from lanewise.torch import private, register_conversion
from lanewise.torch.aten.conversions.table import CONVERSIONS
from lanewise.torch.aten.decompositions import decompositions
from tests.programs.test_import import Calls, same


def through_views(x):
    y = x * 2
    row, before = y[0], y + 1
    y[:, 1::2] += before[:, ::2]
    row.neg_()
    return y, row, before


def through_what_may_be_a_view(x):
    y = x.exp()
    F.dropout(y, training=False).mul_(2)
    y.reshape(-1).add_(1)
    y.t().reshape(-1).add_(100)  # a copy
    y.to(torch.float32).contiguous().sub_(x)
    torch.atleast_2d(y).clamp_(max=4)
    return y


def through_parts(x):
    y = x + 0
    left, right = y.chunk(2, 1)
    total = left + right
    first, second = torch.broadcast_tensors(x, total.repeat(1, 2))
    right.copy_(total)
    second += first
    torch.sin(left, out=total)
    return y, second, total


def to_the_shape(x):
    y = x.cos()
    y.unsqueeze_(0).transpose_(1, 2)
    return y.relu_() + torch.tensor([1.0, 2, 3, 4]).mul_(2)[:, None]


def in_blocks(x):
    with torch.no_grad():
        y = x.sin()
        y[0] = 3
    with torch.autocast("cpu", torch.bfloat16):
        narrow = torch.mm(x.round(), x.round().t())
        with torch.autocast("cpu", enabled=False):
            wide = x @ x.t()
    return y.add_(1), narrow, wide


def alike_but_for_a_detail(x):
    whole = x.long()
    return [
        *(whole.square().type_as(other) for other in (x, whole)),
        *(torch.subtract(whole, number) for number in (1, 1.0)),
        *(torch.subtract(a, b) for a, b in [(x, x), (x, x + 1)]),
        x.max(1).values,
        x.max(1).indices,
        *(F.adaptive_max_pool1d(x, 2, return_indices=True)[k] for k in range(2)),
    ]


@pytest.mark.parametrize(
    "function",
    [
        *(through_views, through_what_may_be_a_view, through_parts, to_the_shape, in_blocks),
        alike_but_for_a_detail,
    ],
)
def test_the_pieces_together_do_what_the_model_does(function):
    torch.manual_seed(0)
    shapes, x = [({0: Dim.AUTO},)], torch.randn(5, 4)
    exported = torch.export.export(Calls(function), (torch.randn(3, 4),), dynamic_shapes=shapes)
    same(lw.from_torch(exported)(x), function(x))


def test_a_write_to_an_input_is_refused_through_any_view():
    with pytest.raises(lw.UnsupportedError, match=r"writes to inputs.*: args_0"):
        lw.from_torch(Calls(lambda x: x.flatten()[1:].relu_() + 1), torch.ones(2, 3))


def test_more_layers_take_no_more_traces_and_keep_their_origins():
    def traces(count):
        layers = [nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)) for _ in range(count)]
        with mock.patch.object(private, "pure_graph", wraps=private.pure_graph) as trace:
            program = lw.from_torch(model := nn.Sequential(*layers), x := torch.randn(3, 4))
        same(program(x), model(x))
        origins = {node["origin"] for node in program._archive.graph["nodes"]}
        assert origins == {f"{layer}.{part}" for layer in range(count) for part in range(2)}
        return trace.call_count

    assert traces(2) == traces(6)


def test_a_users_conversion_of_a_composite_operator_holds_beside_a_write():
    register_conversion(torch.ops.aten.linear.default)(lambda x, weight, bias: x - 1)
    try:
        model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)), torch.rand(3, 4) * 2
        same(lw.from_torch(model, x)(x), (x - 1).relu())
    finally:
        del CONVERSIONS["linear.default"]
        decompositions.cache_clear()


def test_a_weight_that_wraps_other_tensors_is_taken_apart():
    class Wrapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(TwoTensor(torch.ones(4), torch.full((4,), 3.0)))

        def forward(self, x):
            return (x * self.weight).b

    same(lw.from_torch(Wrapped(), x := torch.rand(4))(x), x * 3)


def test_an_operator_with_effects_is_refused_though_nothing_reads_it():
    with pytest.raises(lw.UnsupportedError, match="with_effects"):
        lw.from_torch(Calls(lambda x: (torch.ops.aten._print("text"), x + 1)[1]), torch.ones(2))

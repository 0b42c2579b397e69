"""Elementwise work that runs inside a matrix product, and products of packed weights."""

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import assert_same, counting, fenced, tensor_jit

rng = np.random.default_rng(0)
X, WEIGHT, BIAS, OTHER = (
    fenced(rng.standard_normal(shape, np.float32), "end")
    for shape in [(3, 19, 150), (75, 150), (75,), (3, 19, 75)]
)


def read_twice(x, weight, bias, other):
    product = lw.linear(x, weight)
    return (product * other).tanh(), product.transpose(0, 1).flip(2) + 1


LAUNCHES = {
    "bias, activation, residual": (lambda x, w, b, y: lw.gelu(lw.linear(x, w, b)) + y, 1),
    "broadcast over the batch": (lambda x, w, b, y: (x @ w.T + y[0] * y[:, :, :1]).half(), 1),
    "two layers": (lambda x, w, b, y: lw.linear(x, w, b).relu() @ w, 2),
    "gate": (lambda x, w, b, y: lw.silu(x @ w.T) * (x.flip(0)[0] @ w.T), 2),
    "read twice": (read_twice, 2),
    "out of order": (lambda x, w, b, y: (x @ w.T).flip(1) + y, 2),
}


@pytest.mark.parametrize("case", LAUNCHES)
def test_fused_and_unfused_agree_bit_for_bit(case):
    function, launches = LAUNCHES[case]
    arguments = [*map(lw.asarray, (X, WEIGHT, BIAS, OTHER))]
    with counting() as grown:
        found = tensor_jit(function)(*arguments)
    wanted = function(*arguments)
    for got, want in zip(*(x if isinstance(x, tuple) else [x] for x in (found, wanted))):
        assert_same(got, want)
    assert grown["launches"] == launches


def test_a_fault_in_an_epilogue_raises():
    divide = tensor_jit(lambda a, b: 7 // (a @ b))
    ones = np.ones((9, 9), np.int32)
    assert_same(divide(ones[:, :3], ones[:3]), ones * 2)
    with pytest.raises(ZeroDivisionError):
        divide(ones[:, :3], np.triu(ones[:3], 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_packing_once_changes_no_bit(dtype):
    torch.manual_seed(0)
    torch.compiler.reset()
    model, x = torch.nn.Linear(150, 75, dtype=dtype), torch.randn(19, 150, dtype=dtype)
    with torch.no_grad():
        found = torch.compile(model, backend="lanewise", options={"freeze": True})(x)
    assert_same(lw.asarray(found), lw.linear(x, model.weight.detach(), model.bias.detach()))

"""Products in pairs of bfloat16. Where the CPU lacks the instruction, its definition stands in."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.ir import lang
from lanewise.kernels.matmul import tile
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module
from tests.support import BFLOAT16, assert_same, counting, fenced, tensor_jit, using_isa


def by_definition(x, y, total):
    for half in (lambda bits: bits & 0xFFFF0000, lambda bits: bits << 16):
        total = lang.fma(*(half(z.unsigned_bits()).bitcast(lw.float32) for z in (x, y)), total)
    return total


@pytest.fixture
def in_pairs(monkeypatch):
    host = isa.host()
    if not host.machine.has_bfloat16_dot:
        monkeypatch.setattr(lang, "dot_pairs", by_definition)
    machine = replace(host.machine, has_bfloat16_dot=True)
    with using_isa(replace(host, machine=machine)):
        yield
    tile._routine.cache_clear()


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(BFLOAT16)


def exact(a, b):
    return (a.astype(float) @ b.astype(float)).astype(BFLOAT16)


def test_any_layout_offset_and_length(in_pairs):
    a, b = fenced(whole_numbers(13, 400), "end"), fenced(whole_numbers(70, 400), "end")
    for product in [
        lambda x, y: (x, y.T),
        lambda x, y: (x[:, 1:-1], y[:, 2:].T),
        lambda x, y: (x[:, :13].T[:, 1:], y[:12]),
        lambda x, y: (x[:, 1:], y[:, 1:].T),
    ]:
        found = tensor_jit(lambda x, y: lw.matmul(*product(x, y)))(a, b)  # noqa: B023
        assert_same(found + 0, exact(*product(a, b)) + BFLOAT16.type(0))


@pytest.mark.parametrize("freeze", [False, True])
def test_layers_need_no_pass_to_pair_their_operands(in_pairs, freeze):
    torch.compiler.reset()
    x, first, second = whole_numbers(9, 6), whole_numbers(40, 6), whole_numbers(50, 40)
    weights = [torch.nn.Parameter(torch.from_dlpack(lw.asarray(w)), False) for w in (first, second)]
    model = torch.compile(
        lambda x: (x @ weights[0].T).clamp(-9, 9) @ weights[1].T,
        backend="lanewise",
        options={"freeze": freeze},
    )
    model(tensor := torch.from_dlpack(lw.asarray(x)))
    with counting() as grown:
        found = model(tensor)
    np.testing.assert_array_equal(lw.asarray(found), exact(exact(x, first.T).clip(-9, 9), second.T))
    assert grown["launches"] == 2


def test_the_innermost_loop_is_all_dot_products():
    machine = isa.ZEN4.machine
    shape = tile.choose_tile(machine, lw.float32, 64)._replace(in_pairs=True)
    with lang.function("tile", machine) as function:
        memory, size = lang.pointer_argument(lw.float32), lang.argument()
        tile.multiply(shape, [memory] * shape.rows, 1, size, memory, size, memory, size > 0)
    text = native.assembly(print_module(function, isa.ZEN4), isa.ZEN4)
    assert text.count("vdpbf16ps") >= shape.rows * shape.vectors
    assert "vfmadd" not in text

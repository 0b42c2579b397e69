"""Fused attention against its definition in float64."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lanewise as lw
from lanewise.compiler.cache import executable_for
from lanewise.ir.graph import Graph
from lanewise.ops import TABLE, primitives
from tests.support import assert_same, counting, fenced
from tests.support.backend import assert_like_eager, compiled, randn


def attention(*arguments):
    """The operator itself, which takes more than PyTorch's fused one does."""
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    with Graph().recording() as graph:
        values = [
            primitives.add_input(x.dtype, x.shape, x.stride()) for x in map(lw.asarray, arrays)
        ]
        graph.outputs += TABLE["attention"](*values, *arguments[len(values) :])
    compiled, parameters = executable_for(graph)
    compiled.bind([parameter.hint for parameter in parameters]).run(arrays)
    return arrays[-2:]


def operands(queries, keys, depth=24, features=19, dtype=np.float32):
    rng = np.random.default_rng(queries)
    shapes = [(2, 4, queries, depth), (2, 2, keys, depth), (2, 2, keys, features)]
    return [fenced(rng.standard_normal(shape).astype(dtype), "end") for shape in shapes]


def check(q, k, v, mask=None, causal=False, scale=None, tolerance=2e-6):
    got, logsumexp = attention(q, k, v, mask, causal, scale)
    q, k, v = (torch.tensor(x).double() for x in (q, k, v))
    k, v = (x.repeat_interleave(2, 1) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if mask is not None:
        mask = torch.tensor(mask)
        scores = scores + (mask.double().log() if mask.dtype == torch.bool else mask)
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -math.inf)
    is_blind = (scores == -math.inf).all(-1)
    want = scores.softmax(-1).masked_fill(is_blind[..., None], 0) @ v
    np.testing.assert_allclose(got, want, atol=tolerance)
    want = scores.logsumexp(-1).masked_fill(is_blind, 0).masked_fill(want[..., 0].isnan(), math.nan)
    np.testing.assert_allclose(logsumexp, want, atol=tolerance, rtol=tolerance)


def test_every_edge_of_a_block_with_one_kernel(each_isa):
    check(*operands(3, 4), causal=True, scale=0.2)
    with counting() as grown:
        for queries, keys in [(2, 2), (33, 9), (7, 129), (128, 128), (301, 260)]:
            check(*operands(queries, keys, depth=queries % 37 + 2), causal=True, scale=0.2)
    assert grown["compiles"] == 0


@pytest.mark.parametrize("shape", [(2, 1, 70, 300), (2, 1, 1, 300)])
def test_masks_that_hide_whole_blocks_and_rows(shape):
    mask = fenced(np.random.default_rng(0).random(shape) < 0.7, "end")
    mask[0, ..., :200], mask[1, :, 0] = False, False
    check(*operands(70, 300), mask)


def test_an_additive_mask_in_float64():
    mask = np.random.default_rng(1).standard_normal((4, 40, 150)) * 300
    mask[0, 3], mask[1, :, 130:] = np.finfo(float).min, -np.inf
    check(*operands(40, 150, dtype=float), mask, scale=0.3, tolerance=1e-12)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_are_read_and_written_as_they_lie(dtype):
    torch.compiler.reset()
    q, k, v = (torch.tensor(x).to(dtype) for x in operands(37, 70))
    attend = partial(F.scaled_dot_product_attention, enable_gqa=True)
    compiled = torch.compile(attend, backend="lanewise", options={"strict": True})
    v = v.repeat(1, 1, 1, 2)[..., :24].contiguous()
    torch.testing.assert_close(
        compiled(q, k, v), attend(q.double(), k.double(), v.double()).to(dtype)
    )
    assert lw.explain(compiled, q, k, v).kernels[0].name == "attention"


def test_a_nan_or_an_infinite_score_spoils_only_its_own_query():
    q, k, v = operands(40, 150)
    q[0, 1, 5, 0], k[1, 0, 20, 0] = np.nan, np.inf
    check(q, k, v, causal=True)


def test_threads_change_nothing_and_memory_is_linear(set_threads):
    q, k, v = operands(2000, 2000, depth=8, features=8)
    set_threads(1)
    alone = attention(q, k, v, None, True, None)[0]
    set_threads(3)
    tracemalloc.start()
    try:
        assert_same(attention(q, k, v, None, True, None)[0], alone)
        assert tracemalloc.get_traced_memory()[1] < 2000 * 2000 * 2  # half of one head's scores
    finally:
        tracemalloc.stop()


def test_a_block_of_a_transformer_takes_few_launches():
    def block(x, weight, lengths):
        q, k, v = F.linear(x, weight, weight[:, 0]).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        mask = torch.arange(x.shape[1]) < lengths[:, None, None, None]
        attended = F.scaled_dot_product_attention(q, k, v, mask)
        return x + F.linear(attended.transpose(1, 2).flatten(2), weight[:16]).relu()

    torch.manual_seed(0)
    arguments = torch.randn(3, 37, 16), torch.randn(48, 16) / 4, torch.tensor([37, 0, 5])
    with counting() as grown:
        found = torch.compile(block, backend="lanewise", options={"strict": True})(*arguments)
    torch.testing.assert_close(found, block(*arguments))
    assert grown["launches"] == 3  # two products, and the attention with its mask


@pytest.mark.parametrize("causal", [False, True])
def test_gradients_at_every_edge_of_a_block(causal, each_isa):
    def function(q, k, v, mask):
        mask = None if causal else mask
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)

    q, k, v = (torch.tensor(x).requires_grad_() for x in operands(75, 133, depth=19))
    mask = randn(2, 1, 75, 133) < 0.5
    mask[0, ..., :70], mask[1, :, 0] = False, False
    assert_like_eager(function, q, k, v, mask)


def test_the_backward_pass_takes_linear_memory():
    q, k, v = (randn(1, 2, 2000, 8, seed=seed).requires_grad_() for seed in range(3))
    run = compiled(lambda *tensors: F.scaled_dot_product_attention(*tensors, is_causal=True))
    kernels = lw.explain(lambda: run(q, k, v).sum().backward()).kernels
    assert sum(kernel.bytes_written for kernel in kernels) < 2000 * 2000  # a quarter of one head's

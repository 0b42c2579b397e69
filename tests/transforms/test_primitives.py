"""Gradients through views, padding and writes, which come from the primitives' own rules."""

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.ops import primitives
from lanewise.tensor.api.internal import internal
from lanewise.tracing import trace
from lanewise.tracing.tensor_base import traced
from tests.support import counting
from tests.support.gradcheck import check_gradients

rng = np.random.default_rng(0)


def padded(xp, x, *args):
    return (lw.pad if xp is lw else torch.nn.functional.pad)(x, *args)


VIEWS = {
    "slices": lambda xp, x: (x[1:, ::3, 2], x[None, -1, :, 1:6:2], x[2:2]),
    "permuted reshape": lambda xp, x: x.permute(2, 0, 1).reshape(-1, 4),
    "broadcast": lambda xp, x: x[:, :1].expand(2, 3, 5, 7),
    "windows": lambda xp, x: (x.unfold(2, 3, 1), x.unfold(2, 6, 1), x.unfold(1, 4, 1)),
    "strided windows": lambda xp, x: (x.unfold(2, 3, 2), x.unfold(2, 2, 3), x.unfold(1, 2, 2)),
    "windows of windows": lambda xp, x: x.unfold(1, 2, 1).unfold(2, 3, 2),
    "constant padding": lambda xp, x: padded(xp, x, (2, -1, 0, 3), "constant", 1.5),
    "reflection": lambda xp, x: padded(xp, x, (3, 6, 1, 2), "reflect"),
    "replication": lambda xp, x: padded(xp, x, (9, -2), "replicate"),
    "wrapping": lambda xp, x: padded(xp, x, (7, 2), "circular"),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_and_padding(name):
    check_gradients(VIEWS[name], rng.standard_normal((3, 4, 7)))


def test_what_pytorch_lacks():
    check_gradients(
        lambda xp, x: (x[::-1, 5:0:-2], lw.pad(x, (9, 15), "symmetric")),
        rng.standard_normal((3, 7)),
        with_torch=False,
    )


def primitive(build, *tensors):
    recording = trace.current()
    value = build(*(recording.alias_of(x).read() for x in tensors))
    return traced(lw.Tensor, recording.fresh(value, (None,) * value.ndim))


@pytest.mark.parametrize(
    ("shape", "starts", "steps"),
    [
        ((4,), (0, 1), ([(0, 1)], [(0, 2)])),  # a diagonal
        ((3, 2), (4, 8), ([(0, -2)], [(0, -1), (1, -3)])),  # reversed windows on a diagonal
        ((3, 2, 2), (1, 0), ([], [(0, 2), (1, 3), (2, 1)])),  # three terms
        ((2, 3), (0, 0), ([(1, 0)], [(0, 4), (1, 2)])),  # dilated windows
    ],
)
def test_any_affine_view(shape, starts, steps):
    def view(x):
        return primitives.view(x, shape, starts, steps, [None] * len(shape))

    check_gradients(lambda xp, x: primitive(view, x), rng.standard_normal((5, 9)), with_torch=False)


def test_patch_that_overhangs_its_base():
    def embed(base, patch):
        return primitives.embed(base, patch, (-1, 2), (1, 2))

    check_gradients(
        lambda xp, *both: primitive(embed, *both),
        rng.standard_normal((4, 6)),
        rng.standard_normal((3, 4)),
        with_torch=False,
    )


def test_writes_through_views():
    def function(xp, x, y):
        z = x * 2
        row = z[1]
        z[:, ::2] = y * y
        z.t()[1:3].mul_(y[0])
        z.reshape(-1)[3:6] = 0
        return z, row * x[0]

    check_gradients(function, rng.standard_normal((3, 5)), rng.standard_normal(3), with_torch=False)


def test_repeated_index_counts_once():
    def function(xp, x, value):
        return x.index_fill(1, xp.asarray([3, 0, 3, 3]), value)

    check_gradients(function, rng.standard_normal((2, 5)), 0.5)


def test_new_window_sizes_compile_nothing():
    gradient = lw.jit(lw.grad(lambda x, size, step: x.unfold(0, size, step).sum()))
    gradient(np.ones(40), 5, 2)
    with counting() as grown:
        for length, size, step in [(50, 7, 3), (61, 4, 4), (33, 2, 5)]:
            want = np.zeros(length)
            for start in range(0, length - size + 1, step):
                want[start : start + size] += 1
            np.testing.assert_array_equal(gradient(np.ones(length), size, step), want)
    assert grown["compiles"] == 0


def test_a_gradient_through_an_operator_that_the_cpu_defines_anew():
    attention = internal("attention")
    x = torch.randn(1, 2, 5, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    torch.nn.functional.scaled_dot_product_attention(x, x, x).square().sum().backward()
    got = lw.grad(lambda x: attention(x, x, x, None, False, None)[0].square().sum())(x.detach())
    np.testing.assert_allclose(got, x.grad, rtol=1e-4, atol=1e-5)

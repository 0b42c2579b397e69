"""Reductions, scans and normalisations against PyTorch."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import ALL, FLOATS, assert_same, fenced, from_torch, sample, tensor_jit, to_torch

# Lengths on both sides of a vector and of a block, and few enough rows to be cut into parts.
SHAPES = [(2, 3), (17, 65), (70, 9), (3, 40_000), (9_000, 5), (513, 130)]
TORCH_DTYPES = [dtype for dtype in ALL if dtype.kind != "u" or dtype.itemsize == 1]


def outputs(result):
    return list(result) if isinstance(result, tuple) else [result]


def compare(function, array, tolerance=None):
    got = outputs(tensor_jit(function)(fenced(array, "end")))
    for ours, theirs in zip(got, outputs(function(to_torch(array))), strict=True):
        if tolerance is None or not theirs.is_floating_point():
            assert_same(ours, from_torch(theirs))
        else:
            torch.testing.assert_close(
                to_torch(ours), theirs, rtol=tolerance, atol=tolerance, equal_nan=True
            )


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "uint8", "int64", "bool"])
def test_positions_of_extremes(each_isa, dtype, dim):
    rng = np.random.default_rng(0)
    dtype = lw.asarray(0, dtype=getattr(lw, dtype)).dtype.dtype
    for shape in SHAPES:
        array = sample(rng, shape, dtype, edges=4 / shape[dim] ** 1.3)
        compare(lambda x: (*x.max(dim), *x.min(dim), *x.cummax(dim), *x.cummin(dim)), array)


def test_a_flat_position_counts_in_logical_order():
    array = np.random.default_rng(1).standard_normal((5, 7, 67)).astype("f")
    compare(
        lambda x: (x.permute(2, 0, 1).argmax(), x[:, ::2].argmin(), x.argmax(None, True)), array
    )
    got = lw.asarray(array).argmax((2, 0))
    assert_same(got, array.transpose(1, 0, 2).reshape(7, -1).argmax(1))


def test_zeros_tie_for_a_position():
    x = lw.asarray([[-0.0, 0.0, -1.0], [0.0, -0.0, -1.0]])
    values, indices = x.max(1)
    assert_same(values, np.array([-0.0, 0.0], "f"))
    assert indices.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_exact_reductions(dtype):
    rng = np.random.default_rng(2)
    array = rng.choice(np.array([0, 1, 1, 1, 1, 1, 1, 1, 2]), (19, 11)).astype(dtype)

    def reductions(x):
        return (
            *(x.any(0), x.all(1), x.all(), x.any(()), x.count_nonzero(1), x.nansum(0)),
            *(x.prod(0), x.prod(1, True), x.cumsum(0), x.cumprod(1)),
        )

    compare(reductions, array)


@pytest.mark.parametrize("dim", [0, 1])
def test_scans_carry_across_vectors(each_isa, dim):
    rng = np.random.default_rng(3)
    for shape in SHAPES:
        compare(lambda x: (x.cumsum(dim), x.cumprod(dim)), sample(rng, shape, "int32") | 1)
        near_one = (1 + rng.standard_normal(shape) / 300).astype("f")
        compare(lambda x: (x.cumsum(dim), x.cumprod(dim), x.double().cumprod(dim)), near_one, 2e-7)


def test_a_running_product_does_not_overflow_early():
    assert lw.asarray(np.array([0, 1, 1e200, 1e200])).cumprod(0).tolist() == [0] * 4


@pytest.mark.parametrize("dim", [0, 1, (0, 1)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_spreads_and_norms(dtype, dim):
    def statistics(x):
        return (
            *(x.var(dim), x.std(dim, False, True), x.var(dim, correction=0.5), x.logsumexp(dim)),
            *(x.norm(p, dim) for p in (0, 1, 2, 2.5, math.inf, -math.inf)),
            x.where(x < 5, math.nan).nanmean(dim),
        )

    for shape in SHAPES:
        array = sample(np.random.default_rng(4), shape, dtype)
        for got, want in zip(tensor_jit(statistics)(array), statistics(to_torch(array).double())):
            tolerance = 1e-6 if dtype == "float32" else 1e-12
            np.testing.assert_allclose(
                np.asarray(got), want.numpy(), rtol=tolerance, atol=tolerance
            )


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [
        ("f", 1e7, 1),
        ("f", 0, 1e30),
        ("f", 0, 1e-30),
        ("f", 3e38, 1e33),
        ("d", 1e15, 1),
        ("d", 0, 1e153),
    ],
)
def test_variance_survives_offsets_and_scales(dtype, offset, scale):
    array = (offset + scale * np.random.default_rng(5).standard_normal(1000)).astype(dtype)
    exact = [Fraction(float(value)) for value in array]
    mean = sum(exact) / len(exact)
    variance = sum((value - mean) ** 2 for value in exact) / (len(exact) - 1)
    assert lw.std(array).item() == pytest.approx(
        math.sqrt(variance), rel=4 * float(np.finfo(dtype).eps)
    )


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 3), (3, 0)], ids=str)
def test_degenerate_shapes(shape):
    def reductions(x):
        return (
            *(x.var(0), x.std(-1, correction=5), x.prod(0), x.norm(2, 0), x.logsumexp(0)),
            *(x.softmax(0), x.log_softmax(-1), x.cumsum(0), x.any(0), x.all(-1), *x.cummax(0)),
        )

    compare(reductions, np.full(shape, 2.5, "f"), 1e-6)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax(dtype, dim):
    rng = np.random.default_rng(6)
    for shape in SHAPES:
        array = sample(rng, shape, dtype)
        array[0, 0], array[1, 1] = -np.inf, np.inf
        got = tensor_jit(lambda x: (x.softmax(dim), x.log_softmax(dim), x.logsumexp(dim)))(array)
        x = to_torch(array).double()
        shifted = x - x.amax(dim, True)
        total = torch.from_numpy(
            np.apply_along_axis(math.fsum, dim, shifted.exp().numpy())
        ).unsqueeze(dim)
        wanted = shifted.exp() / total, shifted - total.log(), x.logsumexp(dim)
        tolerance = 8 * torch.finfo(to_torch(array).dtype).eps
        for ours, exact in zip(got, wanted):
            torch.testing.assert_close(
                to_torch(ours).double(), exact, rtol=tolerance, atol=tolerance, equal_nan=True
            )


def test_layer_norm(each_isa):
    rng = np.random.default_rng(7)
    x, weight, bias = (sample(rng, shape, "f") for shape in [(6, 5, 33), (5, 33), (5, 33)])
    want = torch.layer_norm(to_torch(x), (5, 33), to_torch(weight), to_torch(bias), 0.1)
    torch.testing.assert_close(to_torch(lw.layer_norm(x, (5, 33), weight, bias, 0.1)), want)
    with pytest.raises(lw.ShapeError, match=r"must be \(33,\)"):
        lw.layer_norm(x, 33, weight)


def test_an_empty_dim_has_no_extreme():
    with pytest.raises(IndexError, match="argmax: dim 1 is empty"):
        lw.zeros(2, 0).argmax(1)


def test_column_reductions_in_strips(each_isa):
    def reductions(x):
        return x.sum(1), x.amax(1) + 1, (x * 2).sum((0, 1)), *x.min(1)

    rng = np.random.default_rng(8)
    for shape in [(2, 33, 4100), (2, 3, 9000), (3, 700, 129), (2, 2500, 1000), (2, 97, 2)]:
        compare(reductions, rng.integers(-9, 9, shape).astype("f"))


def test_short_rows_in_batches(each_isa):
    def normalised(x):
        centred = x - x.amax(2, True)
        return centred * centred.sum(2, True), (centred == 0).sum(2), x.argmin(2)

    rng = np.random.default_rng(9)
    for shape in [(3, 37, 2), (2, 1001, 17), (5, 7, 130), (2, 3, 600), (2, 2, 40_000)]:
        compare(normalised, rng.integers(-9, 9, shape).astype("f"))
        compare(normalised, rng.integers(-9, 9, shape).astype("f")[:, 1:])

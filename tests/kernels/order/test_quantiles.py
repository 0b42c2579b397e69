"""Quantiles against PyTorch and NumPy, bit for bit."""

import warnings
from functools import partial

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise.kernels.choice import FEW_POINTS
from lanewise.kernels.quantiles import METHODS
from lanewise.ops import TABLE
from lanewise.tensor.api.derive import derive
from tests.support import assert_same, counting, from_torch, ranking, sample, to_torch
from tests.support.extreme_quantiles import assert_quantiles

INTERPOLATIONS = ["linear", "lower", "higher", "midpoint", "nearest"]
Q = [0, 0.01, 0.25, 0.29, 0.5, 0.53, 0.9, 1]
numpy_quantile, numpy_median = (
    derive(lw.Tensor, TABLE[f"numpy_{n}"]) for n in ("quantile", "median")
)


def holed(rng, shape, dtype="float32"):
    """Rows with no NaN, some, and nothing else."""
    x = sample(rng, shape, dtype)
    x[rng.random(shape) < np.resize([0, 0, 0.3, 0.9, 1], (shape[0], 1))] = np.nan
    return x


def numpy(function, *args, **kwargs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def assert_equal(got, want):
    """Neither peer ranks stably here, so their zeros have either sign."""
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def pytorch(name, x, q, *args, **kwargs):
    q = q if np.isscalar(q) else to_torch(np.array(q, x.dtype))
    return from_torch(getattr(torch, name)(to_torch(x), q, *args, **kwargs))


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize("length", [11, 101, 800, 40_000])
def test_each_kernel_matches_pytorch(name, length):
    rng = np.random.default_rng(0)
    x = np.concatenate([ranking.mixture(rng, 18, length, "float32"), holed(rng, (10, length))])
    for q in (0.9, Q, np.linspace(0, 1, FEW_POINTS + 1)):
        assert_quantiles(getattr(lw, name)(x, q, 1), partial(pytorch, name, q=q, dim=1), x)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_interpolation_matches_pytorch(interpolation, dtype):
    x = holed(np.random.default_rng(1), (40, 101), dtype).T
    got = lw.nanquantile(x, Q, 0, keepdim=True, interpolation=interpolation)
    assert_same(got, pytorch("nanquantile", x, Q, 0, keepdim=True, interpolation=interpolation))


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float64", "uint8"])
def test_many_quantiles_under_each_isa(each_isa, dtype, layout):
    rng, q = np.random.default_rng(2), np.linspace(0, 1, 101)
    for length in (800, 3001):
        x = np.asarray(ranking.mixture(rng, 19, length, dtype), order=layout)
        valid = ~ranking.is_nan(x)
        ranks = np.floor(q * (valid.sum(1, keepdims=True) - 1)).astype(int).clip(0)
        want = np.take_along_axis(x, np.take_along_axis(ranking.stable_order(x), ranks, 1), 1)
        got = lw.nanquantile(x, q, 1, interpolation="lower")
        assert_same(got, want.T.astype(np.asarray(got).dtype))


def test_a_slice_may_be_longer_than_float32_can_count():
    length = (1 << 24) + 3
    x = np.ones(length, np.float32)
    x[: length // 2 + 1] = 0
    assert np.asarray(lw.quantile(x, [0.5, 0.5 + 1 / (length - 1)])).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize(
    ("q", "dim", "interpolation"),
    [(0.3, None, "linear"), (Q, 1, "linear"), (Q, 0, "midpoint"), (0.6, 1, "nearest")],
)
def test_gradients_match_pytorch(name, q, dim, interpolation):
    rng = np.random.default_rng(8)
    x = holed(rng, (5, 3), "float64")  # so few that PyTorch's sort keeps the order of ties
    x[1] = 2
    theirs = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (x, q)]
    result = getattr(torch, name)(*theirs, dim, interpolation=interpolation)
    weights = rng.standard_normal(result.shape)
    result.backward(torch.tensor(weights))

    def loss(x, q):
        return (getattr(x, name)(q, dim, interpolation=interpolation) * lw.asarray(weights)).sum()

    by_x, by_q = lw.grad(loss, argnums=(0, 1))(x, np.array(q))
    np.testing.assert_allclose(by_x, from_torch(theirs[0].grad), rtol=1e-12)
    if interpolation == "linear" and name == "quantile":
        np.testing.assert_allclose(by_q, from_torch(theirs[1].grad), rtol=1e-12)


def test_gradients_over_several_dims_with_a_mask():
    rng = np.random.default_rng(9)
    x, where = rng.standard_normal((3, 4, 5)), rng.random((3, 4, 5)) < 0.7
    theirs = [torch.tensor(a, requires_grad=True) for a in (x, np.array([0.23, 0.77]))]
    holes = torch.where(torch.tensor(where), theirs[0], torch.nan)
    holes.transpose(0, 1).reshape(4, 15).nanquantile(theirs[1], 1).sum().backward()
    gradient = lw.grad(lambda x, q: x.nanquantile(q, (2, 0), where=where).sum(), argnums=(0, 1))
    for got, want in zip(gradient(x, np.array([0.23, 0.77])), theirs):
        np.testing.assert_allclose(got, from_torch(want.grad), rtol=1e-12)


def test_integers_with_nodata():
    x = np.random.default_rng(3).integers(0, 4, (5, 300)).astype(np.uint16) * 20_000
    x[:, 7] = 0
    want = numpy(np.nanquantile, np.where(x == 0, np.nan, x), 0.25, 0).astype(np.float32)
    assert_same(lw.nanquantile(x, 0.25, 0, nodata=0), np.nan_to_num(want))
    assert_same(lw.nanquantile(x, 0.25, 0, where=x != 0), want)
    assert lw.quantile(x.astype(np.int32), 0.25).dtype is lw.float64


def test_a_vector_of_q_is_an_unnamed_leading_dim():
    x = lw.asarray(np.zeros((2, 3, 4), np.float32), names=("time", "y", "x"))
    assert x.quantile((0.1, 0.9), "time").names == (None, "y", "x")
    assert x.quantile(q=[0.1], dim="y", keepdim=True).names == (None, "time", "y", "x")
    assert x.quantile(0.1, ("time", "x")).names == ("y",)
    assert x.quantile([], "time").shape == (0, 3, 4)


def test_a_new_q_compiles_nothing():
    x = np.arange(11, dtype=np.float64)
    lw.quantile(x, 0.3), lw.quantile(x, [0.1, 0.2])
    with counting() as grown:
        assert lw.quantile(x, 0.7).item() == 7
        assert np.asarray(lw.quantile(x, [0.5, 0.1, 1])).tolist() == [5, 1, 10]
    assert grown["compiles"] == grown["cache_hits"] == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"q": 1.5}, lw.ArgumentError, "from 0 to 1"),
        ({"q": float("nan")}, lw.ArgumentError, "from 0 to 1"),
        ({"q": [0.5, -0.1]}, lw.ArgumentError, "from 0 to 1"),
        ({"q": np.float32([1e30, np.nan])}, lw.ArgumentError, "from 0 to 1"),
        ({"q": np.zeros((2, 2))}, lw.ShapeError, "one dim"),
        ({"q": ["0.5"]}, lw.DTypeError, "numbers"),
        ({"q": 0.5, "interpolation": "cubic"}, lw.ArgumentError, "midpoint"),
    ],
)
def test_mistakes_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        lw.quantile(np.arange(5.0), **arguments)


@pytest.mark.parametrize("method", METHODS)
def test_each_numpy_method(method):
    rng, q = np.random.default_rng(4), np.linspace(0, 1, 41)
    x = holed(rng, (30, 20))
    x[0, 3] = np.inf
    got = numpy_quantile(x, q, 1, method=method, skip_nan=True)
    assert_quantiles(got, partial(np.nanquantile, q=q, axis=1, method=method), x)
    for one in q.tolist():
        got = numpy_quantile(x, one, 1, method=method)
        assert_quantiles(got, partial(np.quantile, q=one, axis=1, method=method), x)


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int64"])
@pytest.mark.parametrize(
    ("q", "method"),
    [
        (0.37, "linear"),
        (1, "linear"),
        (np.array(0.37), "nearest"),
        (np.float32([0.1, 0.77]), "hazen"),
        (np.array([0, 1]), "weibull"),
    ],
    ids=str,
)
def test_numpy_dtypes(dtype, q, method):
    x = sample(np.random.default_rng(5), (50, 12), dtype)
    x = x // 2 if dtype == "int64" else x  # NumPy's differences would wrap
    assert_equal(numpy_quantile(x, q, 1, method=method), np.quantile(x, q, 1, method=method))


def test_a_gap_between_integers_does_not_wrap():
    assert numpy_quantile(np.int8([-100, 100]), 0.5).item() == 0


@pytest.mark.parametrize("dtype", ["float16", "float32", "bool", "int64"])
def test_numpy_median(dtype):
    for length in (7, 8, 600, 601):
        x = ranking.mixture(np.random.default_rng(6), 27, length, dtype)
        wide = x.astype(np.float64) if dtype == "float32" else x  # NumPy's sum would overflow
        want = numpy(np.median, wide, 1)
        assert_equal(numpy_median(x, 1), want if wide is x else want.astype(dtype))
    x = holed(np.random.default_rng(7), (20, 30))
    assert_equal(numpy_median(x, 1, skip_nan=True), numpy(np.nanmedian, x, 1))
    assert_equal(numpy_median(x[:, :0], 1), numpy(np.median, x[:, :0], 1))


@pytest.mark.parametrize("interpolation", ["linear", "higher"])
def test_a_rounded_q_with_exact_ranks(interpolation):
    x = holed(np.random.default_rng(0), (4, 501))
    quantile = derive(lw.Tensor, TABLE["quantile_ranked_in_float64"])
    got = quantile(x, 0.3, 1, interpolation=interpolation, skip_nan=True)
    want = np.nanquantile(x.astype(np.float64), float(np.float32(0.3)), 1, method=interpolation)
    np.testing.assert_allclose(got, want, rtol=1e-6)

"""`sum`, `mean`, `amax` and `amin`."""

import math

import numpy as np
import pytest
import torch

import lanewise as lw
from tests.support import ALL, FLOATS, assert_same, fenced, from_torch, laid_out, sample, tensor_jit


def check(array, dim, results, keepdim=False):
    """Floats must hold small integers, so that every order of summation is exact."""
    total, largest, smallest = results
    wide = (
        np.float64 if array.dtype in FLOATS else np.uint64 if array.dtype == np.uint64 else np.int64
    )
    exact = array.astype(wide)
    with np.errstate(all="ignore"):
        want = exact.sum(dim, keepdims=keepdim)
        assert_same(total, want.astype(array.dtype) if array.dtype in FLOATS else want)
        assert_same(largest, exact.max(dim, keepdims=keepdim).astype(array.dtype))
        assert_same(smallest, exact.min(dim, keepdims=keepdim).astype(array.dtype))


def data(rng, shape, dtype):
    if dtype not in FLOATS:
        return sample(rng, shape, dtype, edges=0.01)
    return rng.integers(-9, 10, shape).astype(dtype)


@tensor_jit
def reductions(x, dim, keepdim=False):
    return x.sum(dim, keepdim), x.amax(dim, keepdim), x.amin(dim, keepdim)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_along_and_across_rows(dtype, each_target):
    rng = np.random.default_rng(0)
    for shape in [(2, 2), (3, 65), (67, 15), (2, 70_001), (9001, 3)]:
        array = data(rng, shape, dtype)
        if dtype in FLOATS and shape[0] > 2:
            array[0, -1], array[1, 0], array[-1, 0] = np.nan, np.inf, -np.inf
        for dim, side in [(0, "end"), (1, "end"), (1, "start")]:
            check(array, dim, reductions(fenced(array, side), dim))


@pytest.mark.parametrize("seed", range(40))
def test_any_dims_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 19, 50], rng.integers(1, 5))
    array = laid_out(rng, data(rng, shape, np.dtype(rng.choice(["int8", "float32", "float64"]))))
    dims = tuple(rng.permutation(len(shape))[: rng.integers(len(shape)) + 1].tolist())
    keepdim = bool(seed % 2)
    check(array, dims, reductions(array, dims, keepdim), keepdim)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_zeros_are_ordered_and_nans_of_either_sign_win(dtype):
    rows = np.array(
        [[0.0, -0.0], [-0.0, 0.0], [-0.0, -0.0], [np.inf, -np.nan], [np.nan, -np.inf]]
    ).astype(dtype)
    _, largest, smallest = reductions(rows, 1)
    assert_same(largest, np.array([0.0, 0.0, -0.0, np.nan, np.nan]).astype(dtype))
    assert_same(smallest, np.array([-0.0, -0.0, -0.0, np.nan, np.nan]).astype(dtype))


@pytest.mark.parametrize(
    ("shape", "dim"), [((3_000_001,), 0), ((300_001, 3), 0), ((70, 40_000), 1)]
)
def test_a_float_sum_meets_its_error_bound(shape, dim):
    """Equal elements round the same way at each step, which is the worst case."""
    length = shape[dim]
    for value in np.float32([0.1, 1 / 3, 1.0000001]):
        error = abs(
            lw.sum(np.full(shape, value), dim).double().numpy() / (float(value) * length) - 1
        )
        assert error.max() <= (96 + math.log2(length)) * 2.0**-24


def test_means_and_dtypes():
    array = np.arange(24, dtype=np.int8).reshape(4, 6) * 5
    assert_same(lw.mean(array, 1, dtype=lw.float64), array.mean(1))
    assert_same(
        lw.mean(array.astype(np.float32), 0, True), array.mean(0, np.float32, keepdims=True)
    )
    assert_same(lw.sum(array, dtype=lw.int8), array.sum(dtype=np.int8))
    assert_same(lw.sum(array, 1, dtype=lw.bool), array.any(1))
    assert lw.sum(np.array([0.9, 0.9]), dtype=lw.int32).item() == 0
    assert_same(lw.mean(np.full(100_000, 60_000, np.float16)), np.float16(60_000))
    out = np.zeros(4)
    lw.sum(array, 1, out=out)
    assert_same(out, array.sum(1, float))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
def test_0d_and_empty_tensors_as_in_pytorch(shape):
    for name in ("sum", "mean", "amax", "amin"):
        for arguments in [(), (0,), (-1, True)]:
            try:
                want = from_torch(getattr(torch.full(shape, 2.0), name)(*arguments))
            except (IndexError, RuntimeError):
                with pytest.raises(lw.BoundsError, match="empty"):
                    getattr(lw.full(shape, 2.0), name)(*arguments)
            else:
                assert_same(getattr(lw.full(shape, 2.0), name)(*arguments), want)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: x.sum(2), lw.BoundsError),
        (lambda x: x.sum((0, -2)), lw.ArgumentError),
        (lambda x: x.sum("time"), lw.NamingError),
        (lambda x: x.sum(0, 1), lw.DTypeError),
        (lambda x: x.mean(), lw.DTypeError),
    ],
)
def test_mistakes(mistake, error):
    with pytest.raises(error):
        mistake(lw.asarray(np.zeros((2, 3), int)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_nan_wins_whatever_its_payload(dtype):
    bits = f"u{np.dtype(dtype).itemsize}"
    infinities = np.array([np.inf, -np.inf], dtype)
    payloads = np.array([1, 2 ** np.finfo(dtype).nmant - 1], bits)
    nans = (infinities.view(bits)[:, None] + payloads).view(dtype).ravel()
    x = lw.asarray(np.stack([np.append(infinities, nan) for nan in nans]))
    assert x.amax(1).isnan().all() and x.amin(1).isnan().all()
    assert x.argmax(1).tolist() == x.argmin(1).tolist() == [2] * 4

"""Medians of `unfold`'s windows, which the filter kernels serve when they can."""

import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from tests.support import assert_same, fenced, kernels_built, sample, tensor_jit


def stable_median(windows, count):
    """The lower middle of the last `count` dims, as a stable sort picks it. A NaN wins."""
    flat = np.asarray(windows).reshape(*windows.shape[:-count], -1)
    ordered = np.sort(flat, kind="stable")
    top = ordered[..., -1]
    return np.where(top != top, top, ordered[..., (flat.shape[-1] - 1) // 2])


def check(windows, count, x, *, filters):
    with kernels_built() as kernels:
        got = tensor_jit(lambda x: windows(x).median(tuple(range(-count, 0))).values)(x)
    assert any(kernel.name == "rank_filter" for kernel in kernels) == filters
    assert_same(got, stable_median(windows(lw.asarray(x)), count))


def zeros_of_both_signs(shape, dtype):
    values = np.array([-0.0, 0.0, -0.0, 0.0, -1, 2, -3, 4] * 40 + [np.nan], dtype)
    return np.random.default_rng(0).choice(values, shape)


def square(size, mode="symmetric"):
    return lambda x: x.pad([size // 2] * 4, mode, dim=(0, 1)).unfold(0, size, 1).unfold(1, size, 1)


@pytest.mark.parametrize("size", [3, 11])
def test_no_stray_access_under_any_isa(size, each_isa):
    for side in ("start", "end"):
        x = fenced(zeros_of_both_signs((23, 37), np.float32), side)
        check(square(size), 2, x, filters=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "circular"])
@pytest.mark.parametrize("shape", [(5, 5), (6, 2100), (20, 90, 3)])
def test_borders_and_channels(mode, shape):
    check(square(5, mode), 2, sample(np.random.default_rng(1), shape, np.uint8), filters=True)


@pytest.mark.parametrize("width", [5, 61, 601])
def test_signals_with_lopsided_or_no_padding(width):
    x = zeros_of_both_signs((2, 1300), np.float16)
    check(lambda x: (x * 2).pad([width - 1, 0]).unfold(1, width, 1), 1, x, filters=True)
    check(lambda x: x.unfold(0, width, 1), 1, x.T.copy(), filters=True)


def test_windows_that_are_not_a_filters():
    x = sample(np.random.default_rng(2), (12, 30), np.float32)
    weights = np.float32([1, 2, 3])
    check(lambda x: lw.ones_like(x).unfold(1, 3, 1), 1, x, filters=False)
    check(lambda x: x.unfold(1, 3, 2), 1, x, filters=False)
    check(lambda x: x.unfold(1, 4, 1), 1, x, filters=False)
    check(lambda x: x.unfold(1, 3, 1) * weights, 1, x, filters=False)
    check(lambda x: x.unfold(1, 3, 1).flip(1), 1, x, filters=False)
    check(lambda x: x.unfold(1, 3, 1).transpose(0, 1), 2, x[:5], filters=False)


def test_numpys_median_of_a_sliding_window_view():
    windows = np.lib.stride_tricks.sliding_window_view(zeros_of_both_signs(99, np.float64), 7)
    with kernels_built() as kernels:
        assert_same(lnp.median(windows, -1), np.median(windows, -1))
    assert [kernel.name for kernel in kernels] == ["rank_filter"]

"""The moving median and quantile, against Bottleneck and against NumPy on explicit windows."""

import bottleneck
import numpy as np
import pytest

import lanewise.numpy as lnp
from tests.support import assert_same, counting, fenced, sample
from tests.support.extreme_quantiles import assert_quantiles


def gappy(rng, shape, dtype):
    """Scattered NaNs and infinities, and a stretch that is all NaN."""
    x = sample(rng, shape, dtype, edges=0.02)
    x[rng.random(shape) < 0.1] = np.nan
    x.reshape(-1)[x.size // 3 : x.size // 2] = np.nan
    return x


def check_median(x, window, min_count=None, axis=-1):
    want = bottleneck.move_median(x, window, min_count, axis)
    assert_same(lnp.move_median(x, window, min_count, axis) + 0, want + 0)  # zeros lose their sign


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_stray_access_under_any_isa(dtype, each_isa):
    rng = np.random.default_rng(0)
    for window, length in [(2, 2), (5, 37), (40, 9000), (600, 600), (600, 7001)]:
        for side in ("start", "end"):
            check_median(fenced(gappy(rng, length, dtype), side), window, 2)
            check_median(fenced(gappy(rng, (length, 19), dtype), side), window, 1, axis=0)


@pytest.mark.parametrize("window", [1, 2, 3, 4, 5, 192, 193, 4095, 4096, 9000])
def test_windows_on_both_sides_of_each_switch(window):
    rng = np.random.default_rng(1)
    for x in (rng.standard_normal(30_000), gappy(rng, 30_000, np.float64)):
        for min_count in (None, 1, (window + 1) // 2):
            check_median(x, window, min_count)


@pytest.mark.parametrize("window", [6, 700])
def test_every_axis_and_layout(window):
    x = gappy(np.random.default_rng(2), (3, 800, 21), np.float32)
    check_median(x, window, 3, axis=1)
    check_median(x.T, window, 3, axis=1)
    check_median(x[:, ::-1, :2], window, 3, axis=-2)
    check_median(x.transpose(0, 2, 1).copy(), window, 3)
    check_median(x.transpose(0, 2, 1).copy()[:, :3], window, 3)


@pytest.mark.parametrize("window", [301, 5001])
def test_data_that_makes_the_median_leap(window):
    steps = np.arange(40_000.0)
    for x in [steps, -steps, steps * (-1) ** steps, steps * 0, steps % 3]:
        check_median(x, window, 1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16"])
def test_other_dtypes(dtype):
    check_median(sample(np.random.default_rng(3), (2, 50), dtype), 4, 2)


def test_an_empty_batch():
    check_median(np.zeros((0, 9)), 3)


def test_new_windows_and_lengths_compile_nothing():
    x = np.random.default_rng(4).standard_normal(3000)
    for window in (1, 2, 1000):
        lnp.move_median(x, window, 1)
    with counting() as grown:
        for window in range(1, 1500, 7):
            lnp.move_median(x[: 2 * window + 1], window, 1)
    assert grown["compiles"] == 0


METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull
closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased"""


def check_quantile(x, window, q, min_count, method="linear"):
    def in_numpy(x):
        want = np.full_like(x, np.nan)
        for stop in range(1, x.size + 1, 3):
            numbers = x[max(stop - window, 0) : stop]
            numbers = numbers[~np.isnan(numbers)]
            if numbers.size >= min_count:
                want[stop - 1] = np.quantile(numbers, q, method=method)
        return want[::3]

    assert_quantiles(lnp.move_quantile(x, window, q, min_count, method=method)[::3], in_numpy, x)


@pytest.mark.parametrize("method", METHODS.split())
def test_each_quantile_method(method):
    x = gappy(np.random.default_rng(5), 150, np.float32)
    for q in (0.0, 0.25, 0.9, 1.0):
        check_quantile(x, 9, q, 2, method)


@pytest.mark.parametrize(("dtype", "method"), [("float16", "linear"), ("float64", "hazen")])
def test_quantiles_of_narrow_and_wide_windows(dtype, method, each_isa):
    x = fenced(gappy(np.random.default_rng(6), 900, dtype), "end")
    for window, q in [(20, 0.3), (520, 0.0), (520, 0.77), (520, 1.0)]:
        check_quantile(x, window, q, 5, method)

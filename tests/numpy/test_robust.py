"""Ranks, sets, partitions, estimators and weighted quantiles, against SciPy and NumPy."""

import warnings

import numpy as np
import pytest
import scipy.stats

import lanewise as lw
import lanewise.numpy as lnp
from tests.support.stand_ins import EVERY_CASE

# Each size class: a lane for each slice, a slice at a time, and threads that share one.
SLICES = [((19, 37), 0), ((3, 300), 1), ((70_001,), 0)]
SLICES += [((5, 4, 3), 1), ((90, 11), 0), ((1, 9), 0), ((2, 40_000), 1)] * EVERY_CASE
DTYPES = ["float32", *["float64", "int16", "uint8", "int64"] * EVERY_CASE]
each_slice = pytest.mark.parametrize(("shape", "axis"), SLICES, ids=str)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def sample(shape, dtype, nans=0.0):
    """With ties, and heavy tails."""
    rng = np.random.default_rng(0)
    data = (8 * rng.standard_t(3, shape)).round(1).clip(-99, 99) + 100 * (dtype == "uint8")
    if np.dtype(dtype).kind == "f":
        data[rng.random(shape) < nans] = np.nan
    return data.astype(dtype)


def quietly(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


def assert_same(got, want, rtol=0.0):
    assert type(got) is type(want)
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif rtol:
        np.testing.assert_allclose(got, want, rtol, rtol, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@each_slice
@each_dtype
@pytest.mark.parametrize("method", ["average", "dense", "ordinal", *["min", "max"] * EVERY_CASE])
def test_rankdata(shape, axis, dtype, method):
    for nans in 0, 0.02:
        a, options = sample(shape, dtype, nans), {"axis": axis, "nan_policy": "omit"}
        assert_same(lnp.rankdata(a, method, **options), scipy.stats.rankdata(a, method, **options))


@pytest.mark.parametrize("method", ["min", "max", *["average", "dense", "ordinal"] * EVERY_CASE])
@pytest.mark.parametrize("length", [20, 200])
def test_masked_integers_do_not_rank_with_the_highest(method, length):
    rng = np.random.default_rng(0)
    a = np.ma.array(rng.integers(252, 256, length, np.uint8), mask=rng.random(length) < 0.3)
    got = lnp.rankdata(a, method)
    assert_same(got.mask, a.mask)
    assert got.compressed().tolist() == scipy.stats.rankdata(a.compressed(), method).tolist()


def test_a_nan_takes_its_slice_with_it():
    a = sample((19, 37), "float32", 0.02)
    assert_same(lnp.rankdata(a, axis=0), scipy.stats.rankdata(a, axis=0))


ESTIMATORS = {
    "median_abs_deviation": {"scale": "normal"},
    "trim_mean": {"proportiontocut": 0.2},
    "iqr": {"rng": (80, 15)},
}


@each_slice
@each_dtype
@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("nan_policy", ["omit", *["propagate"] * EVERY_CASE])
def test_estimators(shape, axis, dtype, name, nan_policy):
    a, options = sample(shape, dtype, 0.02), {"axis": axis, "nan_policy": nan_policy}
    want = quietly(getattr(scipy.stats, name), a, **ESTIMATORS[name], **options)
    got = getattr(lnp, name)(a, **ESTIMATORS[name], **options)
    assert_same(got, want, 1e-5 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_leave_out_masks_and_nodata(name):
    a, function = sample((19, 37), "float32", 0.02), getattr(lnp, name)
    mask = np.random.default_rng(1).random(a.shape) < 0.3
    mask[:, 0] = True
    masked, options = np.ma.array(a, mask=mask), ESTIMATORS[name] | {"axis": 0}
    want = quietly(getattr(scipy.stats, name), masked, **options).astype(np.float32)
    got = function(masked, **options)
    assert_same(got.mask, mask.all(0))
    assert_same(got.filled(np.nan), want, 1e-5)
    assert_same(function(masked.filled(-999), **options, nodata=-999), got.filled(-999))


def test_estimators_of_dates():
    days = np.array([0, 2, 6, "NaT", 12, 100], "m8[D]")
    dates, omit = np.datetime64("2020-01-01", "ns") + days, {"nan_policy": "omit"}
    assert lnp.median_abs_deviation(dates, **omit) == np.timedelta64(6, "D")
    assert lnp.iqr(dates, **omit) == np.timedelta64(10, "D")
    assert lnp.trim_mean(dates, 0.2, **omit) == np.datetime64("2020-01-07T16")
    assert all(np.isnat(f(dates)) for f in (lnp.iqr, lnp.median_abs_deviation))
    assert np.isnat(lnp.trim_mean(dates, 0.2))
    assert_same(lnp.rankdata(dates, **omit), np.array([1, 2, 3, np.nan, 4, 5]))
    assert_same(lnp.sort(dates), np.sort(dates))
    assert_same(lnp.unique(dates[[3, 0, 3]]), np.unique(dates[[3, 0, 3]]))


@pytest.mark.parametrize("center", [np.mean, lambda x, axis: np.percentile(x, 30, axis)])
def test_another_center(center):
    a, options = sample((19, 7), "float64", 0.05), {"center": center, "nan_policy": "omit"}
    want = scipy.stats.median_abs_deviation(a, **options)
    assert_same(lnp.median_abs_deviation(a, **options), want, 1e-12)


def test_a_trimmed_mean_is_untouched_by_what_it_cuts():
    assert lnp.trim_mean([-np.inf, 1, 2, 6, 1e300], 0.2) == 3
    assert lnp.trim_mean([-np.inf, -np.inf, 2, 6, 7], 0.2) == -np.inf


WEIGHTS = {
    "uneven": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.8),
    "heavy": lambda rng, shape: rng.pareto(0.5, shape),
    "whole": lambda rng, shape: rng.integers(1, 3, shape).astype(float),
    "equal": lambda rng, shape: np.full(shape, 0.1),  # rounding decides
}


@each_slice
@each_dtype
@pytest.mark.parametrize("name", ["nanquantile", *["quantile"] * EVERY_CASE])
def test_weighted_quantiles(shape, axis, dtype, name):
    rng, q = np.random.default_rng(2), [0, 0.1, 0.5, 0.999, 1]
    for a in (
        sample(shape, dtype, 0.02),
        rng.permutation(np.prod(shape)).reshape(shape).astype(dtype),
    ):
        for make in WEIGHTS.values():
            weights = make(rng, shape) + (shape[axis] < 9)
            options = {"method": "inverted_cdf", "weights": weights}
            want = quietly(getattr(np, name), a, q, axis, **options)
            assert_same(getattr(lnp, name)(a, q, axis, **options), want)


def test_weights_of_the_reduced_axes_and_masked_data():
    a, weights = sample((4, 3, 5), "float64"), np.random.default_rng(0).random((5, 4))
    options = {"axis": (2, 0), "method": "inverted_cdf", "keepdims": True}
    masked, whole = np.ma.masked_greater(a, 3), weights.T[:, None] * (a <= 3)
    want = np.percentile(a, 40, weights=whole, **options)
    assert_same(lnp.percentile(masked, 40, weights=weights, **options).filled(), want)


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1]])
def test_bad_weights(weights):
    with pytest.raises(lw.ArgumentError, match="Weights"):
        lnp.quantile([1, 2, 3], 0.5, method="inverted_cdf", weights=np.array(weights, float))


@pytest.mark.parametrize("method", ["linear", "median_unbiased", "closest_observation"])
def test_a_float16_q_rounds_as_in_numpy(method):
    a, q = sample((3001,), "float32"), np.linspace(0, 1, 41).astype(np.float16)
    for length in 3001, 777:
        want = np.quantile(a[:length], q, method=method)
        assert_same(lnp.quantile(a[:length], q, method=method), want)


@pytest.mark.parametrize("axis", [None, 0, *[1] * EVERY_CASE])
def test_unique(axis):
    a = sample((300, 3), "float32", 0.02) // 30
    assert_same(lnp.unique(a, True, True, True, axis), np.unique(a, True, True, True, axis))


def test_what_is_masked_sorts_last_and_is_one_value():
    a = np.ma.array([3, 9, 1, 3, 0], mask=[0, 1, 0, 0, 1])
    assert lnp.sort(a).tolist() == [1, 3, 3, None, None]
    assert lnp.argsort(a).tolist() == [2, 0, 3, 1, 4]
    assert [x.tolist() for x in lnp.unique(a, return_counts=True)] == [[1, 3, None], [1, 2, 2]]


@each_slice
@each_dtype
def test_partition(shape, axis, dtype):
    a, length = sample(shape, dtype, 0.02), shape[axis]
    ordered = np.sort(a, axis)
    for kth in length // 3, -1, [0, length // 2]:
        positions = lnp.argpartition(a, kth, axis)
        assert_same(np.sort(positions, axis), np.sort(np.argsort(a, axis), axis))
        for got in lnp.partition(a, kth, axis), np.take_along_axis(a, positions, axis):
            assert_same(got.take(kth, axis), ordered.take(kth, axis))
            for k in np.atleast_1d(kth):
                parts = [np.sort(part, axis) for part in np.split(got, [k], axis)]
                assert_same(np.concatenate(parts, axis), ordered)


@pytest.mark.falls_back
def test_numpy_takes_what_has_no_kernels():
    before = lw.counters()["fallbacks"]
    assert lnp.unique(["b", "a", "b"]).tolist() == ["a", "b"]
    assert lnp.median([1j, 3j]) == 2j
    assert lnp.rankdata(["b", "a", "b"]).tolist() == [2.5, 1, 2.5]
    assert lw.counters()["fallbacks"] == before + 3


def test_all_of_them_trace():
    def summary(a, weights, library):
        spread = library.iqr(a, 0) + library.median_abs_deviation(a, center=np.mean)
        middle = np.quantile(a, 0.3, 0, method="inverted_cdf", weights=weights)
        ranks = library.rankdata(a, "min", axis=0)
        third = np.partition(a, 2, 0)[2]
        return spread + library.trim_mean(a, 0.1) + middle + third, ranks, np.unique(a, axis=1)

    a, weights = sample((19, 37), "float64"), np.arange(19.0)
    got = lw.jit(lambda a, weights: summary(a, weights, lnp))(a, weights)
    for pair in zip(got, summary(a, weights, scipy.stats), strict=True):
        assert_same(*pair, 1e-12)


def test_tensors_keep_their_names():
    x = lw.asarray(sample((19, 37), "float32"), names=("time", "x"))
    assert lnp.rankdata(x, axis="time").names == ("time", "x")
    for found in lnp.iqr(x, "time"), lnp.median_abs_deviation(x, "time"), lnp.trim_mean(x, 0.2):
        assert found.names == ("x",)

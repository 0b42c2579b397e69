"""Masks, times and `nodata` in the medians, quantiles and modes."""

import warnings

import numpy as np
import pytest
import scipy.stats

import lanewise as lw
import lanewise.numpy as lnp
from tests.support.stand_ins import EVERY_CASE


def masked(dtype, shape=(6, 5, 9)):
    rng = np.random.default_rng(0)
    data, mask = rng.integers(1, 9, shape).astype(dtype), rng.random(shape) < 0.4
    mask[:, 0] = True
    if data.dtype.kind == "f":
        data[rng.random(shape) < 0.1] = np.nan
    return np.ma.array(data, mask=mask)


def assert_same(got, want):
    assert type(got) is type(want) and got.dtype == want.dtype
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
    np.testing.assert_array_equal(np.ma.filled(got, 0), np.ma.filled(want, 0))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("axis", [0, (0, 2), None])
def test_a_masked_median_is_numpys(dtype, axis):
    a = masked(dtype)
    assert_same(lnp.median(a, axis), np.ma.median(a, axis))


def test_a_masked_median_over_no_axes_is_each_element():
    a = masked("float32")
    assert_same(lnp.median(a, ()), a)


def test_all_masked_none_masked_and_a_list_of_frames():
    a = masked("uint8")
    assert lnp.median(a[:, 0]) is np.ma.masked
    assert_same(lnp.median(np.ma.array(a.data), 0), np.ma.median(np.ma.array(a.data), 0))
    assert_same(lnp.median(list(a), 0), np.ma.median(a, 0))


def test_masked_quantiles_and_modes_are_those_of_what_is_left():
    a = masked("float32")
    quantiles, skipping, modes = (
        lnp.quantile(a, [0.2, 0.7], 0),
        lnp.nanquantile(a, [0.2, 0.7], 0),
        lnp.mode(a),
    )
    assert quantiles.mask[:, 0].all() and modes.mode.mask[0].all() and not modes.count[0].any()
    for y, x in zip(*np.nonzero(a.count(0))):
        left = a[:, y, x].compressed()
        np.testing.assert_array_equal(quantiles[:, y, x].filled(-1), np.quantile(left, [0.2, 0.7]))
        np.testing.assert_array_equal([modes.mode[y, x], modes.count[y, x]], scipy.stats.mode(left))
        if not np.isnan(left).all():
            assert skipping[:, y, x].tolist() == np.nanquantile(left, [0.2, 0.7]).tolist()


def test_out_takes_the_mask():
    a = masked("float32")
    out = np.ma.zeros(a.shape[1:], np.float32)
    assert lnp.median(a, 0, out) is out
    assert_same(out, np.ma.median(a, 0))
    with pytest.raises(lw.ArgumentError, match="out must be a masked array"):
        lnp.median(a, 0, out.data)


def test_nodata_takes_the_mean_of_the_middles_also_under_jit():
    a = masked("uint8")
    want = np.ma.median(a, 0).filled(0)
    assert_same(lnp.median(a.filled(0), 0, nodata=0), want)
    composite = lw.jit(lambda x, nodata: lnp.median(x, 0, nodata=nodata))
    assert_same(composite(a.filled(0), 0), want)
    assert_same(composite(a.filled(0), np.uint8(0)), want)


def test_nodata_is_apart_from_nan_unless_it_is_nan():
    a = np.array([1, 2, -9, np.nan])
    assert np.isnan(lnp.median(a, nodata=-9)) and lnp.nanmedian(a, nodata=-9) == 1.5
    assert lnp.median(a, nodata=np.nan) == 1


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[s]"])
@pytest.mark.parametrize("name", ["quantile", "nanquantile", "median", "nanmedian"])
def test_times_are_exact(dtype, name):
    rng = np.random.default_rng(0)
    a = rng.integers(-(2**61), 2**61, (6, 40)).view(dtype)
    a[rng.random(a.shape) < 0.1] = a[:, 0] = "NaT"
    q = [[0, 0.3, 0.9]] if "quantile" in name else []
    like = a if q else a.view(dtype.lower())  # NumPy cannot add dates
    with warnings.catch_warnings(action="ignore"):
        columns = [getattr(np, name)(column, *q) for column in like.T]
    assert_same(getattr(lnp, name)(a, *q, axis=0), np.stack(columns, -1).view(dtype))


def test_a_date_can_be_nodata():
    days = np.array(["2020-01-01", "1900-01-01", "2020-01-05"], "M8[D]")
    assert lnp.median(days, nodata=days[1]) == np.datetime64("2020-01-03")
    with pytest.raises(lw.DTypeError, match="datetime64"):
        lnp.median(days, nodata=0)


@pytest.mark.parametrize("dtype", ["float32", *["float64", "int16", "uint64", "bool"] * EVERY_CASE])
@pytest.mark.parametrize("length", range(1, 51) if EVERY_CASE else [17, 20, 49])
def test_gaps_do_not_move_the_middle(dtype, length):
    rng = np.random.default_rng(length)
    data = rng.integers(-3, 4, (length, 75)).astype(dtype)
    if data.dtype.kind == "f":
        data = np.where(rng.random(data.shape) < 0.02, np.nan, np.where(data > 1, np.inf, data))
    a = np.ma.array(data, mask=rng.random(data.shape) < np.linspace(0, 1, 75))
    got = lnp.median(a, 0)
    assert got.mask.tolist() == a.mask.all(0).tolist()
    want = [np.median(column.compressed()) for column in a.T if column.count()]
    np.testing.assert_array_equal(got.compressed(), want)


def test_masked_arrays_pass_through_jit():
    def reduce(a, gain):
        clipped = lnp.sigma_clip(a, 1.2 * gain, axis=0)
        return clipped, lnp.median(clipped, 0), lnp.nanmedian(a) * gain

    compiled, a = lw.jit(reduce), masked("float32")
    a.fill_value = -1
    for data in a, np.ma.array(a.data), a.data:
        for got, want in zip(compiled(data, 1.0), reduce(data, 1.0), strict=True):
            assert_same(got, want)
            assert getattr(got, "fill_value", None) == getattr(want, "fill_value", None)


@pytest.mark.falls_back
def test_python_takes_what_else_is_done_with_a_masked_array():
    def reduce(a):
        for _ in range(len(a) - 4):
            a = lnp.sort(a, 0)
        median = lnp.median(a, 0)
        return median.mean(0) + np.sum(median), isinstance(median, np.ndarray), lnp.median(a[:, 0])

    got, want = (f(masked("uint8")) for f in (lw.jit(reduce), reduce))
    assert_same(got[0], want[0])
    assert got[1] is True and got[2] is np.ma.masked


def test_a_default_fill_value_that_the_dtype_cannot_hold():
    a = np.ma.array([3, 1, 2], np.uint8, mask=[0, 0, 1])
    assert a.fill_value == 999_999  # asking for it stores it
    assert lnp.sort(a).filled().tolist() == np.ma.sort(a).filled().tolist()
    assert lnp.median(a.data, nodata=np.array(3)) == 1.5


@pytest.mark.falls_back
def test_jit_leaves_alone_the_masked_arrays_that_it_cannot_take_apart():
    compiled = lw.jit(lambda a: lnp.median(a, 0))
    for dtype in "f4", ">f4", "m8[s]":
        a = masked("uint8").astype(dtype)
        got, want = compiled(a), lnp.median(a, 0)
        assert got.dtype == want.dtype and got.tolist() == want.tolist()

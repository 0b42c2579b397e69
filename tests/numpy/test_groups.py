"""`groupby`, against NumPy's and SciPy's functions on each group's members."""

import datetime
import os
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_array_equal

import lanewise as lw
import lanewise.numpy as lnp

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
DTYPES = ["f8", "u1", *["f4", "f2", "i2", "i4", "i8", "u8", "?"] * EVERY_CASE]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


def skewed_labels(rng, count):
    """One large group, some middling ones, and many of a few members."""
    return rng.zipf(1.4, count) % 500


def values_of(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        data = np.round(rng.standard_normal(shape), 2)
        return np.where(rng.random(shape) < 0.03, np.nan, data).astype(dtype)
    top = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    return (top - rng.integers(0, min(top + 1, 90), shape).astype("u8")).astype(dtype)


def of_each(function, labels, values):
    return np.stack([function(values[labels == key]) for key in np.unique(labels)])


def same(got, want):
    assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rest", [(), (37,), *[(2,), (3, 70)] * EVERY_CASE])
def test_medians_and_modes(rest, dtype):
    rng = np.random.default_rng(0)
    labels, values = skewed_labels(rng, 4000), values_of(rng, (4000, *rest), dtype)
    groups = lnp.groupby(labels)
    same(groups.keys, np.unique(labels))
    same(groups.median(values), of_each(lambda x: np.median(x, 0), labels, values))
    same(groups.nanmedian(values), of_each(lambda x: np.nanmedian(x, 0), labels, values))
    found = groups.mode(values)
    same(found.mode, of_each(lambda x: lnp.mode(x).mode, labels, values))
    same(found.count, of_each(lambda x: lnp.mode(x).count, labels, values))


def test_each_instruction_set(each_isa):
    rng = np.random.default_rng(1)
    labels, values = skewed_labels(rng, 3000), values_of(rng, (3000, 19), "f4")
    want = of_each(lambda x: np.nanmedian(x, 0), labels, values)
    same(lnp.groupby(labels * 0.5).nanmedian(values), want)


@pytest.mark.parametrize(
    ("q", "method"), [(0.3, "linear"), ([0, 0.9], "hazen"), (np.linspace(0, 1, 21), "nearest")]
)
def test_quantiles_follow_the_groups(q, method):
    rng = np.random.default_rng(2)
    labels, values = skewed_labels(rng, 2000), values_of(rng, 2000, "f8")
    want = of_each(lambda x: np.nanquantile(x, q, method=method), labels, values)
    same(lnp.groupby(labels).nanquantile(values, q, method=method), want)


def test_a_raster_of_zones_over_bands_that_lie_apart(set_threads):
    set_threads(3)
    rng = np.random.default_rng(3)
    zones = rng.integers(0, 9, (300, 250)).astype(np.uint8)
    bands = values_of(rng, (3, 300, 250), "f8").transpose(1, 2, 0)
    groups = lnp.groupby(zones, nodata=0)
    same(groups.keys, np.arange(1, 9, dtype=np.uint8))
    for values in bands, bands[..., 1]:
        want = of_each(lambda x: np.nanquantile(x, [0.1, 0.5], 0), zones, values)[1:]
        same(groups.nanquantile(values, [0.1, 0.5]), want)


@pytest.mark.parametrize(
    "make",
    [
        lambda k: k - 40,
        lambda k: k * 3,
        lambda k: k * (1 << 50) + np.iinfo(np.int64).min,
        lambda k: np.iinfo(np.uint64).max - k.astype(np.uint64),
        lambda k: np.where(k % 7, k / 3 - 20, np.where(k % 2, -0.0, 0.0)),
        lambda k: k > 30,
        lambda k: np.datetime64("2020", "ns") + k * np.timedelta64(1, "D"),
        lambda k: k.astype(str),
        lambda k: k.astype("S5"),
        lambda k: k.astype(str).astype(object),
        lambda k: k.astype(str).astype("T"),
        lambda k: (np.datetime64("2020-01-01") + k).astype(object),
    ],
)
def test_labels_of_every_kind(make):
    labels = make(np.random.default_rng(4).integers(0, 5000, (90, 100)))
    groups, (keys, codes) = lnp.groupby(labels), np.unique(labels, return_inverse=True)
    same(groups.keys, keys)
    assert_array_equal(groups.codes, codes)
    assert groups.size == len(keys)


@pytest.mark.parametrize(
    "labels",
    [
        [2.0, np.nan, 1.0, 2.0],
        np.array(["2001", "NaT", "2000", "2001"], "M8[ns]"),
        np.ma.array([7, 7, 3, 7], mask=[0, 1, 0, 0]),
        np.ma.array(["b", "c", "a", "b"], mask=[0, 1, 0, 0]),
        np.array(["b", None, "a", "b"]),
        np.array(["b", np.nan, "a", "b"], object),
    ],
)
def test_missing_labels_are_in_no_group(labels):
    groups = lnp.groupby(labels)
    assert groups.keys.tolist() == np.asarray(labels)[[2, 0]].tolist()
    same(groups.median([1.0, 100.0, 5.0, 2.0]), np.array([5.0, 1.5]))


def test_strings_whose_hashes_collide():
    with mock.patch("numpy.random.default_rng") as factors:
        factors().integers.return_value = np.zeros(3, np.int64)
        groups = lnp.groupby(["abc", "cba", "abc"])
    assert groups.keys.tolist() == ["abc", "cba"] and groups.codes.tolist() == [0, 1, 0]


@pytest.mark.parametrize("labels", [np.zeros(0), np.full(3, np.nan), np.zeros(0, str)])
def test_no_groups(labels):
    groups = lnp.groupby(labels)
    assert groups.keys.shape == groups.median(np.ones(len(labels))).shape == (0,)


@pytest.mark.parametrize("rest", [(), (9,)])
def test_masks_and_nodata(rest):
    rng = np.random.default_rng(5)
    labels, data = skewed_labels(rng, 600), values_of(rng, (600, *rest), "u1")
    masked, groups = np.ma.masked_where(rng.random(data.shape) < 0.4, data), lnp.groupby(labels)
    floats = masked.astype(float).filled(np.nan)
    want = of_each(lambda x: np.nanmedian(x, 0), labels, floats)
    same(groups.median(masked).mask, np.isnan(want))
    same(groups.median(masked).filled(np.nan), want)
    same(groups.median(masked.filled(0), nodata=0), np.nan_to_num(want))
    modes = of_each(lambda x: scipy.stats.mode(x, nan_policy="omit").mode, labels, floats)
    same(groups.mode(masked.filled(0), nodata=0).mode, np.nan_to_num(modes).astype("u1"))


def test_times():
    groups = lnp.groupby([0, 0, 1, 1, 1, 2])
    times = np.array([2**60 + 1, 2**60 + 5, 4, "NaT", 8, "NaT"], "m8[ns]")
    same(groups.median(times), np.array([2**60 + 3, "NaT", "NaT"], "m8[ns]"))
    same(groups.nanmedian(times), np.array([2**60 + 3, 6, "NaT"], "m8[ns]"))
    same(groups.mode(times, "omit").mode, np.array([2**60 + 1, 4, "NaT"], "m8[ns]"))


def test_the_groups_outlive_changes_to_the_labels():
    labels = np.array([0, 1, 1], np.int32)
    groups, labels[:] = lnp.groupby(labels), 0
    same(groups.median(np.array([1.0, 2.0, 4.0])), np.array([1.0, 3.0]))


def test_jit_compiles_once_for_any_number_of_groups():
    @lw.jit(strict=True)
    def anomaly(labels, values):
        groups = lnp.groupby(labels)
        return groups.keys, values - groups.nanmedian(values * 2)[groups.codes] / 2

    rng = np.random.default_rng(6)
    for count in 5, 60:
        labels, values = rng.integers(0, count, 500 + count), values_of(rng, 500 + count, "f8")
        keys, codes = np.unique(labels, return_inverse=True)
        got = anomaly(labels, values)
        same(got[0], keys)
        same(got[1], values - of_each(np.nanmedian, labels, values)[codes])


def test_jit_takes_groups_of_strings_from_outside():
    groups, values = lnp.groupby(["b", "a", "b"]), np.array([1.0, 2.0, 4.0])
    compiled = lw.jit(lambda groups, x: groups.median(x + 1), strict=True)
    same(compiled(groups, values), np.array([3.0, 3.5]))
    same(compiled(lnp.groupby(["a", "b", "c"]), values), values + 1)


def test_a_tensor_keeps_the_names_of_its_other_dims():
    x = lw.asarray(np.arange(6.0).reshape(3, 2), names=("time", "band"))
    result = lnp.groupby([1, 0, 1]).median(x)
    assert result.names == (None, "band") and result.tolist() == [[2, 3], [2, 3]]


def test_mistakes():
    groups = lnp.groupby([[0, 1], [1, 1]])
    with pytest.raises(lw.ShapeError, match=r"labels have shape \(2, 2\)"):
        groups.median(np.ones(4))
    with pytest.raises(lw.ArgumentError, match="from 0 to 1"):
        groups.quantile(np.ones((2, 2)), 50)
    with pytest.raises(lw.DTypeError, match="cannot be put in order"):
        lnp.groupby(np.array(["a", datetime.date.max]))


@pytest.mark.parametrize("count", [3, 5000, 10**9])
def test_threads_number_scattered_labels_together(set_threads, count):
    set_threads(3)
    labels = np.random.default_rng(0).integers(0, count, 100_001) / 7
    labels[:40_000:2], labels[-1] = np.nan, -1  # the parts have other labels
    groups, is_label = lnp.groupby(labels), ~np.isnan(labels)
    keys, codes = np.unique(labels[is_label], return_inverse=True)
    np.testing.assert_array_equal(groups.keys, keys)
    np.testing.assert_array_equal(groups.codes[is_label], codes)
    assert (groups.codes[~is_label] == -1).all()


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", pd.CategoricalDtype([2**60 + 1, 5, 2**60])])
def test_large_labels_beside_a_missing_one_stay_apart(dtype):
    labels = pd.Series([2**60 + 1, None, 2**60, 2**60 + 1], dtype=object).astype(dtype)
    groups = lnp.groupby(labels)
    assert groups.keys.tolist() == [2**60, 2**60 + 1] and groups.codes.tolist() == [1, -1, 0, 1]

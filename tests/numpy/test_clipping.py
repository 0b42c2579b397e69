"""Sigma clipping, against Astropy."""

import astropy.stats
import astropy.units as u
import numpy as np
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from tests.numpy.test_robust import quietly
from tests.support.stand_ins import EVERY_CASE

SLICES = [((19, 37), 0), ((3, 700), 1), ((301, 203), None)]
SLICES += [((40, 9), 1), ((5, 4, 30), (0, 2)), ((2, 3), 0), ((40_000, 2), 0)] * EVERY_CASE
RULES = [
    {"sigma": 2},
    {"cenfunc": "mean", "stdfunc": "mad_std", "sigma_lower": 1.7, "maxiters": None},
    *[{"stdfunc": "mad_std", "maxiters": 1}, {"cenfunc": "mean", "sigma": 0.3}] * EVERY_CASE,
]


def frames(shape, dtype="float64"):
    rng = np.random.default_rng(0)
    data = 1000 + 50 * rng.standard_t(2, shape).clip(-19, 400)
    if np.dtype(dtype).kind == "f":
        data[rng.random(shape) < 0.03] = np.nan
        data[rng.random(shape) < 0.01] = -np.inf
    return data.astype(dtype)


def assert_same(got, want):
    for own, other in zip(got, want, strict=True):
        assert type(own) is type(other)
        np.testing.assert_array_equal(np.ma.getmaskarray(own), np.ma.getmaskarray(other))
        tolerance = 1e-5 if other.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(np.asarray(own), np.asarray(other), tolerance, strict=True)


def compare(name, *args, **options):
    want = quietly(getattr(astropy.stats, name), *args, **options)
    assert_same(getattr(lnp, name)(*args, **options), want)


@pytest.mark.parametrize(("shape", "axis"), SLICES, ids=str)
@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("dtype", ["float32", *["float64", "uint16", "int32"] * EVERY_CASE])
def test_clipping(shape, axis, rule, dtype):
    data, mask = frames(shape, dtype), np.random.default_rng(1).random(shape) < 0.2
    compare("sigma_clipped_stats", data, mask, axis=axis, std_ddof=1, **rule)
    for masked in [True, False][: (dtype != "float32" or shape[0] == 19) + EVERY_CASE]:
        compare("sigma_clip", data, axis=axis, masked=masked, return_bounds=True, **rule)


@pytest.mark.parametrize(
    "options",
    [
        {"axis": (1, 2), "grow": 1.5},
        {"axis": 0, "cenfunc": lambda x, axis: np.nanpercentile(x, 40, axis)},
        {"cenfunc": np.mean, "stdfunc": np.std},
        *[{"grow": 1}, {"stdfunc": np.var}, {"axis": 1, "cenfunc": np.nanmedian}] * EVERY_CASE,
    ],
)
def test_growth_and_functions(options):
    data = frames((9, 12, 10))
    compare("sigma_clip", data, return_bounds=True, **options)
    compare("sigma_clipped_stats", data, **options)


def test_masks_of_every_kind_leave_out_the_same():
    data, mask = frames((19, 37), "uint16"), np.arange(37) % 5 == 0
    holed = np.where(mask | (data % 7 == 0), 0, data)
    want = quietly(astropy.stats.sigma_clipped_stats, holed, mask_value=0, axis=0)
    assert_same(lnp.sigma_clipped_stats(np.ma.array(data, mask=data % 7 == 0), mask, axis=0), want)
    assert_same(lnp.sigma_clipped_stats(holed, mask_value=0, axis=0), want)
    assert_same(lnp.sigma_clipped_stats(holed, axis=0, nodata=0), np.nan_to_num(want))
    assert all(x is np.ma.masked for x in lnp.sigma_clipped_stats(data, data > 0, axis=0))


def test_units_and_dates():
    data = frames((50,))
    for got, want in zip(lnp.sigma_clipped_stats(data * u.m), lnp.sigma_clipped_stats(data)):
        assert got == want * u.m
    start = np.datetime64("2020-01-01", "ns")
    dates = start + np.array([1, 3, 1, 3, "NaT", 900], "m8[ns]")
    assert lnp.sigma_clipped_stats(dates, sigma=2) == (
        start + 2,
        start + 2,
        np.timedelta64(1, "ns"),
    )


def test_it_traces():
    def reduce(library, data, mask):
        cleaned = library.sigma_clip(data * 2, axis=1, masked=False, grow=1, maxiters=None)
        return library.sigma_clipped_stats(cleaned, mask, sigma=2.5, axis=0)

    data, mask = frames((19, 37)), np.random.default_rng(1).random((19, 37)) < 0.2
    got = lw.jit(lambda data, mask: reduce(lnp, data, mask))(data, mask)
    assert_same(got, quietly(reduce, astropy.stats, data, mask))

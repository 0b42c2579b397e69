"""Filters and moving windows on data with gaps, against windows that NumPy builds in memory."""

import numpy as np
import pandas as pd
import pytest

import lanewise as lw
import lanewise.numpy as lnp
from tests.support import assert_same, fenced, sample
from tests.support.stand_ins import EVERY_CASE
from tests.support.windows import longest_run, windows_of

RANKS = {
    ("median",): lambda n: n // 2,
    ("percentile", 30): lambda n: (n * 30 / 100).astype(int),
    ("rank", 4): lambda n: 4,
    ("rank", -3): lambda n: n - 3,
    ("minimum",): lambda n: 0,
    ("maximum",): lambda n: n - 1,
    ("mode",): None,
}
MEDIAN, MODE = ("median",), ("mode",)
# For a network, histograms, a sliding window or counting, and sorted lanes.
WINDOWS = [
    np.ones((3, 3), bool),
    np.ones((9, 10), bool),
    np.tri(13, dtype=bool),
    np.ones((1, 52), bool),
]


def filtered(kind, x, **options):
    return getattr(lnp, f"{kind[0]}_filter")(x, *kind[1:], **options)


def expected(kind, x, gaps, footprint, mode="reflect", cval=0, cval_is_gap=False):
    """A masked array. NaNs that are no gaps win, except in a mode."""
    cval = np.array(cval).astype(x.dtype)
    values = np.unique(np.append(x, cval))
    border = len(values) if cval_is_gap else np.searchsorted(values, cval)
    codes = np.where(gaps, len(values), np.searchsorted(values, x))
    windows = np.sort(windows_of(codes, footprint, mode, border))
    counts = (windows < len(values)).sum(-1)
    ranks = longest_run(windows, counts) if kind == MODE else RANKS[kind](counts)
    ranks = np.maximum(np.minimum(ranks, counts - 1), 0)
    picked = values.take(np.take_along_axis(windows, ranks[..., None], -1)[..., 0], mode="clip")
    if kind != MODE and values[-1] != values[-1]:
        picked[(windows == len(values) - 1).any(-1)] = values[-1]
    return np.ma.array(picked, mask=counts == 0)


def with_gaps(dtype, seed=0, shape=(30, 110)):
    """Few values, the dtype's extremes among them, and gaps: scattered, and larger than windows."""
    rng = np.random.default_rng(seed)
    values = sample(rng, 14, dtype, edges=0)
    if values.dtype.kind in "iu":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    gaps = rng.random(shape) < np.linspace(0, 1, shape[-1])
    gaps[..., -55:][:14] = True
    return rng.choice(values, shape), gaps


def assert_same_masked(got, want):
    assert type(got) is np.ma.MaskedArray
    assert_same(got.mask, want.mask)
    assert_same(got.compressed(), want.compressed())


def cases(*dtypes):
    """Every kind and every window, and with `EVERY_CASE` in every pairing and dtype."""
    return [
        pytest.param(kind, window, dtype, id=f"{kind}-{window.shape}-{dtype}")
        for i, kind in enumerate(RANKS)
        for j, window in enumerate(WINDOWS)
        for k, dtype in enumerate(dtypes)
        if EVERY_CASE or ((kind in (MEDIAN, MODE) or i % 4 == j) and (i + j) % len(dtypes) == k)
    ]


@pytest.mark.parametrize(("kind", "footprint", "dtype"), cases("uint8", "int64", "float32"))
def test_masked_elements_are_left_out(kind, footprint, dtype):
    x, gaps = with_gaps(dtype)
    got = filtered(kind, np.ma.array(x, mask=gaps), footprint=footprint)
    assert_same_masked(got, expected(kind, x, gaps, footprint))


@pytest.mark.parametrize("footprint", WINDOWS[:2], ids=np.shape)
def test_nans_are_omitted_under_any_isa(footprint, each_isa):
    x, gaps = with_gaps("float32", 1)
    x[20:, :9], x[gaps] = np.inf, np.nan
    got = lnp.median_filter(fenced(x, "end"), footprint=footprint, nan_policy="omit")
    assert_same(got, expected(MEDIAN, x, gaps, footprint).filled(np.nan))


@pytest.mark.parametrize("kind", [MEDIAN, ("minimum",), MODE], ids=str)
def test_nans_that_are_not_omitted_count_beside_other_gaps(kind):
    x, gaps = with_gaps("float32", 2)
    x[::4, ::3] = np.nan
    x[gaps], box = -9999, WINDOWS[0]
    got = filtered(kind, x, size=3, nodata=-9999)
    assert_same(got, expected(kind, x, gaps, box).filled(-9999))
    with pytest.raises(lw.ArgumentError, match="contains nan"):
        filtered(kind, x, size=3, nan_policy="raise")


def test_a_constant_border_counts_unless_it_is_missing():
    x, gaps = with_gaps("uint8", 3)
    x[gaps], box, options = 7, WINDOWS[0], {"size": 3, "mode": "constant"}
    for cval, is_gap in [(200, False), (7, True), (np.ma.masked, True)]:
        want = expected(MEDIAN, x, x == 7, box, "constant", 200, is_gap)
        assert_same(lnp.median_filter(x, cval=cval, nodata=7, **options), want.filled(7))
    got = lnp.median_filter(x, cval=np.nan, nan_policy="omit", **options)
    assert_same(got, expected(MEDIAN, x, False, box, "constant", 0, True).data)
    with pytest.raises(lw.ArgumentError, match="pass nodata"):
        lnp.median_filter(x[0], footprint=[1, 0, 0], mode="constant", cval=np.ma.masked)


def test_bytes_in_a_footprint():
    x, gaps = with_gaps("uint8", 10)
    got = lnp.percentile_filter(np.ma.array(x, mask=gaps), 30, footprint=WINDOWS[2])
    assert_same_masked(got, expected(("percentile", 30), x, gaps, WINDOWS[2]))


def test_counts_of_a_volume_and_of_passes_with_different_borders():
    x, gaps = with_gaps("int16", 4, (16, 6, 60))
    masked, box = np.ma.array(x, mask=gaps), np.ones((3, 6, 8), bool)
    got = lnp.median_filter(masked, box.shape, mode="constant", cval=9)
    assert_same_masked(got, expected(MEDIAN, x, gaps, box, "constant", 9))
    got = lnp.maximum_filter(masked, (3, 1, 3), mode=["nearest", "wrap", "reflect"])
    assert_same_masked(got, expected(("maximum",), x, gaps, box[:, :1, :3]))


@pytest.mark.parametrize("kind", [MEDIAN, ("minimum",), MODE], ids=str)
def test_dates(kind):
    ticks, gaps = with_gaps("int64", 5)
    x = ticks.view("M8[ns]")
    assert_same(
        filtered(kind, x, size=3).view("i8"), expected(kind, x, False, WINDOWS[0]).data.view("i8")
    )
    x[gaps] = "NaT"
    got = filtered(kind, x, size=3, nan_policy="omit", mode="constant", cval=np.datetime64("NaT"))
    want = expected(kind, ticks, np.isnat(x), WINDOWS[0], "constant", 0, True)
    assert got.dtype == x.dtype
    assert_same(got.view("i8"), want.filled(np.iinfo("i8").min))


def test_gaps_under_jit_and_in_the_output():
    x, gaps = with_gaps("uint8", 6)
    x[gaps] = 0
    want = expected(MEDIAN, x, x == 0, WINDOWS[0])
    assert_same(lw.jit(lambda x, gap: lnp.median_filter(x, 3, nodata=gap))(x, 0), want.filled(0))
    masked = np.ma.masked_equal(x, 0)
    assert lnp.median_filter(masked, 3, output=masked) is masked
    assert_same_masked(masked, want)


@pytest.mark.parametrize("window", [4, 7, 400])
def test_centred_windows_are_those_of_pandas(window):
    rng = np.random.default_rng(7)
    x = np.where(rng.random(900) < 0.3, np.nan, rng.random(900))
    rolling = pd.Series(x).rolling(window, 3, center=True)
    assert_same(lnp.move_median(x, window, 3, center=True), rolling.median().to_numpy())
    np.testing.assert_allclose(
        lnp.move_quantile(x, window, 0.2, 3, center=True), rolling.quantile(0.2)
    )


def test_moving_windows_leave_out_what_is_masked_or_nodata():
    x, gaps = with_gaps("int16", 8)
    x[gaps] = 77
    want = lnp.move_median(np.where(x == 77, np.nan, x), 6, 2)
    assert_same(lnp.move_median(x, 6, 2, nodata=77), np.nan_to_num(want, nan=77))
    assert_same_masked(lnp.move_median(np.ma.masked_equal(x, 77), 6, 2), np.ma.masked_invalid(want))


@pytest.mark.parametrize("window", [6, 200])
def test_moving_windows_of_durations_are_exact(window):
    rng = np.random.default_rng(9)
    x = (2**60 + rng.integers(0, 1000, 500)).view("m8[ns]")
    x[rng.random(500) < 0.4] = "NaT"
    medians, quantiles = np.full((2, 500), "NaT", x.dtype)
    for stop in range(1, 501):
        recent = x[max(stop - window, 0) : stop]
        if len(recent := recent[~np.isnat(recent)]) >= 3:
            medians[stop - 1], quantiles[stop - 1] = np.median(recent), np.quantile(recent, 0.3)
    np.testing.assert_array_equal(lnp.move_median(x, window, 3), medians, strict=True)
    np.testing.assert_array_equal(lnp.move_quantile(x, window, 0.3, 3), quantiles, strict=True)

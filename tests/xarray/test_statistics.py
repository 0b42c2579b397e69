"""Medians, quantiles and modes through `.lw`, against xarray's own methods."""

import dask
import numpy as np
import pytest
import xarray as xr
from xarray.groupers import SeasonGrouper, UniqueGrouper

import lanewise as lw
from checks.xarray_cases import (
    ROBUST,
    assert_same,
    check,
    check_robust,
    cube,
    dataset,
    held,
    plain_xarray,
    slow_mode,
    staying_lazy,
)

pytestmark = pytest.mark.usefixtures("alone")
FORMS = pytest.mark.parametrize("chunks", [None, {"time": 15, "x": 4}], ids=["memory", "dask"])


@pytest.fixture
def alone():
    with plain_xarray():
        yield


@pytest.fixture
def rain():
    return cube(np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(32))
def test_random_calls(seed):
    """`make xarray` runs many more, in every dtype."""
    check(seed, dtypes=["f4", "f4", "u1"], methods=["linear"])


@pytest.mark.parametrize("name", ROBUST)
def test_random_robust_statistics(name):
    check_robust(ROBUST.index(name), name, dtypes=["f8"])


@FORMS
@pytest.mark.parametrize("dtype", ["?", "i8"])
def test_a_dataset_of_many_types(dtype, chunks):
    rng = np.random.default_rng(1)
    source = dataset(rng, cube(rng, dtype, "noleap"))
    source["lag"] = "time", rng.integers(0, 9, 40).astype("m8[s]")
    ours = held(source, chunks).lw
    assert_same(ours.median("time"), source.median("time"))
    want = source.reduce(slow_mode, "time", numeric_only=True)
    assert_same(ours.mode("time"), want)
    assert "sensor" not in want and want.row.dtype == object


@FORMS
def test_what_has_no_kernel_is_counted(rain, chunks):
    source = xr.Dataset({"rain": rain, "start": rain.time.variable.to_base_variable()})
    before = lw.counters()["fallbacks"]
    got = held(source, chunks).lw.resample(time="YS").quantile(0.5)
    assert_same(got, source.resample(time="YS").quantile(0.5))
    assert lw.counters()["fallbacks"] == before
    waves = rain.fillna(0) * 1j
    got = held(waves, chunks).lw.resample(time="YS").median()
    assert_same(got, waves.resample(time="YS").median())
    assert lw.counters()["fallbacks"] > before
    assert held(source, chunks).lw.median("time").start == source.start.quantile(0.5)


@FORMS
@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[s]", "m8[ns]"])
def test_missing_times_are_skipped_as_nans_are(dtype, chunks):
    ticks = [[0, "NaT", 30, 90, 10], ["NaT"] * 5]
    times = held(xr.DataArray(np.array(ticks, "m8[s]"), dims=("x", "time")), chunks)
    start = np.zeros((), dtype)
    times = (times + start).assign_coords(half=("time", [0, 0, 0, 1, 1]))

    def seconds(result):
        return ((result - start) / np.timedelta64(1, "s")).fillna(-1).values.tolist()

    assert seconds(times.lw.median("time")) == [20, -1]
    assert seconds(times.lw.median()) == 20
    assert seconds(times.lw.quantile([0, 1], "time")) == [[0, -1], [90, -1]]
    assert seconds(times.lw.groupby("half").median()) == [[15, 50], [-1, -1]]
    assert seconds(times.lw.coarsen(time=3, boundary="pad").median()) == [[15, 50], [-1, -1]]
    assert seconds(times.lw.median("time", skipna=False)) == [-1, -1]


def test_the_mode_of_dates():
    dates = xr.DataArray(np.array(["NaT", "2001-02-03", "NaT"], "M8[s]"), dims="t")
    assert dates.lw.mode() == dates[1] and dates.lw.mode(skipna=False).isnull()


@FORMS
@pytest.mark.parametrize(
    "subject",
    [
        lambda x: x,
        lambda x: x.resample(time="MS"),
        lambda x: x.coarsen(time=3, boundary="pad"),
        lambda x: x.rolling(time=6, min_periods=3, center=True),
    ],
    ids=["dims", "resample", "coarsen", "rolling"],
)
def test_nodata_is_left_out_and_marks_empty_results(subject, chunks):
    source = cube(np.random.default_rng(2), "u1")
    source[:, 0, 0] = source[:20, 1] = 255
    over = {"dim": "time"} if isinstance(subject(source), xr.DataArray) else {}
    want = subject(source.where(source != 255)).median(**over).fillna(255)
    got = subject(held(source, chunks).lw).median(nodata=np.uint8(255), **over)
    assert_same(got, want.astype(subject(source).median(**over).dtype))


@FORMS
def test_labels_keep_their_dtype_and_every_bit(chunks):
    source = cube(np.random.default_rng(3), "i8") + 2**62
    got = held(source, chunks).lw.resample(time="MS").mode(nodata=2**62 + 1)
    want = (source - 2**62).resample(time="MS").reduce(slow_mode, nodata=1).fillna(1)
    assert_same(got, want.astype("i8") + 2**62)
    tiles = held(source, chunks).lw.coarsen(x=4, boundary="pad").mode()
    np.testing.assert_array_equal(tiles[..., 1], slow_mode(source.values[..., 4:], 2), strict=True)


def test_each_variable_has_its_own_nodata(rain):
    source = xr.Dataset(
        {"rain": rain.fillna(-9999), "cover": cube(np.random.default_rng(4), "u1").variable}
    )
    got = source.lw.quantile(0.3, "time", nodata={"rain": -9999})
    assert_same(got, source.assign(rain=rain).quantile(0.3, "time"))
    with pytest.raises(lw.ArgumentError, match=r"variable 'cover'.*-9999"):
        source.chunk().lw.median("time", nodata=-9999)


@FORMS
def test_groups_that_overlap_or_are_listed(rain, chunks):
    ours = held(rain, chunks).lw
    seasons = SeasonGrouper(["DJFM", "MAMJ", "JJAS", "SOND"])
    assert_same(ours.groupby(time=seasons).median(), rain.groupby(time=seasons).median())
    want = rain.groupby("orbit").median().reindex(orbit=[2.0, 7.0, 0.0])
    assert_same(ours.groupby(orbit=UniqueGrouper(labels=[2.0, 7.0, 0.0])).median(), want)


@pytest.mark.parametrize("limit", ["1MB", 2000, 8], ids=["one task", "rechunked", "shuffled"])
def test_percentiles_by_day_over_a_window(rain, limit):
    def percentiles(source, door):
        windows = source.rolling(time=5, center=True).construct("window")
        return door(windows).groupby("time.day").quantile(0.9, ["time", "window"])

    with dask.config.set({"array.chunk-size": limit}), staying_lazy():
        got = percentiles(held(rain, {"time": (20, 9, 11), "x": (1, 5)}), lambda x: x.lw)
    assert_same(got, percentiles(rain, lambda x: x))
    assert any("overlap" in name for name in got.data.dask.layers) == (limit != "1MB")


def test_groups_by_a_variable_and_by_a_multi_index(rain):
    source = rain.to_dataset().reset_coords("orbit")
    assert_same(source.lw.groupby("orbit").median(), source.groupby("orbit").median())
    pixels = rain.stack(pixel=("y", "x"))
    assert_same(pixels.lw.median("time"), pixels.median("time"))
    for group in "pixel", "y":
        assert_same(pixels.lw.groupby(group).median(), pixels.groupby(group).median())


@pytest.mark.parametrize("empty", ["time", "x"])
def test_empty_dims(rain, empty):
    source = rain.isel({empty: slice(0)})
    assert_same(source.lw.median("time"), source.median("time"))
    assert_same(source.lw.coarsen(y=5).median(), source.coarsen(y=5).median())
    assert source.lw.rolling(time=3).median().sizes == source.sizes


def test_attrs_follow_the_option_and_are_not_shared(rain):
    with xr.set_options(keep_attrs=False):
        assert not rain.lw.median("time").attrs and rain.lw.median("time", keep_attrs=True).attrs
    rain.lw.median("time").attrs.clear()
    assert rain.attrs


def test_results_are_cut_as_the_data_is_and_fit_zarr(rain, tmp_path):
    source = held(dataset(np.random.default_rng(5), rain, text=False), {"time": 7, "x": 4})
    with staying_lazy(), dask.config.set({"array.chunk-size": 600}):
        results = [
            source.lw.median("time"),
            source.lw.resample(time="MS").median(),
            source.lw.coarsen(time=3, boundary="pad", side="right").median(),
        ]
    for k, result in enumerate(results):
        assert result.rain.chunksizes["x"] == (4, 2)
        result.rain.drop_vars(result.coords).to_zarr(tmp_path / str(k), compute=False)
    assert_same(results[0], source.compute().median("time"))


class Metres:
    """An array with units, as far as xarray can tell."""

    shape, ndim, dtype = (2,), 1, np.dtype(float)
    __array_function__ = __array_ufunc__ = None


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: x.lw.median("tim"), lw.NamingError, "'tim' among"),
        (lambda x: x.lw.median(["x", "x"]), lw.NamingError, "twice"),
        (lambda x: x.lw.median("x", axis=0), TypeError, "axis"),
        (lambda x: x.lw.median(skipna="no"), lw.DTypeError, "skipna"),
        (lambda x: x.lw.median(skipna=False, nodata=0), lw.ArgumentError, "skipna"),
        (lambda x: x.lw.mode(nodata="0"), lw.DTypeError, "nodata"),
        (lambda x: x.lw.mode(nodata={"snow": 0}), lw.NamingError, "snow"),
        (lambda x: x.lw.quantile(90), lw.ArgumentError, "0 to 1"),
        (lambda x: x.lw.quantile(np.nan), lw.ArgumentError, "0 to 1"),
        (lambda x: x.lw.quantile("high"), lw.ArgumentError, "high"),
        (lambda x: x.lw.quantile([[0.5]]), lw.ShapeError, "one dim"),
        (lambda x: x.lw.quantile([]), lw.ShapeError, "at least one"),
        (lambda x: x.lw.quantile(0.5, method="best"), lw.ArgumentError, "hazen"),
        (lambda x: x.rename(x="quantile").lw.quantile(0.5, "y"), lw.NamingError, "rename"),
        (lambda x: (x > 0).lw.quantile(0.5), lw.DTypeError, "bools"),
        (lambda x: x.astype(str).lw.mode(), lw.DTypeError, "<U"),
        (lambda x: xr.DataArray(Metres()).lw.median(), lw.DTypeError, "Metres"),
        (lambda x: x.lw.groupby("season"), lw.NamingError, "season"),
        (lambda x: x.lw.groupby("x", restore_coord_dims=True), lw.DTypeError, "restore_coord_dims"),
        (lambda x: x.lw.groupby("zone").median("x"), lw.UnsupportedError, "all of"),
        (lambda x: x.chunk().lw.groupby(zone=UniqueGrouper([0])), lw.UnsupportedError, "memory"),
        (lambda x: x.lw.resample(time="MS", skipna=False), lw.ArgumentError, "skipna"),
        (lambda x: x.lw.groupby_bins("zone", [90, 99]), lw.ArgumentError, "falls within"),
        (lambda x: x.lw.groupby(x.orbit * np.nan), lw.ArgumentError, "missing"),
        (lambda x: x.lw.groupby(x.zone[1:]), lw.ArgumentError, "align"),
        (lambda x: x.lw.weighted(x.orbit), lw.ArgumentError, "missing"),
        (lambda x: x.lw.weighted(x.zone).quantile(0.5, dim="z"), lw.NamingError, "'z'"),
        (lambda x: x.lw.sigma_clip("time", masked=True), lw.DTypeError, "masked is none of"),
        (lambda x: x.lw.sigma_clip("time", cenfunc="mid"), lw.ArgumentError, "cenfunc"),
        (lambda x: x.lw.rankdata("time", method="best"), lw.ArgumentError, "best"),
        (lambda x: x.lw.resample(time="often"), lw.ArgumentError, "often"),
        (lambda x: x.lw.coarsen(x=4), lw.ShapeError, "no multiple of 4"),
        (lambda x: x.lw.coarsen(x=2, side="top"), lw.ArgumentError, "side"),
        (lambda x: x.lw.coarsen(x=2, boundary={"x": "pad", "y": "pad"}), lw.NamingError, "'y'"),
        (lambda x: x.lw.coarsen(y=5, coord_func="mid").mode(), lw.ArgumentError, "mid"),
        (lambda x: x.lw.coarsen(x=1.5), lw.DTypeError, "integer"),
        (lambda x: x.lw.rolling(), lw.ArgumentError, "at least one dim"),
        (lambda x: x.lw.rolling(z=2), lw.NamingError, "'z'"),
        (lambda x: x.lw.rolling({"x": 2}, y=2), lw.ArgumentError, "not both"),
        (lambda x: x.lw.rolling(x=2, min_periods=0), lw.ArgumentError, "min_periods"),
        (lambda x: x.lw.rolling(x=2, center={"y": True}), lw.NamingError, "center"),
    ],
)
def test_mistakes_are_refused_before_anything_is_computed(call, error, text, rain):
    for source in rain, held(rain, {"time": 15}):
        with pytest.raises(error, match=text), staying_lazy():
            call(source)

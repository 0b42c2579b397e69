"""Random calls of `.lw` on data as users hold it, against xarray's own methods.

`python -m checks.xarray_cases COUNT [FIRST]` runs that many seeds.
"""

import math
import sys
import warnings
from contextlib import contextmanager
from functools import partial
from unittest import mock

import astropy.stats
import dask
import numpy as np
import scipy.stats
import xarray as xr
from xarray.groupers import BinGrouper, SeasonGrouper, SeasonResampler, TimeResampler, UniqueGrouper

import lanewise.xarray  # noqa: F401

DTYPES = ("f4", "f8", "f2", "u1", "i2", "i8", "?", ">f4")
METHODS = ("linear", "linear", "linear", "nearest", "midpoint", "hazen", "lower")
_NUMPY_NANQUANTILE = np.nanquantile


@contextmanager
def plain_xarray():
    """The accelerators each change some of xarray's dtypes, roundings or orders of dims."""
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        with (
            warnings.catch_warnings(action="ignore"),
            mock.patch("numpy.nanquantile", _nanquantile),
        ):
            yield


def _nanquantile(a, q, axis, method):
    """NumPy's rounds all its results to the input's dtype if the first slice is all NaN."""
    others = [k for k in range(-a.ndim, 0) if k not in axis]
    rows = a.transpose(*others, *axis).reshape(math.prod(a.shape[k] for k in others), -1)
    rows = np.concatenate([np.zeros_like(rows[:1]), rows])
    found = _NUMPY_NANQUANTILE(rows, q, 1, method=method)[:, 1:]
    return found.reshape(len(q), *(a.shape[k] for k in others))


@contextmanager
def staying_lazy():
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


def assert_same(got, want):
    """`assert_identical`, and the dtypes, which that leaves out."""
    assert type(got) is type(want)
    declared = _dtypes(got)
    got = got.compute(scheduler="synchronous")
    xr.testing.assert_identical(got, want)
    assert declared == _dtypes(got) == _dtypes(want)
    assert set(got.xindexes) == set(want.xindexes)


def _dtypes(source):
    variables = source.data_vars if isinstance(source, xr.Dataset) else {None: source}
    return [(name, x.dtype.newbyteorder("=")) for name, x in variables.items()]


def values(rng, shape, dtype):
    """Few distinct values, so that modes and ties matter. Floats have gaps."""
    dtype = np.dtype(dtype)
    data = rng.integers(0, 2 if dtype.kind == "b" else 7, shape)
    if dtype.kind == "f":
        data = np.where(rng.random(shape) < 0.2, np.nan, data * 1.37 - 3)
    return data.astype(dtype)


def cube(rng, dtype="f4", calendar="standard", sizes=(40, 5, 6)):
    """Irregular times, with no May, and coordinates of every kind."""
    t, y, x = sizes
    days = xr.date_range(
        "2001-03-20", periods=430, calendar=calendar, use_cftime=calendar != "standard"
    )
    days = days[days.month != 5]
    times = days[np.sort(rng.choice(len(days), t, replace=False))]
    coords = {
        "time": ("time", times, {"axis": "T"}),
        "y": ("y", np.arange(y)[::-1] * 30.0, {"units": "m"}),
        "orbit": ("time", np.where(rng.random(t) < 0.2, np.nan, rng.integers(0, 3, t)), {"k": 1}),
        "latitude": (("y", "x"), rng.random((y, x)), {"units": "degrees"}),
        "zone": (("y", "x"), rng.integers(0, 4, (y, x)) * 10),
        "height": ((), 2.0, {"units": "m"}),
    }
    data = values(rng, sizes, dtype)
    return xr.DataArray(data, coords, ("time", "y", "x"), "rain", {"units": "mm"})


def dataset(rng, array, text=True):
    t, y, x = (array.sizes[dim] for dim in ("time", "y", "x"))
    variables = {
        "rain": array,
        "gauge": ("time", values(rng, t, array.dtype), {"units": "cm"}),
        "slope": (("x", "y"), values(rng, (x, y), array.dtype), {"units": "%"}),
        "crs": ((), np.array(1, array.dtype), {"epsg": 4326}),
    }
    if text:
        variables["sensor"] = ("time", rng.choice(["a", "b"], t))
        variables["row"] = ("y", rng.choice(["north", "south"], y).astype(object))
    return xr.Dataset(variables, attrs={"title": "survey"})


def held(source, chunks):
    """In these chunks if there are any, with its coordinates in memory."""
    return source if chunks is None else source.chunk(chunks).assign_coords(source.coords)


def slow_mode(array, axis=None, skipna=None, nodata=None):
    """A reducer for xarray's `reduce`."""
    axes = range(array.ndim) if axis is None else np.atleast_1d(axis).astype(int).tolist()
    if array.ndim and not len(axes):
        return array
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    result = np.empty(moved.shape[: array.ndim - len(axes)], array.dtype)
    for index in np.ndindex(result.shape):
        row = np.ravel(moved[index])
        row = row if skipna is False else row[(row == row) & (row != nodata)]
        found, counts = np.unique(row, return_counts=True)
        result[index] = found[counts.argmax()] if len(row) else np.nan if nodata is None else nodata
    return result


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _grouping(rng, source):
    """A method's name, its keywords, and choices of `dim`."""
    along_time = (None, None, "time", ("x", "time"), ...)
    sites = xr.DataArray(rng.choice(["u", "v", "w"], source.sizes["x"]), dims="x", name="site")
    bins = BinGrouper([0, 0.3, 0.300001, 0.8])
    return _pick(
        rng,
        ("groupby", {"group": "time.month"}, (*along_time, "y")),
        ("groupby", {"group": "time.dayofyear"}, along_time),
        ("groupby", {"group": "time.season"}, along_time),
        ("groupby", {"group": "orbit"}, along_time),
        ("groupby", {"group": "y"}, (None, ...)),
        ("groupby", {"group": "x"}, (None, ...)),
        ("groupby", {"group": sites}, (None, ("time", "x"))),
        ("groupby", {"group": "zone"}, (None, ...)),
        ("groupby", {"latitude": bins}, (None, ...)),
        ("groupby_bins", {"group": "latitude", "bins": 4, "right": False}, (None, ...)),
        ("groupby_bins", {"group": "zone", "bins": [0, 10, 25], "include_lowest": True}, (None,)),
        ("groupby_bins", {"group": "orbit", "bins": [0, 1, 2, 9], "labels": [*"cba"]}, along_time),
        ("groupby", {"group": ["time.year", "time.month"]}, along_time),
        ("groupby", {"orbit": UniqueGrouper(), "y": BinGrouper([-1, 40, 50, 200])}, (None, ...)),
        ("groupby", {"time": TimeResampler("MS"), "orbit": UniqueGrouper()}, (None,)),
        ("groupby", {"time": SeasonGrouper(["DJF", "MAMJ", "JAS", "ON"])}, (None,)),
        ("resample", {"time": "MS"}, along_time),
        ("resample", {"time": "10D", "closed": "right", "label": "right"}, along_time),
        ("resample", {"indexer": {"time": "QS-DEC"}}, along_time),
        (
            "resample",
            {"time": SeasonResampler(["DJF", "MAM", "JJA", "SON"], drop_incomplete=False)},
            (None,),
        ),
    )


def _by_xarray(subject, name, dim, options):
    if name == "quantile":  # which ignores `keep_attrs=False` for variables, but obeys the option
        want = subject.quantile(dim=dim, **options)
        if options.get("keep_attrs", True):
            return want
        with xr.set_options(keep_attrs=False):
            bare = subject.quantile(dim=dim, **options)
        for key in want.data_vars if isinstance(want, xr.Dataset) else ():
            want[key].attrs = bare[key].attrs
        return want if bare.attrs else want.drop_attrs(deep=False)
    if name == "median":
        return subject.median(dim=dim, **options)
    is_dataset = "Dataset" in type(subject).__name__
    return subject.reduce(
        slow_mode, dim, **options, **({"numeric_only": True} if is_dataset else {})
    )


def _over_windows(source, windows, name, options, reduce_one):
    """xarray's median of windows, with other values. `reduce_one` gives a variable's."""
    want = windows(source).median(keep_attrs=options.get("keep_attrs"))
    if name == "median" and "skipna" not in options:
        return want

    def replaced(result, original):
        data = reduce_one(original)
        if data is None:
            return result.variable
        return xr.Variable(data.dims, data.values, result.attrs)

    coords = want.coords.to_dataset()
    coords = coords.assign_coords(quantile=options["q"]) if name == "quantile" else coords
    if isinstance(source, xr.DataArray):
        return xr.DataArray(replaced(want, source), coords.coords, name=want.name)
    variables = {key: replaced(want[key], source[key]) for key in want.data_vars}
    return xr.Dataset(variables, coords.coords, want.attrs)


def _coarsened(source, settings, name, options):
    def reduce_one(array):
        own = {dim: width for dim, width in settings["dim"].items() if dim in array.dims}
        if not own:
            return None
        bare, inner = xr.DataArray(array.variable), [f"in {dim}" for dim in own]
        split = {dim: (dim, f"in {dim}") for dim in own}
        coarsen = {"dim": own, "boundary": settings["boundary"], "side": settings["side"]}
        tiles = bare.coarsen(**coarsen).construct(split)
        if name != "mode":
            return getattr(tiles, name)(dim=inner, **options)
        counted = bare.astype("f8").fillna(np.inf) if options.get("skipna") is False else bare
        modes = counted.astype("f8").coarsen(**coarsen).construct(split).reduce(slow_mode, inner)
        return modes.where(modes != np.inf).astype(array.dtype)

    return _over_windows(source, lambda x: x.coarsen(**settings), name, options, reduce_one)


def _rolled(source, settings, name, options):
    def reduce_one(array):
        own = {dim: width for dim, width in settings["dim"].items() if dim in array.dims}
        if not own:
            return None
        inner = {dim: f"in {dim}" for dim in own}
        windows = (
            xr.DataArray(array.variable).rolling(own, center=settings["center"]).construct(inner)
        )
        least = settings["min_periods"] or np.prod(list(own.values()))
        result = getattr(windows, name)(dim=list(inner.values()), **options)
        return result.where(windows.count(list(inner.values())) >= least)

    return _over_windows(source, lambda x: x.rolling(**settings), name, options, reduce_one)


@plain_xarray()
def check(seed, dtypes=DTYPES, methods=METHODS):
    rng = np.random.default_rng(seed)
    kind = _pick(rng, "plain", "groups", "groups", "groups", "coarsen", "rolling")
    name = _pick(rng, "median", "quantile", *["mode"] * (kind != "rolling"))
    dtype = _pick(rng, *dtypes)
    if dtype == "?" and (name == "quantile" or kind in ("coarsen", "rolling")):
        dtype = "u1"  # xarray refuses these, or makes objects of them
    calendar = _pick(rng, "standard", "standard", "noleap", "360_day")
    source = cube(rng, dtype, calendar)
    source = source.transpose(*rng.permutation(source.dims).tolist())
    if rng.random() < 0.5:
        source = source.copy(data=np.ascontiguousarray(source.values))
    if rng.random() < 0.4:
        source = dataset(rng, source, text=name != "quantile" and kind in ("plain", "groups"))

    options = _pick(rng, {}, {}, {"skipna": False}, {"skipna": True}, {"keep_attrs": False})
    if name == "quantile":
        options |= {"q": _pick(rng, 0.9, 0, [0.25, 1], [0.5]), "method": _pick(rng, *methods)}
    chunks = {dim: _pick(rng, -1, 1 + size // 3, size - 1) for dim, size in source.sizes.items()}
    ours = source
    if is_lazy := rng.random() < 0.4:
        ours = source.chunk(chunks).assign_coords(source.coords)

    if kind == "plain":
        dim = _pick(rng, None, "time", ["x"], ("y", "time"), ("x", "y"), ...)
        method, settings, arguments = None, {}, {"dim": dim}
        want = _by_xarray(source, name, dim, options)
    elif kind == "groups":
        method, settings, dims = _grouping(rng, source)
        arguments = {"dim": _pick(rng, *dims)}
        want = _by_xarray(getattr(source, method)(**settings), name, arguments["dim"], options)
        if dtype == "?":
            want = _without_objects(want)
    elif kind == "coarsen":
        windows = _pick(rng, {"time": 7}, {"y": 2, "x": 4}, {"x": 3, "time": 3}, {"y": 4})
        method, arguments = kind, {}
        settings = {
            "dim": windows,
            "boundary": _pick(rng, "trim", "pad"),
            "side": _pick(rng, "left", "right"),
        }
        if calendar != "standard" and "time" in windows:
            settings["boundary"] = "trim"  # xarray cannot pad these dates
        want = _coarsened(source, settings, name, options)
    else:
        windows = _pick(rng, {"time": 6}, {"time": 1}, {"x": 3}, {"y": 12}, {"y": 3, "x": 2})
        method, arguments = kind, {}
        settings = {
            "dim": windows,
            "min_periods": _pick(rng, None, 1, 3),
            "center": _pick(rng, True, False),
        }
        want = _rolled(source, settings, name, options)

    try:
        with staying_lazy():
            subject = getattr(ours.lw, method)(**settings) if method else ours.lw
            got = getattr(subject, name)(**arguments, **options)
        assert bool(got.chunksizes) <= is_lazy and dask.is_dask_collection(got) == is_lazy
        assert_same(got, want)
    except Exception as error:
        error.add_note(f"seed {seed}: {type(source).__name__} {dtype} {tuple(source.dims)}")
        error.add_note(f"{is_lazy and chunks} {method} {settings} {name} {arguments} {options}")
        raise


def assert_close(got, want):
    """As `assert_same`, for sums, whose roundings depend on their order."""
    computed = got.compute(scheduler="synchronous")
    assert _dtypes(got) == _dtypes(computed)
    xr.testing.assert_allclose(computed, want, rtol=1e-5, atol=1e-5)
    is_array = isinstance(want, xr.DataArray)
    data = computed.data if is_array else {key: computed[key].data for key in want.data_vars}
    xr.testing.assert_identical(computed, want.copy(data=data))


def _slice_by_slice(function):
    """A reducer for xarray's `reduce`, from a function of the numbers of one slice."""

    def reduce(array, axis):
        axes = np.atleast_1d(range(array.ndim) if axis is None else axis).tolist()
        moved = np.moveaxis(array, axes, range(-len(axes), 0)).astype("f8")
        rows = moved.reshape(*moved.shape[: array.ndim - len(axes)], -1)
        return np.apply_along_axis(
            lambda x: function(x[x == x]) if any(x == x) else np.nan, -1, rows
        )

    return reduce


_CLIP = {"sigma": 1.3, "maxiters": 2}
ESTIMATORS = {
    "median_abs_deviation": ({"scale": "normal"}, scipy.stats.median_abs_deviation),
    "trim_mean": ({"proportiontocut": 0.2}, scipy.stats.trim_mean),
    "iqr": ({"rng": (10, 80)}, scipy.stats.iqr),
    "sigma_clipped_stats": (
        _CLIP,
        lambda x, **own: astropy.stats.sigma_clipped_stats(x, axis=0, **own)[2],
    ),
}
ROBUST = (*ESTIMATORS, "sigma_clip", "rankdata", "weighted", "passes")


@plain_xarray()
def check_robust(seed, name=None, dtypes=("f8", "f4", "i2")):
    """What xarray lacks is compared with SciPy and Astropy, by way of its `reduce`."""
    rng = np.random.default_rng(seed)
    name, source = name or _pick(rng, *ROBUST), cube(rng, _pick(rng, *dtypes))
    source = source.copy(data=source.data * rng.integers(1, 99, source.shape).astype(source.dtype))
    source = source.transpose(*rng.permutation(source.dims).tolist())
    chunks = {dim: _pick(rng, -1, 1 + size // 3) for dim, size in source.sizes.items()}
    is_lazy = name == "passes" or rng.random() < 0.5
    ours = held(source, chunks if is_lazy else None).lw
    dim = _pick(rng, "time", ("x", "y"), ("y", "x", "time"))
    axes = source.get_axis_num(np.atleast_1d(dim).tolist())
    with staying_lazy(), dask.config.set({"array.chunk-size": 8} if name == "passes" else {}):
        if name in ESTIMATORS:
            (options, function), subject = ESTIMATORS[name], source
            if rng.random() < 0.5:
                method, settings, (dim, *_) = _grouping(rng, source)
                ours, subject = (getattr(x, method)(**settings) for x in (ours, source))
            got = getattr(ours, name)(dim=dim, **options)
            got = got[2] if name == "sigma_clipped_stats" else got
            want = subject.reduce(_slice_by_slice(partial(function, **options)), dim)
        elif name == "sigma_clip":
            got = ours.sigma_clip(dim, **_CLIP)
            want = source.where(~astropy.stats.sigma_clip(source.data, axis=axes, **_CLIP).mask)
        elif name == "rankdata":
            got, stacked = (
                ours.rankdata(dim),
                source.variable.stack(all=np.atleast_1d(dim).tolist()),
            )
            ranks = stacked.copy(
                data=scipy.stats.rankdata(stacked.data, axis=-1, nan_policy="omit")
            )
            ranks = ranks.unstack(
                all={own: source.sizes[own] for own in np.atleast_1d(dim).tolist()}
            )
            want = source.copy(data=ranks.transpose(*source.dims).data)
        elif name == "weighted":
            weights = _pick(rng, source.latitude, source.zone, source.orbit.fillna(0)[3:])
            if rng.random() < 0.3:
                source = dataset(rng, source, text=False).drop_vars("crs")
                ours, dim = held(source, chunks if is_lazy else None).lw, weights.dims
            options = {"q": _pick(rng, 0.3, [0, 0.5, 1]), "dim": dim, "skipna": rng.random() < 0.8}
            got, want = (x.weighted(weights).quantile(**options) for x in (ours, source))
        else:
            options = {"q": _pick(rng, 0.3, [0, 0.52, 1]), "method": _pick(rng, *METHODS)}
            got, want = ours.quantile(**options), source.quantile(**options)
    try:
        (assert_same if name == "passes" else assert_close)(got, want)
    except Exception as error:
        error.add_note(f"seed {seed}: {name} {dim} {is_lazy and chunks}")
        raise


def _without_objects(want):
    """Where xarray adds NaN to bools, they become objects. The door gives float32."""
    if isinstance(want, xr.DataArray):
        return want.astype("f4") if want.dtype == object else want
    numeric = [key for key in want.data_vars if key not in ("sensor", "row")]
    return want.assign({key: _without_objects(want[key]).variable for key in numeric})


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], 0][:2])
    for seed in range(first, first + count):
        check(seed)
        if seed % 4 == 0:
            check_robust(seed)
    print(f"{count} cases agree with xarray")

"""Random calls of `.lw` on data as users hold it, against xarray's own methods.

`python -m checks.xarray_cases COUNT [FIRST]` runs that many seeds.
"""

import math
import sys
import warnings
from contextlib import contextmanager
from unittest import mock

import dask
import numpy as np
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
    print(f"{count} cases agree with xarray")

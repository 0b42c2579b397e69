"""Functions of named tensors on labelled arrays, in memory and in chunks."""

import numpy as np
import pytest
import xarray as xr

import lanewise as lw
import lanewise.numpy as lnp
from checks.xarray_cases import assert_same, cube, dataset, staying_lazy
from lanewise.xarray import blocks
from lanewise.xarray.calls import PartialCall

CHUNKS = {"time": 15, "y": 4, "x": 3}


@pytest.fixture
def rain():
    return cube(np.random.default_rng(0)).fillna(0)


@pytest.mark.falls_back
def test_a_data_array_brings_its_dims_as_names(rain):
    x = lw.asarray(rain)
    assert x.names == rain.dims and np.shares_memory(x.numpy(), rain.values)
    assert lw.asarray(rain.chunk()).names == lw.neg(rain).names == rain.dims
    assert lw.asarray(rain, names=("a", None, "c")).names == ("a", None, "c")
    assert lw.asarray(xr.DataArray(np.eye(2), dims=(0, "x"))).names == (None, "x")
    gauge = rain[:, 0, 0]
    for difference in x - gauge, lw.jit(lambda x: x - gauge)(x):
        np.testing.assert_array_equal(difference, rain - gauge)


@pytest.mark.parametrize("chunks", [None, CHUNKS], ids=["memory", "dask"])
def test_results_are_labelled(rain, chunks):
    ours = rain if chunks is None else rain.chunk(chunks).assign_coords(rain.coords)
    base = rain.isel(time=0).drop_vars("orbit").transpose("x", "y")
    anomaly = lw.jit(lambda x, base, k: (x - base - lnp.median(x, "time")) * k)
    with staying_lazy():
        got = ours.lw.apply(anomaly, base, 2)
        highest, when = ours.lw.apply(lambda x: x.max("time"), keep_attrs=False)
        halved = ours.lw.apply(lambda x: x[:, :, ::2])
    assert_same(got, (rain - base - np.median(rain, 0)) * np.float32(2))
    assert_same(highest, rain.max("time").drop_attrs(deep=False))
    assert_same(when, rain.argmax("time").drop_attrs(deep=False))
    assert_same(halved, rain[:, :, ::2].drop_vars(["latitude", "zone"]))


def test_a_dataset_goes_a_variable_at_a_time(rain):
    source = dataset(np.random.default_rng(1), rain, text=False)
    assert_same(source.lw.apply(lw.maximum, source * 2), np.maximum(source, source * 2))
    with pytest.raises(lw.NamingError, match="'slope'"):
        source.lw.apply(lambda x: x.sum("time"))
    with pytest.raises(lw.NamingError, match="different variables"):
        source.lw.apply(lw.add, source[["rain"]])


def test_scalar_coordinates_that_differ_are_dropped(rain):
    assert_same(rain[0].lw.apply(lw.sub, rain[1]), rain[0] - rain[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.isel(y=slice(None, None, -1)),
        lambda x: x.isel(time=slice(1, None)),
        lambda x: x.assign_coords(y=x.y + 1e-9),
        lambda x: x.isel(x=[0]).drop_vars(["latitude", "zone"]),
        lambda x: x.assign_coords(latitude=x.latitude + 1),
    ],
)
def test_coordinates_must_line_up(rain, change):
    with pytest.raises(lw.ArgumentError, match="apply"):
        rain.lw.apply(lw.add, change(rain))


def test_mistakes(rain):
    before = rain.copy()
    for function, error in [
        (lambda x: x.rename(None), lw.NamingError),
        (lambda x: 1.0, lw.DTypeError),
        (lambda x: x.add_(1), lw.WriteError),
        (lambda x: 1 / 0, ZeroDivisionError),
        (None, lw.DTypeError),
    ]:
        for source in rain, rain.chunk(CHUNKS):
            with pytest.raises(error):
                source.lw.apply(function).compute(scheduler="synchronous")
    assert_same(rain, before)
    with pytest.raises(lw.TracingError, match="on Dask arrays"):
        rain.chunk().lw.apply(lambda x: x / x.amax().item())


WEIGHTS = lw.asarray(np.arange(6, dtype="f4"), names=["x"])
TABLE = lw.asarray(np.arange(9, dtype="f4"))


def with_edge_zeroed(x):
    x = x.clone()
    x[:, 0] = 0
    return x


@pytest.mark.parametrize(
    ("function", "may_be_cut"),
    [
        (lambda x: lw.where(x > 0, x.log1p(), x % 3), "time y x"),
        (lambda x: x.align_to("x", "time", "y").rename(x="east"), "time y x"),
        (lambda x: TABLE[x.long()], "time y x"),
        (lambda x: x - x.median("time").values, "y x"),
        (lambda x: (x - x.mean("time")) / x.std("time"), "y x"),
        (lambda x: x.nanquantile([0.1, 0.9], "time"), "y x"),
        (lambda x: x.sort("time").values[3:5], "y x"),
        (lambda x: x.gather("time", x.argsort("time")), "y x"),
        (lambda x: x.max("time"), "y x"),
        (lambda x: x[:, [0, 2]], "time x"),
        (lambda x: x.cumsum("time").softmax("x"), "y"),
        (lambda x: x.mode(("y", "x")).values, "time"),
        (lambda x: lnp.median_filter(x, 3, axes=("y", "x")), "time"),
        (lambda x: lnp.move_median(x, 5, axis="time"), "y x"),
        (lambda x: x.unflatten("time", (("a", 8), ("b", 5))).sum("b"), "y x"),
        (lambda x: lw.cat([x, x], "y"), "time x"),
        (lambda x: x.flip("y"), "time x"),
        (lambda x: x.roll(1, "y"), "time x"),
        (lambda x: x.pad((1, -1), dim="y"), "time x"),
        (lambda x: x.pad((1, -1), "replicate", dim="y"), "time x"),
        (lambda x: x - x[:, :1], "time x"),
        (with_edge_zeroed, "time x"),
        (lambda x: x / x.size("y"), "time x"),
        (lambda x: x * 2 if x.size("y") > 1 else x, "time x"),
        (lambda x: x * WEIGHTS, "time y"),
        (lambda x: x + lw.arange(x.size("x")), "time y"),
        (lambda x: x.rename(None).unsqueeze(2) * x.rename(None).unsqueeze(3), "time y"),
        (lambda x: x.rename(None).reshape(x.size("y"), x.size("time"), x.size("x")), "x"),
        (lambda x: (x, x.sum("x")), "time y"),
        (lambda x: x - x.mean(), ""),
        (lambda x: x.squeeze(), ""),
        (lambda x: x + lw.rand(()), ""),
    ],
)
def test_only_dims_that_the_function_does_not_work_along_stay_cut(function, may_be_cut, rain):
    def named(x):
        results = function(x)
        return tuple(
            y.rename(*(name or f"dim {k}" for k, name in enumerate(y.names)))
            for y in (results if isinstance(results, tuple) else [results])
        )

    _, _, cut = blocks._trace(PartialCall.of(named, [rain.variable]), [rain.values])
    assert " ".join(cut) == may_be_cut

"""The xarray door, beside xarray with its accelerators: in memory, and on a cluster."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr
from distributed import Client, wait

import lanewise as lw
import lanewise.xarray
from benchmarks.harness import Row, race, report
from examples.composite import start_cluster

Work = Callable[[Any], Any]  # of a DataArray, or of its `.lw`


def _daily(days: int, side: int) -> xr.DataArray:
    """A tenth is NaN."""
    rng = np.random.default_rng(0)
    data = rng.standard_normal((days, side, side), np.float32)
    data[rng.random(data.shape, np.float32) < 0.1] = np.nan
    return xr.DataArray(data, {"time": xr.date_range("2001", periods=days)}, ("time", "y", "x"))


def _with(accelerator: str, work: Work, data: xr.DataArray) -> Any:
    """numbagg is always on: it is what xarray reduces each group with when flox is off."""
    with xr.set_options(use_flox=accelerator == "flox", use_bottleneck=accelerator == "Bottleneck"):
        return work(data).compute()


def _row(name: str, work: Work, data: xr.DataArray, *accelerators: str) -> Row:
    peers = {own: partial(_with, own, work, data) for own in accelerators}

    def check(result: xr.DataArray) -> None:
        for peer in peers.values():
            xr.testing.assert_allclose(result, peer(), atol=1e-6, check_dim_order=False)

    read = None if data.chunks else lw.asarray(data).amax
    return race(name, lambda: work(data.lw).compute(), peers, check, read)


def _quantile(x: Any) -> Any:
    return x.quantile(0.9, "time")


def _monthly(x: Any) -> Any:
    return x.resample(time="MS").median()


def _in_memory() -> Iterator[Row]:
    year, decade = _daily(365, 128), _daily(3650, 40)
    yield _row("`quantile(0.9)` over time", _quantile, year, "numbagg")
    yield _row("monthly `median`", _monthly, year, "flox", "numbagg")
    yield _row("`median` over time", lambda x: x.median("time"), year, "numbagg")
    yield _row(
        "day-of-year `quantile(0.9)`",
        lambda x: x.groupby("time.dayofyear").quantile(0.9),
        decade,
        "flox",
        "numbagg",
    )
    yield _row(
        "`coarsen(y=4, x=4).median()`", lambda x: x.coarsen(y=4, x=4).median(), year, "numbagg"
    )
    yield _row(
        "`rolling(time=31).median()`",
        lambda x: x.rolling(time=31, min_periods=1, center=True).median(),
        year,
        "Bottleneck",
    )


def _groups() -> Iterator[Row]:
    """Beside pandas, which a user with such a table would turn to."""
    rng, length = np.random.default_rng(0), 1_500_000
    for count in 70, 200_000:
        labels = {"label": ("row", rng.integers(0, count, length))}
        data = xr.DataArray(rng.standard_normal(length), labels, "row", "value")
        peer = partial(_by_pandas, data.to_dataframe())
        check = partial(np.testing.assert_array_equal, desired=peer())
        yield race(
            f"`median` of {count:,} groups", partial(_by_label, data), {"pandas": peer}, check
        )
    year = _daily(365, 64)
    weights = xr.DataArray(rng.random(365), dims="time")
    yield _row(
        "weighted `quantile(0.9)` over time",
        lambda x: x.weighted(weights).quantile(0.9, dim="time"),
        year,
        "xarray",
    )


def _by_label(data: xr.DataArray) -> xr.DataArray:
    return data.lw.groupby("label").median()


def _by_pandas(frame: Any) -> Any:
    return frame.groupby("label").value.median()


def _on_threads() -> Iterator[Row]:
    """The peer is the same call in memory, so a fifth means five times its time."""

    def work(data: xr.DataArray) -> xr.DataArray:
        windows = data.rolling(time=5, center=True).construct("window")
        return windows.lw.groupby("time.dayofyear").quantile(0.9, ["time", "window"]).compute()

    decade = _daily(3650, 40)
    for sizes in {"time": 365}, {"time": 365, "y": 20, "x": 20}:
        yield race(
            f"day-of-year `quantile(0.9)` over five days, in chunks of {sizes}",
            partial(work, decade.chunk(sizes)),
            {"in memory": partial(work, decade)},
            partial(xr.testing.assert_identical, work(decade)),
        )


def _on_a_cluster() -> Iterator[Row]:
    """The chunks are in the workers' memory. Each has three months of a quarter of the map."""
    with mock.patch.dict(os.environ), tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "year.zarr")
        _daily(365, 256).to_dataset(name="v").to_zarr(store, consolidated=False)
        with start_cluster(2**32, Path(folder)) as cluster, Client(cluster) as client:
            year = xr.open_zarr(store, consolidated=False).v
            year = year.chunk(time=xr.groupers.TimeResampler("QS"), y=128, x=128)
            wait(year := client.persist(year))
            yield _row("`quantile(0.9)` over time", _quantile, year, "numbagg")
            yield _row("monthly `median`", _monthly, year, "flox", "numbagg")


def main() -> None:
    report("xarray, in memory", _in_memory())
    report("xarray, many groups and weights", _groups())
    report("xarray, on Dask's threads", _on_threads())
    report("xarray, on two worker processes", _on_a_cluster())

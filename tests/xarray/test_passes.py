"""Medians and quantiles over all dims of a Dask array that no task may hold."""

import os
import weakref

import dask
import dask.array
import numpy as np
import pytest
import xarray as xr

import lanewise as lw
import lanewise.xarray
from checks.xarray_cases import assert_same, staying_lazy

EVERY_CASE = bool(os.environ.get("EVERY_CASE"))
RNG = np.random.default_rng(0)
CASES = {
    "spread": np.where(RNG.random(600) < 0.1, np.nan, RNG.standard_normal(600) * 1e3),
    "close": 1 + RNG.integers(0, 9, 600) * 2.0**-52,
    "constant": np.full(600, -2.5),
    "two values": np.repeat([-np.inf, 3.0], 300),
    "nothing": np.full(600, np.nan),
    "dates": np.where(RNG.random(600) < 0.1, -(2**63), RNG.integers(2**62, size=600)).view(
        "M8[ns]"
    ),
}
for dtype in ["f4", "f2", ">f4", "u1", "i2", "u4", "i8", "u8"] * EVERY_CASE:
    CASES[dtype] = (RNG.random(600) * 120).astype(dtype)


@pytest.fixture(autouse=True)
def small_tasks():
    with dask.config.set({"array.chunk-size": 100, "scheduler": "synchronous"}):
        yield


@pytest.mark.parametrize("case", CASES)
def test_results_are_those_in_memory(case):
    data = xr.DataArray(CASES[case].reshape(20, 1, 30), dims=("y", "band", "x"))
    calls = [lambda x: x.median(), lambda x: x.median(("x", "y"), skipna=False)]
    if EVERY_CASE or case == "spread":
        calls.append(lambda x: x.quantile(np.linspace(0, 1, 9), method="hazen"))
    if EVERY_CASE and case != "dates":
        calls.append(lambda x: x.quantile(0.3, method="nearest", nodata=data.data[0, 0, 0].item()))
    for call in calls:
        with staying_lazy():
            lazy = call(data.chunk(y=7, x=16).lw)
        assert any("advance" in name for name in lazy.data.dask.layers)
        assert_same(lazy, call(data.lw))


def _generated(make):
    blocks = dask.array.map_blocks(make, name="made", chunks=((50,) * 40,), meta=np.empty(0))
    return xr.DataArray(blocks, dims="x", name="x0")


def test_chunks_are_made_again_for_each_pass_and_not_kept():
    made, most = [], [0]

    def make(block_id):
        block = np.full(50, float(block_id[0]))
        made.append(weakref.ref(block))
        most[0] = max(most[0], sum(own() is not None for own in made))
        return block

    assert (_generated(make) + 1).lw.median() == 20.5
    assert len(made) == 3 * 40 and most[0] <= 2


def test_data_that_changes_between_passes_is_refused():
    with pytest.raises(lw.ArgumentError, match="changed between"):
        _generated(lambda: np.random.default_rng().random(50)).lw.median().compute()

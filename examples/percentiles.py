"""Exact percentiles of all the elements of an array that does not fit in a cluster's memory."""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from pathlib import Path

import dask.array
import numpy as np
import xarray as xr
from dask.utils import format_bytes, parse_bytes
from distributed import Client

import lanewise.xarray  # noqa: F401
from examples.composite import WORKERS, start_cluster

SIDE = 2048  # of a day's map, which is one chunk
Q = (0.5, 0.9, 0.999)


def rainfall(days: int) -> xr.DataArray:
    """One pattern, at each day's strength. Half the places are dry, so half the elements tie."""
    rng = dask.array.random.default_rng(0)
    pattern = rng.standard_normal((SIDE, SIDE), dtype=np.float32, chunks=-1).clip(0)
    strength = rng.gamma(2, size=(days, 1, 1), chunks=1).astype(np.float32)
    return xr.DataArray(strength * pattern, dims=("time", "y", "x"), name="rain")


def _around(day: np.ndarray, found: np.ndarray) -> np.ndarray:
    """How many elements are below each percentile, and how many are not above it."""
    counts = [[np.count_nonzero(day < x), np.count_nonzero(day <= x)] for x in found]
    return np.array([counts])


def check(rain: xr.DataArray, found: np.ndarray) -> None:
    """Count with NumPy that each percentile has its rank."""
    counts = rain.data.map_blocks(
        _around, found, chunks=(1, len(Q), 2), meta=np.empty((0,) * 3, int)
    )
    below, reached = counts.sum(0).compute().T
    ranks = np.floor(np.array(Q) * (rain.size - 1))
    assert (below <= ranks).all() and (ranks < reached).all()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-limit", default="512MiB", type=parse_bytes, help="of each worker")
    parser.add_argument("--times", default=4.0, type=float, help="the data's size, in total limits")
    options = parser.parse_args()
    memory = WORKERS * options.memory_limit
    rain = rainfall(math.ceil(options.times * memory / (4 * SIDE * SIDE)))
    print(f"{format_bytes(rain.nbytes)} of data, and {format_bytes(memory)} on {WORKERS} workers")
    with tempfile.TemporaryDirectory() as folder:
        with start_cluster(options.memory_limit, Path(folder)) as cluster, Client(cluster):
            start = time.perf_counter()
            found = rain.lw.quantile(Q, method="lower").values
            print(f"The quantiles {Q} are {found}, and took {time.perf_counter() - start:.1f} s")
            check(rain, found)
            print("Counting confirms their ranks")


if __name__ == "__main__":
    main()

"""A median composite and a majority map of a Zarr cube that does not fit in a cluster's memory."""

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
from distributed import Client, LocalCluster
from zarr.codecs import BloscCodec

import lanewise.xarray  # noqa: F401

WORKERS = 2
SCENES, SCENES_PER_CHUNK = 96, 24  # so each pixel's history is spread over four chunks
TILE, FIELD = 256, 32  # in pixels
CLASSES, CLOUD = 8, 0
BYTES_PER_PIXEL = 3 * SCENES


def start_cluster(memory_limit: int, folder: Path) -> LocalCluster:
    """Worker processes on this machine, which nothing outside it can reach."""
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks, on any port
        local_directory=str(folder),
    )


def _fields(block_id: tuple[int, ...]) -> np.ndarray:
    """The true class of each pixel of a tile."""
    fields = np.random.default_rng(block_id[1:]).integers(1, CLASSES + 1, (TILE // FIELD,) * 2)
    return fields.astype(np.uint8).repeat(FIELD, 0).repeat(FIELD, 1)


def _luck(block_id: tuple[int, ...]) -> np.ndarray:
    """A random byte for each pixel of each scene. From 180 up it means a cloud."""
    words = np.random.PCG64(block_id).random_raw(SCENES_PER_CHUNK * TILE * TILE // 8)
    return words.view(np.uint8).reshape(SCENES_PER_CHUNK, TILE, TILE)


def _reflectance(block_id: tuple[int, ...]) -> np.ndarray:
    luck = _luck(block_id)
    return (_fields(block_id) * np.uint16(1024) + luck) * (luck < 180)


def _cover(block_id: tuple[int, ...]) -> np.ndarray:
    """A third of the clear pixels get a random class."""
    luck = _luck(block_id)
    guess = (luck & (CLASSES - 1)) + 1
    return (guess * (luck < 64) + _fields(block_id) * (luck >= 64)) * (luck < 180)


def write_cube(store: Path, tiles: int) -> None:
    """A cube of `tiles` x `tiles` tiles. Zero marks a cloud."""
    chunks = (SCENES_PER_CHUNK,) * (SCENES // SCENES_PER_CHUNK), (TILE,) * tiles, (TILE,) * tiles
    reflectance = dask.array.map_blocks(_reflectance, chunks=chunks, meta=np.empty((0,) * 3, "u2"))
    cover = dask.array.map_blocks(_cover, chunks=chunks, meta=np.empty((0,) * 3, "u1"))
    dims, metres = ("time", "y", "x"), np.arange(tiles * TILE) * 10.0
    cube = xr.Dataset(
        {"reflectance": (dims, reflectance), "cover": (dims, cover)},
        {"time": xr.date_range("2024", periods=SCENES, freq="4D"), "y": -metres, "x": metres},
    )
    encoding = {name: {"compressors": BloscCodec(cname="lz4")} for name in cube}
    cube.to_zarr(store, encoding=encoding, consolidated=False)


def summarise(cube: xr.Dataset) -> xr.Dataset:
    composite = cube.reflectance.lw.median("time", nodata=CLOUD)
    majority = cube.cover.lw.mode("time", nodata=CLOUD)
    return xr.Dataset({"composite": composite, "majority": majority})


def check(cube: xr.Dataset, summary: xr.Dataset) -> None:
    """Compare a window where four tiles meet with what xarray itself gives."""
    window = dict.fromkeys(("y", "x"), slice(TILE - 20, TILE + 20))
    seen, summary = cube.isel(window).compute(), summary.isel(window).compute()
    median = seen.reflectance.where(seen.reflectance != CLOUD).median("time")
    classes = xr.DataArray(np.arange(1, CLASSES + 1), dims="class")
    xr.testing.assert_equal(summary.composite, median)
    xr.testing.assert_equal(
        summary.majority, (seen.cover == classes).sum("time").argmax("class") + 1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-limit", default="512MiB", type=parse_bytes, help="of each worker")
    parser.add_argument("--times", default=4.0, type=float, help="the cube's size, in total limits")
    parser.add_argument("--folder", help="where the temporary cube goes")
    options = parser.parse_args()
    memory = WORKERS * options.memory_limit
    tiles = max(math.ceil(math.sqrt(options.times * memory / BYTES_PER_PIXEL) / TILE), 2)

    with tempfile.TemporaryDirectory(dir=options.folder) as temporary:
        folder = Path(temporary)
        with start_cluster(options.memory_limit, folder) as cluster, Client(cluster):
            print("Writing a cube of synthetic scenes...", flush=True)
            write_cube(folder / "cube.zarr", tiles)
            cube = xr.open_zarr(folder / "cube.zarr", consolidated=False)
            print(
                f"{dict(cube.sizes)}: {format_bytes(cube.nbytes)}, which is "
                f"{cube.nbytes / memory:.1f} times the {format_bytes(memory)} of {WORKERS} workers",
                flush=True,
            )
            start = time.perf_counter()
            summarise(cube).to_zarr(folder / "summary.zarr", consolidated=False)
            print(f"The composite and the majority map took {time.perf_counter() - start:.1f} s")
            check(cube, xr.open_zarr(folder / "summary.zarr", consolidated=False))
            print("A window of both matches xarray's own results")


if __name__ == "__main__":
    main()

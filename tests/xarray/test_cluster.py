"""Two worker processes on the loopback interface."""

import os
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import lanewise as lw
from checks.xarray_cases import cube, plain_xarray, slow_mode
from examples import composite, percentiles
from lanewise.python.regions import Region


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with mock.patch.dict(os.environ):  # starting a cluster sets OMP_NUM_THREADS here too
        os.environ.pop("LANEWISE_NUM_THREADS", None)
        with composite.start_cluster(2**31, tmp_path_factory.mktemp("cluster")) as cluster:
            with Client(cluster) as client:
                yield client


def test_a_cluster(client, tmp_path):
    """One test, because each process that runs a part of it would start its own cluster."""
    _functions_and_programs_run_on_workers(client)
    _the_example_matches_xarray(tmp_path)
    _passes_read_chunks_that_are_made_or_kept(client)
    _results_survive_the_death_of_a_worker(client, tmp_path / "killed")


def _functions_and_programs_run_on_workers(client):
    assert set(client.run(lw.get_num_threads).values()) == {1}

    @lw.jit(strict=True)
    def anomaly(x):
        return x - x.median("time").values

    def count_readings(dask_worker):
        patch = mock.patch.object(Region, "run", autospec=True, side_effect=Region.run)
        dask_worker.read = patch.start()

    rain = cube(np.random.default_rng(0), "u1", sizes=(9, 4, 6))
    want = rain - np.median(rain, 0).astype("u1")
    assert np.array_equal(client.submit(anomaly, lw.asarray(rain)).result(), want)
    lazy = rain.chunk(time=2, y=2, x=2).lw.apply(anomaly)
    client.run(count_readings)
    xr.testing.assert_equal(lazy, want)
    assert max(client.run(lambda dask_worker: dask_worker.read.call_count).values()) == 1

    program = lw.load(Path(__file__).parents[1] / "programs/version1.lw")
    shapes = program.input_shapes()
    inputs = {name: np.ones(shapes[name], own.dtype.dtype) for name, own in program.inputs.items()}
    remote = client.submit(program.run, inputs).result()
    for name, result in program.run(inputs).items():
        np.testing.assert_array_equal(remote[name], result, strict=True)


def _the_example_matches_xarray(folder):
    with mock.patch.multiple(composite, SCENES=48):
        composite.write_cube(folder / "cube.zarr", tiles=2)
    stored = xr.open_zarr(folder / "cube.zarr", consolidated=False)
    with plain_xarray():
        composite.check(stored, composite.summarise(stored))


def _passes_read_chunks_that_are_made_or_kept(client):
    rain = percentiles.rainfall(2)
    with dask.config.set({"array.chunk-size": "1MiB"}):
        found = rain.lw.quantile(percentiles.Q, method="lower").values
        percentiles.check(rain, found)
        kept = client.persist(rain)
        for source in kept, kept + 0:
            assert np.array_equal(source.lw.quantile(percentiles.Q, method="lower"), found)


def _results_survive_the_death_of_a_worker(client, marker):
    def die_once(block, block_id):
        if block_id == (1, 1, 0) and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        return block

    cover = cube(np.random.default_rng(1), "u1")
    blocks = cover.variable.chunk({"time": 14, "y": 2}).data
    lazy = cover.copy(data=blocks.map_blocks(die_once, meta=blocks._meta))
    workers = set(client.run(os.getpid).values())
    medians, modes = client.gather(
        client.compute([lazy.lw.median("time"), lazy.lw.groupby("time.season").mode()])
    )
    assert len(workers) == 2 and int(marker.read_text()) in workers
    with plain_xarray():
        xr.testing.assert_identical(medians, cover.median("time"))
        xr.testing.assert_identical(modes, cover.groupby("time.season").reduce(slow_mode))

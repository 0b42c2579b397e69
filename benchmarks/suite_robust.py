"""Clipping, masks, weights, ranks and sets, beside the libraries that they come from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import astropy.stats
import numpy as np
import polars
import scipy.stats

import lanewise.numpy as lnp
from benchmarks.harness import Row, measure, report

_SECONDS, _PAUSE = 0.2, 0.03
_LIBRARIES = {"Astropy": astropy.stats, "SciPy": scipy.stats, "NumPy": np, "`np.ma`": np.ma}


def _row(work: str, name: str, peer: str, data: Any, *args: Any, **options: Any) -> Row:
    ours, theirs = (
        partial(getattr(library, name), data, *args, **options)
        for library in (lnp, _LIBRARIES[peer])
    )
    if name == "partition":
        assert ours()[args[0]] == theirs()[args[0]]
    else:  # in float32, an element may lie within rounding of a bound for clipping
        is_close = np.isclose(ours(), theirs(), rtol=1e-4, atol=1e-5)
        assert is_close.all() or (peer == "Astropy" and is_close.mean() > 0.9999), work
    peers: dict[str, Callable[[], Any]] = {peer: theirs}
    if name == "rankdata" and data.ndim == 1:
        peers = {"Polars": polars.Series(data).rank}
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{size:,}" for size in data.shape)
    times = measure({"lanewise": ours, **peers, "copy": np.asarray(data).copy}, _SECONDS, _PAUSE)
    title = f"{work}, {shape} {data.dtype}"
    return Row(title, times["lanewise"], {key: times[key] for key in peers}, times["copy"])


def _frames(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Noise, and one outlier in a hundred."""
    return rng.standard_normal(shape, np.float32) + np.float32(30) * (rng.random(shape) < 0.01)


def _stacks(rng: np.random.Generator) -> Iterator[Row]:
    stack = _frames(rng, (19, 500, 700))
    masked = np.ma.array(stack, mask=rng.random(stack.shape) < 0.1)
    yield _row("`sigma_clipped_stats`, axis 0", "sigma_clipped_stats", "Astropy", stack, axis=0)
    yield _row("Masked `median`, axis 0", "median", "`np.ma`", masked, 0)
    yield _row("`median_abs_deviation`, axis 0", "median_abs_deviation", "SciPy", stack)
    yield _row("`trim_mean`, axis 0", "trim_mean", "SciPy", stack, 0.1)


def _columns(rng: np.random.Generator) -> Iterator[Row]:
    column = rng.standard_normal(1_500_000)
    weighted = {"method": "inverted_cdf", "weights": rng.random(column.size)}
    yield _row("Weighted `quantile`", "quantile", "NumPy", column, 0.3, **weighted)
    yield _row("`rankdata`", "rankdata", "SciPy", column)
    yield _row("`unique`", "unique", "NumPy", column)
    yield _row("`partition`", "partition", "NumPy", column, 500_000)


def _others(rng: np.random.Generator) -> Iterator[Row]:
    image, stack = _frames(rng, (1000, 1000)), _frames(rng, (19, 200, 250))
    counts = rng.poisson(1000, (200, 5000)).astype(np.uint16)
    weighted = {"method": "inverted_cdf", "weights": rng.random(1000)}
    yield _row("`sigma_clipped_stats`", "sigma_clipped_stats", "Astropy", image)
    yield _row("`sigma_clipped_stats`, axis 0", "sigma_clipped_stats", "Astropy", counts, axis=0)
    yield _row("`median_abs_deviation`, axis 1", "median_abs_deviation", "SciPy", image, 1)
    yield _row("`trim_mean`", "trim_mean", "SciPy", image, 0.1, None)
    yield _row("Weighted `quantile`, axis 1", "quantile", "NumPy", image, 0.5, 1, **weighted)
    yield _row("`rankdata`, axis 0", "rankdata", "SciPy", stack, axis=0)
    yield _row("`unique`", "unique", "NumPy", counts)


def main() -> None:
    rng = np.random.default_rng(0)
    report("Robust statistics", [*_stacks(rng), *_columns(rng), *_others(rng)])

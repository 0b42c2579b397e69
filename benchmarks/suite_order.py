"""Medians and quantiles, beside other libraries and what a NumPy expert would write."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import bottleneck
import numbagg
import numpy as np
import torch

import lanewise as lw
from benchmarks.harness import Row, measure, race, report
from benchmarks.suite_sort import SHAPES

_SECONDS = 0.15


def _name(work: str, shape: tuple[int, int], dim: int) -> str:
    return f"{work}, {shape[0]:,} \N{MULTIPLICATION SIGN} {shape[1]:,}, dim {dim}"


def _median_rows(shape: tuple[int, int], dim: int) -> tuple[Row, Row]:
    """With indices, and values only."""
    data = np.random.default_rng(0).standard_normal(shape, np.float32)
    x, tensor, middle = lw.asarray(data), torch.from_numpy(data), (shape[dim] - 1) // 2
    only_values = lw.jit(lambda x: x.median(dim).values)
    peers: dict[str, Callable[[], Any]] = {
        "PyTorch": partial(tensor.median, dim),
        "NumPy": partial(np.median, data, dim),
        "Bottleneck": partial(bottleneck.median, data, dim),
        "numbagg": partial(numbagg.nanmedian, data, axis=dim),
    }
    idioms = {
        "`np.partition`": lambda: np.partition(data, middle, dim).take(middle, dim),
        "`np.sort`": lambda: np.sort(data, dim).take(middle, dim),
    }

    values, indices = x.median(dim)
    np.testing.assert_array_equal(indices, tensor.median(dim).indices)
    for other in only_values(x), tensor.median(dim).values, *(idiom() for idiom in idioms.values()):
        np.testing.assert_array_equal(values, other)

    ours = {"both": partial(x.median, dim), "values": partial(only_values, x), "read": x.amax}
    times, name = measure(ours | peers | idioms, _SECONDS), _name("`median`", shape, dim)
    return (
        Row(name, times["both"], {peer: times[peer] for peer in peers}, times["read"]),
        Row(name, times["values"], {idiom: times[idiom] for idiom in idioms}, times["read"]),
    )


def _quantile_row(work: str, q: Any, shape: tuple[int, int], dim: int) -> Row:
    """A tenth of the data is NaN. NumPy loops over slices in Python, so it races on one only."""
    rng = np.random.default_rng(0)
    data = rng.standard_normal(shape, np.float32)
    data[rng.random(shape) < 0.1] = np.nan
    x, tensor = lw.asarray(data), torch.from_numpy(data)
    peers: dict[str, Callable[[], Any]] = {
        "numbagg": partial(numbagg.nanquantile, data, q, axis=dim),
        "PyTorch": partial(tensor.nanquantile, torch.tensor(q, dtype=torch.float32), dim),
    }
    if shape[1 - dim] == 1:
        peers["NumPy"] = partial(np.nanquantile, data, q, dim)
    check = partial(np.testing.assert_array_equal, desired=peers["PyTorch"]())
    return race(_name(work, shape, dim), partial(x.nanquantile, q, dim), peers, check, x.amax)


def _many_quantiles() -> Iterator[Row]:
    for count, shape, dim in (5, (365, 4_096), 0), (5, (1, 1 << 20), 1), (99, (1, 1 << 20), 1):
        yield _quantile_row(f"{count} quantiles", np.linspace(0.01, 0.99, count), shape, dim)


def main() -> None:
    rows = [_median_rows(shape, dim) for shape, dim in SHAPES]
    quantile = _quantile_row("`nanquantile(0.9)`", 0.9, (365, 16_384), 0)
    report("Selection in float32, with indices", [*(both for both, _ in rows), quantile])
    report("`median`, values only", (values for _, values in rows))
    report("`nanquantile` for several q", _many_quantiles())

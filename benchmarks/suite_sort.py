"""mode, topk and sort, beside PyTorch, SciPy and what a NumPy expert would write."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
import torch

import lanewise as lw
from benchmarks.harness import Row, measure, race, report

SHAPES = [
    ((262_144, 9), 1),
    ((65_536, 64), 1),
    ((4_096, 1_024), 1),
    ((1, 4_194_304), 1),
    ((31, 131_072), 0),
    ((365, 16_384), 0),
]
CLASSES = {"uint8": 20, "int64": 1_000}
_MOST_BINS = 1 << 25


def _by_comparing(x: Any, dim: int, classes: int) -> Any:
    counter = np.min_scalar_type(x.shape[dim])
    return np.argmax([(x == label).sum(dim, counter) for label in range(classes)], 0)


def _by_bincount(x: Any, dim: int, classes: int) -> Any:
    rows = x.shape[1 - dim]
    bins = x + np.expand_dims(np.arange(rows) * classes, dim) if rows > 1 else x
    return np.bincount(bins.ravel(), minlength=rows * classes).reshape(rows, classes).argmax(1)


def _by_sorting(x: Any, dim: int, classes: int) -> Any:
    ordered = np.sort(np.moveaxis(x, dim, 1))
    positions = np.arange(ordered.shape[1], dtype=np.min_scalar_type(ordered.shape[1]))
    starts = np.zeros(ordered.shape, positions.dtype)
    starts[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) * positions[1:]
    ends = (positions - np.maximum.accumulate(starts, 1)).argmax(1)
    return ordered[np.arange(len(ordered)), ends]


def _idioms(rows: int, classes: int) -> dict[str, Callable[[Any, int, int], Any]]:
    """Those that stand a chance."""
    counts = rows * classes <= _MOST_BINS
    idioms = {"`np.bincount`": _by_bincount} if counts else {"`np.sort`": _by_sorting}
    return idioms | ({"counting by class": _by_comparing} if classes <= 32 else {})


def _mode_rows(shape: tuple[int, int], dim: int, dtype: str) -> tuple[Row, Row]:
    """With indices, and values only."""
    data = np.random.default_rng(0).integers(0, CLASSES[dtype], shape, dtype)
    x, tensor = lw.asarray(data), torch.from_numpy(data)
    only_values = lw.jit(lambda x: x.mode(dim).values)
    idioms = {
        name: partial(idiom, data, dim, CLASSES[dtype])
        for name, idiom in _idioms(shape[1 - dim], CLASSES[dtype]).items()
    }
    peers = {"PyTorch": lambda: tensor.mode(dim), "SciPy": lambda: scipy.stats.mode(data, dim)}

    values, indices = map(np.asarray, x.mode(dim))
    pointed_at = np.take_along_axis(data, np.expand_dims(indices, dim), dim).squeeze(dim)
    for other in tensor.mode(dim).values, pointed_at, only_values(x):
        np.testing.assert_array_equal(values, other)
    for idiom in idioms.values():
        np.testing.assert_array_equal(values, idiom())

    ours = {"both": lambda: x.mode(dim), "values": lambda: only_values(x), "read": x.amax}
    times = measure(ours | peers | idioms, seconds=0.15)
    name = f"{dtype}, {shape[0]:,} \N{MULTIPLICATION SIGN} {shape[1]:,}, dim {dim}"
    return (
        Row(name, times["both"], {peer: times[peer] for peer in peers}, times["read"]),
        Row(name, times["values"], {peer: times[peer] for peer in idioms}, times["read"]),
    )


def _sorting_rows() -> Iterator[Row]:
    rng, same = np.random.default_rng(0), np.testing.assert_array_equal
    scores = rng.standard_normal((32, 131_072), np.float32)
    x, tensor = lw.asarray(scores), torch.from_numpy(scores)
    yield race(
        "`topk(50)`, 32 \N{MULTIPLICATION SIGN} 131,072",
        partial(x.topk, 50),
        {"PyTorch": partial(tensor.topk, 50), "NumPy": partial(np.argpartition, scores, -50)},
        lambda got: same(got.values, tensor.topk(50).values),
        x.amax,
    )
    for shape in (4_096, 1_024), (1, 4_194_304):
        data = rng.standard_normal(shape, np.float32)
        x, size = lw.asarray(data), f"{shape[0]:,} \N{MULTIPLICATION SIGN} {shape[1]:,}"
        want = torch.from_numpy(data).sort(stable=True)
        yield race(
            f"`sort` with indices, {size}",
            x.sort,
            {"PyTorch": torch.from_numpy(data).sort, "NumPy": data.argsort},
            lambda got, want=want: same(got.indices, want.indices),
        )
        yield race(
            f"`sort`, values only, {size}",
            partial(lw.jit(lambda x: x.sort().values), x),
            {"NumPy": partial(np.sort, data)},
            partial(same, want.values),
        )


def main() -> None:
    rows = [_mode_rows(shape, dim, dtype) for dtype in CLASSES for shape, dim in SHAPES]
    report("`mode`, with indices", (both for both, _ in rows))
    report("`mode`, values only", (values for _, values in rows))
    report("Sorting float32 along the last dim", _sorting_rows())

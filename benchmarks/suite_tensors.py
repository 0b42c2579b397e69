"""Matrix products, indexing and random numbers, eagerly, beside PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

import lanewise as lw
from benchmarks.harness import Row, race, report

# Rows, depth and columns. The first three are a small classifier's, the next a linear layer's.
PRODUCTS = [
    (1400, 64, 128, "a @ b"), (1400, 128, 10, "a @ b"), (64, 1400, 128, "a.T @ b"),
    (128, 768, 3072, "a @ b.T"), (1, 768, 3072, "a @ b.T"), (1024, 1024, 1024, "a @ b"),
]  # fmt: skip


def _race(name: str, function: Callable[..., Any], *arrays: Any) -> Row:
    ours, theirs = list(map(lw.asarray, arrays)), list(map(torch.from_numpy, arrays))

    def check(result: Any) -> None:
        np.testing.assert_allclose(result, function(*theirs).numpy(), rtol=1e-5)

    return race(name, lambda: function(*ours), {"PyTorch": lambda: function(*theirs)}, check)


def _products(rng: np.random.Generator) -> Iterator[Row]:
    for rows, depth, columns, form in PRODUCTS:
        a, b = rng.random((rows, depth), np.float32), rng.random((depth, columns), np.float32)
        a = np.asfortranarray(a) if "a.T" in form else a
        b = np.asfortranarray(b) if "b.T" in form else b
        yield _race(f"`{form}`, {rows} by {depth} by {columns}", lambda a, b: a @ b, a, b)


def _indexing(rng: np.random.Generator) -> Iterator[Row]:
    x = rng.random((1024, 1024), np.float32)
    rows, everywhere = rng.integers(0, 1024, 1024), rng.integers(0, 1024, x.shape)
    yield _race("`x[rows]`", lambda x, i: x[i], x, rows)
    yield _race("`x[i, j]`, at 2^20 points", lambda x, i: x[i, i], x, everywhere)
    yield _race("`index_add`, dim 0", lambda x, i: x.index_add(0, i, x), x, rows)
    yield _race("`scatter_add`, dim 1", lambda x, i: x.scatter_add(1, i, x), x, everywhere)
    yield _race("`x[mask]`, half true", lambda x, mask: x[mask], x, x > 0.5)
    yield _race("`nonzero`, half true", lambda mask: mask.nonzero(), x > 0.5)


def _sampling() -> Iterator[Row]:
    for name, mean in ("rand", 0.5), ("randn", 0):
        ours, theirs = getattr(lw, name), getattr(torch, name)
        yield race(
            f"`{name}`",
            lambda ours=ours: ours(2**20),
            {"PyTorch": lambda theirs=theirs: theirs(2**20)},
            lambda result, mean=mean: np.testing.assert_allclose(result.mean(), mean, atol=0.01),
        )


def main() -> None:
    rng = np.random.default_rng(0)
    lw.manual_seed(0)
    report("Matrix products, float32", _products(rng))
    report("Indexing, 1,024 by 1,024 float32", _indexing(rng))
    report("2^20 random float32", _sampling())

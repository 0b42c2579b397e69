"""Single matrix products of every proportion, called eagerly, with nothing packed beforehand."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import lanewise as lw
from benchmarks.harness import Row, race, report

# Batch, M, K, N, and the operands that are transposed in memory.
SHAPES = [
    ((), 1024, 1024, 1024, ""),
    ((), 1024, 1024, 1024, "a"),
    ((), 1024, 1024, 1024, "b"),
    ((), 333, 1001, 257, ""),
    ((), 64, 64, 64, ""),
    ((), 1, 4096, 4096, ""),
    ((), 1, 4096, 4096, "b"),
    ((), 4, 4096, 4096, ""),
    ((), 4, 4096, 4096, "b"),
    ((), 32, 4096, 4096, ""),
    ((), 32, 4096, 4096, "b"),
    ((), 4096, 4096, 4, ""),
    ((), 100_000, 16, 80, ""),
    ((), 32, 100_000, 32, "a"),
    ((96,), 128, 64, 128, "b"),
    ((10_000,), 4, 4, 4, ""),
]


def _operand(batch: tuple[int, ...], rows: int, columns: int, transposed: bool) -> torch.Tensor:
    generator = torch.Generator().manual_seed(rows)
    x = torch.rand(*batch, rows, columns, generator=generator)
    return x.mT.contiguous().mT if transposed else x


def rows() -> Iterator[Row]:
    for batch, m, k, n, transposed in SHAPES:
        a, b = _operand(batch, m, k, "a" in transposed), _operand(batch, k, n, "b" in transposed)
        name = " x ".join(f"{size:,}" for size in (*batch, m, k, n))
        yield race(
            name + f", {transposed.upper()} transposed" * bool(transposed),
            partial(lw.matmul, lw.asarray(a), lw.asarray(b)),
            {
                "PyTorch": partial(torch.matmul, a, b),
                "NumPy": partial(np.matmul, a.numpy(), b.numpy()),
            },
            partial(np.testing.assert_allclose, desired=(a.double() @ b.double()), rtol=1e-5),
        )


def main() -> None:
    report("Matrix products, float32: batch x M x K x N", rows())

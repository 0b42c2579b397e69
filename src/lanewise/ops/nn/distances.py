"""Distances between the rows of matrices."""

from __future__ import annotations

from lanewise.ir.dtypes import float64, int64
from lanewise.ir.scope import Number
from lanewise.ops import primitives
from lanewise.ops.nn.common import layer
from lanewise.ops.primitives import cast
from lanewise.ops.value import Value


@layer
def cross_distances(a: Value, b: Value, p: Number) -> Value:
    """The p-norm of each row of `a` less each row of `b`."""
    distances: Value = (a.unsqueeze(-2) - b.unsqueeze(-3)).norm(p, -1)
    return distances


@layer
def pair_distances(input: Value, p: Number) -> Value:
    """The p-norm of row i less row j, for all i < j in order."""
    rows = input.shape[0]
    pairs = rows * (rows - 1) // 2
    # Counted from the end, the pairs of each first row start at a triangular number.
    back = pairs - 1 - primitives.iota(pairs)
    run = cast(((cast(back, float64) * 8 + 1).sqrt() - 1) / 2, int64)
    first, second = rows - 2 - run, rows - 1 - (back - run * (run + 1) // 2)
    distances: Value = (input.index_select(0, first) - input.index_select(0, second)).norm(p, -1)
    return distances

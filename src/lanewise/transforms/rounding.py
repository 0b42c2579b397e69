"""Rounds a matrix to the form of `ir.quantised`."""

from __future__ import annotations

import numpy as np

from lanewise.ir.dtypes import bfloat16
from lanewise.ir.quantised import BLOCK, NIBBLE_ZERO
from lanewise.runtime.buffers import Array

_AT_A_TIME = 1 << 16  # elements, which stay in cache while each scale is tried

# The scales to try, as multiples of the one that gives a block's extreme the most negative code.
# Smaller ones clip it. Few are better on average, but for any one block some are by luck.
_TRIALS = {8: 1 + np.arange(10) / 160, 4: np.linspace(0.86, 1.14, 15)}


def quantised(matrix: Array, bits: int) -> tuple[Array, Array]:
    """The codes and the scales. All elements must be finite."""
    count, length = matrix.shape
    blocks, step = -(-length // BLOCK), max(_AT_A_TIME // length, 1)
    codes = np.empty((count, blocks, BLOCK * bits // 8), np.int8 if bits == 8 else np.uint8)
    scales = np.empty((count, blocks), bfloat16.dtype)
    for top in range(0, count, step):
        rows = np.pad(matrix[top : top + step].astype(np.float32), [(0, 0), (0, -length % BLOCK)])
        whole, best = _rounded(np.ascontiguousarray(rows.reshape(-1, BLOCK).T), bits)
        if bits == 4:
            low, high = np.split((whole + NIBBLE_ZERO).astype(np.uint8), 2)
            whole = low | high << 4
        codes[top : top + step] = whole.T.reshape(len(rows), blocks, -1)
        scales[top : top + step] = best.reshape(len(rows), blocks)
    return codes, scales


def _rounded(x: Array, bits: int) -> tuple[Array, Array]:
    """Each column is a block, and gets the scale that leaves it the least squared error."""
    lowest, smallest, largest = -(1 << bits - 1), x.min(0), x.max(0)
    first = np.where(largest > -smallest, largest, smallest) / np.float32(lowest)
    trials = (_TRIALS[bits][:, None] * first).astype(bfloat16.dtype).astype(np.float32)
    trials[np.abs(trials) < np.finfo(np.float32).tiny] = np.finfo(np.float32).tiny

    def nearest(exact: Array) -> Array:
        whole: Array = np.rint(exact)
        return whole.clip(lowest, -lowest - 1, out=whole)

    errors = np.empty_like(trials)
    for scale, error in zip(trials, errors):
        exact = x * (1 / scale)
        exact -= nearest(exact)
        np.einsum("ij,ij->j", exact, exact, out=error)
    errors *= np.square(trials / trials[0])  # relative, so that it cannot overflow
    best = np.take_along_axis(trials, errors.argmin(0)[None], 0)[0]
    return nearest(x * (1 / best)).astype(np.int8), best

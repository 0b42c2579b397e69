"""Sliding windows, convolutions and tapers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ir.dtypes import bool_, computed_in, float64, int64
from lanewise.numpy.functions.arguments import (
    at_most_early,
    counting,
    flat,
    is_listed,
    larger,
    length,
    lengths,
    refuse_if,
    require,
    require_at_least,
    select,
    smaller,
    with_rank,
)
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.promotion import converted, is_late, result_type
from lanewise.numpy.translation import position
from lanewise.tensor.tensor import Tensor

_BLOCK = 32
_MANY_TAPS = 1024
_FEW_TAPS = 12  # up to here, a sum of shifted slices fuses with what is around it


@translates(np.lib.stride_tricks.sliding_window_view)
def _(x: Tensor, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Tensor:
    axes = range(x.ndim) if axis is None else axis if is_listed(axis) else [axis]
    dims, extents = [position(each, x) for each in axes], lengths(window_shape)
    refuse_if(not dims or len(dims) != len(extents), "needs a size for each axis")
    for dim, extent in zip(dims, extents):
        x = x.unfold(dim, extent, 1)
    return x


def _by_blocks(signal: Tensor, taps: Tensor, count: int) -> Tensor:
    """A matrix product: each block of outputs is its stretch of the signal by a banded matrix."""
    if signal.dtype.is_floating_point:  # the zeros beside the band must add nothing
        require(signal.isfinite(), "the signal is not finite")
    blocks = (count + _BLOCK - 1) // _BLOCK
    stretches = signal.pad((0, _BLOCK - 1)).unfold(0, taps.shape[0] + _BLOCK - 1, _BLOCK)
    band = taps.pad((_BLOCK - 1, _BLOCK - 1)).unfold(0, _BLOCK, 1).flip(1)
    return flat(stretches.narrow(0, 0, blocks) @ band).narrow(0, 0, count).clone()


def _sliding_dot(signal: Tensor, taps: Tensor) -> Tensor:
    count = signal.shape[0] - taps.shape[0] + 1
    if at_most_early(taps.shape[0], _FEW_TAPS):
        terms = [signal.narrow(0, k, count) * tap for k, tap in enumerate(taps.unbind())]
        return functools.reduce(Tensor.add, terms)
    if at_most_early(count, _BLOCK):
        return (signal.unfold(0, taps.shape[0], 1) * taps).sum(1, dtype=signal.dtype)
    return _by_blocks(signal, taps, count)


def _convolved(a: Tensor, v: Tensor, mode: Any, leans_right: bool = False) -> Tensor:
    """With `leans_right`, "same" drops its odd element from the front if `a` is the shorter."""
    refuse_if(mode not in ("full", "same", "valid"), f"mode {mode!r}")
    refuse_if(a.ndim != 1 or v.ndim != 1, "needs vectors")
    dtype = result_type(a, v)
    refuse_if(dtype is bool_, "a convolution of bools")
    (n,), (m,) = a.shape, v.shape
    shorter, longer = smaller(n, m), larger(n, m)
    require_at_least(shorter, 1, "an array is empty")
    if is_late(n) or is_late(m):
        signal, taps = (a, v) if is_late(n) else (v, a)
    else:
        signal, taps = (a, v) if n >= m else (v, a)
        shorter, longer = taps.shape[0], signal.shape[0]
    is_long = at_most_early(larger(_MANY_TAPS, longer // 2) - shorter, 0)
    refuse_if(mode != "valid" and is_long, "NumPy skips the padding, which is most of the work")
    lean = smaller(larger(m - n, 0), 1) if leans_right else 0
    start, count = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1 + lean) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }[mode]
    signal, taps = signal.to(computed_in(dtype)), taps.to(computed_in(dtype))
    if mode != "valid" or is_late(n) or is_late(m):
        if dtype.is_floating_point:  # the padding must add nothing
            require(taps.isfinite(), "a tap is not finite")
        reach = taps.shape[0] - 1
        signal = signal.pad((reach, reach)).narrow(0, start, count + reach)
    return _sliding_dot(signal, taps.flip(0)).to(dtype)


@translates(np.convolve)
def _(a: Tensor, v: Tensor, mode: str = "full") -> Tensor:
    return _convolved(with_rank(a, 1), with_rank(v, 1), mode)


@translates(np.correlate)
def _(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    return _convolved(a, v.flip(0), mode, leans_right=True)


def _taper(original: Callable[..., Any], *weights: float) -> None:
    """A sum of cosines."""

    @translates(original)
    def _(M: int) -> Tensor:
        count = length(M)
        offsets = (counting(count) * 2 + (1 - count)).to(float64)
        taper: Any = weights[0]
        for k, weight in enumerate(weights[1:], 1):
            taper = taper + weight * (k * math.pi * offsets / larger(count - 1, 1)).cos()
        return select(converted(count, int64) == 1, 1.0, taper)


_taper(np.hanning, 0.5, 0.5)
_taper(np.hamming, 0.54, 0.46)
_taper(np.blackman, 0.42, 0.5, 0.08)

"""Resizes one dim through a triangle or a cubic, which can widen so as not to alias.

uint8 is computed in fixed point, to the same bits as PyTorch and Pillow give.
"""

from __future__ import annotations

import math
import operator

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in, float64, int32, int64, uint8
from lanewise.ir.scope import Number, compute, compute_size
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.nn.common import counting, layer
from lanewise.ops.primitives import cast, rearrange, reshape
from lanewise.ops.promotion import as_value, filled, widened
from lanewise.ops.value import Dim, Value
from lanewise.ops.views import indexed_dim

_MOST_BITS = 22  # after the point; with 8 of a pixel and a sign, sums then fit in int32


def _curve(distance: Value, cubic: bool, antialias: bool) -> Value:
    x = distance.abs()
    if not cubic:
        return where(x < 1, 1 - x, 0)
    a = -0.5 if antialias else -0.75  # Pillow's spline, and OpenCV's
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return where(x < 1, near, where(x < 2, far, 0))


def _tap_count(reach: int, spacing: float) -> int:
    return 2 * math.ceil(reach * max(spacing, 1)) + 1


def _is_a_scale(scale: float) -> bool:
    return 2**-40 < scale < 2**40


def _taps(
    length: Size,
    count: Size,
    dtype: DType,
    scale: Number | None,
    align_corners: bool,
    cubic: bool,
    antialias: bool,
) -> tuple[Value, Value]:
    """Which elements make each of `count` points, and their weights. Both are (taps, count)."""
    if length < 1 or count < 1:
        raise ShapeError(f"cannot resize {length} elements to {count}")
    if scale is not None and not compute(_is_a_scale, scale):
        raise ArgumentError(f"cannot resize by a scale of {scale}")
    ratio: tuple[Number, Number] = (1, scale) if scale else (length, count)
    if align_corners:
        ratio = (length - 1) * sizes.minimum(count - 1, 1), sizes.maximum(count - 1, 1)
    step, reach = compute(operator.truediv, *ratio), 1 + cubic
    spacing, points = as_value(step, dtype), cast(counting(count, 1, 2), dtype)
    if antialias:
        centres, width = spacing * (points + 0.5), spacing.clamp(min=1)
        firsts, ends = (cast(centres + width * k + 0.5, int64) for k in (-reach, reach))
        places = firsts.clamp(min=0) + counting(compute_size(_tap_count, reach, step), 0, 2)
        weights = _curve((cast(places, dtype) - centres + 0.5) * (1 / width), cubic, True)
        weights = where(places < ends.clamp(max=length), weights, 0)
        total = weights.sum(0, True)
        return places.clamp(0, length - 1), weights / where(total.eq(0), 1, total)
    centres = spacing * points if align_corners else spacing * (points + 0.5) - 0.5
    centres = centres if cubic else centres.clamp(min=0)
    before = cast(centres.floor(), int64).clamp(max=length - 1)
    offsets = counting(2 * reach, 0, 2) + (1 - reach)
    weights = _curve(cast(offsets, dtype) - (centres - before).clamp(0, 1), cubic, False)
    sources = (before + offsets).clamp(0, length - 1)
    # Taps that fall past an end add to the last element's weight, before anything is rounded.
    places = (before + (1 - reach)).clamp(min=0) + counting(2 * reach, 0, 2)
    weights = where(sources.unsqueeze(1).eq(places), weights.unsqueeze(1), 0).sum(0)
    return places.clamp(max=length - 1), weights


def _spread(table: Value, dim: int, rank: int) -> Value:
    return rearrange(table, [*[None] * dim, 0, 1, *[None] * (rank - dim - 1)])


def _weighted(x: Value, dim: int, places: Value, weights: Value) -> Value:
    picked = x.index_select(dim, reshape(places, (places.numel(),))).unflatten(dim, places.shape)
    total: Value = (picked * _spread(weights, dim, x.ndim)).sum(dim, dtype=weights.dtype)
    return total


@layer
def resize_filtered(
    input: Value,
    dim: Dim,
    size: Size,
    scale: Number | None,
    align_corners: bool,
    cubic: bool,
    antialias: bool,
) -> Value:
    """`size` points along `dim`. A dim that has `size` already is left as it is."""
    dim, settings = indexed_dim(input, dim), (scale, align_corners, cubic, antialias)
    if input.dtype is not uint8 and not input.dtype.is_floating_point:
        raise ArgumentError("only floats and uint8 can be resized")
    if input.shape[dim] == size:
        return primitives.window(input, {dim: (0, size, 1)})  # a saved shape must be `size` itself
    if input.dtype is not uint8:
        taps = _taps(input.shape[dim], size, computed_in(input.dtype), *settings)
        return cast(_weighted(widened(input), dim, *taps), input.dtype)
    places, weights = _taps(input.shape[dim], size, float64, *settings)
    powers = cast(primitives.iota(_MOST_BITS) + 1, float64).exp2()
    bits = (weights.amax() * powers + 0.5 < 2**15).sum(dtype=int32).clamp(min=1)  # of an int16
    scaled = weights * cast(bits, float64).exp2()
    total = _weighted(input, dim, places, cast(scaled + where(scaled < 0, -0.5, 0.5), int32))
    return cast(((total >> bits - 1) + 1 >> 1).clamp(0, 255), uint8)


@layer
def resize_filtered_gradient(
    grad: Value, dim: Dim, size: Size, scale: Number | None, align_corners: bool, cubic: bool
) -> Value:
    """That of `resize_filtered` with `antialias`, for an input that has `size` along `dim`."""
    dim, y = indexed_dim(grad, dim), widened(grad)
    if grad.shape[dim] == size:
        return grad
    places, weights = _taps(size, y.shape[dim], y.dtype, scale, align_corners, cubic, True)
    shares = (y.unsqueeze(dim) * _spread(weights, dim, y.ndim)).flatten(dim, dim + 1)
    zeros = filled((*y.shape[:dim], size, *y.shape[dim + 1 :]), 0, y.dtype)
    return cast(zeros.index_add(dim, reshape(places, (places.numel(),)), shares), grad.dtype)

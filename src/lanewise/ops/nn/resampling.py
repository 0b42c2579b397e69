"""Linear interpolation of one dim to another length."""

from __future__ import annotations

import operator

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, int64
from lanewise.ir.scope import Number, compute
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.dims import position
from lanewise.ops.nn.common import along, layer
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Dim, Value


def _neighbours(
    length: Size, count: Size, scale: Number | None, align_corners: bool, dtype: DType
) -> tuple[Value, Value, Value]:
    """For each of `count` points: the elements before and after it, and the latter's share."""
    if length < 1 or count < 1:
        raise ShapeError(f"cannot resample {length} elements to {count}")
    steps = cast(primitives.iota(count), dtype)
    if align_corners:
        places = steps * compute(operator.truediv, length - 1, sizes.maximum(count - 1, 1))
    else:
        spacing = compute(operator.truediv, *((1, scale) if scale else (length, count)))
        places = ((steps + 0.5) * spacing - 0.5).clamp(min=0)
    before = cast(places, int64).clamp(0, length - 1)
    return before, (before + 1).clamp(max=length - 1), (places - before).clamp(0, 1)


def _checked_dim(x: Value, dim: Dim) -> int:
    if not x.dtype.is_floating_point or not x.ndim:
        raise ArgumentError("only floats with at least one dim can be resampled")
    return position(dim, x.ndim)


@layer
def resample(
    input: Value, dim: Dim, size: Size, scale: Number | None, align_corners: bool
) -> Value:
    """`size` points along `dim`, each the weighted sum of its two neighbours, as in PyTorch.

    A `scale` stands for the ratio of the sizes. A dim that has `size` already is left as it is.
    """
    dim = _checked_dim(input, dim)
    if input.shape[dim] == size:
        return primitives.window(input, {dim: (0, size, 1)})  # a saved shape must be `size` itself
    x = widened(input)
    before, after, share = _neighbours(x.shape[dim], size, scale, align_corners, x.dtype)
    share = along(share, dim, x.ndim)
    blend = x.index_select(dim, before) * (1 - share) + x.index_select(dim, after) * share
    return cast(blend, input.dtype)


@layer
def resample_gradient(
    grad: Value, dim: Dim, size: Size, scale: Number | None, align_corners: bool
) -> Value:
    """That of `resample`, for an input that has `size` along `dim`."""
    dim = _checked_dim(grad, dim)
    if grad.shape[dim] == size:
        return grad
    y = widened(grad)
    before, after, share = _neighbours(size, y.shape[dim], scale, align_corners, y.dtype)
    share = along(share, dim, y.ndim)
    zeros = filled((*y.shape[:dim], size, *y.shape[dim + 1 :]), 0, y.dtype)
    total = zeros.index_add(dim, before, y * (1 - share)).index_add(dim, after, y * share)
    return cast(total, grad.dtype)

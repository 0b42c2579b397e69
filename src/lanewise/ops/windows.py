"""Medians, modes and quantiles of a window that moves over a tensor.

`lanewise.numpy` is their public face, so they keep its originals' conventions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import (
    MAX_BOX,
    Filter,
    MedianFilter,
    ModeFilter,
    MoveMedian,
    MoveQuantile,
    Window,
)
from lanewise.ir.dtypes import DType, float64, int32
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size, show
from lanewise.kernels.quantiles import METHODS
from lanewise.ops import primitives
from lanewise.ops.dims import position, positions
from lanewise.ops.order.common import rounded_into_range
from lanewise.ops.promotion import as_value, checked_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Dims, Value

window_operator = operator(Naming.KEEPS, public=False)


def _over_windows(
    algorithm: Filter, input: Value, *scalars: Value, dtype: DType | None = None
) -> Value:
    if sizes.product(algorithm.window.extents) > MAX_BOX:
        raise ArgumentError(f"a window may span at most {MAX_BOX} elements")
    result = dtype or input.dtype, input.shape, layout.dense_like(input.shape, input.strides)
    return primitives.add_node(algorithm, [input, *scalars], result)[0]


def _filter(
    kind: type[Filter],
    input: Value,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Number,
) -> Value:
    dims = positions(dim, input.ndim)
    if not len(size) == len(origin) == len(dims):
        raise ShapeError(f"the window needs a size and an origin for each of {len(dims)} dims")
    if any(extent < 1 for extent in size) or (footprint is not None and not any(footprint)):
        raise ArgumentError(f"the window of size {show(size)} holds no elements")
    before = [extent // 2 + shift for extent, shift in zip(size, origin)]
    if not all(0 <= reach < extent for reach, extent in zip(before, size)):
        raise ArgumentError(f"origin {show(origin)} lies outside a window of size {show(size)}")
    value = rounded_into_range(value, input.dtype) if mode == "constant" else 0
    fill = checked_value(value, input.dtype)
    wide = [k for k, extent in enumerate(size) if extent != 1]
    if not wide:
        return input
    if footprint is not None and all(footprint):
        footprint = None
    extents, reaches = (tuple(part[k] for k in wide) for part in (size, before))
    window = Window(tuple(dims[k] for k in wide), extents, reaches, mode, footprint)
    return _over_windows(kind(window.dims, window), input, fill)


@window_operator
def median_filter(
    input: Value,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Number,
) -> Value:
    """The upper middle of the window around each element. A NaN in the window makes it NaN.

    The window starts `size // 2 + origin` before the element along each of `dim`. `footprint` has a
    byte for each place in it, in C order. `mode` and `value` are those of `pad`.
    """
    return _filter(MedianFilter, input, size, dim, origin, footprint, mode, value)


@window_operator
def mode_filter(
    input: Value,
    size: Shape,
    dim: Dims,
    origin: Shape,
    footprint: bytes | None,
    mode: str,
    value: Number,
) -> Value:
    """The smallest of the most frequent values in each window of `median_filter`."""
    return _filter(ModeFilter, input, size, dim, origin, footprint, mode, value)


def _moving(
    kind: Callable[[tuple[int, ...], Window], Filter],
    input: Value,
    window: Size,
    dim: Dim,
    min_count: Size | None,
    *scalars: Value,
    dtype: DType | None = None,
) -> Value:
    if not input.ndim:
        raise ShapeError("a moving window needs at least one dim")
    dim = position(dim, input.ndim)
    if not 1 <= window <= input.shape[dim]:
        raise ArgumentError(f"window must be from 1 to {input.shape[dim]}, not {window}")
    if min_count is not None and not 1 <= min_count <= window:
        raise ArgumentError(f"min_count must be from 1 to the window, {window}, not {min_count}")
    if not input.dtype.is_floating_point:
        input = primitives.cast(input, float64)
    missing = as_value(float("nan"), input.dtype)
    least = as_value(window if min_count is None else min_count, int32)
    trailing = Window((dim,), (window,), (window - 1,), "constant")
    return _over_windows(kind((dim,), trailing), input, missing, least, *scalars, dtype=dtype)


@window_operator
def move_median(input: Value, window: Size, dim: Dim, min_count: Size | None) -> Value:
    """The median of the last `window` elements up to each one, leaving out NaNs.

    It averages the two middles, and is NaN if fewer than `min_count` elements are left (by default,
    `window`). Integers and bools give float64.
    """
    return _moving(MoveMedian, input, window, dim, min_count)


@window_operator
def move_quantile(
    input: Value,
    window: Size,
    dim: Dim,
    min_count: Size | None,
    q: Number,
    method: str,
    dtype: DType | None = None,
) -> Value:
    """NumPy's quantile of each window of `move_median`, interpolated in `dtype` if given."""
    if not 0 <= q <= 1:
        raise ArgumentError(f"q must be from 0 to 1, not {q}")
    if method not in METHODS:
        raise ArgumentError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    kind, point = partial(MoveQuantile, method=method), as_value(q, float64)
    return _moving(kind, input, window, dim, min_count, point, dtype=dtype)

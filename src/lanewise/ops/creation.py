"""New tensors, copies and casts."""

from __future__ import annotations

import math
from operator import sub, truediv

from lanewise.errors import ArgumentError, ScalarOverflowError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import DType, float64, int64
from lanewise.ir.scope import Number, compute, compute_size
from lanewise.ir.sizes import Shape, Size, Sym, show
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import require_size
from lanewise.ops.promotion import (
    DEFAULT_FLOAT,
    as_value,
    checked_value,
    dtype_of,
    fits,
    refuse_bool,
)
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value


def require_sizes(shape: Shape) -> None:
    if any(size < 0 for size in shape):
        raise ShapeError(f"size {show(shape)} is negative")


@operator(Naming.CREATES)
def full(size: Shape, fill_value: Number, *, dtype: DType | None = None) -> Value:
    """Return a tensor filled with one number. The dtype defaults to bool, int64 or float32."""
    require_sizes(size)
    element = checked_value(fill_value, dtype or dtype_of(fill_value))
    return primitives.copy(primitives.broadcast_to(element, size))


@operator(Naming.CREATES, spread=True)
def zeros(size: Shape, *, dtype: DType | None = None) -> Value:
    """Return a tensor of zeros, float32 by default."""
    return full(size, 0, dtype=dtype or DEFAULT_FLOAT)


@operator(Naming.CREATES, spread=True)
def ones(size: Shape, *, dtype: DType | None = None) -> Value:
    """Return a tensor of ones, float32 by default."""
    return full(size, 1, dtype=dtype or DEFAULT_FLOAT)


@operator(Naming.CREATES, spread=True)
def empty(size: Shape, *, dtype: DType | None = None) -> Value:
    """Return a tensor that is meant to be written, float32 by default. It starts as zeros."""
    return zeros(size, dtype=dtype)


def _leads_away(start: float, end: float, step: float) -> bool:
    return step == 0 or (end < start if step > 0 else end > start)


def _step_count(start: Number, end: Number, step: Number) -> Size:
    count = compute(truediv, compute(sub, end, start), step)
    if not (compute(math.isfinite, count) and compute(math.isfinite, step)):
        raise ArgumentError(f"the range from {start} to {end} by {step} is not finite")
    return compute_size(math.ceil, count)


@operator(Naming.CREATES)
def arange(
    start: Number = 0, end: Number | None = None, step: Number = 1, *, dtype: DType | None = None
) -> Value:
    """Return start, start + step, ... up to but without `end`. `arange(n)` counts from 0.

    The dtype defaults to int64, or to float32 if an argument is a float.
    """
    if end is None:
        start, end = 0, start
    message = f"a step of {step} does not lead from %s to %s"
    if isinstance(start, int | Sym) and isinstance(end, int | Sym) and isinstance(step, int | Sym):
        span, stride = (end - start, step) if step > 0 else (start - end, -step)
        require_size(span if step != 0 else -1, ArgumentError, message, start, end)
        count = sizes.as_length(sizes.ceil_div(span, stride))
        working, dtype = int64, dtype or int64
        last: Number = start + sizes.positive(count - 1) * step
    else:
        if compute(_leads_away, start, end, step):
            raise ArgumentError(message % (start, end))
        count, working = _step_count(start, end, step), float64
        dtype = dtype or DEFAULT_FLOAT
        last = compute(lambda a, n, d: a + max(n - 1, 0) * d, start, count, step)
    if refuse_bool(dtype).is_integer and not (fits(start, dtype) and fits(last, dtype)):
        raise ScalarOverflowError(f"the range from {start} to {end} does not fit in {dtype}")
    if type(start) is type(step) is int and (start, step) == (0, 1):
        return primitives.cast(primitives.iota(count), dtype)
    offsets = primitives.cast(primitives.iota(count), working) * as_value(step, working)
    return primitives.cast(checked_value(start, working) + offsets, dtype)


@operator(Naming.CREATES)
def linspace(start: Number, end: Number, steps: Size, *, dtype: DType | None = None) -> Value:
    """Return `steps` evenly spaced numbers from `start` to `end` exactly, float32 by default."""
    require_sizes((steps,))
    dtype = refuse_bool(dtype or DEFAULT_FLOAT)
    if not (fits(start, dtype) and fits(end, dtype)):
        raise ScalarOverflowError(f"the range from {start} to {end} does not fit in {dtype}")
    gaps = sizes.maximum(steps - 1, 1)
    first, last = as_value(start, float64), as_value(end, float64)
    place, step = primitives.cast(primitives.iota(steps), float64), (last - first) / gaps
    points = where(place * 2 < gaps, first + place * step, last - (gaps - place) * step)
    return primitives.cast(points, dtype)


@operator(Naming.CREATES)
def eye(n: Size, m: Size | None = None, *, dtype: DType | None = None) -> Value:
    """Return n rows of m columns with ones on the diagonal, float32 by default."""
    m = n if m is None else m
    require_sizes((n, m))
    on_diagonal = primitives.iota(n).unsqueeze(1).eq(primitives.iota(m))
    return primitives.cast(on_diagonal, dtype or DEFAULT_FLOAT)


@operator(Naming.CREATES)
def new_full(input: Value, size: Shape, fill_value: Number, *, dtype: DType | None = None) -> Value:
    """Return a tensor filled with one number, by default of this tensor's dtype."""
    return full(size, fill_value, dtype=dtype or input.dtype)


@operator(Naming.CREATES, spread=True)
def new_zeros(input: Value, size: Shape, *, dtype: DType | None = None) -> Value:
    """Return zeros, by default of this tensor's dtype."""
    return new_full(input, size, 0, dtype=dtype)


@operator(Naming.CREATES, spread=True)
def new_ones(input: Value, size: Shape, *, dtype: DType | None = None) -> Value:
    """Return ones, by default of this tensor's dtype."""
    return new_full(input, size, 1, dtype=dtype)


@operator(Naming.CREATES, spread=True)
def new_empty(input: Value, size: Shape, *, dtype: DType | None = None) -> Value:
    """Return a tensor that is meant to be written, by default of this tensor's dtype."""
    return new_zeros(input, size, dtype=dtype)


@operator(Naming.KEEPS)
def full_like(input: Value, fill_value: Number, *, dtype: DType | None = None) -> Value:
    """Return a tensor filled with one number, with the shape, layout and names of `input`."""
    filled = full(input.shape, fill_value, dtype=dtype or input.dtype)
    return primitives.copy(filled, layout.dense_like(input.shape, input.strides))


@operator(Naming.KEEPS)
def zeros_like(input: Value, *, dtype: DType | None = None) -> Value:
    """Return zeros with the shape, layout and names of `input`."""
    return full_like(input, 0, dtype=dtype)


@operator(Naming.KEEPS)
def ones_like(input: Value, *, dtype: DType | None = None) -> Value:
    """Return ones with the shape, layout and names of `input`."""
    return full_like(input, 1, dtype=dtype)


@operator(Naming.KEEPS)
def empty_like(input: Value, *, dtype: DType | None = None) -> Value:
    """Return a tensor that is meant to be written, with the shape, layout and names of `input`."""
    return zeros_like(input, dtype=dtype)


@operator(Naming.KEEPS)
def clone(input: Value) -> Value:
    """Return a copy with memory of its own, whose dims lie in the same order."""
    return primitives.copy(input)


@operator(Naming.KEEPS, may_alias=True)
def contiguous(input: Value) -> Value:
    """Return `input` if it is dense and in C order, and otherwise a copy that is."""
    if layout.is_contiguous(input.shape, input.strides):
        return input
    return primitives.copy(input, layout.dense_strides(input.shape))


@operator(Naming.KEEPS, may_alias=True, public=False)
def cast(input: Value, dtype: DType) -> Value:
    """Convert to a dtype. This is what `Tensor.to` does."""
    return primitives.cast(input, dtype)

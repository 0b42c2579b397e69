"""New tensors, copies and casts."""

from __future__ import annotations

from lanewise.errors import ShapeError
from lanewise.ir import layout
from lanewise.ir.dtypes import DType
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, show
from lanewise.ops import primitives
from lanewise.ops.promotion import DEFAULT_FLOAT, checked_value, dtype_of
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value


@operator(Naming.CREATES)
def full(size: Shape, fill_value: Number, *, dtype: DType | None = None) -> Value:
    """Return a tensor filled with one number. The dtype defaults to bool, int64 or float32."""
    if any(extent < 0 for extent in size):
        raise ShapeError(f"size {show(size)} is negative")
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

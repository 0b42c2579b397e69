"""New tensors, copies and casts."""

from __future__ import annotations

from typing import Any

import torch

from lanewise.ir import layout
from lanewise.ir.dtypes import DType
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape
from lanewise.ops import TABLE, primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Operand, Value
from lanewise.torch.aten.conversions.elementwise import filler
from lanewise.torch.aten.conversions.table import converts


@converts("full")
def full(size: Shape, value: Operand, *, result_dtype: DType, dtype: Any = None) -> Value:
    return primitives.copy(filler(value, result_dtype).expand(size), layout.dense_strides(size))


@converts("full_like fill")
def full_like(x: Value, value: Operand, *, result_dtype: DType, dtype: Any = None) -> Value:
    filled = filler(value, result_dtype).expand(x.shape)
    return primitives.copy(filled, layout.dense_like(x.shape, x.strides))


@converts("new_full")
def new_full(x: Value, size: Shape, value: Number, *, result_dtype: DType, dtype: Any) -> Value:
    return full(size, value, result_dtype=result_dtype)


@converts("scalar_tensor")
def scalar_tensor(value: Number, *, result_dtype: DType, dtype: Any) -> Value:
    """Here alone a half type overflows to infinity, as `where(mask, x, -1e9)` counts on."""
    return (as_value if result_dtype.is_half else filler)(value, result_dtype)


def _declare_constant(value: int, sized: str, like: str, new: str) -> None:
    """A permutation among the arguments shows in the example of the result."""

    @converts(sized)
    def of_size(size: Shape, *order: Any, result_dtype: DType, dtype: Any) -> Value:
        return full(size, value, result_dtype=result_dtype)

    @converts(like)
    def like_tensor(x: Value, *, result_dtype: DType, dtype: Any = None) -> Value:
        return full_like(x, value, result_dtype=result_dtype)

    @converts(new)
    def beside(x: Value, size: Shape, *, result_dtype: DType, dtype: Any) -> Value:
        return full(size, value, result_dtype=result_dtype)


_declare_constant(1, "ones", "ones_like", "new_ones")
_declare_constant(
    0,
    "zeros empty.memory_format empty_permuted _efficientzerotensor",
    "zeros_like empty_like zero",
    "new_zeros new_empty",
)


@converts("clone lift_fresh_copy")
def clone(x: Value) -> Value:
    return primitives.copy(x)


@converts("_to_copy")
def to_copy(x: Value, *, result_dtype: DType, dtype: Any) -> Value:
    return primitives.cast(x, result_dtype)


@converts("prims::convert_element_type")
def convert_element_type(x: Value, dtype: DType) -> Value:
    return primitives.cast(x, dtype)


@converts("copy")
def copy(x: Value, source: Value) -> Value:
    contents = primitives.cast(source, x.dtype).expand(x.shape)
    return primitives.copy(contents, layout.dense_like(x.shape, x.strides))


def _truncates_floats(arguments: dict[str, Any]) -> str | None:
    """PyTorch counts the elements of such a range by one rule for int64, and another elsewhere."""
    dtype, numbers = arguments["dtype"], (arguments.get(key, 0) for key in ("start", "end", "step"))
    is_whole = all(
        x.is_integer() if type(x) is float else isinstance(x, int | torch.SymInt) for x in numbers
    )
    return None if is_whole or dtype is None or dtype.is_floating_point else "floats as integers"


@converts("arange.default arange.start arange.start_step", unless=_truncates_floats)
def arange(*bounds: Number, result_dtype: DType, dtype: Any) -> Any:
    return TABLE["arange"](*bounds, dtype=result_dtype)


@converts("eye.default eye.m")
def eye(*size: Any, result_dtype: DType, dtype: Any) -> Any:
    return TABLE["eye"](*size, dtype=result_dtype)

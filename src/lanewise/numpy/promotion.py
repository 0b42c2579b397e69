"""NumPy's dtypes for the operands of tensor operators.

A Python number is weak: it counts only for its kind. One that depends on data is a `TracedNumber`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import DType, as_dtype, bool_, float64, int64, uint64
from lanewise.ops.promotion import as_value, checked_value
from lanewise.tensor.api.arguments import as_number
from lanewise.tensor.api.internal import internal
from lanewise.tensor.control.numbers import TracedNumber
from lanewise.tensor.tensor import Tensor, asarray
from lanewise.tracing import trace
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import traced

_require, _stack = internal("require"), internal("stack")
_NUMBERS = {bool: bool_, int: int64, float: float64}


def is_weak(item: Any) -> bool:
    """A subclass of a number, such as an `IntEnum`, is not."""
    return isinstance(item, TracedNumber) or item.__class__ in (bool, int, float)


def is_late(item: Any) -> bool:
    """Whether it is a symbolic number that is known only while the call runs."""
    return type(item) is Symbolic and bool(getattr(item.number, "late", False))


def kind_of(operand: Any) -> Any:
    """All that promotion sees: a NumPy dtype, or for a weak operand `bool`, `int` or `float`."""
    if isinstance(operand, TracedNumber):
        return type(operand.dtype.dtype.type().item())
    if isinstance(operand, Tensor | np.generic):
        return np.dtype(operand.dtype)
    if not is_weak(operand):
        raise DTypeError(f"a {type(operand).__name__} is no array or number")
    return next(kind for kind in _NUMBERS if isinstance(operand, kind))


def result_type(*operands: Any) -> DType:
    kinds = map(kind_of, operands)
    return as_dtype(np.result_type(*(x() if isinstance(x, type) else x for x in kinds)))


def _number(number: Any, dtype: DType) -> Tensor:
    recording = trace.current()
    convert = as_value if dtype.is_floating_point else checked_value
    value = convert(as_number(recording.for_operator(number), "a number"), dtype)
    return traced(Tensor, recording.fresh(value, ()))


def fitted(number: Tensor, dtype: DType) -> Tensor:
    """Convert as `int()` does, so that the call fails if an integer dtype cannot hold it."""
    if dtype.is_integer and not np.can_cast(number.dtype.dtype, dtype.dtype):
        if number.dtype.is_floating_point:
            whole = number.to(float64).trunc()
            fits = (whole >= float(dtype.lowest)) & (whole < float(dtype.highest + 1))
        else:
            fits = (number >= dtype.lowest) & (number <= dtype.highest)
        _require(fits, f"a number does not fit in {dtype}")
    return number.to(dtype)


def converted(operand: Any, dtype: DType) -> Tensor:
    """A weak float that is too large becomes infinite, and a weak integer raises."""
    if isinstance(operand, TracedNumber):
        return fitted(traced(Tensor, operand._alias), dtype)
    if isinstance(operand, Tensor):
        return operand.to(dtype)
    if isinstance(operand, np.generic):
        return _number(operand.item(), as_dtype(operand.dtype)).to(dtype)
    if is_late(operand):  # a guard on its range would have to hold in every round
        return fitted(_number(operand, _NUMBERS[kind_of(operand)]), dtype)
    return _number(operand, float64 if dtype.is_floating_point else dtype).to(dtype)


def _leaves(item: Any) -> list[Any]:
    is_list = isinstance(item, list | tuple | range)
    return [leaf for part in item for leaf in _leaves(part)] if is_list else [item]


def is_constant(item: Any) -> bool:
    """Whether a number, or nested lists of numbers, are the same in every call."""
    return not any(type(x) is Symbolic or isinstance(x, Tensor) for x in _leaves(item))


def array_of(item: Any, dtype: DType | None = None) -> Tensor:
    """While tracing, `np.asarray` of a tensor, a number, or nested lists of those."""
    is_list = isinstance(item, list | tuple | range)
    if is_list and is_constant(item):
        return asarray(np.array(item, dtype), copy=True)
    if dtype is None:
        dtype = as_dtype(np.result_type(*map(np.dtype, set(map(kind_of, _leaves(item))))))
    return _stack([array_of(part, dtype) for part in item]) if is_list else converted(item, dtype)


def summed_in(a: Tensor, dtype: Any) -> DType:
    """The dtype of a sum or a product: `dtype` if it is given."""
    if dtype is not None:
        return as_dtype(dtype)
    return a.dtype if a.dtype.is_floating_point else uint64 if a.dtype.kind == "uint" else int64


def averaged_in(a: Tensor, dtype: Any) -> DType:
    """The dtype of a mean: `dtype` if it is given."""
    if dtype is not None:
        return as_dtype(dtype)
    return a.dtype if a.dtype.is_floating_point else float64

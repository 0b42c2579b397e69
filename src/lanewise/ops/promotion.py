"""Which dtype an operator works in, and how Python numbers become values of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lanewise.errors import DTypeError, ScalarOverflowError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType, bool_, category, computed_in, float32, float64, int64
from lanewise.ir.primitives import Scalar
from lanewise.ir.scope import Number, Real, compute
from lanewise.ir.sizes import Shape, Sym, is_late
from lanewise.ops import primitives
from lanewise.ops.primitives import cast
from lanewise.ops.value import Operand, Value

DEFAULT_FLOAT = float32


def dtype_of(operand: Operand) -> DType:
    if isinstance(operand, Value):
        return operand.dtype
    if isinstance(operand, bool):
        return bool_
    return int64 if isinstance(operand, int | Sym) else DEFAULT_FLOAT


def result_type(*operands: Operand) -> DType:
    """PyTorch's rule: a 0-d tensor, and below it a number, counts only for its category."""
    tiers: dict[int, DType] = {}
    for operand in operands:
        tier = (2 if operand.ndim else 1) if isinstance(operand, Value) else 0
        dtype = dtype_of(operand)
        tiers[tier] = dtypes.promote_types(tiers.get(tier, dtype), dtype)
    return tiers[max(tiers, key=lambda tier: (category(tiers[tier]), tier))]


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_floating_point else DEFAULT_FLOAT


def fits(number: Number, dtype: DType) -> bool:
    """Whether converting a number to `dtype` only rounds it."""
    if dtype is bool_ or (is_late(number) and dtype in (int64, float32, float64)):
        return True
    if dtype.is_integer:
        return int(dtype.lowest) - 1 < number < int(dtype.highest) + 1
    if isinstance(number, int | Sym):
        return -int(dtype.largest_finite) <= number <= int(dtype.largest_finite)
    largest = dtype.largest_finite
    return -largest <= number <= largest or not -math.inf < number < math.inf


def _scalar(number: Number, dtype: DType) -> Value:
    return primitives.add_node(Scalar(number), [], (dtype, (), ()))[0]


def as_value(operand: Operand, dtype: DType) -> Value:
    """Convert an operand. An integer that is too wide for an integer dtype wraps, as in PyTorch."""
    if isinstance(operand, Value):
        return cast(operand, dtype)
    if isinstance(operand, int | Sym) and not is_late(operand) and not -(2**63) <= operand < 2**63:
        if dtype.is_floating_point and fits(operand, float64):
            operand = compute(float, operand)
        elif not 0 <= operand < 2**64:
            raise ScalarOverflowError(f"{operand} does not fit in 64 bits")
    is_float = isinstance(operand, float | Real)
    if isinstance(operand, Sym | Real) or (is_float and dtype.is_integer):
        return cast(_scalar(operand, float64 if is_float else int64), dtype)
    if dtype.is_half:
        return cast(_scalar(operand, float32), dtype)
    return _scalar(bool(operand) if dtype is bool_ else operand, dtype)


def filled(shape: Shape, number: Number, dtype: DType) -> Value:
    """One number, broadcast."""
    return primitives.broadcast_to(as_value(number, dtype), shape)


def checked_value(operand: Operand, dtype: DType) -> Value:
    """Convert an operand that may end up in the result as it is, and so must not wrap."""
    if not isinstance(operand, Value) and not fits(operand, dtype):
        raise ScalarOverflowError(f"{operand} does not fit in {dtype}")
    return as_value(operand, dtype)


def widened(operand: Operand, dtype: DType | None = None) -> Value:
    """An operand of `dtype` with half types as float32, so that a formula rounds only once."""
    dtype = dtype or dtype_of(operand)
    return cast(as_value(operand, dtype), computed_in(dtype))


def apply(
    function: Callable[..., Any],
    *operands: Operand,
    dtype: DType | None = None,
    result: DType | None = None,
    parameters: tuple[Any, ...] = (),
) -> Value:
    """An elementwise function of operands converted to `dtype`, by default their promotion.

    Half types are computed in float32 and rounded back.
    """
    dtype = dtype or result_type(*operands)
    working = computed_in(dtype)
    inputs = [cast(as_value(operand, dtype), working) for operand in operands]
    value = primitives.pointwise(function, *inputs, dtype=result or working, parameters=parameters)
    return cast(value, result or dtype)


def apply_floating(function: Callable[..., Any], *operands: Operand) -> Value:
    """A function of real numbers: integers and bools become float32."""
    return apply(function, *operands, dtype=floating(result_type(*operands)))


def refuse_bool(dtype: DType, advice: str = "convert them to an integer dtype") -> DType:
    if dtype is bool_:
        raise DTypeError(f"not defined for bool tensors; {advice}")
    return dtype


def require_floats(dtype: DType) -> DType:
    if not dtype.is_floating_point:
        raise DTypeError(f"needs floats, not {dtype}; convert with .to(lw.float32)")
    return dtype

"""Rounding, clamping, signs, and the classes of floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lanewise.errors import ArgumentError
from lanewise.ir import lang
from lanewise.ir.dtypes import DType, bool_, computed_in
from lanewise.ir.scope import Number
from lanewise.kernels.math import basic
from lanewise.ops import primitives
from lanewise.ops.comparison import eq, where
from lanewise.ops.creation import full_like
from lanewise.ops.promotion import (
    apply,
    apply_floating,
    as_value,
    checked_value,
    fits,
    floating,
    refuse_bool,
    require_floats,
    result_type,
)
from lanewise.ops.slopes import flat
from lanewise.ops.table import Gradients, Naming, derivative, elementwise_operator, operator
from lanewise.ops.value import Operand, Value


def _to_integer(function: Callable[..., Any], input: Value) -> Value:
    return apply(function, input) if refuse_bool(input.dtype).is_floating_point else input


@flat
@elementwise_operator()
def floor(input: Value) -> Value:
    """Round down to an integer, keeping the dtype."""
    return _to_integer(lang.floor, input)


@flat
@elementwise_operator()
def ceil(input: Value) -> Value:
    """Round up to an integer, keeping the dtype."""
    return _to_integer(lang.ceil, input)


@flat
@elementwise_operator()
def trunc(input: Value) -> Value:
    """Round toward zero to an integer, keeping the dtype."""
    return _to_integer(lang.trunc, input)


@flat
@elementwise_operator("round")
def round_half_even(input: Value, *, decimals: int = 0) -> Value:
    """Round to `decimals` places, with ties to even. Only floats take `decimals`."""
    if decimals == 0:
        return _to_integer(lang.round_even, input)
    working = computed_in(require_floats(input.dtype))
    if abs(decimals) > math.log10(working.largest_finite):
        raise ArgumentError(f"decimals is {decimals}, but 1e{abs(decimals)} overflows {working}")
    scale = float(10 ** abs(decimals))
    rounded = apply(basic.round_scaled, input, scale, dtype=working, parameters=(decimals < 0,))
    return primitives.cast(rounded, input.dtype)


@elementwise_operator()
def frac(input: Value) -> Value:
    """Return `input - trunc(input)`."""
    return apply(basic.fraction, input, dtype=require_floats(input.dtype))


@derivative(frac)
def _(grad: Value, result: Value, input: Value) -> Gradients:
    return (grad,)


@flat
@elementwise_operator()
def sign(input: Value) -> Value:
    """Return -1, 0 or 1 in the dtype of `input`. NaN gives 0."""
    return input if input.dtype is bool_ else apply(basic.sign, input)


@operator(Naming.UNIFIES, out=True)
def signbit(input: Value) -> Value:
    """Return where the sign bit is set, as it is in -0.0."""
    if input.dtype.is_floating_point:
        return primitives.pointwise(basic.sign_bit, input, dtype=bool_)
    return input < 0


@elementwise_operator()
def copysign(input: Operand, other: Operand) -> Value:
    """Return the magnitude of `input` with the sign of `other`, as floats."""
    return apply_floating(lang.copysign, input, other)


@derivative(copysign)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return grad * (sign(as_value(input, result.dtype)) * sign(result)), None


@operator(Naming.UNIFIES)
def isinf(input: Value) -> Value:
    """Return where `input` is infinite."""
    if not input.dtype.is_floating_point:
        return full_like(input, False, dtype=bool_)
    return apply(basic.equal, input.abs(), math.inf, result=bool_)


@operator(Naming.UNIFIES)
def isfinite(input: Value) -> Value:
    """Return where `input` is neither infinite nor NaN."""
    if not input.dtype.is_floating_point:
        return full_like(input, True, dtype=bool_)
    return apply(basic.less, input.abs(), math.inf, result=bool_)


@operator(Naming.UNIFIES)
def isclose(
    input: Operand,
    other: Operand,
    rtol: Number = 1e-5,
    atol: Number = 1e-8,
    equal_nan: bool = False,
) -> Value:
    """Return where `abs(input - other) <= atol + rtol * abs(other)`, or the two are equal."""
    if not (rtol >= 0 and atol >= 0):
        raise ArgumentError(f"rtol and atol must not be negative, but are {rtol} and {atol}")
    dtype = floating(result_type(input, other))
    a, b = as_value(input, dtype), as_value(other, dtype)
    gap = (a - b).abs()
    close = eq(input, other)
    if rtol != 0 or atol != 0:  # unequal integers can be one float
        close |= isfinite(gap) & (gap <= (b * rtol).abs() + atol)
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@elementwise_operator()
def nan_to_num(
    input: Value,
    nan: Number | None = 0.0,
    posinf: Number | None = None,
    neginf: Number | None = None,
) -> Value:
    """Replace NaN and the infinities, by default with 0 and the extreme finite numbers."""
    if not input.dtype.is_floating_point:
        return input
    largest = input.dtype.largest_finite
    result = where(input.isnan(), 0 if nan is None else nan, input)
    result = where(input.eq(math.inf), largest if posinf is None else posinf, result)
    return where(input.eq(-math.inf), -largest if neginf is None else neginf, result)


@elementwise_operator()
def clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    """Limit `input` to [min, max]. Where the bounds cross, `max` wins. A NaN in any gives NaN."""
    if min is None and max is None:
        raise ArgumentError("give min, max or both")
    dtype = result_type(input, *(bound for bound in (min, max) if bound is not None))
    result = primitives.cast(input, dtype)
    if min is not None:
        result = apply(basic.at_least, result, _limit(min, dtype, -1), dtype=dtype)
    if max is not None:
        result = apply(basic.at_most, result, _limit(max, dtype, 1), dtype=dtype)
    return result


def _limit(bound: Operand, dtype: DType, side: int) -> Value:
    """An integer beyond the dtype on its own side clamps nothing. On the other it cannot be met."""
    if isinstance(bound, Value) or dtype.is_floating_point:
        return as_value(bound, dtype)
    if not fits(bound, dtype) and (bound > 0) == (side > 0):
        bound = dtype.highest if side > 0 else dtype.lowest
    return checked_value(bound, dtype)


@derivative(clamp)
def _(
    grad: Value, result: Value, input: Value, min: Operand | None, max: Operand | None
) -> Gradients:
    low = as_value(-math.inf if min is None else min, result.dtype)
    high = as_value(math.inf if max is None else max, result.dtype)
    below = input < low if max is None else (input < low) & (low < high)
    inside, above = (input >= low) & (input <= high), (input > high) | (high < low)
    return where(inside, grad, 0), where(below, grad, 0), where(above, grad, 0)


@elementwise_operator()
def clamp_min(input: Value, min: Operand) -> Value:
    """Return `clamp(input, min=min)`."""
    return clamp(input, min, None)


@elementwise_operator()
def clamp_max(input: Value, max: Operand) -> Value:
    """Return `clamp(input, max=max)`."""
    return clamp(input, None, max)

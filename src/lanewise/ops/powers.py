"""Powers and roots."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import ArgumentError
from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, int64
from lanewise.ir.scope import compute
from lanewise.kernels.math import power
from lanewise.ops.comparison import where
from lanewise.ops.creation import ones_like
from lanewise.ops.promotion import (
    apply,
    apply_floating,
    as_value,
    checked_value,
    refuse_bool,
    result_type,
    widened,
)
from lanewise.ops.slopes import slope
from lanewise.ops.table import Gradients, derivative, elementwise_operator
from lanewise.ops.value import Operand, Value


@slope(lambda x, y: 2 * y, inverse=True)
@elementwise_operator()
def sqrt(input: Value) -> Value:
    """Return the square root, correctly rounded."""
    return apply_floating(lang.sqrt, input)


@slope(lambda x, y: -0.5 * (y * y * y))
@elementwise_operator()
def rsqrt(input: Value) -> Value:
    """Return `1 / sqrt(input)`."""
    return apply_floating(power.inverse_sqrt, input)


@slope(lambda x, y: -(y * y))
@elementwise_operator()
def reciprocal(input: Value) -> Value:
    """Return `1 / input`, as floats."""
    return apply_floating(power.inverse, input)


@slope(lambda x, y: 2 * x)
@elementwise_operator()
def square(input: Value) -> Value:
    """Return `input * input`. Bools become int64."""
    return apply(power.square, input, dtype=int64 if input.dtype is bool_ else None)


# As in PyTorch, these exponents are computed by their own formulas when they are Python numbers.
_SHORTCUTS: dict[float, Callable[..., Any]] = {
    2: power.square,
    3: power.cube,
    0.5: lang.sqrt,
    -0.5: power.inverse_sqrt,
    -1: power.inverse,
    -2: power.inverse_square,
}


@elementwise_operator("pow")
def raise_to(input: Operand, exponent: Operand) -> Value:
    """Return `input ** exponent`. Integers wrap, and round toward zero for a negative tensor."""
    dtype = result_type(input, exponent)
    if isinstance(exponent, Value):
        return apply(power.power, input, exponent, dtype=refuse_bool(dtype))
    base = as_value(input, dtype)
    if exponent == 0 or exponent == 1:
        return ones_like(base) if exponent == 0 else base
    if dtype.is_integer:
        if exponent < 0:
            raise ArgumentError(f"integers have no power {exponent}; convert them to floats")
        checked_value(exponent, dtype)
    for special, function in _SHORTCUTS.items():
        if exponent == special:
            return apply(function, base)
    return apply(power.power, base, exponent, dtype=dtype)


@derivative(raise_to)
def _(grad: Value, result: Value, input: Operand, exponent: Operand) -> Gradients:
    x = widened(input, result.dtype)
    if not isinstance(exponent, Value):
        lowered = compute(lambda y: y - 1.0, exponent)
        return None if exponent == 0 else grad * (raise_to(x, lowered) * exponent), None
    y = widened(exponent, result.dtype)
    by_exponent = where(x.eq(0) & (y >= 0), 0, result * x.log())
    return where(y.eq(0), 0, grad * (y * raise_to(x, y - 1))), grad * by_exponent


@elementwise_operator()
def hypot(input: Operand, other: Operand) -> Value:
    """Return `sqrt(input**2 + other**2)`, without overflow or underflow on the way."""
    return apply_floating(power.hypot, input, other)


@derivative(hypot)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return tuple(grad * (widened(x, result.dtype) / result) for x in (input, other))

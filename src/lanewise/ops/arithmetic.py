"""Sums, products, quotients and remainders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import ArgumentError, DTypeError, ZeroDivisorError
from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, float32
from lanewise.ir.scope import Number, compute
from lanewise.kernels.math import basic, division
from lanewise.ops import primitives
from lanewise.ops.promotion import apply, as_value, dtype_of, floating, refuse_bool, result_type
from lanewise.ops.table import Gradients, Naming, derivative, elementwise_operator, operator
from lanewise.ops.value import Operand, Value


def _add_scaled(input: Operand, other: Operand, alpha: Number) -> Value:
    dtype = result_type(input, other)
    if dtype_of(alpha).is_floating_point and not dtype.is_floating_point:
        raise DTypeError(f"alpha must be an integer for {dtype} operands, not {alpha}")
    return apply(basic.add_scaled, input, other, alpha, dtype=dtype)


@elementwise_operator()
def add(input: Operand, other: Operand, *, alpha: Number | None = None) -> Value:
    """Return `input + alpha * other`. On bools this is `or`."""
    return apply(basic.add, input, other) if alpha is None else _add_scaled(input, other, alpha)


@derivative(add)
def _(
    grad: Value, result: Value, input: Operand, other: Operand, *, alpha: Number | None
) -> Gradients:
    return grad, grad if alpha is None else grad * alpha


@elementwise_operator()
def sub(input: Operand, other: Operand, *, alpha: Number | None = None) -> Value:
    """Return `input - alpha * other`."""
    for operand in (input, other):
        refuse_bool(dtype_of(operand), "use ^ for a difference of masks, or ~ to invert one")
    if alpha is None:
        return apply(basic.subtract, input, other)
    return _add_scaled(input, other, -alpha)


@derivative(sub)
def _(
    grad: Value, result: Value, input: Operand, other: Operand, *, alpha: Number | None
) -> Gradients:
    return grad, -grad if alpha is None else grad * -alpha


def _is_scalar(operand: Operand) -> bool:
    return not isinstance(operand, Value) or operand.ndim == 0


def _scale(function: Callable[..., Any], input: Operand, other: Operand, dtype: DType) -> Value:
    """PyTorch multiplies or divides a half tensor by a scalar without first rounding the scalar."""
    if dtype.is_half and _is_scalar(other):
        return primitives.cast(apply(function, as_value(input, dtype), other, dtype=float32), dtype)
    return apply(function, input, other, dtype=dtype)


@elementwise_operator()
def mul(input: Operand, other: Operand) -> Value:
    """Return `input * other`. On bools this is `and`."""
    if not isinstance(input, Value):
        input, other = other, input
    return _scale(basic.multiply, input, other, result_type(input, other))


@derivative(mul)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return grad * other, grad * input


def _divide(function: Callable[..., Any], name: str, input: Operand, other: Operand) -> Value:
    """Division that keeps integers integers, and so has to refuse their zero."""
    dtype = refuse_bool(result_type(input, other))
    if dtype.is_half and function is division.truncating_divide and not _is_scalar(other):
        return apply(lang.trunc, apply(basic.divide, input, other))  # PyTorch rounds in between
    if dtype.is_floating_point and function in (division.floor_divide, division.truncating_divide):
        return _scale(function, input, other, dtype)
    result = apply(function, input, other)
    if dtype.is_integer and sizes.product(result.shape) != 0:
        if isinstance(other, Value):
            is_zero = as_value(other, dtype).eq(0)
            primitives.fail_if(is_zero, ZeroDivisorError, f"{name}: integer division by zero")
        elif not compute(dtype.wrap, other):
            raise ZeroDivisorError("integer division by zero")
    return result


@elementwise_operator()
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Value:
    """Return `input / other`, as floats unless `rounding_mode` is "trunc" or "floor"."""
    if rounding_mode is None:
        return _scale(basic.divide, input, other, floating(result_type(input, other)))
    functions = {"trunc": division.truncating_divide, "floor": division.floor_divide}
    if rounding_mode not in functions:
        raise ArgumentError(
            f"rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}"
        )
    return _divide(functions[rounding_mode], "div", input, other)


@derivative(div)
def _(
    grad: Value, result: Value, input: Operand, other: Operand, *, rounding_mode: str | None
) -> Gradients:
    return (None, None) if rounding_mode else (grad / other, -grad * (result / other))


@elementwise_operator()
def floor_divide(input: Operand, other: Operand) -> Value:
    """Return the floor of the exact quotient. An integer zero divisor raises."""
    return _divide(division.floor_divide, "floor_divide", input, other)


@derivative(floor_divide)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return None, None


@elementwise_operator()
def remainder(input: Operand, other: Operand) -> Value:
    """Return the exact remainder, with the sign of `other`. An integer zero divisor raises."""
    return _divide(division.remainder, "remainder", input, other)


@derivative(remainder)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return grad, -grad * floor_divide(input, other)


@elementwise_operator()
def fmod(input: Operand, other: Operand) -> Value:
    """Return the exact remainder, with the sign of `input`. An integer zero divisor raises."""
    return _divide(division.fmod, "fmod", input, other)


@derivative(fmod)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return grad, -grad * div(input, other, rounding_mode="trunc")


@elementwise_operator()
def neg(input: Value) -> Value:
    """Return `-input`. Integers wrap."""
    refuse_bool(input.dtype, "use ~ to invert a mask")
    return apply(basic.negate, input)


@derivative(neg)
def _(grad: Value, result: Value, input: Value) -> Gradients:
    return (-grad,)


@operator(Naming.KEEPS, may_alias=True)
def positive(input: Value) -> Value:
    """Return `input` itself."""
    refuse_bool(input.dtype)
    return input


@elementwise_operator("abs")
def absolute(input: Value) -> Value:
    """Return the absolute value. The lowest signed integer wraps to itself."""
    return apply(basic.absolute, input)


@derivative(absolute)
def _(grad: Value, result: Value, input: Value) -> Gradients:
    return (grad * (as_value(input > 0, input.dtype) - as_value(input < 0, input.dtype)),)

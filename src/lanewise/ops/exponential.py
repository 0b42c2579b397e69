"""Exponentials and logarithms. Integers and bools become float32."""

from __future__ import annotations

import math

from lanewise.kernels.math import exponential, logarithm
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import apply_floating, floating, result_type, widened
from lanewise.ops.slopes import slope
from lanewise.ops.table import Gradients, derivative, elementwise_operator
from lanewise.ops.value import Operand, Value


@slope(lambda x, y: y)
@elementwise_operator()
def exp(input: Value) -> Value:
    """Return e to the power of `input`."""
    return apply_floating(exponential.exp, input)


@slope(lambda x, y: exp(x))
@elementwise_operator()
def expm1(input: Value) -> Value:
    """Return `exp(input) - 1`, accurately near 0."""
    return apply_floating(exponential.expm1, input)


@slope(lambda x, y: x, inverse=True)
@elementwise_operator()
def log(input: Value) -> Value:
    """Return the natural logarithm."""
    return apply_floating(logarithm.log, input)


@slope(lambda x, y: 1 + x, inverse=True)
@elementwise_operator()
def log1p(input: Value) -> Value:
    """Return `log(1 + input)`, accurately near 0."""
    return apply_floating(logarithm.log1p, input)


@slope(lambda x, y: y * math.log(2))
@elementwise_operator()
def exp2(input: Value) -> Value:
    """Return 2 to the power of `input`."""
    return apply_floating(exponential.exp2, input)


@slope(lambda x, y: x * math.log(2), inverse=True)
@elementwise_operator()
def log2(input: Value) -> Value:
    """Return the logarithm to base 2."""
    return apply_floating(logarithm.log2, input)


@slope(lambda x, y: x * math.log(10), inverse=True)
@elementwise_operator()
def log10(input: Value) -> Value:
    """Return the logarithm to base 10."""
    return apply_floating(logarithm.log10, input)


@elementwise_operator()
def logaddexp(input: Operand, other: Operand) -> Value:
    """Return `log(exp(input) + exp(other))`, without overflow."""
    return apply_floating(logarithm.log_add_exp, input, other)


@derivative(logaddexp)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    gap = widened(input, result.dtype) - widened(other, result.dtype)
    return grad * gap.sigmoid(), grad * (-gap).sigmoid()


@elementwise_operator()
def xlogy(input: Operand, other: Operand) -> Value:
    """Return `input * log(other)`, which is 0 where `input` is 0, unless `other` is NaN."""
    dtype = floating(result_type(input, other))
    x, y = widened(input, dtype), widened(other, dtype)
    return cast(where(x.eq(0) & y.eq(y), 0, x * log(y)), dtype)


@derivative(xlogy)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    x, y = widened(input, result.dtype), widened(other, result.dtype)
    return where(x.eq(0) & (y <= 0), 0, xlogy(grad, y)), grad * x / y

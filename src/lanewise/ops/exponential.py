"""Exponentials and logarithms. Integers and bools become float32."""

from __future__ import annotations

from lanewise.kernels.math import exponential, logarithm
from lanewise.ops.promotion import apply_floating
from lanewise.ops.slopes import slope
from lanewise.ops.table import elementwise_operator
from lanewise.ops.value import Value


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

"""Trigonometric and hyperbolic functions. Angles are in radians, and integers become float32."""

from __future__ import annotations

from lanewise.kernels.math import hyperbolic, trigonometric
from lanewise.ops.comparison import where
from lanewise.ops.promotion import apply_floating, widened
from lanewise.ops.slopes import slope
from lanewise.ops.table import Gradients, derivative, elementwise_operator
from lanewise.ops.value import Operand, Value


@slope(lambda x, y: x.cos())
@elementwise_operator()
def sin(input: Value) -> Value:
    """Return the sine, accurately for every finite argument."""
    return apply_floating(trigonometric.sin, input)


@slope(lambda x, y: -x.sin())
@elementwise_operator()
def cos(input: Value) -> Value:
    """Return the cosine, accurately for every finite argument."""
    return apply_floating(trigonometric.cos, input)


@slope(lambda x, y: 1 + y * y)
@elementwise_operator()
def tan(input: Value) -> Value:
    """Return the tangent, accurately for every finite argument."""
    return apply_floating(trigonometric.tan, input)


@slope(lambda x, y: ((1 - x) * (1 + x)).rsqrt())
@elementwise_operator()
def asin(input: Value) -> Value:
    """Return the inverse sine, in [-pi/2, pi/2]."""
    return apply_floating(trigonometric.asin, input)


@slope(lambda x, y: -((1 - x) * (1 + x)).rsqrt())
@elementwise_operator()
def acos(input: Value) -> Value:
    """Return the inverse cosine, in [0, pi]."""
    return apply_floating(trigonometric.acos, input)


@slope(lambda x, y: 1 + x * x, inverse=True)
@elementwise_operator()
def atan(input: Value) -> Value:
    """Return the inverse tangent, in [-pi/2, pi/2]."""
    return apply_floating(trigonometric.atan, input)


@elementwise_operator()
def atan2(input: Operand, other: Operand) -> Value:
    """Return the angle of the point (`other`, `input`), in [-pi, pi]."""
    return apply_floating(trigonometric.atan2, input, other)


@derivative(atan2)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    y, x = widened(input, result.dtype), widened(other, result.dtype)
    radius = x.hypot(y)
    radius = where(radius.eq(0), 1, radius)
    return grad * (x / radius / radius), grad * (-y / radius / radius)


@slope(lambda x, y: x.cosh())
@elementwise_operator()
def sinh(input: Value) -> Value:
    """Return the hyperbolic sine."""
    return apply_floating(hyperbolic.sinh, input)


@slope(lambda x, y: x.sinh())
@elementwise_operator()
def cosh(input: Value) -> Value:
    """Return the hyperbolic cosine."""
    return apply_floating(hyperbolic.cosh, input)


@slope(lambda x, y: (1 - y) * (1 + y))
@elementwise_operator()
def tanh(input: Value) -> Value:
    """Return the hyperbolic tangent."""
    return apply_floating(hyperbolic.tanh, input)


@slope(lambda x, y: x.hypot(1), inverse=True)
@elementwise_operator()
def asinh(input: Value) -> Value:
    """Return the inverse hyperbolic sine."""
    return apply_floating(hyperbolic.asinh, input)


@slope(lambda x, y: (x - 1).sqrt() * (x + 1).sqrt(), inverse=True)
@elementwise_operator()
def acosh(input: Value) -> Value:
    """Return the inverse hyperbolic cosine."""
    return apply_floating(hyperbolic.acosh, input)


@slope(lambda x, y: (1 - x) * (1 + x), inverse=True)
@elementwise_operator()
def atanh(input: Value) -> Value:
    """Return the inverse hyperbolic tangent."""
    return apply_floating(hyperbolic.atanh, input)

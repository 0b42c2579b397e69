"""The error, Bessel, gamma and logistic functions. Integers and bools become float32."""

from __future__ import annotations

import math

from lanewise.errors import ArgumentError
from lanewise.ir.scope import Number
from lanewise.kernels.math import activations, bessel, error_function, gamma, logarithm
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import apply, apply_floating, floating, widened
from lanewise.ops.slopes import slope
from lanewise.ops.table import Gradients, Naming, derivative, elementwise_operator, operator
from lanewise.ops.value import Value

_ERF_SLOPE = 2 / math.sqrt(math.pi)


@slope(lambda x, y: _ERF_SLOPE * (-x * x).exp())
@elementwise_operator()
def erf(input: Value) -> Value:
    """Return the error function."""
    return apply_floating(error_function.erf, input)


@slope(lambda x, y: -_ERF_SLOPE * (-x * x).exp())
@elementwise_operator()
def erfc(input: Value) -> Value:
    """Return `1 - erf(input)`, accurately where that is tiny."""
    return apply_floating(error_function.erfc, input)


@slope(lambda x, y: (y * y).exp() * (1 / _ERF_SLOPE))
@elementwise_operator()
def erfinv(input: Value) -> Value:
    """Return the inverse of the error function."""
    return apply_floating(error_function.erfinv, input)


def normal_density(x: Value) -> Value:
    density: Value = (-0.5 * x * x).exp() * (1 / math.sqrt(2 * math.pi))
    return density


@slope(lambda x, y: normal_density(x))
@operator(Naming.UNIFIES, public=False)
def normal_cdf(input: Value) -> Value:
    """Return the standard normal distribution function, as accurately as `gelu` needs it."""
    return apply_floating(error_function.normal_cdf, input)


@slope(lambda x, y: 2 * x * y - _ERF_SLOPE)
@operator(Naming.UNIFIES, public=False)
def erfcx(input: Value) -> Value:
    """Return `exp(input ** 2) * erfc(input)`, which does not underflow."""
    return apply_floating(error_function.erfcx, input)


@slope(lambda x, y: normal_density(y), inverse=True)
@operator(Naming.UNIFIES, public=False)
def ndtri(input: Value) -> Value:
    """Return the inverse of the standard normal distribution function."""
    return apply_floating(error_function.ndtri, input)


@slope(lambda x, y: math.sqrt(math.pi / 2) * erfcx(x * -math.sqrt(0.5)), inverse=True)
@operator(Naming.UNIFIES, public=False)
def log_ndtr(input: Value) -> Value:
    """Return the logarithm of the standard normal distribution function."""
    dtype = floating(input.dtype)
    x = widened(input, dtype)
    t = x * math.sqrt(0.5)
    return cast(where(x < -1, (erfcx(-t) / 2).log() - t * t, (erfc(t) / -2).log1p()), dtype)


@slope(lambda x, y: x.i1())
@operator(Naming.UNIFIES, public=False)
def i0(input: Value) -> Value:
    """Return the modified Bessel function of the first kind, of order 0."""
    return apply_floating(bessel.i0, input)


@slope(lambda x, y: where(x.eq(0), 0.5, x.i0() - y / x))
@operator(Naming.UNIFIES, public=False)
def i1(input: Value) -> Value:
    """Return that of order 1."""
    return apply_floating(bessel.i1, input)


@slope(lambda x, y: x.digamma())
@elementwise_operator()
def lgamma(input: Value) -> Value:
    """Return the logarithm of the gamma function's absolute value."""
    return apply_floating(gamma.lgamma, input)


@slope(lambda x, y: x.polygamma(1))
@elementwise_operator()
def digamma(input: Value) -> Value:
    """Return the derivative of `lgamma`."""
    return apply_floating(gamma.digamma, input)


@slope(lambda x, y, order: x.polygamma(order + 1))
@operator(Naming.UNIFIES, public=False)
def polygamma(input: Value, order: int = 1) -> Value:
    """Return a derivative of `digamma`."""
    if not 0 <= order <= 100:  # the factorials in its series would soon overflow
        raise ArgumentError(f"the order must be from 0 to 100, not {order}")
    if order == 0:
        return digamma(input)
    return apply(gamma.polygamma, input, dtype=floating(input.dtype), parameters=(order,))


@slope(lambda x, y: y * (1 - y))
@elementwise_operator()
def sigmoid(input: Value) -> Value:
    """Return `1 / (1 + exp(-input))`."""
    return apply_floating(activations.sigmoid, input)


@elementwise_operator()
def logit(input: Value, eps: Number | None = None) -> Value:
    """Return `log(input / (1 - input))`, after clamping to [eps, 1 - eps] if `eps` is given."""
    dtype = floating(input.dtype)
    x = widened(input, dtype)
    if eps is not None and eps >= 0:
        low = widened(eps, x.dtype)
        x = where(x < low, low, where(x > 1 - low, 1 - low, x))
    return cast(apply(logarithm.logit, x), dtype)


@derivative(logit)
def _(grad: Value, result: Value, input: Value, eps: Number | None) -> Gradients:
    x = widened(input)
    is_clamped = eps is not None and eps >= 0
    low = widened(eps if eps is not None and is_clamped else 0, x.dtype)
    outside = (x < low) | (x > 1 - low)
    return (where(outside, 0 if is_clamped else math.nan, grad / (x * (1 - x))),)

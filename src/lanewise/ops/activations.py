"""The activation functions of neural networks. Half types round once, at the end."""

from __future__ import annotations

from lanewise.errors import ArgumentError
from lanewise.ir.scope import Number, Real, compute
from lanewise.kernels.math import activations, basic
from lanewise.kernels.math.activations import GELU_CUBIC, GELU_SCALE
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import apply, as_value, refuse_bool, require_floats, widened
from lanewise.ops.rounding import clamp
from lanewise.ops.slopes import slope
from lanewise.ops.special import normal_cdf, normal_density, sigmoid
from lanewise.ops.table import Gradients, derivative, elementwise_operator
from lanewise.ops.value import Value

# The fixed point of Klambauer et al., "Self-Normalizing Neural Networks".
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _real(input: Value) -> Value:
    return widened(input, require_floats(input.dtype))


@elementwise_operator()
def relu(input: Value) -> Value:
    """Return `input` with negative numbers replaced by 0."""
    return apply(basic.at_least, input, 0, dtype=refuse_bool(input.dtype))


@derivative(relu)
def _(grad: Value, result: Value, input: Value) -> Gradients:
    return (where(result <= 0, 0, grad),)


@elementwise_operator()
def leaky_relu(input: Value, negative_slope: Number = 0.01) -> Value:
    """Return `input` where it is positive, and `negative_slope * input` elsewhere."""
    x = _real(input)
    return cast(where(x > 0, x, x * negative_slope), input.dtype)


@elementwise_operator()
def hardtanh(input: Value, min_val: Number = -1.0, max_val: Number = 1.0) -> Value:
    """Limit `input` to [min_val, max_val], keeping its dtype. At the limits the gradient is 0."""
    if compute(lambda low, high: low > high, min_val, max_val):
        raise ArgumentError(f"min_val is {min_val}, which is above max_val, {max_val}")
    limits = [min_val, max_val]
    if refuse_bool(input.dtype).is_integer:
        limits = [int(float(x)) if isinstance(x, float | Real) else x for x in limits]
    return clamp(input, *limits)


@derivative(hardtanh)
def _(grad: Value, result: Value, input: Value, min_val: Number, max_val: Number) -> Gradients:
    return (where((input <= min_val) | (input >= max_val), 0, grad),)


@elementwise_operator()
def relu6(input: Value) -> Value:
    """Return `hardtanh(input, 0, 6)`."""
    return hardtanh(input, 0, 6)


@elementwise_operator()
def hardsigmoid(input: Value) -> Value:
    """Return `relu6(input + 3) / 6`."""
    return cast(relu6(_real(input) + 3) / 6, input.dtype)


@derivative(hardsigmoid)
def _(grad: Value, result: Value, input: Value) -> Gradients:
    return (where((input > -3) & (input < 3), grad * (1 / 6), 0),)


@slope(lambda x, y: where(x <= -3, 0, where(x < 3, x / 3 + 0.5, 1)))
@elementwise_operator()
def hardswish(input: Value) -> Value:
    """Return `input * hardsigmoid(input)`."""
    x = _real(input)
    return cast(where(x >= 3, x, x * relu(x + 3) / 6), input.dtype)


def _exponential_unit(input: Value, alpha: Number, scale: Number, width: Number | None) -> Value:
    x = _real(input)
    curved = where(x > 0, 0, x if width is None else x / width).expm1()
    factor = as_value(alpha, x.dtype) * scale
    return cast(where(x > 0, x * scale, curved * factor), input.dtype)


@elementwise_operator()
def elu(input: Value, alpha: Number = 1.0) -> Value:
    """Return `input` where it is positive, and `alpha * expm1(input)` elsewhere."""
    return _exponential_unit(input, alpha, 1, None)


@elementwise_operator()
def selu(input: Value) -> Value:
    """Return `1.0507... * elu(input, 1.6732...)`."""
    return _exponential_unit(input, _SELU_ALPHA, _SELU_SCALE, None)


@elementwise_operator()
def celu(input: Value, alpha: Number = 1.0) -> Value:
    """Return `input` where it is positive, and `alpha * expm1(input / alpha)` elsewhere."""
    if alpha == 0:
        raise ArgumentError("alpha must not be 0")
    return _exponential_unit(input, alpha, 1, alpha)


@slope(lambda x, y, beta, threshold: where(x * beta > threshold, 1, sigmoid(x * beta)))
@elementwise_operator()
def softplus(input: Value, beta: Number = 1.0, threshold: Number = 20.0) -> Value:
    """Return `log1p(exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
    x = _real(input)
    scaled = x * beta
    smooth = apply(activations.softplus, scaled) / beta
    return cast(where(scaled > threshold, x, smooth), input.dtype)


@slope(lambda x, y: sigmoid(-x))
@elementwise_operator()
def logsigmoid(input: Value) -> Value:
    """Return `log(sigmoid(input))`, accurately at both ends."""
    return apply(activations.log_sigmoid, input, dtype=require_floats(input.dtype))


@slope(lambda x, y: sigmoid(x) * (1 + x * (1 - sigmoid(x))))
@elementwise_operator()
def silu(input: Value) -> Value:
    """Return `input * sigmoid(input)`."""
    return apply(activations.silu, input, dtype=require_floats(input.dtype))


def _mish_slope(x: Value, y: Value) -> Value:
    gate: Value = softplus(x, threshold=50.0).tanh()
    return gate + x * sigmoid(x) * (1 - gate * gate)


@slope(_mish_slope)
@elementwise_operator()
def mish(input: Value) -> Value:
    """Return `input * tanh(softplus(input))`."""
    return apply(activations.mish, input, dtype=require_floats(input.dtype))


def _gelu_slope(x: Value, y: Value, approximate: str) -> Value:
    if approximate == "none":
        return normal_cdf(x) + x * normal_density(x)
    scale, cubic = 2 * GELU_SCALE, 2 * GELU_SCALE * GELU_CUBIC
    gate = sigmoid(x * (scale + cubic * x * x))
    return gate + gate * (1 - gate) * x * (scale + 3 * cubic * x * x)


@slope(_gelu_slope)
@elementwise_operator()
def gelu(input: Value, *, approximate: str = "none") -> Value:
    """Return `input` times the normal distribution function, or times its "tanh" approximation."""
    functions = {"none": activations.gelu, "tanh": activations.gelu_tanh}
    if approximate not in functions:
        raise ArgumentError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(functions[approximate], input, dtype=require_floats(input.dtype))

"""Operators that rescale each slice by a reduction of it. Each fuses into one kernel."""

from __future__ import annotations

from lanewise.errors import ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.reducers import Extreme
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, show
from lanewise.kernels.math.exponential import exp_up_to_one
from lanewise.ops.comparison import where
from lanewise.ops.dims import drop_dims, reduced_dims
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import apply_floating, floating
from lanewise.ops.reductions import keeping_dims, reduce, reduction_operator
from lanewise.ops.statistics import require_floats
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Dims, Value


def _working(input: Value, dtype: DType | None = None) -> tuple[Value, DType]:
    """The input in the type to compute in, and the type of the result."""
    input = cast(input, dtype or input.dtype)
    require_floats(input)
    return cast(input, computed_in(input.dtype)), input.dtype


def _peak(x: Value, dims: tuple[int, ...]) -> Value:
    count = sizes.product(x.shape[dim] for dim in dims)
    if sizes.is_late(count):  # unlike `amax`, this takes an empty dim
        return reduce(Extreme(x.dtype, largest=True), x, dims)
    peak: Value = x.sum(dims, True) if count == 0 else x.amax(dims, True)
    return peak


def _weights(shifted: Value) -> Value:
    return apply_floating(exp_up_to_one, shifted)


@operator(Naming.KEEPS, out=True)
def softmax(input: Value, dim: Dims, dtype: DType | None = None) -> Value:
    """Return `exp(input)`, scaled to sum to 1 over `dim`. `dtype` converts the input first."""
    (x, dtype), dims = _working(input, dtype), reduced_dims(dim, input.ndim)
    weights = _weights(x - _peak(x, dims))
    return cast(weights * (1 / weights.sum(dims, True)), dtype)


@derivative(softmax)
def _(grad: Value, result: Value, input: Value, dim: Dims, **_: object) -> tuple[Value]:
    grad, result = _working(grad)[0], _working(result)[0]
    return ((grad - (grad * result).sum(dim, True)) * result,)


@operator(Naming.KEEPS, out=True)
def log_softmax(input: Value, dim: Dims, dtype: DType | None = None) -> Value:
    """Return the logarithm of `softmax`, without its underflow."""
    (x, dtype), dims = _working(input, dtype), reduced_dims(dim, input.ndim)
    shifted = x - _peak(x, dims)
    return cast(shifted - _weights(shifted).sum(dims, True).log(), dtype)


@derivative(log_softmax)
def _(grad: Value, result: Value, input: Value, dim: Dims, **_: object) -> tuple[Value]:
    grad, result = _working(grad)[0], _working(result)[0]
    return (grad - result.exp() * grad.sum(dim, True),)


@reduction_operator
def logsumexp(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return `log(sum(exp(input)))` over `dim`, or over all dims, without overflow."""
    (x, dtype), dims = _working(input, floating(input.dtype)), reduced_dims(dim, input.ndim)
    peak = _peak(x, dims)
    shift = where(peak.isinf(), 0, peak)
    return drop_dims(cast((x - shift).exp().sum(dims, True).log() + shift, dtype), dims, keepdim)


@derivative(logsumexp)
def _(grad: Value, result: Value, input: Value, dim: Dims | None, **_: object) -> tuple[Value]:
    dims = reduced_dims(dim, input.ndim)
    return (keeping_dims(grad, input, dims) * (input - keeping_dims(result, input, dims)).exp(),)


@operator(Naming.KEEPS)
def layer_norm(
    input: Value,
    normalized_shape: Shape,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: Number = 1e-5,
) -> Value:
    """Return `input` with mean 0 and variance 1 over its last dims, times `weight`, plus `bias`."""
    dims = tuple(range(input.ndim - len(normalized_shape), input.ndim))
    shapes = [input.shape[-len(dims) :], *(x.shape for x in (weight, bias) if x is not None)]
    if not dims or any(shape != normalized_shape for shape in shapes):
        raise ShapeError(
            f"the input's last sizes, weight and bias must be {show(normalized_shape)}"
        )
    x, dtype = _working(input)
    centred = x - x.mean(dims, True)
    result = centred * ((centred * centred).mean(dims, True) + eps).rsqrt()
    result = result if weight is None else result * cast(weight, x.dtype)
    return cast(result if bias is None else result + cast(bias, x.dtype), dtype)

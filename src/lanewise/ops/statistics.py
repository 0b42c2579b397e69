"""Spreads and norms."""

from __future__ import annotations

import math
from operator import truediv

from lanewise.errors import DTypeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, float64
from lanewise.ir.scope import Number, compute
from lanewise.ir.sizes import Size, equal_early, is_late
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import drop_dims, reduced_dims
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.reductions import keeping_dims, reduction_operator
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Dims, Operand, Value


def require_floats(input: Value) -> None:
    if not input.dtype.is_floating_point:
        raise DTypeError(f"needs floats, not {input.dtype}; convert with .float() or .double()")


def _freedom(
    input: Value, dims: tuple[int, ...], unbiased: bool, correction: Number | None
) -> Operand:
    count = sizes.product(input.shape[dim] for dim in dims)
    lost = int(unbiased) if correction is None else correction
    if is_late(count):
        late: Value = (as_value(count, float64) - lost).maximum(0)
        return late
    freedom: Number = compute(lambda n, lost: float(max(n - lost, 0)), count, lost)
    return freedom


def _offsets(input: Value, dims: tuple[int, ...]) -> Value:
    """In float64, relative to each slice's first element: a common offset then costs no digits."""
    wide = cast(input, float64)
    if any(is_late(input.shape[dim]) for dim in dims):  # there may be no first element
        zeros = filled(primitives.reduced_shape(wide, dims), 0, float64)
        return wide - primitives.embed(zeros, wide, (0,) * wide.ndim)
    return wide - primitives.window(wide, dict.fromkeys(dims, (0, 1, 1)))


def _variance(input: Value, dims: tuple[int, ...], freedom: Operand) -> Value:
    """In float64, with the dims kept."""
    require_floats(input)
    count = sizes.product(input.shape[dim] for dim in dims)
    if equal_early(count, 0) or not dims:
        return cast(input * 0, float64).mean(dims or None, True) / freedom
    offsets = _offsets(input, dims)
    if input.dtype is not float64:  # one pass: what it cancels, float64 has to spare
        total = offsets.sum(dims, True)
        squares: Value = (offsets * offsets).sum(dims, True) - total * (total / count)
        return squares.maximum(0) / freedom
    centred = offsets - offsets.mean(dims, True)
    share = _ratio(1, count)  # applied first, so that the sum cannot overflow
    spread: Value = (centred * (centred * share)).sum(dims, True)
    return spread / _ratio(freedom, count)


def _ratio(number: Operand, count: Size) -> Operand:
    if isinstance(number, Value) or is_late(count):
        return as_value(number, float64) / as_value(count, float64)
    ratio: Number = compute(truediv, number, count)
    return ratio


@reduction_operator
def var(
    input: Value,
    dim: Dims | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Number | None = None,
) -> Value:
    """Return the variance over `dim`, or over all dims, computed in float64.

    The squares are divided by the count less `correction`, which is 1, or 0 if not `unbiased`.
    """
    dims = reduced_dims(dim, input.ndim)
    variance = _variance(input, dims, _freedom(input, dims, unbiased, correction))
    return drop_dims(cast(variance, input.dtype), dims, keepdim)


@reduction_operator
def std(
    input: Value,
    dim: Dims | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Number | None = None,
) -> Value:
    """Return the standard deviation: the square root of `var`."""
    dims = reduced_dims(dim, input.ndim)
    variance = _variance(input, dims, _freedom(input, dims, unbiased, correction))
    return drop_dims(cast(variance.sqrt(), input.dtype), dims, keepdim)


@operator(Naming.REMOVES)
def var_mean(
    input: Value,
    dim: Dims | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Number | None = None,
) -> tuple[Value, Value]:
    """Return `var` and `mean`."""
    return var(input, dim, unbiased, keepdim, correction=correction), input.mean(dim, keepdim)


@operator(Naming.REMOVES)
def std_mean(
    input: Value,
    dim: Dims | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Number | None = None,
) -> tuple[Value, Value]:
    """Return `std` and `mean`."""
    return std(input, dim, unbiased, keepdim, correction=correction), input.mean(dim, keepdim)


def _variance_slope(
    grad: Value, input: Value, dim: Dims | None, unbiased: bool, correction: Number | None
) -> Value:
    dims = reduced_dims(dim, input.ndim)
    scale = keeping_dims(grad, input, dims) * 2 / _freedom(input, dims, unbiased, correction)
    slope: Value = (input - input.mean(dims, True)) * scale
    return slope


@derivative(var)
def _(
    grad: Value,
    result: Value,
    input: Value,
    dim: Dims | None,
    unbiased: bool,
    keepdim: bool,
    correction: Number | None,
) -> tuple[Value]:
    return (_variance_slope(grad, input, dim, unbiased, correction),)


@derivative(std)
def _(
    grad: Value,
    result: Value,
    input: Value,
    dim: Dims | None,
    unbiased: bool,
    keepdim: bool,
    correction: Number | None,
) -> tuple[Value]:
    return (_variance_slope(_over(grad, result * 2), input, dim, unbiased, correction),)


def _over(grad: Value, size: Value) -> Value:
    """grad / size, and 0 at the kink where the size is 0."""
    return where(size.eq(0), 0, grad / where(size.eq(0), 1, size))


@reduction_operator
def norm(
    input: Value,
    p: Number = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Value:
    """Return the vector p-norm over `dim`, or over all dims, computed in float64.

    `p` may be 0 (the count of nonzero elements), negative or infinite.
    """
    input = cast(input, dtype or input.dtype)
    require_floats(input)
    dims = reduced_dims(dim, input.ndim)
    size = input.abs()
    if p == 0:
        result = input.ne(0).sum(dims, True)
    elif p == math.inf and sizes.product(input.shape[d] for d in dims) == 0:
        result = size.sum(dims, True)
    elif p in (math.inf, -math.inf):
        result = size.amax(dims, True) if p > 0 else size.amin(dims, True)
    elif p == 1:
        result = cast(size, float64).sum(dims, True)
    elif p == 2:
        result = (cast(input, float64) * cast(input, float64)).sum(dims, True).sqrt()
    else:
        result = cast(size, float64).pow(p).sum(dims, True).pow(compute(lambda p: 1 / p, p))
    return drop_dims(cast(result, input.dtype), dims, keepdim)


@derivative(norm)
def _(
    grad: Value, result: Value, input: Value, p: Number, dim: Dims | None, **_: object
) -> tuple[Value]:
    dims = reduced_dims(dim, input.ndim)
    grad, result = keeping_dims(grad, input, dims), keeping_dims(result, input, dims)
    if p == 0:
        return (input.zeros_like(),)
    if p in (math.inf, -math.inf):
        ties = input.abs().eq(result) | input.isnan()
        return (where(ties, input.sign() * grad / ties.sum(dims, True), 0),)
    if p == 1 or p == 2:
        return (input.sign() * grad if p == 1 else input * _over(grad, result),)
    flat = input.eq(0) | result.eq(0)
    ratio = where(flat, 1, _over(input.abs(), result))
    return (where(flat, 0, input.sign() * ratio.pow(compute(lambda p: p - 1.0, p)) * grad),)

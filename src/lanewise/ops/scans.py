"""Running sums, products and extremes."""

from __future__ import annotations

from lanewise.errors import ArgumentError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import Cumulative
from lanewise.ir.dtypes import DType, bool_, float64, int64
from lanewise.ir.reducers import Product, Reducer, Sum
from lanewise.kernels.math.logarithm import LogSum
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import position
from lanewise.ops.extremes import indexed_extreme, positions_along
from lanewise.ops.order.common import ValuesIndices
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import require_floats, widened
from lanewise.ops.reductions import accumulated_type
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Dim, Value
from lanewise.ops.views import indexed_dim


def _scan(
    reducer: Reducer, dim: Dim, inputs: list[Value], results: list[DType], in_order: bool = False
) -> list[Value]:
    shape = inputs[0].shape
    dim = position(dim, len(shape))
    if not shape:
        lifted = [primitives.rearrange(x, [None]) for x in inputs]
        return [primitives.rearrange(x, []) for x in _scan(reducer, 0, lifted, results, in_order)]
    strides = layout.dense_like(shape, inputs[0].strides)
    op = Cumulative((dim,), reducer, in_order)
    return primitives.add_node(op, inputs, *[(dtype, shape, strides) for dtype in results])


def _running(kind: type[Sum | Product], input: Value, dim: Dim, dtype: DType | None) -> Value:
    dtype = dtype or accumulated_type(input.dtype)
    wide = float64 if dtype.is_floating_point else dtype
    # A product of later float64 elements can overflow where no running product does.
    in_order = kind is Product and dtype is float64
    return _scan(kind(wide), dim, [cast(cast(input, dtype), wide)], [dtype], in_order)[0]


def sums_in_order(x: Value, dim: Dim) -> Value:
    """Running sums that add one element at a time, and so round as NumPy's do."""
    return _scan(Sum(x.dtype), dim, [x], [x.dtype], in_order=True)[0]


def _reversed(x: Value, dim: Dim) -> Value:
    if not x.ndim:
        return x
    size = x.shape[dim]
    return primitives.window(x, {position(dim, x.ndim): (size - 1, size, -1)})


def _sum_from_end(x: Value, dim: Dim) -> Value:
    return _reversed(cumsum(_reversed(x, dim), dim), dim)


@operator(Naming.KEEPS, in_place=True, out=True)
def cumsum(input: Value, dim: Dim, *, dtype: DType | None = None) -> Value:
    """Return the running sum along a dim. Floats add in float64, and integers in int64."""
    return _running(Sum, input, dim, dtype)


@derivative(cumsum)
def _(grad: Value, result: Value, input: Value, dim: Dim, **_: object) -> tuple[Value]:
    return (_sum_from_end(grad, dim),)


@operator(Naming.KEEPS, in_place=True, out=True)
def cumprod(input: Value, dim: Dim, *, dtype: DType | None = None) -> Value:
    """Return the running product along a dim. Floats multiply in float64, and integers in int64."""
    return _running(Product, input, dim, dtype)


@derivative(cumprod)
def _(grad: Value, result: Value, input: Value, dim: Dim, **_: object) -> tuple[Value]:
    """Dividing the products by an element fails at zeros, so the first two become factors."""
    is_zero = input.eq(0)
    zeros = cumsum(is_zero, dim)
    first, second = is_zero & zeros.eq(1), is_zero & zeros.eq(2)
    rest = where(first | second, 1, input)
    a, b = (
        where(zeros >= k, where(at, input, 0).sum(dim, True), 1)
        for k, at in ((1, first), (2, second))
    )
    terms = grad * cumprod(rest, dim)
    others = _sum_from_end(terms * a * b, dim) / where(is_zero, 1, input)
    at_zeros = where(first, _sum_from_end(terms * b, dim), _sum_from_end(terms * a, dim))
    return (where(first | second, at_zeros, others),)


@operator(Naming.KEEPS, public=False)
def logcumsumexp(input: Value, dim: Dim) -> Value:
    """Return the logarithm of the running sum of exponentials, without overflow."""
    dtype = require_floats(input.dtype)
    return _scan(LogSum(float64), dim, [cast(input, float64)], [dtype])[0]


_NEGLIGIBLE = -1e30  # as a logarithm. Minus infinity would give NaN in the second derivative.


@derivative(logcumsumexp)
def _(grad: Value, result: Value, input: Value, dim: Dim) -> tuple[Value]:
    """Logarithms are of positive numbers only, so the gradient's two signs go apart."""
    x, y = widened(input), widened(result)

    def share(part: Value) -> Value:
        terms = where(part > 0, where(part > 0, part, 1).log() - y, _NEGLIGIBLE)
        total: Value = (_reversed(logcumsumexp(_reversed(terms, dim), dim), dim) + x).exp()
        return total

    grad = widened(primitives.broadcast_to(grad, input.shape))
    return (cast(share(grad) - share(-grad), input.dtype),)


def _running_extreme(input: Value, dim: Dim, largest: bool) -> ValuesIndices[Value]:
    dims = (position(dim, input.ndim),) * bool(input.ndim)
    reducer = indexed_extreme(input, dims, largest, last=True)
    positions = positions_along(input, dims, reducer.position_type)
    operands = [cast(input, reducer.dtype), positions]
    return ValuesIndices(*_scan(reducer, dim, operands, [input.dtype, int64]))


@operator(Naming.KEEPS, out=True)
def cummax(input: Value, dim: Dim) -> ValuesIndices[Value]:
    """Return the running maximum along a dim, and where it last occurred. A NaN stays."""
    return _running_extreme(input, dim, largest=True)


@operator(Naming.KEEPS, out=True)
def cummin(input: Value, dim: Dim) -> ValuesIndices[Value]:
    """Return the running minimum along a dim, and where it last occurred. A NaN stays."""
    return _running_extreme(input, dim, largest=False)


@derivative(cummax)
@derivative(cummin)
def _(
    grad: ValuesIndices[Value], result: ValuesIndices[Value], input: Value, dim: Dim
) -> tuple[Value]:
    return (input.zeros_like().scatter_add(dim, result[1], grad[0]),)


@operator(Naming.KEEPS, out=True)
def diff(input: Value, n: int = 1, dim: Dim = -1) -> Value:
    """Return each element minus the one before it along a dim, `n` times over."""
    if n < 0:
        raise ArgumentError(f"n cannot be negative, and is {n}")
    dim = indexed_dim(input, dim)
    for _ in range(n):
        length = sizes.positive(input.shape[dim] - 1)
        earlier, later = (primitives.window(input, {dim: (k, length, 1)}) for k in (0, 1))
        input = later.ne(earlier) if input.dtype is bool_ else later - earlier
    return input

"""The largest and smallest elements, with their positions."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in, int32, int64
from lanewise.ir.reducers import IndexedExtreme
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import drop_dims, reduced_dims, require_elements
from lanewise.ops.order.common import ValuesIndices
from lanewise.ops.reductions import amax, amin, keeping_dims
from lanewise.ops.table import Naming, derivative, operator
from lanewise.ops.value import Dims, Value

T = TypeVar("T")


class MinMax(NamedTuple, Generic[T]):
    """The smallest and the largest elements."""

    min: T
    max: T


@operator(Naming.REMOVES, out=True)
def aminmax(input: Value, *, dim: Dims | None = None, keepdim: bool = False) -> MinMax[Value]:
    """Return `amin` and `amax`, as `(min, max)`."""
    return MinMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


def positions_along(input: Value, dims: tuple[int, ...], dtype: DType = int64) -> Value:
    """Each element's position among `dims`, counted in C order."""
    shape = tuple(size if dim in dims else 1 for dim, size in enumerate(input.shape))
    counted = primitives.reshape(primitives.iota(sizes.product(shape), dtype), shape)
    return primitives.broadcast_to(counted, input.shape)


def placed_at(indices: Value, values: Value, input: Value, dim: Dims | None) -> Value:
    """Zeros in the input's shape, with each slice's value at its index."""
    dims = reduced_dims(dim, input.ndim)
    chosen = positions_along(input, dims).eq(keeping_dims(indices, input, dims))
    return where(chosen, keeping_dims(values, input, dims), 0)


def indexed_extreme(
    input: Value, dims: tuple[int, ...], largest: bool, last: bool = False
) -> IndexedExtreme:
    """Positions are int32 where they fit, which doubles the lanes."""
    length = sizes.product(input.shape[dim] for dim in dims)
    is_short = not sizes.is_late(length) and length < 2**31 - 256
    position_type = int32 if is_short else int64
    return IndexedExtreme(computed_in(input.dtype), largest, last, position_type, len(dims) == 1)


def _locate(input: Value, dim: Dims | None, keepdim: bool, largest: bool) -> ValuesIndices[Value]:
    dims = reduced_dims(dim, input.ndim)
    require_elements(input, dims)
    reducer = indexed_extreme(input, dims, largest)
    positions = positions_along(input, dims, reducer.position_type)
    wide = primitives.cast(input, reducer.dtype)
    values, indices = primitives.reduce(reducer, dims, wide, positions, results=[wide.dtype, int64])
    found = primitives.cast(values, input.dtype), indices
    return ValuesIndices(*(drop_dims(value, dims, keepdim) for value in found))


@operator(Naming.REMOVES, out=True)
def argmax(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return the first position of the largest element, or of a NaN.

    Over several dims, or by default all, the position counts through them in C order.
    """
    return _locate(input, dim, keepdim, largest=True).indices


@operator(Naming.REMOVES, out=True)
def argmin(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return the first position of the smallest element, or of a NaN.

    Over several dims, or by default all, the position counts through them in C order.
    """
    return _locate(input, dim, keepdim, largest=False).indices


@operator(Naming.REMOVES, name="max", out=True)
def largest(
    input: Value, dim: Dims | None = None, keepdim: bool = False
) -> Value | ValuesIndices[Value]:
    """Return the largest element. With `dim`, return those along it and their `argmax`.

    With a tensor in the place of `dim`, it is `maximum`.
    """
    return amax(input, None, keepdim) if dim is None else _locate(input, dim, keepdim, True)


@operator(Naming.REMOVES, name="min", out=True)
def smallest(
    input: Value, dim: Dims | None = None, keepdim: bool = False
) -> Value | ValuesIndices[Value]:
    """Return the smallest element. With `dim`, return those along it and their `argmin`.

    With a tensor in the place of `dim`, it is `minimum`.
    """
    return amin(input, None, keepdim) if dim is None else _locate(input, dim, keepdim, False)


@derivative(largest)
@derivative(smallest)
def _(
    grad: Value | tuple[Value, Value],
    result: Value | tuple[Value, Value],
    input: Value,
    dim: Dims | None = None,
    keepdim: bool = False,
) -> tuple[Value]:
    if isinstance(grad, Value) or isinstance(result, Value):
        assert isinstance(grad, Value) and isinstance(result, Value)
        ties = input.eq(result) | input.isnan()
        return (where(ties, grad / ties.sum(), 0),)
    return (placed_at(result[1], grad[0], input, dim),)

"""Sorting along a dim, whole or up to a rank."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.errors import BoundsError
from lanewise.ir import layout
from lanewise.ir.algorithms import Partition, Sort
from lanewise.ir.dtypes import int64
from lanewise.ir.ranks import Nans, Rule
from lanewise.ir.sizes import Size, identical, product
from lanewise.ops import primitives
from lanewise.ops.control import by_size
from lanewise.ops.creation import zeros_like
from lanewise.ops.dims import positions, require_size
from lanewise.ops.order.common import ValuesIndices, along_slices
from lanewise.ops.order.selection import select
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dim, Value

_LONGEST_SORTED = 128  # by `partition`


def _first(input: Value, dim: Dim, descending: bool, k: Size | None = None) -> ValuesIndices[Value]:
    dims = positions(dim, input.ndim)
    length = product(input.shape[d] for d in dims)
    if k is None:
        k = length
    message = f"k is %d, but must be from 0 to %d, the size of dim {dim}"
    for margin in (k, length - k) if k is not length else ():
        require_size(margin, BoundsError, message, k, length)
    if not dims and k == 0:
        raise BoundsError("k is 0, but must be 1 for a 0-d tensor")
    results = [(input.dtype, k), (int64, k)]
    return ValuesIndices(*along_slices(Sort(dims, descending), input, results))


@operator(Naming.KEEPS, out=True)
def sort(
    input: Value, dim: Dim = -1, descending: bool = False, stable: bool = False
) -> ValuesIndices[Value]:
    """Return the elements in order along a dim, and the positions that they came from.

    NaNs are the largest, and -0 ties with +0. Ties keep their order, whatever `stable` says.
    """
    return _first(input, dim, descending)


@operator(Naming.KEEPS, out=True)
def argsort(input: Value, dim: Dim = -1, descending: bool = False, stable: bool = False) -> Value:
    """Return the positions that `sort` gives."""
    return _first(input, dim, descending).indices


@operator(Naming.KEEPS, out=True)
def topk(
    input: Value, k: Size, dim: Dim = -1, largest: bool = True, sorted: bool = True
) -> ValuesIndices[Value]:
    """Return the `k` largest elements along a dim, or the smallest, and their positions.

    They are the first `k` that `sort` gives, whatever `sorted` says: ties go to the lower position.
    """
    return _first(input, dim, largest, k)


@operator(Naming.KEEPS, public=False)
def partition(input: Value, ranks: Value, dim: Dim = -1) -> ValuesIndices[Value]:
    """As `sort`, but only the elements at `ranks` need be in place, with the lower before them."""
    (dim,), order = positions(dim, input.ndim), layout.memory_order(input.ndim, input.strides)
    is_contiguous = [d for d in order if not identical(input.shape[d], 1)][-1:] == [dim]

    def by_sorting() -> ValuesIndices[Value]:
        return _first(input, dim, False)

    def about_pivots() -> list[Value]:
        rank = primitives.cast(primitives.reshape(ranks, ()), int64)
        pivots = select(Rule(Nans.LAST), input, (dim,), True, rank).values
        results = [(dtype, input.shape[dim]) for dtype in (input.dtype, int64)]
        extra = [primitives.broadcast_to(pivots, input.shape)]
        return along_slices(Partition((dim,)), input, results, extra=extra)

    if not is_contiguous or ranks.numel() != 1:
        return by_sorting()
    return ValuesIndices(*by_size(input.shape[dim] - _LONGEST_SORTED - 1, about_pivots, by_sorting))


@derivative(sort)
@derivative(topk)
def _(
    grad: Sequence[Value], result: Sequence[Value], input: Value, dim: Dim, **_: object
) -> Gradients:
    if not input.ndim:
        return (grad[0],)
    (dim,) = positions(dim, input.ndim)
    patch = primitives.broadcast_to(grad[0], result[1].shape)
    return (primitives.scatter(zeros_like(input, dtype=patch.dtype), dim, result[1], patch),)

"""Sorting along a dim, whole or up to a rank."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.errors import BoundsError
from lanewise.ir.algorithms import Sort
from lanewise.ir.dtypes import int64
from lanewise.ir.sizes import Size, product
from lanewise.ops import primitives
from lanewise.ops.creation import zeros_like
from lanewise.ops.dims import positions, require_size
from lanewise.ops.order.common import ValuesIndices, along_slices
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dim, Value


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

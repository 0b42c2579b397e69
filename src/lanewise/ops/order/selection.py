"""Medians and other elements of a given rank."""

from __future__ import annotations

import math

from lanewise.errors import BoundsError
from lanewise.ir import sizes
from lanewise.ir.algorithms import Select
from lanewise.ir.dtypes import DType, bool_, int64
from lanewise.ir.ranks import Median, Nans, Rule
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.control import by_size
from lanewise.ops.dims import drop_dims, reduced_dims, require_elements, require_size
from lanewise.ops.extremes import placed_at
from lanewise.ops.order.common import ValuesIndices, along_slices, fill_empty, presence
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dims, Value


def select_present(
    rule: Rule,
    input: Value,
    dims: tuple[int, ...],
    keepdim: bool,
    points: Value,
    dtype: DType,
    present: Value | None,
) -> tuple[Value, Value, Value]:
    """A rule's results at each of the `points`, its first picks' positions, and which have none.

    If `points` has a dim, it leads the results'.
    """

    def lifted(x: Value) -> Value:
        return primitives.rearrange(x, [None, *range(x.ndim)])

    count, length = points.numel(), sizes.product(input.shape[dim] for dim in dims)

    def of_none() -> list[Value]:
        shape = (count, *primitives.reduced_shape(input, dims))
        nothing = filled(shape, math.nan if dtype.is_floating_point else 0, dtype)
        return [filled((1, *shape[1:]), False, bool_), nothing, filled(shape, 0, int64)]

    def of_some() -> list[Value]:
        return along_slices(
            Select((0, *(dim + 1 for dim in dims)), rule),
            lifted(input),
            [(bool_, 1), (dtype, count), (int64, count)],
            present=None if present is None else lifted(present),
            extra=[points if points.ndim else lifted(points)],
        )

    has_any, results, positions = by_size(length - 1, of_some, of_none)
    gone = (*[0] * (not points.ndim), *(dim + 1 for dim in dims if not keepdim))
    is_empty = primitives.broadcast_to(~has_any, results.shape)
    results, positions, is_empty = (
        drop_dims(x, gone, keepdim=False) for x in (results, positions, is_empty)
    )
    return results, positions, is_empty


def select(
    rule: Rule,
    input: Value,
    dims: tuple[int, ...],
    keepdim: bool,
    points: Value,
    dtype: DType | None = None,
    where: Value | None = None,
    nodata: Number | None = None,
) -> ValuesIndices[Value]:
    """As `select_present`, with `nodata` or NaN where a slice has nothing left."""
    dtype, present = dtype or input.dtype, presence(input, where, nodata)
    if not dtype.is_floating_point and nodata is None:
        require_elements(input, dims)
    results, positions, is_empty = select_present(
        rule, input, dims, keepdim, points, dtype, present
    )
    if nodata is not None or (present is not None and not input.dtype.is_floating_point):
        results = fill_empty(results, is_empty, nodata)
    return ValuesIndices(results, positions)


def no_point() -> Value:
    """For rules that have one result, and take no number."""
    return as_value(0, int64)


def _median(
    nans: Nans,
    input: Value,
    dim: Dims | None,
    keepdim: bool,
    where: Value | None = None,
    nodata: Number | None = None,
) -> Value | ValuesIndices[Value]:
    dims = reduced_dims(dim, input.ndim)
    if dim is not None:
        require_elements(input, dims)
    found = select(Median(nans), input, dims, keepdim, no_point(), where=where, nodata=nodata)
    return found.values if dim is None else found


@operator(Naming.REMOVES, out=True)
def median(
    input: Value, dim: Dims | None = None, keepdim: bool = False
) -> Value | ValuesIndices[Value]:
    """Return the lower middle element. With `dim`, return those along it and their positions.

    Equal elements rank in the order of their positions, which count through several dims in C
    order. A NaN makes the median NaN, at the first NaN's position.
    """
    return _median(Nans.PROPAGATE, input, dim, keepdim)


@operator(Naming.REMOVES, out=True)
def nanmedian(
    input: Value,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    where: Value | None = None,
    nodata: Number | None = None,
) -> Value | ValuesIndices[Value]:
    """Return the `median` of the elements that are not NaN, not `nodata`, and true in `where`.

    A slice with none gives `nodata`, or else NaN, at position 0. Integers have no NaN, so for them
    such a slice is an error unless `nodata` is given.
    """
    return _median(Nans.SKIP, input, dim, keepdim, where, nodata)


@operator(Naming.REMOVES, out=True)
def kthvalue(input: Value, k: Size, dim: Dims = -1, keepdim: bool = False) -> ValuesIndices[Value]:
    """Return the k-th smallest elements along `dim`, counting from 1, and their positions.

    The order is that of `sort`: equal elements keep theirs, and NaNs come last.
    """
    dims = reduced_dims(dim, input.ndim)
    require_elements(input, dims)
    length = sizes.product(input.shape[d] for d in dims)
    message = "k is %d, but must be from 1 to the slice's length, %d"
    for margin in (k - 1, length - k):
        require_size(margin, BoundsError, message, k, length)
    return select(Rule(Nans.LAST), input, dims, keepdim, as_value(k - 1, int64))


def _to_chosen(
    grad: Value | tuple[Value, Value],
    result: Value | tuple[Value, Value],
    input: Value,
    dim: Dims | None,
    present: Value | None = None,
) -> Value:
    """With an index, all goes there. Without, the elements that equal the result share it."""
    if isinstance(result, Value):
        assert isinstance(grad, Value)
        chosen = input.eq(result) | (input.isnan() & result.isnan())
        chosen = chosen if present is None else chosen & present
        return choose(chosen, grad / chosen.sum().maximum(1), 0)
    assert not isinstance(grad, Value)
    placed = placed_at(result[1], grad[0], input, dim)
    return placed if present is None else choose(present, placed, 0)


@derivative(median)
@derivative(kthvalue)
def _(grad: Value, result: Value, input: Value, dim: Dims | None, **_: object) -> Gradients:
    return (_to_chosen(grad, result, input, dim),)


@derivative(nanmedian)
def _(
    grad: Value,
    result: Value,
    input: Value,
    dim: Dims | None,
    where: Value | None,
    nodata: Number | None,
    **_: object,
) -> Gradients:
    return _to_chosen(grad, result, input, dim, presence(input, where, nodata)), None

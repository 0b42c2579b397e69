"""Finding places: in sorted slices, and by counting the true elements of a mask."""

from __future__ import annotations

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import Search, Tally
from lanewise.ir.dtypes import bool_, int32, int64
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.math import basic
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.indexing import assignable
from lanewise.ops.primitives import broadcast_shape, broadcast_to, cast, reshape
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.rearranging import stack
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Value

internal = operator(Naming.FOLLOWS, public=False)


@internal
def search_sorted(input: Value, values: Value, right: bool) -> Value:
    """How many elements of a sorted last dim are below each value, or with `right` not above it.

    The search is unrolled, so lengths fall into size classes: the powers of 16.
    """
    if input.ndim != 1 and (not input.ndim or input.shape[:-1] != values.shape[:-1]):
        raise ShapeError("the sorted slices must be one vector, or match the values' other dims")
    length = input.shape[-1]
    wanted = reshape(values, (values.numel(),)) if input.ndim == 1 else values
    low, high = filled(wanted.shape, 0, int64), filled(wanted.shape, length, int64)
    steps = 0
    while length >= 1 << steps:
        steps += 4
    for _ in range(steps):
        middle = (low + high).bitwise_right_shift(1)
        probe = primitives.gather(input, input.ndim - 1, middle.minimum(length - 1))
        is_below = ~(probe > wanted if right else probe >= wanted) & (low < high)
        low, high = where(is_below, middle + 1, low), where(is_below, high, middle)
    return reshape(low, values.shape)


@internal
def count_below(input: Value, values: Value, or_equal: bool) -> Value:
    """How many elements of a sorted vector are below each value. No NaN is, or has any below it."""
    if input.ndim != 1 or input.dtype is not values.dtype:
        raise ShapeError("the sorted elements must be a vector of the values' dtype")
    wanted = reshape(values, (values.numel(),))
    result = int64, wanted.shape, layout.dense_strides(wanted.shape)
    (found,) = primitives.add_node(Search((0,), or_equal), [input, wanted], result)
    return reshape(found, values.shape)


@operator(Naming.UNIFIES, public=False)
def equal_bins(input: Value, low: Value, high: Value, count: Size) -> Value:
    """Which of `count` equal bins each float is in, or -1. Only the last holds its upper edge.

    The edges are `k * ((high - low) / count) + low`, rounded to the dtype of `input`.
    """
    span, bins = high - low, as_value(count, low.dtype)
    ends = cast(low, input.dtype), cast(high, input.dtype)
    grid = low, span / bins, bins / span, bins - 1
    return primitives.pointwise(basic.equal_bin, input, *ends, *grid, dtype=int32)


@internal
def tally(input: Value, count: Size, weights: Value | None = None) -> Value:
    """How often each integer in range(count) is in a vector, or the sum of its weights."""
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        raise ShapeError("needs a vector, and weights of the same length")
    result = int64 if weights is None else weights.dtype, (count,), layout.dense_strides((count,))
    operands = [input] if weights is None else [input, weights]
    return primitives.add_node(Tally((0,)), operands, result)[0]


def _ranks(mask: Value) -> tuple[Value, Value]:
    """A mask as a vector, and how many true elements precede each."""
    flat = reshape(mask, (mask.numel(),))
    return flat, flat.cumsum(0) - cast(flat, int64)


def _packed(vector: Value, mask: Value, count: Size, fill: int) -> Value:
    """The first `count` elements that a mask chooses, and `fill` if there are too few."""
    chosen, ranks = _ranks(mask)
    targets = where(chosen, ranks.minimum(count), count)
    room = primitives.scatter(filled((count + 1,), fill, vector.dtype), 0, targets, vector)
    return primitives.window(room, {0: (0, count, 1)})


@internal
def first_nonzero(input: Value, count: Size, fill: Size) -> Value:
    """The indices of the first `count` elements that are not zero, then rows of `fill`."""
    if not input.ndim or input.numel() == 0:
        return filled((count, input.ndim), fill, int64)
    places = _packed(primitives.iota(input.numel()), cast(input, bool_), count, -1)
    columns = [
        places // sizes.product(input.shape[dim + 1 :]) % size
        for dim, size in enumerate(input.shape)
    ]
    return where(places.unsqueeze(1) < 0, fill, stack(columns, 1))


@internal
def masked_scatter(input: Value, mask: Value, source: Value) -> Value:
    """`input` with the elements of `source`, in C order, wherever `mask` is true."""
    if mask.dtype is not bool_ or source.dtype is not input.dtype:
        raise DTypeError("mask must be bool, and source of the input's dtype")
    shape, supply = broadcast_shape(input.shape, mask.shape), source.numel()
    chosen, ranks = _ranks(broadcast_to(mask, shape))
    primitives.fail_if(chosen & (ranks >= supply), ArgumentError, "source has too few elements")
    if supply == 0:
        return broadcast_to(input, shape)
    taken = primitives.gather(reshape(source, (supply,)), 0, ranks.minimum(supply - 1))
    return where(mask, reshape(taken, shape), input)


@internal
def masked_put(input: Value, dim: Dim, mask: Value, values: Value, accumulate: bool) -> Value:
    """`input` with `values` written or added where a mask of the dims from `dim` on is true."""
    end = dim + mask.ndim
    if not mask.ndim or mask.shape != input.shape[dim:end]:
        raise ShapeError("the mask must have the shape of the dims that it indexes")
    place = values.ndim - 1 - (input.ndim - end)
    supply = values.shape[place] if place >= 0 else 1
    rows = assignable(values, (*input.shape[:dim], supply, *input.shape[end:]))
    chosen, ranks = _ranks(mask)
    if supply != 1:
        message = "there must be as many values as the mask chooses"
        primitives.fail_if(chosen.sum().ne(supply), ShapeError, message)
        if supply == 0:
            return input
        rows = rows.index_select(dim, ranks.minimum(supply - 1))
    shape = (*input.shape[:dim], mask.numel(), *input.shape[end:])
    base = reshape(input, shape)
    spread = reshape(chosen, (mask.numel(), *(1,) * (input.ndim - end)))
    return reshape(where(spread, base + rows if accumulate else rows, base), input.shape)


@internal
def masked_scatter_gradient(grad: Value, mask: Value, shape: Shape) -> Value:
    """The gradient of `masked_scatter` for a source of `shape`."""
    flat, chosen = reshape(grad, (grad.numel(),)), broadcast_to(mask, grad.shape)
    return reshape(_packed(flat, chosen, sizes.product(shape), 0), shape)

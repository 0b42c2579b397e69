"""Operators whose result's size depends on data. The caller has read that size, and passes it."""

from __future__ import annotations

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import Compact
from lanewise.ir.dtypes import bool_, int64
from lanewise.ir.sizes import Size, equal_early, identical
from lanewise.kernels.loops.indexing import floor_divide
from lanewise.ops import primitives
from lanewise.ops.dims import require_size
from lanewise.ops.indexing import index_add, index_select
from lanewise.ops.primitives import broadcast_shape, broadcast_to, cast, rearrange, reshape, window
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.rearranging import stack
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dim, Value
from lanewise.ops.views import indexed_dim


@operator(Naming.KEEPS, public=False)
def compact(input: Value, mask: Value, count: Size) -> Value:
    """The `count` elements of a vector that a mask of its length chooses."""
    if equal_early(count, 0):
        return filled((0,), 0, input.dtype)
    result = input.dtype, (count,), layout.dense_strides((count,))
    return primitives.add_node(Compact((0,)), [input, mask], result)[0]


@derivative(compact)
def _(grad: Value, result: Value, input: Value, mask: Value, count: Size) -> Gradients:
    places = compact(primitives.iota(input.shape[0]), mask, count)
    return primitives.scatter(filled(input.shape, 0, grad.dtype), 0, places, grad), None


@operator(Naming.DROPS, public=False)
def count_masked(input: Value, mask: Value) -> Value:
    """How many elements `masked_select` gives."""
    shape = broadcast_shape(input.shape, mask.shape)
    count: Value = (mask if mask.shape == shape else broadcast_to(mask, shape)).count_nonzero()
    return count


@operator(Naming.DROPS, public=False)
def masked_select(input: Value, mask: Value, count: Size) -> Value:
    """The elements at which a mask is true, in C order."""
    if mask.dtype is not bool_:
        raise DTypeError(f"mask must be bool, not {mask.dtype}")
    shape = broadcast_shape(input.shape, mask.shape)
    values, chosen = (
        reshape(broadcast_to(x, shape), (sizes.product(shape),)) for x in (input, mask)
    )
    return compact(values, chosen, count)


@operator(Naming.DROPS, public=False)
def nonzero(input: Value, count: Size) -> Value:
    """A row for each element that is not zero, which holds its index."""
    if not input.ndim or equal_early(count, 0):
        return filled((count, input.ndim), 0, int64)
    length = input.numel()
    rest = compact(primitives.iota(length), reshape(cast(input, bool_), (length,)), count)
    if input.ndim == 1:  # `stack` would copy it
        return rearrange(reshape(rest, (1, count)), [1, 0])
    columns: list[Value] = []
    for size in reversed(input.shape[1:]):
        quotient = primitives.pointwise(floor_divide, rest, as_value(size, int64), dtype=int64)
        columns, rest = [rest - quotient * size, *columns], quotient
    return rearrange(stack([rest, *columns]), [1, 0])  # as in PyTorch, each column is contiguous


def _integers(name: str, x: Value) -> Value:
    if not x.dtype.is_integer:
        raise DTypeError(f"{name} must have an integer dtype, not {x.dtype}")
    return cast(x, int64)


@operator(Naming.DROPS, public=False)
def count_classes(input: Value) -> Value:
    """One more than the largest element."""
    classes = _integers("classes", input)
    require_size(classes.numel() - 1, ShapeError, "an empty tensor needs num_classes")
    return _past_largest(classes, 0)


@operator(Naming.DROPS, public=False)
def count_bins(input: Value, minlength: Size) -> Value:
    """The length of what `bincount` gives."""
    message = "neither input nor minlength can be negative"
    if minlength < 0:
        raise ArgumentError(message)
    primitives.fail_if(input < 0, ArgumentError, f"bincount: {message}")
    return _past_largest(cast(input, int64), minlength)


def _past_largest(x: Value, least: Size) -> Value:
    count: Value = (reshape(x, (x.numel(),)) + 1).pad((0, 1)).amax().clamp(least)
    return count


def _repeats(repeats: Value, size: Size) -> Value:
    counts = _integers("repeats", repeats)
    if repeats.ndim > 1 or not (identical(repeats.numel(), 1) or repeats.numel() in (size, 1)):
        raise ShapeError(f"repeats must hold one count, or one for each of {size} elements")
    counts = broadcast_to(counts, (size,))
    primitives.fail_if(counts < 0, ArgumentError, "repeat_interleave: a count is negative")
    return counts


@operator(Naming.DROPS, public=False)
def count_repeats(repeats: Value, size: Size) -> Value:
    """The size that `repeat_unevenly` gives a dim of this size."""
    count: Value = _repeats(repeats, size).sum().clamp(0)
    return count


@operator(Naming.LEADS, public=False)
def repeat_unevenly(input: Value, repeats: Value, dim: Dim, total: Size) -> Value:
    """`repeat_interleave`, with a count for each element of a dim, which add up to `total`."""
    size = input.shape[indexed_dim(input, dim)]
    counts = _repeats(repeats, size)
    if total < 0:
        raise ArgumentError("cannot repeat a negative number of times")
    message = "repeat_interleave: the counts do not add up to output_size, which is %d"
    primitives.fail_if(counts.sum().ne(total), ArgumentError, message, total)
    ends = counts.cumsum(0).clamp(0, total)
    endings = index_add(filled((total + 1,), 0, int64), 0, ends, filled((size,), 1, int64))
    return index_select(input, dim, window(endings, {0: (0, total, 1)}).cumsum(0))

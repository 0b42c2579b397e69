"""Operators that show the same memory in another way."""

from __future__ import annotations

from typing import Any

from lanewise.errors import ArgumentError, BoundsError, DTypeError, ShapeError, UnsupportedError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import DType, bool_, int64
from lanewise.ir.sizes import (
    Shape,
    Size,
    Sym,
    as_length,
    is_late,
    maximum,
    minimum,
    show,
)
from lanewise.ops import primitives
from lanewise.ops.dims import position, positions, require_size
from lanewise.ops.primitives import rearrange, window
from lanewise.ops.promotion import as_value
from lanewise.ops.table import Naming, operator, view_operator
from lanewise.ops.value import Dim, Dims, Value


@view_operator(spread=True)
def permute(input: Value, dims: Dims) -> Value:
    """Return a view with the dims in the order `dims`."""
    order = positions(dims, input.ndim)
    if len(order) != input.ndim:
        raise ShapeError(f"dims must list all {input.ndim} dims, not {len(order)}")
    return rearrange(input, order)


@view_operator()
def transpose(input: Value, dim0: Dim, dim1: Dim) -> Value:
    """Return a view with two dims swapped."""
    a, b = position(dim0, input.ndim), position(dim1, input.ndim)
    return rearrange(input, [{a: b, b: a}.get(dim, dim) for dim in range(input.ndim)])


@view_operator()
def movedim(input: Value, source: Dims, destination: Dims) -> Value:
    """Return a view with the `source` dims moved to where the `destination` dims are now."""
    moved, places = positions(source, input.ndim), positions(destination, input.ndim)
    if len(moved) != len(places):
        raise ArgumentError(f"there are {len(moved)} sources for {len(places)} destinations")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved)):
        order.insert(place, dim)
    return rearrange(input, order)


@view_operator()
def t(input: Value) -> Value:
    """Return the transpose of a matrix as a view. A vector or a scalar stays as it is."""
    if input.ndim > 2:
        raise ShapeError(f"needs at most 2 dims, not {input.ndim}")
    return transpose(input, 0, -1)


@operator(Naming.FOLLOWS, may_alias=True, in_place=True, spread=True)
def squeeze(input: Value, dim: Dims | None = None) -> Value:
    """Return a view without the dims of size 1: all of them, or those among `dim`."""
    chosen = range(input.ndim) if dim is None else positions(dim, input.ndim)
    return rearrange(
        input, [d for d, size in enumerate(input.shape) if d not in chosen or size != 1]
    )


@operator(Naming.FOLLOWS, may_alias=True, in_place=True)
def unsqueeze(input: Value, dim: Dim) -> Value:
    """Return a view with an unnamed dim of size 1 at position `dim`, or before the dim so named."""
    dim = position(dim, input.ndim + 1)
    return rearrange(input, [*range(dim), None, *range(dim, input.ndim)])


@view_operator(spread=True)
def expand(input: Value, size: Shape) -> Value:
    """Return a view that repeats dims of size 1, and adds dims in front. -1 keeps a size."""
    extra = len(size) - input.ndim
    if extra < 0:
        raise ShapeError(f"size {show(size)} has fewer dims than the input")
    shape = tuple(
        input.shape[d - extra] if d >= extra and n == -1 else n for d, n in enumerate(size)
    )
    pairs = zip(input.shape, shape[extra:])
    fits = all(sizes.identical(old, 1) or old == new or old == 1 for old, new in pairs)
    if not fits or any(extent < 0 for extent in shape):
        raise ShapeError(f"cannot expand {show(input.shape)} to {show(size)}")
    return primitives.broadcast_to(input, shape)


@view_operator()
def broadcast_to(input: Value, size: Shape) -> Value:
    """The same as `expand`."""
    return expand(input, size)


@operator(Naming.EXPANDS, may_alias=True)
def expand_as(input: Value, other: Value) -> Value:
    """Return a view that is broadcast to the shape of `other`, after aligning to it by name."""
    return expand(input, other.shape)


def complete_shape(shape: Shape, count: Size) -> Shape:
    """Replace a -1 so that the shape holds `count` elements."""
    unknown = [dim for dim, size in enumerate(shape) if size < 0]
    known = sizes.product(size for dim, size in enumerate(shape) if dim not in unknown)
    if len(unknown) == 1 and shape[unknown[0]] == -1 and known != 0:
        missing = count // known
        if missing * known == count:
            return tuple(missing if dim in unknown else size for dim, size in enumerate(shape))
    elif not unknown and known == count:
        return shape
    raise ShapeError(f"shape {show(shape)} does not fit {count} elements")


@view_operator(spread=True)
def reshape(input: Value, shape: Shape) -> Value:
    """Return the elements in C order with another shape: a view if possible, else a copy."""
    return primitives.reshape(input, complete_shape(shape, input.numel()))


def _reinterpreted(input: Value, dtype: DType) -> Value:
    if dtype is input.dtype:
        return rearrange(input, range(input.ndim))
    if bool_ in (dtype, input.dtype):
        raise DTypeError("a bool has no bits to show; convert it with .to()")
    if dtype.bits != input.dtype.bits:
        raise UnsupportedError(f"only an eager Tensor.view can show {input.dtype} as {dtype}")
    return primitives.reinterpret(input, dtype)


@view_operator(spread=True)
def view(input: Value, shape: Shape | DType) -> Value:
    """Like `reshape`, but it fails rather than copy. Given a dtype, it shows the bits as that.

    The method also takes a dtype of another width, which rescales the last dim, and is not traced.
    """
    if isinstance(shape, DType):
        return _reinterpreted(input, shape)
    shape = complete_shape(shape, input.numel())
    if layout.reshaped_strides(input.shape, input.strides, shape) is None:
        raise ShapeError(f"the input's strides allow no view of shape {show(shape)}; use reshape")
    return primitives.reshape(input, shape)


@operator(Naming.RESHAPES, may_alias=True)
def view_as(input: Value, other: Value) -> Value:
    """Return a view with the shape and names of `other`, or fail rather than copy."""
    return view(input, other.shape)


@operator(Naming.RESHAPES, may_alias=True)
def reshape_as(input: Value, other: Value) -> Value:
    """Return the elements in C order with the shape and names of `other`."""
    return reshape(input, other.shape)


@operator(Naming.FOLLOWS, may_alias=True, public=False)
def flatten(input: Value, start_dim: Dim = 0, end_dim: Dim = -1) -> Value:
    """Merge a run of dims into one. A 0-d tensor becomes a vector."""
    start, stop = position(start_dim, input.ndim), position(end_dim, input.ndim) + 1
    if start >= stop:
        raise ArgumentError(f"start_dim {start} comes after end_dim {stop - 1}")
    merged = sizes.product(input.shape[start:stop])
    return primitives.reshape(input, (*input.shape[:start], merged, *input.shape[stop:]))


@operator(Naming.FOLLOWS, may_alias=True, public=False)
def unflatten(input: Value, dim: Dim, shape: Shape) -> Value:
    """Split a dim into several, of which one may be -1."""
    dim = indexed_dim(input, dim)
    if not shape:
        raise ShapeError("needs at least one size")
    parts = complete_shape(shape, input.shape[dim])
    return primitives.reshape(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


def indexed_dim(input: Value, dim: Dim) -> int:
    if not input.ndim:
        raise BoundsError("a 0-d tensor has no dim to index")
    return position(dim, input.ndim)


def _from_front(index: Size, size: Size) -> Size:
    """A negative index counts from the end."""
    if not is_late(index):
        return index + size if index < 0 else index
    return index + size * (sizes.positive(-index) - sizes.positive(-index - 1))


def _element(index: Size, size: Size, dim: int) -> Size:
    message = f"index %d is out of range for dim {dim} of size %d"
    if not isinstance(index, Sym) or not index.late or sizes.bounds(index)[0] >= 0:
        margin = index + size if not is_late(index) and index < 0 else size - 1 - index
        require_size(margin, BoundsError, message, index, size)
        return _from_front(index, size)
    at, length = (as_value(number, int64) for number in (index, size))
    is_outside, margins = (at >= length) | (at < -length), (index, size - 1 - index)
    primitives.fail_if(is_outside, BoundsError, message, index, size, margins=margins)
    return sizes.from_either_end(index, size)


@view_operator()
def select(input: Value, dim: Dim, index: Size) -> Value:
    """Return the view at one index of a dim, without that dim."""
    dim = indexed_dim(input, dim)
    return subscript(input, (*[slice(None)] * dim, index))


@view_operator()
def narrow(input: Value, dim: Dim, start: Size, length: Size) -> Value:
    """Return the view of `length` elements of a dim, from `start`."""
    dim = indexed_dim(input, dim)
    size = input.shape[dim]
    first, message = (
        _from_front(start, size),
        f"%d elements from %d do not fit dim {dim} of size %d",
    )
    for margin in (first, length, size - first - length):
        require_size(margin, BoundsError, message, length, start, size)
    return window(input, {dim: (first, as_length(length), 1)})


@view_operator()
def unfold(input: Value, dimension: Dim, size: Size, step: Size) -> Value:
    """Return a view of windows of `size` elements, `step` apart, along a new unnamed last dim."""
    dim = position(dimension, input.ndim)
    length = input.shape[dim] if input.ndim else 1
    if step <= 0:
        raise ArgumentError(f"step must be positive, not {step}")
    message = f"a window of size %d does not fit dim {dim} of size %d"
    for margin in (size, length - size):
        require_size(margin, ShapeError, message, size, length)
    count = as_length((length - size) // step + 1)
    shape = [count if d == dim else n for d, n in enumerate(input.shape)]
    steps: list[list[tuple[int, Size]]] = [
        [(d, step), (input.ndim, 1)] if d == dim else [(d, 1)] for d in range(input.ndim)
    ]
    return primitives.view(
        input, [*shape, size], [0] * input.ndim, steps, [*range(input.ndim), None]
    )


@view_operator()
def diagonal(input: Value, offset: Size = 0, dim1: Dim = 0, dim2: Dim = 1) -> Value:
    """Return a view of the elements `[i, i + offset]` of two dims, along a new unnamed last dim."""
    if input.ndim < 2:
        raise ShapeError(f"needs at least 2 dims, not {input.ndim}")
    row, column = positions((dim1, dim2), input.ndim)
    starts = {row: sizes.positive(-offset), column: sizes.positive(offset)}
    length = sizes.positive(minimum(*(input.shape[dim] - start for dim, start in starts.items())))
    rest = [dim for dim in range(input.ndim) if dim not in starts]
    return primitives.view(
        input,
        [*(input.shape[dim] for dim in rest), length],
        [starts.get(dim, 0) for dim in range(input.ndim)],
        [[(len(rest) if dim in starts else rest.index(dim), 1)] for dim in range(input.ndim)],
        [*rest, None],
    )


def _span(item: slice, size: Size) -> tuple[Size, Size, Size]:
    """A slice as (start, length, step), by Python's rules and with no guard on the size."""
    if not all(isinstance(part, int | Sym | None) for part in (item.start, item.stop, item.step)):
        raise DTypeError("the parts of a slice must be integers or None")
    step = 1 if item.step is None or sizes.equal_early(item.step, 1) else item.step
    if step == 0:
        raise ArgumentError("a slice's step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(index: Size | None, default: Size) -> Size:
        if index is None:
            return default
        if is_late(index):
            return minimum(maximum(_from_front(index, size), low), high)
        return maximum(index + size, low) if index < 0 else minimum(index, high)

    if step > 0:
        start, stop = bound(item.start, low), bound(item.stop, high)
        return start, as_length(sizes.ceil_div(sizes.positive(stop - start), step)), step
    start, stop = bound(item.start, high), bound(item.stop, low)
    return start, as_length(sizes.ceil_div(sizes.positive(start - stop), -step)), step


@operator(Naming.FOLLOWS, may_alias=True, public=False)
def subscript(input: Value, key: tuple[Any, ...]) -> Value:
    """`input[key]`, for integers, slices, None and an ellipsis."""
    for item in key:
        if isinstance(item, bool) or not (
            item is ... or isinstance(item, int | Sym | slice | None)
        ):
            raise DTypeError("an index must be an integer, a slice, None or ...")
    ellipses = [place for place, item in enumerate(key) if item is ...]
    spare = input.ndim - sum(item is not None and item is not ... for item in key)
    if len(ellipses) > 1:
        raise BoundsError("an index can have only one ellipsis")
    if spare < 0:
        raise BoundsError(f"too many indices for {input.ndim} dims")
    cut = ellipses[0] if ellipses else len(key)
    shape: list[Size] = []
    starts: list[Size] = []
    steps: list[list[tuple[int, Size]]] = []
    origins: list[int | None] = []
    for item in (*key[:cut], *[slice(None)] * spare, *key[cut + 1 :]):
        dim = len(starts)
        if item is None:
            shape.append(1)
            origins.append(None)
        elif isinstance(item, slice):
            start, length, step = _span(item, input.shape[dim])
            starts.append(start)
            steps.append([(len(shape), step)])
            shape.append(length)
            origins.append(dim)
        else:
            starts.append(_element(item, input.shape[dim], dim))
            steps.append([])
    return primitives.view(input, shape, starts, steps, origins)


@operator(Naming.FOLLOWS, may_alias=True, public=False)
def arrange(input: Value, origins: tuple[int | None, ...]) -> Value:
    """Reorder dims and add dims of size 1 for None. This is how names align."""
    return rearrange(input, [None if dim is None else int(dim) for dim in origins])

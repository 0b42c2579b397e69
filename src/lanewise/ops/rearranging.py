"""Operators that move, repeat, cut and join elements without computing with them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.sizes import Shape, Size, show
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.concatenation import cat
from lanewise.ops.dims import position, positions
from lanewise.ops.primitives import broadcast_to, rearrange, window
from lanewise.ops.promotion import as_value
from lanewise.ops.table import Naming, operator, view_operator
from lanewise.ops.value import Dim, Dims, Value
from lanewise.ops.views import indexed_dim, select


@operator(Naming.KEEPS, spread=True)
def flip(input: Value, dims: Dims) -> Value:
    """Return a copy that is reversed along `dims`."""
    lengths = {dim: input.shape[dim] for dim in positions(dims, input.ndim)}
    return window(input, {dim: (length - 1, length, -1) for dim, length in lengths.items()})


@operator(Naming.KEEPS)
def roll(input: Value, shifts: Shape, dims: Dims | None = None) -> Value:
    """Return a copy that is rotated by a shift along each of `dims`, or as if it were flat."""
    chosen = (0,) if dims is None else (dims,) if isinstance(dims, int) else dims
    if len(shifts) != len(chosen):
        raise ArgumentError(f"there are {len(shifts)} shifts for {len(chosen)} dims")
    rolled = primitives.reshape(input, (input.numel(),)) if dims is None else input
    for shift, given in zip(shifts, chosen):
        dim = indexed_dim(rolled, given)
        size = rolled.shape[dim]
        cut = -shift % sizes.maximum(size, 1)
        parts = [window(rolled, {dim: span}) for span in ((cut, size - cut, 1), (0, cut, 1))]
        rolled = primitives.concat(parts, dim)
    return primitives.reshape(rolled, input.shape)


def _repeated(x: Value, counts: Shape, *, each: bool) -> Value:
    """Repeat each dim as a whole, or else each of its elements."""
    if any(count < 0 for count in counts):
        raise ArgumentError(f"cannot repeat a negative number of times: {show(counts)}")
    order = 1 if each else -1
    origins = [origin for dim in range(x.ndim) for origin in (dim, None)[::order]]
    apart = tuple(size for pair in zip(x.shape, counts) for size in pair[::order])
    merged = tuple(size * count for size, count in zip(x.shape, counts))
    return primitives.reshape(broadcast_to(rearrange(x, origins), apart), merged)


@operator(Naming.KEEPS, spread=True)
def repeat(input: Value, repeats: Shape) -> Value:
    """Return copies of `input` side by side along each dim. Extra counts add dims in front."""
    extra = len(repeats) - input.ndim
    if extra < 0:
        raise ShapeError(f"repeats needs a count for each of {input.ndim} dims; tile takes fewer")
    return _repeated(rearrange(input, [*[None] * extra, *range(input.ndim)]), repeats, each=False)


@operator(Naming.KEEPS, spread=True)
def tile(input: Value, reps: Shape) -> Value:
    """Like `repeat`, but the counts may be fewer than the dims: they belong to the last ones."""
    return repeat(input, (*[1] * (input.ndim - len(reps)), *reps))


@operator(Naming.KEEPS, public=False)
def repeat_each(input: Value, repeats: Size, dim: Dim) -> Value:
    """`repeat_interleave`, with one count for all the elements of a dim."""
    dim = indexed_dim(input, dim)
    return _repeated(input, tuple(repeats if d == dim else 1 for d in range(input.ndim)), each=True)


def _pieces(input: Value, dim: int, lengths: Sequence[Size]) -> tuple[Value, ...]:
    starts = accumulate(lengths, initial=0)
    return tuple(window(input, {dim: (start, n, 1)}) for start, n in zip(starts, lengths))


@view_operator()
def split(input: Value, split_size_or_sections: Size | Shape, dim: Dim = 0) -> tuple[Value, ...]:
    """Return views of a dim: of the given lengths, or of one length and then what is left."""
    dim, length = indexed_dim(input, dim), split_size_or_sections
    size = input.shape[dim]
    if isinstance(length, tuple):
        if any(part < 0 for part in length) or sum(length) != size:
            raise ShapeError(f"sections {show(length)} do not make up dim {dim} of size {size}")
        return _pieces(input, dim, length)
    if length < 0 or (length == 0 and size != 0):
        raise ArgumentError(f"the length of a piece must be positive, not {length}")
    whole = int(sizes.positive(size - 1) // sizes.maximum(length, 1))
    return _pieces(input, dim, [*[length] * whole, size - whole * length])


@view_operator()
def chunk(input: Value, chunks: int, dim: Dim = 0) -> tuple[Value, ...]:
    """Return at most `chunks` views of a dim, all equally long but the last."""
    size = input.shape[indexed_dim(input, dim)]
    if chunks <= 0:
        raise ArgumentError(f"chunks must be positive, not {chunks}")
    return split(input, (0,) * chunks if size == 0 else sizes.ceil_div(size, chunks), dim)


@view_operator()
def unbind(input: Value, dim: Dim = 0) -> tuple[Value, ...]:
    """Return the view at each index of a dim, without that dim."""
    return tuple(select(input, dim, i) for i in range(input.shape[indexed_dim(input, dim)]))


@operator(Naming.STACKS, out=True)
def stack(tensors: Sequence[Value], dim: Dim = 0) -> Value:
    """Return tensors of one shape joined along a new dim.

    The new dim is unnamed and at position `dim`. If `dim` is a name, it comes first and takes it.
    """
    if not tensors:
        raise ArgumentError("needs at least one tensor")
    if any(x.ndim != tensors[0].ndim or x.shape != tensors[0].shape for x in tensors):
        raise ShapeError("the tensors must have one shape")
    dim = position(dim, tensors[0].ndim + 1)
    return cat([x.unsqueeze(dim) for x in tensors], dim)


def _offsets(input: Value) -> Value:
    """Which diagonal each element of a matrix is on."""
    if input.ndim < 2:
        raise ShapeError(f"needs at least 2 dims, not {input.ndim}")
    rows, columns = map(primitives.iota, input.shape[-2:])
    return columns - rearrange(rows, [0, None])


@operator(Naming.KEEPS, in_place=True, out=True)
def tril(input: Value, diagonal: Size = 0) -> Value:
    """Return `input` with zeros above a diagonal of its last two dims."""
    return where(_offsets(input) <= diagonal, input, as_value(0, input.dtype))


@operator(Naming.KEEPS, in_place=True, out=True)
def triu(input: Value, diagonal: Size = 0) -> Value:
    """Return `input` with zeros below a diagonal of its last two dims."""
    return where(_offsets(input) >= diagonal, input, as_value(0, input.dtype))


@operator(Naming.DROPS, out=True)
def diag(input: Value, diagonal: Size = 0) -> Value:
    """Return a copy of a matrix's diagonal, or a matrix of zeros with a vector on that diagonal."""
    if input.ndim == 2:
        return primitives.copy(input.diagonal(diagonal))
    if input.ndim != 1:
        raise ShapeError(f"needs a vector or a matrix, not {input.ndim} dims")
    above, below = sizes.positive(diagonal), sizes.positive(-diagonal)
    row = input.pad((above, below))
    return where(
        _offsets(broadcast_to(row, row.shape * 2)).eq(diagonal), row, as_value(0, row.dtype)
    )


@operator(Naming.DROPS)
def trace(input: Value) -> Value:
    """Return the sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError(f"needs a matrix, not {input.ndim} dims")
    return input.diagonal().sum()

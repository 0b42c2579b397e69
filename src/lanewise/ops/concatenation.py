"""Reading from several tensors, or from anywhere in one. Both fuse into what follows."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lanewise.errors import ShapeError
from lanewise.ir import layout
from lanewise.ir.dtypes import promote_types
from lanewise.ir.lang import MAX_FIELDS
from lanewise.ir.primitives import Concat
from lanewise.ir.sizes import equal_early, hint, identical, show
from lanewise.ops import primitives
from lanewise.ops.dims import position
from lanewise.ops.indexing import checked_index
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Value
from lanewise.ops.views import indexed_dim

_LONG_COLUMN = 1024


@operator(Naming.UNIFIES, out=True)
def cat(tensors: Sequence[Value], dim: Dim = 0) -> Value:
    """Return the tensors joined end to end along a dim. Their other sizes must agree."""
    if not tensors:
        raise ShapeError("needs at least one tensor")
    dtype = functools.reduce(promote_types, (x.dtype for x in tensors))
    # As in PyTorch, an empty vector joins anything.
    pieces = [x for x in tensors if x.ndim != 1 or not identical(x.shape[0], 0)] or [tensors[0]]
    first = pieces[0]
    if not first.ndim:
        raise ShapeError("0-d tensors have no dim to join along; use stack")
    dim = position(dim, first.ndim)
    for x in pieces:
        if x.ndim != first.ndim or any(
            x.shape[d] != first.shape[d] for d in range(x.ndim) if d != dim
        ):
            raise ShapeError(
                f"shapes {show(first.shape)} and {show(x.shape)} differ outside dim {dim}"
            )
    pieces = [primitives.cast(x, dtype) for x in pieces]
    joined = primitives.concat(pieces, dim)
    if not _are_many_columns(pieces, joined, dim):
        return joined
    order = [dim, *(d for d in layout.memory_order(joined.ndim, joined.strides) if d != dim)]
    planes = dtype, joined.shape, layout.dense_strides(joined.shape, order)
    return primitives.copy(primitives.add_node(Concat(dim), pieces, planes)[0], joined.strides)


def _are_many_columns(pieces: list[Value], joined: Value, dim: int) -> bool:
    """Whether to join them as rows, and transpose: each would pass over all of the result."""
    is_many = len(pieces) > MAX_FIELDS and hint(pieces[0].numel()) >= _LONG_COLUMN
    return (
        is_many and identical(joined.strides[dim], 1) and identical(joined.shape[dim], len(pieces))
    )


@operator(Naming.KEEPS, out=True, along_dim=("index",))
def gather(input: Value, dim: Dim, index: Value) -> Value:
    """Return, in the shape of `index`, the elements of `input` at those positions along a dim."""
    if max(index.ndim, 1) != max(input.ndim, 1):
        raise ShapeError(f"index must have the input's {input.ndim} dims, and has {index.ndim}")
    dim = position(dim, input.ndim)
    if not input.ndim or not index.ndim:
        return gather(input.reshape((-1,)), 0, index.reshape((-1,))).reshape(index.shape)
    if not equal_early(index.numel(), 0):
        for d, (wanted, size) in enumerate(zip(index.shape, input.shape)):
            if d != dim and wanted > size:
                raise ShapeError(f"index is longer than the input in dim {d}")
    index = checked_index("gather", index, dim, input.shape[dim], negative=False)
    return primitives.copy(primitives.gather(input, dim, index), layout.dense_strides(index.shape))


@operator(Naming.KEEPS, out=True)
def take_along_dim(input: Value, indices: Value, dim: Dim) -> Value:
    """Like `gather`, but the other dims broadcast, and a negative index counts from the end."""
    if indices.ndim != input.ndim:
        raise ShapeError(f"indices must have the input's {input.ndim} dims, not {indices.ndim}")
    dim = indexed_dim(input, dim)
    rest = primitives.broadcast_shape(
        *((*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices))
    )
    indices = checked_index("take_along_dim", indices, dim, input.shape[dim], negative=True)
    input, indices = (
        primitives.broadcast_to(x, (*rest[:dim], x.shape[dim], *rest[dim + 1 :]))
        for x in (input, indices)
    )
    return primitives.copy(
        primitives.gather(input, dim, indices), layout.dense_strides(indices.shape)
    )

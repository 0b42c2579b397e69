"""Operators that take a tensor of indices. Indices are checked before anything is written."""

from __future__ import annotations

from lanewise.errors import BoundsError, DTypeError, ShapeError
from lanewise.ir.dtypes import int64, uint64
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import position
from lanewise.ops.promotion import checked_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Operand, Value


def checked_index(name: str, index: Value, dim: int, size: Size, *, negative: bool) -> Value:
    """Indices as int64 in range(size). With `negative`, they may count from the end."""
    if not index.dtype.is_integer:
        raise DTypeError(f"index must have an integer dtype, not {index.dtype}")
    low = -size if negative and index.dtype.kind == "int" else 0
    wide = index if index.dtype is uint64 else primitives.cast(index, int64)
    message = f"{name}: an index is out of range for dim {dim} of size %d"
    primitives.fail_if((wide < low) | (wide >= size), BoundsError, message, size)
    wide = primitives.cast(wide, int64)
    return where(wide < 0, wide + size, wide) if negative else wide


@operator(Naming.KEEPS, in_place=True, out=True)
def index_fill(input: Value, dim: Dim, index: Value, value: Operand) -> Value:
    """Return `input` with `value`, a number or a 0-d tensor, at the given indices of a dim."""
    dim = position(dim, input.ndim)
    if index.ndim > 1:
        raise ShapeError(f"index must have at most one dim, not {index.ndim}")
    if isinstance(value, Value) and value.ndim:
        raise ShapeError(f"value must be a number or a 0-d tensor, and has {value.ndim} dims")
    if not input.ndim:
        return primitives.rearrange(index_fill(input.unsqueeze(0), 0, index, value), [])
    index = checked_index("index_fill", index, dim, input.shape[dim], negative=True)
    along = [0 if d == dim and index.ndim else None for d in range(input.ndim)]
    shape = (*input.shape[:dim], index.numel(), *input.shape[dim + 1 :])
    targets = primitives.broadcast_to(primitives.rearrange(index, along), shape)
    patch = primitives.broadcast_to(checked_value(value, input.dtype), shape)
    return primitives.scatter(input, dim, targets, patch)

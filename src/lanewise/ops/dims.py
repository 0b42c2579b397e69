"""Checks the `dim` arguments of operators, and the sizes of those dims."""

from __future__ import annotations

from lanewise.errors import ArgumentError, BoundsError, LanewiseError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.promotion import as_value
from lanewise.ops.value import Dim, Dims, Value


def position(dim: Dim, rank: int) -> int:
    """A dim counted from the front. As in PyTorch, a 0-d tensor takes 0 and -1."""
    limit = max(rank, 1)
    if not -limit <= dim < limit:
        raise BoundsError(f"dim {dim} is out of range: expected {-limit} to {limit - 1}")
    return dim % limit


def positions(dims: Dims, rank: int) -> tuple[int, ...]:
    """Distinct dims in the order given. A 0-d tensor has none."""
    found = tuple(position(dim, rank) for dim in ((dims,) if isinstance(dims, int) else dims))
    for dim in found:
        if found.count(dim) > 1:
            raise ArgumentError(f"dim {dim} is given more than once")
    return found if rank else ()


def reduced_dims(dims: Dims | None, rank: int) -> tuple[int, ...]:
    """No dims, or None, means all of them."""
    return tuple(range(rank)) if dims is None or dims == () else positions(dims, rank)


def drop_dims(x: Value, dims: tuple[int, ...], keepdim: bool) -> Value:
    """Finish a reduction whose `dims` have size 1."""
    if keepdim or not dims:
        return x
    return primitives.rearrange(x, [dim for dim in range(x.ndim) if dim not in dims])


def require_elements(x: Value, dims: tuple[int, ...]) -> None:
    for dim in dims:
        message = f"dim {dim} is empty, so there is no element to choose"
        require_size(x.shape[dim] - 1, BoundsError, message)


def require_size(margin: Size, error: type[LanewiseError], message: str, *numbers: Size) -> None:
    """Raise if `margin` is negative: now, or for a late size when the call gets here."""
    if not sizes.is_late(margin):
        if margin < 0:
            raise error(message % tuple(map(sizes.hint, numbers)))
    elif sizes.bounds(margin)[0] < 0:
        primitives.fail_if(as_value(margin, int64) < 0, error, message, *numbers, margins=(margin,))

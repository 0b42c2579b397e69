"""Checks the `dim` arguments of operators."""

from __future__ import annotations

from lanewise.errors import ArgumentError, BoundsError
from lanewise.ops import primitives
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
        if x.shape[dim] == 0:
            raise BoundsError(f"dim {dim} is empty, so there is no element to choose")

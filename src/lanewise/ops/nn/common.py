"""What the layers share."""

from __future__ import annotations

from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value

layer = operator(Naming.FOLLOWS, public=False)


def along(vector: Value, dim: int, rank: int) -> Value:
    """A vector laid along one of `rank` dims, to broadcast over the others."""
    return primitives.rearrange(vector, [0 if d == dim else None for d in range(rank)])


def counting(length: Size, dim: int, rank: int) -> Value:
    return along(primitives.iota(length), dim, rank)


def last_dims(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))

"""Reads a volume at any points, as PyTorch's `grid_sample` does."""

from __future__ import annotations

import itertools

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.sizes import Size
from lanewise.ops.comparison import where
from lanewise.ops.nn.common import layer
from lanewise.ops.primitives import broadcast_to, cast, gather, reshape
from lanewise.ops.promotion import as_value, require_floats, widened
from lanewise.ops.value import Value


def _position(x: Value, size: Size, padding: str, align_corners: bool) -> Value:
    """A coordinate from -1 to 1, in elements."""
    length = as_value(size, x.dtype)
    x = (x + 1) / 2 * (length - 1) if align_corners else ((x + 1) * length - 1) / 2
    if padding == "reflection":
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        distance = (x - low).abs()
        extra, is_odd = distance.fmod(span), ((distance / span).floor() % 2).eq(1)
        x = where(span.eq(0), 0, where(is_odd, span - extra, extra) + low)
    clipped: Value = x if padding == "zeros" else x.clamp(min=0).fmin(length - 1)
    return clipped


@layer
def sample_volume(
    input: Value, grid: Value, nearest: bool, padding: str, align_corners: bool
) -> Value:
    """(batch, channels, depth, height, width) at a grid of (batch, three dims, x y and z)."""
    if padding not in ("zeros", "border", "reflection"):
        raise ArgumentError(f"there is no padding {padding!r}")
    if require_floats(input.dtype) is not grid.dtype:
        raise DTypeError("the volume and the grid must have one dtype")
    if input.ndim != 5 or grid.ndim != 5 or grid.shape[::4] != (input.shape[0], 3):
        raise ShapeError("needs a volume of 5 dims, and for each a grid of 3 coordinates")
    (batch, channels, *extents), count = input.shape, sizes.product(grid.shape[1:4])
    if any(size < 1 for size in extents):
        raise ShapeError("cannot sample an empty volume")
    points = reshape(widened(grid), (batch, 1, count, 3))
    voxels = reshape(widened(input), (batch, channels, sizes.product(extents)))

    def neighbours(dim: int) -> list[tuple[Value, Value, Value]]:
        """Along one dim: the offset of each, its weight, and whether it is there."""
        size, pitch = extents[dim], sizes.product(extents[dim + 1 :])
        x = _position(points.select(3, 2 - dim), size, padding, align_corners)
        low = x.round() if nearest else x.floor()
        shares = [(low, x.ones_like())] if nearest else [(low, low + 1 - x), (low + 1, x - low)]
        return [
            (cast(at, int64).clamp(0, size - 1) * pitch, weight, (at >= 0) & (at < size))
            for at, weight in shares
        ]

    terms = []
    for corner in itertools.product(*map(neighbours, range(3))):
        (i, a, is_i), (j, b, is_j), (k, c, is_k) = corner
        found = gather(voxels, 2, broadcast_to(i + j + k, (batch, channels, count)))
        terms.append(where(is_i & is_j & is_k, found * (c * b * a), 0))
    return cast(reshape(sum(terms[1:], terms[0]), (batch, channels, *grid.shape[1:4])), input.dtype)

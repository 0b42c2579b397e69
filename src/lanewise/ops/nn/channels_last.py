"""The layout that convolution and pooling give an image, so that lanes can run along channels."""

from __future__ import annotations

from lanewise.ir import layout, sizes
from lanewise.ir.sizes import Shape
from lanewise.ops.nn.patches import Grid
from lanewise.ops.value import Value

MIN_CHANNELS = 8  # fewer leave most lanes idle, and are better taken along the rows
_MAX_POOLED = 32


def strides(shape: Shape) -> Shape:
    return layout.dense_strides(shape, [0, *range(2, len(shape)), 1])


def can_pool(x: Value, grid: Grid) -> bool:
    """Pooling takes the layout as it finds it. Large windows are better summed in blocks."""
    is_batch = x.dtype.is_floating_point and x.ndim == grid.rank + 2
    if not (is_batch and sizes.identical(x.strides[1], 1)):
        return False
    return (
        x.shape[1] >= MIN_CHANNELS and sizes.product(grid.kernel) <= _MAX_POOLED and x.numel() > 0
    )

"""The gradients of windows and of padding, as operators."""

from __future__ import annotations

from lanewise.ir.sizes import Shape, Size
from lanewise.ops import primitives
from lanewise.ops.dims import position
from lanewise.ops.nn.common import layer
from lanewise.ops.nn.patches import Grid
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Dim, Value


@layer
def unfold_gradient(grad: Value, shape: Shape, dim: Dim, size: Size, step: Size) -> Value:
    """The gradient of `unfold` for an input of `shape`."""
    if not shape or grad.numel() == 0:
        return primitives.broadcast_to(grad.sum(), shape)
    dim = position(dim, len(shape))
    grid = Grid((size,), (step,), (0,), (1,))
    total = grid.overlap_add(grad.movedim(dim, -1), (shape[dim],))
    return cast(total.movedim(-1, dim), grad.dtype)


@layer
def pad_gradient(grad: Value, shape: Shape, pad: Shape, mode: str) -> Value:
    """The gradient of a `pad` that repeats elements, for an input of `shape`."""
    total = widened(grad)
    for k in range(len(pad) // 2):
        dim = grad.ndim - 1 - k
        sources = primitives.iota(shape[dim]).pad(pad[2 * k : 2 * k + 2], mode)
        zeros = filled((*total.shape[:dim], *shape[dim:]), 0, total.dtype)
        total = zeros.index_add(dim, sources, total)
    return cast(total, grad.dtype)

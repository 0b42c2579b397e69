"""A kernel's positions on the last dims of a tensor, for convolution and pooling."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.scope import Number
from lanewise.ir.sizes import Shape, Size, show
from lanewise.ops import primitives
from lanewise.ops.promotion import filled, widened
from lanewise.ops.value import Value

_MAX_RANK = 31  # its patches have twice as many dims, a batch and channels


class Grid(NamedTuple):
    """Along each dim, element k of patch i is at `i * stride + k * dilation - padding`."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @staticmethod
    def of(rank: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Grid:
        """As in PyTorch, one number serves every dim, and no stride means the kernel's size."""
        if not 1 <= rank <= _MAX_RANK:
            raise ArgumentError(f"a kernel must have 1 to {_MAX_RANK} dims, not {rank}")
        parts = [
            p * rank if len(p) == 1 else p for p in (kernel, stride or kernel, padding, dilation)
        ]
        grid = Grid(*parts)
        if any(len(part) != rank for part in parts):
            raise ArgumentError(f"sizes, strides, padding and dilation need 1 or {rank} numbers")
        if any(n <= 0 for n in grid.kernel + grid.stride + grid.dilation):
            raise ArgumentError("sizes, strides and dilation must be positive")
        if any(n < 0 for n in grid.padding):
            raise ArgumentError("padding cannot be negative")
        return grid

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def reach(self) -> Shape:
        """From a patch's first element to its last."""
        return tuple((k - 1) * d for k, d in zip(self.kernel, self.dilation))

    def counts(self, size: Shape, ceil_mode: bool = False) -> Shape:
        """How many patches fit. With `ceil_mode` the last may hang over the padding."""
        counts = []
        for n, reach, stride, padding in zip(size, self.reach, self.stride, self.padding):
            count = (n + 2 * padding - reach - 1 + (stride - 1) * ceil_mode) // stride + 1
            counts.append(
                sizes.minimum(count, sizes.ceil_div(n + padding, stride)) if ceil_mode else count
            )
        if any(count <= 0 for count in counts):
            raise ShapeError(f"a kernel of size {show(self.kernel)} does not fit in {show(size)}")
        return tuple(counts)

    def _span(self, counts: Shape) -> Shape:
        return tuple((n - 1) * s + r + 1 for n, s, r in zip(counts, self.stride, self.reach))

    def padded(self, x: Value, counts: Shape, fill: Number = 0) -> Value:
        """`x` with enough of `fill` around it to hold all patches, of which the first is at 0."""
        lead = x.ndim - self.rank
        size, span = x.shape[lead:], self._span(counts)
        if not any(p != 0 or end > n for p, end, n in zip(self.padding, span, size)):
            return x
        padded = [sizes.maximum(end, n + p) for p, end, n in zip(self.padding, span, size)]
        base = filled((*x.shape[:lead], *padded), fill, x.dtype)
        return primitives.embed(base, x, (0,) * lead + self.padding)

    def patches(self, x: Value, counts: Shape, fill: Number = 0) -> Value:
        """(..., *size) as (..., *kernel, *counts), with `fill` outside of it."""
        lead, x = x.ndim - self.rank, self.padded(x, counts, fill)
        steps: list[list[tuple[int, Size]]] = [[(dim, 1)] for dim in range(lead)]
        for d, (dilation, stride) in enumerate(zip(self.dilation, self.stride), lead):
            steps.append([(d, dilation), (d + self.rank, stride)])
        shape = (*x.shape[:lead], *self.kernel, *counts)
        return primitives.view(x, shape, [0] * x.ndim, steps, [None] * len(shape))

    def overlap_add(self, patches: Value, size: Shape) -> Value:
        """The adjoint of `patches`: each element is the sum of all that show it.

        Patches are spaced out by the stride, so that every element can gather its own terms.
        """
        patches, rank = widened(patches), self.rank
        outer, counts = patches.shape[:-rank], patches.shape[-rank:]
        room = [
            reach + sizes.maximum(n + padding, end)
            for reach, n, padding, end in zip(self.reach, size, self.padding, self._span(counts))
        ]
        zeros = filled((*outer, *room), 0, patches.dtype)
        lead = len(outer)
        spaced = primitives.embed(
            zeros, patches, (0,) * lead + self.reach, (1,) * lead + self.stride
        )
        steps: list[list[tuple[int, Size]]] = [[(dim, 1)] for dim in range(lead)]
        steps += [[(d, 1), (d - rank, -step)] for d, step in enumerate(self.dilation, lead)]
        starts = [0] * lead + [r + p for r, p in zip(self.reach, self.padding)]
        terms = primitives.view(spaced, (*outer, *size), starts, steps, [None] * patches.ndim)
        total: Value = terms.sum(tuple(range(lead - rank, lead)))
        return total

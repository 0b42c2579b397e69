"""Memory, and one run of a kernel on it. Their sizes are still symbolic."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Function
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Shape, Size


@dataclass(eq=False)
class Buffer:
    """Memory that kernels read or write: an input, an output or a temporary."""

    dtype: DType
    shape: Shape
    strides: Shape
    within: tuple[Buffer, Size] | None = None  # for a part of a buffer: that one, and an offset

    def part(self, shape: Shape, offset: Size, strides: Shape | None = None) -> Buffer:
        """The offset stays out of the kernel's code, so that all parts can share a kernel."""
        strides = self.strides if strides is None else strides
        return Buffer(self.dtype, shape, strides, (self, offset))

    @property
    def whole(self) -> Buffer:
        return self if self.within is None else self.within[0].whole

    @property
    def offset(self) -> Size:
        """Of its first element from that of the whole."""
        return 0 if self.within is None else self.within[0].offset + self.within[1]


Argument: TypeAlias = "Buffer | Size | Real"


@dataclass(eq=False)
class Launch:
    """`kernel(arguments, begin, end, scratch)` over range(items), split among threads at will."""

    kernel: Function
    arguments: list[Argument]  # one word each
    items: Size
    cycles: Size  # for one item, roughly: decides how work is shared, and never a result
    scratch_bytes: Size = 0  # for each thread
    faults: list[Check] = field(default_factory=list)  # what a return code of 1, 2, ... means
    status: Buffer | None = None  # on a GPU, where an item is a work-group: the word for faults
    notes: Buffer | None = None  # where a kernel with symbols of its own leaves a fault's numbers

    @property
    def buffers(self) -> list[Buffer]:
        return [argument for argument in self.arguments if isinstance(argument, Buffer)]

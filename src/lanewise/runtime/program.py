"""A compiled program, still symbolic in its sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lanewise.ir.dtypes import DType
from lanewise.ir.graph import Node, Value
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

    def part(self, shape: Shape, offset: Size) -> Buffer:
        """The offset stays out of the kernel's code, so that all parts can share a kernel."""
        return Buffer(self.dtype, shape, self.strides, (self, offset))

    @property
    def whole(self) -> Buffer:
        return self if self.within is None else self.within[0]


Argument: TypeAlias = "Buffer | Size | Real"


@dataclass(eq=False)
class Purpose:
    """The part of a graph that one or more launches compute. Only explanations read it."""

    roots: list[Node]  # all else is inlined into them, back to what is in `memory`
    refusal: str  # why they joined no earlier kernel
    patch: tuple[Sequence[Value], Buffer] | None  # if they update memory: from what, and which
    memory: dict[Value, Buffer]


@dataclass(eq=False)
class Launch:
    """`kernel(arguments, begin, end, scratch)` over range(items), split among threads at will."""

    kernel: Function
    arguments: list[Argument]  # one word each
    items: Size
    cycles: Size  # for one item, roughly: decides how work is shared, and never a result
    scratch_bytes: Size = 0  # for each thread
    faults: list[Check] = field(default_factory=list)  # what a return code of 1, 2, ... means
    commits: bool = False  # writes to the caller's memory, so nothing may interrupt from here on
    purpose: Purpose | None = None
    in_place: dict[Buffer, Buffer] = field(
        default_factory=dict
    )  # results and what they can replace
    status: Buffer | None = None  # on a GPU, where an item is a work-group: the word for faults
    fallback: str = ""  # in a GPU's program: why this runs on the CPU


@dataclass(eq=False)
class Derivation:
    """How to compute a value that depends on frozen inputs alone. See `runtime.frozen`."""

    program: Program  # has one output, and no symbols
    sources: list[int]  # its inputs, as positions among those of the program that needs the value


@dataclass(eq=False)
class Program:
    inputs: list[Buffer]  # the caller's, and then one for each of `derived`
    outputs: dict[Buffer, tuple[Shape, Shape]]  # with the shape and strides that the caller sees
    regions: list[list[Buffer]]  # temporaries; those of one region are never live together
    launches: list[Launch]
    code: list[Any]  # for each launch, what its device has loaded
    derived: list[Derivation] = field(default_factory=list)
    device: str = "cpu"

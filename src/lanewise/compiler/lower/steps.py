"""What a compiled graph does, in order. Sizes are still symbolic, and buffers have no place yet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from lanewise.compiler.fusion.fuse import Fusion
from lanewise.compiler.fusion.groups import Group
from lanewise.ir.fingerprint import Fingerprint
from lanewise.ir.graph import Graph
from lanewise.ir.in_place import Visibility
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.scope import Scope
from lanewise.ir.sealed import Sealed
from lanewise.ir.sizes import Shape, Size, Sym


@dataclass(eq=False)
class Purpose:
    """The part of a graph that a step computes. Only explanations read it."""

    group: Group
    fusion: Fusion  # that it is part of


@dataclass(eq=False)
class Launches:
    launches: list[Launch]
    shared: list[Buffer]  # whole buffers that other steps use too
    written: list[Buffer]
    fallback: str = ""  # in a GPU's module: why these run on the CPU
    visibility: Visibility = Visibility.PRIVATE
    has_rounds: bool = False  # it is a loop, which can be stopped between its final writes
    purpose: Purpose | None = None
    only_clears: bool = False  # it fills one whole buffer with zero bytes

    @property
    def buffers(self) -> list[Buffer]:
        return [buffer for launch in self.launches for buffer in launch.buffers]

    @property
    def is_deaf(self) -> bool:
        """Whether signals must wait, from here to the next round of a loop."""
        return self.visibility in (Visibility.FINAL, Visibility.UNDO) and not self.has_rounds


@dataclass(eq=False)
class BySizeClass:
    """Runs an algorithm by the kernels of its size class."""

    fingerprint: Fingerprint
    task: Sealed
    elements: Size  # of its results; with none there is nothing to run
    written: list[Buffer]
    replaces: dict[Buffer, Buffer]  # results, and operands whose memory they can take
    purpose: Purpose

    @property
    def buffers(self) -> list[Buffer]:
        return self.fingerprint.buffers


@dataclass(eq=False)
class Read:
    symbol: Sym
    source: Buffer

    @property
    def buffers(self) -> list[Buffer]:
        return [self.source]


@dataclass(eq=False)
class Swap:
    """Two buffers change places, which stands for a `copy` from the second to the first.

    That runs only after the loop around, if the first is then not in its own place.
    """

    buffers: list[Buffer]
    copy: Launches


@dataclass(eq=False)
class Repeat:
    """Before each round, `test` leaves in `proceeds` whether there is one."""

    index: Sym
    count: Size | None
    test: list[Step]
    proceeds: Buffer | None
    body: list[Step]
    buffers: list[Buffer]  # all that lives from round to round

    @property
    def swaps(self) -> list[Swap]:
        return [step for step in self.body if isinstance(step, Swap)]


@dataclass(eq=False)
class Fork:
    predicate: Buffer
    then: list[Step]
    otherwise: list[Step]
    buffers: list[Buffer]


Step: TypeAlias = Launches | BySizeClass | Read | Swap | Repeat | Fork


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """Each step in order. One that holds others comes both before and after them."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from flattened(step.test)
            if step.proceeds is not None:
                yield Read(step.index, step.proceeds)
            yield from (*flattened(step.body), *(swap.copy for swap in step.swaps), step)
        elif isinstance(step, Fork):
            yield from (*flattened(step.then), *flattened(step.otherwise), step)


@dataclass(eq=False)
class Schedule:
    scope: Scope
    steps: list[Step]
    inputs: list[Buffer]
    outputs: dict[Buffer, tuple[Shape, Shape]] = field(default_factory=dict)  # as the caller's
    derived: dict[Buffer, tuple[Graph, tuple[int, ...]]] = field(default_factory=dict)
    domains: list[Shape] = field(default_factory=list)  # that its kernels loop over
    regions: list[list[Buffer]] = field(default_factory=list)  # see `plan_memory`
    is_tentative: bool = False

    @property
    def arrays(self) -> list[Buffer]:
        """What a call supplies."""
        return [*self.inputs, *self.outputs, *self.derived]

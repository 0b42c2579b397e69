"""An `Algorithm` node with its operands, which is all that its kernel is built from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.launch import Buffer
from lanewise.ir.primitives import Algorithm
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.loops.body import Expr
from lanewise.kernels.loops.epilogue import Epilogue

Kind = TypeVar("Kind", bound=Algorithm)


@dataclass(frozen=True)
class Source:
    """An input of an algorithm: memory, or a fused chain of operators that ends in memory."""

    dtype: DType
    shape: Shape
    strides: Shape  # what they would be unfused, which tells the order that reads best
    at: Callable[[Shape], Expr]  # the element at an index made of loop variables
    frozen: bool = False  # the same in every call


@dataclass(frozen=True)
class Task:
    """An `Algorithm` node, as its kernel sees it. Comparing its sizes makes a size class."""

    algorithm: Algorithm
    inputs: Sequence[Source]
    outputs: Sequence[Buffer | None]  # None where nothing reads the output
    scope: Scope
    machine: Machine
    threads: Size  # that are likely to share the work
    epilogue: Epilogue | None = None  # if the algorithm has a `row_dim`: it stores the result

    @property
    def dims(self) -> tuple[int, ...]:
        return self.algorithm.dims

    def algorithm_as(self, kind: type[Kind]) -> Kind:
        assert isinstance(self.algorithm, kind)
        return self.algorithm

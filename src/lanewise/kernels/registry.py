"""The kernels that implement `Algorithm` nodes, and the choice among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lanewise.errors import UnsupportedError
from lanewise.ir import dtypes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.scope import Scope
from lanewise.ir.sizes import Shape
from lanewise.kernels.loops.body import Expr
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.runtime.program import Buffer, Launch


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

    name: str
    dims: tuple[int, ...]
    parameters: tuple[Any, ...]
    inputs: Sequence[Source]
    outputs: Sequence[Buffer | None]  # None where nothing reads the output
    scope: Scope
    machine: Machine
    epilogue: Epilogue | None = None  # if the node has a `row_length`: it stores the result

    @property
    def device(self) -> str:
        """One "gpu" kernel serves OpenCL and CUDA."""
        return "gpu" if self.machine.is_gpu else "cpu"


Builder = TypeVar("Builder", bound=Callable[[Task], list[Launch]])


@dataclass(frozen=True)
class Entry:
    build: Callable[[Task], list[Launch]]
    device: str
    dtypes: Sequence[DType]  # of the first input
    when: Callable[[Task], bool] | None
    priority: int

    def accepts(self, task: Task) -> bool:
        fits = task.device == self.device and task.inputs[0].dtype in self.dtypes
        return fits and (self.when is None or self.when(task))

    def __str__(self) -> str:
        return f"{self.build.__name__} ({self.device}: {', '.join(map(str, self.dtypes))})"


ENTRIES: dict[str, list[Entry]] = {}


def register(
    name: str,
    *,
    device: str = "cpu",
    dtypes: Sequence[DType] = dtypes.ALL,
    when: Callable[[Task], bool] | None = None,
    priority: int = 0,
) -> Callable[[Builder], Builder]:
    """Offer a kernel for an algorithm. Of those whose `when` holds, the highest priority wins."""

    def add(build: Builder) -> Builder:
        entries = ENTRIES.setdefault(name, [])
        entries.append(Entry(build, device, dtypes, when, priority))
        entries.sort(key=lambda entry: -entry.priority)
        return build

    return add


def choose(task: Task) -> Entry:
    entries = ENTRIES.get(task.name, [])
    for entry in entries:
        if entry.accepts(task):
            return entry
    raise UnsupportedError(
        f"{task.name} has no kernel for {task.inputs[0].dtype} on {task.device}; "
        f"it has: {'; '.join(map(str, entries)) or 'none'}"
    )

"""What an explained call did, as plain records."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from lanewise.explain.code import KernelCode
from lanewise.explain.sources import Line


@dataclass
class Operation:
    """One call of an operator, such as `%2 = log1p(%1)`, with the types of its results."""

    name: str
    text: str
    types: str
    line: Line
    kernels: list[int] = field(default_factory=list)  # all that compute some of it


@dataclass(eq=False)
class Kernel:
    """Operators that were fused. Time and bytes are totals over all the `calls`."""

    number: int
    device: str
    operations: list[Operation]
    reason: str  # why it is not part of an earlier kernel
    reads: list[int]  # the kernels of its program whose results it reads
    launches: dict[KernelCode, float] = field(default_factory=dict)  # the seconds of each
    calls: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    fallback: str = ""  # why it runs on the CPU, if it belongs to a GPU's program

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(code.name for code in self.launches))

    @property
    def operators(self) -> list[str]:
        return [operation.name for operation in self.operations]

    @property
    def seconds(self) -> float:
        return sum(self.launches.values())

    @property
    def code(self) -> str:
        """What was generated for it: assembly on a CPU, and source on a GPU."""
        return "\n\n".join(code.generated for code in self.launches)


@dataclass(eq=False)
class Fallback:
    """An operator that another library ran."""

    name: str
    line: Line
    calls: int = 0
    seconds: float = 0.0


@dataclass(eq=False)
class GraphBreak:
    """A place where `torch.compile` ended a graph and went back to Python."""

    reason: str
    line: Line


Step: TypeAlias = Kernel | Fallback | GraphBreak

"""What a module is compiled for."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.ir.kernel import Machine
from lanewise.targets.cpu.isa import Isa


@dataclass(frozen=True)
class Target:
    cpu: Isa  # beside a GPU, it runs what that has no kernel for
    gpu: Machine | None = None
    dialect: str = ""  # of the GPU's C: "opencl" or "cuda"

    @property
    def machine(self) -> Machine:
        return self.gpu or self.cpu.machine

    def __str__(self) -> str:
        """The same in every process, which the order of a set is not."""
        fields = self.gpu and {**vars(self.gpu), "lacks": sorted(self.gpu.lacks)}
        return f"{self.cpu} {fields} {self.dialect}"

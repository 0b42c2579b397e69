"""A kernel's code, printed only when somebody asks."""

from __future__ import annotations

import re
from functools import cached_property

from lanewise.ir.kernel import Function, format_function
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module

_BOOKKEEPING = re.compile(r"^\s*\.(cfi_|p2align|file|type|size|globl|section|text|ident).*\n", re.M)


class Code:
    def __init__(self, function: Function) -> None:
        self.name, self._function, self._target = function.name, function, isa.host()

    @cached_property
    def generated(self) -> str:
        assembly = native.assembly(print_module(self._function, self._target), self._target)
        return _BOOKKEEPING.sub("", assembly).expandtabs().rstrip()

    @property
    def listings(self) -> dict[str, str]:
        return {"Kernel language": format_function(self._function), "Assembly": self.generated}

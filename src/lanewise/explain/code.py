"""A kernel's code, printed only when somebody asks."""

from __future__ import annotations

import re
from functools import cached_property

from lanewise.ir.kernel import Function, format_function
from lanewise.targets.cpu import isa, native
from lanewise.targets.cpu.printer import print_module

_BOOKKEEPING = re.compile(r"^\s*\.(cfi_|p2align|file|type|size|globl|section|text|ident).*\n", re.M)


class KernelCode:
    def __init__(self, function: Function, source: str | None = None) -> None:
        """`source` is the C that a GPU's kernel was compiled from."""
        self.name, self._function, self._target = function.name, function, isa.host()
        self._source = source

    @cached_property
    def generated(self) -> str:
        if self._source is not None:
            return self._source.rstrip()
        assembly = native.assembly(print_module(self._function, self._target), self._target)
        return _BOOKKEEPING.sub("", assembly).expandtabs().rstrip()

    @property
    def listings(self) -> dict[str, str]:
        kind = "Assembly" if self._source is None else "Source"
        return {"Kernel language": format_function(self._function), kind: self.generated}

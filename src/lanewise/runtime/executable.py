"""A module, loaded into this process."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from lanewise.runtime import gpu, kernel_cache
from lanewise.runtime.module import Links, Module, Op
from lanewise.runtime.runner import runner

_numbers = itertools.count()
OWNERS: WeakValueDictionary[int, Code] = WeakValueDictionary()


class Code:
    """Instructions at a fixed address. Its first puts its number in `Frame.OWNER`."""

    def __init__(self, words: bytes) -> None:
        self.words = (ctypes.c_int64 * (len(words) // 8)).from_buffer_copy(words)
        self.address = ctypes.addressof(self.words)
        if words:
            self.words[Links.OWNER] = number = next(_numbers)
            OWNERS[number] = self

    def address_of(self, position: int) -> int:
        return self.address + 8 * position


class Executable(Code):
    """`choices` has, for each of the module's, the code that goes to its first size class.

    Its guards can be tried before it is linked.
    """

    def __init__(self, module: Module, device: str, choices: Sequence[Any] = ()) -> None:
        super().__init__(module.code)
        self.module, self.device, self.choices = module, device, choices
        self.kernels: list[Any] | None = None  # which keep their machine code mapped
        if module.code:
            self.words[module.links + Links.NEXT] = self.address_of(module.links + Links.UNFIT)
            for position, choice in enumerate(choices):
                start = module.links + Links.KERNELS + len(module.kernels) + 2 * position
                self.words[start : start + 2] = [Op.GO_TO, choice.entry]

    @property
    def runner(self) -> Callable[[tuple[Any, ...], int, int], int]:
        is_hot = self.module.repeats and self.device == "cpu"
        return runner(optimise=True) if is_hot else runner()

    def before(self, address: int) -> Executable:
        """A copy of a linked size class, which goes on to `address` if a guard fails."""
        copy = Executable(self.module, self.device)
        copy.kernels, start = self.kernels, self.module.links + Links.KERNELS
        copy.words[start:] = [*self.words[start:]]
        copy.words[self.module.links + Links.NEXT] = address
        return copy

    def link(self) -> None:
        if self.kernels is not None:
            return
        if self.device != "cpu":
            self.kernels = [*map(gpu.get(self.device).load, self.module.kernels)]
            return
        libraries = [*map(kernel_cache.link, self.module.kernels)]
        for position, library in enumerate(libraries, self.module.links + Links.KERNELS):
            self.words[position] = library.address
        self.kernels = libraries

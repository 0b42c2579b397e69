"""The calling convention of kernels: how buffers and sizes reach them, and how they launch."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise.ir import lang, layout, sizes
from lanewise.ir.dtypes import DType, float64, int64, uint8
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Argument, Buffer, Launch
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Real
from lanewise.ir.sizes import Atom, Size, Sym
from lanewise.runtime.records import ALIGNMENT


def temporary(dtype: DType, *shape: Size) -> Buffer:
    """Uninitialised memory for launches to pass results through. It lives as long as they do."""
    return Buffer(dtype, shape, layout.dense_strides(shape))


class Frame:
    """A kernel being built. It handles the items in range(begin, end).

    Whatever the host can compute becomes an argument, so the code holds no trace of a symbolic
    size and one kernel serves every program that has the same shape of loop.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.symbols: dict[Sym, Val] = {}  # the late ones that the kernel itself defines
        self.atoms: dict[Atom, Val] = {}  # what it has computed from those
        self.settled: Collection[Check | Atom] = ()  # checks known to pass, and indices in range
        self.streamed: dict[Buffer, Val] = {}  # whether stores to these may go past the caches
        self._receive()
        self._scratch_bytes: Size = 0
        self._arguments: list[Any] = []
        self._loaded: dict[Any, Val] = {}
        self._faults: list[Check] = []
        self._passes_literals = False

    def _receive(self) -> None:
        self.function.is_kernel = True
        self._words = lang.pointer_argument(int64)
        self.begin, self.end = lang.argument(), lang.argument()
        self._scratch = lang.pointer_argument(uint8)

    def _word(self, argument: Any) -> Val:
        if argument not in self._loaded:
            with lang.at_entry():
                self._loaded[argument] = self._words[len(self._arguments)]
            self._arguments.append(argument)
        return self._loaded[argument]

    def computes(self, size: Size | Atom) -> bool:
        """Whether it depends on the kernel's own symbols, so that the host cannot supply it."""
        return not isinstance(size, int) and not size.late.isdisjoint(self.symbols)

    def size(self, size: Size) -> Val:
        """An int64. A plain int is compiled in; `setting` passes one at run time."""
        if isinstance(size, Sym) or (self._passes_literals and abs(size) > 1):
            return self._word(size)
        return lang.const(size)

    def passed(self, size: Size) -> Val:
        """An int64 in an argument of its own, so that the code is the same for every size."""
        with lang.at_entry():
            self._arguments.append(size)
            return self._words[len(self._arguments) - 1]

    @contextmanager
    def passing_literals(self) -> Iterator[None]:
        """Have `size` pass plain ints too: a model's layers then share kernels."""
        before, self._passes_literals = self._passes_literals, True
        yield
        self._passes_literals = before

    def real(self, real: Real) -> Val:
        word = self._word(real)
        with lang.at_entry():
            return word.bitcast(float64)

    def pointer(self, buffer: Buffer) -> Pointer:
        word = self._word(buffer)
        with lang.at_entry():
            return lang.pointer_to(word, buffer.dtype)

    def setting(self, name: str) -> Val:
        """An int64 that each `launch` gives by keyword."""
        return self._word(name)

    def scratch(self, dtype: DType, count: Size) -> Pointer:
        """Uninitialised, aligned memory of this thread's own. It does not outlast a chunk."""
        start = self.size(self._scratch_bytes)
        self._scratch_bytes += sizes.ceil_div(count * dtype.itemsize, ALIGNMENT) * ALIGNMENT
        with lang.at_entry():
            return (self._scratch + start).cast(dtype)

    def fail_if(self, mask: Val, fault: Check) -> None:
        if fault not in self._faults:
            self._faults.append(fault)
        with lang.when(lang.any_lane(mask), rare=True):
            self._fail(fault)

    def _fail(self, fault: Check) -> None:
        lang.return_(self._faults.index(fault) + 1)

    @contextmanager
    def walk(
        self, extents: Sequence[Size], begin: Val, end: Val, *, brief: bool = False
    ) -> Iterator[list[Val]]:
        """Loop over items `begin` to `end` of a grid in C order, yielding their coordinates.

        It divides once, and then counts like an odometer.
        """
        moving = [k for k, extent in enumerate(extents) if not sizes.identical(extent, 1)]
        coordinates = [lang.const(0)] * len(extents)
        if len(moving) <= 1:
            with lang.loop(begin, end, brief=brief) as item:
                yield [item if k in moving else zero for k, zero in enumerate(coordinates)]
            return
        digits: dict[int, Var] = {}
        rest = begin
        for k in reversed(moving[1:]):
            extent = self.size(sizes.maximum(extents[k], 1))
            quotient = rest // extent
            digits[k], rest = Var(rest - quotient * extent), quotient
        digits[moving[0]] = Var(rest)
        with lang.loop(begin, end, brief=brief):
            yield [digits[k].value if k in digits else zero for k, zero in enumerate(coordinates)]
            carry = lang.const(1)
            for k in reversed(moving[1:]):
                advanced = digits[k].value + carry
                wraps = advanced == self.size(extents[k])
                digits[k].value, carry = lang.select(wraps, 0, advanced), wraps.to(int64)
            digits[moving[0]].value += carry

    def launch(self, items: Size, cycles: Size, **settings: Size | Buffer) -> Launch:
        """Run over range(items). `cycles` is a rough cost of one item."""
        arguments: list[Argument] = [
            settings[argument] if isinstance(argument, str) else argument
            for argument in self._arguments
        ]
        return Launch(self.function, arguments, items, cycles, self._scratch_bytes, self._faults)


@contextmanager
def kernel(name: str, machine: Machine) -> Iterator[Frame]:
    """Build a kernel. Call the frame's `launch` after the block."""
    with lang.function(name, machine) as function:
        yield Frame(function)

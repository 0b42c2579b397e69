"""The calling convention of GPU kernels."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, float32, float64, int64, uint32
from lanewise.ir.kernel import Machine, Type
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.lang.builder import current
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.primitives import Check
from lanewise.ir.scope import Real, compute_size
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, temporary
from lanewise.kernels.math import exact
from lanewise.targets.gpu.requirements import EXACT_DIVISION


def bits_for(count: int) -> int:
    """The exponent of the least power of two that is not below `count`."""
    return max(count - 1, 0).bit_length()


def _reciprocal(divisor: int) -> int:
    """Rounded up to 64 bits, which gives the exact quotient of any number below 2**63."""
    return -((-1 << 63 + bits_for(divisor)) // max(divisor, 1))


def _float32_bits(number: float) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.uint32))


class _HostFloat(Val):
    """A Python float. The host rounds it, since a GPU's float64 is slow or missing."""

    __slots__ = ("frame", "real")
    frame: GroupFrame
    real: Real

    def to(self, dtype: DType) -> Val:
        if dtype is not float32:
            return super().to(dtype)
        return self.frame.computed(_float32_bits, self.real).to(uint32).bitcast(float32)


class GroupFrame(Frame):
    """A kernel being built, which every thread of every work-group runs. An item is one group."""

    def _receive(self) -> None:
        self.group, self.thread = lang.group_number(), lang.thread_number()
        self.group_size = self.function.group_size
        self._status = temporary(uint32, 1)
        self._computed = functools.cache(compute_size)

    def _word(self, argument: Any) -> Any:
        if argument not in self._loaded:
            is_memory = isinstance(argument, Buffer)
            value: Any = lang.pointer_argument(argument.dtype) if is_memory else lang.argument()
            self._loaded[argument] = value
            self._arguments.append(argument)
        return self._loaded[argument]

    def pointer(self, buffer: Buffer) -> Pointer:
        pointer: Pointer = self._word(buffer)
        return pointer

    def real(self, real: Real) -> Val:
        with lang.at_entry():
            value = current().pure(_HostFloat, "bitcast", Type(float64), self._word(real))
        value.frame, value.real = self, real
        return value

    def fail_if(self, mask: Val, fault: Check) -> None:
        """The thread goes on, since its group may wait for it. The earliest check is reported."""
        if fault not in self._faults:
            self._faults.append(fault)
        with lang.when(mask, rare=True):
            self.pointer(self._status).atomic("max", ~self._faults.index(fault))

    def computed(self, function: Callable[..., int], number: Size | Real) -> Val:
        """What a Python function gives for a number. The host calls it."""
        return self.size(self._computed(function, number))

    def quotient(self, number: Val, divisor: Size) -> Val:
        """Of a number that is not negative. No GPU divides, so the host supplies a reciprocal."""
        if isinstance(divisor, int):
            return (number.unsigned_bits() // max(divisor, 1)).to(int64)
        factor, shift = (self.computed(f, divisor) for f in (_reciprocal, bits_for))
        high = lang.high_product(number.unsigned_bits() << 1, factor.unsigned_bits())
        return (high >> shift.unsigned_bits()).to(int64)

    def unravel(self, number: Val, extents: Sequence[Size]) -> list[Val]:
        """The coordinates of an item of a grid in C order. Only the first can be out of range."""
        coordinates: list[Val] = []
        for extent in reversed(extents[1:]):
            quotient = self.quotient(number, extent)
            coordinates.append(number - quotient * self.size(sizes.maximum(extent, 1)))
            number = quotient
        return [number, *reversed(coordinates)] if extents else []

    def launch(self, items: Size, cycles: Size = 0, **settings: Size | Buffer) -> Launch:
        """Run `items` work-groups."""
        launch = super().launch(items, cycles, **settings)
        return dataclasses.replace(launch, status=self._status if self._faults else None)


@contextmanager
def kernel(name: str, machine: Machine, group_size: int | None = None) -> Iterator[GroupFrame]:
    """Build a kernel, by default for the machine's largest group. Call `launch` after the block."""
    with lang.function(name, machine) as function:
        function.group_size = group_size or machine.group_size
        if EXACT_DIVISION in machine.lacks:
            current().substitutes = exact.SUBSTITUTES
        yield GroupFrame(function)

"""Python's part in a run: whatever the runner returns to ask for."""

from __future__ import annotations

import ctypes
import struct
from typing import Any

import numpy as np

from lanewise.errors import GuardFailed, LanewiseError
from lanewise.runtime import buffers
from lanewise.runtime import module as sites
from lanewise.runtime.buffers import Array, address_of
from lanewise.runtime.executable import OWNERS, Executable
from lanewise.runtime.module import Fault, Header, Layout, Place, Site
from lanewise.runtime.records import State
from lanewise.runtime.runner import runner


def word(number: int | float) -> int:
    if isinstance(number, float):
        return int(struct.unpack("q", struct.pack("d", number))[0])
    return (number + 2**63) % 2**64 - 2**63


def number_in(word: int, kind: type) -> Any:
    is_float = issubclass(kind, float)
    return struct.unpack("d", struct.pack("q", word))[0] if is_float else kind(word)


def first_frame(module: sites.Module) -> int:
    return State.WORDS + module.blocks


def measured(module: sites.Module, state: Any) -> list[int]:
    """Of a run that has ended."""
    words, frame = memoryview(state), first_frame(module)
    return [words[frame + register] for register in module.measured]


class Run:
    """`arrays` are the call's inputs and outputs. An output of a late size is replaced."""

    def __init__(
        self, executable: Executable, state: Array, arrays: list[Any], pool: int, threads: int
    ) -> None:
        self.executable, self.arrays = executable, arrays
        self.state = state.data
        self._arguments = (state,), pool, threads

    @property
    def registers(self) -> Any:
        return self.state[self.state[State.FRAME] :]

    def word_at(self, place: Place) -> int:
        registers = self.registers
        return word(registers[place[0]] + registers[place[1]])

    def sizes(self, registers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(map(self.registers.__getitem__, registers))

    def resume(self, memory: tuple[Any, ...], pool: int, threads: int) -> int:
        return self.executable.runner(memory, pool, threads)

    def complete(self, memory: list[Any]) -> None:
        """Run from start to end, on the addresses of these arrays."""
        (state,), pool, threads = self._arguments
        try:
            if self.resume((state, *memory), pool, threads) < 0:
                self.finish()
        except BaseException:
            self.abandon()
            raise

    def finish(self) -> int:
        """Serve a runner that has returned, until it ends. Returns the number of launches."""
        while True:
            self._serve()
            if (launches := self.resume(*self._arguments)) >= 0:
                return launches

    def abandon(self) -> None:
        """Take back provisional writes, and free the run's memory."""
        state, module = self.state, self.executable.module
        if state[State.NEXT] and not state[State.ARRAYS]:  # it has begun, and has not ended
            state[State.NEXT] = self.executable.address_of(module.undo)
            state[State.FRAME], state[State.PAUSES] = first_frame(module), False
            if runner()(*self._arguments) < 0:
                self.finish()

    def _serve(self) -> None:
        number, fault = self.state[State.SITE], self.state[State.FAULT]
        if fault == State.NO_MEMORY:
            raise MemoryError(f"unable to allocate {number:,} bytes for temporaries")
        owner: Any = OWNERS[self.registers[Header.OWNER]]
        if not isinstance(owner, Executable):  # no size class fits
            self.state[State.NEXT] = owner.add(self.registers[Header.PARAMETERS :])
        elif fault:
            site: Any = owner.module.sites[number]
            raise self.error(site.faults[fault - 1], site.notes)
        else:
            self.visit(owner, owner.module.sites[number])

    def error(self, fault: Fault, notes: Place | None = None) -> LanewiseError | GuardFailed:
        if self.executable.module.is_tentative:
            return GuardFailed()
        words = self.registers
        if notes is not None:
            words = ctypes.cast(self.word_at(notes), ctypes.POINTER(ctypes.c_int64))
        return fault.error(fault.message % tuple(words[k] for k in fault.numbers))

    def visit(self, owner: Executable, site: Site) -> None:
        registers, module = self.registers, owner.module
        match site:
            case sites.Allocate():
                slot = module.inputs + site.output
                address = self.allocate(slot, module.outputs[site.output])
                registers[Header.PARAMETERS + len(module.examples) + slot] = address
            case sites.Unfit():
                raise GuardFailed
            case sites.Refuse():
                raise site.fault.error(site.fault.message)
            case sites.Compute():
                numbers = [number_in(registers[k], kind) for kind, k in site.arguments]
                registers[site.result] = word(site.function(*numbers))

    def allocate(self, slot: int, layout: Layout) -> int:
        dtype: np.dtype[Any] = layout.dtype.dtype
        make = buffers.allocator(self.sizes(layout.shape), self.sizes(layout.strides), dtype)
        self.arrays[slot] = make()
        return address_of(self.arrays[slot])

"""Gives each buffer its address in the runner's registers, and writes the code that allocates."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from lanewise.compiler.lower.instructions import ZERO
from lanewise.compiler.lower.registers import Registers
from lanewise.compiler.lower.steps import Schedule
from lanewise.ir.launch import Argument, Buffer
from lanewise.ir.scope import late_symbols
from lanewise.runtime import module as plain
from lanewise.runtime.module import Arena, Header, Layout, Op, Place, Register
from lanewise.runtime.records import ALIGNMENT

_MAX_BYTES = 1 << 48  # no allocator has them, and a sum of such sizes cannot wrap


class Places:
    """On the CPU one block holds the regions of early sizes. A GPU limits the size of a block."""

    def __init__(self, schedule: Schedule, registers: Registers, *, on_gpu: bool) -> None:
        self._registers, self._on_gpu = registers, on_gpu
        self._places: dict[Buffer, Place] = {
            buffer: (registers.first_array + slot, ZERO)
            for slot, buffer in enumerate(schedule.arrays)
        }
        self._outputs = [(b.dtype, *layout) for b, layout in schedule.outputs.items()]
        self.late_outputs: dict[int, Layout] = {}
        late = [region for region in schedule.regions if self._is_late(region[0])]
        self._late_blocks = {b: number for number, region in enumerate(late) for b in region}
        self._late_addresses = [registers.new() for _ in late]
        self.blocks = 2 * Arena.LATE + len(late)
        self._reserve_early([x for x in schedule.regions if x[0] not in self._late_blocks])

    def _is_late(self, buffer: Buffer) -> bool:
        return not all(map(self._registers.has, late_symbols(*buffer.shape)))

    def _bytes(self, buffer: Buffer) -> Register:
        return self._registers.volume((*buffer.shape, buffer.dtype.itemsize), _MAX_BYTES)

    def _reserve(self, blocks: list[tuple[Register, Register, int]]) -> None:
        """For each block: its address, its bytes and its number."""
        if not self._on_gpu:
            for address, size, number in blocks:
                self._registers.running += Op.RESERVE, address, size, Header.ONE, number
        elif blocks:
            self._registers.ask(plain.DeviceReserve(tuple(block[:2] for block in blocks)))

    def _reserve_early(self, regions: list[list[Buffer]]) -> None:
        registers, arena, total = self._registers, self._registers.new(), ZERO
        blocks = []
        for region in regions:
            size = functools.reduce(registers.maximum, dict.fromkeys(map(self._bytes, region)))
            if self._on_gpu:
                place = registers.new(), ZERO
                blocks.append((place[0], size, Arena.ARENA))
            else:
                place = arena, total
                total = registers.add(total, registers.round_up(size, ALIGNMENT))
                blocks = [(arena, total, Arena.ARENA)]
            self._places.update(dict.fromkeys(region, place))
        self._reserve(blocks)

    def reserve_late(self, buffers: Iterable[Buffer]) -> None:
        """A buffer of a late size gets its memory before the first step that uses it."""
        for whole in (buffer.whole for buffer in buffers):
            if whole not in self._places:
                number = self._late_blocks[whole]
                address = self._late_addresses[number]
                self._reserve([(address, self._bytes(whole), Arena.LATE + number)])
                self._places[whole] = address, ZERO

    def of(self, argument: Argument) -> Place:
        if not isinstance(argument, Buffer):
            return self._registers.of(argument), ZERO
        base, start = self._places[argument.whole]
        offset = self._registers.of(argument.offset)
        return base, self._registers.add(start, offset, argument.dtype.itemsize)

    def operands(self, arguments: Sequence[Argument]) -> list[int]:
        """Those that end an instruction: a count, and that many places."""
        return [len(arguments), *(register for x in arguments for register in self.of(x))]

    @contextmanager
    def moved(self, places: dict[Buffer, Place]) -> Iterator[None]:
        """For code in which some whole buffers are elsewhere."""
        before = {buffer: self._places[buffer] for buffer in places}
        self._places.update(places)
        yield
        self._places.update(before)

    def outputs(self) -> tuple[Layout, ...]:
        return tuple(self.late_outputs.get(k) or self._layout(k) for k in range(len(self._outputs)))

    def _layout(self, position: int) -> Layout:
        dtype, shape, strides = self._outputs[position]
        return Layout(dtype, self._registers.each(shape), self._registers.each(strides))

    def allocate_outputs(self) -> None:
        """Those whose sizes have just become known."""
        for position, (_, shape, _) in enumerate(self._outputs):
            late = late_symbols(*shape)
            if late and position not in self.late_outputs and all(map(self._registers.has, late)):
                self.late_outputs[position] = self._layout(position)
                self._registers.ask(plain.Allocate(position))

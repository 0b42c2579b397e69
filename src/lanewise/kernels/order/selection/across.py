"""Selection from short slices: each lane holds a row, and a comparator network sorts them all.

A slice of up to one block sorts in registers. A longer one sorts block by block, and then a second
network, laid out at run time, merges the blocks. So the length is not compiled in, and the time
does not depend on the data.
"""

from __future__ import annotations

from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, bool_, int8, int16, int32
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.kernels import registry
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order import keys, networks
from lanewise.kernels.order.selection.request import Pick, Request, point_count
from lanewise.kernels.order.slices import Elements, Slices, slice_length
from lanewise.kernels.order.tiles import Tile
from lanewise.kernels.registry import Task
from lanewise.runtime.program import Launch

BLOCKS = (3, 6, 9, 12, 16)  # each is a size class; a slice is padded to the first that holds it
_ALWAYS_SHORT = 48  # up to here, even one row in a vector beats the other kernels


def longest(task: Task) -> int:
    """Where a network's n log(n)**2 loses to selecting row by row."""
    dtype, machine = task.inputs[0].dtype, task.machine
    if dtype.bits == 64 and not machine.has_mask_registers:  # no minimum or maximum instruction
        return 64
    return 512 if machine.has_mask_registers else 256


def _suits(task: Task) -> bool:
    length = slice_length(task)
    if length <= _ALWAYS_SHORT:
        return True
    lanes = task.machine.lanes(task.inputs[0].dtype)
    return length <= longest(task) and 4 * Slices(task).grid()[-1] >= lanes


class _Sorter:
    def __init__(self, request: Request) -> None:
        self.request, self.lanes = request, request.lanes
        length = request.slices.length
        fitting = next((block for block in BLOCKS if length <= block), None)
        self.block = fitting or request.task.machine.registers // 2
        self.blocks = 1 if fitting else sizes.ceil_div(length, self.block)
        self.tile = Tile(request.slices, self.blocks * self.block)
        narrow = request.key_dtype is int8 and not fitting
        self.counter: DType = int16 if narrow else request.key_dtype

    def _zeros(self) -> Var:
        return Var(lang.const(0, self.counter, self.lanes))

    def _vector(self, memory: Pointer, number: lang.Operand) -> Pointer:
        return memory + number * self.lanes

    def sort(self, frame: Frame, ordered: Pointer) -> Val:
        """Sort the tile's keys into `ordered`, and return how many are valid."""
        request, tile, block = self.request, self.tile, self.block
        end = frame.size(self.blocks * block)
        padding = keys.decode(lang.const(request.missing_key, request.key_dtype), request.dtype)
        with lang.loop(frame.size(request.slices.length), end) as position:
            tile[position] = Elements(padding, lang.const(False, bool_))
        valid = self._zeros()
        with lang.loop(0, end, block) as start:
            elements = [tile[start + offset] for offset in range(block)]
            for element in elements:
                valid.value += request.is_valid(element).to(self.counter)
            for offset, key in enumerate(networks.sort([*map(request.key_of, elements)])):
                self._vector(self._vector(ordered, start), offset).store(key)
        if not sizes.identical(self.blocks, 1):
            with networks.each_comparator(frame.size(self.blocks)) as pair:
                starts = [self._vector(ordered, number * block) for number in pair]
                places = [self._vector(start, k) for start in starts for k in range(block)]
                both = [place.load(self.lanes) for place in places]
                for place, key in zip(places, networks.merge(both[:block], both[block:])):
                    place.store(key)
        return valid.value

    def key_at(self, ordered: Pointer, rank: Val) -> Val:
        if rank.lanes == 1:
            return self._vector(ordered, rank).load(self.lanes)
        if not sizes.identical(self.blocks, 1):
            return ordered.gather(rank * self.lanes + lang.iota(self.lanes, int32))
        key, rank = ordered.load(self.lanes), rank.to(self.counter)
        for number in range(1, self.block):
            key = lang.select(rank == number, self._vector(ordered, number).load(self.lanes), key)
        return key

    def locate(self, length: Val, ordered: Pointer, key: Val, rank: Val) -> Val:
        """Equal keys keep their order, so count those that rank earlier and skip as many."""
        request, skip, position = self.request, self._zeros(), self._zeros()
        skip.value = rank.to(self.counter)
        with lang.loop(0, rank if rank.lanes == 1 else length) as number:
            skip.value -= (self._vector(ordered, number).load(self.lanes) < key).to(self.counter)
        if request.propagates:
            skip.value = lang.select(key == request.missing_key, 0, skip.value)
        with lang.loop(0, length) as number:
            elements = self.tile[number]
            matches = request.key_of(elements) == key
            if request.is_ambiguous:
                matches &= request.is_valid(elements)
            skip.value -= matches.to(self.counter)
            position.value += (skip.value >= 0).to(self.counter)
        return (
            lang.select(skip.value < 0, position.value, 0)
            if request.is_ambiguous
            else position.value
        )

    def element_at(self, length: Val, position: Val) -> Val:
        element, ahead = Var(self.tile[0].values), Var(position)
        with lang.loop(1, length) as number:
            ahead.value -= 1
            element.value = lang.select(ahead.value == 0, self.tile[number].values, element.value)
        return element.value

    def emit(self, frame: Frame) -> None:
        request, length = self.request, frame.size(self.request.slices.length)
        ordered = frame.scratch(request.key_dtype, self.blocks * self.block * self.lanes)
        with self.tile.walk(frame) as rows:
            count = request.count(frame, self.sort(frame, ordered).to(int32))
            with request.each_point(frame) as (slot, point):
                picks = []
                for rank in request.ranks(count, point):
                    key = self.key_at(ordered, rank)
                    if request.propagates:
                        last = self.key_at(ordered, length - 1)
                        key = lang.select(last == request.missing_key, last, key)
                    picks.append(Pick(key, partial(self.locate, length, ordered, key, rank)))
                request.store(rows, slot, point, count, picks, partial(self.element_at, length))


@registry.register("select", when=_suits, priority=3)
def select_across(task: Task) -> list[Launch]:
    request = Request(task)
    sorter, slices = _Sorter(request), request.slices
    with kernel("select_across", task.machine) as frame:
        sorter.emit(frame)
    per_position = slices.load_cycles + 6 + sizes.minimum(sorter.blocks, 12)
    cycles = sorter.blocks * sorter.block * per_position + 20 * point_count(task)
    rows = sorter.tile.rows
    return [frame.launch(slices.items(rows), cycles * (rows // sorter.lanes))]

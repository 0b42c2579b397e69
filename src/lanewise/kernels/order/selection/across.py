"""Selection from short slices: each lane holds a row, and a comparator network sorts them all.

A slice of up to one block sorts in registers. A longer one sorts block by block, and then a second
network, laid out at run time, merges the blocks. So the length is not compiled in, and the time
does not depend on the data. If all rows want the same one rank, the last merge is left out.
"""

from __future__ import annotations

import math
from functools import partial

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import bool_, float64, int8, int16, int32
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order import keys, networks
from lanewise.kernels.order.selection.request import FoundElement, Request, point_count
from lanewise.kernels.order.slices import Elements, Row, slice_length
from lanewise.kernels.order.tiles import SliceTile
from lanewise.kernels.task import Task

# Size classes, as (block, blocks). A slice is padded to the first that holds it.
SHAPES = ((3, 1), (5, 1), (9, 1), (12, 1), (16, 1), (10, 2), (13, 2))
_MATCH = 1 << 16  # more than any position


def _shape(task: Task) -> tuple[int, Size]:
    length, block = slice_length(task), task.machine.registers // 2
    fitting = (shape for shape in SHAPES if length <= shape[0] * shape[1])
    return next(fitting, None) or (block, sizes.ceil_div(length, block))


def _plus(counter: Val, mask: Val, step: Operand) -> Val:
    return lang.select(mask, counter + step, counter)


class _Sorter:
    def __init__(self, request: Request, frame: Frame) -> None:
        self.request, self.frame, self.lanes = request, frame, request.lanes
        self.block, self.blocks = _shape(request.task)
        capacity = self.blocks * self.block
        self.tile, self.end = SliceTile(request.slices, capacity), frame.size(capacity)
        self.length = frame.size(request.slices.length)
        self.is_one_block = sizes.identical(self.blocks, 1)
        is_one_rank = sizes.identical(point_count(request.task), 1) and not request.skips
        self.in_halves = is_one_rank and not self.is_one_block
        self.lower_blocks = frame.size(self.blocks // 2 if self.in_halves else 0)
        narrow = request.key_dtype is int8 and not isinstance(self.blocks, int)
        self.zeros = lang.const(0, int16 if narrow else request.key_dtype, self.lanes)
        # Only AVX-512 has a minimum of int64. Elsewhere float64 sorts as it is, with NaN as inf.
        self.in_floats = request.dtype is float64 and not request.task.machine.has_mask_registers
        sortable = float64 if self.in_floats else request.key_dtype
        self.ordered = frame.scratch(sortable, capacity * self.lanes)
        self.unordered: Pointer | None = None
        if request.wants_position:
            self.unordered = frame.scratch(request.key_dtype, capacity * self.lanes)

    def _sorted(self, number: Operand) -> Val:
        return (self.ordered + number * self.lanes).load(self.lanes)

    def _unsorted(self, position: Operand) -> Val:
        if self.unordered is None:
            return self.request.key_of(self.tile[position])
        return (self.unordered + position * self.lanes).load(self.lanes)

    def _sortable(self, elements: Elements) -> Val:
        if not self.in_floats:
            return self.request.key_of(elements)
        numbers, present = lang.lesser(elements.values, math.inf), elements.present
        return numbers if present is None else lang.select(present, numbers, math.inf)

    def sort_blocks(self) -> None:
        """It also counts the valid elements of each row."""
        request, tile, lanes = self.request, self.tile, self.lanes
        padding = keys.decode(lang.const(request.missing_key, request.key_dtype), request.dtype)
        with lang.loop(self.length, self.end, brief=True) as position:
            tile[position] = Elements(padding, lang.const(False, bool_))
        valid = Var(self.zeros)
        with lang.loop(0, self.end, self.block, brief=True) as start:
            block = []
            for offset in range(self.block):
                elements = tile[start + offset]
                valid.value = _plus(valid.value, request.is_valid(elements), 1)
                block.append(self._sortable(elements))
                if self.unordered is not None:
                    place = self.unordered + start * lanes + offset * lanes
                    place.store(request.key_of(elements))
            for offset, key in enumerate(networks.sort(block)):
                (self.ordered + start * lanes + offset * lanes).store(key)
        self.valid = valid.value

    def merge_blocks(self) -> None:
        """Sort the lower blocks, if there are any, and then the rest."""
        if self.is_one_block or (self.in_halves and sizes.identical(self.blocks, 2)):
            return
        block, lanes, lower = self.block, self.lanes, self.lower_blocks
        with lang.loop(int(not self.in_halves), 2) as half:
            count = lang.select(half == 0, lower, self.frame.size(self.blocks) - lower)
            with networks.each_comparator(count) as pair:
                starts = [self.ordered + (half * lower + k) * (block * lanes) for k in pair]
                places = [start + k * lanes for start in starts for k in range(block)]
                both = [place.load(lanes) for place in places]
                for place, key in zip(places, networks.merge(both[:block], both[block:])):
                    place.store(key)

    def key_at(self, rank: Val) -> Val:
        found = self._sorted_at(rank)
        if not self.in_floats:
            return found
        is_valid = rank.to(self.valid.dtype) < self.valid
        return lang.select(is_valid, keys.encode_numbers(found), self.request.missing_key)

    def _sorted_at(self, rank: Val) -> Val:
        if self.in_halves:
            return self._key_of_halves(rank)
        if rank.lanes == 1:
            return self._sorted(rank)
        if not isinstance(self.blocks, int):
            return self.ordered.gather(rank * self.lanes + lang.iota(self.lanes, int32))
        key, rank = self._sorted(0), rank.to(self.zeros.dtype)
        for number in range(1, self.block * self.blocks):
            key = lang.select(rank == number, self._sorted(number), key)
        return key

    def _key_of_halves(self, rank: Val) -> Val:
        """Take rank + 1 keys from the halves' starts in every way. The lowest maximum is it."""
        middle = self.lower_blocks * self.block
        key = Var(lang.const(self.ordered.dtype.highest, self.ordered.dtype, self.lanes))
        for start, stop in (0, middle), (middle, self.end):
            with lang.when(start + rank < stop):
                key.value = lang.lesser(key.value, self._sorted(start + rank))
        first = lang.greater(rank + middle - self.end, 0)
        with lang.loop(first, lang.lesser(rank, middle), brief=True) as lower:
            highest = lang.greater(self._sorted(lower), self._sorted(middle + rank - 1 - lower))
            key.value = lang.lesser(key.value, highest)
        return key.value

    def locate(self, rows: Row, key: Val, rank: Val) -> Val:
        """Wide floats seldom tie, and a key that occurs once needs no counting."""
        dtype = self.request.dtype
        if not dtype.is_floating_point or dtype.is_half or self.unordered is None:
            return self._locate_among_ties(key, rank)
        total = Var(self.zeros)
        with lang.loop(0, self.end, self.block, brief=True) as start:
            found = self.zeros
            for offset in range(self.block):
                found = _plus(found, self._unsorted(start + offset) == key, _MATCH + offset)
            total.value += _plus(found, found != 0, start.to(found.dtype))
        position = Var(total.value - _MATCH)
        assert rows.mask is not None
        with lang.when(lang.any_lane((position.value >= _MATCH) & rows.mask)):
            position.value = self._locate_among_ties(key, rank)
        return position.value

    def _locate_among_ties(self, key: Val, rank: Val) -> Val:
        """Equal keys keep their order, so skip as many as rank before this one."""
        request, skip, position = self.request, Var(self.zeros), Var(self.zeros)
        skip.value = rank.to(self.zeros.dtype)
        is_sorted = not self.in_halves and not self.in_floats
        stop = rank if is_sorted and rank.lanes == 1 else self.length
        with lang.loop(0, stop, brief=True) as number:
            lower = self._sorted(number) if is_sorted else self._unsorted(number)
            skip.value = _plus(skip.value, lower < key, -1)
        if request.propagates:
            skip.value = lang.select(key == request.missing_key, 0, skip.value)
        with lang.loop(0, self.length, brief=True) as number:
            matches = self._unsorted(number) == key
            if request.is_ambiguous:
                matches &= request.is_valid(self.tile[number])
            skip.value = _plus(skip.value, matches, -1)
            position.value = _plus(position.value, skip.value >= 0, 1)
        return lang.select(skip.value < 0, position.value, 0)

    def element_at(self, position: Val) -> Val:
        element, ahead = Var(self.tile[0].values), Var(position)
        with lang.loop(1, self.length, brief=True) as number:
            ahead.value -= 1
            element.value = lang.select(ahead.value == 0, self.tile[number].values, element.value)
        return element.value

    def emit(self) -> None:
        request, frame = self.request, self.frame
        with self.tile.walk(frame) as rows:
            self.sort_blocks()
            count = request.count(frame, self.valid.to(int32))
            self.merge_blocks()
            with request.each_point(frame) as (slot, point):
                picks = []
                for rank in request.ranks(count, point):
                    key = self.key_at(rank)
                    if request.propagates:
                        last = self.key_at(self.length - 1)
                        key = lang.select(last == request.missing_key, last, key)
                    picks.append(FoundElement(key, partial(self.locate, rows, key, rank)))
                request.store(rows, slot, point, count, picks, self.element_at)


def select_across(task: Task) -> list[Launch]:
    request = Request(task)
    with kernel("select_across", task.machine) as frame:
        sorter = _Sorter(request, frame)
        sorter.emit()
    per_position = request.slices.load_cycles + 6 + sizes.minimum(sorter.blocks, 12)
    cycles = sorter.blocks * sorter.block * per_position + 20 * point_count(task)
    return [frame.launch(sorter.tile.items, cycles * sorter.tile.per_item)]

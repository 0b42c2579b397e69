"""The first few of a much longer slice: find a threshold, and sort only what passes it.

One read takes the lane-wise minimum of each block. Fold those into 2k groups: the k-th lowest of
them has at least k keys at or below it, and on most data few more. Only the blocks that reach it
are read again. Unlike a running threshold, this does not care in which order the keys come.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.order import buckets, keys, quicksort
from lanewise.kernels.order.buckets import PerRow
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.order.sorting import words
from lanewise.kernels.order.sorting.words import Packing, Span, Survey, Words
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

_BLOCK_VECTORS = 32


class _Top:
    def __init__(self, task: Task) -> None:
        self.task, self.slices = task, Slices(task)
        self.packing, self.wanted = Packing(self.slices), words.wanted_count(task)
        self.dtype, length = keys.key_dtype(self.slices.dtype), self.slices.length
        self.lanes = lanes = task.machine.lanes(self.dtype)
        self.groups = sizes.maximum(sizes.ceil_div(2 * self.wanted, lanes), 1) * lanes
        vectors = sizes.minimum(length // (4 * self.groups), _BLOCK_VECTORS)
        self.block = sizes.maximum(vectors, 1) * lanes
        self.blocks = sizes.ceil_div(length, self.block)

    def _span(self, frame: Frame, block: Val) -> Span:
        start = block * frame.size(self.block)
        return start, lang.lesser(start + frame.size(self.block), frame.size(self.slices.length))

    def find_minima(self, row: Row, minima: Pointer, block: Val) -> None:
        least = Var(lang.const(self.dtype.highest, self.dtype, self.lanes))

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            read_ahead(row, position, self.lanes)
            lower = lang.lesser(least.value, words.key_of(self.task, elements.values))
            least.value = lower if mask is None else lang.select(mask, lower, least.value)

        row.scan(step, self.lanes, self._span(row.frame, block))
        (minima + block * self.lanes).store(least.value)

    def _bounds(self, frame: Frame, minima: Pointer, memory: Pointer, spare: Pointer) -> Span:
        """The lowest key, and a threshold that at most 2k minima are below."""
        lanes, wanted = self.lanes, frame.size(self.wanted)
        total = frame.size(self.blocks) * lanes
        groups = lang.lesser(frame.size(self.groups), total)
        with lang.loop(0, groups, lanes) as group:
            least = Var((minima + group).load(lanes))
            with lang.loop(group + groups, total, groups) as other:
                least.value = lang.lesser(least.value, (minima + other).load(lanes))
            (memory + group).store(least.value.to(memory.dtype))
        quicksort.sort(memory, spare, groups, wanted)
        last = lang.greater(wanted - 1, 0)
        lowest, threshold, below = memory[0], Var(memory[last]), Var(0)
        with lang.loop(0, total, lanes) as i:
            minimum = (minima + i).load(lanes)
            hits = minimum < threshold.value.to(self.dtype)
            with lang.when(lang.any_lane(hits)):
                below.value += lang.append(memory + below.value, minimum.to(memory.dtype), hits)
        with lang.when(below.value > 2 * wanted):  # the best keys crowd into a few groups
            quicksort.sort(memory, spare, below.value, wanted)
            threshold.value = memory[last]
        return lowest.to(int64), threshold.value.to(int64)

    def finish(self, row: Row, minima: Pointer) -> None:
        frame, packing, lanes = row.frame, self.packing, self.lanes
        passing = sizes.minimum((2 * _BLOCK_VECTORS + 1) * self.wanted, self.slices.length)
        room = sizes.maximum(passing, self.blocks * lanes) + 2 * lanes + packing.slack
        memory, spare = (frame.scratch(packing.dtype, room) for _ in range(2))
        known = Survey(*self._bounds(frame, minima, memory, spare), varying=lang.const(-1))
        threshold = known.high.to(self.dtype)
        own, count = Words(row, packing, None if packing.is_exact else known), Var(0)

        def passes(key: Val) -> Val:
            """Once there are enough, one that only ties with the threshold comes too late."""
            has_room = count.value < frame.size(self.wanted)
            return (key < threshold) | ((key == threshold) & has_room)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            key = words.key_of(self.task, elements.values)
            hits = passes(key) if mask is None else passes(key) & mask
            with lang.when(lang.any_lane(hits)):
                count.value += lang.append(memory + count.value, own.of(key, position), hits)

        with lang.loop(0, frame.size(self.blocks)) as block:
            with lang.when(lang.any_lane(passes((minima + block * lanes).load(lanes)))):
                row.scan(step, lanes, self._span(frame, block))
        own.sort_out(memory, spare, count.value)


def top_of_rows(task: Task, *, in_pieces: bool) -> list[Launch]:
    top = _Top(task)
    slices, vector_cycles = top.slices, top.slices.load_cycles
    finish_cycles = 200 + 40 * top.wanted + 4 * top.blocks
    if not in_pieces:
        with kernel("top_of_rows", task.machine) as frame, slices.walk(frame) as row:
            minima = frame.scratch(top.dtype, top.blocks * top.lanes)
            with lang.loop(0, frame.size(top.blocks)) as block:
                top.find_minima(row, minima, block)
            top.finish(row, minima)
        cycles = slices.length // top.lanes * vector_cycles + finish_cycles
        return [frame.launch(slices.items(), cycles)]
    shared = PerRow(slices, top.dtype, top.blocks * top.lanes)
    with kernel("top_minima", task.machine) as first:
        with buckets.walk(first, slices, top.blocks) as part:
            top.find_minima(part.row, shared.of(part), part.number)
    with kernel("top_finish", task.machine) as second, buckets.walk(second, slices) as part:
        top.finish(part.row, shared.of(part))
    return [
        first.launch(slices.items() * top.blocks, top.block // top.lanes * vector_cycles),
        second.launch(slices.items(), finish_cycles),
    ]

"""Clips one slice at a time. Blocks of it have their moments ready, so a round reads little."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from lanewise.ir import lang, layout
from lanewise.ir.algorithms import Sort
from lanewise.ir.dtypes import float64
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.order.clipping.rounds import OUTPUTS, clip
from lanewise.kernels.order.slices import Elements, Row, Slices, slice_length
from lanewise.kernels.order.sorting.long import sort_long_rows
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

_BLOCK_BITS = 7
_BLOCK = 1 << _BLOCK_BITS


def _sum(numbers: Pointer, start: Operand, stop: Operand, term: Callable[[Val], Val]) -> Val:
    lanes = 2 * lang.machine().lanes(float64)
    total = Var(lang.const(0, float64, lanes))

    def step(position: Val, mask: Val | None) -> None:
        terms = term((numbers + position).load(lanes, mask).to(float64))
        total.value += terms if mask is None else lang.select(mask, terms, 0)

    sweep(lang.as_value(start), lang.as_value(stop), lanes, step)
    return lang.fold_lanes(operator.add, total.value)


def _total(numbers: Pointer, start: Operand, stop: Operand) -> Val:
    return _sum(numbers, start, stop, lambda x: x)


def _squares(numbers: Pointer, start: Operand, stop: Operand, mean: Val) -> Val:
    return _sum(numbers, start, stop, lambda x: (x - mean) * (x - mean))


def _leading(numbers: Pointer, count: Val, holds: Callable[[Val], Val]) -> Val:
    """For how many of the first numbers a condition holds, if it fails for all the others."""
    low, high = Var(0), Var(count)
    with lang.forever(brief=True):
        lang.break_if(low.value >= high.value)
        middle = low.value + high.value >> 1
        is_in = holds(numbers[middle].to(float64))
        low.value = lang.select(is_in, middle + 1, low.value)
        high.value = lang.select(is_in, high.value, middle)
    return low.value


class _SortedRow:
    def __init__(self, row: Row, numbers: Pointer, count: Val) -> None:
        self._numbers, self.count = numbers, count
        blocks = row.slices.length // _BLOCK + 1
        self._means, self._squares = (row.frame.scratch(float64, blocks) for _ in range(2))
        with lang.loop(0, count >> _BLOCK_BITS) as block:
            own = numbers + block * _BLOCK
            self._means[block] = mean = _total(own, 0, _BLOCK) / _BLOCK
            self._squares[block] = _squares(own, 0, _BLOCK, mean)

    def at(self, rank: Val) -> Val:
        return self._numbers[rank].to(float64)

    def within(self, low: Val, high: Val) -> tuple[Val, Val]:
        conditions = (lambda x: x < low), (lambda x: ~(x > high))
        start, stop = (_leading(self._numbers, self.count, holds) for holds in conditions)
        return start, stop

    def moments(self, start: Val, stop: Val) -> tuple[Val, Val]:
        first = start + (_BLOCK - 1) >> _BLOCK_BITS
        last = lang.greater(stop >> _BLOCK_BITS, first)
        head_end = lang.lesser(first * _BLOCK, stop)
        tail_start = lang.lesser(last * _BLOCK, stop)

        def of_ends(of_span: Callable[[Val, Val], Val]) -> Val:
            total = Var(lang.const(0, float64))
            with lang.loop(0, 2) as end:
                ends = (start, tail_start), (head_end, stop)
                total.value += of_span(*(lang.select(end == 0, *pair) for pair in ends))
            return total.value

        total = of_ends(partial(_total, self._numbers))
        mean = (total + _BLOCK * _total(self._means, first, last)) / (stop - start).to(float64)
        inner = _total(self._squares, first, last)
        between = _BLOCK * _squares(self._means, first, last, mean)
        return mean, of_ends(partial(_squares, self._numbers, mean=mean)) + inner + between


def _sorted(row: Row) -> tuple[Pointer, Val]:
    """The elements that are not NaN, and how many they are."""
    dtype, machine = row.slices.dtype, lang.machine()
    word, lanes, count = keys.key_dtype(dtype), machine.lanes(dtype), Var(0)
    room = row.slices.length + quicksort.slack(word, machine)
    words, spare = row.frame.scratch(word, room), row.frame.scratch(word, room)

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        read_ahead(row, position, lanes)
        is_valid = ~lang.is_nan(elements.values)
        key = keys.encode_numbers(elements.values)
        count.value += lang.append(
            words + count.value, key, is_valid if mask is None else is_valid & mask
        )

    row.scan(step, lanes)
    quicksort.sort(words, spare, count.value)
    numbers = words.cast(dtype)
    with lang.loop(0, count.value, lanes) as position:
        (numbers + position).store(keys.decode((words + position).load(lanes), dtype))
    return numbers, count.value


def clip_rows(task: Task) -> list[Launch]:
    slices = Slices(task)
    with kernel("clip_rows", task.machine) as frame, slices.walk(frame) as row:
        clip(row, _SortedRow(row, *_sorted(row)))
    return [frame.launch(slices.items(), 1000 + (slices.dtype.itemsize + 2) * slices.length)]


def clip_long_rows(task: Task) -> list[Launch]:
    """All threads share the sorting of each slice, which is most of the work."""
    source, (along, *merged) = task.inputs[0], task.dims
    extents = dict.fromkeys(merged, 1) | {along: slice_length(task)}
    shape = tuple(extents.get(dim, size) for dim, size in enumerate(source.shape))
    *others, _ = layout.dense_strides((*shape[:along], *shape[along + 1 :], shape[along]))
    ordered = Buffer(source.dtype, shape, (*others[:along], 1, *others[along:]))
    sort = Sort(task.dims, descending=False)
    sorting = sort_long_rows(
        replace(task, algorithm=sort, inputs=[source], outputs=[ordered, None])
    )

    slices = Slices(replace(task, outputs=[*task.outputs, ordered]))
    with kernel("clip_sorted", task.machine) as frame, slices.walk(frame) as row:
        numbers = row.output_address(OUTPUTS, 0)
        count = _leading(numbers, frame.size(slices.length), lambda x: ~lang.is_nan(x))
        clip(row, _SortedRow(row, numbers, count))
    return [*sorting, frame.launch(slices.items(), slices.length)]

"""Selection of many ranks from each slice, by sorting its keys once."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys, quicksort
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.batches import KeyedRows
from lanewise.kernels.order.selection.request import (
    RARE,
    Request,
    point_count,
)
from lanewise.kernels.order.slices import Elements, Row
from lanewise.kernels.task import Task

_CYCLES_PER_VECTOR = 100
_CYCLES_PER_POINT = 20


def _collect_zeros(request: Request, row: Row, zeros: Pointer) -> None:
    """The bits of a row's zeros, in the order in which they rank."""
    count = Var(0)

    def step(position: Val, elements: Elements, mask: Val | None) -> None:
        is_zero = (request.key_of(elements) == 0) & request.is_valid(elements, mask)
        count.value += lang.append(zeros + count.value, elements.values.signed_bits(), is_zero)

    request.in_c_order(row).scan(step, request.lanes, cycles=RARE)


def select_many(task: Task) -> list[Launch]:
    request = Request(task, any_order=True)
    keyed, dtype = KeyedRows(request), request.dtype
    word = quicksort.word_dtype(dtype.bits, task.machine)
    room = request.slices.length + quicksort.slack(word, task.machine) + quickselect.SLACK
    with kernel("select_many", task.machine) as frame:
        length = frame.size(request.slices.length)
        words, spare = frame.scratch(word, room), frame.scratch(word, room)
        with keyed.walk(frame) as (row, unsorted, valid):
            with quickselect.vectors(unsorted, length) as (position, vector):
                (words + position).store(vector.to(word))
            quicksort.sort(words, spare, length)
            zeros, first_zero = spare.cast(request.key_dtype), Var(-1)

            def element_at(rank: Val) -> Val:
                key = words[rank].to(request.key_dtype)
                element = Var(keys.decode(key, dtype))
                if dtype.is_floating_point:
                    with lang.when(key == 0):
                        with lang.when(first_zero.value < 0):
                            first_zero.value = quickselect.count_below(unsorted, length, key)
                            _collect_zeros(request, row, zeros)
                        element.value = zeros[rank - first_zero.value].bitcast(dtype)
                return element.value

            with request.each_point(frame) as (slot, point):
                elements = [*map(element_at, request.ranks_in_row(frame, valid, point))]
                request.store_result(row, slot, point, request.count(frame, valid), elements)
    return [keyed.launch(frame, _CYCLES_PER_VECTOR, point_count(task) * _CYCLES_PER_POINT)]

"""Sorts one slice at a time."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order.slices import Slices
from lanewise.kernels.order.sorting import words
from lanewise.kernels.order.sorting.words import Packing, Words
from lanewise.kernels.task import Task


def sort_rows(task: Task) -> list[Launch]:
    slices = Slices(task)
    packing = Packing(slices)
    with kernel("sort_rows", task.machine) as frame, slices.walk(frame) as row:
        memory, spare = (frame.scratch(packing.dtype, slices.length + packing.slack) for _ in "ab")
        whole = lang.const(0), frame.size(slices.length)
        with lang.when(words.is_in_order(row, whole)):
            words.copy_out(row, whole)
        with lang.otherwise():
            own = Words(row, packing, None if packing.is_exact else words.survey(row, whole))
            own.load(memory, whole)
            own.sort_out(memory, spare, whole[1])
    return [frame.launch(slices.items(), 100 + packing.dtype.itemsize * slices.length)]

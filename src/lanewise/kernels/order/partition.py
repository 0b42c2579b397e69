"""Splits each slice about a pivot in one pass, filling the outputs from both ends."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import keys
from lanewise.kernels.order.slices import Row, Slices
from lanewise.kernels.order.sorting.words import INDICES, VALUES
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

_MOST_LANES = 8  # that one permutation from a table can split


def _split(row: Row) -> None:
    """Elements that tie with the pivot wait in scratch memory, and then fill the gap."""
    slices, length = row.slices, row.frame.size(row.slices.length)
    widest = int64 if INDICES in slices.outputs else slices.dtype
    lanes, pivot = min(lang.machine().lanes(widest), _MOST_LANES), keys.encode(row.load_other(0))
    targets = {output: row.output_address(output, 0) for output in slices.outputs}
    waiting = {k: row.frame.scratch(x.dtype, slices.length + lanes) for k, x in targets.items()}
    front, back, ties = Var(0), Var(length), Var(0)

    def step(position: Val, lanes: int) -> None:
        values = row.load(position, lanes).values
        key, items = keys.encode(values), {VALUES: values, INDICES: position + lang.iota(lanes)}
        is_low, is_high, is_tie = key < pivot, key > pivot, key == pivot
        for output, target in targets.items():  # surplus lanes fall into the gap
            (target + front.value).store(lang.partition(items[output], is_low))
            (target + back.value + -lanes).store(lang.partition(items[output], ~is_high))
        front.value += lang.count_lanes(is_low)
        back.value -= lang.count_lanes(is_high)
        with lang.when(lang.any_lane(is_tie)):
            for output, memory in waiting.items():
                lang.append(memory + ties.value, items[output], is_tie)
            ties.value += lang.count_lanes(is_tie)

    whole = lang.greater(length - lanes, 0) & -lanes  # so the gap always holds two vectors
    with lang.loop(0, whole, lanes) as position:
        read_ahead(row, position, lanes)
        step(position, lanes)
    with lang.loop(whole, length, brief=True) as position:
        step(position, 1)
    for output, target in targets.items():
        with lang.loop(0, ties.value, lanes) as at:
            mask = lang.first_lanes(ties.value - at, lanes)
            (target + front.value + at).store((waiting[output] + at).load(lanes), mask)


def about_pivots(task: Task) -> list[Launch]:
    slices = Slices(task, with_other=True)
    with kernel("partition", task.machine) as frame, slices.walk(frame) as row:
        _split(row)
    return [frame.launch(slices.items(), 100 + 2 * slices.length)]

"""How the threads of a group reach the rows of a task."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lanewise.ir import lang, layout, sizes
from lanewise.ir.dtypes import DType, int32, int64
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.sizes import Size, Sym
from lanewise.kernels.gpu import elementwise
from lanewise.kernels.gpu.frame import GroupFrame, kernel
from lanewise.kernels.gpu.order import words
from lanewise.kernels.gpu.teams import Teams
from lanewise.kernels.loops import body
from lanewise.kernels.order.slices import Elements, Row, Slices, has_mask
from lanewise.kernels.task import Source, Task

SHARED_BYTES = 32 << 10  # every GPU has this much, and taking more would leave room for few groups
_LOADS_IN_FLIGHT = 4
_STEPS_PER_PART = 32  # at least, since each part ends by adding its counts to the row's


def row_at(frame: GroupFrame, slices: Slices, number: Val) -> Row:
    return slices.row(frame, frame.unravel(number, slices.grid()))


def counter_dtype(length: Size) -> DType:
    return int32 if length <= words.LONGEST_IN_32_BITS else int64


def in_parts(slices: Slices, copies: Size = 1) -> Teams:
    """A group for each part of each copy of a long row. A seat's last coordinate is the copy."""
    rows, machine = [*slices.grid(), copies], slices.task.machine
    return Teams(machine, rows, slices.length, across=False, steps_per_part=_STEPS_PER_PART)


def lined_up(task: Task) -> tuple[Task, list[Launch]]:
    """For several passes over slices that lie across memory, a transposed copy reads faster."""
    source = task.inputs[0]
    order = layout.memory_order(len(source.shape), source.strides)
    order = [dim for dim in order if not sizes.identical(source.shape[dim], 1)]
    along, outer = [d for d in task.dims if d in order], [d for d in order if d not in task.dims]
    steps = [(sizes.hint(source.shape[d]), abs(sizes.hint(source.strides[d]))) for d in order]
    repeats = math.prod(n for n, _ in steps) > 1 + sum((n - 1) * step for n, step in steps)
    if order[-1] == along[-1] or repeats:  # a copy of windows or of a broadcast could be vast
        return task, []
    index = tuple(task.scope.variable(n) if d in order else 0 for d, n in enumerate(source.shape))
    units = [dim for dim in range(len(index)) if dim not in order]
    strides = layout.dense_strides(source.shape, [*units, *outer, *along])
    inputs, effects = list(task.inputs), []
    for k, each in enumerate(inputs[: 1 + has_mask(task)]):
        element_at = partial(body.element, Buffer(each.dtype, each.shape, strides))
        inputs[k] = Source(each.dtype, each.shape, strides, element_at)
        effects.append(body.Effect(element_at(index), each.at(index)))
    variables = [i for dim in (*outer, *along) if isinstance(i := index[dim], Sym)]
    copy = elementwise.schedule(body.Body(variables, effects=effects), task.machine)
    return replace(task, inputs=inputs), copy


class Fetched(NamedTuple):
    position: Val
    elements: Elements
    is_inside: Val


@contextmanager
def batches(frame: GroupFrame, row: Row, begin: Val, end: Val) -> Iterator[list[Fetched]]:
    """The group reads range(begin, end) of a row. Every thread takes every step."""
    span = _LOADS_IN_FLIGHT * frame.group_size
    with lang.loop(begin, end, span) as first:
        positions = [first + frame.thread + k for k in range(0, span, frame.group_size)]
        yield [Fetched(i, row.load(lang.lesser(i, end - 1)), i < end) for i in positions]


def cleared(machine: Machine, buffer: Buffer) -> Launch:
    """Fill a temporary with zeros."""
    count, span = sizes.product(buffer.shape), 8 * machine.group_size
    with kernel("clear", machine) as frame:
        first = frame.group * span
        end = lang.lesser(first + span, frame.size(count))
        with lang.loop(first + frame.thread, end, frame.group_size) as i:
            frame.pointer(buffer)[i] = 0
    return frame.launch(sizes.ceil_div(count, span))


def bisect(low: Val, high: Val, test: Callable[[Val], Val]) -> Val:
    """The first of range(low, high) from which on a test holds, or else `high`."""
    first, last = Var(low), Var(high)
    with lang.forever():
        lang.break_if(first.value >= last.value)
        middle = first.value + last.value >> 1
        holds = test(middle)
        first.value = lang.select(holds, first.value, middle + 1)
        last.value = lang.select(holds, middle, last.value)
    return first.value

"""Clips many short slices at once, a lane each."""

from __future__ import annotations

import math

from lanewise.ir import lang
from lanewise.ir.dtypes import float64
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.order import columns, keys
from lanewise.kernels.order.clipping.rounds import clip
from lanewise.kernels.order.columns import Columns
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.task import Task


class _SortedLanes:
    """What is missing becomes infinite, and so sorts last."""

    def __init__(self, row: Row) -> None:
        dtype = row.slices.dtype
        self._zero = lang.const(0, keys.key_dtype(dtype), row.lanes)
        self._columns = Columns(row, dtype, 1)

        def encode(elements: Elements, _: Val) -> list[Val]:
            return [lang.lesser(elements.values, math.inf)]

        self._columns.load(encode)
        self._columns.sort_into(self._columns)
        largest = lang.const(dtype.largest_finite, float64)
        self.count = self._not_above(largest)

    def _read(self, position: Val) -> Val:
        return self._columns.read(position)[0].to(float64)

    def _count_from_end(self, limit: Val, *, upwards: bool) -> Val:
        """How many elements lie beyond a limit. They are few, so the search stops early."""
        length, total = self._columns.length, Var(self._zero)
        with lang.loop(0, length, brief=True) as step:
            element = self._read(length - 1 - step if upwards else step)
            is_beyond = element > limit if upwards else element < limit
            lang.break_if(~lang.any_lane(is_beyond))
            total.value = lang.select(is_beyond, total.value + 1, total.value)
        return total.value

    def _not_above(self, high: Val) -> Val:
        return self._columns.length.to(self._zero.dtype) - self._count_from_end(high, upwards=True)

    def at(self, rank: Val) -> Val:
        return self._columns.gather(rank).to(float64)

    def within(self, low: Val, high: Val) -> tuple[Val, Val]:
        below = self._count_from_end(low, upwards=False)
        return lang.lesser(below, self.count), lang.lesser(self._not_above(high), self.count)

    def moments(self, start: Val, stop: Val) -> tuple[Val, Val]:
        total, squares = (Var(self._zero.to(float64)) for _ in range(2))

        def is_inside(position: Val) -> Val:
            rank = position.to(start.dtype)
            return (start <= rank) & (rank < stop)

        with lang.loop(0, self._columns.length, brief=True) as position:
            (element,) = self._columns.read(position)
            total.value += lang.select(is_inside(position), element, 0).to(float64)
        mean = total.value / (stop - start).to(float64)
        with lang.loop(0, self._columns.length, brief=True) as position:
            distance = lang.select(is_inside(position), self._read(position) - mean, 0)
            squares.value += distance * distance
        return mean, squares.value


def clip_across_lanes(task: Task) -> list[Launch]:
    slices = Slices(task)
    lanes = task.machine.lanes(slices.dtype)
    with kernel("clip_across_lanes", task.machine) as frame, slices.walk(frame, lanes) as row:
        clip(row, _SortedLanes(row))
    return [frame.launch(slices.items(lanes), 3 * columns.cycles(slices.length))]

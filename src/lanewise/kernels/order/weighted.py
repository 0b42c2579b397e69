"""Finds where a slice's running weight reaches a share of its total, without sorting it.

A sample of a long slice brackets the key. One pass weighs what lies on either side of the bracket,
and keeps what is inside. That is then narrowed down by pivots.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float64, int64
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.order import buckets, keys, networks, quicksort
from lanewise.kernels.order.selection.quickselect import scattered
from lanewise.kernels.order.slices import Elements, Row, Slices
from lanewise.kernels.order.tiles import read_ahead
from lanewise.kernels.task import Task

ELEMENT, BELOW, ON, ABOVE = range(4)
_SPACING = 64  # of the sample
_FEWEST_SAMPLES, _MOST_SAMPLES = 256, 8192
_DEVIATIONS = 4
_ROUNDS_PER_BIT = 4  # of the count. Pivots that take longer have been led astray.


class _Scales:
    """Adds up the weights below a range of keys, inside it and above it."""

    def __init__(self, low: Val, high: Val, lanes: int) -> None:
        self._low, self._high = low, high
        self._sums = [Var(lang.const(0, float64, lanes)) for _ in range(3)]

    def add(self, key: Val, weight: Val) -> Val:
        """Return which are inside."""
        is_below, is_above = key < self._low, key > self._high
        is_inside = ~(is_below | is_above)
        for total, mask in zip(self._sums, (is_below, is_inside, is_above)):
            total.value += lang.select(mask, weight, 0)
        return is_inside

    def sums(self) -> list[Val]:
        return [lang.fold_lanes(operator.add, total.value) for total in self._sums]


class _Pairs:
    """Keys and their weights, in scratch memory."""

    def __init__(self, keys: Pointer, weights: Pointer, count: Val) -> None:
        self.keys, self.weights, self.count = keys, weights, Var(count)
        self.lanes = lang.machine().lanes(int64)

    def append(self, key: Val, weight: Val, mask: Val) -> None:
        lang.append(self.weights + self.count.value, weight, mask)
        self.count.value += lang.append(self.keys + self.count.value, key, mask)

    @contextmanager
    def vectors(self, count: Val) -> Iterator[tuple[Val, Val]]:
        """Loop over the first `count`, which are padded with weights of zero."""
        (self.weights + count).store(lang.const(0, float64, self.lanes))
        with lang.loop(0, count, self.lanes) as at:
            yield (self.keys + at).load(self.lanes), (self.weights + at).load(self.lanes)


@functools.cache
def _narrowing(machine: Machine) -> Function:
    """Returns the key at which the weight reaches `goal`, and overwrites the pairs.

    `sums` come with the weight below all the pairs and above them, and leave with that below, on
    and above the key. The second is NaN if the search was given up.
    """
    with lang.function("narrow_by_weight", machine) as function:
        memory = lang.pointer_argument(int64), lang.pointer_argument(float64)
        pairs = _Pairs(*memory, lang.argument())
        goal, sums = lang.argument(float64), lang.pointer_argument(float64)
        with lang.loop(0, _ROUNDS_PER_BIT * quicksort.bit_length(pairs.count.value)) as turn:
            count = pairs.count.value
            places = ((scattered(3 * turn + k) >> 16) * count >> 16 for k in range(3))
            pivot = networks.sort([pairs.keys[place] for place in places])[1]
            scales = _Scales(pivot, pivot, pairs.lanes)
            with pairs.vectors(count) as pair:
                scales.add(*pair)
            lighter, on, heavier = scales.sums()
            below, above = sums[0] + lighter, sums[2] + heavier
            goes_down = (lighter > 0) & (below >= goal)
            with lang.when(~goes_down & ~((heavier > 0) & (below + on < goal))):
                sums[0], sums[1], sums[2] = below, on, above
                lang.return_(pivot)
            sums[0] = lang.select(goes_down, sums[0], below + on)
            sums[2] = lang.select(goes_down, above + on, sums[2])
            flip, pairs.count.value = lang.select(goes_down, lang.const(0), -1), 0
            with pairs.vectors(count) as (key, weight):
                pairs.append(key, weight, (key ^ flip < pivot ^ flip) & (weight > 0))
        sums[1] = math.nan
    return function


class _Search:
    def __init__(self, row: Row, share: Val) -> None:
        self.row, self.share, frame = row, share, row.frame
        room = row.slices.length + 2 * lang.machine().lanes(int64)
        self.pairs = _Pairs(frame.scratch(int64, room), frame.scratch(float64, room), lang.const(0))
        self.sums = lang.local(float64, 3)

    def _narrow(self, goal: Val, below: Val | int = 0, above: Val | int = 0) -> Val:
        pairs, self.sums[0], self.sums[2] = self.pairs, below, above
        arguments = pairs.keys, pairs.weights, pairs.count.value, goal, self.sums
        return lang.invoke(_narrowing(lang.machine()), *arguments)

    def _sample(self, size: Val) -> tuple[Val, Val]:
        """Return the sum of its weights, and that of their squares."""
        row, pairs = self.row, self.pairs
        step, pairs.count.value = row.frame.size(row.slices.length) // size, 0
        total, squares = (Var(lang.const(0, float64)) for _ in range(2))
        with lang.loop(0, size) as number:
            position = number * step + ((scattered(number) >> 16) * step >> 16)
            weight, count = row.load_other(position), pairs.count.value
            pairs.keys[count] = keys.encode(row.load(position).values).to(int64)
            pairs.weights[count], pairs.count.value = weight, count + (weight > 0).to(int64)
            total.value, squares.value = total.value + weight, squares.value + weight * weight
        return total.value, squares.value

    def bracket(self) -> tuple[Var, Var]:
        low, high = Var(int64.lowest), Var(int64.highest)
        size = lang.lesser(self.row.frame.size(self.row.slices.length) // _SPACING, _MOST_SAMPLES)
        with lang.loop(0, lang.select(size >= _FEWEST_SAMPLES, lang.const(2), 0)) as side:
            total, squares = self._sample(size)
            variance = squares * self.share * (1 - self.share)
            margin = _DEVIATIONS * (lang.sqrt(variance) + squares / total)
            goal = self.share * total + lang.select(side == 0, -margin, margin)
            with lang.when((goal > 0) & (goal < total)):
                key = self._narrow(goal)
                low.value = lang.select(side == 0, key, low.value)
                high.value = lang.select(side == 0, high.value, lang.greater(key, low.value))
        return low, high

    def _sift(self, low: Val, high: Val) -> list[Val]:
        row, pairs, lanes = self.row, self.pairs, self.pairs.lanes
        scales, pairs.count.value = _Scales(low, high, lanes), 0

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            read_ahead(row, position, lanes)
            key, weight = (
                keys.encode(elements.values).to(int64),
                row.load_other(position, lanes, mask),
            )
            weight = weight if mask is None else lang.select(mask, weight, 0)
            pairs.append(key, weight, scales.add(key, weight) & (weight > 0))

        row.scan(step, lanes)
        return scales.sums()

    def find(self) -> Val:
        (low, high), key = self.bracket(), Var(0)
        with lang.loop(0, 2) as attempt:  # the second, if the bracket misses, keeps all
            below, inside, above = self._sift(low.value, high.value)
            goal = self.share * (below + inside + above)
            is_before, is_after = (
                (below > 0) & (below >= goal),
                (above > 0) & (below + inside < goal),
            )
            is_hit = ((inside > 0) & ~is_before & ~is_after) | (attempt == 1)
            with lang.when(is_hit):
                key.value = self._narrow(goal, below, above)
            lang.break_if(is_hit)
            low.value, high.value = int64.lowest, int64.highest
        return key.value


def select_by_weight(task: Task) -> list[Launch]:
    slices, points = Slices(task, with_other=True), task.inputs[2]
    variable = task.scope.variable(points.shape[0])
    nest = Nest([point := points.at((variable,))])
    with kernel("select_by_weight", task.machine) as frame:
        with buckets.walk(frame, slices, points.shape[0]) as (row, _, slot):
            search = _Search(row, Point(frame, nest).at(nest.axis([variable]), slot).value(point))
            key = search.find().to(keys.key_dtype(slices.dtype))
            row.store(ELEMENT, keys.decode(key, slices.dtype), slot)
            for number, output in enumerate((BELOW, ON, ABOVE)):
                row.store(output, search.sums[number], slot)
    cycles = 1000 + sizes.minimum(10 * slices.length, 3 * slices.length + 100_000)
    return [frame.launch(slices.items() * points.shape[0], cycles)]

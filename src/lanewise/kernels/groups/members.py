"""Walks over the groups of a `Grouped` task, and brings their members' keys into scratch.

An item takes the groups that start in one stretch of a slice, so threads get equal work whatever
the groups' sizes. Where slices lie side by side it takes a strip of them, a vector at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Grouped
from lanewise.ir.dtypes import DType, int8, int16, int32, int64
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.choice import longest_across
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.vector import Vector
from lanewise.kernels.order import keys, networks
from lanewise.kernels.order.selection import quickselect
from lanewise.kernels.order.selection.batches import LONGEST_TOGETHER
from lanewise.kernels.order.slices import Elements, Row, Slices, has_mask, rows_are_adjacent
from lanewise.kernels.order.tiles import transpose
from lanewise.kernels.task import Task

Span: TypeAlias = tuple[Val, Val]

_GROUP_WEIGHT = 32  # a group costs about as much as so many more members
_STRETCH = 1 << 13  # of weight, for a single slice
_STRIP = 32  # vectors of slices
_AHEAD_BYTES = 192
_BLOCK = 8  # two blocks fit the registers
_SMALL = 32  # up to here a group takes one lane
_OFTEN_SMALL = 128  # of a larger average size, the small groups cost too little to matter
_TURN = 128  # positions that are transposed together
_CYCLES_PER_MEMBER = 6


class Group(NamedTuple):
    """A group of a row. Lanes hold further rows or, under `mask`, further groups."""

    row: Row
    number: Val
    size: Val  # of the largest
    present: Val  # how many members the mask leaves
    numbers: Val  # and how many of those are not NaN
    mask: Val | None = None

    def store(self, output: int, value: Val, offset: Operand = 0) -> None:
        self.row.store(output, value, self.number + offset, self.mask)


def group_count(task: Task) -> Size:
    return task.inputs[1 + has_mask(task)].shape[0] - 1


class GroupStatistic(Protocol):
    """It is given keys. Those of NaNs follow those of numbers, and what is absent comes last."""

    def of_row(self, group: Group, members: Pointer) -> None:
        """The keys are in no order, and have `quickselect.SLACK` after them."""

    def of_lanes(self, group: Group, ordered: Pointer) -> None:
        """There is a vector of keys for each rank."""


def _sort_lanes(ordered: Pointer, size: Val) -> None:
    """Sort each lane of `size` vectors, which are padded to whole blocks."""
    lanes = lang.machine().lanes(ordered.dtype)

    def block(number: Operand) -> list[Pointer]:
        return [ordered + number * (_BLOCK * lanes) + k * lanes for k in range(_BLOCK)]

    blocks = size + (_BLOCK - 1) >> _BLOCK.bit_length() - 1
    with lang.loop(0, blocks, brief=True) as number:
        places = block(number)
        for place, key in zip(places, networks.sort([x.load(lanes) for x in places])):
            place.store(key)
    with lang.when(blocks > 1), networks.each_comparator(blocks) as (low, high):
        places = [*block(low), *block(high)]
        both = [place.load(lanes) for place in places]
        for place, key in zip(places, networks.merge(both[:_BLOCK], both[_BLOCK:])):
            place.store(key)


class Members:
    def __init__(self, task: Task, frame: Frame) -> None:
        self._task, self._frame, self._slices = task, frame, Slices(task)
        self._algorithm, self._dtype = task.algorithm_as(Grouped), task.inputs[0].dtype
        self._key_dtype, longest = keys.key_dtype(self._dtype), self._algorithm.longest
        self._starts = Vector(task, frame, 1 + has_mask(task))
        self._count = group_count(task)
        lanes = task.machine.lanes(self._key_dtype)
        *outer, line = self._slices.lines
        together = rows_are_adjacent(task) or (bool(outer) and line.extent < lanes)
        together = together and 4 * self._slices.grid()[-1] >= max(lanes, 8)
        self._lanes = lanes if together and longest <= LONGEST_TOGETHER else 1
        self._across = longest_across(lanes)
        self._strip = 1 if self._lanes == 1 else _STRIP * lanes
        self._stretch = _STRETCH if self._lanes == 1 else _STRETCH // _STRIP
        weight = self._slices.length + _GROUP_WEIGHT * self._count
        self._grid = [*self._slices.grid(self._strip), sizes.ceil_div(weight, self._stretch)]

    def _first_from(self, weight: Val) -> Val:
        low, high = Var(0), Var(self._frame.size(self._count))
        with lang.forever(brief=True):
            lang.break_if(low.value >= high.value)
            middle = low.value + high.value >> 1
            is_before = self._starts.load(middle) + _GROUP_WEIGHT * middle < weight
            low.value = lang.select(is_before, middle + 1, low.value)
            high.value = lang.select(is_before, high.value, middle)
        return low.value

    def _group(self, row: Row, number: Val) -> tuple[Group, Span]:
        span = self._starts.load(number), self._starts.load(number + 1)
        return Group(row, number, span[1] - span[0], lang.const(0), lang.const(0)), span

    def each(self, statistic: GroupStatistic) -> None:
        frame, slices = self._frame, self._slices
        with frame.walk(self._grid, frame.begin, frame.end) as (*outer, strip, stretch):
            first, last = (self._first_from((stretch + k) * self._stretch) for k in range(2))
            if self._lanes == 1:
                return self._of_row(slices.row(frame, [*outer, strip]), first, last, statistic)
            end = lang.lesser((strip + 1) * self._strip, frame.size(slices.grid()[-1]))
            with lang.loop(first, last) as number:
                with lang.loop(strip * self._strip, end, self._lanes) as column:
                    rows = slices.row(frame, [*outer, column], self._lanes)
                    self._of_rows(*self._group(rows, number), statistic)

    def _of_row(self, row: Row, first: Val, last: Val, statistic: GroupStatistic) -> None:
        if self._slices.length > _OFTEN_SMALL * self._count:
            with lang.loop(first, last) as number:
                return self._alone(*self._group(row, number), statistic)
        lanes = lang.machine().lanes(self._key_dtype)
        with lang.loop(first, last, lanes) as number:
            exists = lang.first_lanes(last - number, lanes)
            starts, ends = (self._starts.load(number + k, lanes, exists) for k in range(2))
            is_small = exists & (ends - starts <= _SMALL)
            with lang.when(lang.any_lane(is_small)):
                self._side_by_side(row, number, starts, ends, is_small, statistic)
            with lang.each_lane(lanes, exists & ~is_small) as lane:
                self._alone(*self._group(row, number + lane), statistic)

    def _of_rows(self, group: Group, span: Span, statistic: GroupStatistic) -> None:
        if self._algorithm.longest <= self._across:
            return self._in_lanes(group, span, statistic)
        with lang.when(group.size <= self._across):
            self._in_lanes(group, span, statistic)
        with lang.otherwise():
            self._in_turn(group, span, statistic)

    def launch(self) -> Launch:
        vectors = sizes.minimum(self._slices.grid(self._lanes)[-1], self._strip // self._lanes)
        each = self._slices.load_cycles + _CYCLES_PER_MEMBER * min(self._lanes, 4)
        return self._frame.launch(sizes.product(self._grid), self._stretch * vectors * each)

    def _encoded(self, elements: Elements, mask: Val | None) -> tuple[Val, Sequence[Val]]:
        """Keys, and which of them count among the `present` and the `numbers` of a group."""
        values, present = elements
        key, is_nan = keys.encode(values), keys.is_nan(values)
        if self._algorithm.is_time:
            is_nan = values == int64.lowest
            key = lang.select(is_nan, keys.last_key(int64), key)
        if present is not None:
            key = lang.select(present, key, keys.last_key(self._dtype))
        present = is_nan.like(True) if present is None else present
        present = present if mask is None else present & mask
        return key, (present, present & ~is_nan)

    def _alone(self, group: Group, span: Span, statistic: GroupStatistic) -> None:
        members = self._frame.scratch(self._key_dtype, self._algorithm.longest + quickselect.SLACK)
        counts = Var(0), Var(0)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            key, conditions = self._encoded(elements, mask)
            (members + (position - span[0])).store(key)
            for count, condition in zip(counts, conditions):
                count.value += lang.count_lanes(condition)

        group.row.scan(step, lang.machine().lanes(self._key_dtype), span)
        statistic.of_row(self._counted(group, *(count.value for count in counts)), members)

    def _side_by_side(
        self, row: Row, number: Val, starts: Val, ends: Val, mask: Val, statistic: GroupStatistic
    ) -> None:
        """Neighbouring groups, a lane each. They read past their ends, which needs no branch."""
        frame, lanes = self._frame, mask.lanes
        lengths, width = lang.select(mask, ends - starts, 0), min(lanes, _SMALL)
        size = lang.fold_lanes(lang.greater, lengths)
        padded = lang.greater(size + (_BLOCK - 1) & -_BLOCK, _BLOCK)
        staged, ordered = (frame.scratch(self._key_dtype, _SMALL * lanes) for _ in range(2))
        firsts, own_lengths = lang.spill(starts), lang.spill(lengths)
        totals = [lang.local(int32, lanes) for _ in range(2)]
        with lang.loop(0, lanes) as lane:
            counts = Var(0), Var(0)
            with lang.loop(0, padded, width, brief=True) as offset:
                position = firsts[lane] + offset
                exists = lang.first_lanes(frame.size(self._slices.length) - position, width)
                is_member = lang.first_lanes(own_lengths[lane] - offset, width)
                key, conditions = self._encoded(row.load(position, width, exists), is_member)
                key = lang.select(is_member, key, keys.last_key(self._dtype))
                (staged + lane * _SMALL + offset).store(key)
                for count, condition in zip(counts, conditions):
                    count.value += lang.count_lanes(condition)
            for total, count in zip(totals, counts):
                total[lane] = count.value.to(int32)
        transpose(staged, _SMALL, ordered, lanes, padded)
        _sort_lanes(ordered, size)
        present, numbers = (total.load(lanes) for total in totals)
        statistic.of_lanes(Group(row, number, size, present, numbers, mask), ordered)

    def _counted(self, group: Group, present: Val, numbers: Val) -> Group:
        """What is the same for all the lanes is a scalar."""
        present = present if has_mask(self._task) else group.size.to(present.dtype)
        has_nans = self._dtype.is_floating_point or self._algorithm.is_time
        return group._replace(present=present, numbers=numbers if has_nans else present)

    def _load_lanes(self, row: Row, span: Span, target: Pointer) -> list[Val]:
        """A vector for each of some hundreds of positions. Return the counts, as int32."""
        counter: DType = int16 if self._key_dtype is int8 else self._key_dtype
        counts = [Var(lang.const(0, counter, self._lanes)) for _ in range(2)]
        ahead = row.shifted(_AHEAD_BYTES // self._dtype.itemsize)

        def step(position: Val, elements: Elements, mask: Val | None) -> None:
            ahead.prefetch(position)
            key, conditions = self._encoded(elements, None)
            (target + (position - span[0]) * self._lanes).store(key)
            for count, condition in zip(counts, conditions):
                count.value += condition.to(counter)

        row.scan(step, span=span, brief=True)
        return [count.value.to(int32) for count in counts]

    def _in_lanes(self, group: Group, span: Span, statistic: GroupStatistic) -> None:
        lanes, size = self._lanes, group.size
        ordered = self._frame.scratch(self._key_dtype, (self._across + _BLOCK) * lanes)
        counts = self._load_lanes(group.row, span, ordered)
        for extra in range(_BLOCK - 1):
            padding = lang.const(keys.last_key(self._dtype), self._key_dtype, lanes)
            (ordered + size * lanes + extra * lanes).store(padding)
        _sort_lanes(ordered, size)
        statistic.of_lanes(self._counted(group, *counts), ordered)

    def _in_turn(self, group: Group, span: Span, statistic: GroupStatistic) -> None:
        """Load across the rows, transpose, and take one row after another."""
        frame, lanes, line = self._frame, self._lanes, 64 // self._key_dtype.itemsize
        # An odd number of cache lines, so that the rows fall into different sets.
        room = self._algorithm.longest + quickselect.SLACK
        pitch: Size = (sizes.ceil_div(room, 2 * line) * 2 + 1) * line
        turned, staged = (frame.scratch(self._key_dtype, n * lanes) for n in (pitch, _TURN))
        totals = [Var(lang.const(0, int32, lanes)) for _ in range(2)]
        with lang.loop(span[0], span[1], _TURN) as start:
            stop = lang.lesser(start + _TURN, span[1])
            for total, count in zip(totals, self._load_lanes(group.row, (start, stop), staged)):
                total.value += count
            with lang.loop(0, stop - start, lanes, brief=True) as first:
                target = turned + (start - span[0] + first)
                transpose(staged + first * lanes, lanes, target, frame.size(pitch), lanes)
        counts = [lang.spill(total.value) for total in totals]
        with lang.loop(0, lang.lesser(group.row.remaining, lanes)) as lane:
            own = group._replace(row=group.row.shifted(lane))
            own = self._counted(own, *(count[lane].to(int64) for count in counts))
            statistic.of_row(own, turned + lane * frame.size(pitch))

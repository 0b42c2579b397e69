"""What a sliding window knows of its elements. Both classes here are a `sliding.Tracker`."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.algorithms import Filter
from lanewise.ir.dtypes import int32, int64, uint64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.vector import visit
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.marks import Marks
from lanewise.kernels.windows.statistics import STATISTICS, counts
from lanewise.kernels.windows.tiles import ImageTile, cover
from lanewise.kernels.windows.window import window_of

_WORD = 6  # log2 of the ranks in a word
_BLOCK = 12  # and in a block
_MIN_TAPS_FOR_BLOCKS = 4096


def _fill(memory: Pointer, count: Val, number: int) -> None:
    """Whole vectors, which scratch always has room for."""
    lanes = lang.machine().lanes(memory.dtype)
    with lang.loop(0, count, lanes) as position:
        (memory + position).store(lang.const(number, memory.dtype, lanes))


class _Cursor:
    """A place in the set of ranks that is a multiple of a word, and how many members lie below."""

    def __init__(self, frame: Frame, columns: Size) -> None:
        self.rank, self.below = Var(lang.const(0, int32)), Var(lang.const(0, int32))
        self.marks = Marks(frame, columns)


class RankTracker:
    """The window as a set of bits, one for each rank in the tile.

    The ranks that a statistic wants move little from step to step, so a cursor follows each. Data
    can still make one leap, and so a very wide window also counts its members by blocks.
    """

    def __init__(self, task: Task, frame: Frame, capacity: Size, columns: Size) -> None:
        self._dtype, self._is_counted = task.inputs[0].dtype, task.algorithm_as(Filter).is_counted
        self._statistic = STATISTICS[type(task.algorithm)](task, frame)
        self._bits = frame.scratch(uint64, ceil_div(capacity, 1 << _WORD))
        self._blocks = None
        if len(task.dims) == 1 and window_of(task).taps >= _MIN_TAPS_FOR_BLOCKS:
            self._blocks = frame.scratch(int32, ceil_div(capacity, 1 << _BLOCK))
        self._count, self._counts = Var(lang.const(0, int32)), frame.scratch(int32, columns)
        self._cursors = [_Cursor(frame, columns) for _ in self._statistic.ranks(self._count.value)]

    def label(self, staged: Pointer, order: Pointer, count: Val, labels: Pointer) -> None:
        numbers = Var(lang.const(0, int32))

        def note(rank: Val, position: Val, key: Val) -> None:
            labels[position] = rank.to(int32)
            numbers.value += counts(key, self._dtype)

        visit(count, note, order, staged, brief=False)
        self._staged, self._order, self._size, self._numbers = staged, order, count, numbers.value
        for cursor in self._cursors:  # the tile before may have been larger
            cursor.rank.value = lang.lesser(cursor.rank.value, (count - 1 & -1 << _WORD).to(int32))

    def clear(self) -> None:
        _fill(self._bits, (self._size - 1 >> _WORD) + 1, 0)
        if self._blocks is not None:
            _fill(self._blocks, (self._size - 1 >> _BLOCK) + 1, 0)
        self._count.value = 0
        for cursor in self._cursors:
            cursor.below.value = 0

    def change(self, label: Val, by: int) -> None:
        self._bits[label >> _WORD] ^= 1 << (label & (1 << _WORD) - 1).to(uint64)
        if self._blocks is not None:
            self._blocks[label >> _BLOCK] += by
        if self._dtype.is_floating_point and not self._is_counted:
            self._count.value += (label < self._numbers).to(int32) * by
        for cursor in self._cursors:
            cursor.below.value += (label < cursor.rank.value).to(int32) * by

    def _members(self, rank: Val) -> Val:
        return lang.popcount(self._bits[rank >> _WORD]).to(int32)

    def _leap(self, cursor: _Cursor, wanted: Val, direction: int) -> None:
        """From the edge of a block, pass the whole blocks that the wanted member is beyond."""
        if self._blocks is None:
            return
        with lang.when(cursor.rank.value & (1 << _BLOCK) - 1 == 0, rare=True):
            with lang.forever(brief=True):
                block = (cursor.rank.value >> _BLOCK) - (direction < 0)
                below = cursor.below.value + direction * self._blocks[block]
                lang.break_if(below <= wanted if direction < 0 else below > wanted)
                cursor.rank.value += direction << _BLOCK
                cursor.below.value = below

    def _seek(self, cursor: _Cursor, wanted: Val) -> None:
        """Move to the word of the member that has `wanted` others below it."""
        with lang.forever(brief=True):
            lang.break_if(cursor.below.value <= wanted)
            self._leap(cursor, wanted, -1)
            cursor.rank.value -= 1 << _WORD
            cursor.below.value -= self._members(cursor.rank.value)
        with lang.forever(brief=True):
            through = cursor.below.value + self._members(cursor.rank.value)
            lang.break_if(through > wanted)
            cursor.rank.value += 1 << _WORD
            cursor.below.value = through
            self._leap(cursor, wanted, 1)

    def record(self, tile: ImageTile, row: Val, column: Val) -> None:
        count = tile.counts(row, column).to(int32) if self._is_counted else self._count.value
        self._counts[column] = count
        for cursor, wanted in zip(self._cursors, self._statistic.ranks(count)):
            self._seek(cursor, wanted)
            first = cursor.rank.value
            cursor.marks.set(column, first, self._bits[first >> _WORD], wanted - cursor.below.value)

    def end_row(self, tile: ImageTile, row: Val) -> None:
        lanes = lang.machine().lanes(int32)

        def finish(column: Val, mask: Val) -> None:
            ranks = [cursor.marks.ranks(column, lanes) for cursor in self._cursors]
            found = [self._staged.gather(self._order.gather(rank, mask)) for rank in ranks]
            count = (self._counts + column).load(lanes)
            tile.store(row, column, self._statistic.value(count, found), mask)

        cover(lang.const(0), tile.columns, lanes, finish)


_GROUP = 5  # log2 of the values in a group
_ONCE = 1 << 32


def _highest(scores: Pointer, count: lang.Operand) -> Val:
    lanes = lang.machine().lanes(int64)
    highest = Var(lang.const(int64.lowest, int64, lanes))
    with lang.loop(0, count, lanes) as position:
        highest.value = lang.greater(highest.value, (scores + position).load(lanes))
    return lang.fold_lanes(lang.greater, highest.value)


class ModeTracker:
    """A score for each distinct value of the tile: how often the window has it, less its label.

    So the mode has the highest score. Each group of values has a bound on its scores, which rises
    at once, and falls only when it would otherwise be taken for the highest.
    """

    def __init__(self, task: Task, frame: Frame, capacity: Size, columns: Size) -> None:
        self._dtype, groups = task.inputs[0].dtype, ceil_div(capacity, 1 << _GROUP)
        self._scores, self._bounds = (frame.scratch(int64, n) for n in (groups * 2**_GROUP, groups))
        self._keys = frame.scratch(keys.key_dtype(self._dtype), capacity)
        self._is_counted, self._discounted = task.algorithm_as(Filter).is_counted, Var(0)
        self._taps = frame.size(window_of(task).taps)

    def label(self, staged: Pointer, order: Pointer, count: Val, labels: Pointer) -> None:
        label, previous = Var(lang.const(0, int32)), Var(staged[order[0]])
        with lang.loop(0, count) as rank:
            position = order[rank]
            key = staged[position]
            label.value += (key != previous.value).to(int32)
            labels[position], self._keys[label.value], previous.value = label.value, key, key
        self._top, self._groups = label.value, (label.value.to(int64) >> _GROUP) + 1

    def clear(self) -> None:
        lanes = lang.machine().lanes(int64)
        with lang.loop(0, self._groups << _GROUP, lanes) as label:
            (self._scores + label).store(-label - lang.iota(lanes))
        _fill(self._bounds, self._groups, 0)
        self._discounted.value = 0

    def change(self, label: Val, by: lang.Operand) -> None:
        self._scores[label] = score = self._scores[label] + by * _ONCE
        if isinstance(by, Val) or by > 0:
            self._bounds[label >> _GROUP] = lang.greater(self._bounds[label >> _GROUP], score)

    def record(self, tile: ImageTile, row: Val, column: Val) -> None:
        if self._is_counted:  # what does not count has gone to the highest value's score
            absent = self._taps - tile.counts(row, column).to(int64)
            self.change(self._top, self._discounted.value - absent)
            self._discounted.value = absent
        mode = Var(0)
        with lang.forever():
            bound = _highest(self._bounds, self._groups)
            mode.value = label = -bound & _ONCE - 1
            lang.break_if(self._scores[label] == bound)
            group = label >> _GROUP
            self._bounds[group] = _highest(self._scores + (group << _GROUP), 1 << _GROUP)
        tile.store(row, column, keys.decode(self._keys[mode.value], self._dtype))

    def end_row(self, tile: ImageTile, row: Val) -> None:
        pass

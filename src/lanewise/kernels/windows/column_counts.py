"""Finds a rank among 256 labels in each window of a box, at a cost that does not depend on the box.

This is Perreault and Hébert's method. Each column of a tile counts the labels in the window's rows,
and a step along a row adds one column's counts and subtracts another's. A *coarse* vector counts by
a label's high four bits. Each of those bins has a *fine* vector for the low four, which is brought
up to date only when the rank falls there. Counts are cumulative, so one comparison finds the bin.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, int32, int64, uint8, uint16, uint32
from lanewise.ir.lang import Operand, Pointer, Val, Var
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame
from lanewise.kernels.loops.vector import visit
from lanewise.kernels.order.histograms import clear
from lanewise.kernels.windows.statistics import RankStatistic
from lanewise.kernels.windows.tiles import ImageTile, Tiling, cover

LABELS = 256  # a NaN's label has this added to it
_BINS = 16
_BRANCH_COST = 16  # of a loop whose length varies, in columns that could be added in that time


def _counter(most: Size) -> DType:
    return uint8 if most < 1 << 8 else uint16 if most < 1 << 16 else uint32


class ColumnCounts:
    """The last coarse count would always be the whole window, so it leaves out the NaNs."""

    def __init__(self, frame: Frame, tiling: Tiling, pitch: Size, plane_pitch: Size) -> None:
        self._frame, self._tiling = frame, tiling
        self._pitch, self._plane_pitch = frame.size(pitch), frame.size(plane_pitch)
        self._width = frame.size(tiling.line.extent)
        narrow = _counter(tiling.planes * tiling.across.extent)
        self._total = _counter(tiling.window.taps)
        # An empty column comes first. An odd number of cache lines keeps the bins in other sets.
        line = 64 // narrow.itemsize
        stride = ((pitch + 1) * _BINS // (2 * line) * 2 + 3) * line
        self._memory, self._stride = frame.scratch(narrow, (_BINS + 1) * stride), frame.size(stride)
        steps = [[int(own <= bin) for bin in range(_BINS)] for own in range(_BINS)]
        steps += [[*step[:-1], 0] for step in steps]
        self._steps = lang.table([count for step in steps for count in step], narrow)
        self._bins = frame.scratch(uint8, pitch + 1)
        self._ranks = frame.scratch(self._total, pitch + lang.machine().lanes(int32))
        self.numbers = frame.scratch(int32, pitch)  # of each window of a row: what is not NaN

    def _column(self, bin: Operand, column: Operand) -> Pointer:
        """The coarse counts come after the fine ones, as if for one more bin."""
        return self._memory + _BINS + self._stride * bin + column * _BINS

    def _sum(self, bin: Operand, start: Val, stop: Val) -> Val:
        total = Var(lang.const(0, self._total, _BINS))
        with lang.loop(start, stop) as column:
            total.value += self._column(bin, column).load(_BINS).to(self._total)
        return total.value

    def _moved(self, window: Val, bin: Operand, column: Val) -> Val:
        """The counts of a column's window, given those of the window before."""
        leaving = self._column(bin, column - 1)
        entering = (leaving + self._width * _BINS).load(_BINS)
        return window + (entering.to(self._total) - leaving.load(_BINS).to(self._total))

    def _count(self, length: Val, entering: Pointer, leaving: Pointer | None = None) -> None:
        """Put a row of labels into the columns, perhaps in place of another."""
        rows = [entering] if leaving is None else [entering, leaving]

        def count(column: Val, *labels: Val) -> None:
            coarse = self._column(_BINS, column).load(_BINS)
            for own, change in zip(labels, (operator.add, operator.sub)):
                label = own.to(int64)
                coarse = change(coarse, (self._steps + (label & -_BINS)).load(_BINS))
                fine = self._column(label >> 4 & _BINS - 1, column)
                step = (self._steps + (label & _BINS - 1) * _BINS).load(_BINS)
                fine.store(change(fine.load(_BINS), step))
            self._column(_BINS, column).store(coarse)

        with lang.loop(0, self._frame.size(self._tiling.planes)) as plane:
            visit(length, count, *(row + plane * self._plane_pitch for row in rows), brief=False)

    @contextmanager
    def each_row(self, tile: ImageTile, labels: Pointer) -> Iterator[Val]:
        """Loop over a tile's rows of outputs, with the columns at each."""
        height, length = (
            self._frame.size(self._tiling.across.extent),
            tile.columns + self._width - 1,
        )
        clear(self._memory, (_BINS + 1) * self._stride)
        with lang.loop(0, height) as row:
            self._count(length, labels + row * self._pitch)
        with lang.loop(0, tile.rows) as row:
            with lang.when(row > 0):
                leaving = labels + (row - 1) * self._pitch
                self._count(length, leaving + height * self._pitch, leaving)
            yield row

    def _locate(self, window: Val, rank: Val) -> tuple[Val, Val]:
        """The bin of a rank, and its rank within that bin."""
        below = lang.local(self._total, 2 * _BINS) + (_BINS - 1)
        with lang.at_entry():
            below[0] = 0
        (below + 1).store(window)
        passed = lang.mask_bits(window <= rank) & (1 << _BINS - 1) - 1
        bin = lang.popcount(passed).to(int64)
        return bin, rank - below[bin]

    def _find_bins(self, tile: ImageTile, row: Val, statistic: RankStatistic) -> None:
        tiling, lanes = self._tiling, lang.machine().lanes(int32)

        def note_ranks(column: Val, mask: Val) -> None:
            (rank,) = statistic.ranks(tile.counts(row, column, lanes, mask).to(int32))
            (self._ranks + column).store(rank.to(self._total))

        if tiling.counts:
            cover(lang.const(0), tile.columns, lanes, note_ranks)
        (usual,) = statistic.ranks(self._frame.size(tiling.window.taps).to(int32))
        window = Var(self._sum(_BINS, lang.const(0), self._width - 1))
        with lang.loop(0, tile.columns) as column:
            window.value = counts = self._moved(window.value, _BINS, column)
            rank = self._ranks[column] if tiling.counts else usual.to(self._total)
            bin, self._ranks[column] = self._locate(counts, rank)
            self._bins[column] = bin.to(uint8)
            if tiling.dtype.is_floating_point and not tiling.counts:
                self.numbers[column] = lang.lane(counts, _BINS - 1).to(int32)
        self._bins[tile.columns] = _BINS

    def search(
        self,
        tile: ImageTile,
        row: Val,
        statistic: RankStatistic,
        found: Callable[[Val, Val, Val], None],
    ) -> None:
        """Call `found(column, label, rank among that label's elements)` for a row's outputs."""
        self._find_bins(tile, row, statistic)
        saved, resumes = lang.local(self._total, _BINS * _BINS), lang.local(int64, _BINS)
        resumes.store(lang.splat(-self._width, _BINS))
        column = Var(0)
        with lang.forever():  # over runs of outputs in one bin
            first = column.value
            bin = self._bins[first].to(int64)
            lang.break_if(bin == _BINS)
            window = Var((saved + bin * _BINS).load(_BINS))
            with lang.when(2 * (first - resumes[bin]) + _BRANCH_COST < self._width):
                with lang.loop(resumes[bin], first) as skipped:
                    window.value = self._moved(window.value, bin, skipped)
            with lang.otherwise():
                window.value = self._sum(bin, first - 1, first - 1 + self._width)
            with lang.forever(brief=True):
                own = column.value
                window.value = counts = self._moved(window.value, bin, own)
                low, rank = self._locate(counts, self._ranks[own])
                found(own, bin * _BINS + low, rank)
                column.value = own + 1
                lang.break_if(self._bins[own + 1].to(int64) != bin)
            (saved + bin * _BINS).store(window.value)
            resumes[bin] = column.value

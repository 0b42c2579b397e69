"""Rank filters over large boxes, by the histograms of `column_counts`.

A byte is its own label. Wider elements are sorted, a tile at a time, and labelled by the *bucket*
of consecutive ranks that they fall into. The histograms then name a bucket, and vectors compare the
places of its elements with the window.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, float64, int8, int16, int32, int64, uint8, uint16
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div, maximum
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.vector import visit
from lanewise.kernels.order import keys
from lanewise.kernels.task import Task
from lanewise.kernels.windows.column_counts import LABELS, ColumnCounts
from lanewise.kernels.windows.marks import WORD_RANKS, Marks
from lanewise.kernels.windows.ranking import sort_positions
from lanewise.kernels.windows.statistics import OneRank, counts
from lanewise.kernels.windows.tiles import Tiling, cover, even_part

_BYTE_TILE = 256  # outputs along a row
_SORTED_TILE = 128  # elements along a side, so that a bucket is one word of ranks
_CYCLES_PER_OUTPUT = 20
_CYCLES_TO_SORT = 30


def _label_of_byte(x: Val) -> Val:
    return keys.encode(x).unsigned_bits() ^ 128


def of_bytes(task: Task) -> list[Launch]:
    tiling = Tiling(task, for_lanes=False, encode=_label_of_byte)
    height, width = tiling.across.extent, tiling.line.extent
    rows = even_part(tiling.rows, maximum(_BYTE_TILE // 2, 2 * height))
    columns = even_part(tiling.columns, maximum(_BYTE_TILE, 4 * width))
    pitch, lanes = columns + width - 1, task.machine.lanes(uint8)
    plane_pitch = (rows + height - 1) * pitch

    with kernel(str(task.algorithm), task.machine) as frame:
        size, staged = frame.size, frame.scratch(uint8, tiling.planes * plane_pitch)
        histograms, line = (
            ColumnCounts(frame, tiling, pitch, plane_pitch),
            frame.scratch(int8, pitch),
        )
        statistic = OneRank(task, frame)
        with tiling.walk(frame, rows, columns) as tile:
            tile.stage(staged, tile.rows + size(height - 1), size(pitch), size(plane_pitch))
            with histograms.each_row(tile, staged) as row:

                def note(column: Val, label: Val, rank: Val) -> None:
                    line[column] = label.to(int8)

                def finish(column: Val, mask: Val) -> None:
                    found = (line + column).load(lanes) ^ -128
                    tile.store(row, column, keys.decode(found, tiling.dtype), mask)

                histograms.search(tile, row, statistic, note)
                cover(lang.const(0), tile.columns, lanes, finish)

    cycles = tiling.planes * plane_pitch * _CYCLES_PER_OUTPUT
    return [frame.launch(tiling.items(rows, columns), cycles)]


def _coordinate(longest: Size) -> DType:
    return int8 if longest <= 1 << 8 else int16 if longest <= 1 << 16 else int32


class _Buckets:
    """A tile's elements in order, with the row and the column of each."""

    def __init__(self, frame: Frame, tiling: Tiling, height: Size, pitch: Size) -> None:
        self._frame, self._tiling, self._height, self._pitch = frame, tiling, height, pitch
        self._count = tiling.planes * height * pitch
        self._ranks = frame.size(ceil_div(self._count, LABELS * WORD_RANKS) * WORD_RANKS)
        coordinate = _coordinate(maximum(height, pitch))
        self._places = [frame.scratch(coordinate, self._count + WORD_RANKS) for _ in range(2)]
        self.labels = frame.scratch(
            uint16 if tiling.dtype.is_floating_point else uint8, self._count
        )

    def fill(self, staged: Pointer) -> Pointer:
        """Label the staged keys, and return their positions by rank."""
        size, dtype, lanes = self._frame.size, self._tiling.dtype, lang.machine().lanes(int32)
        order, count = sort_positions(self._frame, staged, self._count), size(self._count)
        with lang.loop(0, (count + self._ranks - 1) // self._ranks) as label:
            first = label * self._ranks

            def note(_: Val, position: Val) -> None:
                self.labels[position] = label.to(self.labels.dtype)

            visit(lang.lesser(self._ranks, count - first), note, order + first, brief=False)
        if dtype.is_floating_point:
            with lang.loop(0, count) as back:
                position = order[count - 1 - back]
                lang.break_if(counts(staged[position], dtype) != 0)
                self.labels[position] += LABELS
        with lang.loop(0, count, lanes) as rank:
            line, column = _divided((order + rank).load(lanes), size(self._pitch))
            row = _divided(line, size(self._height))[1] if self._tiling.deep else line
            for places, place in zip(self._places, (row, column)):
                (places + rank).store(place.to(places.dtype))
        return order

    def _members(self, first: Val, row: Val, column: Val) -> Val:
        """A bit for each rank from `first` on: whether the window at this place has it."""
        inside, extents = [], (self._tiling.across.extent, self._tiling.line.extent)
        for places, start, extent in zip(self._places, (row, column), extents):
            dtype = places.dtype  # the bias makes a signed comparison of an unsigned one
            offsets = (places + first).load(WORD_RANKS) + (int(dtype.lowest) - start).to(dtype)
            inside.append(offsets > self._frame.size(extent - 1 + int(dtype.lowest)).to(dtype))
        return ~lang.mask_bits(inside[0] | inside[1])

    def mark(self, marks: Marks, row: Val, column: Val, label: Val, rank: Val) -> None:
        """Find the word of the member that has this rank among those of its bucket."""
        first, skipped = Var(label * self._ranks), Var(rank.to(int64))
        with lang.forever(brief=True):
            word = self._members(first.value, row, column)
            marks.set(column, first.value, word, skipped.value)
            skipped.value -= lang.popcount(word).to(int64)
            lang.break_if(skipped.value < 0)
            first.value += WORD_RANKS


def _divided(numbers: Val, divisor: Val) -> tuple[Val, Val]:
    """The quotients and remainders of int32. The half keeps a product clear of whole numbers."""
    quotients = ((numbers.to(float64) + 0.5) * (1 / divisor.to(float64))).to(int32)
    return quotients, numbers - quotients * divisor.to(int32)


def of_ranks(task: Task) -> list[Launch]:
    tiling = Tiling(task, for_lanes=False)
    height, width = tiling.across.extent, tiling.line.extent
    rows, columns = (
        even_part(outputs, maximum(_SORTED_TILE + 1 - extent, 3 * extent // 2))
        for outputs, extent in ((tiling.rows, height), (tiling.columns, width))
    )
    pitch, lanes = columns + width - 1, task.machine.lanes(int32)
    plane_pitch = (rows + height - 1) * pitch
    capacity = tiling.numbered(plane_pitch)

    with kernel(str(task.algorithm), task.machine) as frame:
        size, staged = frame.size, frame.scratch(keys.key_dtype(tiling.dtype), capacity)
        buckets = _Buckets(frame, tiling, rows + height - 1, pitch)
        histograms, marks = ColumnCounts(frame, tiling, pitch, plane_pitch), Marks(frame, columns)
        statistic = OneRank(task, frame)
        labels, ranks = frame.scratch(uint8, columns), frame.scratch(int32, columns)
        with tiling.walk(frame, rows, columns) as tile:
            tile.stage(staged, size(rows + height - 1), size(pitch), size(plane_pitch))
            order = buckets.fill(staged)
            with histograms.each_row(tile, buckets.labels) as row:

                def note(column: Val, label: Val, rank: Val) -> None:
                    labels[column], ranks[column] = label.to(uint8), rank.to(int32)

                def finish(column: Val, mask: Val) -> None:
                    found = staged.gather(order.gather(marks.ranks(column, lanes), mask))
                    count = (histograms.numbers + column).load(lanes)
                    tile.store(row, column, statistic.value(count, [found]), mask)

                histograms.search(tile, row, statistic, note)
                with lang.loop(0, tile.columns) as column:
                    buckets.mark(marks, row, column, labels[column].to(int64), ranks[column])
                cover(lang.const(0), tile.columns, lanes, finish)

    cycles = capacity * _CYCLES_TO_SORT + rows * columns * 2 * _CYCLES_PER_OUTPUT
    return [frame.launch(tiling.items(rows, columns), cycles)]

"""Counting sort for long slices of bytes.

A slice is one piece, or several if threads share it. A table has a row of bins for each piece,
and one more. First they count the piece's keys, and then they say where in the result those start.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import int8, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.order import buckets, histograms
from lanewise.kernels.order.buckets import PerRow, Pieces
from lanewise.kernels.order.histograms import BYTE_BINS, Keys
from lanewise.kernels.order.slices import Row, Slices
from lanewise.kernels.order.sorting import words
from lanewise.kernels.order.sorting.words import INDICES, VALUES, Span

_AHEAD = 8  # 256 streams of writes are too many for the processor to foresee


def _key_memory(frame: Frame, length: Size) -> Pointer:
    return frame.scratch(int8, length + lang.machine().lanes(int8))


def _count(row: Row, span: Span, memory: Pointer, bins: Pointer) -> None:
    known = words.survey(row, span, memory)
    loaded = Keys(memory, span[1] - span[0], known.low, known.high)
    histograms.clear(bins, lang.const(BYTE_BINS))
    histograms.tally(loaded, bins + (loaded.low - int8.lowest))


def _accumulate(table: Pointer, pieces: Val) -> None:
    """Turn counts into starts. A bin of the last row is then where its keys end."""
    start = Var(0)
    with lang.loop(0, BYTE_BINS) as number:
        with lang.loop(0, pieces * BYTE_BINS, BYTE_BINS) as piece:
            table[piece + number], start.value = start.value, start.value + table[piece + number]
        table[pieces * BYTE_BINS + number] = start.value


def _place(row: Row, span: Span, memory: Pointer, starts: Pointer) -> None:
    """Write a piece's share of the outputs. Its keys are in `memory`."""
    outputs, lanes = row.slices.outputs, lang.machine().lanes(int64)
    if VALUES in outputs:
        with lang.loop(0, BYTE_BINS) as number:
            value = words.value_of(row.slices.task, number + int8.lowest)
            words.fill_out(row, value, starts[number], starts[BYTE_BINS + number])
    if INDICES not in outputs:
        return
    with lang.when(words.is_in_order(row, span)):
        position = Var(span[0])
        with lang.loop(0, BYTE_BINS) as number:
            start, stop = starts[number], starts[BYTE_BINS + number]
            ahead = position.value - start + lang.iota(lanes)
            sweep(start, stop, lanes, lambda i, mask: row.store(INDICES, ahead + i, i, mask))
            position.value += stop - start
    with lang.otherwise():
        cursors = lang.local(int64, BYTE_BINS)
        with lang.loop(0, BYTE_BINS, lanes) as number:
            (cursors + number).store((starts + number).load(lanes))
        with lang.loop(*span) as source:
            cursor = cursors + -int8.lowest + memory[source - span[0]]
            rank = cursor[0]
            cursor[0] = rank + 1
            row.store(INDICES, source, rank)
            row.prefetch_output(INDICES, rank + _AHEAD)


def bytes_by_rows(slices: Slices) -> list[Launch]:
    with kernel("sort_bytes", slices.task.machine) as frame, slices.walk(frame) as row:
        memory, table = _key_memory(frame, slices.length), lang.local(int64, 2 * BYTE_BINS)
        whole = lang.const(0), frame.size(slices.length)
        _count(row, whole, memory, table)
        _accumulate(table, lang.const(1))
        _place(row, whole, memory, table)
    return [frame.launch(slices.items(), 3 * slices.length)]


def bytes_by_pieces(slices: Slices) -> list[Launch]:
    machine, pieces = slices.task.machine, Pieces(slices)
    tables = PerRow(slices, int64, (pieces.count + 1) * BYTE_BINS)
    with kernel("count_bytes", machine) as count, buckets.walk(count, slices, pieces.count) as part:
        bins = tables.of(part) + part.number * BYTE_BINS
        _count(part.row, pieces.span(part), _key_memory(count, pieces.length), bins)
    with kernel("accumulate_bins", machine) as add, buckets.walk(add, slices) as part:
        _accumulate(tables.of(part), add.size(pieces.count))
    with kernel("place_bytes", machine) as place, buckets.walk(place, slices, pieces.count) as part:
        span, memory = pieces.span(part), _key_memory(place, pieces.length)
        if INDICES in slices.outputs:
            words.survey(part.row, span, memory)
        _place(part.row, span, memory, tables.of(part) + part.number * BYTE_BINS)
    return [
        count.launch(slices.items() * pieces.count, pieces.length),
        add.launch(slices.items(), 2 * pieces.count * BYTE_BINS),
        place.launch(slices.items() * pieces.count, 2 * pieces.length),
    ]
